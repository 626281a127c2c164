import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { post } from "../../lib/api";
import { useJob } from "../../lib/jobs";
import type { Card } from "./api";
import type { Selection } from "./selection";

export type ActionProps = { selection: Selection; onClose: () => void; onDone: () => void };

type Edit = {
  selection: Selection;
  action: "drop" | "restore" | "trim" | "untrim" | "reword" | "send";
  task?: string;
  old?: string[];
};

export type Span = [number, number];
export type Row = Pick<Card, "capture" | "episode" | "task" | "start_s" | "length_s" | "has_camera"> & {
  before?: Span;
  after?: Span;
};

export type Preview = {
  count: number;
  digest: string;
  rows: Row[];
  unchanged: Record<string, number>;
  warnings: string[];
  saved_s: number | null;
  without_right: string[];
};

/** Reads with a POST, once: what a person confirms must be what they were shown. */
export function useShown<T>(path: string, body: unknown, enabled = true, keepsLast = false) {
  return useQuery({
    queryKey: [path, body],
    queryFn: () => post<T>(path, body),
    enabled,
    gcTime: 0,
    staleTime: "static",
    placeholderData: keepsLast ? keepPreviousData : undefined,
  });
}

/** An edit's preview, and the function that applies exactly that. */
export function useEdit(edit: Edit, onDone: () => void, enabled = true) {
  const preview = useShown<Preview>("/edits/preview", edit, enabled, edit.action === "reword");
  const { start } = useJob<Edit & { digest?: string; why: string }>("/edits/apply");
  const apply = (why: string) => start.mutate({ ...edit, digest: preview.data?.digest, why }, { onSuccess: onDone });
  return { preview, count: preview.data?.count ?? 0, apply, busy: start.isPending, error: start.error };
}
