import { Inbox, SearchX } from "lucide-react";
import { useEffect } from "react";
import { Link } from "wouter";
import { Button } from "../../components/Button";
import { ErrorNotice } from "../../components/Notice";
import { Empty, Loading } from "../../components/States";
import { counted, duration } from "../../lib/format";
import { useKeys } from "../../lib/keys";
import { useTitle } from "../../lib/title";
import { ActionBar } from "./ActionBar";
import { type Summary, useCards } from "./api";
import styles from "./Browse.module.css";
import { Charts } from "./Charts";
import { Chips } from "./Chips";
import { Filters } from "./Filters";
import { Grid } from "./Grid";
import { LakeNotices, ViewNotices } from "./Notices";
import { useSelection } from "./selection";
import { SearchBox, SortBox } from "./Toolbar";
import { useView, type View } from "./view";

export function BrowseScreen() {
  useTitle("Browse");
  const view = useView();
  const { query, cards, total, summary } = useCards(view.query);
  const selection = useSelection(cards, total, view.filterQuery);
  useKeys({ Escape: selection.clear, a: query.isPlaceholderData ? undefined : selection.selectAll });
  const order = JSON.stringify({
    back: `/browse?${view.query}`,
    cards: cards.map(({ capture, episode }) => ({ capture, episode })),
  });
  useEffect(() => sessionStorage.setItem("browse.order", order), [order]);

  if (!summary) {
    const action = view.query ? (
      <Link className="button compact" href="/browse">
        Show everything
      </Link>
    ) : (
      <Button compact onClick={() => query.refetch()}>
        Try again
      </Button>
    );
    return query.error ? (
      <div className="page">
        <ErrorNotice error={query.error} action={action} />
      </div>
    ) : (
      <Loading />
    );
  }
  if (!summary.in_lake) return <EmptyLake />;
  return (
    <div className={styles.browse}>
      <Filters view={view} summary={summary} />
      <div className={styles.results}>
        <h1 className="visually-hidden">Browse</h1>
        <div className="row">
          <SearchBox view={view} />
          <SortBox view={view} summary={summary} />
        </div>
        <ErrorNotice error={query.error} />
        <LakeNotices />
        <ViewNotices view={view} summary={summary} />
        <Charts view={view} summary={summary} />
        <div className="row">
          <h2>{counted(total - summary.without_episodes, "episode")}</h2>
          <span className="muted">
            {summary.without_episodes > 0 && `and ${counted(summary.without_episodes, "capture")} with none · `}
            {total > 0 && duration(summary.length_s)}
          </span>
          <Chips view={view} summary={summary} />
          {total > selection.count && (
            <Button compact variant="quiet" disabled={query.isPlaceholderData} onClick={selection.selectAll}>
              Select all
            </Button>
          )}
        </div>
        {total ? (
          <Grid
            cards={cards}
            selection={selection}
            sort={view.one("sort")}
            isOld={query.isPlaceholderData}
            onMore={query.hasNextPage && !query.isFetching && !query.error ? query.fetchNextPage : undefined}
          />
        ) : (
          <NothingFits view={view} summary={summary} />
        )}
        <ActionBar selection={selection} />
      </div>
    </div>
  );
}

function EmptyLake() {
  return (
    <div className="page">
      <LakeNotices />
      <Empty
        icon={Inbox}
        title="No recordings yet"
        action={
          <Link className="button primary" href="/intake">
            Add recordings
          </Link>
        }
      >
        Bring in a robot dataset or head-camera videos. Each one is checked, and its episodes show here.
      </Empty>
    </div>
  );
}

function NothingFits({ view, summary }: { view: View; summary: Summary }) {
  if (summary.search?.to_embed) return null;
  const words = view.one("q");
  return (
    <Empty
      icon={SearchX}
      title="No episode fits"
      action={
        <div className="row">
          {words && (
            <Button variant="primary" onClick={() => view.change({ q: [], see: [words] })}>
              Search the pictures
            </Button>
          )}
          <Button onClick={view.clear}>Clear the filters</Button>
        </div>
      }
    >
      {words ? "No task, label, name or manifest has these words." : "Nothing passes all of these filters."}
    </Empty>
  );
}
