import { Film, type LucideIcon, OctagonPause, Send, ShieldHalf, Tags } from "lucide-react";
import { words } from "../../lib/format";
import { draftKey } from "../../tools/drafts";
import type { SectionName } from "../../tools/rows";

export type Kind = "quarantine" | "privacy" | "labels" | "episode";
export type Group = Kind | "sent";
export type Place = { kind: Kind; capture: string; episode: string | null; group: Group };
export type Item = Place & {
  reason: string;
  population: string;
  status: string | null;
  task: string | null;
  /** The check that holds it, if it is held. */
  check: string | null;
  at_s: number;
  /** The other people who are at it. */
  others?: string[];
  /** Its index in the queue, when it was dealt. */
  position?: number;
};
export type Queue = {
  total: number;
  counts: Record<Group, number>;
  items: Item[];
  reviewers: string[];
  program_faults: string[];
  where: Record<string, string>;
};
/** The whole queue, one kind of it, or all of one capture. */
export type View = { capture?: string; group?: Group };

export const GROUPS: Record<Group, { one: string; many: string; about: string; icon: LucideIcon }> = {
  sent: { one: "Sent", many: "Sent", about: "Episodes that somebody sent to review", icon: Send },
  quarantine: { one: "Held", many: "Held", about: "Captures that a check holds in quarantine", icon: OctagonPause },
  privacy: { one: "Privacy", many: "Privacy", about: "Captures whose redaction needs a person", icon: ShieldHalf },
  labels: { one: "Labels", many: "Labels", about: "Proposed steps, and labels in doubt", icon: Tags },
  episode: { one: "Episode", many: "Episodes", about: "Episodes to grade", icon: Film },
};

export const SECTIONS: Record<Kind, SectionName> = {
  quarantine: "held",
  privacy: "privacy",
  labels: "labels",
  episode: "grade",
};

export const titleOf = ({ task, check }: Item) => task ?? (check ? `Check: ${words(check)}` : "No task");

export const keyOf = ({ kind, capture, episode }: Place) => draftKey(capture, episode, SECTIONS[kind]);

export const placeOf = ({ kind, capture, episode, group }: Place): Place => ({ kind, capture, episode, group });
