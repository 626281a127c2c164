import { X } from "lucide-react";
import { useEffect, useState } from "react";
import { Link } from "wouter";
import { Button } from "../components/Button";
import { JobStatus } from "../components/JobStatus";
import { Message } from "../components/Message";
import { refreshAll } from "../lib/api";
import { isActive, type Job, jobShownInPlace, useJobs } from "../lib/jobs";
import { currentToast } from "../lib/toasts";
import styles from "./Tray.module.css";

const SHOWN_MS = 8000;
const SHOWN_WITH_A_LINK_MS = 60_000;

/** The corner that shows the jobs that this page has seen at work, and the latest confirmation. */
export function Tray() {
  const { data: jobs = [], error } = useJobs();
  const [shown, setShown] = useState<string[]>([]);
  const toast = currentToast.useValue();
  const unseen = jobs.filter((job) => isActive(job) && !shown.includes(job.id));
  if (unseen.length) setShown([...shown, ...unseen.map(({ id }) => id)]);
  return (
    <aside className={styles.tray} aria-label="Activity" aria-live="polite">
      {jobs
        .filter(({ id }) => shown.includes(id))
        .map((job) => (
          <JobCard
            key={job.id}
            job={job}
            lostTouch={error}
            onClose={() => setShown((ids) => ids.filter((id) => id !== job.id))}
          />
        ))}
      {toast && (
        <div className={`row ${styles.item}`}>
          <span className="grow">
            <Message text={toast.text} />
          </span>
          {toast.action && (
            <Button
              compact
              onClick={() => {
                currentToast.set(null);
                toast.action?.run();
              }}
            >
              {toast.action.label}
            </Button>
          )}
        </div>
      )}
    </aside>
  );
}

function JobCard({ job, lostTouch, onClose }: { job: Job; lostTouch: Error | null; onClose: () => void }) {
  const hasEnded = !isActive(job);
  const [hasFaded, setHasFaded] = useState(false);
  const needsNoAnswer = job.state === "done" && !job.errors.length && !job.warnings.length;
  useEffect(() => {
    if (hasEnded) refreshAll();
  }, [hasEnded]);
  useEffect(() => {
    const shownMs = job.link ? SHOWN_WITH_A_LINK_MS : SHOWN_MS;
    const timer = needsNoAnswer ? setTimeout(() => setHasFaded(true), shownMs) : undefined;
    return () => clearTimeout(timer);
  }, [needsNoAnswer, job.link]);
  const isInPlace = jobShownInPlace.useValue() === job.id;
  useEffect(() => {
    if (isInPlace && hasEnded) setHasFaded(true);
  }, [isInPlace, hasEnded]);
  if (hasFaded || isInPlace) return null;
  return (
    <section className={`stack ${styles.item}`} aria-label={job.title}>
      <div className="row">
        <h3 className="grow">{job.title}</h3>
        {job.link && (
          <Link className="button compact" href={job.link} onClick={onClose}>
            Open
          </Link>
        )}
        {hasEnded && <Button compact variant="quiet" icon={X} label="Dismiss" onClick={onClose} />}
      </div>
      {lostTouch && !hasEnded ? <Message text={lostTouch.message} /> : <JobStatus job={job} />}
    </section>
  );
}
