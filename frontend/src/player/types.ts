// What `GET /api/episode` answers. Times are seconds on the capture's clock, and a step is one frame of the export.

export type Span = { start_s: number; end_s: number };

export type Decision = {
  id: string;
  of: "episode" | "label" | "take" | "quarantine" | "privacy" | "request";
  target?: string;
  check: string | null;
  value: string | null;
  objects: boolean;
  is_current: boolean;
  is_own: boolean;
  by: string;
  what: string;
  why: string | null;
  at: string;
  start_s?: number | null;
};

export type Shape = Span & { camera: string; points: number[]; moves_on: boolean; is_seen: boolean };

export type Label = Span & {
  id: string;
  layer: string;
  kind: string;
  title: string;
  text: string | null;
  outcome: string | null;
  origin: string;
  annotator: string | null;
  supersedes: string | null;
  spatial_frame: string | null;
  status: string;
  why: string | null;
  disputes: string[];
  shapes: Shape[];
  decisions: Decision[];
};

export type Camera = { key: string; width: number; height: number; framing: unknown };

export type EpisodeSpan = Span & {
  id: string;
  text: string;
  task: string | null;
  review: string | null;
  status: "kept" | "dropped" | "left_out";
  is_shown: boolean;
  untrimmed: Span;
  /** Those that a trim can move. */
  edges: (keyof Span)[];
};

export type Timeline = {
  start_s: number;
  rate_hz: number;
  /** The first step that can be shown, and the one after the last. */
  window: [number, number];
  first: number;
  end: number;
  cameras: Camera[];
  /** False for a take that has no export grid, whose steps only divide its time. */
  has_frames: boolean;
  has_sound: boolean;
  /** Changes whenever the clips, the sound or the signals do. */
  contents: number;
  episodes: EpisodeSpan[];
  faults: (Span & { text: string; disposition: string })[];
};

export type Held = { digest: string; name: string; finding: string; can_pass: boolean; start_s: number | null };

export type Details = {
  capture: string;
  /** The number of the capture's state. A decision is sent with the one that was shown. */
  state: number;
  refusal: string | null;
  unseen: string | null;
  unlabelled: string | null;
  disposition: string;
  /** It is an episode of a robot dataset, and so cannot be recorded again. */
  is_imported: boolean;
  held: Held[];
  privacy: {
    status: string;
    reason: string | null;
    unverified: string[];
    clips: string | null;
    cuts: { start_ns: number; end_ns: number }[];
    findings: string[];
  };
  ontology: Record<string, Record<string, string>>;
  guidance: string | null;
  episode: {
    id: string;
    task: string | null;
    outcome: string;
    bounds_from: string;
    review: { verdict: string; reason: string | null };
    checks: { name: string; question: string; threshold: string }[];
  } | null;
  decisions: Decision[];
  timeline: Timeline | null;
  /** In place of the timeline where the signals may be shown, and the pictures may not or do not exist. */
  without_pictures: Timeline | null;
  labels: Label[];
};
