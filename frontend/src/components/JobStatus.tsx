import { duration } from "../lib/format";
import { isActive, type Job } from "../lib/jobs";
import { Meter } from "./Meter";
import { Notice } from "./Notice";

/** A job's progress, or how it ended, with all that it had to say. */
export function JobStatus({ job }: { job: Job }) {
  const { progress } = job;
  const label = job.state === "queued" ? "Waiting to start" : (progress?.label ?? "Working");
  return (
    <>
      {isActive(job) ? (
        <>
          <Meter label={label} share={progress?.total ? progress.done / progress.total : null} />
          <p className="muted small">
            {label}
            {progress?.left_s ? `, about ${duration(progress.left_s)} left` : "…"}
          </p>
        </>
      ) : (
        <Notice tone={job.state === "failed" ? "bad" : job.errors.length ? "warn" : "good"}>{job.message}</Notice>
      )}
      {job.errors.map((text, index) => (
        <Notice key={index} tone="bad">
          {text}
        </Notice>
      ))}
      {job.warnings.map((text, index) => (
        <Notice key={index} tone="warn">
          {text}
        </Notice>
      ))}
    </>
  );
}
