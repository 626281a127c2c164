import { Link } from "wouter";
import { Message } from "../../components/Message";
import { Loaded } from "../../components/States";
import { useApi } from "../../lib/api";
import { dateTime } from "../../lib/format";
import { releaseLink } from "../../lib/links";
import styles from "./Episode.module.css";
import { Moment } from "./parts";
import type { PanelProps } from "./SidePanel";

type Line = {
  event: string;
  by: string | null;
  at: string;
  title: string;
  detail: string;
  why: string | null;
  at_s: number | null;
  release: string | null;
};

/** Who decided what about the capture, when and why, newest first. */
export function History({ capture, player }: PanelProps) {
  const query = useApi<Line[]>("/capture/history", { capture: capture.id });
  return (
    <Loaded query={query}>
      {(lines) => (
        <ol className={`plain-list ${styles.history}`} aria-label="History">
          {lines.map(({ event, by, at, title, detail, why, at_s, release }, n) => (
            <li key={n} data-by-person={event !== "verdict"}>
              <p>
                <strong>{by ?? "egodata"}</strong> {release ? <Link href={releaseLink(release)}>{title}</Link> : title}{" "}
                {at_s !== null && <Moment player={player} at_s={at_s} />}
              </p>
              {detail && <p className="muted small">{detail}</p>}
              {why && <p>{event === "verdict" ? <Message text={why} /> : <q>{why}</q>}</p>}
              <time className="muted small" dateTime={at}>
                {dateTime(at)}
              </time>
            </li>
          ))}
        </ol>
      )}
    </Loaded>
  );
}
