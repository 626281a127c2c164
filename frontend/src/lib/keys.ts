import { useEffect, useEffectEvent } from "react";

export type Keys = Record<string, ((event: KeyboardEvent) => void) | undefined>;

const REPEATS = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", "j", "k"];

/** Whether the focused element has its own use for the key, as a button has for Enter. */
function belongsToTarget({ target, key }: KeyboardEvent): boolean {
  if (!(target instanceof Element)) return false;
  if (target.closest("input:not([type=checkbox]), textarea, select")) return true;
  if (key.startsWith("Arrow")) return target.closest("[role=slider]") !== null;
  return ["Enter", " "].includes(key) && target.closest("button, a, summary, input") !== null;
}

/** Binds shortcuts by `event.key`. Only those that move repeat, so that a held key decides nothing twice. */
export function useKeys(keys: Keys) {
  const onKeyDown = useEffectEvent((event: KeyboardEvent) => {
    const isBrowsers = event.metaKey || (event.ctrlKey && !event.altKey); // AltGr is both, and types [ and ]
    const act = Object.hasOwn(keys, event.key) ? keys[event.key] : undefined;
    if (
      !act ||
      isBrowsers ||
      event.defaultPrevented ||
      belongsToTarget(event) ||
      document.querySelector("dialog[open]")
    )
      return;
    event.preventDefault();
    if (!event.repeat || REPEATS.includes(event.key)) act(event);
  });
  useEffect(() => {
    const listener = (event: KeyboardEvent) => onKeyDown(event);
    addEventListener("keydown", listener);
    return () => removeEventListener("keydown", listener);
  }, []);
}
