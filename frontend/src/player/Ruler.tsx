import { Minus, MoveHorizontal, Plus } from "lucide-react";
import { Button } from "../components/Button";
import type { PlayerController } from "./controller";
import { clock, percentOf, shareOf, timeTicks } from "./scales";
import styles from "./Timeline.module.css";
import { Track, useView } from "./Track";
import type { Span, Timeline } from "./types";

type Props = { player: PlayerController; timeline: Timeline };

export const placed = ({ start_s, end_s }: Span, view: Span) => ({
  left: percentOf(start_s, view),
  right: `calc(100% - ${percentOf(end_s, view)})`,
});

/** The time axis, with what has been played and marked, and the zoom. */
export function Ruler({ player, timeline }: Props) {
  const [view, [first, end], marks] = [useView(player), player.view.useValue(), player.marks.useValue()];
  const [least, most] = timeline.window;
  const isZoomed = end - first < most - least - 0.01;
  return (
    <div className={styles.ruler}>
      <div className={styles.row}>
        <div className={styles.zoom}>
          <Button
            compact
            variant="quiet"
            icon={Minus}
            label="Zoom out"
            shortcut="-"
            disabled={!isZoomed}
            onClick={() => player.zoom(2)}
          />
          <Button compact variant="quiet" icon={Plus} label="Zoom in" shortcut="+" onClick={() => player.zoom(0.5)} />
          {isZoomed && (
            <Button
              compact
              variant="quiet"
              icon={MoveHorizontal}
              label="Show all of it"
              onClick={() => player.setView(least, most - least)}
            />
          )}
        </div>
        <Track player={player} className={styles.axis}>
          {(marks.start_s ?? marks.end_s) !== undefined && (
            <div
              className={styles.marked}
              style={placed(
                { start_s: marks.start_s ?? marks.end_s ?? 0, end_s: marks.end_s ?? marks.start_s ?? 0 },
                view,
              )}
            />
          )}
          {timeTicks(view, 10).map((at_s) => (
            <span key={at_s} className={styles.tick} style={{ left: percentOf(at_s, view) }}>
              {shareOf(at_s, view) < 0.96 && clock(at_s)}
            </span>
          ))}
          <Played player={player} view={view} />
        </Track>
      </div>
      {isZoomed && (
        <input
          className={styles.scroll}
          type="range"
          aria-label="Scroll the timeline"
          min={least}
          max={most - (end - first)}
          step="any"
          value={first}
          onChange={({ target }) => player.setView(Number(target.value), end - first)}
          onPointerUp={({ currentTarget }) => currentTarget.blur()}
        />
      )}
    </div>
  );
}

function Played({ player, view }: { player: PlayerController; view: Span }) {
  return player.played
    .useValue()
    .map(([first, end]) => (
      <div
        key={first}
        className={styles.played}
        title="Played"
        style={placed({ start_s: player.seconds(first), end_s: player.seconds(end) }, view)}
      />
    ));
}
