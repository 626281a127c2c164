import { ScanSearch } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { Link } from "wouter";
import { Badge, Status } from "../../components/Badge";
import { Loading } from "../../components/States";
import { plainText } from "../../lib/advice";
import { duration, episodeName, number, percent, words } from "../../lib/format";
import { captureLink } from "../../lib/links";
import { type Card, keyOf } from "./api";
import styles from "./Grid.module.css";
import { shortName } from "./names";
import type { Selecting } from "./selection";
import { Thumbnail } from "./Thumbnail";

type Props = { cards: Card[]; selection: Selecting; sort: string; isOld: boolean; onMore?: () => void };

export function Grid({ cards, selection, sort, isOld, onMore }: Props) {
  const end = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const observer = new IntersectionObserver(([entry]) => entry?.isIntersecting && onMore?.(), {
      rootMargin: "600px",
    });
    if (end.current) observer.observe(end.current);
    return () => observer.disconnect();
  }, [onMore]);
  return (
    <>
      <ul className={styles.grid} aria-label="Episodes" inert={isOld} data-is-selecting={selection.count > 0}>
        {cards.map((card) => (
          <EpisodeCard key={keyOf(card)} card={card} selection={selection} sort={sort} />
        ))}
      </ul>
      <div ref={end}>{onMore && <Loading />}</div>
    </>
  );
}

function EpisodeCard({ card, selection, sort }: { card: Card; selection: Selecting; sort: string }) {
  const [isPlaying, setIsPlaying] = useState(false);
  const name = shortName(card.capture, card.episode);
  const isSelected = selection.has(card);
  return (
    <li
      className={styles.card}
      data-status={card.status}
      data-is-selected={isSelected}
      onPointerEnter={() => setIsPlaying(true)}
      onPointerLeave={() => setIsPlaying(false)}
    >
      <Link
        href={captureLink(card.capture, card.episode, card.found_at_s)}
        draggable={false}
        onFocus={() => setIsPlaying(true)}
        onBlur={() => setIsPlaying(false)}
        onClickCapture={(event) => {
          // While some are selected, a click adds one, so that a near miss of the box does not lose them all.
          if (!selection.count || !event.detail || event.metaKey || event.ctrlKey) return;
          event.preventDefault();
          event.stopPropagation();
          selection.toggle(card, event.shiftKey);
        }}
      >
        <div className={styles.picture}>
          <Thumbnail card={card} isPlaying={isPlaying} />
          <span className={styles.status}>
            {card.status !== "ready" && (
              <Status value={statusOf(card)} title={card.why ? plainText(card.why) : undefined} />
            )}
            {card.status === "ready" && card.review === "approved" && <Status value="approved" />}
          </span>
          {card.length_s !== null && <span className={styles.length}>{duration(card.length_s)}</span>}
        </div>
        <div className={styles.about}>
          <div className={`truncate ${card.task ? styles.task : "muted"}`} title={card.task ?? undefined}>
            {card.task ?? (card.check ? `Failed the check “${words(card.check)}”` : "No task")}
          </div>
          <div className={styles.facts}>
            <span className={styles.name} title={episodeName(card.capture, card.episode)}>
              <bdi>{name}</bdi>
            </span>
            <Measures card={card} sort={sort} />
          </div>
        </div>
      </Link>
      <label className={styles.check}>
        <input
          type="checkbox"
          aria-label={`Select ${name}`}
          checked={isSelected}
          onChange={({ nativeEvent }) => selection.toggle(card, (nativeEvent as MouseEvent).shiftKey)}
        />
      </label>
      {card.status === "ready" && card.episode && (
        <Link
          className={styles.like}
          href={likeLink(card.episode)}
          title="More like this"
          aria-label={`More like ${name}`}
        >
          <ScanSearch />
        </Link>
      )}
    </li>
  );
}

/** A person's verdict says more than that the card is held or blocked. */
function statusOf({ status, verdict, review }: Card) {
  if (status === "held" && verdict === "reject") return "rejected";
  return status === "blocked" && (review === "rejected" || review === "needs_review") ? review : status;
}

/** Searches among what the filters show, in place of any other search or order. */
function likeLink(episode: string) {
  const params = new URLSearchParams(location.search);
  for (const name of ["see", "sort"]) params.delete(name);
  params.set("like", episode);
  return `/browse?${params}`;
}

function Measures({ card, sort }: { card: Card; sort: string }) {
  if (card.sorted_by !== null) return <Badge title={sort.replace("-", "")}>{number(card.sorted_by, 2)}</Badge>;
  return (
    <>
      {card.split && card.split !== "train" && <Badge tone="info">{card.split}</Badge>}
      {card.hands !== null && (
        <Badge title="The share of frames with a hand in view">hands {percent(card.hands)}</Badge>
      )}
      {card.score !== null && (
        <Badge
          tone={card.score_reason ? "warn" : "neutral"}
          title={`Its score. ${card.score_reason ?? "Nothing about it is unusual."}`}
        >
          {number(card.score, 2)}
        </Badge>
      )}
    </>
  );
}
