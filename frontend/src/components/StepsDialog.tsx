import { useState } from "react";
import { counted } from "../lib/format";
import { useJob } from "../lib/jobs";
import { Dialog } from "./Dialog";
import { Field } from "./Field";

/** Starts the job that proposes the steps of some captures. */
export function StepsDialog({ captures, onClose }: { captures: string[]; onClose: () => void }) {
  const [terms, setTerms] = useState("");
  const { start } = useJob<{ captures: string[]; terms: string[] }>("/captures/steps");
  return (
    <Dialog
      title="Propose steps"
      onClose={onClose}
      confirm="Propose steps"
      onConfirm={() => start.mutate({ captures, terms: terms.split("\n") }, { onSuccess: onClose })}
      busy={start.isPending}
      error={start.error}
    >
      <p className="muted">
        This divides every episode of {captures.length > 1 ? counted(captures.length, "capture") : captures[0]} into
        steps, where its motion pauses or turns. They are proposals for you to accept or fix. What people have labelled
        stays.
      </p>
      <Field
        label="Names to choose from (optional)"
        hint="Two or more, one on each line. A model on this machine picks among them, and is downloaded at its first use. With none here or in the guideline, only a robot's or a tracked hand's steps get names."
      >
        <textarea
          rows={4}
          placeholder={"For example:\nopen the cupboard\npour the water"}
          value={terms}
          onChange={({ target }) => setTerms(target.value)}
        />
      </Field>
    </Dialog>
  );
}
