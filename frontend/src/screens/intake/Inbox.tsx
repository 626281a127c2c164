import { Inbox as InboxIcon } from "lucide-react";
import { Link } from "wouter";
import { Badge } from "../../components/Badge";
import { Card } from "../../components/Card";
import { Message } from "../../components/Message";
import { Notice } from "../../components/Notice";
import { Empty, Loaded } from "../../components/States";
import { useApi, withQuery } from "../../lib/api";
import { capitalised, counted, number } from "../../lib/format";
import { RunNow } from "./RunNow";

type Upload = { name: string; why: string; remedy: string; is_ready: boolean; needs_manifest: boolean };
type Listing = { location: string; may_ingest: boolean; count: number; ready: number; uploads: Upload[] };

export const useInbox = (everyMs?: number) => useApi<Listing>("/inbox", {}, { everyMs });

/** The uploads that devices and scripts have put into the lake's inbox, and that have not been taken. */
export function Inbox() {
  const inbox = useInbox(15_000);
  const backlog = useApi<{ stale: number; program_faults: string[] }>("/backlog").data;
  return (
    <Loaded query={inbox}>
      {({ location, may_ingest, count, ready, uploads }) => {
        const work = [
          ready > 0 && `take ${counted(ready, "upload")}`,
          backlog?.stale && `judge ${counted(backlog.stale, "capture")} that ${backlog.stale > 1 ? "wait" : "waits"}`,
        ].filter(Boolean);
        return (
          <>
            <div className="card">
              <div className="row">
                <div className="grow">
                  <h2>{work.length ? `A run would ${work.join(", and ")}` : "Nothing waits for a run"}</h2>
                  <p className="muted">
                    The inbox is for devices and scripts. A run takes what they copy to <code>{location}</code>
                  </p>
                </div>
                <RunNow isPrimary={work.length > 0} />
              </div>
            </div>
            {backlog?.program_faults.map((fault) => (
              <Notice key={fault} tone="bad">
                {fault}
              </Notice>
            ))}
            {count ? (
              <Card title={`${counted(count, "upload")} in the inbox`}>
                <Uploads uploads={uploads} location={may_ingest ? location : undefined} />
                {count > uploads.length && <p className="muted">And {number(count - uploads.length)} more.</p>}
              </Card>
            ) : (
              <Empty icon={InboxIcon} title="The inbox is empty" action={<Link href="/intake">Add recordings</Link>}>
                Files on your own computer need no inbox.
              </Empty>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function Uploads({ uploads, location }: { uploads: Upload[]; location?: string }) {
  return (
    <table>
      <thead>
        <tr>
          <th>Upload</th>
          <th>Why it waits</th>
          <th>What to do</th>
          <th />
        </tr>
      </thead>
      <tbody>
        {uploads.map(({ name, why, remedy, is_ready, needs_manifest }) => (
          <tr key={name}>
            <td style={{ overflowWrap: "anywhere", minWidth: 180 }}>
              <strong>{name}</strong>
            </td>
            <td>{is_ready ? <Badge tone="good">ready</Badge> : <Message text={capitalised(why)} />}</td>
            <td className="muted">
              <Message text={remedy} />
            </td>
            <td className="number">
              {needs_manifest && location && (
                <Link className="button compact" href={withQuery("/intake", { address: `${location}/${name}` })}>
                  Ingest it as it is…
                </Link>
              )}
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
