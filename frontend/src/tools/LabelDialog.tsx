import { useEffect, useRef, useState } from "react";
import { Button } from "../components/Button";
import { Dialog } from "../components/Dialog";
import { Field } from "../components/Field";
import type { Marks } from "../player/controller";
import type { Details, Label } from "../player/types";
import styles from "./Tools.module.css";

export type LabelValues = Marks & { text?: string; layer?: string; frame?: string };
/** `given` is what a new label starts with: the marks, or all that was typed before `error` refused it. */
export type LabelForm = { label?: Label; given?: LabelValues; error?: Error; onSave: (values: LabelValues) => void };

const MOST_TERMS = 24;
const DIRECTION = /\b((left|right)(?![ -](hand|arm|gripper))|forwards?|backwards?|front|behind|\w*clockwise)\b/i;

const typed = (seconds?: number) => (seconds === undefined ? "" : seconds.toFixed(3));

/** Makes a new label, or corrects one. Of a correction, only what was changed is sent. */
export function LabelDialog({ form, details, onClose }: { form: LabelForm; details: Details; onClose: () => void }) {
  const { label, given, error, onSave } = form;
  const span = label ?? given ?? {};
  const [text, setText] = useState(label?.text ?? given?.text ?? "");
  const [layer, setLayer] = useState(
    label?.layer ?? given?.layer ?? (span.start_s !== undefined && span.end_s === undefined ? "event" : "subtask"),
  );
  const [frame, setFrame] = useState(label?.spatial_frame ?? given?.frame ?? "");
  const [bounds, setBounds] = useState({ start_s: typed(span.start_s), end_s: typed(span.end_s) });
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => input.current?.select(), []);

  const terms = Object.entries(details.ontology[layer] ?? {});
  const isChosen = text === label?.text || terms.some(([term]) => term === text);
  const offered = terms.filter(([term]) => isChosen || term.toLowerCase().includes(text.trim().toLowerCase()));
  const hasDirection = DIRECTION.test(text);
  const save = () => {
    const values: LabelValues = label ? {} : { layer };
    if (text.trim() !== (label?.text ?? "")) values.text = text.trim();
    if (hasDirection && frame) values.frame = frame;
    for (const edge of ["start_s", "end_s"] as const) {
      const isAsShown = bounds[edge] === typed(span[edge]);
      if (bounds[edge] && !(label && isAsShown)) values[edge] = isAsShown ? span[edge] : Number(bounds[edge]);
    }
    onClose();
    onSave(values);
  };
  const time = (edge: keyof Marks, name: string, required: boolean) => (
    <Field label={name}>
      <input
        type="number"
        step="any"
        required={required}
        min={edge === "end_s" ? bounds.start_s : undefined}
        value={bounds[edge]}
        onChange={({ target }) => setBounds({ ...bounds, [edge]: target.value })}
      />
    </Field>
  );
  return (
    <Dialog
      title={label ? "Edit the label" : "New label"}
      confirm={label ? "Save and accept" : "Add the label"}
      onConfirm={save}
      onClose={onClose}
      error={error}
      disabled={!text.trim() && label?.text !== ""}
    >
      <Field label="What happens">
        <input ref={input} value={text} autoComplete="off" onChange={({ target }) => setText(target.value)} />
      </Field>
      {terms.length > 0 && (
        <fieldset className="row" aria-label="The guideline's terms">
          {offered.slice(0, MOST_TERMS).map(([term, meaning]) => (
            <Button
              key={term}
              compact
              title={meaning}
              aria-pressed={term === text}
              onClick={() => {
                setText(term);
                input.current?.focus();
              }}
            >
              {term}
            </Button>
          ))}
          {offered.length > MOST_TERMS && <span className="muted small">Type to find the other terms.</span>}
          {!offered.length && <span className="muted small">The guideline has no such term.</span>}
        </fieldset>
      )}
      {hasDirection && (
        <Field label="Whose left, right or front is meant">
          <select value={frame} onChange={({ target }) => setFrame(target.value)}>
            <option value="">Not stated</option>
            <option value="operator">The person's</option>
            <option value="image">The picture's</option>
            <option value="robot_base">The robot's</option>
          </select>
        </Field>
      )}
      {!label?.shapes.length && (
        <div className={styles.fields}>
          {!label && (
            <Field label="Kind">
              <select value={layer} onChange={({ target }) => setLayer(target.value)}>
                <option value="subtask">Step</option>
                <option value="event">Event</option>
              </select>
            </Field>
          )}
          {time("start_s", "Start (s)", true)}
          {time("end_s", "End (s)", label !== undefined || layer !== "event")}
        </div>
      )}
    </Dialog>
  );
}
