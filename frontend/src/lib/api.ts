// The one way to the server. Every request carries the name that the header shows.

import { keepPreviousData, QueryClient, useMutation, useQuery } from "@tanstack/react-query";

export type Params = Record<string, string | number | boolean | null | undefined>;

export const queryClient = new QueryClient({
  defaultOptions: { queries: { retry: false, networkMode: "always" }, mutations: { networkMode: "always" } },
});

let shownName = "";

export function setShownName(name: string) {
  shownName = name;
}

/** The headers that the server requires of a write. */
export const identityHeaders = () => ({ "X-Egodata-User": encodeURIComponent(shownName) });

export function withQuery(path: string, params: Params = {}): string {
  const given = Object.entries(params).filter(([, value]) => value !== null && value !== undefined);
  const query = new URLSearchParams(given.map(([key, value]) => [key, String(value)])).toString();
  return query ? `${path}?${query}` : path;
}

async function request<T>(address: string, options: RequestInit): Promise<T> {
  const headers = { ...identityHeaders(), "Content-Type": "application/json" };
  const response = await fetch(`/api${address}`, { ...options, headers }).catch(() => {
    throw new Error("The server does not answer. If it was stopped, start it again.");
  });
  const body = await response.json().catch(() => {
    throw new Error(`The server answered with status ${response.status}. Reload the page.`);
  });
  if (!response.ok) throw new Error(body.error);
  return body;
}

export const get = <T>(path: string, params?: Params, signal?: AbortSignal) =>
  request<T>(withQuery(path, params), { signal });
export const post = <T>(path: string, body: unknown = {}) =>
  request<T>(path, { method: "POST", body: JSON.stringify(body) });

/** Fetches again all that is on the screen. */
export const refreshAll = () =>
  queryClient.invalidateQueries({ predicate: ({ queryKey }) => queryKey[0] !== "/session" });

type ReadOptions = { enabled?: boolean; everyMs?: number; keepsLast?: boolean };

/** Reads from the server. With `keepsLast`, the last answer stays while the one for new parameters loads. */
export function useApi<T>(path: string, params: Params = {}, { enabled, everyMs, keepsLast }: ReadOptions = {}) {
  return useQuery<T>({
    queryKey: [path, params],
    queryFn: ({ signal }) => get<T>(path, params, signal),
    enabled,
    refetchInterval: everyMs,
    placeholderData: keepsLast ? keepPreviousData : undefined,
  });
}

/** Writes to the server. It stays pending until the screen shows the result. */
export function useWrite<Body, Result = unknown>(path: string) {
  return useMutation({ mutationFn: (body: Body) => post<Result>(path, body), onSettled: refreshAll });
}
