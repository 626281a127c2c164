import { type ReactNode, useEffect, useId, useRef } from "react";
import { Button } from "./Button";
import { ErrorNotice } from "./Notice";

type Props = {
  title: string;
  onClose: () => void;
  /** The main button's text. Without it, the dialog only informs. */
  confirm?: string;
  onConfirm?: () => void;
  danger?: boolean;
  disabled?: boolean;
  busy?: boolean;
  error?: Error | null;
  wide?: boolean;
  children: ReactNode;
};

/** A modal form, open for as long as it is mounted. Its error stays beside its buttons, where it cannot scroll away. */
export function Dialog({ title, onClose, confirm, onConfirm, danger, disabled, busy, error, wide, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useEffect(() => {
    const opener = document.activeElement;
    dialog.current?.showModal();
    return () => {
      if (opener instanceof HTMLElement) opener.focus({ preventScroll: true });
    };
  }, []);
  return (
    <dialog ref={dialog} className={`dialog ${wide ? "wide" : ""}`} aria-labelledby={titleId} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          event.stopPropagation();
          if (!disabled && !busy) onConfirm?.();
        }}
      >
        <header>
          <h2 id={titleId}>{title}</h2>
        </header>
        <div className="stack">{children}</div>
        <footer>
          <ErrorNotice error={error} />
          <div className="row">
            <Button onClick={onClose}>{confirm ? "Cancel" : "Close"}</Button>
            {confirm && (
              <Button type="submit" variant={danger ? "danger" : "primary"} disabled={disabled} busy={busy}>
                {confirm}
              </Button>
            )}
          </div>
        </footer>
      </form>
    </dialog>
  );
}
