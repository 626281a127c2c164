// What the server says about builds and versions.

export type SplitSize = { split: string; episodes: number; duration_s: number };
export type Change = { level: string; what: string };
export type Omission = { name: string; reason: string; captures: number };

export type LeftOut = {
  code: string;
  why: string;
  captures: number;
  episodes: number;
  first: { capture: string; episode: string | null; reason: string }[];
};

export type Group = { what: string; captures: string[] };

export type Preview = {
  refusal: string | null;
  groups: Group[];
  version: string | null;
  splits: SplitSize[];
  claim: string;
  since: string | null;
  changes: Change[];
  left_out: LeftOut[];
  omissions: Omission[];
  unredacted: Record<string, number>;
  notes: string[];
};

export type BuildChoices = {
  programs: { name: string; use: string; keep: number | null; versions: string[] }[];
  formats: { name: string; title: string }[];
};

export type VersionEvent = {
  what: "built" | "waived" | "approved" | "rejected" | "recalled" | "latest" | "published" | "publishing" | "erased";
  at: string;
  by: string | null;
  why: string | null;
  detail: string | null;
  is_public: boolean;
};

export type Version = {
  name: string;
  program: string;
  version: string;
  state: string;
  is_latest: boolean;
  is_pilot: boolean;
  digest: string;
  episodes: number;
  events: VersionEvent[];
  lost_rights: number;
  purpose: string | null;
  use: string | null;
  formats: string[];
  is_selection: boolean;
  checksum_list_sha256: string | null;
};

export type Example = {
  kind: "accepted" | "rejected" | "ambiguous";
  capture: string;
  episode: string | null;
  why: string;
  during_s: [number, number] | null;
  is_as_built: boolean;
};

export type VersionContents = {
  splits: SplitSize[];
  claim: string;
  captures: number;
  size_bytes: number;
  since: string | null;
  changes: Change[];
  proof: { of: string; verdict: string; finding: string; on: string }[];
  unverified: { check: string; in: string; what: string }[];
  left_out: LeftOut[];
  omissions: Omission[];
  notes: string[];
  examples: Example[];
  path: string;
  loading: { download: string | null; python: string };
  training: { command: string | null; why_not: string | null; notes: string[] };
  has_card: boolean;
  has_report: boolean;
};

export type Verdict = "yes" | "no" | "unverified";

export type Acceptance = {
  state: string;
  episodes: number;
  answers: { question: string; answer: Verdict; evidence: { answer: Verdict; finding: string }[] }[];
};

export type Outlook = { obstacle: string | null; unredacted: Record<string, number> };
