import { ChevronDown, ChevronRight } from "lucide-react";
import { useMemo, useState } from "react";
import { Loaded } from "../components/States";
import { counted } from "../lib/format";
import { type Source, useContents } from "./contents";
import type { PlayerController } from "./controller";
import { leastHeight, type Plotted, PlotView, SERIES } from "./Plot";
import styles from "./Plots.module.css";
import { useView } from "./Track";
import type { Timeline } from "./types";

type Group = { key: string; title: string; about: string; is_main: boolean };
type Props = { player: PlayerController; source: Source; timeline: Timeline };

const MOST_IN_ROWS = 6;

/** Every signal of the take, in groups that open. A stream with no plot is named, with the reason. */
export function Signals(props: Props) {
  const signals = useContents<{ groups: Group[]; not_plotted: Record<string, string> }>(
    "/episode/signals",
    props.source,
  );
  return (
    <Loaded query={signals}>
      {({ groups, not_plotted }) => (
        <>
          {groups.map((group, n) => (
            <GroupView key={group.key} {...props} group={group} opensAtFirst={group.is_main || n === 0} />
          ))}
          {Object.keys(not_plotted).length > 0 && (
            <p className={styles.note}>
              Not plotted:{" "}
              {Object.entries(not_plotted)
                .map(([name, why]) => `${name}, as ${why}`)
                .join("; ")}
              .
            </p>
          )}
        </>
      )}
    </Loaded>
  );
}

/** A stretch around the view, on a coarse grid, so that small moves need no new request. */
function useStretch({ player, timeline }: Props) {
  const [first, end] = player.view.useValue();
  const size = 2 ** Math.ceil(Math.log2((end - first) / 2));
  const start = Math.floor(first / size) * size;
  return {
    start_s: player.seconds(Math.max(start, timeline.window[0])),
    end_s: player.seconds(Math.min(start + 3 * size, timeline.window[1])),
  };
}

function GroupView({ group, opensAtFirst, ...props }: Props & { group: Group; opensAtFirst: boolean }) {
  const [isOpen, setIsOpen] = useState(opensAtFirst);
  const [find, setFind] = useState("");
  const [enlarged, setEnlarged] = useState<string[]>([]);
  const query = useContents<Plotted>(
    "/episode/plots",
    props.source,
    { group: group.key, ...useStretch(props) },
    isOpen,
  );
  const [view, plots] = [useView(props.player), query.data?.plots ?? []];
  const found = plots.filter(({ name }) => name.toLowerCase().includes(find.trim().toLowerCase()));
  const names = [...new Set(plots.flatMap(({ lines }) => lines.map(({ name }) => name)))].filter(Boolean);
  const height = useMemo(
    () => (group.key === "joints" ? leastHeight(query.data?.plots ?? []) : 0),
    [group.key, query.data],
  );
  const isThinned = plots[0]?.lines[0]?.high;
  return (
    <section className={styles.group} aria-label={group.title}>
      <header>
        <button
          type="button"
          aria-expanded={isOpen}
          onMouseDown={(event) => event.preventDefault()}
          onClick={() => setIsOpen(!isOpen)}
        >
          {isOpen ? <ChevronDown /> : <ChevronRight />}
          <strong>{group.title}</strong>
          <span className="muted truncate">
            {group.about}
            {isOpen && isThinned && ". Lines show the least and greatest values: zoom in for each sample"}
          </span>
        </button>
        {isOpen &&
          names.map((name, n) => (
            <span key={name} className={styles.legend} style={{ color: SERIES[n % SERIES.length] }}>
              {name}
            </span>
          ))}
        {isOpen && plots.length > MOST_IN_ROWS && (
          <input
            type="search"
            aria-label={`Find a plot of ${group.title}`}
            placeholder={`Find in ${counted(plots.length, "plot")}`}
            value={find}
            onChange={({ target }) => setFind(target.value)}
          />
        )}
      </header>
      {isOpen && (
        <Loaded query={query}>
          {(data) => (
            <div className={styles.plots}>
              {found.map((plot) => {
                const key = `${plots.indexOf(plot)}`;
                const isLarge = enlarged.includes(key);
                const onResize = () =>
                  setEnlarged(isLarge ? enlarged.filter((each) => each !== key) : [...enlarged, key]);
                return (
                  <PlotView
                    key={key}
                    player={props.player}
                    {...{ data, plot, names, view, isLarge, onResize }}
                    height={isLarge ? 0 : height}
                    isRow={isLarge || found.length <= MOST_IN_ROWS}
                  />
                );
              })}
              {!found.length && <p className={styles.note}>No plot has that in its name.</p>}
            </div>
          )}
        </Loaded>
      )}
    </section>
  );
}
