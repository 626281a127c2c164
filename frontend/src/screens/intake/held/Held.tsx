import { ChevronLeft, ChevronRight, CircleCheck, SearchX } from "lucide-react";
import { useEffect, useState } from "react";
import { Link, useSearchParams } from "wouter";
import { Button } from "../../../components/Button";
import { Message } from "../../../components/Message";
import { RightsDialog } from "../../../components/RightsDialog";
import { Empty, Loaded } from "../../../components/States";
import { useApi, withQuery } from "../../../lib/api";
import { number } from "../../../lib/format";
import { captureLink } from "../../../lib/links";
import styles from "./Held.module.css";
import { HeldCapture } from "./HeldCapture";
import { StepButtons } from "./StepButtons";
import { StepDialog } from "./StepDialog";
import type { Begun, Cause, Listing, Step } from "./types";

const SECTIONS = { held: "Fails a check", blocked: "Cannot be released yet", settled: "Needs nothing" };
const FOR_MANY: Step[] = ["keep", "amend", "pass", "grant", "waive", "repeat", "reject", "program", "run"];

/** The captures that cannot be released, by cause, each with its next steps. */
export function Held() {
  const [params, setParams] = useSearchParams();
  const [cause, capture, q, page] = ["cause", "capture", "q", "page"].map((key) => params.get(key));
  const listing = useApi<Listing>("/held", { cause, capture, q, page }, { keepsLast: true });
  const [begun, setBegun] = useState<Begun | null>(null);
  const shownCause = listing.isPlaceholderData || listing.isFetching ? undefined : listing.data?.cause?.id;
  useEffect(() => {
    // Otherwise a decision that changes the order of the groups would change which one is shown.
    if (shownCause && !cause && !capture && !q) setParams({ cause: shownCause }, { replace: true });
  }, [shownCause, cause, capture, q, setParams]);
  return (
    <Loaded query={listing}>
      {(data) => (
        <>
          {data.causes.length || q || capture ? (
            <div className={styles.layout}>
              <nav aria-label="Causes" className={styles.causes}>
                <input
                  type="search"
                  aria-label="Find a capture"
                  placeholder="Find a capture"
                  value={q ?? ""}
                  onChange={({ target }) => setParams(target.value ? { q: target.value } : {}, { replace: true })}
                />
                <Causes causes={data.causes} current={data.cause?.id} q={q} />
              </nav>
              <div className="stack" inert={listing.isPlaceholderData}>
                <Group listing={data} capture={capture ?? null} q={q ?? null} onBegin={setBegun} />
              </div>
            </div>
          ) : (
            <Empty icon={CircleCheck} title="Nothing is held" action={<Link href="/browse">Browse episodes</Link>}>
              A capture is listed here when a check holds it, or when rights, privacy or a review keep it out of
              releases.
            </Empty>
          )}
          {begun?.step === "grant" ? (
            <RightsDialog captures={Object.keys(begun.shown)} action="grant" onClose={() => setBegun(null)} />
          ) : (
            begun && <StepDialog {...begun} onClose={() => setBegun(null)} />
          )}
        </>
      )}
    </Loaded>
  );
}

function Causes({ causes, current, q }: { causes: Cause[]; current?: string; q?: string | null }) {
  return Object.entries(SECTIONS).map(([section, title]) => {
    const own = causes.filter((cause) => cause.section === section);
    return (
      own.length > 0 && (
        <div key={section}>
          <h3>{title}</h3>
          {own.map(({ id, title, count }) => (
            <Link key={id} href={withQuery("/held", { cause: id, q })} aria-current={id === current || undefined}>
              <span className="grow">{title}</span> <span className="muted small">{number(count)}</span>
            </Link>
          ))}
        </div>
      )
    );
  });
}

type GroupProps = { listing: Listing; capture: string | null; q: string | null; onBegin: (begun: Begun) => void };

function Group({ listing, capture, q, onBegin }: GroupProps) {
  const { cause, causes, items, shown, page, page_size } = listing;
  const [, setParams] = useSearchParams();
  const [first] = items;
  if (!first) return <NothingLeft {...{ capture, q }} next={causes.find(({ section }) => section !== "settled")} />;
  const count = Object.keys(shown).length;
  const common = FOR_MANY.filter((step) => items.every(({ steps }) => steps.includes(step)));
  // A no, and a doubt about one, is lifted only by a person who looks at that very capture.
  const forAll = common.filter((step) => step !== "grant" || cause?.id === "rights");
  const turnTo = (to: number) => {
    setParams({ cause: cause?.id ?? "", ...(q && { q }), page: String(to) });
    scrollTo(0, 0);
  };
  return (
    <>
      {cause && (
        <header className={styles.heading}>
          <h2>{cause.section === "held" ? `Fails the check “${cause.title}”` : cause.title}</h2>
          <p className="muted">
            <Message text={cause.about} />
          </p>
          {count > 1 && forAll.length > 0 && (
            <fieldset className={`row ${styles.all}`} aria-label="For the whole group">
              <strong>{count < cause.count ? `For the first ${number(count)}` : `For all ${number(count)}`}</strong>
              <StepButtons
                steps={forAll}
                item={first}
                isPrimary
                onBegin={(step) => onBegin({ step, item: first, shown })}
              />
            </fieldset>
          )}
        </header>
      )}
      {items.map((item) => (
        <HeldCapture
          key={`${item.capture} ${item.cause}`}
          item={item}
          cause={cause ? undefined : causes.find(({ id }) => id === item.cause)}
          isPrimary={item === first && (count <= 1 || !forAll.length)}
          onBegin={(step) => onBegin({ step, item, shown: { [item.capture]: item.state } })}
        />
      ))}
      {cause && cause.count > page_size && (
        <div className={`row ${styles.pages}`}>
          <Button icon={ChevronLeft} label="Previous page" disabled={!page} onClick={() => turnTo(page - 1)} />
          <span className="muted">
            {number(page * page_size + 1)} to {number(page * page_size + items.length)} of {number(cause.count)}
          </span>
          <Button
            icon={ChevronRight}
            label="Next page"
            disabled={(page + 1) * page_size >= cause.count}
            onClick={() => turnTo(page + 1)}
          />
        </div>
      )}
    </>
  );
}

function NothingLeft({ capture, q, next }: { capture: string | null; q: string | null; next?: Cause }) {
  if (capture) {
    const action = <Link href={captureLink(capture)}>Open {capture}</Link>;
    return <Empty icon={CircleCheck} title="Nothing holds this capture" action={action} />;
  }
  if (q && !next) return <Empty icon={SearchX} title="No capture that waits has that in its name" />;
  const action = (
    <Link className="button primary" href={next ? withQuery("/held", { cause: next.id, q }) : "/browse"}>
      {next ? `Next: ${next.title}` : "Browse episodes"}
    </Link>
  );
  return <Empty icon={CircleCheck} title={next ? "None is left here" : "Nothing is held"} action={action} />;
}
