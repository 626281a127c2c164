import { Package, Plus } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { Button } from "../../components/Button";
import { Card } from "../../components/Card";
import { Page } from "../../components/Page";
import { Empty, Loaded } from "../../components/States";
import { useApi } from "../../lib/api";
import { capitalised, dateTime, NONE, number } from "../../lib/format";
import { browseLink, releaseLink } from "../../lib/links";
import { BuildDialog } from "./BuildDialog";
import type { Version } from "./types";
import styles from "./Version.module.css";
import { VersionState } from "./VersionState";

const DECISIONS = ["erased", "rejected", "recalled", "approved"]; // the first that there is stands

export function ReleasesScreen() {
  const query = useApi<{ versions: Version[] }>("/releases");
  const [building, setBuilding] = useState<{ program?: string }>();
  const build = (
    <Button variant="primary" icon={Plus} onClick={() => setBuilding({})}>
      Build a release
    </Button>
  );
  return (
    <Page
      title="Releases"
      about="Numbered datasets that never change. Build one, approve it, then publish it."
      actions={query.data?.versions.length ? build : undefined}
    >
      <Loaded query={query}>
        {({ versions }) =>
          versions.length ? (
            [...new Set(versions.map(({ program }) => program))].map((program) => (
              <Card
                key={program}
                title={program}
                actions={
                  <Button compact onClick={() => setBuilding({ program })}>
                    Build the next version
                  </Button>
                }
              >
                <Versions versions={versions.filter((version) => version.program === program)} />
              </Card>
            ))
          ) : (
            <Empty icon={Package} title="There is no release yet" action={build}>
              A release takes the episodes that are ready, splits them into train, validation and test, and proves that
              they load. You see what it would hold first.
            </Empty>
          )
        }
      </Loaded>
      {building && <BuildDialog program={building.program} onClose={() => setBuilding(undefined)} />}
    </Page>
  );
}

function Versions({ versions }: { versions: Version[] }) {
  return (
    <table className={styles.versions}>
      <thead>
        <tr>
          <th>Version</th>
          <th>State</th>
          <th className="number">Episodes</th>
          <th>Decision</th>
          <th>Published to</th>
          <th>Built</th>
        </tr>
      </thead>
      <tbody>
        {versions.map((version) => (
          <Row key={version.name} version={version} />
        ))}
      </tbody>
    </table>
  );
}

function Row({ version }: { version: Version }) {
  const { name, events, episodes, purpose } = version;
  const decision = DECISIONS.flatMap((kind) => events.filter(({ what }) => what === kind))[0];
  const built = events.find(({ what }) => what === "built");
  const copies = events.filter(({ what }) => what.startsWith("publish"));
  return (
    <tr>
      <td>
        <Link href={releaseLink(name)}>
          <b>{version.version}</b>
        </Link>
        <div className="muted small">
          {[purpose && purpose !== "main" && `${purpose} set`, version.is_selection && "a selection"]
            .filter(Boolean)
            .join(", ")}
        </div>
      </td>
      <td>
        <div className="row">
          <VersionState version={version} />
        </div>
      </td>
      <td className="number">
        {built ? <Link href={browseLink({ release: name })}>{number(episodes)}</Link> : number(episodes)}
      </td>
      <td>
        {decision ? (
          <>
            {capitalised(decision.what)} by {decision.by}
            <div className="muted small truncate" title={decision.why ?? undefined}>
              {decision.why}
            </div>
          </>
        ) : version.state === "candidate" && !version.is_pilot ? (
          <Link href={releaseLink(name)}>Waits for a decision</Link>
        ) : (
          NONE
        )}
      </td>
      <td className="small">
        {copies.map(({ what, detail }) => (
          <div key={detail} className="truncate" title={detail ?? undefined}>
            {what === "publishing" && "Unfinished: "}
            {detail}
          </div>
        ))}
        {!copies.length && NONE}
      </td>
      <td className="muted small">{built ? dateTime(built.at) : NONE}</td>
    </tr>
  );
}
