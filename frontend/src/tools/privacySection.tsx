import type { ReactNode } from "react";
import { Status } from "../components/Badge";
import { Message } from "../components/Message";
import { Meter } from "../components/Meter";
import { number } from "../lib/format";
import type { PlayerController } from "../player/controller";
import type { Timeline } from "../player/types";
import { ActionButtons } from "./ActionButtons";
import { decisionRow } from "./decisionRows";
import type { Action, Context, Row, Section } from "./rows";
import styles from "./Tools.module.css";

const MARKS = {
  hide: ["h", "Hide the box", "Hid the box.", "The box will be covered"],
  dismiss: ["d", "Not private", "Dismissed what detectors found there.", "What detectors found in the box will show"],
  cut: ["c", "Cut", "Cut that stretch.", "No new release will have the frames"],
  mute: ["m", "Mute", "Muted that stretch.", "The sound will be silent"],
  unmute: ["u", "Not speech", "Dismissed that speech.", "What a detector took for speech will be heard"],
} as const;

/** The review of what a release would show, the marks that change it, and the decisions so far. */
export function privacySection(context: Context): Section {
  const { details, player, decisions } = context;
  const { privacy, timeline } = details;
  const mark = (action: keyof typeof MARKS): Action => {
    const [key, label, done, effect] = MARKS[action];
    const run = () => {
      const [marks, box] = [player.marks.get(), player.box.get()];
      const needsBox = action === "hide" || action === "dismiss";
      const count = Object.values(marks).filter((at_s) => at_s !== undefined).length;
      if (needsBox && !box) return decisions.refuse("Drag a box on the picture first.");
      if (count === 1 || (!count && !needsBox)) return decisions.refuse("Mark a start with [, and a later end with ].");
      const choice = { of: "privacy" as const, action, ...marks, ...(needsBox && box) };
      const where = count
        ? `from ${number(marks.start_s ?? 0, 2)} to ${number(marks.end_s ?? 0, 2)} s`
        : "in the whole take";
      const still = action === "hide" ? " It does not move with the picture." : "";
      decisions.decide({ choice, done, asks: [label, `${effect} ${where}.${still}`], onSaved: player.unmark });
    };
    return { key, label, run };
  };
  const judge = (action: string, more: object, done: string) =>
    decisions.decide({ choice: { of: "privacy", action, ...more }, done, onSaved: player.unmark });
  const verdicts: Action[] = [
    { key: "x", label: "Fail", variant: "danger", run: () => judge("fail", player.marks.get(), "Failed it.") },
    {
      key: "y",
      label: "Pass what was played",
      variant: "primary",
      run: () => judge("pass", player.watched(), "Passed what was played."),
    },
  ];
  const onPicture = [mark("hide"), mark("dismiss")];
  const inTime = [mark("cut"), mark("mute"), mark("unmute")];
  const waivers = privacy.unverified.map((kind): Row => {
    const effect = "A waiver lets people see it, and lets it be released, with nothing of that kind hidden.";
    const choice = { of: "privacy" as const, action: "waive", target: kind };
    const run = () => decisions.decide({ choice, done: `Waived the check for ${kind}.`, asks: ["Waive", effect] });
    const body = <p className="muted">{effect}</p>;
    return {
      id: `waive ${kind}`,
      title: `Nothing looked for ${kind}`,
      body,
      waits: true,
      actions: [{ key: "w", label: "Waive", run }],
    };
  });
  const group = (hint: ReactNode, actions: Action[]) => (
    <div className={styles.group}>
      <p className="muted small">{hint}</p>
      <ActionButtons actions={actions} disabled={decisions.isBusy} compact />
    </div>
  );
  const made = details.decisions.filter(({ of }) => of === "privacy");
  return {
    name: "privacy",
    title: "Privacy",
    waiting: ["needs_review", "unverified"].includes(privacy.status) ? 1 : 0,
    top: (
      <>
        <p className="row">
          <strong className="grow">What a release would show</strong> <Status value={privacy.status} />
        </p>
        {privacy.reason && timeline && (
          <p className={styles.doubt}>
            <Message text={privacy.reason} />
          </p>
        )}
        {privacy.findings.length > 0 && (
          <details className="small">
            <summary className="muted">What the checks found</summary>
            {[...new Set(privacy.findings)].map((finding) => (
              <p key={finding}>
                <Message text={finding} />
              </p>
            ))}
          </details>
        )}
        {timeline && (
          <>
            <Played player={player} timeline={timeline} />
            {group("Drag a box on the picture, then", onPicture)}
            {group("Mark a start and an end, then", inTime)}
          </>
        )}
      </>
    ),
    rows: [...waivers, ...made.map((decision) => decisionRow(context, "privacy", [decision]))],
    actions: timeline ? verdicts : [],
    keys: timeline ? [...onPicture, ...inTime] : [],
  };
}

function Played({ player, timeline }: { player: PlayerController; timeline: Timeline }) {
  const steps = (timeline.has_sound ? player.heard : player.played).useValue();
  const played = steps.reduce((sum, [first, end]) => sum + end - first, 0);
  const all = timeline.window[1] - timeline.window[0];
  return (
    <div className={styles.group}>
      <p className="muted small">
        Played {number(played)} of {number(all)} frames{timeline.has_sound && " with sound"}
      </p>
      <Meter label="Frames played" share={Math.min(played / all, 1)} />
    </div>
  );
}
