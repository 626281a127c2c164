import { useLocation } from "wouter";
import { Badge } from "../../components/Badge";
import { Page } from "../../components/Page";
import { Tabs } from "../../components/Tabs";
import { useApi } from "../../lib/api";
import { number } from "../../lib/format";
import { AddRecordings } from "./add/AddRecordings";
import { Held } from "./held/Held";
import { Inbox, useInbox } from "./Inbox";

const PARTS = { "/intake": AddRecordings, "/held": Held, "/inbox": Inbox };

export function IntakeScreen() {
  const [path, navigate] = useLocation();
  const selected = path as keyof typeof PARTS;
  const Part = PARTS[selected];
  const held = useApi<{ waiting: number }>("/held/count").data?.waiting;
  const inbox = useInbox().data?.count;
  const titled = (title: string, count?: number) => (
    <>
      {title} {count ? <Badge tone="warn">{number(count)}</Badge> : null}
    </>
  );
  return (
    <Page title="Intake">
      <Tabs
        label="Parts of Intake"
        selected={selected}
        onSelect={navigate}
        tabs={[
          ["/intake", "Add recordings"],
          ["/held", titled("Held", held)],
          ["/inbox", titled("Inbox", inbox)],
        ]}
      />
      <Part />
    </Page>
  );
}
