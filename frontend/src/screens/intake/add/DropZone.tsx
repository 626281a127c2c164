import { useMutation } from "@tanstack/react-query";
import { CloudUpload, File, FolderOpen } from "lucide-react";
import { type ChangeEvent, useEffect, useEffectEvent, useRef, useState } from "react";
import { Button } from "../../../components/Button";
import { ErrorNotice } from "../../../components/Notice";
import { bytes, number } from "../../../lib/format";
import styles from "./Add.module.css";
import type { Offer } from "./draft";
import { chosenFiles, droppedFiles, type Picked } from "./picking";
import { add } from "./uploader";

/** Takes files and folders that are chosen, or dropped anywhere on the page. */
export function DropZone({ offer, compact }: { offer: Offer; compact?: boolean }) {
  const [fileInput, folderInput] = [useRef<HTMLInputElement>(null), useRef<HTMLInputElement>(null)];
  const adding = useMutation({
    mutationFn: async (picking: Promise<Picked[]> | Picked[]) => {
      const picked = await picking;
      if (!picked.length) throw new Error("There are no files in that.");
      if (picked.length > offer.most_files) {
        throw new Error(`An upload has at most ${number(offer.most_files)} files. Send them in parts, or as one zip.`);
      }
      await add(picked);
    },
  });
  const isOver = useDrops((transfer) => adding.mutate(droppedFiles(transfer, offer.most_files)));
  const choose = ({ target }: ChangeEvent<HTMLInputElement>) => {
    adding.mutate(chosenFiles(target.files));
    target.value = ""; // so that the same ones can be chosen again
  };
  return (
    <>
      <section className={`${styles.zone} ${compact ? styles.compact : ""}`} data-over={isOver} aria-label="Drop zone">
        {compact ? (
          <span className="grow muted">Drop more here, such as a metadata sheet or labels</span>
        ) : (
          <>
            <CloudUpload />
            <h2>Drop recordings here</h2>
            <p className="muted">
              A robot dataset's folder, or videos with their sensor files, a metadata sheet and label files. You see
              what was found before anything is ingested.
            </p>
          </>
        )}
        <div className="row">
          <Button
            variant={compact ? undefined : "primary"}
            compact={compact}
            icon={FolderOpen}
            busy={adding.isPending}
            onClick={() => folderInput.current?.click()}
          >
            Choose a folder
          </Button>
          <Button compact={compact} icon={File} onClick={() => fileInput.current?.click()}>
            Choose files
          </Button>
        </div>
        {!compact && (
          <p className="muted small">
            LeRobot, RLDS, HDF5, Zarr, ROS bags, MCAP, Project Aria and video, or a zip of them.
            <br />
            Up to {number(offer.most_files)} files and {bytes(offer.room_bytes)} at a time, which the server has room
            for.
          </p>
        )}
        <input ref={fileInput} type="file" multiple hidden aria-label="Files to upload" onChange={choose} />
        <input
          ref={folderInput}
          type="file"
          hidden
          aria-label="Folder to upload"
          onChange={choose}
          {...{ webkitdirectory: "" }}
        />
      </section>
      <ErrorNotice error={adding.error} />
    </>
  );
}

/** Listens on the whole page, since a file that misses the zone would make the browser leave the app. */
function useDrops(onDrop: (transfer: DataTransfer) => void): boolean {
  const [isOver, setIsOver] = useState(false);
  const onDrag = useEffectEvent((event: DragEvent) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    setIsOver(event.type === "dragover" || (event.type === "dragleave" && event.relatedTarget !== null));
    if (event.type === "drop") onDrop(event.dataTransfer);
  });
  useEffect(() => {
    const stop = new AbortController();
    for (const type of ["dragover", "dragleave", "drop"] as const) {
      addEventListener(type, (event) => onDrag(event), { signal: stop.signal });
    }
    return () => stop.abort();
  }, []);
  return isOver;
}
