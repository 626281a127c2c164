import { Button } from "../../components/Button";
import { ErrorNotice, Notice } from "../../components/Notice";
import { useApi } from "../../lib/api";
import { counted } from "../../lib/format";
import { isActive, useJob, useJobs } from "../../lib/jobs";
import type { Summary } from "./api";
import type { View } from "./view";

const NEAREST = "These are the nearest episodes, whether or not any fits.";

/** Says when verdicts are out of date, unless a job is already seeing to that. */
export function LakeNotices() {
  const { data } = useApi<{ stale: number; program_faults: string[] }>("/backlog");
  const run = useJob("/run");
  const isAtWork = useJobs().data?.some(isActive);
  return (
    <>
      {data?.program_faults.map((fault) => (
        <Notice key={fault} tone="bad">
          {fault}
        </Notice>
      ))}
      {data && data.stale > 0 && !isAtWork && (
        <Notice
          tone="warn"
          action={
            <Button compact busy={run.isBusy} onClick={() => run.start.mutate()}>
              Check now
            </Button>
          }
        >
          {`${counted(data.stale, "capture is", "captures are")} new or changed, and not checked yet.`}
        </Notice>
      )}
      <ErrorNotice error={run.start.error} />
    </>
  );
}

/** Says what the scores and a search of the pictures do not cover. */
export function ViewNotices({ view, summary: { scores, search, faults } }: { view: View; summary: Summary }) {
  const score = useJob("/browse/score");
  const embed = useJob<{ view: string }>("/browse/embed");
  const hasUnsearched = Object.keys(search?.unsearched ?? {}).length > 0;
  const about = [
    scores.missing.length > 0 && `The episodes of ${scores.missing.join(", ")} are not scored yet.`,
    scores.outdated.length > 0 && `The scores of ${scores.outdated.join(", ")} are from before its latest changes.`,
  ].filter(Boolean);
  return (
    <>
      {faults.map((fault) => (
        <Notice key={fault} tone="bad">
          {fault}
        </Notice>
      ))}
      {about.length > 0 && (
        <Notice
          action={
            <Button compact busy={score.isBusy} onClick={() => score.start.mutate()}>
              Score now
            </Button>
          }
        >
          {about.join(" ")}
        </Notice>
      )}
      {search && search.to_embed > 0 && (
        <Notice
          action={
            <Button
              compact
              variant="primary"
              busy={embed.isBusy}
              onClick={() => embed.start.mutate({ view: view.query })}
            >
              Index the pictures
            </Button>
          }
        >
          {`The pictures of ${counted(search.to_embed, "capture")} are not indexed yet, so they were not searched. That is done once, on the server${search.has_model ? "" : ", which first downloads a model of 800 MB"}. A filter narrows what is indexed.`}
        </Notice>
      )}
      {search && !search.to_embed && !hasUnsearched && <p className="muted small">{NEAREST}</p>}
      {search && !search.to_embed && hasUnsearched && (
        <details className="muted small">
          <summary>{NEAREST} Some captures were not searched.</summary>
          {Object.entries(search.unsearched).map(([reason, count]) => (
            <Notice key={reason} tone="neutral">{`${counted(count, "capture")}: ${reason}.`}</Notice>
          ))}
        </details>
      )}
      <ErrorNotice error={score.start.error ?? embed.start.error} />
    </>
  );
}
