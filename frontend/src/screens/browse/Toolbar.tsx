import { Search } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { Button } from "../../components/Button";
import { capitalised, words } from "../../lib/format";
import { useKeys } from "../../lib/keys";
import type { Summary } from "./api";
import styles from "./Browse.module.css";
import type { View } from "./view";

const TYPING_PAUSE_MS = 200;

/** Words are searched as they are typed. Pictures take a model, so they wait for Enter. */
export function SearchBox({ view }: { view: View }) {
  const searched = view.one("see") || view.one("q");
  const [draft, setDraft] = useState<string | null>(null);
  const [wantsPictures, setWantsPictures] = useState(false);
  const inPictures = searched ? Boolean(view.one("see")) : wantsPictures;
  const input = useRef<HTMLInputElement>(null);
  const timer = useRef(0);
  useKeys({ "/": () => input.current?.focus() });
  useEffect(() => () => clearTimeout(timer.current), []);

  function search(text: string, pictures: boolean) {
    clearTimeout(timer.current);
    const given = text.trim() ? [text] : [];
    view.change(
      pictures ? { see: given, q: [], like: [], sort: [] } : { q: given, see: [] },
      Boolean(searched) && !pictures,
    );
    setWantsPictures(pictures);
    setDraft(null);
  }

  function type(text: string) {
    setDraft(text);
    clearTimeout(timer.current);
    if (!inPictures || !text) timer.current = setTimeout(() => search(text, inPictures), TYPING_PAUSE_MS);
  }

  const text = draft ?? searched;
  return (
    <search className={styles.search}>
      <Search />
      <input
        ref={input}
        type="search"
        aria-label="Search"
        placeholder={
          inPictures ? "Describe what is seen, then press Enter" : "Search tasks, labels, names and manifests"
        }
        value={text}
        onChange={(event) => type(event.target.value)}
        onKeyDown={(event) => event.key === "Enter" && search(text, inPictures)}
      />
      <fieldset aria-label="Search in">
        <Button compact aria-pressed={!inPictures} onClick={() => search(text, false)}>
          Words
        </Button>
        <Button compact aria-pressed={inPictures} onClick={() => search(text, true)}>
          Pictures
        </Button>
      </fieldset>
    </search>
  );
}

export function SortBox({ view, summary }: { view: View; summary: Summary }) {
  const { score, hands } = summary.histograms;
  const sort = view.one("sort");
  const plain: [string, string, boolean?][] = [
    ["", summary.search ? "Best match first" : "Newest first"],
    ["arrived", "Oldest first"],
    ["score", "Worst score first", !score.length],
    ["-score", "Best score first", !score.length],
    ["length", "Shortest first"],
    ["-length", "Longest first"],
    ["hands", "Fewest hands in view", !hands.length],
    ["-hands", "Most hands in view", !hands.length],
    ["task", "By task"],
    ["name", "By name"],
  ];
  return (
    <select
      className={styles.sort}
      aria-label="Sort"
      value={sort}
      onChange={({ target }) => view.change({ sort: target.value ? [target.value] : [] })}
    >
      {plain
        .filter(([value, , isUnmeasured]) => !isUnmeasured || value === sort)
        .map(([value, title]) => (
          <option key={value} value={value}>
            {title}
          </option>
        ))}
      {Object.entries(summary.measures).map(([name, about]) => (
        <optgroup key={name} label={about}>
          <option value={`-${name}`}>{capitalised(words(name))}, highest</option>
          <option value={name}>{capitalised(words(name))}, lowest</option>
        </optgroup>
      ))}
    </select>
  );
}
