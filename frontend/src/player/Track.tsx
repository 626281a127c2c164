import { type PointerEvent, type ReactNode, useMemo, useRef } from "react";
import type { PlayerController } from "./controller";
import { percentOf } from "./scales";
import styles from "./Timeline.module.css";
import type { Span } from "./types";

/** The stretch that the timeline and the plots show. */
export function useView(player: PlayerController): Span {
  const view = player.view.useValue();
  return useMemo(() => ({ start_s: player.seconds(view[0]), end_s: player.seconds(view[1]) }), [player, view]);
}

/** The step at a pointer's place on a track, with its fraction. */
export function stepUnder(player: PlayerController, track: Element, clientX: number): number {
  const [[first, end], { left, width }] = [player.view.get(), track.getBoundingClientRect()];
  return first + ((clientX - left) / width) * (end - first);
}

type Props = { player: PlayerController; className?: string; children: ReactNode };

/** A strip along the time in view, with the playhead on it. Dragging on it scrubs. */
export function Track({ player, className = "", children }: Props) {
  const isScrubbing = useRef(false);
  const follow = (event: PointerEvent) => {
    const step = Math.floor(stepUnder(player, event.currentTarget, event.clientX));
    const [first, end] = player.view.get();
    const shown = Math.min(Math.max(step, Math.ceil(first)), Math.ceil(end) - 1);
    if (isScrubbing.current && (shown !== player.step.get() || player.isPlaying.get())) player.seek(shown);
    player.pointed.set(isScrubbing.current ? null : player.seconds(step));
  };
  return (
    <div
      className={`${styles.track} ${className}`}
      data-track
      onPointerDown={(event) => {
        if (event.button || (event.target instanceof Element && event.target.closest("button, [role=slider]"))) return;
        isScrubbing.current = true;
        event.currentTarget.setPointerCapture(event.pointerId);
        follow(event);
      }}
      onPointerMove={follow}
      onPointerLeave={() => player.pointed.set(null)}
      onLostPointerCapture={() => {
        isScrubbing.current = false;
      }}
    >
      {children}
      <Playhead player={player} />
    </div>
  );
}

function Playhead({ player }: { player: PlayerController }) {
  const [view, step, pointed] = [useView(player), player.step.useValue(), player.pointed.useValue()];
  return (
    <>
      {pointed !== null && <div className={styles.pointer} style={{ left: percentOf(pointed, view) }} />}
      <div className={styles.playhead} style={{ left: percentOf(player.seconds(step), view) }} />
    </>
  );
}
