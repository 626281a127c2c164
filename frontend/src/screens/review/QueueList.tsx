import type { UseQueryResult } from "@tanstack/react-query";
import { Keyboard } from "lucide-react";
import { useEffect, useRef } from "react";
import { Link, useLocation } from "wouter";
import { Badge, Status } from "../../components/Badge";
import { Button } from "../../components/Button";
import { Frame } from "../../components/Frame";
import { Meter } from "../../components/Meter";
import { Notice } from "../../components/Notice";
import { Loaded } from "../../components/States";
import { withQuery } from "../../lib/api";
import { leaveButtonsUnfocused } from "../../lib/focus";
import { episodeName, number } from "../../lib/format";
import { draftOf, drafts, isUnsaved } from "../../tools/drafts";
import { GROUPS, type Group, type Item, keyOf, type Queue, titleOf, type View } from "./queue";
import styles from "./Review.module.css";

type Props = {
  queue: UseQueryResult<Queue>;
  view: View;
  item?: Item | null;
  /** How many items this reviewer has finished on this page. */
  done: number;
  open: (item: Item) => void;
  onMore?: () => void;
  onKeys: () => void;
};

/** What waits, with its filters and the reviewer's progress. */
export function QueueList({ queue, view, item, done, open, onMore, onKeys }: Props) {
  const { data } = queue;
  const where = Object.entries(data?.where ?? {}).map((pair) => pair.join(" = "));
  const title = view.capture ? "One capture" : data ? `${number(data.total)} to review` : "Review";
  const all = data ? data.total + (where.length ? 0 : done) : 0;
  return (
    <nav className={styles.queue} aria-label="Queue" onMouseDown={leaveButtonsUnfocused}>
      <header>
        <div className="row">
          <h2 className="grow">{title}</h2>
          <Button compact variant="quiet" icon={Keyboard} label="Keys" shortcut="?" onClick={onKeys} />
        </div>
        {view.capture ? (
          <p className="muted small">
            All of it, whether it waits or not. <Link href="/review">Whole queue</Link>
          </p>
        ) : (
          data && (
            <>
              <Meter label="Your progress" share={all ? Math.min(done / all, 1) : 1} />
              <p className="muted small">
                You have done {number(done)}.
                {data.reviewers.length > 0 && ` Also reviewing: ${data.reviewers.join(", ")}.`}
                {where.length > 0 && ` Only ${where.join(" and ")}.`}
              </p>
              <Filters counts={data.counts} group={view.group} />
            </>
          )
        )}
      </header>
      <div className={styles.entries}>
        {data?.program_faults.map((fault) => (
          <Notice key={fault} tone="warn">
            {`A program cannot be read, so its items are left out until it is mended. ${fault}`}
          </Notice>
        ))}
        <Loaded query={queue}>
          {({ items, total }) => (
            <>
              <ol className="plain-list">
                {items.map((each, position) => (
                  <Entry
                    key={keyOf(each)}
                    item={each}
                    isCurrent={keyOf(each) === (item && keyOf(item))}
                    onClick={() => open({ ...each, position })}
                  />
                ))}
              </ol>
              {items.length < total && onMore && (
                <Button variant="quiet" busy={queue.isPlaceholderData} onClick={onMore}>
                  Show more
                </Button>
              )}
            </>
          )}
        </Loaded>
      </div>
    </nav>
  );
}

function Filters({ counts, group }: { counts: Queue["counts"]; group?: Group }) {
  const [, navigate] = useLocation();
  const kinds = (Object.keys(GROUPS) as Group[]).filter((kind) => counts[kind] || kind === group);
  if (kinds.length < 2 && !group) return null;
  return (
    <fieldset className={styles.filters} aria-label="Kind">
      {[undefined, ...kinds].map((kind) => (
        <Button
          key={kind ?? "all"}
          compact
          title={kind && GROUPS[kind].about}
          aria-pressed={kind === group}
          onClick={() => navigate(withQuery("/review", { kind }))}
        >
          {kind ? GROUPS[kind].many : "All"}
          {kind && <span className="muted">{number(counts[kind])}</span>}
        </Button>
      ))}
    </fieldset>
  );
}

function Entry({ item, isCurrent, onClick }: { item: Item; isCurrent: boolean; onClick: () => void }) {
  const element = useRef<HTMLLIElement>(null);
  useEffect(() => {
    if (isCurrent) element.current?.scrollIntoView({ block: "nearest" });
  }, [isCurrent]);
  const { one, icon: Icon } = GROUPS[item.group];
  const name = episodeName(item.capture, item.episode);
  const isJudged = item.kind === "episode" && item.status !== "unverified";
  const hasDraft = isUnsaved(draftOf(keyOf(item), drafts.useValue()));
  return (
    <li ref={element}>
      <button type="button" className={styles.entry} aria-current={isCurrent} title={name} onClick={onClick}>
        <span className={styles.thumbnail}>
          <Frame capture={item.capture} at_s={item.at_s} width={160} alt="" />
        </span>
        <span className={styles.about}>
          <strong className="truncate">{titleOf(item)}</strong>
          <span className={`muted ${styles.id}`}>
            <bdi>{name}</bdi>
          </span>
          <span className={styles.tags}>
            <span className={styles[item.group]}>
              <Icon /> {one}
            </span>
            {isJudged && item.status && <Status value={item.status} />}
            {hasDraft && <Badge tone="warn">unsaved</Badge>}
            {item.others?.map((other) => (
              <Badge key={other} tone="info" title={`${other} is at this item`}>
                {other}
              </Badge>
            ))}
          </span>
        </span>
      </button>
    </li>
  );
}
