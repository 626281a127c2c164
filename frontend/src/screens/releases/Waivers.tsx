import { Field } from "../../components/Field";
import { counted } from "../../lib/format";
import styles from "./Releases.module.css";

export type Waiver = { waive: string[]; why: string };

export const NO_WAIVER: Waiver = { waive: [], why: "" };

export const toggled = (list: string[], item: string) =>
  list.includes(item) ? list.filter((other) => other !== item) : [...list, item];

type Props = { unredacted: Record<string, number>; value: Waiver; onChange: (waiver: Waiver) => void };

/** Asks a person to answer for footage that no detector has searched. Nothing is ticked for them. */
export function Waivers({ unredacted, value, onChange }: Props) {
  const kinds = [...new Set([...Object.keys(unredacted), ...value.waive])].sort();
  if (!kinds.length) return null;
  return (
    <fieldset className={styles.choices}>
      <legend>Footage that is not redacted</legend>
      {kinds.map((kind) => (
        <label key={kind}>
          <input
            type="checkbox"
            checked={value.waive.includes(kind)}
            onChange={() => onChange({ ...value, waive: toggled(value.waive, kind) })}
          />
          <span>
            Release {unredacted[kind] ? counted(unredacted[kind], "capture") : "captures"} in which nothing looked for{" "}
            {kind}
          </span>
        </label>
      ))}
      {value.waive.length > 0 && (
        <Field label="Why that is safe" hint="The waiver is recorded in your name, and the card says so.">
          <input required value={value.why} onChange={(event) => onChange({ ...value, why: event.target.value })} />
        </Field>
      )}
    </fieldset>
  );
}
