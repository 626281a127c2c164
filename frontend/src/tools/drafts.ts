// Work that is not saved stays with its item, whichever screen is open, and the browser asks before it is lost.

import { createStore } from "../lib/store";

export type Draft = {
  grades: Record<string, string>;
  note: string;
  /** Why a decision on a label was refused, by the label's id. */
  refused: Record<string, string>;
};

const EMPTY: Draft = { grades: {}, note: "", refused: {} };

export const drafts = createStore<Record<string, Draft>>({});

export const draftKey = (capture: string, episode?: string | null, kind?: string) =>
  JSON.stringify([capture, episode ?? kind ?? null]);

export const draftOf = (key: string, all = drafts.get()) => all[key] ?? EMPTY;

export const changeDraft = (key: string, changes: Partial<Draft>) =>
  drafts.set({ ...drafts.get(), [key]: { ...draftOf(key), ...changes } });

export const isUnsaved = ({ grades, note, refused }: Draft) =>
  Object.keys({ ...grades, ...refused }).length > 0 || note.trim() !== "";

addEventListener("beforeunload", (event) => Object.values(drafts.get()).some(isUnsaved) && event.preventDefault());
