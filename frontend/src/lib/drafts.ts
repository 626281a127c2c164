// Unsaved work outlives its screen, since the Back button cannot be stopped. It lasts until the page is closed.

import { useEffect } from "react";
import { navigate } from "wouter/use-browser-location";
import { createStore } from "./store";
import { toast } from "./toasts";

export type DraftStore<T> = ReturnType<typeof createStore<T | null>>;

const drafts = new Map<string, DraftStore<unknown>>();

addEventListener("beforeunload", (event) => {
  if ([...drafts.values()].some((draft) => draft.get() !== null)) event.preventDefault();
});

/** Returns the one store of a piece of work. It holds null while nothing is unsaved. */
export function draftOf<T>(key: string): DraftStore<T> {
  if (!drafts.has(key)) drafts.set(key, createStore<unknown>(null));
  return drafts.get(key) as DraftStore<T>;
}

/** Says so, with a way back, if the component goes while the work is unsaved. */
export function useReminder<T>(draft: DraftStore<T>, text: string) {
  useEffect(() => {
    const address = location.pathname + location.search + location.hash;
    return () => {
      if (draft.get() !== null) toast(text, { label: "Go back", run: () => navigate(address) });
    };
  }, [draft, text]);
}
