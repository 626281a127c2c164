// The address holds the whole view. Nothing else does.

import { useLocation } from "wouter";
import { useSearch } from "wouter/use-browser-location";

export type View = ReturnType<typeof useView>;

export function useView() {
  const [, navigate] = useLocation();
  const params = new URLSearchParams(useSearch());
  const change = (changes: Record<string, string[]>, replace = false) => {
    const next = new URLSearchParams(location.search);
    for (const [name, values] of Object.entries(changes)) {
      next.delete(name);
      for (const value of values) next.append(name, value);
    }
    navigate(next.size ? `/browse?${next}` : "/browse", { replace });
  };
  const filters = [...params].filter(([name]) => name !== "sort");
  return {
    query: params.toString(),
    filters,
    /** The same for every order of the same cards. */
    filterQuery: new URLSearchParams(filters).toString(),
    one: (name: string) => params.getAll(name).at(-1) ?? "",
    all: (name: string) => params.getAll(name),
    change,
    toggle(name: string, value: string) {
      const values = params.getAll(name);
      change({ [name]: values.includes(value) ? values.filter((other) => other !== value) : [...values, value] });
    },
    clear: () => change(Object.fromEntries(filters.map(([name]) => [name, []]))),
  };
}
