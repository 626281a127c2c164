import type { ReactNode } from "react";
import { words } from "../lib/format";

export type Tone = "good" | "warn" | "bad" | "info" | "neutral";

const STATUSES: Record<Exclude<Tone, "neutral">, string[]> = {
  good: ["accept", "accepted", "approved", "good", "success", "redacted", "passed", "ready"],
  info: ["repair", "candidate", "proposed", "latest", "train", "val", "test"],
  warn: ["quarantine", "needs_review", "waiting", "waived", "unproven", "minor", "unsure", "held", "left_out"],
  bad: ["repeat", "reject", "rejected", "failed", "failure", "recalled", "blocked", "erased", "bad", "dropped"],
};

export const toneOf = (status: string) =>
  (Object.entries(STATUSES).find(([, all]) => all.includes(status))?.[0] ?? "neutral") as Tone;

export function Badge({ tone = "neutral", title, children }: { tone?: Tone; title?: string; children: ReactNode }) {
  return (
    <span className={`badge ${tone}`} title={title}>
      {children}
    </span>
  );
}

/** A verdict or a state, in the colour that it has on every screen. */
export function Status({ value, title }: { value: string; title?: string }) {
  return (
    <Badge tone={toneOf(value)} title={title}>
      {words(value)}
    </Badge>
  );
}
