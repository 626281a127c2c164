import { LoaderCircle, type LucideIcon } from "lucide-react";
import type { ComponentProps } from "react";

type Props = ComponentProps<"button"> & {
  variant?: "primary" | "danger" | "quiet";
  icon?: LucideIcon;
  /** The name of a button that shows only its icon. */
  label?: string;
  shortcut?: string;
  compact?: boolean;
  busy?: boolean;
};

export function Button({
  variant,
  icon: Icon,
  label,
  shortcut,
  compact,
  busy,
  children,
  className,
  disabled,
  ...rest
}: Props) {
  const classes = ["button", variant, compact && "compact", !children && "icon-only", className]
    .filter(Boolean)
    .join(" ");
  return (
    <button
      type="button"
      className={classes}
      aria-label={label}
      title={label}
      aria-keyshortcuts={shortcut}
      disabled={disabled || busy}
      {...rest}
    >
      {busy ? <LoaderCircle className="spinner" /> : Icon && <Icon />}
      {children}
      {shortcut && children && (
        <span aria-hidden>
          <kbd>{shortcut}</kbd>
        </span>
      )}
    </button>
  );
}
