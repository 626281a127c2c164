// The report as the server sends it, and the links from its numbers to their episodes.

import { type Params, withQuery } from "../../lib/api";
import { browseLink } from "../../lib/links";

/** The address of the episodes behind a number. The fields are those of the server's `Figure`. */
export const figureLink = (figure: Params) => browseLink({ report: withQuery("", figure).slice(1) });

export type StageTotal = {
  stage: string;
  episodes: number | null;
  hours: number | null;
  of_unknown_length: number;
  reviewed_and_passed: number | null;
  not_reviewed: number | null;
  no_longer_accepted: number;
  no_longer_accepted_hours: number;
};

export type Loss = { stage: string; reason: string; episodes: number; hours: number; of_unknown_length: number };
export type Tally = { stages: StageTotal[]; losses: Loss[]; unreviewed: number };
export type Funnel = Tally & { by: Record<string, (Tally & { value: string | null })[]> };

export const stageOf = (tally: Tally, name: string) => tally.stages.find(({ stage }) => stage === name) as StageTotal;

export type Coverage = {
  episodes: number;
  copies: number;
  not_compared: number;
  conditions: { key: string; value: string | null; count: number; target: number | null; missing: number | null }[];
  unstated: Record<string, number>;
};

export type CostFigure = "total" | "per_accepted_episode" | "per_useful_condition";

export type Costs = {
  currency: string | null;
  parts: { part: string; amount: number | null; working: string }[];
  accepted_episodes: number;
  useful_conditions: number | null;
  total: number | null;
  at_least: Record<CostFigure, number | null>;
};

export type Finding = {
  key: string;
  value: string;
  failures: number;
  trials: number;
  failure_rate: number;
  low: number;
  high: number;
  others_rate: number;
  p_adjusted: number | null;
  is_claimed: boolean;
  note: string | null;
};

export type Plan = {
  summary: string;
  notes: string[];
  findings: Finding[];
  steps: { rank: number; action: string; why: string; proposal_id: string | null; proposal: string | null }[];
};

export type Scores = {
  note: string;
  scored: number;
  median: number | null;
  histogram: number[];
  unscored: Record<string, number>;
  worst: {
    episode: string;
    capture: string;
    task: string | null;
    score: number;
    reasons: { at_s: number; message: string }[];
  }[];
};

export type ProgramReport = {
  program: string;
  version: number;
  coverage: Coverage;
  costs: Costs;
  plan: Plan;
  scores: Scores;
};

export type HandShare = Record<"episodes" | "share" | "left_share" | "right_share" | "lowest_share", number> & {
  by: string;
  value: string | null;
};

export type Retake = Record<"capture" | "what_happened" | "what_to_do" | "check", string> &
  Record<"contributor" | "episode" | "task", string | null>;

export type Report = {
  program: string | null;
  at: string;
  warnings: string[];
  funnel: Funnel;
  programs: ProgramReport[];
  hands: HandShare[];
  recapture: Retake[];
  retakes: number;
  releases: string[];
  all_programs: string[];
};
