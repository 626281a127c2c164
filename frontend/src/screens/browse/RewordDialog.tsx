import { useEffect, useState } from "react";
import { Dialog } from "../../components/Dialog";
import { Field } from "../../components/Field";
import { Loaded } from "../../components/States";
import { counted, number } from "../../lib/format";
import { Effect } from "./EditDialogs";
import styles from "./Edits.module.css";
import { type ActionProps, useEdit, useShown } from "./edits";

type Wording = { task: string; count: number };

const TYPING_PAUSE_MS = 300;

export function RewordDialog({ selection, onClose, onDone }: ActionProps) {
  const wordings = useShown<Wording[]>("/edits/wordings", { selection });
  const [typed, setTyped] = useState<string>();
  const [kept, setKept] = useState<string[]>([]);
  const [why, setWhy] = useState("");
  const text = typed ?? wordings.data?.find(({ task }) => task)?.task ?? "";
  const [task, setTask] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setTask(text), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [text]);
  const old = wordings.data?.map((wording) => wording.task).filter((wording) => !kept.includes(wording));
  const { preview, count, apply, busy, error } = useEdit(
    { selection, action: "reword", task, old },
    onDone,
    Boolean(task.trim()),
  );
  return (
    <Dialog
      title="Reword the task"
      onClose={onClose}
      confirm={`Reword ${counted(count, "episode")}`}
      onConfirm={() => apply(why.trim() || "no reason given")}
      disabled={!count || task !== text || !task.trim()}
      busy={busy || preview.isFetching}
      error={error ?? preview.error}
    >
      <Field label="New task" hint="This is the instruction that a model is trained on.">
        <input value={text} onChange={(event) => setTyped(event.target.value)} />
      </Field>
      <Loaded query={wordings}>
        {(listed) => (
          <fieldset className={styles.wordings}>
            <legend>In place of</legend>
            {listed.map((wording) => (
              <label key={wording.task} className="row">
                <input
                  type="checkbox"
                  checked={!kept.includes(wording.task)}
                  onChange={({ target }) =>
                    setKept(target.checked ? kept.filter((other) => other !== wording.task) : [...kept, wording.task])
                  }
                />
                <span className={`grow ${wording.task ? "" : "muted"}`}>{wording.task || "No task"}</span>{" "}
                <span className="muted number">{number(wording.count)}</span>
              </label>
            ))}
          </fieldset>
        )}
      </Loaded>
      <Field label="Why (optional)">
        <input value={why} onChange={(event) => setWhy(event.target.value)} />
      </Field>
      {preview.data && <Effect effect={preview.data} />}
    </Dialog>
  );
}
