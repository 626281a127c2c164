import { useMutation, useQuery } from "@tanstack/react-query";
import { X } from "lucide-react";
import { useEffect } from "react";
import { Link, useLocation, useSearchParams } from "wouter";
import { Button } from "../../../components/Button";
import { ErrorNotice, Notice } from "../../../components/Notice";
import { Loaded, Loading } from "../../../components/States";
import { post, useApi, useWrite } from "../../../lib/api";
import { counted, number } from "../../../lib/format";
import { useJobs } from "../../../lib/jobs";
import { captureLink } from "../../../lib/links";
import styles from "./Add.module.css";
import { AddressForm } from "./AddressForm";
import { DropZone } from "./DropZone";
import { change, draft, EMPTY, type Offer, type Origin, type Preview } from "./draft";
import { Found } from "./Found";
import { Ingesting } from "./Ingesting";
import { Questions } from "./Questions";
import { UploadList } from "./UploadList";
import { resume, retry, upload } from "./uploader";

/** From choosing files, through what was found in them, to their verdicts. */
export function AddRecordings() {
  const offer = useApi<Offer>("/intake");
  const replaces = useSearchParams()[0].get("replaces") ?? "";
  const { job: jobId, address } = draft.useValue();
  const { id, items } = upload.useValue();
  const job = useJobs().data?.find((each) => each.id === jobId);
  const isEmpty = !items.length && !address && !jobId;
  useEffect(() => {
    if (isEmpty) draft.set(EMPTY); // so that no right is carried over to other footage
  }, [isEmpty]);
  if (jobId) return <Ingesting job={job} replaces={replaces} />;
  return (
    <Loaded query={offer}>
      {(data) => (
        <>
          {replaces && <Replacing capture={replaces} />}
          {isEmpty ? (
            <>
              {data.open.map((open) => (
                <EarlierUpload key={open.id} {...open} />
              ))}
              <DropZone offer={data} />
              <AddressForm sources={data.sources} />
            </>
          ) : (
            <Chosen offer={data} upload={id} replaces={replaces} />
          )}
        </>
      )}
    </Loaded>
  );
}

function Chosen({ offer, upload: id, replaces }: { offer: Offer; upload: string | null; replaces: string }) {
  const { address, episodes } = draft.useValue();
  const { version, isWhole } = upload.useValue();
  const origin: Origin = id ? { upload: id, replaces_files: Boolean(replaces) } : { address, episodes };
  const preview = useQuery({
    queryKey: ["/intake/preview", origin, version],
    queryFn: () => post<Preview>("/intake/preview", origin),
    enabled: isWhole || !id,
    staleTime: "static", // reading it all again is dear
    gcTime: id ? undefined : 0,
  });
  const again = useMutation({ mutationFn: () => (id ? retry() : preview.refetch().then(() => undefined)) });
  const found = isWhole || !id ? preview.data : undefined;
  return (
    <div className={styles.columns}>
      <div className="stack">
        {id ? (
          <UploadList offer={offer} />
        ) : (
          <div className="card">
            <div className="row">
              <h2 className={`grow ${styles.name}`}>{address}</h2>
              {episodes && <span className="muted">episodes {episodes}</span>}
              <Button compact variant="quiet" icon={X} onClick={() => change({ address: "", episodes: "" })}>
                Cancel
              </Button>
            </div>
          </div>
        )}
        <ErrorNotice
          error={again.error ?? preview.error}
          action={
            <Button compact busy={again.isPending} onClick={() => again.mutate()}>
              Try again
            </Button>
          }
        />
        {preview.isFetching && <Loading label="Looking at what is there…" />}
        {found && <Found preview={found} origin={origin} version={version} />}
      </div>
      {(found || (id && !preview.error)) && (
        <Questions programs={offer.programs} preview={found} origin={origin} replaces={replaces} />
      )}
    </div>
  );
}

function Replacing({ capture }: { capture: string }) {
  const [, navigate] = useLocation();
  return (
    <Notice
      action={
        <Button compact onClick={() => navigate("/intake")}>
          Add new recordings instead
        </Button>
      }
    >
      <span>
        What you add now becomes a new upload of <Link href={captureLink(capture)}>{capture}</Link>. Give the one file
        that was wrong, or its whole folder. Earlier uploads are kept.
      </span>
    </Notice>
  );
}

function EarlierUpload({ id, files, missing }: Offer["open"][number]) {
  const discard = useWrite<{ upload: string }>("/uploads/remove");
  const goOn = useMutation({ mutationFn: resume });
  const state = missing ? `, of which ${number(missing)} did not arrive` : "";
  return (
    <>
      <Notice
        action={
          <div className="row">
            <Button compact busy={goOn.isPending} onClick={() => goOn.mutate(id)}>
              Go on with it
            </Button>
            <Button compact busy={discard.isPending} onClick={() => discard.mutate({ upload: id })}>
              Delete it
            </Button>
          </div>
        }
      >
        {`You began an upload of ${counted(files, "file")}${state}. It is not ingested, and is deleted after an hour.`}
      </Notice>
      <ErrorNotice error={goOn.error ?? discard.error} />
    </>
  );
}
