import { ArrowUpRight, Pencil } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { Status } from "../../components/Badge";
import { Button } from "../../components/Button";
import { Message } from "../../components/Message";
import { Notice } from "../../components/Notice";
import { withQuery } from "../../lib/api";
import { capitalised, counted, dateTime, duration, episodeName, number, percent } from "../../lib/format";
import { browseLink, captureLink, releaseLink } from "../../lib/links";
import { useSession } from "../../lib/session";
import { OutcomeDialog } from "./EditDialogs";
import styles from "./Episode.module.css";
import { Fact, Section } from "./parts";
import { Rights } from "./Rights";
import { ScoreSection } from "./ScoreSection";
import type { PanelProps } from "./SidePanel";
import { Trimming } from "./Trimming";
import type { Episode } from "./types";

const VERDICTS: Record<string, string> = {
  accept: "No check found a fault",
  repair: "Usable, with small faults masked",
  unverified: "A required check could not run",
  quarantine: "Waits for a person",
  repeat: "To be recorded again",
  reject: "Cannot be used",
};

export function Overview(props: PanelProps) {
  const { capture, verdict, episode, standing } = props;
  const { dagster_url } = useSession();
  const drop = episode ? episode.drop : verdict.drop;
  const causes = [verdict.reason, episode?.why, ...verdict.blockers.map(capitalised)].filter(
    (cause) => typeof cause === "string",
  );
  return (
    <div className={styles.sections}>
      {(drop || causes.length > 0) && (
        <div className={styles.section}>
          {drop && (
            <Notice tone="bad">
              <span>
                {drop.by} dropped it on {dateTime(drop.at)}: <q>{drop.why}</q>
              </span>
            </Notice>
          )}
          {causes.map((cause) => (
            <Notice key={cause} tone="warn">
              {cause}
            </Notice>
          ))}
          {(verdict.reason || verdict.blockers.length > 0) && (
            <Link className="button primary" href={withQuery("/held", { capture: capture.id })}>
              See the next steps
            </Link>
          )}
        </div>
      )}
      {episode?.outcome && <About {...props} episode={episode} />}
      {episode?.status === "kept" && <ScoreSection {...props} episode={episode} />}
      {(!episode || verdict.episodes.length > 1) && <Episodes {...props} />}
      <Section
        title="Capture"
        actions={
          dagster_url && (
            <a
              className="button quiet compact"
              href={withQuery(`${dagster_url}/assets/episodes`, { view: "partitions", partition: capture.id })}
              target="_blank"
              rel="noreferrer"
            >
              In Dagster <ArrowUpRight />
            </a>
          )
        }
      >
        <Fact name="Program">
          <Link href={browseLink({ program: verdict.program })}>{verdict.program}</Link>
        </Fact>
        <Fact name="Verdict">
          <Status value={verdict.disposition} /> <span className="muted small">{VERDICTS[verdict.disposition]}</span>
        </Fact>
        <Fact name="Privacy">
          {verdict.privacy === "not_asked" ? (
            <span className="muted">Its program looks for nothing to hide</span>
          ) : (
            <Status value={verdict.privacy} />
          )}
        </Fact>
        {standing.data && (
          <Fact name="Releases">
            {standing.data.releases.map(({ name, state }) => (
              <span key={name}>
                <Link href={releaseLink(name)}>{name}</Link> <Status value={state} />
              </span>
            ))}
            {!standing.data.releases.length && <span className="muted">None yet</span>}
          </Fact>
        )}
      </Section>
      <Rights capture={capture.id} rights={verdict.rights} />
    </div>
  );
}

function About(props: PanelProps & { episode: Episode }) {
  const { capture, episode } = props;
  const [isOpen, setIsOpen] = useState(false);
  const shown = { capture: capture.id, state: capture.state, episode: episode.id };
  const { outcome = "unknown", review, later_tasks = [], trimmed_from } = episode;
  return (
    <Section title="Episode">
      {later_tasks.length > 0 && <Fact name="Later tasks">{later_tasks.join("; ")}</Fact>}
      <Fact name="Outcome">
        <Status value={outcome} />
        <Button compact variant="quiet" icon={Pencil} label="Set the outcome" onClick={() => setIsOpen(true)} />
      </Fact>
      <Fact name="Review">
        {!review || review.verdict === "unverified" ? (
          <span className="muted">Not graded</span>
        ) : (
          <Status value={review.verdict} />
        )}
        {review?.reason && <Message text={review.reason} />}
      </Fact>
      {typeof episode.hands === "number" && <Fact name="Hands">In view in {percent(episode.hands)} of it</Fact>}
      <Fact name="Bounds">
        <span>
          {number(episode.start_s, 2)} to {number(episode.end_s, 2)} s{" "}
          <span className="muted">
            · {counted(episode.steps ?? 0, "frame")}
            {trimmed_from && `, trimmed from ${duration(trimmed_from.end_s - trimmed_from.start_s)}`}
          </span>
        </span>
      </Fact>
      <Trimming {...props} shown={shown} />
      {isOpen && <OutcomeDialog shown={shown} episode={episode} onClose={() => setIsOpen(false)} />}
    </Section>
  );
}

function centreInList(item: HTMLElement | null) {
  item?.parentElement?.scrollTo({ top: item.offsetTop - (item.parentElement.clientHeight - item.clientHeight) / 2 });
}

function Episodes({ capture, verdict, episode, standing }: PanelProps) {
  return (
    <Section
      title={verdict.episodes.length ? `${counted(verdict.episodes.length, "episode")} in this take` : "No episodes"}
    >
      {!verdict.episodes.length && (
        <p className="muted">{verdict.reason ? "A held capture has none until it passes." : "None was cut."}</p>
      )}
      <ul className={`plain-list ${styles.episodes}`}>
        {verdict.episodes.map((each) => {
          const score = standing.data?.scores[each.id]?.score;
          return (
            <li key={each.id} ref={each.id === episode?.id ? centreInList : undefined}>
              <Link href={captureLink(capture.id, each.id)} aria-current={each.id === episode?.id}>
                <span className="muted truncate">{episodeName(capture.id, each.id).slice(capture.id.length + 1)}</span>
                <span className="truncate grow">{each.task ?? (each.why ? "" : "No task")}</span>
                <span className="muted">
                  {duration(each.end_s - each.start_s)}
                  {typeof score === "number" && ` · ${number(score, 2)}`}
                </span>
                {each.outcome !== "unknown" || each.status !== "kept" ? (
                  <Status value={each.status === "kept" ? (each.outcome ?? "") : each.status} />
                ) : null}
              </Link>
            </li>
          );
        })}
      </ul>
    </Section>
  );
}
