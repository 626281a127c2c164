import { useState } from "react";
import { Button } from "../../components/Button";
import { Dialog } from "../../components/Dialog";
import { Field } from "../../components/Field";
import { JobStatus } from "../../components/JobStatus";
import { useJob } from "../../lib/jobs";
import { useSession } from "../../lib/session";
import type { DecisionProps } from "./DecisionDialogs";
import { Obstacle, useOutlook } from "./Outlook";
import styles from "./Releases.module.css";
import { Snippet } from "./Snippet";

type Copy = { sha256: string; loading: Record<string, string> };

const PLACES = [
  { prefix: "", title: "A folder", example: "~/deliveries/", hint: "A new or empty folder where egodata runs." },
  { prefix: "s3://", title: "S3", example: "s3://bucket/", hint: "A prefix for this version alone." },
  {
    prefix: "hf://",
    title: "Hugging Face",
    example: "hf://datasets/OWNER/",
    hint: "It uses the Hugging Face login where egodata runs. A new repository is private unless you tick Public.",
  },
];

export function PublishDialog({ version: { name, digest, program, version }, onClose }: DecisionProps) {
  const { is_deployed } = useSession();
  const places = PLACES.filter(({ prefix }) => prefix || !is_deployed);
  const [form, setForm] = useState({ destination: places[0]?.prefix ?? "", is_public: false, profile: "" });
  const change = (values: Partial<typeof form>) => setForm({ ...form, ...values });
  const destination = form.destination.trim();
  const place = places.find(({ prefix }) => prefix && destination.startsWith(prefix)) ?? places[0];
  const takesProfile = place?.prefix === "s3://" && !is_deployed;
  const { query, isClear } = useOutlook(name, "publish", form.is_public);
  const { start, job, isBusy } = useJob<object, Copy>("/releases/publish");
  if (job?.result)
    return (
      <Dialog title={`${name} is published`} onClose={onClose}>
        <JobStatus job={job} />
        <p>Give this checksum to whoever receives it. It shows that their copy is the one that was approved.</p>
        <Snippet text={job.result.sha256} what="the checksum" />
        {Object.entries(job.result.loading).map(([split, python]) => (
          <Snippet key={split} text={python} what={`the Python for ${split}`} />
        ))}
      </Dialog>
    );
  return (
    <Dialog
      title={`Publish ${name}`}
      onClose={onClose}
      confirm={form.is_public ? "Publish openly" : "Publish"}
      disabled={!isClear || destination === place?.prefix || !destination}
      busy={isBusy}
      error={start.error ?? (job?.state === "failed" ? new Error(job.message) : null)}
      onConfirm={() => start.mutate({ ...form, name, digest, profile: takesProfile ? form.profile : "" })}
    >
      <p>Its files are copied there and read back. Nothing is overwritten, and egodata cannot take a copy back.</p>
      <fieldset className="row" aria-label="Kind of destination">
        {places.map(({ prefix, title }) => (
          <Button
            key={title}
            aria-pressed={prefix === place?.prefix}
            onClick={() =>
              prefix !== place?.prefix && change({ destination: prefix === "hf://" ? "hf://datasets/" : prefix })
            }
          >
            {title}
          </Button>
        ))}
      </fieldset>
      <Field
        label="Destination"
        hint={`${place?.hint} For example, ${place?.example}${program}${place?.prefix === "hf://" ? "" : `-${version}`}`}
      >
        <input value={form.destination} onChange={(event) => change({ destination: event.target.value })} />
      </Field>
      {takesProfile && (
        <Field label="AWS profile (optional)" hint="If that bucket needs other keys than the default ones.">
          <input value={form.profile} onChange={(event) => change({ profile: event.target.value })} />
        </Field>
      )}
      <div className={styles.choices}>
        <label>
          <input type="checkbox" checked={form.is_public} onChange={(e) => change({ is_public: e.target.checked })} />
          Public: anyone can read it there. Every capture then needs the right to publish.
        </label>
      </div>
      <Obstacle query={query} />
      {job && isBusy && <JobStatus job={job} />}
    </Dialog>
  );
}
