// Sends decisions in their order. Those made while one is being saved go together next, so that nobody has to wait.

import { MutationObserver } from "@tanstack/react-query";
import { post, queryClient, refreshAll } from "../lib/api";
import { createStore } from "../lib/store";
import type { Decision } from "../player/types";

export type Choice = {
  of: Decision["of"];
  action: string;
  target?: string;
  targets?: string[];
  [detail: string]: unknown;
};
export type Sent = Choice & { capture: string; state: number; note: string };
export type Saved = {
  ids: string[];
  others: string[];
  conflicts: boolean;
  remark: string | null;
  warning: string | null;
};

type Answer = Saved | { error: string };
type Waiting = { decision: Sent; answer: (answer: Answer) => void };

/** The decisions whose result the page does not show yet. */
export const outbox = createStore<Waiting[]>([]);

/** Resolves once the decision is saved and the screen shows it, or rejects with why it was not saved. */
export async function send(decision: Sent): Promise<Saved> {
  const answer = await new Promise<Answer>((resolve) => {
    const isIdle = outbox.get().length === 0;
    outbox.set([...outbox.get(), { decision, answer: resolve }]);
    if (isIdle) new MutationObserver(queryClient, { mutationFn: empty }).mutate();
  });
  if ("error" in answer) throw new Error(answer.error);
  return answer;
}

export const takeBack = (decision: Pick<Sent, "capture" | "state" | "of">, ids: string[]) =>
  send({
    capture: decision.capture,
    state: decision.state,
    of: decision.of,
    action: "take_back",
    overrules: ids,
    note: "",
  });

async function empty() {
  for (let batch = outbox.get(); batch.length; batch = outbox.get()) {
    const answers = await post<Answer[]>("/decide/many", { decisions: batch.map(({ decision }) => decision) }).catch(
      (error: Error) => batch.map(() => ({ error: error.message })),
    );
    await refreshAll();
    await new Promise((resolve) => setTimeout(resolve)); // components hear of new data a moment later
    outbox.set(outbox.get().slice(batch.length));
    for (const [index, waiting] of batch.entries())
      waiting.answer(answers[index] ?? { error: "The server gave no answer." });
  }
}

addEventListener("beforeunload", (event) => outbox.get().length > 0 && event.preventDefault());
