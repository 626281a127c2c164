import { useEffect, useState } from "react";
import { Dialog } from "../../components/Dialog";
import { Field } from "../../components/Field";
import { Notice } from "../../components/Notice";
import { useWrite } from "../../lib/api";
import { counted } from "../../lib/format";
import { useJob } from "../../lib/jobs";
import { useSession } from "../../lib/session";
import { toast } from "../../lib/toasts";
import { Obstacle, useOutlook } from "./Outlook";
import type { Version, VersionContents } from "./types";
import { NO_WAIVER, Waivers } from "./Waivers";

export type DecisionProps = { version: Version; contents?: VersionContents; onClose: () => void };

export function ApproveDialog({ version, contents, onClose }: DecisionProps) {
  const { name, digest } = version;
  const { query, isClear } = useOutlook(name, "approve");
  const [waiver, setWaiver] = useState(NO_WAIVER);
  const { start, job, isBusy } = useJob<object>("/releases/approve");
  const { user } = useSession();
  const unredacted = query.data?.unredacted ?? {};
  useEffect(() => {
    if (job?.state === "done") onClose();
  }, [job?.state, onClose]);
  return (
    <Dialog
      title={`Approve ${name}`}
      onClose={onClose}
      confirm="Approve"
      disabled={!isClear || Object.keys(unredacted).some((kind) => !waiver.waive.includes(kind))}
      busy={isBusy}
      error={start.error ?? (job?.state === "failed" ? new Error(job.message) : null)}
      onConfirm={() => start.mutate({ name, digest, ...waiver })}
    >
      <p>
        You approve these {counted(version.episodes, "episode")}, with the digest <code>{digest.slice(0, 12)}</code>, as{" "}
        <b>{user}</b>. Every file is read again first. An approval stays on record, and only a recall ends it.
      </p>
      <Obstacle query={query} />
      {version.events
        .filter(({ what }) => what === "waived")
        .map(({ detail, by, why }) => (
          <Notice key={detail} tone="warn">
            <span>
              It is not redacted for {detail}. {by} waived that at the build: <q>{why}</q>
            </span>
          </Notice>
        ))}
      {contents?.unverified.length ? (
        <details>
          <summary>{counted(contents.unverified.length, "check")} could not be verified</summary>
          <ul className="muted small">
            {contents.unverified.map((row) => (
              <li key={row.check + row.what}>
                {row.check}, in {row.in}
              </li>
            ))}
          </ul>
        </details>
      ) : null}
      <Waivers unredacted={unredacted} value={waiver} onChange={setWaiver} />
      {!waiver.waive.length && (
        <Field label="Note (optional)">
          <input value={waiver.why} onChange={(event) => setWaiver({ ...waiver, why: event.target.value })} />
        </Field>
      )}
    </Dialog>
  );
}

type ReasonProps = DecisionProps & {
  action: "reject" | "recall" | "latest";
  title: string;
  confirm: string;
  done: string;
  disabled?: boolean;
  children: React.ReactNode;
};

function ReasonDialog({ version: { name, digest }, action, done, disabled, children, ...dialog }: ReasonProps) {
  const [why, setWhy] = useState("");
  const write = useWrite<object>(`/releases/${action}`);
  const onSuccess = () => {
    toast(done);
    dialog.onClose();
  };
  return (
    <Dialog
      {...dialog}
      danger={action !== "latest"}
      disabled={disabled || !why.trim()}
      busy={write.isPending}
      error={write.error}
      onConfirm={() => write.mutate({ name, digest, why }, { onSuccess })}
    >
      {children}
      <Field label="Why" hint="It is recorded with your name.">
        <input value={why} onChange={(event) => setWhy(event.target.value)} />
      </Field>
    </Dialog>
  );
}

export function RejectDialog(props: DecisionProps) {
  const { name } = props.version;
  return (
    <ReasonDialog {...props} action="reject" title={`Reject ${name}`} confirm="Reject" done={`${name} is rejected.`}>
      <p>This cannot be undone: the version can then never be approved. Its files are kept as evidence.</p>
    </ReasonDialog>
  );
}

export function RecallDialog(props: DecisionProps) {
  const { name, events, is_latest, program } = props.version;
  const copies = events.filter(({ what }) => what.startsWith("publish"));
  return (
    <ReasonDialog {...props} action="recall" title={`Recall ${name}`} confirm="Recall" done={`${name} is recalled.`}>
      <p>This cannot be undone: the version is marked as not to be used, and can no longer be published.</p>
      {is_latest && <Notice tone="warn">{`\`${program}@latest\` stops working until you point it elsewhere.`}</Notice>}
      {copies.length > 0 && (
        <Notice tone="warn">
          <span>A recall deletes no copy. Tell those who have one:</span>
          {copies.map(({ detail }) => (
            <div key={detail} className="mono">
              {detail}
            </div>
          ))}
        </Notice>
      )}
    </ReasonDialog>
  );
}

export function LatestDialog(props: DecisionProps) {
  const { name, program } = props.version;
  const { query, isClear } = useOutlook(name, "latest");
  const texts = { title: `Make ${name} the latest`, confirm: "Make latest", done: `${name} is the latest.` };
  return (
    <ReasonDialog {...props} {...texts} action="latest" disabled={!isClear}>
      <p>
        Whoever asks for <code>{program}@latest</code> gets this version from now on, until a version with a higher
        number is approved.
      </p>
      <Obstacle query={query} />
    </ReasonDialog>
  );
}
