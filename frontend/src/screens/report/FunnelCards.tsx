import { useState } from "react";
import { Link } from "wouter";
import { Button } from "../../components/Button";
import { Card } from "../../components/Card";
import { Tabs } from "../../components/Tabs";
import type { Params } from "../../lib/api";
import { capitalised, counted, number, words } from "../../lib/format";
import { Bar, Count, time } from "./parts";
import styles from "./Report.module.css";
import { type Funnel, figureLink, type Loss, stageOf } from "./types";

const STAGES: Record<string, [string, string]> = {
  recorded: ["Recorded", "All that the lake has heard of"],
  uploaded: ["Uploaded", "Every file arrived whole"],
  passed_automated_checks: ["Passed automated checks", "No check holds them"],
  not_held_in_review: ["Not held in review", "No reviewer rejected or doubts them"],
  eligible: ["Accepted", "With their rights, and held by no privacy review or decision on a copy"],
  released: ["Released", "In an approved version"],
  used_in_training: ["Used in training", "Named by a reported training run"],
};
// These have no card in Browse yet.
const IN_INTAKE = ["upload not finished", "awaits a run"];
const CHECKED = ["uploaded", "passed_automated_checks"]; // what falls short of these names a check
const MOST_GROUPS = 50;

type Props = { funnel: Funnel; program: string | null };

export function FunnelCard({ funnel, program }: Props) {
  const recorded = stageOf(funnel, "recorded");
  return (
    <Card id="funnel" title="From recording to training">
      <table className={styles.table}>
        <thead>
          <tr>
            <th>Stage</th>
            <td />
            <th className="number">Episodes</th>
            <th className="number">Time</th>
            <th className="number">Reviewed</th>
            <th className="number">Not reviewed</th>
            <th>Lost before this stage</th>
          </tr>
        </thead>
        <tbody>
          {funnel.stages.map((total) => {
            const figure = { of: "stage", stage: total.stage, program };
            const [title, meaning] = STAGES[total.stage] ?? [total.stage];
            const kept = total.no_longer_accepted;
            return (
              <tr key={total.stage}>
                <th scope="row">
                  {title}
                  <div className="muted small">{meaning}</div>
                </th>
                <td className={styles.barCell}>
                  <Bar part={total.episodes} whole={recorded.episodes} tone={title === "Accepted" ? "good" : "info"} />
                </td>
                <td className={`number ${styles.strong}`}>
                  <Count value={total.episodes} figure={figure} />
                </td>
                <td className="number">{time(total.hours)}</td>
                {[total.reviewed_and_passed, total.not_reviewed].map((count, index) => (
                  <td key={index} className="number">
                    {count !== null && <Count value={count} figure={{ ...figure, reviewed: !index }} />}
                  </td>
                ))}
                <td className="small">
                  <Losses losses={funnel.losses.filter(({ stage }) => stage === total.stage)} scope={{ program }} />
                  {kept + total.no_longer_accepted_hours > 0 && (
                    <div className="muted">
                      Includes{" "}
                      <Link href={figureLink({ ...figure, of: "no_longer_accepted" })}>
                        {kept ? counted(kept, "episode") : time(total.no_longer_accepted_hours)}
                      </Link>{" "}
                      dropped, held or changed since
                    </div>
                  )}
                </td>
              </tr>
            );
          })}
        </tbody>
      </table>
      {(funnel.unreviewed > 0 || recorded.of_unknown_length > 0) && (
        <p className="muted small">
          {funnel.unreviewed > 0 && "An episode needs no review unless its program requires one of all. "}
          {recorded.of_unknown_length > 0 &&
            `The time leaves out ${counted(recorded.of_unknown_length, "capture")} of unknown length.`}
        </p>
      )}
    </Card>
  );
}

function Losses({ losses, scope }: { losses: Loss[]; scope: Params }) {
  return losses
    .filter(({ episodes, hours }) => episodes || hours * 3600 >= 0.05)
    .map(({ stage, reason, episodes, hours, of_unknown_length }) => {
      const length =
        of_unknown_length && !hours ? "length unknown" : (of_unknown_length ? "at least " : "") + time(hours);
      const isCheck = CHECKED.includes(stage) && ![...IN_INTAKE, "between episodes"].includes(reason);
      const to = IN_INTAKE.includes(reason) ? "/inbox" : figureLink({ of: "loss", stage, reason, ...scope });
      const title = reason === "between episodes" ? "Trimmed, or between episodes" : capitalised(reason);
      return (
        <div key={stage + reason}>
          <Link href={to}>
            {isCheck ? `Held by “${words(reason)}”` : title}: {episodes ? number(episodes) : length}
          </Link>
          {episodes > 0 && <span className="muted">, {length}</span>}
        </div>
      );
    });
}

/** The funnel by each key that tells anything apart. */
export function GroupsCard({ funnel, program }: Props) {
  const keys = Object.entries(funnel.by)
    .filter(([key, groups]) => groups.length > 1 || (key !== "program" && groups[0]?.value))
    .map(([key]) => key);
  const [chosen, setChosen] = useState("");
  const [showsAll, setShowsAll] = useState(false);
  const by = keys.includes(chosen) ? chosen : keys[0];
  if (!by) return null;
  const groups = funnel.by[by] ?? [];
  return (
    <Card title="Where it comes from">
      <Tabs label="Group by" tabs={keys.map((key) => [key, `By ${words(key)}`])} selected={by} onSelect={setChosen} />
      <table className={styles.table}>
        <thead>
          <tr>
            <th>{capitalised(words(by))}</th>
            <th>Accepted share</th>
            <th className="number">Recorded</th>
            <th className="number">Accepted</th>
            <th className="number">Accepted time</th>
            <th className="number">Released</th>
            <th>Not accepted</th>
          </tr>
        </thead>
        <tbody>
          {groups.slice(0, showsAll ? undefined : MOST_GROUPS).map((group) => {
            const scope = { program, by, value: group.value };
            const count = (stage: string) => (
              <td className="number">
                <Count value={stageOf(group, stage).episodes} figure={{ of: "stage", stage, ...scope }} />
              </td>
            );
            const accepted = stageOf(group, "eligible");
            return (
              <tr key={JSON.stringify(group.value)}>
                <th scope="row">{group.value ?? <span className="muted">Not stated</span>}</th>
                <td className={styles.barCell}>
                  <Bar part={accepted.episodes} whole={stageOf(group, "recorded").episodes} tone="good" />
                </td>
                {count("recorded")}
                {count("eligible")}
                <td className="number">{time(accepted.hours)}</td>
                {count("released")}
                <td className="small">
                  <Losses
                    losses={group.losses.filter(({ stage }) => !["released", "used_in_training"].includes(stage))}
                    scope={scope}
                  />
                </td>
              </tr>
            );
          })}
        </tbody>
      </table>
      {!showsAll && groups.length > MOST_GROUPS && (
        <Button onClick={() => setShowsAll(true)}>Show all {number(groups.length)}</Button>
      )}
    </Card>
  );
}
