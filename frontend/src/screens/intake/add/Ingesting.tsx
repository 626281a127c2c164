import { useEffect } from "react";
import { Link, useLocation } from "wouter";
import { Status } from "../../../components/Badge";
import { Button } from "../../../components/Button";
import { Card } from "../../../components/Card";
import { JobStatus } from "../../../components/JobStatus";
import { Message } from "../../../components/Message";
import { Notice } from "../../../components/Notice";
import { counted, number } from "../../../lib/format";
import { isActive, type Job, useShownInPlace } from "../../../lib/jobs";
import styles from "./Add.module.css";
import { change, draft, EMPTY } from "./draft";
import { forget } from "./uploader";

type Verdicts = { verdicts: Record<string, number>; episodes: number; held: number; blocked: number };

const MEANINGS: Record<string, string> = {
  accept: "no check found a fault",
  repair: "passed, with a fix to the export",
  unverified: "could not be checked",
  quarantine: "held for a person to decide",
  repeat: "damaged, or a part is missing",
  reject: "cannot be used",
};

/** The ingest's progress, and then its verdicts. */
export function Ingesting({ job, replaces }: { job?: Job; replaces: string }) {
  const [, navigate] = useLocation();
  useShownInPlace(job?.id);
  useEffect(() => {
    if (job?.state !== "done") return;
    forget();
    return () => draft.set(EMPTY); // it has been seen
  }, [job?.state]);
  const result = job?.result as Verdicts | null | undefined;
  const waiting = result ? result.held + result.blocked : 0;
  const startOver = () => {
    if (draft.get().replaced === replaces) navigate("/intake");
    forget();
    draft.set(EMPTY);
  };
  return (
    <div className={styles.result}>
      <Card
        title={
          !job || isActive(job)
            ? "Ingesting"
            : job.state === "done"
              ? job.errors.length
                ? "Done, but not all came in"
                : "Done"
              : "The ingest stopped"
        }
      >
        {job ? (
          <JobStatus job={{ ...job, errors: [], warnings: [] }} />
        ) : (
          <Notice>The server no longer has a record of this ingest.</Notice>
        )}
        {job && isActive(job) && <p className="muted small">It goes on if you leave this page.</p>}
        {result && (
          <ul className={`plain-list ${styles.verdicts}`} aria-label="Verdicts">
            {Object.entries(result.verdicts).map(([verdict, count]) => (
              <li key={verdict}>
                <strong>{number(count)}</strong> <Status value={verdict} />
                <span className="muted small">{MEANINGS[verdict]}</span>
              </li>
            ))}
          </ul>
        )}
        {result && result.blocked > 0 && (
          <Notice tone="warn">
            {`${counted(result.blocked, "capture")} passed, but cannot be released until rights or privacy are settled.`}
          </Notice>
        )}
        <div className="row">
          {job?.link && result && (
            <Link className={`button ${result.episodes ? "primary" : ""}`} href={job.link}>
              {result.episodes
                ? `See the ${result.episodes > 1 ? counted(result.episodes, "episode") : "episode"}`
                : "See in Browse"}
            </Link>
          )}
          {waiting > 0 && (
            <Link className={`button ${result?.episodes ? "" : "primary"}`} href="/held">
              Deal with the {number(waiting)} held
            </Link>
          )}
          {job?.state === "failed" && (
            <Button variant="primary" onClick={() => change({ job: null })}>
              Back to the files
            </Button>
          )}
          {!(job && (isActive(job) || job.state === "failed")) && <Button onClick={startOver}>Add more</Button>}
        </div>
        {job?.errors.map((text, index) => (
          <Notice key={index} tone="bad">
            {text}
          </Notice>
        ))}
        {job && job.warnings.length > 0 && (
          <Notice tone="warn">
            <ul className={`plain-list ${styles.warnings}`}>
              {job.warnings.map((text, index) => (
                <li key={index}>
                  <Message text={text} />
                </li>
              ))}
            </ul>
          </Notice>
        )}
      </Card>
    </div>
  );
}
