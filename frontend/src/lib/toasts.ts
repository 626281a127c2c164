// Short confirmations. An error belongs beside the thing that failed, and never here.

import { createStore } from "./store";

export type Toast = { text: string; action?: { label: string; run: () => void } };

const SHOWN_MS = 5000;

export const currentToast = createStore<Toast | null>(null);

export function toast(text: string, action?: Toast["action"]) {
  const shown = { text, action };
  currentToast.set(shown);
  setTimeout(() => currentToast.get() === shown && currentToast.set(null), SHOWN_MS * (action ? 2 : 1));
}
