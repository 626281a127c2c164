import { type ReactNode, useState } from "react";
import { number } from "../../lib/format";
import type { Summary } from "./api";
import styles from "./Charts.module.css";
import { AllValues } from "./Filters";
import { Histogram } from "./Histogram";
import { valueTitle } from "./names";
import type { View } from "./view";

const TASKS_SHOWN = 3;

export function Charts({ view, summary }: { view: View; summary: Summary }) {
  const { length, score } = summary.histograms;
  if (!length.length && !score.length) return null;
  return (
    <div className={styles.charts}>
      <Chart title="Length">{length.length > 0 && <Histogram name="length" bins={length} view={view} />}</Chart>
      {score.length > 0 && (
        <Chart title="Score" aside="higher is better for training">
          <Histogram name="score" bins={score} view={view} />
        </Chart>
      )}
      <Tasks view={view} summary={summary} />
    </div>
  );
}

function Chart({ title, aside, children }: { title: string; aside?: ReactNode; children: ReactNode }) {
  return (
    <section className={styles.chart} aria-label={`${title} chart`}>
      <header>
        <h3>{title}</h3>
        <span className="muted small truncate">{aside}</span>
      </header>
      {children}
    </section>
  );
}

function Tasks({ view, summary }: { view: View; summary: Summary }) {
  const [showsAll, setShowsAll] = useState(false);
  const { values = [], more = 0 } = summary.facets.task ?? {};
  const most = Math.max(...values.map(({ count }) => count), 1);
  const all = values.length + more > TASKS_SHOWN && (
    <button type="button" className={styles.all} onClick={() => setShowsAll(true)}>
      All {number(values.length + more)}
    </button>
  );
  return (
    <Chart title="Task" aside={all}>
      <div className={styles.tasks}>
        {values.slice(0, TASKS_SHOWN).map(({ value, count }) => (
          <button
            key={value}
            type="button"
            title={value}
            aria-pressed={view.all("task").includes(value)}
            onClick={() => view.toggle("task", value)}
          >
            <i style={{ width: `${(count / most) * 100}%` }} />
            <span className="grow truncate">{valueTitle("task", value)}</span>{" "}
            <span className="number">{number(count)}</span>
          </button>
        ))}
      </div>
      {showsAll && <AllValues name="task" view={view} onClose={() => setShowsAll(false)} />}
    </Chart>
  );
}
