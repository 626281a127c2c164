import { useSearchParams } from "wouter";
import { Badge } from "../../components/Badge";
import { Button } from "../../components/Button";
import { RightsDialog } from "../../components/RightsDialog";
import { dateTime, words } from "../../lib/format";
import { ALL_RIGHTS, RIGHTS } from "../../lib/rights";
import { Fact, Section } from "./parts";
import type { Verdict } from "./types";

export function Rights({ capture, rights }: { capture: string; rights: Verdict["rights"] }) {
  // The address opens the dialog, so that advice anywhere can lead to it.
  const [params, setParams] = useSearchParams();
  const action = (["grant", "withdraw"] as const).find((name) => name === params.get("rights"));
  const setAction = (name: string | null) => {
    const { rights: _, ...others } = Object.fromEntries(params);
    setParams(name ? { ...others, rights: name } : others, { replace: true });
  };
  const { grants, withdrawn, lapsed, needed } = rights;
  const statusOf = (right: (typeof ALL_RIGHTS)[number]) =>
    grants[right]
      ? "Granted"
      : withdrawn.includes(right)
        ? "Withdrawn"
        : lapsed.includes(right)
          ? "Ended"
          : "Not granted";
  const all = Object.values(grants);
  const references = [...new Set(all.flatMap(({ reference }) => reference ?? []))];
  const [until] = all.flatMap(({ expires }) => expires ?? []).sort();
  return (
    <Section
      title="Rights"
      actions={
        <>
          <Button compact onClick={() => setAction("grant")}>
            Grant…
          </Button>
          <Button compact onClick={() => setAction("withdraw")}>
            Withdraw…
          </Button>
        </>
      }
    >
      {[...Map.groupBy(ALL_RIGHTS, statusOf)].map(([status, own]) => (
        <Fact key={status} name={status}>
          {own.map((right) => (
            <Badge
              key={right}
              tone={
                status === "Granted"
                  ? "good"
                  : status !== "Not granted"
                    ? "bad"
                    : needed.includes(right)
                      ? "warn"
                      : "neutral"
              }
              title={RIGHTS[right] + (needed.includes(right) ? " A release needs this." : "")}
            >
              {words(right)}
            </Badge>
          ))}
        </Fact>
      ))}
      {references.length > 0 && <Fact name="Under">{references.join(", ")}</Fact>}
      {until && <Fact name="First to end">{dateTime(until)}</Fact>}
      {action && <RightsDialog captures={[capture]} action={action} onClose={() => setAction(null)} />}
    </Section>
  );
}
