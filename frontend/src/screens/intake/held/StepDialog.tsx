import { Plus } from "lucide-react";
import { useState } from "react";
import { Button } from "../../../components/Button";
import { Dialog } from "../../../components/Dialog";
import { Field } from "../../../components/Field";
import { Notice } from "../../../components/Notice";
import { useApi, useWrite } from "../../../lib/api";
import { capitalised, counted, number, words } from "../../../lib/format";
import { follow, type Job } from "../../../lib/jobs";
import { toast } from "../../../lib/toasts";
import type { Offer } from "../add/draft";
import styles from "./Held.module.css";
import { type Begun, type Step, TITLES } from "./types";

const EFFECTS: Partial<Record<Step, string>> = {
  pass: "You vouch that what the check found is harmless. It can then be released, and stays listed under Settled.",
  reject: "It stays in the lake and out of every release. You can take this back under Settled.",
  repeat: "It stays out of releases, and the report lists it among the takes to record again.",
  keep: "The parts that no fault touches become its episodes. One that stops before the end is not called a success.",
  amend: "The values are recorded in your name, and hold over later uploads.",
  program: "It is checked, redacted and encoded again by that program's rules.",
  detach: "You vouch that what was decided about the other capture or name does not hold for this one.",
  reopen: "The decisions on its checks are set aside, and it is held again until somebody decides anew.",
};

type Row = { key: string; value: string; isAsked?: boolean };

/** Asks for the reason, and for whatever else a step needs. */
export function StepDialog({ step, item, shown, onClose }: Begun & { onClose: () => void }) {
  const count = Object.keys(shown).length;
  const [why, setWhy] = useState("");
  const [program, setProgram] = useState("");
  const [rows, setRows] = useState<Row[]>(() => {
    // What was measured on one capture is no value for the others.
    const asked = Object.entries(item.values ?? {}).map(([key, value]) => ({
      key,
      value: count > 1 ? "" : value,
      isAsked: !key.includes("NAME"),
    }));
    return asked.length ? asked : [{ key: "", value: "" }];
  });
  const write = useWrite<object, { job?: Job; message?: string; warnings?: string[] }>("/held/step");
  const filled = rows.filter(({ key }) => key.trim());
  const isMissing = item.cause === "check:required_metadata" && filled.some(({ value }) => !value.trim());
  const isComplete = step === "program" ? program : step !== "amend" || (filled.length && !isMissing);
  const confirm = async () => {
    const values = step === "program" ? { program } : Object.fromEntries(filled.map(({ key, value }) => [key, value]));
    const body = { step: step === "program" ? "amend" : step, cause: item.cause, shown, why, values };
    const answer = await write.mutateAsync(body).catch(() => undefined); // the dialog shows the error
    if (!answer) return;
    if (answer.job) await follow(answer.job);
    if (answer.warnings?.length) return;
    if (answer.message) toast(answer.message);
    onClose();
  };
  if (write.data?.warnings?.length) {
    return (
      <Dialog title={write.data.message ?? ""} onClose={onClose}>
        {write.data.warnings.map((warning) => (
          <Notice key={warning} tone="warn">
            {warning}
          </Notice>
        ))}
      </Dialog>
    );
  }
  return (
    <Dialog
      title={`${TITLES[step]}: ${count > 1 ? counted(count, "capture") : item.capture}`}
      confirm={count > 1 ? `${TITLES[step].replace(" it ", " them ")} (${number(count)})` : TITLES[step]}
      onConfirm={confirm}
      onClose={onClose}
      danger={["reject", "waive", "detach"].includes(step)}
      disabled={!why.trim() || !isComplete}
      busy={write.isPending}
      error={write.error}
    >
      {step === "waive" ? (
        <Notice tone="bad">
          {`Nothing looked for ${item.unchecked?.join(" or ")}, so none is hidden. With a waiver the pictures are shown as they were recorded, and can be released so.`}
        </Notice>
      ) : (
        <p className="muted">{EFFECTS[step]}</p>
      )}
      {step === "keep" && count === 1 && (
        <p>
          It keeps{" "}
          <strong>{item.kept?.map(([from, to]) => `${number(from, 1)} to ${number(to, 1)} s`).join(" and ")}</strong>.
        </p>
      )}
      {step === "amend" && <Values rows={rows} onChange={setRows} />}
      {step === "program" && <ProgramChoice present={item.program} value={program} onChange={setProgram} />}
      <Field label="Reason" hint="It is recorded with your name.">
        <input value={why} onChange={({ target }) => setWhy(target.value)} />
      </Field>
    </Dialog>
  );
}

function Values({ rows, onChange }: { rows: Row[]; onChange: (rows: Row[]) => void }) {
  const set = (index: number, values: Partial<Row>) =>
    onChange(rows.with(index, { key: "", value: "", ...rows[index], ...values }));
  return (
    <>
      {rows.map(({ key, value, isAsked }, index) => {
        const input = <input value={value} onChange={({ target }) => set(index, { value: target.value })} />;
        return isAsked ? (
          <Field key={index} label={key.includes(".") ? key : capitalised(words(key))}>
            {input}
          </Field>
        ) : (
          <div key={index} className={styles.pair}>
            <Field label="Manifest key">
              <input value={key} placeholder="task" onChange={({ target }) => set(index, { key: target.value })} />
            </Field>
            <Field label="Value">{input}</Field>
          </div>
        );
      })}
      <div className="row">
        <span className="grow muted small">An empty value removes its key.</span>
        <Button compact variant="quiet" icon={Plus} onClick={() => onChange([...rows, { key: "", value: "" }])}>
          Another key
        </Button>
      </div>
    </>
  );
}

type ProgramProps = { present?: string; value: string; onChange: (name: string) => void };

function ProgramChoice({ present, value, onChange }: ProgramProps) {
  const programs = useApi<Offer>("/intake").data?.programs ?? [];
  const hiddenBy = (name?: string) => programs.find((program) => program.name === name)?.hides ?? [];
  const bared = [...new Set(["faces", ...hiddenBy(present)])].filter(
    (kind) => value && !hiddenBy(value).includes(kind),
  );
  return (
    <>
      <Field label="Program" hint={`It is under ${present} now.`}>
        <select value={value} onChange={({ target }) => onChange(target.value)}>
          <option value="">Choose one</option>
          {programs.map(({ name, about }) => (
            <option key={name} value={name} disabled={name === present}>
              {name}: {about}
            </option>
          ))}
        </select>
      </Field>
      {bared.length > 0 && <Notice tone="warn">{`That program does not hide ${bared.join(" or ")}.`}</Notice>}
    </>
  );
}
