import { useQuery } from "@tanstack/react-query";
import { get, type Params } from "../lib/api";

export type Source = { capture: string; contents: number };

/** Reads something that changes only with the take's contents, so that no decision has it fetched again. */
export function useContents<T>(path: string, { capture, contents }: Source, params: Params = {}, enabled = true) {
  return useQuery<T>({
    queryKey: [path, capture, contents, params],
    queryFn: ({ signal }) => get<T>(path, { capture, ...params }, signal),
    staleTime: "static",
    retry: 1, // another server may have been saving a decision
    gcTime: 30_000,
    enabled,
    // A plot keeps its last stretch while the next one loads.
    placeholderData: (last, query) => (query?.queryKey[2] === contents && "group" in params ? last : undefined),
  });
}
