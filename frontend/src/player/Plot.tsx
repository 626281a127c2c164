import { useEffect, useMemo, useRef } from "react";
import { NONE } from "../lib/format";
import type { PlayerController } from "./controller";
import styles from "./Plots.module.css";
import { onScale, shareOf, ticks } from "./scales";
import { Track } from "./Track";
import type { Span } from "./types";

type Values = (number | null)[];
/** With `high`, each point stands for several samples. `gaps` are the runs of points that lack some. */
type Line = { name: string; low: Values; high: Values | null; gaps: [number, number][] };
type Plot = { name: string; unit: string | null; commands: string[]; lines: Line[] };
export type Plotted = { times_s: number[]; end_s: number; plots: Plot[] };

type Props = {
  player: PlayerController;
  data: Plotted;
  plot: Plot;
  /** Those of the group's lines, in the order of their colours. */
  names: string[];
  view: Span;
  /** The least that its scale spans. */
  height: number;
  isRow: boolean;
  isLarge: boolean;
  onResize: () => void;
};

export const SERIES = [1, 2, 3, 4, 5, 6, 7, 8].map((n) => `var(--series-${n})`);
const SIZE = 1000;

/** The last point at or before a time, or -1. */
function pointAt(times_s: number[], at_s: number): number {
  let [low, high] = [0, times_s.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((times_s[middle] ?? 0) <= at_s + 0.0005) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** A share of how far the group's busier plots travel. On a lower scale, a joint at rest would seem to shake. */
export function leastHeight(plots: Plot[]): number {
  const heights = plots.map(({ lines }) => {
    const known = lines.flatMap(({ low, high }) => [...low, ...(high ?? [])]).filter((value) => value !== null);
    return known.length ? Math.max(...known) - Math.min(...known) : 0;
  });
  return 0.3 * (heights.sort((a, b) => a - b)[Math.floor((3 * heights.length - 1) / 4)] ?? 0);
}

/** Draws the points in view, on the scale of those points. */
function drawn({ times_s, end_s }: Plotted, { lines }: Plot, view: Span, height: number) {
  const [first, end] = [
    Math.max(pointAt(times_s, view.start_s), 0),
    Math.min(pointAt(times_s, view.end_s) + 2, times_s.length),
  ];
  const known = lines
    .flatMap(({ low, high }) => [...low.slice(first, end), ...(high?.slice(first, end) ?? [])])
    .filter((value) => value !== null);
  const margin = Math.max(height - (Math.max(...known) - Math.min(...known)), 0) / 2;
  const [least, most] = [Math.min(...known) - margin, Math.max(...known) + margin];
  const x = (n: number) => (shareOf(times_s[n] ?? end_s, view) * SIZE).toFixed(1);
  const share = (value: number) => (most > least ? (most - value) / (most - least) : 0.5);
  const y = (value: number) => (share(value) * SIZE).toFixed(0);
  const paths = lines.map(({ low, high, gaps }) => {
    const breaks = new Set(gaps.flatMap(([from, to]) => Array.from({ length: to - from }, (_, n) => from + n + 1)));
    let path = "";
    for (let n = first; n < end; n++) {
      const [value, top] = [low[n], high?.[n]];
      if (typeof value !== "number") continue;
      path += `${!path || breaks.has(n) ? "M" : "L"}${x(n)} ${y(value)}${typeof top === "number" ? `V${y(top)}` : "h0"}`;
    }
    return path;
  });
  const gaps = new Set(
    lines.flatMap((line) => line.gaps.map(([from, to]) => `M${x(from)} 0H${x(to)}V${SIZE}H${x(from)}z`)),
  );
  return { least, most, share, paths, gaps: [...gaps].join(""), hasValues: known.length > 0 };
}

/** One plot, with its scale, and its values at the pointer or else at the playhead. */
export function PlotView({ player, data, plot, names, view, height, isRow, isLarge, onResize }: Props) {
  const { least, most, share, paths, gaps, hasValues } = useMemo(
    () => drawn(data, plot, view, height),
    [data, plot, view, height],
  );
  const colours = plot.lines.map(({ name }) => SERIES[Math.max(names.indexOf(name), 0) % SERIES.length]);
  const scale = !hasValues ? [] : isLarge ? ticks(least, most, 5) : [...new Set([most, least])];
  const figure = useRef<HTMLElement>(null);
  useEffect(() => {
    if (isLarge) figure.current?.scrollIntoView({ block: "nearest" });
  }, [isLarge]);
  return (
    <figure ref={figure} className={styles.plot} data-row={isRow} data-large={isLarge} aria-label={plot.name}>
      <figcaption>
        <button
          type="button"
          className="truncate"
          title={`${plot.name}. Click to ${isLarge ? "shrink" : "enlarge"} it`}
          onMouseDown={(event) => event.preventDefault()}
          onClick={onResize}
        >
          {plot.name}
        </button>
        <Readout {...{ player, data, plot, colours }} height={hasValues ? most - least : 0} />
      </figcaption>
      <Track player={player} className={styles.area}>
        <div className={styles.inner}>
          <svg viewBox={`0 0 ${SIZE} ${SIZE}`} preserveAspectRatio="none" aria-hidden>
            {gaps && <path className={styles.gaps} d={gaps} data-gaps />}
            {paths.map((path, n) => (
              <path
                key={n}
                d={path}
                stroke={colours[n]}
                className={plot.lines[n]?.name === "state" ? styles.beneath : undefined}
              />
            ))}
          </svg>
          {scale.map((value) => (
            <div key={value} className={styles.level} style={{ top: `${share(value) * 100}%` }}>
              <span>{onScale(value, most - least)}</span>
            </div>
          ))}
          {!hasValues && <span className={styles.none}>No values here</span>}
        </div>
      </Track>
    </figure>
  );
}

function Readout({
  player,
  data,
  plot,
  colours,
  height,
}: Pick<Props, "player" | "data" | "plot"> & { colours: (string | undefined)[]; height: number }) {
  const step = player.step.useValue();
  const at_s = player.pointed.useValue() ?? player.seconds(step);
  const n = at_s < data.end_s ? pointAt(data.times_s, at_s) : -1;
  return (
    <span className={styles.values}>
      {plot.lines.map(({ name, low, high }, line) => {
        const ends = [low[n], high?.[n]]
          .filter((value) => typeof value === "number")
          .map((value) => plot.commands[value] ?? onScale(value, height));
        return (
          <span key={name} title={name || undefined} style={{ color: colours[line] }}>
            {[...new Set(ends)].join("…") || NONE}
          </span>
        );
      })}
      {plot.unit && <span className="muted">{plot.unit}</span>}
    </span>
  );
}
