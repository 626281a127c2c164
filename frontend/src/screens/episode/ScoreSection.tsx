import { Button } from "../../components/Button";
import { Meter } from "../../components/Meter";
import { ErrorNotice, Notice } from "../../components/Notice";
import { capitalised, counted, number, words } from "../../lib/format";
import { useJob } from "../../lib/jobs";
import styles from "./Episode.module.css";
import { Moment, Section } from "./parts";
import type { PanelProps } from "./SidePanel";
import type { Episode } from "./types";

/** Plain video has nothing to score, and so has no such section. */
export function ScoreSection({ standing: { data, error }, episode, player }: PanelProps & { episode: Episode }) {
  const { start, isBusy } = useJob("/browse/score");
  const score = data?.scores[episode.id];
  if (!error && !data?.are_scores_outdated && (!score || score.unscored?.startsWith("no state"))) return null;
  const measures = Object.entries(score?.measures ?? {}).filter(([, value]) => value !== null);
  return (
    <Section
      title="Score"
      actions={typeof score?.score === "number" && <strong className={styles.score}>{number(score.score, 2)}</strong>}
    >
      <ErrorNotice error={error ?? start.error} />
      {data?.are_scores_outdated && (
        <Notice
          tone="neutral"
          action={
            <Button compact busy={isBusy} onClick={() => start.mutate()}>
              Score now
            </Button>
          }
        >
          {score ? "Episodes have changed since this was worked out." : "It has not been scored yet."}
        </Notice>
      )}
      {score?.unscored && <p className="muted">It has none: {score.unscored}.</p>}
      {typeof score?.score === "number" && (
        <>
          <Meter label="Score" share={score.score} />
          <p className="muted small">
            An estimate of its worth to a policy, from 0 to 1, against {counted(score.peers, "episode")}.
          </p>
          {score.reasons.map(({ measure, at_s, message }) => (
            <p key={measure}>
              <Moment player={player} at_s={at_s} /> {/^\w*[A-Z_.\d]/.test(message) ? message : capitalised(message)}
            </p>
          ))}
          <details>
            <summary className="muted small">Every measure</summary>
            {measures.map(([name, value]) => (
              <div key={name} className={styles.entry}>
                <div className="row">
                  <span className="grow">{capitalised(words(name))}</span> {number(value, 2)}
                </div>
                <p className="muted small">{data?.measures[name]}</p>
              </div>
            ))}
          </details>
        </>
      )}
    </Section>
  );
}
