import { Button } from "../../components/Button";
import { Message } from "../../components/Message";
import { Notice } from "../../components/Notice";
import { counted, duration } from "../../lib/format";
import { useJob } from "../../lib/jobs";
import { Changes, LeftOutList, Omissions, Splits } from "./Contents";
import styles from "./Releases.module.css";
import type { Group, Preview } from "./types";

export const totalOf = <Key extends string>(rows: Record<Key, number>[], key: Key) =>
  rows.reduce((sum, row) => sum + row[key], 0);

/** What a build would hold and leave out. */
export function BuildPreview({ preview, onGroup }: { preview: Preview; onGroup: (group: Group) => void }) {
  const { splits, groups, left_out, omissions, since, notes } = preview;
  if (groups.length) return <Groups groups={groups} onGroup={onGroup} />;
  return (
    <>
      {splits.length ? (
        <>
          <p className={styles.total}>
            {counted(totalOf(splits, "episodes"), "episode")}{" "}
            <span className="muted">{duration(totalOf(splits, "duration_s"))}</span>
          </p>
          <Splits splits={splits} />
          <p className="muted small">{preview.claim} Later versions keep these splits.</p>
        </>
      ) : (
        <Notice tone="warn">
          {left_out.length ? "It would be empty, as everything is left out." : (preview.refusal ?? "")}
        </Notice>
      )}
      {left_out.some(({ code }) => code === "waiting") && <Waiting />}
      {left_out.length + omissions.length > 0 && (
        <div>
          <h3>Left out</h3>
          <LeftOutList groups={left_out} inNewTab />
          <Omissions omissions={omissions} />
        </div>
      )}
      {since && (
        <div>
          <h3>Changes since {since}</h3>
          <Changes changes={preview.changes} />
        </div>
      )}
      {notes.length > 0 && (
        <div>
          <h3>Worth knowing</h3>
          <ul className={`plain-list muted small ${styles.lines}`}>
            {notes.map((note) => (
              <li key={note}>
                <Message text={note} />
              </li>
            ))}
          </ul>
        </div>
      )}
    </>
  );
}

function Waiting() {
  const run = useJob("/run");
  return (
    <Notice
      action={
        <Button compact busy={run.isBusy} onClick={() => run.start.mutate()}>
          Judge now
        </Button>
      }
    >
      {run.start.error?.message ?? "Some captures wait to be judged. The build does that first, and may take them too."}
    </Notice>
  );
}

function Groups({ groups, onGroup }: { groups: Group[]; onGroup: (group: Group) => void }) {
  return (
    <>
      <Notice tone="warn">These captures differ too much to share one dataset. Choose a group for this version.</Notice>
      {groups.map((group) => (
        <div key={group.captures[0]} className={styles.group}>
          <div className="row">
            <b className="grow">{counted(group.captures.length, "capture")}</b>
            <Button compact onClick={() => onGroup(group)}>
              Use this group
            </Button>
          </div>
          <p className="small truncate">{group.captures.slice(0, 3).join(", ")}</p>
          <p className={`muted small ${styles.clamped}`} title={group.what}>
            {group.what}
          </p>
        </div>
      ))}
    </>
  );
}
