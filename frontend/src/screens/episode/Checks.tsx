import { Status } from "../../components/Badge";
import { Message } from "../../components/Message";
import { capitalised, counted, dateTime, number, words } from "../../lib/format";
import type { PlayerController } from "../../player/controller";
import styles from "./Episode.module.css";
import { Moment, Section } from "./parts";
import type { PanelProps } from "./SidePanel";
import type { Check, Verdict } from "./types";

function figure(value: unknown): string {
  if (typeof value === "number") return value.toLocaleString("en", { maximumSignificantDigits: 7 });
  if (Array.isArray(value)) return value.map(figure).join(", ") || "none";
  if (value && typeof value === "object")
    return (
      Object.entries(value)
        .map(([key, inner]) => `${words(key)} ${figure(inner)}`)
        .join(", ") || "none"
    );
  return value === null ? "not measured" : String(value);
}

const kindOf = ({ holds, disposition }: Check) =>
  holds ? "holding" : disposition === "accept" ? "passed" : disposition === "unverified" ? "unverified" : "other";

/** Every check with its value and its limit, and every stream. */
export function Checks({ verdict, player }: PanelProps) {
  const kinds = Map.groupBy(verdict.checks, kindOf);
  const groups = [
    { title: "Holding it", checks: kinds.get("holding"), isOpen: true },
    { title: "Findings", checks: kinds.get("other"), isOpen: true },
    { title: "Not verified", checks: kinds.get("unverified"), isOpen: false },
    { title: "Passed", checks: kinds.get("passed"), isOpen: false },
  ];
  return (
    <div className={styles.sections}>
      {groups.map(
        ({ title, checks, isOpen }) =>
          checks && (
            <details key={title} className={styles.group} open={isOpen}>
              <summary>
                {title} <span className="muted">{checks.length}</span>
              </summary>
              {checks.map((check, n) => (
                <CheckView key={n} check={check} player={player} />
              ))}
            </details>
          ),
      )}
      <Streams verdict={verdict} />
      <p className={`muted small ${styles.section}`}>Judged on {dateTime(verdict.at)}.</p>
    </div>
  );
}

function CheckView({ check, player }: { check: Check; player: PlayerController }) {
  const { name, stream, observed, threshold, start_s, decided_by } = check;
  const figures = [
    observed !== null && `Value ${figure(observed)}`,
    threshold !== null && `limit ${figure(threshold)}`,
    decided_by !== "rule" && `decided by ${decided_by}`,
  ];
  return (
    <article className={styles.entry} aria-label={words(name)}>
      <div className="row">
        <strong className="grow">
          {capitalised(words(name))} <span className="muted small">{stream}</span>
        </strong>
        {start_s !== null && <Moment player={player} at_s={start_s} />}
        <Status value={check.disposition} />
      </div>
      <Message text={[check.message, check.advice].filter(Boolean).join(" ")} />
      <p className="muted small">{capitalised(figures.filter(Boolean).join(" · "))}</p>
    </article>
  );
}

function Streams({ verdict: { streams, clocks, unread, unexported, device } }: { verdict: Verdict }) {
  const others = [
    { title: "Read, and not exported", items: unexported },
    { title: "Not read", items: unread },
    {
      title: "What the files say of the device",
      items: Object.entries(device).map(([name, reason]) => ({ name, reason })),
    },
  ];
  return (
    <>
      <Section title="Streams">
        {!streams.length && <p className="muted">None could be read.</p>}
        <div>
          {streams.map(({ name, kind, samples, rate_hz, origin, width, height, file }) => {
            const clock = clocks.find(({ stream }) => stream === name);
            const facts = [
              counted(samples, "sample"),
              rate_hz !== null && `${number(rate_hz, 1)} Hz`,
              width && `${width}×${height}`,
              words(origin),
              clock?.offset_s && `offset ${number(clock.offset_s * 1000, 1)} ms`,
              clock?.drift_ppm && `drift ${number(clock.drift_ppm, 1)} ppm`,
            ];
            return (
              <div key={name} className={styles.entry} title={[file, clock?.method].filter(Boolean).join("\n")}>
                <div className="row">
                  <strong className="grow">{name}</strong> <span className="muted">{kind}</span>
                </div>
                <p className="muted small">{facts.filter(Boolean).join(" · ")}</p>
              </div>
            );
          })}
        </div>
      </Section>
      {others.map(
        ({ title, items }) =>
          items.length > 0 && (
            <details key={title} className={styles.group}>
              <summary>
                {title} <span className="muted">{items.length}</span>
              </summary>
              {items.map(({ name, reason }, n) => (
                <p key={n} className={styles.entry}>
                  {name}{" "}
                  <span className="muted small">
                    <Message text={reason} />
                  </span>
                </p>
              ))}
            </details>
          ),
      )}
    </>
  );
}
