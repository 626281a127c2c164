import { useState } from "react";
import { Dialog } from "../components/Dialog";
import { Field } from "../components/Field";

type Props = { asks: [title: string, effect: string]; onConfirm: (reason: string) => void; onClose: () => void };

/** Asks for the reason of a decision that records one. */
export function ReasonDialog({ asks: [title, effect], onConfirm, onClose }: Props) {
  const [reason, setReason] = useState("");
  return (
    <Dialog
      title={title}
      confirm={title}
      disabled={!reason.trim()}
      onConfirm={() => onConfirm(reason)}
      onClose={onClose}
    >
      <p className="muted">{effect}</p>
      <Field label="Why" hint="It is recorded with your name, and other reviewers see it.">
        <input value={reason} autoComplete="off" onChange={({ target }) => setReason(target.value)} />
      </Field>
    </Dialog>
  );
}
