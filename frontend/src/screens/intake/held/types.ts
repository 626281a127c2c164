export type Cause = {
  id: string;
  section: "held" | "blocked" | "settled";
  title: string;
  about: string;
  count: number;
};

export type Step =
  | "pass"
  | "reject"
  | "repeat"
  | "keep"
  | "amend"
  | "program"
  | "waive"
  | "detach"
  | "reopen"
  | "grant"
  | "upload"
  | "add"
  | "review"
  | "run";

export type Span = [number, number];

export type Finding = {
  name: string;
  observed: unknown;
  threshold: unknown;
  unit: string | null;
  message: string;
  advice: string | null;
  stream: string | null;
  stretches: Span[];
};

/** One capture under one cause. One that has not been judged yet has only the required fields. */
export type Item = {
  capture: string;
  state: number;
  cause: string;
  stale: string | null;
  steps: Step[];
  findings: Finding[];
  notes: string[];
  frames: { at_s: number; is_fault: boolean }[];
  decisions: { id: string; by: string; what: string; why: string | null; at: string }[];
  verdict?: string;
  program?: string;
  task?: string | null;
  contributor?: string | null;
  take_s?: Span | null;
  no_picture?: string | null;
  kept?: Span[];
  values?: Record<string, string>;
  unchecked?: string[];
  program_file?: { path: string; is_new: boolean; keys: string[] } | null;
};

export type Listing = {
  causes: Cause[];
  cause: Cause | null;
  page: number;
  page_size: number;
  items: Item[];
  shown: Record<string, number>;
};

/** A step that a person has begun, with the states that they saw. `item` is the first of the captures. */
export type Begun = { step: Step; item: Item; shown: Record<string, number> };

export const TITLES: Record<Step, string> = {
  pass: "Let it pass",
  reject: "Reject",
  repeat: "Ask to record again",
  keep: "Keep the good part",
  amend: "Fill in metadata",
  program: "Use another program",
  waive: "Waive the check",
  detach: "Detach",
  reopen: "Take back",
  grant: "Grant rights",
  upload: "Upload again",
  add: "Upload the dataset again",
  review: "Open in Review",
  run: "Run now",
};
