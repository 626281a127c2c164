import { keepPreviousData, useInfiniteQuery } from "@tanstack/react-query";
import { get } from "../../lib/api";

export type Card = {
  capture: string;
  episode: string | null;
  state: number;
  program: string;
  task: string | null;
  status: "ready" | "held" | "dropped" | "left_out" | "blocked";
  why: string | null;
  check: string | null;
  privacy: string;
  verdict: string;
  review: string | null;
  outcome: string | null;
  start_s: number;
  length_s: number | null;
  score: number | null;
  score_reason: string | null;
  hands: number | null;
  split: string | null;
  has_camera: boolean;
  is_waiting: boolean;
  found_at_s: number | null;
  sorted_by: number | null;
};

export type Counts = { values: { value: string; count: number }[]; more: number };
export type Bin = { low: number; high: number; count: number; range: string };
export type RangeName = "length" | "score" | "hands";

export type Summary = {
  in_lake: number;
  without_episodes: number;
  length_s: number;
  facets: Record<string, Counts>;
  histograms: Record<RangeName, Bin[]>;
  keys: string[];
  measures: Record<string, string>;
  faults: string[];
  titles: Record<string, string>;
  splits_from: string[];
  scores: { outdated: string[]; missing: string[] };
  search: { to_embed: number; unsearched: Record<string, number>; has_model: boolean } | null;
};

type Page = { cards: Card[]; total: number; summary?: Summary };

export const keyOf = ({ capture, episode }: Pick<Card, "capture" | "episode">) => `${capture} ${episode ?? ""}`;

export function useCards(view: string) {
  const query = useInfiniteQuery({
    queryKey: ["/browse", view],
    queryFn: ({ pageParam, signal }) => get<Page>("/browse", { view, offset: pageParam }, signal),
    initialPageParam: 0,
    getNextPageParam: (last, _, offset) =>
      last.cards.length && offset + last.cards.length < last.total ? offset + last.cards.length : null,
    placeholderData: keepPreviousData,
  });
  const pages = query.data?.pages ?? [];
  // The lake may change between two pages, so one card could come twice.
  const cards = [...new Map(pages.flatMap((page) => page.cards).map((card) => [keyOf(card), card])).values()];
  return { query, cards, total: pages[0]?.total ?? 0, summary: pages[0]?.summary };
}
