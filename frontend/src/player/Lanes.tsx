import { type KeyboardEvent, useMemo } from "react";
import { type Bar, type Finding, inView, lanesOf } from "./bars";
import { boundsOf, type Edge, type Movable, moveEdge } from "./bounds";
import type { PlayerController } from "./controller";
import { placed } from "./Ruler";
import { percentOf, shareOf } from "./scales";
import styles from "./Timeline.module.css";
import { stepUnder, Track, useView } from "./Track";
import type { Details, Span, Timeline } from "./types";

type Shown = { player: PlayerController; details: Details; timeline: Timeline };

// As shares of the view.
const THINNEST = 0.006;
const THINNEST_TO_DRAG = 0.02;
const NONE: Finding[] = [];

/** A lane each for the episodes, the labels of each layer, and what checks, the score and privacy found. */
export function Lanes({
  hidden = NONE,
  reasons = NONE,
  ...shown
}: Shown & { hidden?: Finding[]; reasons?: Finding[] }) {
  const { player, details, timeline } = shown;
  const view = useView(player);
  const lanes = useMemo(() => {
    const window = { start_s: player.seconds(timeline.window[0]), end_s: player.seconds(timeline.window[1]) };
    return lanesOf(details, timeline, window, hidden, reasons);
  }, [player, details, timeline, hidden, reasons]);
  return lanes.map(({ name, rows }) => (
    <section key={name} className={styles.row} aria-label={name}>
      <span className={styles.name}>{name}</span>
      <Track player={player}>
        {rows.map((row, n) => (
          <div key={n} className={styles.lane}>
            {inView(row, view, (view.end_s - view.start_s) * THINNEST).map((bar) => (
              <BarView key={bar.key} {...shown} bar={bar} view={view} />
            ))}
          </div>
        ))}
      </Track>
    </section>
  ));
}

function BarView({ bar, view, ...shown }: Shown & { bar: Bar; view: Span }) {
  const { player } = shown;
  const [draft, selected] = [player.draft.useValue(), player.selected.useValue()];
  const { movable, untrimmed } = bar;
  const bounds = movable ? boundsOf(draft, movable) : bar;
  const isUnsaved = movable !== undefined && bounds !== movable.from;
  const isSelected = bar.label === selected;
  const isWide = shareOf(bar.end_s, view) - shareOf(bar.start_s, view) > THINNEST_TO_DRAG;
  const times = [...new Set([bounds.start_s.toFixed(2), bounds.end_s.toFixed(2)])].join(" to ");
  const title = [bar.text, bar.status, `${times} s`].filter(Boolean).join(", ");
  return (
    <div
      className={`${styles.item} ${bar.tone}`}
      data-unsaved={isUnsaved}
      data-selected={isSelected}
      data-label={Boolean(bar.label)}
    >
      {untrimmed && (untrimmed.start_s < bounds.start_s || untrimmed.end_s > bounds.end_s) && (
        <div
          className={styles.trimmed}
          style={placed(untrimmed, view)}
          title="Trimmed. Drag the edge out to get it back"
        />
      )}
      <button
        type="button"
        className={styles.bar}
        style={placed({ start_s: Math.max(bounds.start_s, view.start_s), end_s: bounds.end_s }, view)}
        title={title}
        aria-label={title}
        data-thin={!isWide}
        data-moment={bar.start_s === bar.end_s}
        onMouseDown={(event) => event.preventDefault()} // Space goes on playing
        onClick={({ currentTarget, clientX, detail }) => {
          if (bar.label) player.selected.set(bar.label);
          const track = (untrimmed || (bar.count ?? 1) > 1) && detail ? currentTarget.closest("[data-track]") : null;
          if (track) player.seek(Math.floor(stepUnder(player, track, clientX)));
          else player.seekTo(bounds.start_s);
        }}
      >
        <span className="truncate">{bar.text}</span>
      </button>
      {movable &&
        (isWide || isUnsaved || isSelected) &&
        movable.edges.map((edge) => <Handle key={edge} {...shown} {...{ movable, edge, view }} at_s={bounds[edge]} />)}
    </div>
  );
}

function Handle({
  player,
  details,
  timeline,
  movable,
  edge,
  at_s,
  view,
}: Shown & { movable: Movable; edge: Edge; at_s: number; view: Span }) {
  const name = `${edge === "start_s" ? "Start" : "End"} of ${movable.of === "episode" ? `episode ${movable.id.split(".").at(-1)}` : movable.title}`;
  const move = (step: number, isAlone: boolean) => moveEdge(player, details, movable, edge, step, isAlone);
  const nudge = (event: KeyboardEvent) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const limit_s = { Home: movable.limits.start_s, End: movable.limits.end_s }[event.key];
    if (by) move(player.stepAt(at_s) + by * (event.shiftKey ? Math.ceil(timeline.rate_hz) : 1), event.altKey);
    else if (limit_s !== undefined) move(player.stepAt(limit_s), event.altKey);
    else if (event.key === "Enter")
      event.currentTarget.closest("[aria-label=Player]")?.querySelector<HTMLElement>("form input")?.focus();
    else return;
    event.preventDefault();
  };
  return (
    <div
      className={styles.handle}
      style={{ left: percentOf(at_s, view) }}
      data-edge={edge}
      role="slider"
      tabIndex={0}
      aria-label={name}
      aria-valuenow={+at_s.toFixed(3)}
      aria-valuemin={movable.limits.start_s}
      aria-valuemax={movable.limits.end_s}
      title={`${name}. Drag it, or nudge it with ← and →.${movable.touching?.[edge] ? " With Alt, its neighbour stays." : ""}`}
      onKeyDown={nudge}
      onPointerDown={(event) => {
        const track = event.currentTarget.closest("[data-track]");
        if (!track) return;
        // It is held where it was taken, so that a click alone moves nothing.
        event.currentTarget.dataset.offset = String(player.stepAt(at_s) - stepUnder(player, track, event.clientX));
        event.currentTarget.setPointerCapture(event.pointerId);
      }}
      onPointerMove={({ currentTarget, pointerId, clientX, altKey }) => {
        const track = currentTarget.closest("[data-track]");
        if (!track || !currentTarget.hasPointerCapture(pointerId)) return;
        const [first, end] = player.view.get();
        const step = Math.round(stepUnder(player, track, clientX) + Number(currentTarget.dataset.offset));
        const inside = Math.min(Math.max(step, Math.ceil(first)), Math.floor(end));
        if (inside !== player.stepAt(at_s)) move(inside, altKey);
      }}
    />
  );
}
