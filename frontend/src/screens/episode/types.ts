// What `GET /api/capture` and `GET /api/capture/standing` answer.

import type { Right } from "../../lib/rights";
import type { Span } from "../../player/types";

/** Of one that a fault left out, only the id, the bounds and `why` are known. */
export type Episode = Span & {
  id: string;
  status: "kept" | "dropped" | "left_out";
  why?: string;
  drop?: { by: string; why: string; at: string };
  task?: string | null;
  later_tasks?: string[];
  outcome?: string;
  bounds_from?: string;
  steps?: number;
  review?: { verdict: string; reason: string | null };
  trimmed_from?: Span | null;
  hands?: number | null;
};

export type Check = {
  name: string;
  family: string;
  disposition: string;
  holds: boolean;
  observed: unknown;
  threshold: unknown;
  message: string;
  advice: string | null;
  stream: string | null;
  decided_by: string;
  start_s: number | null;
};

export type Stream = {
  name: string;
  kind: string;
  samples: number;
  rate_hz: number | null;
  origin: string;
  file: string;
  width: number | null;
  height: number | null;
};

export type Verdict = {
  program: string;
  disposition: string;
  at: string;
  reason: string | null;
  blockers: string[];
  /** Of the whole take, however it is cut. */
  drop: Episode["drop"] | null;
  privacy: string;
  length_s: number | null;
  device: Record<string, string>;
  episodes: Episode[];
  checks: Check[];
  streams: Stream[];
  unread: { name: string; reason: string; holds: string }[];
  unexported: { name: string; reason: string }[];
  clocks: { stream: string; offset_s: number | null; drift_ppm: number | null; method: string }[];
  rights: {
    grants: Partial<Record<Right, { scope: string; reference: string | null; expires: string | null }>>;
    lapsed: Right[];
    withdrawn: Right[];
    needed: Right[];
  };
};

export type Capture = { id: string; state: number; stale: string | null; verdict: Verdict | null };

export type Score = {
  score: number | null;
  unscored: string | null;
  peers: number;
  reasons: { measure: string; at_s: number; message: string }[];
  measures: Record<string, number | null>;
};

export type Standing = {
  scores: Record<string, Score | undefined>;
  are_scores_outdated: boolean;
  measures: Record<string, string>;
  releases: { name: string; state: string }[];
};

/** An episode as it was shown, or with none the whole capture. An edit is refused if its frames have changed since. */
export type Shown = { capture: string; state: number; episode?: string };
