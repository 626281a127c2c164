import type { ReactNode } from "react";
import { Link } from "wouter";
import type { Tone } from "../../components/Badge";
import type { Params } from "../../lib/api";
import { duration, number } from "../../lib/format";
import styles from "./Report.module.css";
import { figureLink } from "./types";

export const time = (hours: number | null) => (hours === null ? "unknown" : duration(hours * 3600));

/** A number of episodes that leads to them. Where there are none, or nobody knows, it is plain text. */
export function Count({ value, figure, children }: { value: number | null; figure: Params; children?: ReactNode }) {
  const text = children ?? (value === null ? "unknown" : number(value));
  return value ? <Link href={figureLink(figure)}>{text}</Link> : <span className="muted">{text}</span>;
}

export function Bar({ part, whole, tone = "info" }: { part: number | null; whole: number | null; tone?: Tone }) {
  return (
    <div className={`${styles.bar} ${tone}`} aria-hidden>
      <div style={{ width: `${whole ? Math.min((100 * (part ?? 0)) / whole, 100) : 0}%` }} />
    </div>
  );
}
