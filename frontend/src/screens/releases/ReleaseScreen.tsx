import { ArrowUpRight, Check, Send } from "lucide-react";
import { useCallback, useState } from "react";
import { Link, useSearchParams } from "wouter";
import { Button } from "../../components/Button";
import { Card } from "../../components/Card";
import { Notice } from "../../components/Notice";
import { Page } from "../../components/Page";
import { Loaded } from "../../components/States";
import { Tabs } from "../../components/Tabs";
import { useApi, withQuery } from "../../lib/api";
import { words } from "../../lib/format";
import { useSession } from "../../lib/session";
import { BuildDialog } from "./BuildDialog";
import { DatasetCard } from "./DatasetCard";
import { ApproveDialog, type DecisionProps, LatestDialog, RecallDialog, RejectDialog } from "./DecisionDialogs";
import { History } from "./History";
import { PublishDialog } from "./PublishDialog";
import type { Version, VersionContents } from "./types";
import styles from "./Version.module.css";
import { STATES, VersionState } from "./VersionState";
import { Overview, Proof, Questions, type TabProps, Unverified, Usage } from "./VersionTabs";

type Shown = Version & { refusal: string | null };

const TABS = {
  overview: Overview,
  unverified: Unverified,
  proof: Proof,
  acceptance: Questions,
  card: ({ version }: TabProps) => <DatasetCard name={version.name} />,
  use: Usage,
};
const DIALOGS = {
  approve: ApproveDialog,
  reject: RejectDialog,
  recall: RecallDialog,
  latest: LatestDialog,
  publish: PublishDialog,
  build: ({ version, onClose }: DecisionProps) => (
    <BuildDialog
      program={version.program}
      unfinished={version.state === "unproven" ? version.version : undefined}
      onClose={onClose}
    />
  ),
};
type Tab = keyof typeof TABS;
type Action = keyof typeof DIALOGS;

export function ReleaseScreen({ name }: { name: string }) {
  const query = useApi<Shown>("/releases/version", { name });
  if (query.data) return <VersionPage version={query.data} error={query.error} />;
  return (
    <Page title={name} about={<Link href="/releases">All releases</Link>}>
      <Loaded query={query}>{() => null}</Loaded>
    </Page>
  );
}

function VersionPage({ version, error }: { version: Shown; error: Error | null }) {
  const { name, state, refusal } = version;
  const contents = useApi<VersionContents>("/releases/contents", { name }, { enabled: state !== "erased" });
  const [params, setParams] = useSearchParams();
  // A dialog keeps the version that it was opened on, even if `latest` moves meanwhile.
  const [open, setOpen] = useState<{ action: Action; version: Version }>();
  const close = useCallback(() => setOpen(undefined), []);
  const tab = (Object.keys(TABS).find((known) => known === params.get("tab")) ?? "overview") as Tab;
  const [Content, OpenDialog] = [TABS[tab], open && DIALOGS[open.action]];
  const isInForce = state === "approved" || state === "candidate";
  return (
    <Page
      title={name}
      about={
        <div className={`row ${styles.about}`}>
          <VersionState version={version} />
          {isInForce && !version.is_pilot && STATES[state]}
        </div>
      }
      actions={<Actions version={version} onAction={(action) => setOpen({ action, version })} />}
    >
      {error && <Notice tone="bad">{error.message}</Notice>}
      {!isInForce && <Notice tone={state === "unproven" ? "warn" : "bad"}>{STATES[state] ?? state}</Notice>}
      {refusal && isInForce && <Notice tone="neutral">{refusal}</Notice>}
      <div className={styles.columns}>
        <div className="stack">
          {state !== "erased" && (
            <Loaded query={contents}>
              {(data) => (
                <>
                  <Tabs<Tab>
                    label="About this version"
                    selected={tab}
                    onSelect={(chosen) => setParams(chosen === "overview" ? {} : { tab: chosen }, { replace: true })}
                    tabs={[
                      ["overview", "Overview"],
                      ["unverified", `Not verified (${data.unverified.length})`],
                      ["proof", "Proof"],
                      ["acceptance", "Acceptance"],
                      ["card", "Card"],
                      ["use", "Load and train"],
                    ]}
                  />
                  <Content version={version} contents={data} />
                </>
              )}
            </Loaded>
          )}
        </div>
        <div className="stack">
          <History events={version.events} />
          <Details version={version} hasReport={contents.data?.has_report} />
        </div>
      </div>
      {open && OpenDialog && <OpenDialog version={open.version} contents={contents.data} onClose={close} />}
    </Page>
  );
}

function Actions({ version, onAction }: { version: Shown; onAction: (action: Action) => void }) {
  const { state, refusal, is_pilot, is_latest } = version;
  const decides = (action: Action) => ({
    disabled: Boolean(refusal),
    onClick: () => onAction(action),
  });
  if (state === "approved")
    return (
      <>
        <Button variant="danger" {...decides("recall")}>
          Recall
        </Button>
        {!is_latest && <Button {...decides("latest")}>Make latest</Button>}
        <Button variant="primary" icon={Send} {...decides("publish")}>
          Publish
        </Button>
      </>
    );
  return (
    <>
      {["candidate", "unproven", "failed", "blocked"].includes(state) && (
        <Button variant="danger" {...decides("reject")}>
          Reject
        </Button>
      )}
      {state === "candidate" && !is_pilot ? (
        <Button variant="primary" icon={Check} {...decides("approve")}>
          Approve
        </Button>
      ) : (
        <Button variant="primary" onClick={() => onAction("build")}>
          {state === "unproven" ? "Build it again" : "Build a new version"}
        </Button>
      )}
    </>
  );
}

function Details({ version, hasReport }: { version: Version; hasReport?: boolean }) {
  const { dagster_url } = useSession();
  const { name, use, purpose, formats, is_selection, digest, checksum_list_sha256: checksum } = version;
  const facts = {
    Formats: formats.join(", "),
    Use: use && words(use),
    Set: purpose && purpose + (is_selection ? ", a selection" : ""),
    Digest: digest.slice(0, 12),
    Checksum: checksum?.slice(0, 12),
  };
  const whole: Record<string, string | null> = { Digest: digest, Checksum: checksum };
  return (
    <Card title="Details">
      <dl className={styles.facts}>
        {Object.entries(facts)
          .filter(([, value]) => value)
          .map(([label, value]) => (
            <div key={label}>
              <dt className="muted">{label}</dt>
              <dd className={whole[label] ? "mono" : undefined} title={whole[label] ?? undefined}>
                {value}
              </dd>
            </div>
          ))}
      </dl>
      {hasReport && (
        <a className="button" href={withQuery("/api/releases/report", { name })} target="_blank" rel="noreferrer">
          The buyer's report <ArrowUpRight />
        </a>
      )}
      {dagster_url && version.state !== "erased" && (
        <a
          className="button quiet"
          href={withQuery(`${dagster_url}/assets/loader_proofs`, { view: "partitions", partition: name })}
          target="_blank"
          rel="noreferrer"
        >
          Its runs in Dagster <ArrowUpRight />
        </a>
      )}
    </Card>
  );
}
