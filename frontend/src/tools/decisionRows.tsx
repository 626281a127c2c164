import { Badge } from "../components/Badge";
import { counted, dateTime } from "../lib/format";
import type { Decision } from "../player/types";
import type { Action, Context, Row, Section } from "./rows";

type Made = [Decision, ...Decision[]];

export const said = ({ by, is_own, what }: Decision) => `${is_own ? "You" : by} ${what}`;

export const Quote = ({ decision }: { decision: Decision }) => (
  <p>
    {said(decision)}
    {decision.why && <q>{decision.why}</q>}
  </p>
);

/** A row for decisions that one person made together, with the action that takes them back. */
export function decisionRow({ decisions, player }: Context, place: string, made: Made, title?: string): Row {
  const [first] = made;
  const text = title ?? said(first);
  const ids = made.map(({ id }) => id);
  const isOthersFail = first.of === "privacy" && first.objects && !first.is_own;
  const effect = isOthersFail ? " Somebody must still play and pass what it was about." : "";
  const takeBack: Action = {
    key: isOthersFail ? undefined : "o",
    label: "Take back",
    run: () =>
      decisions.decide({
        choice: { of: first.of, action: "take_back", overrules: ids },
        done: `Taken back: ${text}.`,
        asks: first.is_own
          ? undefined
          : ["Take back", `It is a decision by ${first.by}, so your reason is recorded.${effect}`],
      }),
  };
  const overrule: Action = {
    key: "o",
    label: "Overrule, and pass what was played",
    run: () =>
      decisions.decide({
        choice: { of: "privacy", action: "pass", overrules: ids, ...player.watched() },
        done: "Overruled, and passed what was played.",
        asks: ["Overrule", `${first.by} failed it. You must have played all that the fail was about.`],
      }),
  };
  const notes = [...new Set(made.flatMap(({ why }) => why ?? []))];
  return {
    id: `${place} ${first.id}`,
    title: text,
    aside: first.objects && first.of !== "label" && <Badge tone="bad">holds it</Badge>,
    facts: notes.map((note) => <q key={note}>{note}</q>),
    body: <p className="muted small">{dateTime(first.at)}</p>,
    start_s: first.start_s,
    actions: isOthersFail ? [overrule, takeBack] : [takeBack],
  };
}

/** A row for each decision that holds the item, and for each that contradicts one of those. */
export function disputeRows(context: Context, place: string, given: Decision[]): Row[] {
  const isDisputed = ({ check }: Decision) =>
    given.some((other) => other.objects && other.is_current && other.check === check);
  return given.filter((each) => each.objects || isDisputed(each)).map((each) => decisionRow(context, place, [each]));
}

/** Every decision in force on the item, newest first. One person's passing grades make one row. */
export function decisionsSection(context: Context): Section {
  const { details, requests } = context;
  const every = [...requests, ...details.decisions, ...details.labels.flatMap(({ decisions }) => decisions)];
  const groups = new Map<string, Made>();
  for (const decision of new Map(every.map((each) => [each.id, each])).values()) {
    const group = decision.of === "episode" && !decision.objects ? `grades by ${decision.by}` : decision.id;
    groups.set(group, [decision, ...(groups.get(group) ?? [])]);
  }
  const titleOf = (made: Made) =>
    made.length > 1 ? `${made[0].is_own ? "You" : made[0].by} passed ${counted(made.length, "check")}` : undefined;
  const rows = [...groups.values()]
    .sort(([one], [other]) => other.at.localeCompare(one.at))
    .map((made) => decisionRow(context, "decisions", made, titleOf(made)));
  const top = !rows.length && <p className="muted">Nobody has decided anything on it yet.</p>;
  return { name: "decisions", title: "Decisions", top, rows };
}
