import { Link } from "wouter";
import { Badge, Status } from "../../../components/Badge";
import { Frame, NoPicture } from "../../../components/Frame";
import { Message } from "../../../components/Message";
import { capitalised, dateTime, number } from "../../../lib/format";
import { captureLink } from "../../../lib/links";
import styles from "./Held.module.css";
import { StepButtons } from "./StepButtons";
import type { Cause, Finding, Item, Span, Step } from "./types";

const MOST_FINDINGS = 4;

type Props = { item: Item; cause?: Cause; isPrimary: boolean; onBegin: (step: Step) => void };

/** One capture that waits: what was found, the frames there, and what can be done. */
export function HeldCapture({ item, cause, isPrimary, onBegin }: Props) {
  const { capture, findings, program_file: file } = item;
  const advice = [...new Set(findings.flatMap((finding) => finding.advice ?? []))];
  const steps: Step[] = item.stale ? [...new Set<Step>(["run", ...item.steps])] : item.steps;
  return (
    <article className={`card ${styles.capture}`} aria-label={capture}>
      <Frames item={item} />
      <div className={styles.text}>
        <header className="row">
          <h3>
            <Link href={captureLink(capture, null, findings[0]?.stretches[0]?.[0])}>{capture}</Link>
          </h3>
          {item.verdict && <Status value={item.verdict} />}
          {cause && <Badge>{cause.title}</Badge>}
          <span className="grow muted small truncate">
            {[item.program, item.contributor, item.task].filter(Boolean).join(" · ")}
          </span>
        </header>
        {findings.slice(0, MOST_FINDINGS).map((finding, index) => (
          <Found key={index} {...finding} />
        ))}
        {findings.length > MOST_FINDINGS && (
          <Link href={`${captureLink(capture)}?tab=checks`}>And {findings.length - MOST_FINDINGS} more like these</Link>
        )}
        {item.notes.map((note) => (
          <p key={note}>
            <Message text={capitalised(note) + (note.endsWith(".") ? "" : ".")} />
          </p>
        ))}
        {item.stale && <p className="muted">It waits for a run after {item.stale}.</p>}
        {item.decisions.map(({ id, by, what, why, at }) => (
          <p key={id} className={styles.decision}>
            <strong>{by}</strong> {what.replaceAll("_", " ")} on {dateTime(at)}
            {why && <>: “{why}”</>}
          </p>
        ))}
        {advice.length > 0 && (
          <p className="muted small">
            <Message text={advice.join(" ")} />
          </p>
        )}
        <div className="row">
          <StepButtons steps={steps} item={item} isPrimary={isPrimary} onBegin={onBegin} />
        </div>
        {file && (
          <details className="muted small">
            <summary>Change the limit for the whole program</summary>
            Set <Message text={file.keys.map((key) => `\`${key}\``).join(" or ")} /> in <code>{file.path}</code>
            {file.is_new && <Message text={`, a new file that begins with \`extends: ${item.program}\``} />}. Then{" "}
            <Link href="/inbox">start a run</Link>.
          </details>
        )}
      </div>
    </article>
  );
}

function Found({ message, observed, threshold, unit, stream }: Finding) {
  const [value, limit] = [observed, threshold].map((each) =>
    unit && typeof each === "number" ? `${shown(each)} ${unit}` : shown(each),
  );
  return (
    <div className={styles.finding}>
      <p className="grow">
        <Message text={message} />
      </p>
      {value && limit && (
        <dl title={stream ?? undefined}>
          <div>
            <dt>Value</dt>
            <dd className={styles.value}>{value}</dd>
          </div>
          <div>
            <dt>Limit</dt>
            <dd>{limit}</dd>
          </div>
        </dl>
      )}
    </div>
  );
}

/** A measurement in a few characters. A longer one is in the finding's sentence. */
function shown(value: unknown): string | undefined {
  if (typeof value === "number") {
    return Number.isInteger(value) ? number(value) : value.toLocaleString("en", { maximumSignificantDigits: 4 });
  }
  if (Array.isArray(value) && value.length <= 3) {
    const parts = value.map((part) => (part === null ? "any" : shown(part)));
    return parts.every(Boolean) ? shown(parts.join(", ") || "none") : undefined;
  }
  return typeof value === "string" && value.length <= 24 ? value : undefined;
}

function Frames({ item: { capture, state, frames, findings, take_s, no_picture } }: { item: Item }) {
  if (!frames.length) {
    return (
      <div className={styles.blank}>
        <NoPicture text={no_picture ?? undefined} />
      </div>
    );
  }
  const [start, end] = take_s ?? [0, 1];
  const placed = ([from, to]: Span) => ({
    left: `${(100 * Math.max(from - start, 0)) / (end - start)}%`,
    width: `${(100 * (to - from)) / (end - start)}%`,
  });
  const stretches = findings.flatMap((finding) => finding.stretches);
  return (
    <div className={styles.pictures}>
      <div className={styles.frames}>
        {frames.map(({ at_s, is_fault }) => (
          <Link key={at_s} href={captureLink(capture, null, at_s)} data-fault={is_fault}>
            <Frame capture={capture} state={state} at_s={at_s} width={240} alt={`${capture} at ${number(at_s, 1)} s`} />
            <span>
              {number(at_s, 1)} s{is_fault && " · fault"}
            </span>
          </Link>
        ))}
      </div>
      {stretches.length > 0 && (
        <div className={styles.take} role="img" aria-label="Where the fault is in the take" title="The whole take">
          {stretches.map((stretch, index) => (
            <i key={index} style={placed(stretch)} />
          ))}
        </div>
      )}
    </div>
  );
}
