import { CircleCheckBig, UsersRound } from "lucide-react";
import { useEffect, useState } from "react";
import { Link, useSearchParams } from "wouter";
import { useLocationProperty } from "wouter/use-browser-location";
import { Button } from "../../components/Button";
import { ErrorNotice } from "../../components/Notice";
import { Empty, Loading } from "../../components/States";
import { useApi } from "../../lib/api";
import { useKeys } from "../../lib/keys";
import { useTitle } from "../../lib/title";
import { currentToast, toast } from "../../lib/toasts";
import { outbox, takeBack } from "../../tools/outbox";
import type { OnDecided } from "../../tools/useDecisions";
import { ItemView } from "./ItemView";
import { KeysDialog } from "./KeysDialog";
import { QueueList } from "./QueueList";
import { GROUPS, type Group, keyOf, type Queue, type View } from "./queue";
import styles from "./Review.module.css";
import { REFRESH_MS, seat, useDealing, useLeaving } from "./useDealing";

const PAGE = 50;
const MOST_LISTED = 2000;

export function ReviewScreen() {
  useTitle("Review");
  useLeaving();
  const hash = useLocationProperty(() => location.hash).slice(1);
  const capture = new URLSearchParams(`id=${hash}`).get("id") || undefined;
  const kind = useSearchParams()[0].get("kind") ?? "";
  const group = !capture && Object.hasOwn(GROUPS, kind) ? (kind as Group) : undefined;
  const [done, setDone] = useState<ReadonlySet<string>>(new Set());
  return <Review key={`${capture} ${group}`} view={{ capture, group }} done={done} setDone={setDone} />;
}

type Props = {
  view: View;
  done: ReadonlySet<string>;
  setDone: (change: (done: ReadonlySet<string>) => Set<string>) => void;
};

function Review({ view, done, setDone }: Props) {
  const { item, open, deal, stayAt, presence } = useDealing(view);
  const [pages, setPages] = useState(1);
  const [showsKeys, setShowsKeys] = useState(false);
  const limit = Math.min(Math.max(pages, Math.ceil(((item?.position ?? 0) + 10) / PAGE)) * PAGE, MOST_LISTED);
  const queue = useApi<Queue>("/review/queue", { ...view, seat, limit }, { everyMs: REFRESH_MS, keepsLast: true });

  // It deals at the start, and again when something comes free for a reviewer who has nothing.
  const freeAt = !item && queue.data?.items.some(({ others }) => !others?.length) ? queue.dataUpdatedAt : 0;
  const [isNew, { mutate }] = [item === undefined, deal];
  useEffect(() => {
    if (isNew) mutate({});
  }, [isNew, mutate]);
  const retryAt = isNew ? 0 : freeAt;
  useEffect(() => {
    if (retryAt) mutate({});
  }, [retryAt, mutate]);

  const move = async (backwards: boolean) => {
    if (!item || deal.isPending) return;
    const next = await deal.mutateAsync({ start: item, backwards, wraps: false }).catch(() => item);
    if (!next) toast(`Nothing ${backwards ? "before" : "after"} this one is free.`);
  };
  const undoLast = () => {
    const action = currentToast.get()?.action;
    currentToast.set(null);
    action?.run();
  };
  const canUndo = currentToast.useValue()?.action?.label === "Undo";
  useKeys({
    z: canUndo ? undoLast : undefined,
    j: () => move(false),
    k: () => move(true),
    "?": () => setShowsKeys(true),
  });

  // It moves on only when the item is finished, and never past a disagreement.
  const onDecided: OnDecided = async (decision, saved, text) => {
    if (!item || saved.conflicts || saved.warning || !saved.ids.length || outbox.get().length) return;
    const isGraded = decision.action === "grade";
    if (item.kind === "episode" && !isGraded) return;
    if (!isGraded && (await stayAt(item).catch(() => null))?.waits !== false) return;
    setDone((before) => new Set([...before, keyOf(item)]));
    const undo = () =>
      takeBack(decision, saved.ids).then(
        () => {
          setDone((before) => new Set([...before].filter((key) => key !== keyOf(item))));
          open(item);
          toast("Taken back.");
        },
        (error: Error) => toast(error.message),
      );
    toast(text, { label: "Undo", run: undo });
    deal.mutate({ start: item, wraps: !view.capture });
  };

  const error = deal.error ?? (item ? null : queue.error);
  const failure = error && (
    <ErrorNotice
      error={error}
      action={
        <Button compact onClick={() => deal.mutate(deal.variables ?? {})}>
          Try again
        </Button>
      }
    />
  );
  return (
    <div className={styles.review}>
      <QueueList
        {...{ queue, view, item, open }}
        done={done.size}
        onMore={limit < MOST_LISTED ? () => setPages(limit / PAGE + 1) : undefined}
        onKeys={() => setShowsKeys(true)}
      />
      {item ? (
        <ItemView
          key={keyOf(item)}
          {...{ item, failure, onDecided, move }}
          others={presence?.others ?? []}
          waits={presence?.waits ?? true}
        />
      ) : (
        <div className={styles.alone}>
          {error ? failure : item === null && queue.data ? <Nothing queue={queue.data} view={view} /> : <Loading />}
        </div>
      )}
      {showsKeys && <KeysDialog onClose={() => setShowsKeys(false)} />}
    </div>
  );
}

function Nothing({ queue, view }: { queue: Queue; view: View }) {
  if (queue.total)
    return (
      <Empty icon={UsersRound} title="Other reviewers have the rest">
        You are dealt the next item that comes free. You can also open one of theirs from the list.
      </Empty>
    );
  const hasOthers = view.group && Object.values(queue.counts).some(Boolean);
  return (
    <Empty
      icon={CircleCheckBig}
      title={hasOthers ? "Nothing of this kind waits" : "Nothing waits for a review"}
      action={
        <div className="row">
          <Link className="button" href={hasOthers ? "/review" : "/browse"}>
            {hasOthers ? "Show the whole queue" : "Browse episodes"}
          </Link>
          {!hasOthers && (
            <Link className="button" href="/intake">
              Add recordings
            </Link>
          )}
        </div>
      }
    >
      New captures, proposed steps and episodes that someone sends from Browse will show here. Episodes and steps wait
      only where the right to annotate is granted.
    </Empty>
  );
}
