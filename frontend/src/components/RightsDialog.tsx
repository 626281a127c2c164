import { useQuery } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { post } from "../lib/api";
import { capitalised, counted, number, words } from "../lib/format";
import { useJob } from "../lib/jobs";
import { ALL_RIGHTS, RIGHTS, type Right } from "../lib/rights";
import { Badge } from "./Badge";
import { Button } from "./Button";
import { Dialog } from "./Dialog";
import { Field } from "./Field";
import { Notice } from "./Notice";
import styles from "./RightsDialog.module.css";
import { Loaded } from "./States";

type Summary = {
  captures: number;
  names: Record<string, string>;
  held: Record<Right, number>;
  needed: Right[];
  releases: { name: string; state: string; rights: Right[] }[];
};

type Props = { captures: string[]; action: "grant" | "withdraw"; rights?: Right[]; onClose: () => void };

/** Grants or withdraws rights for some captures, or for everything of the contributor whom they all name. */
export function RightsDialog({ captures, action, rights = [], onClose }: Props) {
  const [form, setForm] = useState({ scope: "capture", rights, why: "", reference: "", expires: "" });
  const change = (values: Partial<typeof form>) => setForm({ ...form, ...values });
  const summary = useQuery({
    queryKey: ["/rights/summary", captures, form.scope],
    queryFn: () => post<Summary>("/rights/summary", { captures, scope: form.scope }),
    placeholderData: (last) => last,
  });
  const { start, job, isBusy } = useJob<object>("/rights");
  const isGrant = action === "grant";
  useEffect(() => {
    if (job?.state === "done") onClose();
  }, [job?.state, onClose]);
  return (
    <Dialog
      title={isGrant ? "Grant rights" : "Withdraw rights"}
      onClose={onClose}
      confirm={`${capitalised(action)} ${form.rights.length ? counted(form.rights.length, "right") : ""}`.trim()}
      onConfirm={() => start.mutate({ captures, action, ...form })}
      danger={!isGrant}
      disabled={!form.rights.length || summary.isPlaceholderData || !(isGrant || form.why.trim())}
      busy={isBusy}
      error={start.error ?? (job?.state === "failed" ? new Error(job.message) : null)}
    >
      <Loaded query={summary}>
        {(data) => (
          <>
            <Field
              label="For"
              hint={form.scope !== "capture" && `${counted(data.captures, "capture")} now, and all that come later.`}
            >
              <select value={form.scope} onChange={({ target }) => change({ scope: target.value })}>
                <option value="capture">
                  {captures.length > 1 ? counted(captures.length, "capture") : captures[0]}
                </option>
                {Object.entries(data.names).map(([scope, name]) => (
                  <option key={scope} value={scope}>
                    Everything of the {scope} {name}
                  </option>
                ))}
              </select>
            </Field>
            <Choices summary={data} isGrant={isGrant} chosen={form.rights} onChange={(rights) => change({ rights })} />
            {isGrant && (
              <div className={styles.pair}>
                <Field label="Consent form or licence" hint="Optional">
                  <input value={form.reference} onChange={({ target }) => change({ reference: target.value })} />
                </Field>
                <Field label="Ends on" hint="Optional. At the start of that day, in UTC">
                  <input
                    type="date"
                    value={form.expires}
                    onChange={({ target }) => change({ expires: target.value })}
                  />
                </Field>
              </div>
            )}
            <Field label="Reason" hint={isGrant && "Optional"}>
              <input value={form.why} onChange={({ target }) => change({ why: target.value })} />
            </Field>
            {!isGrant && <Consequences summary={data} rights={form.rights} />}
          </>
        )}
      </Loaded>
    </Dialog>
  );
}

type ChoicesProps = { summary: Summary; isGrant: boolean; chosen: Right[]; onChange: (rights: Right[]) => void };

function Choices({ summary: { held, needed, captures }, isGrant, chosen, onChange }: ChoicesProps) {
  return (
    <fieldset aria-label="Rights">
      <div className="row">
        <span className="grow muted small">
          {isGrant ? "Tick only what was consented to." : "Tick what no longer holds."}
        </span>
        {isGrant && needed.length > 0 && (
          <Button compact onClick={() => onChange(needed)}>
            What a release needs
          </Button>
        )}
        <Button compact onClick={() => onChange(ALL_RIGHTS)}>
          All
        </Button>
      </div>
      {ALL_RIGHTS.map((right) => (
        <label key={right} className={styles.right}>
          <input
            type="checkbox"
            checked={chosen.includes(right)}
            onChange={({ target }) =>
              onChange(target.checked ? [...chosen, right] : chosen.filter((each) => each !== right))
            }
          />
          <strong>{capitalised(words(right))}</strong>
          <span className="muted">{RIGHTS[right]}</span>
          {held[right] === captures ? (
            <Badge tone="good">granted</Badge>
          ) : (
            (held[right] > 0 || needed.includes(right)) && (
              <Badge tone={needed.includes(right) ? "warn" : "neutral"}>
                {held[right] ? `${number(held[right])} of ${number(captures)}` : "needed"}
              </Badge>
            )
          )}
        </label>
      ))}
    </fieldset>
  );
}

function Consequences({ summary, rights }: { summary: Summary; rights: Right[] }) {
  const resting = summary.releases.filter((release) => release.rights.some((right) => rights.includes(right)));
  const named = (...states: string[]) =>
    resting.flatMap(({ name, state }) => (states.includes(state) ? [name] : [])).join(", ");
  const [approved, open] = [named("approved"), named("candidate", "unproven")];
  return (
    <>
      {approved && <Notice tone="bad">{`This recalls ${approved}. A recall cannot be undone.`}</Notice>}
      {open && <Notice tone="warn">{`${open} can then no longer be approved.`}</Notice>}
      {rights.includes("retain") && (
        <Notice tone="warn">Without the right to retain, the recordings are due to be erased.</Notice>
      )}
      {rights.length > 0 && (
        <p className="muted small">
          It also reaches copies of the footage and what was made from it. An approved version that rests on any of them
          is recalled for good.
        </p>
      )}
    </>
  );
}
