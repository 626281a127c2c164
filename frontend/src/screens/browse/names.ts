// What filters and their values are called on the screen.

import { capitalised, duration, number, percent, words } from "../../lib/format";
import type { RangeName } from "./api";

export const KEY = "key.";

const TITLES: Record<string, string> = {
  check: "Failed check",
  hands: "Hands in view",
  q: "Words",
  see: "Pictures of",
  like: "Like",
  release: "In version",
};

const CODED = ["status", "verdict", "split", "review", "outcome", "privacy", "check"];

const VALUES: Record<string, string> = {
  "split ": "In no version",
  "task ": "None or unknown",
  "review unverified": "Not reviewed",
  "verdict accept": "Accepted",
  "verdict repair": "Repaired",
  "verdict quarantine": "Quarantined",
  "verdict repeat": "Record again",
  "verdict reject": "Rejected",
  "privacy unverified": "Not searched for faces",
};

export const EXPLANATIONS: Record<string, string> = {
  "status ready": "It passed its checks, and has its rights.",
  "status held": "A check holds its whole capture until someone acts.",
  "status blocked": "It lacks a right, or privacy or a review keeps it out of releases.",
  "status dropped": "A person left it out of every release.",
  "status left_out": "A fault touches this episode, and the rest of its capture is sound.",
  "verdict repair": "It passed after a small, recorded correction, such as of its timing.",
  "privacy not_asked": "Its program hides nothing.",
};

export const filterTitle = (name: string) =>
  name.startsWith(KEY) ? name.slice(KEY.length) : (TITLES[name] ?? capitalised(name));

export const isRange = (name: string): name is RangeName => ["length", "score", "hands"].includes(name);

export const MEASURED: Record<RangeName, (value: number) => string> = {
  length: (seconds) => duration(seconds).replace(".0 ", " "),
  score: (score) => number(score, 2),
  hands: percent,
};

export function valueTitle(name: string, value: string): string {
  if (isRange(name)) {
    const [low, high] = value.split("..").map((edge) => edge && MEASURED[name](Number(edge)));
    return low && high ? `${low} to ${high}` : low ? `${low} or more` : high ? `under ${high}` : "Not measured";
  }
  return VALUES[`${name} ${value}`] ?? (!value ? "None" : CODED.includes(name) ? capitalised(words(value)) : value);
}

/** A capture's id without its digest, with the episode's own name unless that is its only one. */
export function shortName(capture: string, episode: string | null): string {
  const own = episode?.startsWith(`${capture}.`)
    ? episode.slice(capture.length + 1)
    : episode?.slice(episode.indexOf(".") + 1);
  return capture.replace(/-[0-9a-f]{8}$/, "") + (own && own !== "000" ? ` · ${own}` : "");
}
