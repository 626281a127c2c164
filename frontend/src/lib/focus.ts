import type { MouseEvent } from "react";

/** An `onMouseDown` by which a clicked button does not keep the focus, so that Space still plays and Enter still saves. */
export function leaveButtonsUnfocused(event: MouseEvent) {
  if (!(event.target instanceof Element) || !event.target.closest("button") || event.target.closest("dialog")) return;
  event.preventDefault();
  if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
}
