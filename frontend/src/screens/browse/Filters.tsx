import { useState } from "react";
import { Dialog } from "../../components/Dialog";
import { Loaded } from "../../components/States";
import { useApi } from "../../lib/api";
import { number } from "../../lib/format";
import type { Counts, Summary } from "./api";
import styles from "./Filters.module.css";
import { Histogram } from "./Histogram";
import { EXPLANATIONS, filterTitle, KEY, valueTitle } from "./names";
import type { View } from "./view";

const ORDER = [
  "status",
  "program",
  "source",
  "task",
  "verdict",
  "check",
  "split",
  "contributor",
  "review",
  "outcome",
  "privacy",
];
const ALWAYS_SHOWN = ["status", "program"];

export function Filters({ view, summary }: { view: View; summary: Summary }) {
  const [added, setAdded] = useState<string[]>([]);
  const keys = [...new Set([...added, ...Object.keys(summary.facets).filter((name) => name.startsWith(KEY))])];
  const saysSomething = (name: string) =>
    ALWAYS_SHOWN.includes(name) || view.all(name).length > 0 || summary.facets[name]?.values.some(({ value }) => value);
  const others = summary.keys.filter((key) => !keys.includes(KEY + key));
  return (
    <aside className={styles.filters} aria-label="Filters">
      {ORDER.filter(saysSomething).map((name) => (
        <Facet
          key={name}
          name={name}
          view={view}
          counts={summary.facets[name]}
          about={name === "split" ? `in ${summary.splits_from.join(", ")}` : undefined}
        />
      ))}
      {summary.histograms.hands.length > 0 && (
        <fieldset className={styles.facet}>
          <legend>{filterTitle("hands")}</legend>
          <Histogram name="hands" bins={summary.histograms.hands} view={view} />
        </fieldset>
      )}
      {keys.map((name) => (
        <KeyFacet key={name} name={name} view={view} counts={summary.facets[name]} />
      ))}
      {others.length > 0 && (
        <select
          aria-label="Filter by a manifest key"
          value=""
          onChange={({ target }) => setAdded([...keys, KEY + target.value])}
        >
          <option value="">Filter by another key…</option>
          {others.map((key) => (
            <option key={key} value={key}>
              {key}
            </option>
          ))}
        </select>
      )}
    </aside>
  );
}

type Props = { name: string; view: View; counts?: Counts; about?: string };

/** A key that filters nothing yet is not in the address, so its counts are asked for by themselves. */
function KeyFacet({ name, view, counts }: Props) {
  const own = useApi<Counts>(
    "/browse/values",
    { view: view.query, name, most: 6 },
    { enabled: !counts, keepsLast: true },
  );
  return <Facet name={name} view={view} counts={counts ?? own.data} />;
}

function Facet({ name, view, counts, about }: Props) {
  const [showsAll, setShowsAll] = useState(false);
  return (
    <fieldset className={styles.facet}>
      <legend className="truncate" title={about}>
        {filterTitle(name)} {about && <span>{about}</span>}
      </legend>
      <Options name={name} view={view} counts={counts} />
      {Boolean(counts?.more) && (
        <button type="button" className={styles.more} onClick={() => setShowsAll(true)}>
          {number(counts?.more)} more…
        </button>
      )}
      {showsAll && <AllValues name={name} view={view} onClose={() => setShowsAll(false)} />}
    </fieldset>
  );
}

function Options({ name, view, counts }: Props) {
  const shown = counts?.values.filter(({ value }) => value || name !== "check");
  return shown?.map(({ value, count }) => (
    <label key={value} className={styles.option} title={EXPLANATIONS[`${name} ${value}`] ?? valueTitle(name, value)}>
      <input type="checkbox" checked={view.all(name).includes(value)} onChange={() => view.toggle(name, value)} />
      <span className={`grow truncate ${value ? "" : "muted"}`}>{valueTitle(name, value)}</span>{" "}
      <span className="muted small number">{number(count)}</span>
    </label>
  ));
}

export function AllValues({ name, view, onClose }: Props & { onClose: () => void }) {
  const [find, setFind] = useState("");
  const found = useApi<Counts>("/browse/values", { view: view.query, name, find }, { keepsLast: true });
  return (
    <Dialog title={filterTitle(name)} onClose={onClose}>
      <input
        type="search"
        aria-label="Find a value"
        placeholder="Find a value"
        value={find}
        onChange={(event) => setFind(event.target.value)}
      />
      <Loaded query={found}>
        {(counts) => (
          <div className={styles.all}>
            <Options name={name} view={view} counts={counts} />
            {counts.more > 0 && <p className="muted">And {number(counts.more)} more. Type to find them.</p>}
            {!counts.values.length && <p className="muted">No value has that text.</p>}
          </div>
        )}
      </Loaded>
    </Dialog>
  );
}
