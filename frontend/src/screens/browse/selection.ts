import { useState } from "react";
import { type Card, keyOf } from "./api";

/** As the server takes it: the ticked cards, or with `view` all that it shows but those. */
export type Selection = { cards: [string, string | null][]; view: string | null; count: number };

type State = { filters: string; isAll: boolean; marked: Map<string, Card>; anchor?: string };

/** The selected cards. A change of filters ends the selection, so that no action reaches a card that is out of sight. */
export function useSelection(cards: Card[], total: number, filters: string) {
  const none: State = { filters, isAll: false, marked: new Map() };
  const [stored, setState] = useState(none);
  if (stored.filters !== filters) setState(none);
  const { isAll, marked, anchor } = stored.filters === filters ? stored : none;
  const has = (card: Card) => marked.has(keyOf(card)) !== isAll;
  const count = isAll ? Math.max(total - marked.size, 0) : marked.size;

  function toggle(card: Card, withRange: boolean) {
    const [from, to] = [anchor, keyOf(card)].map((key) => cards.findIndex((other) => keyOf(other) === key)) as [
      number,
      number,
    ];
    const reached = withRange && from >= 0 ? cards.slice(Math.min(from, to), Math.max(from, to) + 1) : [card];
    const next = new Map(marked);
    for (const other of reached) {
      if (marked.has(keyOf(card))) next.delete(keyOf(other));
      else next.set(keyOf(other), other);
    }
    setState({ filters, isAll, marked: next, anchor: keyOf(card) });
  }

  const value: Selection = {
    cards: [...marked.values()].map(({ capture, episode }) => [capture, episode]),
    view: isAll ? filters : null,
    count,
  };
  return {
    value,
    count,
    has,
    toggle,
    selectAll: () => setState({ ...none, isAll: true }),
    clear: () => setState(none),
  };
}

export type Selecting = ReturnType<typeof useSelection>;
