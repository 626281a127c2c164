import { X } from "lucide-react";
import { Button } from "../../components/Button";
import type { Summary } from "./api";
import styles from "./Browse.module.css";
import { filterTitle, valueTitle } from "./names";
import type { View } from "./view";

/** The filters in force, each of which a click removes. */
export function Chips({ view, summary }: { view: View; summary: Summary }) {
  return (
    <div className={`row ${styles.chips}`}>
      {view.filters.map(([name, value], index) => {
        const title = summary.titles[name] ?? valueTitle(name, value);
        return (
          <button
            key={index}
            type="button"
            className={styles.chip}
            aria-label={`Remove the filter ${filterTitle(name)}: ${title}`}
            title={title}
            onClick={() => view.toggle(name, value)}
          >
            <span className="truncate">
              {filterTitle(name)}: <b>{title}</b>
            </span>
            <X />
          </button>
        );
      })}
      {view.filters.length > 1 && (
        <Button compact variant="quiet" onClick={view.clear}>
          Clear
        </Button>
      )}
    </div>
  );
}
