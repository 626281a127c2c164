// Asks the server for items, and tells it where this page is, so that other reviewers are dealt other items.

import { useMutation, useQuery } from "@tanstack/react-query";
import { useEffect, useRef, useState } from "react";
import { identityHeaders, post } from "../../lib/api";
import { type Item, keyOf, placeOf, type View } from "./queue";

export const REFRESH_MS = 10_000;
const IDLE_MS = 10 * 60_000;

/** Tells this tab from the same person's others. */
export const seat = crypto.getRandomValues(new Uint32Array(2)).join("-");

let lastInputAt = Date.now();
for (const type of ["keydown", "pointermove"]) addEventListener(type, () => (lastInputAt = Date.now()));

function leave() {
  const body = JSON.stringify({ seat });
  // If it does not arrive, the claim lapses.
  fetch("/api/review/stay", { method: "POST", headers: identityHeaders(), body, keepalive: true }).catch(() => {});
}

type Move = { start?: Item; backwards?: boolean; wraps?: boolean };
type Presence = { others: string[]; waits: boolean };

export function useDealing(view: View) {
  /** It is undefined before the first deal, and null when there is nothing to deal. */
  const [item, setItem] = useState<Item | null>();
  const turn = useRef(0);
  const open = (next: Item | null) => {
    turn.current += 1;
    setItem(next);
  };
  const stayAt = (at: Item) => post<Presence>("/review/stay", { ...view, seat, at: placeOf(at) });

  const deal = useMutation({
    mutationFn: async ({ start, ...move }: Move) => {
      const asked = turn.current;
      const dealt = await post<{ item: Item | null }>("/review/deal", {
        ...view,
        ...move,
        seat,
        start: start && placeOf(start),
      });
      const isDone = !dealt.item && (!start || (move.wraps && !(await stayAt(start)).waits));
      // An item that was clicked meanwhile stays.
      if (asked === turn.current && (dealt.item || isDone)) open(dealt.item);
      return dealt.item;
    },
  });

  const presence = useQuery({
    queryKey: ["/review/stay", view, item && keyOf(item)],
    // Somebody who has walked away holds no item.
    queryFn: () => (item && Date.now() - lastInputAt < IDLE_MS ? stayAt(item) : { others: [], waits: true }),
    enabled: Boolean(item),
    refetchInterval: REFRESH_MS,
    gcTime: 0,
  });

  const isEmpty = item === null;
  useEffect(() => {
    if (isEmpty) leave();
  }, [isEmpty]);
  useEffect(() => {
    addEventListener("pagehide", leave);
    return () => removeEventListener("pagehide", leave);
  }, []);

  return { item, open, deal, stayAt, presence: presence.data };
}

/** Gives up the page's item when the reviewer goes to another screen. */
export const useLeaving = () => useEffect(() => leave, []);
