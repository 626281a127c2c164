import { ArchiveRestore, ClipboardCheck, Package, Pencil, Scissors, Trash2, X } from "lucide-react";
import { useState } from "react";
import { Button } from "../../components/Button";
import { number } from "../../lib/format";
import { BuildDialog } from "../releases/BuildDialog";
import styles from "./Browse.module.css";
import { ReasonDialog, TrimDialog } from "./EditDialogs";
import { MoreActions } from "./MoreActions";
import { RewordDialog } from "./RewordDialog";
import type { Selecting, Selection } from "./selection";

type Action = "drop" | "restore" | "reword" | "trim" | "send" | "build";

export function ActionBar({ selection }: { selection: Selecting }) {
  // A dialog keeps the selection that it was opened on, whatever loads behind it.
  const [opened, setOpened] = useState<{ action: Action; selection: Selection }>();
  const open = (action: Action) => () => setOpened({ action, selection: selection.value });
  const onClose = () => setOpened(undefined);
  const onDone = () => {
    onClose();
    selection.clear();
  };
  const props = opened && { selection: opened.selection, onClose, onDone };
  return (
    <>
      {selection.count > 0 && (
        <section className={`row ${styles.actions}`} aria-label="Selection" data-bottom-bar>
          <strong>{number(selection.count)} selected</strong>
          <Button variant="quiet" icon={Scissors} onClick={open("trim")}>
            Trim
          </Button>
          <Button variant="quiet" icon={Pencil} onClick={open("reword")}>
            Reword
          </Button>
          <Button variant="quiet" icon={Trash2} onClick={open("drop")}>
            Drop
          </Button>
          <Button variant="quiet" icon={ArchiveRestore} onClick={open("restore")}>
            Restore
          </Button>
          <Button variant="quiet" icon={ClipboardCheck} onClick={open("send")}>
            Send to review
          </Button>
          <MoreActions selection={selection.value} />
          <Button variant="primary" icon={Package} onClick={open("build")}>
            Build a release
          </Button>
          <Button variant="quiet" icon={X} label="Clear the selection" onClick={selection.clear} />
        </section>
      )}
      {props && (opened.action === "drop" || opened.action === "restore" || opened.action === "send") && (
        <ReasonDialog action={opened.action} {...props} />
      )}
      {props && opened.action === "trim" && <TrimDialog {...props} />}
      {props && opened.action === "reword" && <RewordDialog {...props} />}
      {props && opened.action === "build" && <BuildDialog selection={props.selection} onClose={onClose} />}
    </>
  );
}
