import { useEffect, useState } from "react";
import { Badge } from "../../components/Badge";
import { Button } from "../../components/Button";
import { Dialog } from "../../components/Dialog";
import { ErrorNotice, Notice } from "../../components/Notice";
import { refreshAll } from "../../lib/api";
import type { DraftStore } from "../../lib/drafts";
import { counted, words } from "../../lib/format";
import { useJob } from "../../lib/jobs";
import styles from "./Episode.module.css";

/** `shown` has what each changed key held before, so that another person's correction is not overwritten unseen. */
export type Draft = { values: Record<string, string>; shown: Record<string, string>; why: string };

export type Preview = {
  faults: Record<string, string>;
  changes: boolean;
  lost_rights: string[];
  nearest: Record<string, string>;
  split_keys: string[];
  releases: string[];
  recalls: string[];
};

type Props = { capture: string; store: DraftStore<Draft>; draft: Draft; preview?: Preview; error: Error | null };

function effectsOf({ values }: Draft, { changes, split_keys, releases, recalls }: Preview): string {
  if (!changes) return "These values mean the same as the saved ones.";
  const kept = releases.filter((name) => !recalls.includes(name));
  return [
    "program" in values ? "The capture is judged again by that program's rules." : "The capture is judged again.",
    "contributor" in values && "What that contributor has granted or withdrawn will hold for it.",
    split_keys.length > 0 && `Splits are held out by ${split_keys.join(" and ")}, so its split may be affected.`,
    kept.length > 0 && `The files of ${kept.join(", ")} keep the old values.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/** What a correction will affect, with its reason and the button that records it. */
export function SaveCorrection({ capture, store, draft, preview, error }: Props) {
  const { start, job, isBusy } = useJob<Draft & { capture: string }>("/capture/manifest");
  const [isAsking, setIsAsking] = useState(false);
  const [state, sent] = [job?.state, start.variables?.values];
  useEffect(() => {
    if (state === "done") refreshAll().then(() => store.get()?.values === sent && store.set(null));
  }, [state, sent, store]);
  const isValid = preview !== undefined && Object.keys(preview.faults).length === 0;
  const lost = preview?.lost_rights.map(words).join(", ");
  const save = () => {
    setIsAsking(false);
    start.mutate({ capture, ...draft });
  };
  return (
    <>
      <form
        className={styles.save}
        aria-label="Unsaved changes"
        onSubmit={(event) => {
          event.preventDefault();
          if (lost) setIsAsking(true);
          else save();
        }}
      >
        <p className="small">
          <Badge tone="warn">{counted(Object.keys(draft.values).length, "change")} not saved</Badge>{" "}
          {!preview ? "Checking…" : isValid ? effectsOf(draft, preview) : "Correct what is marked first."}
        </p>
        {lost && <Notice tone="warn">{`It will lose these rights: ${lost}.`}</Notice>}
        {preview?.faults[""] && <Notice tone="bad">{preview.faults[""]}</Notice>}
        <ErrorNotice error={error ?? start.error ?? (state === "failed" ? new Error(job?.message) : null)} />
        <input
          aria-label="Reason for the correction"
          placeholder="Reason (needed)"
          value={draft.why}
          onChange={({ target }) => store.set({ ...draft, why: target.value })}
        />
        <div className="row">
          <span className="grow" />
          <Button disabled={isBusy} onClick={() => store.set(null)}>
            Discard
          </Button>
          <Button
            type="submit"
            variant="primary"
            busy={isBusy}
            disabled={!isValid || !preview.changes || !draft.why.trim()}
          >
            Save the correction
          </Button>
        </div>
      </form>
      {isAsking && preview && (
        <Dialog
          title="This takes rights away"
          confirm="Save the correction"
          danger
          onConfirm={save}
          onClose={() => setIsAsking(false)}
        >
          <p>The capture will lose these rights: {lost}.</p>
          {preview.recalls.length > 0 && (
            <Notice tone="bad">{`This recalls ${preview.recalls.join(", ")}. A recall cannot be undone.`}</Notice>
          )}
        </Dialog>
      )}
    </>
  );
}
