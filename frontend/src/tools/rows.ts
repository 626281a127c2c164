// The panel is a list of rows in sections. The arrow keys walk through the rows, and other keys act on the selected one.

import type { ReactNode } from "react";
import type { PlayerController } from "../player/controller";
import type { Decision, Details } from "../player/types";
import type { Decisions } from "./useDecisions";

export type Action = { key?: string; label: string; run: () => void; variant?: "primary" | "danger" };

export type Row = {
  id: string;
  /** The id that the row had before it was corrected, so that the selection stays on it. */
  was?: string | null;
  /** The ids of the decisions on it, by which a row that one has just made is found. */
  decided?: string[];
  title: string;
  /** What stands at the end of its first line. */
  aside?: ReactNode;
  /** What always shows under its title. */
  facts?: ReactNode;
  /** What shows while it is selected. */
  body?: ReactNode;
  actions: Action[];
  /** Its actions have controls of their own, and so get no buttons. */
  hasControls?: boolean;
  start_s?: number | null;
  label?: string;
  waits?: boolean;
};

export type SectionName = "held" | "grade" | "labels" | "privacy" | "decisions";

export type Section = {
  name: SectionName;
  title: string;
  /** How many things in it wait for a reviewer. */
  waiting?: number;
  top?: ReactNode;
  rows: Row[];
  bottom?: ReactNode;
  /** Actions on the whole section, which stay in view under it. */
  actions?: Action[];
  /** Keys that work on any of its rows. */
  keys?: Action[];
};

export type Context = {
  details: Details;
  player: PlayerController;
  decisions: Decisions;
  requests: Decision[];
  select: (row: string) => void;
};
