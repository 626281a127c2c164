import { useEffect, useLayoutEffect } from "react";

const scrolledTo = new Map<string, number>();
const address = () => location.pathname + location.search;

/** Opens a screen at its top, or where the person left it, whether they come back by a link or by Back. */
export function useScrollMemory(path: string) {
  useEffect(() => {
    const remember = () => scrolledTo.set(address(), scrollY);
    addEventListener("scroll", remember, { passive: true });
    return () => removeEventListener("scroll", remember);
  }, []);
  useLayoutEffect(() => {
    if (path) scrollTo(0, scrolledTo.get(address()) ?? 0);
  }, [path]);
}
