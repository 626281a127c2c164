import { Link } from "wouter";
import { Badge } from "../components/Badge";
import { Message } from "../components/Message";
import { withQuery } from "../lib/api";
import { capitalised, words } from "../lib/format";
import { decisionRow } from "./decisionRows";
import type { Action, Context, Row, Section } from "./rows";

const SETTLEMENTS = {
  accept: ["y", "Let it pass", "The capture goes on despite this finding, and a release's card says so."],
  repeat: ["r", "Record again", "The take stays out of releases, and is listed to be recorded again."],
  reject: ["x", "Reject", "The whole take stays out of releases."],
} as const;

/** The checks that hold a capture in quarantine, and the decisions that settled earlier ones. */
export function heldSection(context: Context): Section | null {
  const { details, decisions } = context;
  const settled = details.decisions.filter(({ of }) => of === "quarantine");
  const isHeld = ["quarantine", "repeat", "reject"].includes(details.disposition);
  if (!isHeld && !settled.length) return null;
  const rows = details.held.map(({ digest, name, finding, can_pass, start_s }): Row => {
    const offered = { accept: can_pass, repeat: !details.is_imported, reject: true };
    const actions = Object.entries(SETTLEMENTS).flatMap(([action, [key, label, effect]]): Action[] => {
      const choice = { of: "quarantine" as const, action, target: digest };
      const run = () => decisions.decide({ choice, done: `Settled ${words(name)}.`, asks: [label, effect] });
      const variant = action === "reject" ? "danger" : undefined;
      return offered[action as keyof typeof offered] ? [{ key, label, run, variant }] : [];
    });
    return {
      id: `held ${digest}`,
      title: capitalised(words(name)),
      aside: <Badge tone="warn">holds it</Badge>,
      body: (
        <p>
          <Message text={finding} />
          {!can_pass && " It cannot be let pass: it must be mended."}
        </p>
      ),
      start_s,
      waits: true,
      actions,
    };
  });
  return {
    name: "held",
    title: "Held",
    waiting: rows.length,
    rows: [...rows, ...settled.map((decision) => decisionRow(context, "held", [decision]))],
    bottom: isHeld && (
      <Link className="small" href={withQuery("/held", { capture: details.capture })}>
        See the measurements, and other ways to mend it
      </Link>
    ),
  };
}
