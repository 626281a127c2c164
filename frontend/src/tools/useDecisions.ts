import { useCallback, useEffect, useRef, useState } from "react";
import type { Tone } from "../components/Badge";
import { episodeName } from "../lib/format";
import { currentToast, toast } from "../lib/toasts";
import type { Details } from "../player/types";
import { changeDraft, draftOf, drafts, isUnsaved } from "./drafts";
import { type Choice, outbox, type Saved, type Sent, send, takeBack } from "./outbox";

export type Intent = {
  choice: Choice;
  /** What to say once it is saved. */
  done: string;
  /** If it needs a reason: the title of the dialog that asks for one when there is no note, and what it explains. */
  asks?: [title: string, effect: string];
  /** Whether the next decision may be made before this one is saved. */
  isQuick?: boolean;
  onSaved?: (saved: Saved) => void;
  onRefused?: (error: Error) => void;
};
export type Result = { tone: Tone; text: string; undo?: () => void };
export type OnDecided = (decision: Sent, saved: Saved, done: string) => void;
export type Decisions = ReturnType<typeof useDecisions>;

const MOST_TOLD = 3;

/** Makes decisions on one item, and keeps its draft and what became of the last decision. */
export function useDecisions(details: Details, key: string, onDecided?: OnDecided) {
  const draft = draftOf(key, drafts.useValue());
  const pending = outbox.useValue().flatMap(({ decision }) => (decision.capture === details.capture ? [decision] : []));
  const [result, setResult] = useState<Result | null>(null);
  const [asking, setAsking] = useState<Intent | null>(null);
  const [isBusy, setBusy] = useState(false);
  const isShown = useRef(false);
  const name = episodeName(details.capture, details.episode?.id);

  useEffect(() => {
    isShown.current = true;
    return () => {
      isShown.current = false;
      const isSaving = outbox.get().length > 0;
      if (isUnsaved(draftOf(key)) && !isSaving) toast(`Not saved yet: your work on ${name} is kept until you return.`);
    };
  }, [key, name]);

  const refuse = (text: string) => setResult({ tone: "bad", text });

  const forget = useCallback(() => setResult(null), []);

  const undo = (decision: Sent, ids: string[]) => {
    setResult(null);
    takeBack(decision, ids).then(
      ({ warning }) => setResult({ tone: warning ? "warn" : "good", text: `Taken back. ${warning ?? ""}` }),
      (error: Error) => refuse(error.message),
    );
  };

  async function decide(intent: Intent, note = draftOf(key).note) {
    if (intent.asks && !note.trim()) return setAsking(intent);
    const decision = { ...intent.choice, capture: details.capture, state: details.state, note };
    const label = decision.of === "label" && intent.isQuick ? (decision.target ?? decision.targets?.[0]) : undefined;
    const { [label ?? ""]: _, ...refused } = draftOf(key).refused;
    changeDraft(key, { note: "", refused });
    setAsking(null);
    currentToast.set(null);
    setResult(null);
    setBusy(!intent.isQuick);
    try {
      const saved = await send(decision);
      const held = saved.conflicts ? ["You disagree, so it is held until one of the decisions is taken back."] : [];
      intent.onSaved?.(saved);
      setResult({
        tone: saved.conflicts || saved.warning ? "warn" : "good",
        text: [saved.remark ?? intent.done, ...saved.others.slice(-MOST_TOLD), ...held, saved.warning]
          .filter(Boolean)
          .join(" "),
        // With later decisions under way, it would not be the last one that is undone.
        undo: saved.ids.length && !outbox.get().length ? () => undo(decision, saved.ids) : undefined,
      });
      if (isShown.current) onDecided?.(decision, saved, intent.done);
      else if (saved.conflicts) toast(`Another reviewer disagrees with you on ${name}.`);
    } catch (error) {
      const [{ message }, now] = [error as Error, draftOf(key)];
      changeDraft(key, { note: now.note || note, refused: label ? { ...now.refused, [label]: message } : now.refused });
      refuse(message);
      intent.onRefused?.(error as Error);
      if (!isShown.current) toast(`Your decision on ${name} was not saved. ${message}`);
    } finally {
      if (!intent.isQuick) setBusy(false);
    }
  }

  return { key, draft, pending, result, asking, isBusy, decide, refuse, forget, cancel: () => setAsking(null) };
}
