import { Button } from "../components/Button";
import type { Action } from "./rows";
import styles from "./Tools.module.css";

export function ActionButtons({
  actions,
  disabled,
  compact,
}: {
  actions: Action[];
  disabled: boolean;
  compact?: boolean;
}) {
  return (
    <div className={`${styles.actions} ${compact ? "" : styles.wide}`}>
      {actions.map(({ key, label, run, variant }) => (
        <Button key={key ?? label} compact={compact} variant={variant} shortcut={key} disabled={disabled} onClick={run}>
          {label}
        </Button>
      ))}
    </div>
  );
}
