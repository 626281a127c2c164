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
