import { Link } from "wouter";
import { Status } from "../../components/Badge";
import { Card } from "../../components/Card";
import { Message } from "../../components/Message";
import { Notice } from "../../components/Notice";
import { Loaded } from "../../components/States";
import { useApi } from "../../lib/api";
import { bytes, capitalised, counted, duration, words } from "../../lib/format";
import { browseLink, releaseLink } from "../../lib/links";
import { Answers } from "./Answers";
import { totalOf } from "./BuildPreview";
import { Changes, LeftOutList, Omissions, Splits } from "./Contents";
import { Examples } from "./Examples";
import shared from "./Releases.module.css";
import { Snippet } from "./Snippet";
import type { Acceptance, Version, VersionContents } from "./types";
import styles from "./Version.module.css";

export type TabProps = { version: Version; contents: VersionContents };

export function Overview({ version, contents }: TabProps) {
  const { splits, since, left_out, omissions, notes } = contents;
  return (
    <>
      <Card>
        <div className="row">
          <p className={`grow ${shared.total}`}>
            {counted(version.episodes, "episode")}{" "}
            <span className="muted">
              {duration(totalOf(splits, "duration_s"))}, from {counted(contents.captures, "capture")},{" "}
              {bytes(contents.size_bytes)}
            </span>
          </p>
          <Link className="button compact" href={browseLink({ release: version.name })}>
            Browse its episodes
          </Link>
        </div>
        <Splits splits={splits} release={version.name} />
        <p className="muted small">{contents.claim}</p>
        <Examples examples={contents.examples.filter(({ kind }) => kind === "accepted")} />
      </Card>
      <div className={styles.two}>
        <Card
          title={since ? `Changes since ${since}` : "Changes"}
          actions={since && <Link href={releaseLink(`${version.program}@${since}`)}>Open {since}</Link>}
        >
          {since ? (
            <Changes changes={contents.changes} />
          ) : (
            <p className="muted">It has no earlier version to follow.</p>
          )}
        </Card>
        <Card title="Left out">
          <div>
            <LeftOutList groups={left_out} />
            <Omissions omissions={omissions} />
            {left_out.length + omissions.length === 0 && <p className="muted">Nothing.</p>}
          </div>
        </Card>
      </div>
      {notes.map((note) => (
        <Notice key={note} tone="neutral">
          {note}
        </Notice>
      ))}
    </>
  );
}

export function Unverified({ contents }: TabProps) {
  return (
    <Card title="Not verified">
      <p className="muted">
        {contents.unverified.length
          ? "These checks had nothing to go by, so they neither passed nor failed."
          : "Every check was verified."}
      </p>
      <table className={styles.checks}>
        <tbody>
          {contents.unverified.map((row) => (
            <tr key={row.check + row.what}>
              <td>
                {capitalised(words(row.check))}
                <div className="muted small">In {row.in}</div>
              </td>
              <td className="muted">
                <Message text={row.what} />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}

export function Proof({ contents }: TabProps) {
  return (
    <Card title="Proof">
      <p className="muted">
        The splits were checked for leaks, and each export was opened in its own loader and compared with the episodes.
      </p>
      <table className={styles.checks}>
        <tbody>
          {contents.proof.map(({ of, verdict, finding, on }) => (
            <tr key={of + finding}>
              <td>{words(of)}</td>
              <td>
                <Status value={verdict === "accept" ? "passed" : verdict === "unverified" ? verdict : "failed"} />
              </td>
              <td>
                <Message text={finding} />
                {on && <div className="muted small">On {on}.</div>}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}

export function Questions({ version, contents }: TabProps) {
  const query = useApi<Acceptance>("/releases/acceptance", { name: version.name });
  const of = (wanted: string) => contents.examples.filter(({ kind }) => kind === wanted);
  return (
    <>
      <Card title="Six questions to ask before accepting it">
        <Loaded query={query}>{({ answers }) => <Answers answers={answers} open />}</Loaded>
      </Card>
      <Card title="Where it drew the line">
        <p className="muted">The digest picks these examples, so nobody can choose them.</p>
        {["accepted", "rejected", "ambiguous"].map((kind) => (
          <div key={kind} className="stack">
            <h3>{capitalised(kind)}</h3>
            <Examples examples={of(kind)} />
          </div>
        ))}
      </Card>
    </>
  );
}

export function Usage({ version, contents: { loading, training, path } }: TabProps) {
  if (!["candidate", "approved"].includes(version.state))
    return <Notice tone="warn">{`This version is ${version.state}, and should not be used.`}</Notice>;
  return (
    <>
      <Card title="Load it">
        {loading.download && <Snippet text={loading.download} what="the download command" />}
        <Snippet text={loading.python} what="the Python" />
        {version.formats.length > 1 && <p className="muted">The card says how to load its other formats.</p>}
      </Card>
      <Card title="Train on it">
        {training.command ? (
          <Snippet text={training.command} what="the training command" />
        ) : (
          <Message text={`There is no command to train on it. ${training.why_not}`} />
        )}
        {training.notes.map((note) => (
          <p key={note} className="muted small">
            <Message text={note} />
          </p>
        ))}
      </Card>
      <Card title="Its folder">
        <Snippet text={path} what="the folder's address" />
      </Card>
    </>
  );
}
