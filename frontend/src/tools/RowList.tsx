import { useEffect, useRef } from "react";
import { ActionButtons } from "./ActionButtons";
import type { Row } from "./rows";
import styles from "./Tools.module.css";

type Props = { rows: Row[]; selected?: Row; isBusy: boolean; onSelect: (row: Row) => void };

/** A section's rows. The selected one is open, and stays in view. */
export function RowList({ rows, selected, isBusy, onSelect }: Props) {
  const open = useRef<HTMLLIElement>(null);
  const id = selected?.id;
  useEffect(() => {
    if (id) open.current?.scrollIntoView({ block: "nearest" });
  }, [id]);
  if (!rows.length) return null;
  return (
    <ol className={`plain-list ${styles.rows}`}>
      {rows.map((row) => (
        <li
          key={row.id}
          ref={row === selected ? open : undefined}
          aria-current={row === selected}
          aria-label={row.title}
        >
          <button type="button" className={styles.head} aria-expanded={row === selected} onClick={() => onSelect(row)}>
            <strong>{row.title}</strong>
            {row.aside}
            <span className={styles.facts}>{row.facts}</span>
          </button>
          {row === selected && (
            <div className={styles.body}>
              {row.body}
              {!row.hasControls && <ActionButtons actions={row.actions} disabled={isBusy} compact />}
            </div>
          )}
        </li>
      ))}
    </ol>
  );
}
