import { ChartColumn } from "lucide-react";
import { useEffect } from "react";
import { Link, useSearchParams } from "wouter";
import { Notice } from "../../components/Notice";
import { Page } from "../../components/Page";
import { Empty, Loaded } from "../../components/States";
import { Tabs } from "../../components/Tabs";
import { useApi } from "../../lib/api";
import { dateTime, number } from "../../lib/format";
import { CoverageCard } from "./CoverageCard";
import { FunnelCard, GroupsCard } from "./FunnelCards";
import { AcceptanceCard, HandsCard, RecaptureCard } from "./OtherCards";
import { CostCard, cost, PlanCard } from "./PlanCards";
import { time } from "./parts";
import styles from "./Report.module.css";
import { ScoresCard } from "./ScoresCard";
import { figureLink, type Report, stageOf } from "./types";

export function ReportScreen() {
  const [params, setParams] = useSearchParams();
  const program = params.get("program") ?? "";
  const query = useApi<Report>("/report", { program: program || null }, { keepsLast: true });
  const programs = query.data?.all_programs ?? [];
  return (
    <Page title="Report" about={query.data && `As of ${dateTime(query.data.at)}. Each number leads to its episodes.`}>
      {(programs.length > 1 || program) && (
        <Tabs
          label="Program"
          tabs={["", ...programs].map((name) => [name, name || "All programs"])}
          selected={program}
          onSelect={(name) => setParams(name ? { program: name } : {})}
        />
      )}
      <div className={`stack ${styles.report}`} aria-busy={query.isPlaceholderData}>
        <Loaded query={query}>{(report) => <Sections report={report} />}</Loaded>
      </div>
    </Page>
  );
}

function Sections({ report }: { report: Report }) {
  const { funnel, program, programs } = report;
  useEffect(() => {
    // Dagster's links name a card, which is not there yet when the browser looks for it.
    document.getElementById(location.hash.slice(1))?.scrollIntoView({ block: "center" });
  }, []);
  if (!programs.length && !stageOf(funnel, "recorded").episodes && !report.warnings.length)
    return (
      <Empty icon={ChartColumn} title="There is nothing to report yet" action={<Link href="/intake">Add files</Link>}>
        The report shows how much of what was recorded is accepted and released, and where the rest was lost.
      </Empty>
    );
  return (
    <>
      {report.warnings.map((warning) => (
        <Notice key={warning} tone="warn">
          {warning}
        </Notice>
      ))}
      <Headlines report={report} />
      <FunnelCard funnel={funnel} program={program} />
      <GroupsCard funnel={funnel} program={program} />
      <HandsCard report={report} />
      <RecaptureCard report={report} />
      {programs.map(({ program, version, plan, coverage, scores, costs }) => (
        <section key={program} className={`stack ${styles.report}`} aria-label={program}>
          <h2 className={styles.program}>
            {program} <span className="muted small">version {version} of the program</span>
          </h2>
          <CoverageCard coverage={coverage} program={program} />
          <ScoresCard scores={scores} program={program} />
          <div className={plan.findings.length ? `stack ${styles.report}` : styles.two}>
            <PlanCard plan={plan} program={program} />
            <CostCard costs={costs} program={program} />
          </div>
          {report.releases
            .filter((name) => name.startsWith(`${program}@`))
            .map((name) => (
              <AcceptanceCard key={name} name={name} />
            ))}
        </section>
      ))}
    </>
  );
}

function Headlines({ report: { funnel, program, programs, retakes } }: { report: Report }) {
  const recorded = stageOf(funnel, "recorded");
  const accepted = stageOf(funnel, "eligible");
  const released = stageOf(funnel, "released");
  const at = (stage: string, of = program) => figureLink({ of: "stage", stage, program: of });
  const tiles = [
    [number(accepted.episodes), `episodes accepted, of ${number(recorded.episodes)} recorded`, at("eligible")],
    [time(accepted.hours), `accepted, of ${time(recorded.hours)} recorded`, at("eligible")],
    [number(released.episodes), "episodes released", at("released")],
    [number(retakes), "to record again", figureLink({ of: "recapture", program })],
    ...programs
      .filter(({ costs }) => costs.at_least.total !== null)
      .map(({ costs, program: name }) => [
        cost(costs, "per_accepted_episode"),
        `per accepted episode of ${name}`,
        at("eligible", name),
      ]),
  ];
  return (
    <div className={styles.tiles}>
      {tiles.map(([value, label, to = ""]) => (
        <Link key={label} href={to} className="card">
          <b>{value}</b> <span className="muted">{label}</span>
        </Link>
      ))}
    </div>
  );
}
