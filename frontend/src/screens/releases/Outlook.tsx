import { type UseQueryResult, useQuery } from "@tanstack/react-query";
import { ErrorNotice, Notice } from "../../components/Notice";
import { post } from "../../lib/api";
import type { Outlook } from "./types";

/** Asks what stands against a decision. `isClear` is false until the server has found nothing. */
export function useOutlook(name: string, action: "approve" | "publish" | "latest", is_public = false) {
  const query = useQuery({
    queryKey: ["/releases/outlook", name, action, is_public],
    queryFn: () => post<Outlook>("/releases/outlook", { name, action, is_public }),
    gcTime: 0,
  });
  return { query, isClear: query.data !== undefined && !query.data.obstacle };
}

export function Obstacle({ query }: { query: UseQueryResult<Outlook> }) {
  if (query.error) return <ErrorNotice error={query.error} />;
  if (!query.data) return <Notice tone="neutral">Checking its rights, reviews and privacy as they stand now…</Notice>;
  return query.data.obstacle ? <Notice tone="bad">{query.data.obstacle}</Notice> : null;
}
