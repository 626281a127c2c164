import { useMutation } from "@tanstack/react-query";
import { Badge } from "../components/Badge";
import { Button } from "../components/Button";
import { ErrorNotice } from "../components/Notice";
import { post, refreshAll } from "../lib/api";
import { counted, number } from "../lib/format";
import { toast } from "../lib/toasts";
import type { Change, Draft } from "./bounds";
import type { PlayerController } from "./controller";
import styles from "./Timeline.module.css";
import type { Details, Span } from "./types";

type Props = { player: PlayerController; details: Details; draft: Draft };

const inWords = ({ start_s, end_s }: Span) => `${number(start_s, 2)} to ${number(end_s, 2)} s`;
const growthOf = ({ from, to }: Change) => to.end_s - to.start_s - (from.end_s - from.start_s);
const overlaps = (a: Span, b: Span) => a.start_s < b.end_s && a.end_s >= b.start_s;

/** Says what was dragged, until it is saved or discarded. */
export function UnsavedBounds({ player, details, draft }: Props) {
  const { capture } = details;
  const save = useMutation({
    mutationFn: async (why: string) => {
      const saved: Change[] = [];
      try {
        const about = ({ from, to }: Change) => ({
          ...{ capture, state: draft.state },
          start_s: to.start_s === from.start_s ? undefined : to.start_s,
          end_s: to.end_s === from.end_s ? undefined : to.end_s,
        });
        for (const change of draft.changes.filter(({ of }) => of === "episode")) {
          await post("/episode/trim", { ...about(change), episode: change.id, why });
          saved.push(change);
        }
        // What shrinks goes first, so that no two ever overlap.
        const labels = draft.changes.filter(({ of }) => of === "label").sort((a, b) => growthOf(a) - growthOf(b));
        const decisions = labels.map((each) => ({
          ...about(each),
          of: "label",
          action: "accept",
          target: each.id,
          note: why,
        }));
        const answers = labels.length ? await post<{ error?: string }[]>("/decide/many", { decisions }) : [];
        saved.push(...labels.filter((_, n) => !answers[n]?.error));
        for (const { error } of answers) if (error) throw new Error(error);
      } finally {
        await refreshAll();
        const changes = player.draft.get()?.changes.filter((change) => !saved.includes(change)) ?? [];
        player.draft.set(changes.length ? { ...draft, changes } : null);
      }
      toast("Saved the new bounds.");
    },
  });
  return (
    <form
      className={styles.unsaved}
      data-bottom-bar
      aria-label="Unsaved bounds"
      onSubmit={(event) => {
        event.preventDefault();
        if (!save.isPending) save.mutate(String(new FormData(event.currentTarget).get("why")));
      }}
    >
      <div className="row">
        <span className={styles.summary}>
          <Badge tone="warn">Not saved</Badge>{" "}
          {draft.changes.map((change) => `${change.title}: ${inWords(change.to)}`).join(" · ")}.
          <span className="muted"> {consequences(draft, details).join(" ")}</span>
        </span>
        <input name="why" aria-label="Reason for the new bounds" placeholder="Reason (optional)" />
        <Button compact disabled={save.isPending} onClick={() => player.draft.set(null)}>
          Discard
        </Button>
        <Button compact type="submit" variant="primary" busy={save.isPending}>
          Save bounds
        </Button>
      </div>
      <ErrorNotice error={save.error} />
    </form>
  );
}

function consequences({ changes }: Draft, { labels, timeline }: Details): string[] {
  const trims = changes.filter(({ of }) => of === "episode");
  const lost = labels.filter(
    (label) =>
      label.status !== "rejected" && trims.some(({ from, to }) => overlaps(label, from) && !overlaps(label, to)),
  );
  const isGraded = timeline?.episodes.some(
    ({ id, review }) => review === "approved" && trims.some((trim) => trim.id === id),
  );
  const growth_s = trims.reduce((sum, trim) => sum + growthOf(trim), 0);
  return [
    trims.length ? `${number(Math.abs(growth_s), 2)} s ${growth_s > 0 ? "longer" : "shorter"}.` : "",
    lost.length ? `It leaves out ${counted(lost.length, "label")}.` : "",
    isGraded ? "It will need grading again." : "",
    trims.length < changes.length ? "Saving accepts a label with its new bounds." : "",
  ];
}
