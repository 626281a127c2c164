import { ChevronDown, ChevronUp, UsersRound } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { Badge, Status } from "../../components/Badge";
import { Button } from "../../components/Button";
import { Message } from "../../components/Message";
import { ErrorNotice } from "../../components/Notice";
import { Loaded } from "../../components/States";
import { useApi } from "../../lib/api";
import { leaveButtonsUnfocused } from "../../lib/focus";
import { capitalised, episodeName } from "../../lib/format";
import { captureLink } from "../../lib/links";
import { Player } from "../../player/Player";
import type { Details } from "../../player/types";
import { usePlayer } from "../../player/usePlayer";
import { Tools } from "../../tools/Tools";
import type { OnDecided } from "../../tools/useDecisions";
import { GROUPS, type Item, SECTIONS, titleOf } from "./queue";
import styles from "./Review.module.css";

type Props = {
  item: Item;
  /** The other people who are at it. */
  others: string[];
  waits: boolean;
  failure: ReactNode;
  onDecided: OnDecided;
  move: (backwards: boolean) => void;
};

/** One item of the queue: its clips in the middle, and the tools beside them. */
export function ItemView(props: Props) {
  const { capture, episode, kind } = props.item;
  const query = useApi<Details>("/episode", { capture, episode, kind });
  if (query.data) return <Opened {...props} details={query.data} error={query.error} />;
  return (
    <section className={`${styles.item} ${styles.alone}`} aria-label="Item">
      <Heading {...props} />
      <Loaded query={query}>{() => null}</Loaded>
    </section>
  );
}

function Opened({ details, error, ...props }: Props & { details: Details; error: Error | null }) {
  const player = usePlayer(details);
  const { item, onDecided } = props;
  return (
    <>
      <section className={styles.item} aria-label="Item">
        <Heading {...props} details={details} error={error} />
        <Player player={player} details={details} />
        {item.episode && <p className="muted small">How it was chosen: {item.population}.</p>}
      </section>
      <div className={styles.tools}>
        <Tools details={details} player={player} first={SECTIONS[item.kind]} onDecided={onDecided} />
      </div>
    </>
  );
}

function Heading({
  item,
  details,
  others,
  waits,
  failure,
  move,
  error,
}: Props & { details?: Details; error?: Error | null }) {
  const episode = details?.episode;
  const reason = episode?.review.reason;
  return (
    <header className={styles.heading}>
      {/* biome-ignore lint/a11y/noStaticElementInteractions: it only keeps the focus where it was */}
      <div className={styles.title} onMouseDown={leaveButtonsUnfocused}>
        <h1 className="grow">{episode?.task ?? titleOf(item)}</h1>
        <Button
          compact
          variant="quiet"
          icon={ChevronUp}
          label="Previous item"
          shortcut="k"
          onClick={() => move(true)}
        />
        <Button compact variant="quiet" icon={ChevronDown} label="Next item" shortcut="j" onClick={() => move(false)} />
      </div>
      <p className="row small">
        <Link
          className={`truncate ${styles.name}`}
          href={captureLink(item.capture, item.episode)}
          title="Open its own page"
        >
          {episodeName(item.capture, item.episode)}
        </Link>
        {episode ? (
          <Status value={episode.review.verdict} title="Its review so far" />
        ) : (
          <Badge>{GROUPS[item.kind].one}</Badge>
        )}
        {episode && (
          <span className="muted">
            Outcome: {episode.outcome} · Bounds: {episode.bounds_from}
          </span>
        )}
        {!waits && <Badge title="It no longer waits for a review">Left the queue</Badge>}
        {others.length > 0 && (
          <Badge tone="info">
            <UsersRound /> {others.join(", ")} {others.length > 1 ? "are" : "is"} here too
          </Badge>
        )}
      </p>
      {reason && (
        <p className="muted small">
          <Message text={capitalised(reason.replace("it waits for `egodata review`: ", ""))} />.
        </p>
      )}
      {failure ?? <ErrorNotice error={error} />}
    </header>
  );
}
