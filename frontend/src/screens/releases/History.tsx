import type { Tone } from "../../components/Badge";
import { Card } from "../../components/Card";
import { dateTime } from "../../lib/format";
import type { VersionEvent } from "./types";
import styles from "./Version.module.css";

function describe({ what, detail, is_public }: VersionEvent): [string, Tone, string?] {
  const to = `${is_public ? "Publicly, to" : "To"} ${detail}`;
  const all: Record<VersionEvent["what"], [string, Tone, string?]> = {
    built: ["Built", "neutral"],
    waived: [`Redaction of ${detail} waived`, "warn"],
    approved: ["Approved", "good", detail ? `Not redacted: ${detail}` : undefined],
    rejected: ["Rejected", "bad"],
    recalled: ["Recalled", "bad", `For ${detail}`],
    latest: ["Made latest", "info"],
    published: ["Published", "good", to],
    publishing: ["Copy begun", "warn", `${to}. It is not finished: publishing there again finishes it.`],
    erased: ["Erased", "bad"],
  };
  return all[what];
}

/** Who did what to a version, and why, the newest first. */
export function History({ events }: { events: VersionEvent[] }) {
  return (
    <Card title="History">
      <ol className={`plain-list ${styles.history}`}>
        {[...events].reverse().map((event) => {
          const [title, tone, detail] = describe(event);
          return (
            <li key={event.what + event.at + event.detail} className={tone}>
              <b>{title}</b> {event.by && `by ${event.by}`}
              <div className="muted small">{dateTime(event.at)}</div>
              {detail && <div className="small">{detail}</div>}
              {event.why && <q className="small">{event.why}</q>}
            </li>
          );
        })}
      </ol>
    </Card>
  );
}
