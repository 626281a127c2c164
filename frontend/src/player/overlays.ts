// What is drawn over the pictures comes from the server a few seconds at a time.

import { useSyncExternalStore } from "react";
import { createStore } from "../lib/store";
import type { Finding } from "./bars";
import { type Source, useContents } from "./contents";
import type { PlayerController } from "./controller";

export type Overlays = { steps_per_chunk: number; hands: string[]; has_masks: boolean; hidden: Finding[] };

type Hand = (number[] | null)[];

export type Chunk = {
  first: number;
  hands: { camera: string; left: Hand; right: Hand } | null;
  /** Each row is a step and a rectangle. */
  masks: { camera: string; cause: string; is_by_hand: boolean; rows: number[][] }[];
};

/** Which overlays are on. The choice holds from one episode to the next. */
export const switches = createStore({ hands: true, shapes: true, redaction: true });

/** Returns the chunk under the playhead, and fetches the next ahead of it. */
export function useChunk(player: PlayerController, source: Source, end: number, overlays?: Overlays) {
  const size = overlays?.steps_per_chunk ?? end;
  const first = useSyncExternalStore(player.step.subscribe, () => Math.floor(player.step.get() / size) * size);
  const hasAny = overlays !== undefined && (overlays.has_masks || overlays.hands.length > 0);
  useContents<Chunk>("/episode/overlays/chunk", source, { first: first + size }, hasAny && first + size < end);
  return useContents<Chunk>("/episode/overlays/chunk", source, { first }, hasAny);
}
