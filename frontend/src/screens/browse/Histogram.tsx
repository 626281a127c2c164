import type { MouseEvent } from "react";
import { counted } from "../../lib/format";
import type { Bin, RangeName } from "./api";
import styles from "./Charts.module.css";
import { filterTitle, MEASURED, valueTitle } from "./names";
import type { View } from "./view";

function edgesOf(range: string): [number, number] {
  const [low, high] = range.split("..");
  return [low ? Number(low) : -Infinity, high ? Number(high) : Infinity];
}

/** A click filters to a bar. A second one on another bar widens the filter to it, and one inside it clears it. */
export function Histogram({ name, bins, view }: { name: RangeName; bins: Bin[]; view: View }) {
  const chosen = view.all(name).filter(Boolean).map(edgesOf);
  const isChosen = (bin: Bin) => chosen.some(([low, high]) => bin.low < high && edgesOf(bin.range)[1] > low);
  const most = Math.max(...bins.map(({ count }) => count));

  function choose(bin: Bin, { shiftKey }: MouseEvent) {
    if (isChosen(bin) && !shiftKey) return view.change({ [name]: [] });
    const edges = [...chosen, edgesOf(bin.range)].flat();
    const written = [Math.min(...edges), Math.max(...edges)].map((edge) => (Number.isFinite(edge) ? edge : ""));
    view.change({ [name]: [written.join("..")] });
  }

  return (
    <div className={styles.histogram}>
      <div className={styles.bars} data-is-filtered={chosen.length > 0}>
        {bins.map((bin) => {
          const title = `${filterTitle(name)} ${valueTitle(name, bin.range)}: ${counted(bin.count, "episode")}`;
          return (
            <button
              key={bin.range}
              type="button"
              title={title}
              aria-label={title}
              aria-pressed={isChosen(bin)}
              disabled={!bin.count}
              onClick={(event) => choose(bin, event)}
            >
              <span style={{ height: bin.count ? `max(${(bin.count / most) * 100}%, 3px)` : 0 }} />
            </button>
          );
        })}
      </div>
      <div className={styles.axis}>
        <span>{MEASURED[name](bins[0]?.low ?? 0)}</span>
        <span>{MEASURED[name](bins.at(-1)?.high ?? 0)}</span>
      </div>
    </div>
  );
}
