import { useState } from "react";
import { Button } from "../../components/Button";
import { Dialog } from "../../components/Dialog";
import { Field } from "../../components/Field";
import { Frame, NoPicture } from "../../components/Frame";
import { Message } from "../../components/Message";
import { Notice } from "../../components/Notice";
import { RightsDialog } from "../../components/RightsDialog";
import { Loaded } from "../../components/States";
import { Tabs } from "../../components/Tabs";
import { counted, duration, number } from "../../lib/format";
import { keyOf } from "./api";
import styles from "./Edits.module.css";
import { type ActionProps, type Preview, type Span, useEdit } from "./edits";
import { shortName } from "./names";
import { middleOf } from "./Thumbnail";

const WITH_A_REASON = {
  drop: {
    verb: "Drop",
    about: "No later release will have them. Nothing is deleted, and you can restore them.",
    ask: "Why",
  },
  restore: { verb: "Restore", about: "They can be released again, and no score will leave them out.", ask: "Why" },
  send: {
    verb: "Send",
    about: "They go to the front of the review queue, with your name and note.",
    ask: "What should the reviewer look at?",
  },
};

export function ReasonDialog({
  action,
  selection,
  onClose,
  onDone,
}: ActionProps & { action: keyof typeof WITH_A_REASON }) {
  const [why, setWhy] = useState("");
  const { preview, count, apply, ...state } = useEdit({ selection, action }, onDone);
  const { verb, about, ask } = WITH_A_REASON[action];
  const [isGranting, setIsGranting] = useState(false);
  const lacking = preview.data?.without_right ?? [];
  if (isGranting) {
    const onGranted = () => {
      setIsGranting(false);
      preview.refetch();
    };
    return <RightsDialog captures={lacking} action="grant" rights={["annotate"]} onClose={onGranted} />;
  }
  return (
    <Dialog
      title={action === "send" ? "Send to review" : `${verb} episodes`}
      onClose={onClose}
      confirm={`${verb} ${counted(count, "episode")}`}
      onConfirm={() => apply(why)}
      danger={action === "drop"}
      disabled={!count || preview.isFetching}
      {...state}
    >
      <p className="muted">{about}</p>
      <Field label={ask}>
        <input required value={why} onChange={(event) => setWhy(event.target.value)} />
      </Field>
      {lacking.length > 0 && (
        <div>
          <Button onClick={() => setIsGranting(true)}>Grant the right to annotate…</Button>
        </div>
      )}
      <Loaded query={preview}>{(effect) => <Effect effect={effect} />}</Loaded>
    </Dialog>
  );
}

export function TrimDialog({ selection, onClose, onDone }: ActionProps) {
  const [action, setAction] = useState<"trim" | "untrim">("trim");
  const { preview, count, apply, ...state } = useEdit({ selection, action }, onDone);
  const confirm = action === "trim" ? `Trim ${counted(count, "episode")}` : `Undo ${counted(count, "trim")}`;
  return (
    <Dialog
      wide
      title="Trim episodes"
      onClose={onClose}
      confirm={confirm}
      onConfirm={() => apply("")}
      disabled={!count}
      {...state}
    >
      <Tabs
        label="Trim"
        tabs={[
          ["trim", "Cut idle starts and ends"],
          ["untrim", "Undo earlier trims"],
        ]}
        selected={action}
        onSelect={setAction}
      />
      <Loaded query={preview}>
        {(effect) => (
          <>
            <p>
              {!count
                ? "Nothing would change."
                : action === "trim"
                  ? `This cuts ${duration(effect.saved_s)} in which nothing moves. The footage stays, so a trim can be undone.`
                  : `This puts back ${duration(-(effect.saved_s ?? 0))}.`}
            </p>
            <Effect effect={effect} />
          </>
        )}
      </Loaded>
    </Dialog>
  );
}

/** What an edit changes, and why it leaves the rest. */
export function Effect({ effect: { count, rows, unchanged, warnings } }: { effect: Preview }) {
  return (
    <>
      {warnings.map((warning) => (
        <Notice key={warning} tone="warn">
          {warning}
        </Notice>
      ))}
      {Object.entries(unchanged).map(([reason, left]) => (
        <p key={reason} className="muted">
          <Message text={`${number(left)} unchanged: ${reason}`} />
        </p>
      ))}
      <ul className={styles.rows} aria-label="Episodes that change">
        {rows.map((row) => (
          <li key={keyOf(row)}>
            {row.has_camera ? (
              <Frame capture={row.capture} at_s={middleOf(row)} width={400} alt="" />
            ) : (
              <NoPicture text="" />
            )}
            <div>
              <div className="truncate">{row.task ?? "No task"}</div>
              <div className="muted small truncate">{shortName(row.capture, row.episode)}</div>
            </div>
            {row.before && row.after && <Bounds before={row.before} after={row.after} />}
          </li>
        ))}
      </ul>
      {count > rows.length && <p className="muted">And {number(count - rows.length)} more.</p>}
    </>
  );
}

function Bounds({ before, after }: { before: Span; after: Span }) {
  const [first, last] = [Math.min(before[0], after[0]), Math.max(before[1], after[1])];
  const share = (seconds: number) => `${(seconds / (last - first)) * 100}%`;
  return (
    <div className={styles.bounds}>
      <div className={styles.track}>
        <i style={{ marginLeft: share(after[0] - first), width: share(after[1] - after[0]) }} />
      </div>
      <span className="muted small number">
        {duration(before[1] - before[0])} → {duration(after[1] - after[0])}
      </span>
    </div>
  );
}
