// What a version holds and lacks, as both a preview and a built version show it.

import { Link } from "wouter";
import { Badge } from "../../components/Badge";
import { Message } from "../../components/Message";
import { capitalised, counted, duration, episodeName, number } from "../../lib/format";
import { browseLink, captureLink } from "../../lib/links";
import styles from "./Releases.module.css";
import type { Change, LeftOut, Omission, SplitSize } from "./types";

const SPLIT_COLOURS: Record<string, string> = { train: "1", validation: "2", test: "3" };
const LEVEL_TONES = { major: "warn", minor: "info", patch: "neutral" } as const;

export function Splits({ splits, release }: { splits: SplitSize[]; release?: string }) {
  const colour = (split: string) => `var(--series-${SPLIT_COLOURS[split]})`;
  return (
    <>
      <div className={styles.splitBar} aria-hidden>
        {splits.map(({ split, duration_s }) => (
          <div key={split} style={{ flexGrow: duration_s, background: colour(split) }} />
        ))}
      </div>
      <ul className={`plain-list ${styles.splits}`} aria-label="Splits">
        {splits.map(({ split, episodes, duration_s }) => (
          <li key={split}>
            <i style={{ background: colour(split) }} /> {capitalised(split)}
            <div className="muted small">
              {release ? (
                <Link href={browseLink({ release, split })}>{counted(episodes, "episode")}</Link>
              ) : (
                counted(episodes, "episode")
              )}
              , {duration(duration_s)}
            </div>
          </li>
        ))}
      </ul>
    </>
  );
}

export function Changes({ changes }: { changes: Change[] }) {
  if (!changes.length) return <p className="muted">None. It holds the same.</p>;
  return (
    <ul className={`plain-list ${styles.lines}`}>
      {changes.map(({ level, what }) => (
        <li key={what}>
          <Badge tone={LEVEL_TONES[level as keyof typeof LEVEL_TONES]}>{level}</Badge> <span>{capitalised(what)}</span>
        </li>
      ))}
    </ul>
  );
}

/** With `inNewTab`, following a link leaves the form that this is part of as it is. */
export function LeftOutList({ groups, inNewTab }: { groups: LeftOut[]; inNewTab?: boolean }) {
  return groups.map(({ why, captures, episodes, first }) => (
    <details key={why} className={styles.reason}>
      <summary>
        <b>
          {[captures && counted(captures, "capture"), episodes && counted(episodes, "episode")]
            .filter(Boolean)
            .join(" and ")}
        </b>{" "}
        <span className="muted">
          <Message text={why} />
        </span>
      </summary>
      <ul className="plain-list small">
        {first.map(({ capture, episode, reason }) => {
          const Anchor = inNewTab ? "a" : Link;
          return (
            <li key={episode ?? capture}>
              <Anchor href={captureLink(capture, episode)} target={inNewTab ? "_blank" : undefined}>
                {episodeName(capture, episode)}
              </Anchor>
              <div className="muted">
                <Message text={capitalised(reason.replace(`episode ${episode}: `, ""))} />
              </div>
            </li>
          );
        })}
        {captures + episodes > first.length && (
          <li className="muted">And {number(captures + episodes - first.length)} more.</li>
        )}
      </ul>
    </details>
  ));
}

export function Omissions({ omissions }: { omissions: Omission[] }) {
  if (!omissions.length) return null;
  return (
    <details className={styles.reason}>
      <summary>
        <b>{counted(omissions.length, "stream or file", "streams or files")}</b>{" "}
        <span className="muted">In the sources, and not in the export</span>
      </summary>
      <ul className="plain-list small">
        {omissions.map(({ name, reason, captures }) => (
          <li key={name + reason}>
            {name}, in {counted(captures, "capture")}
            <div className="muted">
              <Message text={reason} />
            </div>
          </li>
        ))}
      </ul>
    </details>
  );
}
