import { useEffect, useId, useState } from "react";
import { Dialog } from "../../components/Dialog";
import { Field } from "../../components/Field";
import { counted, number } from "../../lib/format";
import { useJob } from "../../lib/jobs";
import { useShown } from "./edits";

type Present = { values: [string, number][]; programs: string[] };

const USUAL_KEYS = ["contributor", "session", "environment", "program"];

/** Gives one key the same value in the manifests of some captures. */
export function ManifestDialog({ captures, onClose }: { captures: string[]; onClose: () => void }) {
  const [form, setForm] = useState({ key: "contributor", value: "", why: "" });
  const [isOwnKey, setIsOwnKey] = useState(false);
  const present = useShown<Present>("/captures/values", { captures, key: form.key }, Boolean(form.key.trim()));
  const { start, job, isBusy } = useJob<object>("/captures/manifest");
  const choices = useId();
  useEffect(() => {
    if (job?.state === "done") onClose();
  }, [job?.state, onClose]);
  const bound = (name: keyof typeof form) => ({
    value: form[name],
    onChange: ({ target }: { target: { value: string } }) => setForm({ ...form, [name]: target.value }),
  });
  const now = present.data?.values.map(([value, count]) => `${value || "not stated"} (${number(count)})`).join(", ");
  return (
    <Dialog
      title="Correct the manifests"
      onClose={onClose}
      confirm={`Correct ${counted(captures.length, "manifest")}`}
      onConfirm={() => start.mutate({ captures, ...form })}
      disabled={Object.values(form).some((text) => !text.trim())}
      busy={isBusy}
      error={start.error ?? (job?.state === "failed" ? new Error(job.message) : present.error)}
    >
      <p className="muted">
        A manifest is what is stated about a recording, so this holds for every episode of it. Each is judged again.
      </p>
      <Field label="Key">
        <select
          value={isOwnKey ? "" : form.key}
          onChange={({ target }) => {
            setIsOwnKey(!target.value);
            setForm({ ...form, key: target.value });
          }}
        >
          {USUAL_KEYS.map((key) => (
            <option key={key}>{key}</option>
          ))}
          <option value="">Another key…</option>
        </select>
      </Field>
      {isOwnKey && (
        <Field label="Name of the key">
          <input {...bound("key")} />
        </Field>
      )}
      <Field label="New value" hint={now && `It replaces: ${now}`}>
        <input list={choices} autoComplete="off" {...bound("value")} />
      </Field>
      <datalist id={choices}>
        {form.key === "program" && present.data?.programs.map((name) => <option key={name} value={name} />)}
      </datalist>
      <Field label="Reason">
        <input {...bound("why")} />
      </Field>
    </Dialog>
  );
}
