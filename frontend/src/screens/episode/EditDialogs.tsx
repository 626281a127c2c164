// Each keeps the state that was shown when it opened, so that an edit cannot land on other frames.

import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { Dialog } from "../../components/Dialog";
import { Field } from "../../components/Field";
import { Notice } from "../../components/Notice";
import { post, useWrite } from "../../lib/api";
import { capitalised } from "../../lib/format";
import { toast } from "../../lib/toasts";
import type { Episode, Shown } from "./types";

type Props = { shown: Shown; onClose: () => void };

const OUTCOMES = ["success", "failure", "interrupted", "unknown"];

function useEdit<Result>(path: string, { shown, onClose }: Props, done: (result: Result) => string) {
  const [[about], [why, setWhy]] = [useState(shown), useState("")];
  const write = useWrite<object, Result>(path);
  const onSuccess = (result: Result) => {
    toast(done(result));
    onClose();
  };
  return {
    about,
    why,
    reason: <input value={why} onChange={({ target }) => setWhy(target.value)} />,
    dialog: (values: object) => ({
      onClose,
      onConfirm: () => write.mutate({ ...about, ...values, why }, { onSuccess }),
      busy: write.isPending,
      error: write.error,
    }),
  };
}

export function DropDialog({ action, ...props }: Props & { action: "drop" | "restore" }) {
  const isDrop = action === "drop";
  const { about, why, reason, dialog } = useEdit<{ copies: string[] }>("/episode/drop", props, ({ copies }) =>
    isDrop ? `Dropped.${copies.length ? ` It also leaves out these copies: ${copies.join(", ")}.` : ""}` : "Restored.",
  );
  const preview = useQuery({
    queryKey: ["/episode/drop/preview", about],
    queryFn: () => post<{ releases: string[] }>("/episode/drop/preview", { ...about, action }),
    enabled: isDrop,
    staleTime: "static",
    gcTime: 0,
  });
  const releases = preview.data?.releases.join(", ");
  return (
    <Dialog
      title={`${capitalised(action)} ${about.episode ? "this episode" : "the whole take"}`}
      confirm={capitalised(action)}
      danger={isDrop}
      disabled={!why.trim()}
      {...dialog({ action })}
    >
      <p className="muted">
        {isDrop
          ? "It is left out of every release from now on. Nothing is deleted, and you can restore it."
          : "It can go into releases again, and no score will leave it out."}
      </p>
      <Field label="Reason">{reason}</Field>
      {releases && (
        <Notice tone="warn">{`It is in ${releases}, which can then no longer be approved or published.`}</Notice>
      )}
    </Dialog>
  );
}

export function TaskDialog({ episode, ...props }: Props & { episode: Episode }) {
  const [tasks] = useState([...new Set([episode.task ?? "", ...(episode.later_tasks ?? [])])]);
  const [[old, task], setWording] = useState([tasks[0] ?? "", tasks[0] ?? ""]);
  const { reason, dialog } = useEdit("/episode/task", props, () => "Reworded the task.");
  return (
    <Dialog
      title="Reword the task"
      confirm="Save"
      disabled={!task?.trim() || task.trim() === old}
      {...dialog({ old, task })}
    >
      {tasks.length > 1 && (
        <Field label="Which of its tasks">
          <select value={old} onChange={({ target }) => setWording([target.value, target.value])}>
            {tasks.map((each) => (
              <option key={each} value={each}>
                {each || "No task"}
              </option>
            ))}
          </select>
        </Field>
      )}
      <Field label="Task" hint="For this episode only. To reword many, select them in Browse.">
        <input value={task} onChange={({ target }) => setWording([old ?? "", target.value])} />
      </Field>
      <Field label="Reason" hint="Optional">
        {reason}
      </Field>
    </Dialog>
  );
}

export function OutcomeDialog({ episode, ...props }: Props & { episode: Episode }) {
  const [outcome, setOutcome] = useState(episode.outcome);
  const { reason, dialog } = useEdit("/episode/outcome", props, () => `Its outcome is now ${outcome}.`);
  return (
    <Dialog title="Set the outcome" confirm="Save" disabled={outcome === episode.outcome} {...dialog({ outcome })}>
      <Field label="Outcome" hint="A release for imitation learning keeps failures out of its main set.">
        <select value={outcome} onChange={({ target }) => setOutcome(target.value)}>
          {OUTCOMES.map((each) => (
            <option key={each}>{each}</option>
          ))}
        </select>
      </Field>
      <Field label="Reason" hint="Optional">
        {reason}
      </Field>
    </Dialog>
  );
}
