import { Tags } from "lucide-react";
import { useId } from "react";
import { Field } from "../../../components/Field";
import styles from "./Add.module.css";
import { change, draft, type LabelOptions, type Recording } from "./draft";

/** A file of labels, with what its rows may leave unsaid. */
export function LabelFile({ name, recordings }: { name: string; recordings: Recording[] }) {
  const { used, labels } = draft.useValue();
  const [isUsed, options, listId] = [used[name] ?? true, labels[name] ?? {}, useId()];
  const set = (values: LabelOptions) => change({ labels: { ...labels, [name]: { ...options, ...values } } });
  const bound = (key: Exclude<keyof LabelOptions, "replace">) => ({
    value: options[key] ?? "",
    onChange: ({ target }: { target: { value: string } }) => set({ [key]: target.value }),
  });
  return (
    <li>
      <Tags />
      <div className={styles.tight}>
        <div className="row">
          <strong className={styles.name}>{name}</strong>
          <label className={styles.use}>
            <input
              type="checkbox"
              checked={isUsed}
              onChange={({ target }) => change({ used: { ...used, [name]: target.checked } })}
            />
            Import its labels
          </label>
        </div>
        {isUsed && (
          <details>
            <summary className="small muted">
              {options.capture ? `For ${options.capture}` : "For the recordings that it names, or is named after"}
            </summary>
            <div className={styles.options}>
              <Field label="Capture">
                <input list={listId} placeholder="As the file says" {...bound("capture")} />
              </Field>
              <Field label="Annotator">
                <input placeholder="As the file says" {...bound("annotator")} />
              </Field>
              <Field label="Frame rate">
                <input type="number" min={0} step="any" placeholder="As the file says" {...bound("fps")} />
              </Field>
              <Field label="Left and right">
                <select {...bound("spatial_frame")}>
                  <option value="">As the file says</option>
                  <option value="operator">The operator's</option>
                  <option value="image">The image's</option>
                  <option value="robot_base">The robot base's</option>
                </select>
              </Field>
              <Field label="Guideline version">
                <input type="number" min={1} placeholder="The latest" {...bound("guideline")} />
              </Field>
              <label className={styles.replace}>
                <input
                  type="checkbox"
                  checked={options.replace ?? false}
                  onChange={({ target }) => set({ replace: target.checked })}
                />
                Replace an earlier file of this name
              </label>
            </div>
            <datalist id={listId}>
              {recordings.map((recording) => (
                <option key={recording.name} value={recording.name} />
              ))}
            </datalist>
          </details>
        )}
      </div>
    </li>
  );
}
