import { useState } from "react";
import { Button } from "../../components/Button";
import { Card } from "../../components/Card";
import { capitalised, counted, number, words } from "../../lib/format";
import { Bar, Count } from "./parts";
import styles from "./Report.module.css";
import type { Coverage } from "./types";

const MOST_VALUES = 6;

type Props = { coverage: Coverage; program: string };

export function CoverageCard({ coverage, program }: Props) {
  const { episodes, copies, not_compared, conditions } = coverage;
  const targeted = conditions.filter(({ target }) => target);
  const figure = { of: "coverage", program };
  return (
    <Card title="Coverage">
      <p className="muted">
        The conditions in{" "}
        <Count value={episodes} figure={figure}>
          {counted(episodes, "accepted episode")}
        </Count>
        {copies > 0 && (
          <>
            , not counting <Count value={copies} figure={{ of: "copies", program }} /> in near-duplicate captures
          </>
        )}
        . {not_compared > 0 && `${counted(not_compared, "capture")} could not be checked for duplicates. `}
        {!targeted.length && "The program sets no targets."}
      </p>
      {targeted.length > 0 && (
        <table className={styles.table}>
          <thead>
            <tr>
              <th>Condition</th>
              <td />
              <th className="number">Have</th>
              <th className="number">Target</th>
              <th className="number">Missing</th>
            </tr>
          </thead>
          <tbody>
            {targeted.map(({ key, value, count, target, missing }) => (
              <tr key={`${key}=${value}`}>
                <th scope="row">
                  <span className="muted">{words(key)}</span> {value ?? "(different values)"}
                </th>
                <td className={styles.barCell}>
                  <Bar part={count} whole={target} tone={missing ? "warn" : "good"} />
                </td>
                <td className="number">
                  <Count value={count} figure={{ ...figure, key, value, is_any_value: value === null || null }} />
                </td>
                <td className="number">{number(target)}</td>
                <td className="number">{number(missing)}</td>
              </tr>
            ))}
          </tbody>
        </table>
      )}
      <div className={styles.conditions}>
        {Object.keys(coverage.unstated).map((key) => (
          <Values key={key} name={key} coverage={coverage} program={program} />
        ))}
      </div>
    </Card>
  );
}

function Values({ name, coverage, program }: Props & { name: string }) {
  const [shown, setShown] = useState(MOST_VALUES);
  const values = coverage.conditions.filter(({ key, value, count }) => key === name && value !== null && count);
  const rows = [...values.slice(0, shown), { value: null, count: coverage.unstated[name] ?? 0 }];
  return (
    <div>
      <h3>{capitalised(words(name))}</h3>
      {rows
        .filter(({ count }) => count)
        .map(({ value, count }) => (
          <div key={JSON.stringify(value)} className={styles.value}>
            <span className={value === null ? "muted" : "truncate"} title={value ?? undefined}>
              {value ?? "Not stated"}
            </span>
            <Bar part={count} whole={coverage.episodes} tone={value === null ? "neutral" : "info"} />
            <span className="number">
              <Count value={count} figure={{ of: "coverage", program, key: name, value }} />
            </span>
          </div>
        ))}
      {values.length > shown && (
        <Button compact variant="quiet" onClick={() => setShown(shown + 100)}>
          {number(values.length - shown)} more
        </Button>
      )}
    </div>
  );
}
