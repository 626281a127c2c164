import { Card } from "../../components/Card";
import { Message } from "../../components/Message";
import { Notice } from "../../components/Notice";
import { capitalised, number, percent, words } from "../../lib/format";
import { Count } from "./parts";
import styles from "./Report.module.css";
import type { CostFigure, Costs, Finding, Plan } from "./types";

const MOST_FINDINGS = 20;

export function cost(costs: Costs, figure: CostFigure): string {
  const amount = costs.at_least[figure];
  if (amount === null) return "unknown";
  return `${costs.total === null ? "at least " : ""}${number(amount, 2)} ${costs.currency ?? ""}`.trim();
}

export function PlanCard({ plan, program }: { plan: Plan; program: string }) {
  return (
    <Card title="What to collect next">
      <p className="muted">{plan.summary}</p>
      {plan.notes.map((note) => (
        <Notice key={note} tone="warn">
          {note}
        </Notice>
      ))}
      {plan.steps.length > 0 && (
        <ol className={styles.steps}>
          {plan.steps.map(({ rank, action, why, proposal, proposal_id }) => (
            <li key={rank}>
              <Message text={action} />
              <div className="muted small">{why}</div>
              {proposal && (
                <div className="small">
                  <Message text={`Proposed: ${proposal} To change the program so, use`} />{" "}
                  <code>{`egodata feedback accept ${program} ${proposal_id} --by NAME`}</code>
                </div>
              )}
            </li>
          ))}
        </ol>
      )}
      {plan.findings.length > 0 && <Findings findings={plan.findings.slice(0, MOST_FINDINGS)} />}
    </Card>
  );
}

function Findings({ findings }: { findings: Finding[] }) {
  return (
    <details>
      <summary>Failed trials, traced to data</summary>
      <table className={styles.table}>
        <thead>
          <tr>
            <th>Suspect</th>
            <th className="number">Failures</th>
            <th className="number">Rate (95%)</th>
            <th className="number">Elsewhere</th>
            <th className="number">p, adjusted</th>
            <td />
          </tr>
        </thead>
        <tbody>
          {findings.map((finding) => (
            <tr key={`${finding.key}=${finding.value}`}>
              <th scope="row">
                <span className="muted">{words(finding.key)}</span> {finding.value}
              </th>
              <td className="number">
                {number(finding.failures)} of {number(finding.trials)}
              </td>
              <td className="number">
                {percent(finding.failure_rate)} ({percent(finding.low)} to {percent(finding.high)})
              </td>
              <td className="number">{percent(finding.others_rate)}</td>
              <td className="number">{finding.p_adjusted?.toPrecision(1) ?? "not tested"}</td>
              <td className="small">{finding.is_claimed ? "It stands out from chance." : finding.note}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </details>
  );
}

export function CostCard({ costs, program }: { costs: Costs; program: string }) {
  if (costs.at_least.total === null)
    return (
      <Card title="Cost">
        <p className="muted">
          Unknown: the program gives no prices under <code>costs</code>.
        </p>
      </Card>
    );
  const accepted = <Count value={costs.accepted_episodes} figure={{ of: "stage", stage: "eligible", program }} />;
  const sums = [
    ["Total", "total", null],
    ["Per accepted episode", "per_accepted_episode", <>Accepted: {accepted}</>],
    [
      "Per useful condition",
      "per_useful_condition",
      `Targets with an accepted episode: ${number(costs.useful_conditions)}`,
    ],
  ] as const;
  return (
    <Card title="Cost">
      <table className={styles.table}>
        <tbody>
          {costs.parts.map(({ part, amount, working }) => (
            <tr key={part}>
              <th scope="row">{capitalised(part)}</th>
              <td className="number">{amount === null ? "unknown" : number(amount, 2)}</td>
              <td className="muted small">{working}</td>
            </tr>
          ))}
          {sums.map(([title, figure, note]) => (
            <tr key={figure}>
              <th scope="row">{title}</th>
              <td className={`number ${styles.strong}`}>{cost(costs, figure)}</td>
              <td className="muted small">{note}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}
