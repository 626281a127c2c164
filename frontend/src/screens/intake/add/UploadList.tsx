import { useMutation } from "@tanstack/react-query";
import { Check, File, Folder, RotateCw, X } from "lucide-react";
import { Button } from "../../../components/Button";
import { Card } from "../../../components/Card";
import { Meter } from "../../../components/Meter";
import { ErrorNotice, Notice } from "../../../components/Notice";
import { bytes, counted, number } from "../../../lib/format";
import styles from "./Add.module.css";
import { DropZone } from "./DropZone";
import type { Offer } from "./draft";
import { type Item, remove, retry, upload } from "./uploader";

const MOST_LISTED = 200;

/** The files and folders of the upload, each with its progress. */
export function UploadList({ offer }: { offer: Offer }) {
  const { items, isWhole } = upload.useValue();
  const action = useMutation({ mutationFn: (act: () => Promise<void>) => act() });
  const total = (key: "files" | "bytes" | "sentBytes") => items.reduce((sum, item) => sum + item[key], 0);
  const errors = items.flatMap((item) => item.errors);
  const size = `${counted(total("files"), "file")}, ${bytes(total("bytes"))}`;
  const listed =
    items.length > MOST_LISTED
      ? items.toSorted((a, b) => b.errors.length - a.errors.length).slice(0, MOST_LISTED)
      : items;
  return (
    <Card
      title={isWhole ? `Uploaded ${size}` : `Uploading ${size}`}
      actions={
        <Button compact variant="quiet" icon={X} onClick={() => action.mutate(() => remove())}>
          Cancel upload
        </Button>
      }
    >
      {!isWhole && <Meter label="The whole upload" share={total("sentBytes") / (total("bytes") || 1)} />}
      {errors.length > 0 && (
        <Notice
          tone="bad"
          action={
            <Button compact icon={RotateCw} busy={action.isPending} onClick={() => action.mutate(retry)}>
              Retry
            </Button>
          }
        >
          {`${errors[0]}${errors.length > 1 ? ` In all, ${counted(errors.length, "file")} did not arrive.` : ""}`}
        </Notice>
      )}
      <ErrorNotice error={action.error} />
      <ul className={`plain-list ${styles.files}`}>
        {listed.map((item) => (
          <Row key={item.name} item={item} onRemove={() => action.mutate(() => remove(item.name))} />
        ))}
        {items.length > listed.length && <li className="muted">And {number(items.length - listed.length)} more</li>}
      </ul>
      <DropZone offer={offer} compact />
    </Card>
  );
}

function Row({ item, onRemove }: { item: Item; onRemove: () => void }) {
  const { name, files, done, sentBytes, errors } = item;
  return (
    <li>
      {files > 1 ? <Folder /> : <File />}
      <span className="truncate" title={name}>
        {name}
      </span>
      <span className="muted small number">
        {files > 1 && `${done < files ? `${number(done)} of ` : ""}${counted(files, "file")} · `}
        {bytes(item.bytes)}
      </span>
      {errors.length ? (
        <span className="badge bad">failed</span>
      ) : done === files ? (
        <Check className={styles.done} aria-label="Uploaded" />
      ) : (
        <Meter label={name} share={sentBytes / (item.bytes || 1)} />
      )}
      <Button compact variant="quiet" icon={X} label={`Remove ${name}`} onClick={onRemove} />
    </li>
  );
}
