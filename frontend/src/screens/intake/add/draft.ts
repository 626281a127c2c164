import type { Right } from "../../../lib/rights";
import { createStore } from "../../../lib/store";

export type Program = { name: string; about: string; hides: string[]; rights: Right[]; required: string[] };

export type Offer = {
  most_files: number;
  room_bytes: number;
  sources: string[];
  programs: Program[];
  open: { id: string; files: number; missing: number }[];
};

export type Origin = { upload?: string; address?: string; episodes?: string; replaces_files?: boolean };

export type Dataset = {
  name: string;
  episodes: number;
  license: string | null;
  withheld: Right[];
  why_withheld: string;
  format?: string | null;
  robot_type?: string | null;
  rate_hz?: number | null;
  cameras?: { name: string; width: number | null; height: number | null }[] | null;
  tasks?: string[];
  task_count?: number;
  faults: string[];
};

export type Recording = {
  name: string;
  kind: string | null;
  with: string[];
  picture?: string;
  length_s?: number | null;
  warning?: string | null;
  faults: string[];
};

export type Preview = {
  captures: number;
  datasets: Dataset[];
  recording_count: number;
  recordings: Recording[];
  fitting_programs: Record<string, number>;
  with_task: number;
  with_contributor: number;
  stated_rights: Partial<Record<Right, number>>;
  tables: string[];
  sheets: string[];
  label_files: string[];
  unread_count: number;
  unread: string[];
  remarks: string[];
  faults: string[];
};

export type LabelOptions = {
  capture?: string;
  annotator?: string;
  fps?: string;
  spatial_frame?: string;
  guideline?: string;
  replace?: boolean;
};

/** What the person has said so far. It outlasts the screen, as the upload does. */
export type Draft = {
  address: string;
  episodes: string;
  program: string;
  rights: Right[];
  values: Record<string, string>;
  /** The tables and label files of which they have said whether to use them. */
  used: Record<string, boolean>;
  columns: Record<string, Record<string, string>>;
  labels: Record<string, LabelOptions>;
  why: string;
  job: string | null;
  /** The capture of which the job is a new upload. */
  replaced?: string;
};

export const EMPTY: Draft = {
  address: "",
  episodes: "",
  program: "",
  rights: [],
  values: {},
  used: {},
  columns: {},
  labels: {},
  why: "",
  job: null,
};

export const draft = createStore(EMPTY);

export const change = (values: Partial<Draft>) => draft.set({ ...draft.get(), ...values });

export const usedSheets = ({ tables, sheets }: Preview, { used }: Draft) =>
  tables.filter((name) => used[name] ?? sheets.includes(name));

export const usedLabelFiles = ({ label_files }: Preview, { used }: Draft) =>
  label_files.filter((name) => used[name] ?? true);
