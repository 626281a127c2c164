// Sorts what has a time into the rows of the timeline.

import { type Tone, toneOf } from "../components/Badge";
import { capitalised, words } from "../lib/format";
import { type Movable, movableEpisode, movableLabels } from "./bounds";
import type { Details, Span, Timeline } from "./types";

export type Bar = Span & {
  key: string;
  text: string;
  /** What its colour says, in words. */
  status?: string;
  tone: Tone;
  label?: string;
  movable?: Movable;
  untrimmed?: Span;
  /** How many it stands for. */
  count?: number;
};
export type Lane = { name: string; rows: Bar[][] };
export type Finding = Span & { text: string };

const MOST_ROWS = 4;
const LAYERS: Record<string, string> = {
  subtask: "Steps",
  episode: "Attempt labels",
  task: "Task labels",
  event: "Events",
  geometry: "Shapes",
  control: "Control labels",
};

function stacked(bars: Bar[]): Bar[][] {
  const rows: Bar[][] = [];
  for (const bar of bars.toSorted((a, b) => a.start_s - b.start_s)) {
    const free = rows.find((row) => (row.at(-1)?.end_s ?? 0) <= bar.start_s + 0.0005) ?? rows[MOST_ROWS - 1];
    if (free) free.push(bar);
    else rows.push([bar]);
  }
  return rows;
}

export function lanesOf(
  details: Details,
  timeline: Timeline,
  window: Span,
  hidden: Finding[],
  reasons: Finding[],
): Lane[] {
  const movables = details.unlabelled ? undefined : movableLabels(details.labels, window);
  const isOfOne = timeline.episodes.some(({ is_shown }) => is_shown);
  const episodes = timeline.episodes.map((episode): Bar => {
    const isOwn = episode.is_shown || !isOfOne;
    return {
      ...episode,
      key: episode.id,
      text: [episode.status === "kept" ? "" : words(episode.status), episode.text, episode.task]
        .filter(Boolean)
        .join(" · "),
      status: undefined,
      tone: episode.status === "kept" ? (isOwn ? "info" : "neutral") : toneOf(episode.status),
      movable: isOwn && details.timeline ? movableEpisode(episode) : undefined,
    };
  });
  const labels = Object.entries(LAYERS).map(([layer, name]): [string, Bar[]] => [
    name,
    details.labels
      .filter((label) => label.layer === layer)
      .map(({ id, title, status, start_s, end_s }) => ({
        ...{ key: id, label: id, text: title, status: words(status), start_s, end_s, movable: movables?.get(id) },
        tone: status === "proposed" ? "warn" : toneOf(status),
      })),
  ]);
  const bars = (findings: Finding[], tone: Tone) => findings.map((each, n) => ({ ...each, key: String(n), tone }));
  const checks = timeline.faults
    .filter(({ disposition }) => disposition !== "cut")
    .map(
      ({ disposition, ...fault }, n): Bar => ({
        ...{ ...fault, key: String(n), text: capitalised(words(fault.text)), status: disposition },
        tone: disposition === "repair" ? "warn" : "bad",
      }),
    );
  const cuts = timeline.faults.filter(({ disposition }) => disposition === "cut");
  const all: [string, Bar[]][] = [
    ["Episodes", episodes],
    ...labels,
    ["Checks", checks],
    ["Score", bars(reasons, "warn")],
    ["Privacy", bars([...cuts, ...hidden], "neutral")],
  ];
  return all.filter(([, own]) => own.length).map(([name, own]) => ({ name, rows: stacked(own) }));
}

/** The bars that are in view. Those that are too thin to tell apart become one, so that a long take has few. */
export function inView(row: Bar[], view: Span, least_s: number): Bar[] {
  const shown: (Bar & { count: number; isThin: boolean })[] = [];
  for (const bar of row) {
    const { start_s, end_s } = bar.untrimmed ?? bar;
    if (end_s < view.start_s || start_s > view.end_s) continue;
    const [last, isThin] = [shown.at(-1), end_s - start_s < least_s];
    if (isThin && last?.isThin && last.tone === bar.tone && start_s - last.end_s < least_s / 2) {
      const text = `${last.count + 1} close together. Zoom in to tell them apart`;
      Object.assign(last, { end_s: Math.max(last.end_s, end_s), count: last.count + 1, text });
      Object.assign(last, { movable: undefined, untrimmed: undefined, label: undefined });
    } else shown.push({ ...bar, count: 1, isThin });
  }
  return shown;
}
