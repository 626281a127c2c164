import { useState } from "react";
import { Link } from "wouter";
import { Button } from "../../components/Button";
import { Card } from "../../components/Card";
import { Message } from "../../components/Message";
import { counted, episodeName, number } from "../../lib/format";
import { captureLink } from "../../lib/links";
import { Count } from "./parts";
import styles from "./Report.module.css";
import type { Scores } from "./types";

const FIRST_SHOWN = 4;

export function ScoresCard({ scores, program }: { scores: Scores; program: string }) {
  const { scored, histogram, worst } = scores;
  const [showsAll, setShowsAll] = useState(false);
  const figure = { of: "score", program };
  return (
    <Card title="Scores">
      <p className="muted">
        {scores.note}
        {scored > 0 && (
          <>
            <Count value={scored} figure={figure}>
              {counted(scored, "episode")}
            </Count>{" "}
            scored, with a median of {number(scores.median, 2)}. A score runs from 0 to 1, and higher is better. It is
            an estimate and no verdict.
          </>
        )}
        {Object.entries(scores.unscored).map(([reason, count]) => (
          <span key={reason}>
            {" "}
            Without a score: <Count value={count} figure={{ ...figure, reason }} /> ({reason}).
          </span>
        ))}
      </p>
      {scored > 0 && (
        <div className={styles.scores}>
          <ol className={`plain-list ${styles.histogram}`} aria-label="Episodes by score">
            {histogram.map((count, tenth) => (
              <li key={tenth} title={`${number(tenth / 10, 1)} to ${number((tenth + 1) / 10, 1)}`}>
                <Count value={count} figure={{ ...figure, tenth }}>
                  {number(count)}
                  <div style={{ height: `${(140 * count) / Math.max(...histogram)}px` }} />
                </Count>
                <span className="muted">{number(tenth / 10, 1)}</span>
              </li>
            ))}
          </ol>
          <div className="stack">
            <h3>The lowest</h3>
            {worst.slice(0, showsAll ? undefined : FIRST_SHOWN).map(({ capture, episode, task, score, reasons }) => (
              <div key={episode} className={styles.worst}>
                <b>{number(score, 2)}</b>
                <div className="small">
                  <div className="truncate">
                    <Link href={captureLink(capture, episode)}>{episodeName(capture, episode)}</Link>{" "}
                    <span className="muted">{task}</span>
                  </div>
                  {reasons.map(({ at_s, message }) => (
                    <div key={message}>
                      <Link href={captureLink(capture, episode, at_s)}>At {number(at_s, 1)} s</Link>:{" "}
                      <Message text={message} />
                    </div>
                  ))}
                  {!reasons.length && <span className="muted">Nothing stands out.</span>}
                </div>
              </div>
            ))}
            {!showsAll && worst.length > FIRST_SHOWN && (
              <Button compact onClick={() => setShowsAll(true)}>
                Show the lowest {worst.length}
              </Button>
            )}
          </div>
        </div>
      )}
    </Card>
  );
}
