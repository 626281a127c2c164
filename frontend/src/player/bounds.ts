// Bounds that a person has dragged. Nothing is recorded until they are saved.

import { clamp, type PlayerController } from "./controller";
import type { Details, EpisodeSpan, Label, Span } from "./types";

export type Edge = keyof Span;
export type Change = { of: "episode" | "label"; id: string; title: string; from: Span; to: Span };
/** `state` is the one that was shown when the first edge was moved. */
export type Draft = { state: number; changes: Change[] };
/** Something whose edges can be moved within `limits`. */
export type Movable = Omit<Change, "to"> & { limits: Span; edges: Edge[]; touching?: Partial<Record<Edge, Movable>> };

const SAME_S = 0.001;
const OTHER_EDGE = { start_s: "end_s", end_s: "start_s" } as const;

export const spanOf = ({ start_s, end_s }: Span): Span => ({ start_s, end_s });

export const boundsOf = (draft: Draft | null, { id, from }: Movable) =>
  draft?.changes.find((change) => change.id === id)?.to ?? from;

export const movableEpisode = (episode: EpisodeSpan): Movable | undefined =>
  episode.edges.length
    ? {
        of: "episode",
        id: episode.id,
        title: "Trim",
        from: spanOf(episode),
        limits: episode.untrimmed,
        edges: episode.edges,
      }
    : undefined;

/** A shape's times go with its points, and a moment has no edges. Steps that meet share their edge. */
export function movableLabels(labels: Label[], limits: Span): Map<string, Movable> {
  const chosen = labels.filter(
    (each) => each.end_s > each.start_s && !each.shapes.length && each.status !== "rejected",
  );
  const movables = chosen.map((label): Movable => {
    const around = { start_s: Math.min(limits.start_s, label.start_s), end_s: Math.max(limits.end_s, label.end_s) };
    return {
      of: "label",
      id: label.id,
      title: `“${label.title}”`,
      from: spanOf(label),
      limits: around,
      edges: ["start_s", "end_s"],
    };
  });
  const steps = movables
    .filter((_, n) => chosen[n]?.layer === "subtask")
    .sort((a, b) => a.from.start_s - b.from.start_s);
  steps.forEach((step, n) => {
    const next = steps[n + 1];
    if (!next || Math.abs(next.from.start_s - step.from.end_s) > SAME_S) return;
    step.touching = { ...step.touching, end_s: next };
    next.touching = { start_s: step };
  });
  return new Map(movables.map((movable) => [movable.id, movable]));
}

/** Moves an edge to a step, with the edge of the neighbour that it touches, and shows the frame there. */
export function moveEdge(
  player: PlayerController,
  details: Details,
  item: Movable,
  edge: Edge,
  to: number,
  alone = false,
) {
  const draft = player.draft.get();
  const neighbour = item.touching?.[edge];
  const isJoined =
    neighbour &&
    !alone &&
    Math.abs(boundsOf(draft, neighbour)[OTHER_EDGE[edge]] - boundsOf(draft, item)[edge]) <= SAME_S;
  const moved: [Movable, Edge][] = isJoined
    ? [
        [item, edge],
        [neighbour, OTHER_EDGE[edge]],
      ]
    : [[item, edge]];
  let [step, changes] = [to, draft?.changes ?? []];
  for (const [each, own] of moved) {
    const [limit, other] = [player.stepAt(each.limits[own]), player.stepAt(boundsOf(draft, each)[OTHER_EDGE[own]])];
    step = own === "start_s" ? clamp(step, limit, other - 1) : clamp(step, other + 1, limit);
  }
  for (const [each, own] of moved) {
    const { of, id, title, from } = each;
    const bounds = {
      ...boundsOf(draft, each),
      [own]: step === player.stepAt(from[own]) ? from[own] : player.seconds(step),
    };
    changes = changes.filter((change) => change.id !== id);
    if (bounds.start_s !== from.start_s || bounds.end_s !== from.end_s)
      changes.push({ of, id, title, from, to: bounds });
  }
  player.draft.set(changes.length ? { state: draft?.state ?? details.state, changes } : null);
  player.seek(edge === "end_s" ? step - 1 : step);
}

/** Proposes bounds that were not dragged: marked ones, or those without the idle ends. */
export function proposeTrim(player: PlayerController, details: Details, episode: EpisodeSpan, bounds: Partial<Span>) {
  const item = movableEpisode(episode);
  if (!item) return;
  // The start goes twice, since the old end may have been in its way.
  for (const edge of ["start_s", "end_s", "start_s"] as const) {
    const at_s = bounds[edge];
    if (at_s !== undefined && item.edges.includes(edge)) moveEdge(player, details, item, edge, player.stepAt(at_s));
  }
}
