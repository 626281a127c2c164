import { ArchiveRestore, ArrowLeft, ChevronLeft, ChevronRight, Pencil, Sparkles, Trash2 } from "lucide-react";
import { useState } from "react";
import { Link, useLocation, useSearchParams } from "wouter";
import { Badge, Status } from "../../components/Badge";
import { Button } from "../../components/Button";
import { withQuery } from "../../lib/api";
import { duration, episodeName, number } from "../../lib/format";
import { useKeys } from "../../lib/keys";
import { browseLink, captureLink } from "../../lib/links";
import { useTitle } from "../../lib/title";
import { DropDialog, TaskDialog } from "./EditDialogs";
import styles from "./Episode.module.css";
import type { Capture, Episode } from "./types";

type Props = { capture: Capture; episode?: Episode };
type Card = { capture: string; episode: string | null };

/** The episodes before and after this one: in Browse's results if it was among them, or else in its take. */
function useNeighbours({ capture, episode }: Props) {
  const browsed: { back: string; cards: Card[] } = JSON.parse(sessionStorage.getItem("browse.order") ?? "null") ?? {
    back: "/browse",
    cards: [],
  };
  const isShown = (card: Card) => card.capture === capture.id && card.episode === (episode?.id ?? null);
  const own = capture.verdict?.episodes.map(({ id }) => ({ capture: capture.id, episode: id })) ?? [];
  const cards = browsed.cards.some(isShown) ? browsed.cards : own;
  const [place, tab, navigate] = [cards.findIndex(isShown), useSearchParams()[0].get("tab"), useLocation()[1]];
  const goTo = (card?: Card) =>
    card && place >= 0
      ? () => navigate(withQuery(captureLink(card.capture), { episode: card.episode, tab }))
      : undefined;
  return {
    back: browsed.back,
    place,
    count: cards.length,
    previous: goTo(cards[place - 1]),
    next: goTo(cards[place + 1]),
  };
}

export function Heading({ capture, episode }: Props) {
  const { back, place, count, previous, next } = useNeighbours({ capture, episode });
  const [open, setOpen] = useState<"task" | "drop" | "restore" | null>(null);
  const { id, verdict } = capture;
  const tab = useSearchParams()[0].get("tab");
  const shown = { capture: id, state: capture.state, episode: episode?.id };
  const statuses = (episode ? [episode] : (verdict?.episodes ?? [])).map(({ status }) => status);
  const isDropped = statuses.length ? statuses.every((status) => status === "dropped") : Boolean(verdict?.drop);
  const canReword = episode?.task !== undefined;
  useTitle(episodeName(id, episode?.id));
  useKeys({ j: next, k: previous });
  return (
    <header className={styles.heading}>
      <Link className="button quiet icon-only" href={back} aria-label="Back to Browse" title="Back to Browse">
        <ArrowLeft />
      </Link>
      <div className="grow">
        <div className={styles.title}>
          <h1 className="truncate" title={episode?.task ?? undefined}>
            {episode ? (episode.task ?? (canReword ? "No task" : episodeName(id, episode.id))) : id}
          </h1>
          {canReword && (
            <Button compact variant="quiet" icon={Pencil} label="Reword the task" onClick={() => setOpen("task")} />
          )}
          {verdict?.reason && <Status value="held" />}
          {(isDropped || episode?.status === "left_out") && <Status value={isDropped ? "dropped" : "left_out"} />}
          {verdict && verdict.blockers.length > 0 && <Status value="blocked" />}
          {episode?.trimmed_from && <Badge>trimmed</Badge>}
        </div>
        <p className="muted small truncate">
          {episode ? (
            <>
              {id} · episode {episodeName(id, episode.id).slice(id.length + 1)} ·{" "}
              {duration(episode.end_s - episode.start_s)} ·{" "}
              <Link href={withQuery(captureLink(id), { tab })}>Show the whole take</Link>
            </>
          ) : (
            `The whole take${verdict?.length_s ? ` · ${duration(verdict.length_s)}` : ""}`
          )}
        </p>
      </div>
      {episode?.status === "kept" && (
        <Link className="button" href={browseLink({ like: episode.id })}>
          <Sparkles /> More like this
        </Link>
      )}
      {verdict && (
        <Button
          icon={isDropped ? ArchiveRestore : Trash2}
          variant={isDropped ? "primary" : undefined}
          onClick={() => setOpen(isDropped ? "restore" : "drop")}
        >
          {isDropped ? "Restore" : "Drop"}
          {!episode && " the take"}
        </Button>
      )}
      {place >= 0 && count > 1 && (
        <nav className={styles.pager} aria-label="Episodes">
          <Button
            variant="quiet"
            icon={ChevronLeft}
            label="Previous episode"
            title="Previous episode (k)"
            shortcut="k"
            disabled={!previous}
            onClick={previous}
          />
          <span className="muted small">
            {number(place + 1)} of {number(count)}
          </span>
          <Button
            variant="quiet"
            icon={ChevronRight}
            label="Next episode"
            title="Next episode (j)"
            shortcut="j"
            disabled={!next}
            onClick={next}
          />
        </nav>
      )}
      {open === "task" && episode && <TaskDialog shown={shown} episode={episode} onClose={() => setOpen(null)} />}
      {(open === "drop" || open === "restore") && (
        <DropDialog shown={shown} action={open} onClose={() => setOpen(null)} />
      )}
    </header>
  );
}
