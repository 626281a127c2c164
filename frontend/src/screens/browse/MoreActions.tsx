import { useMutation } from "@tanstack/react-query";
import { Ellipsis, FilePen, ListTree, ShieldCheck, ShieldOff } from "lucide-react";
import { useId, useRef } from "react";
import { Button } from "../../components/Button";
import { ErrorNotice } from "../../components/Notice";
import { RightsDialog } from "../../components/RightsDialog";
import { StepsDialog } from "../../components/StepsDialog";
import { post } from "../../lib/api";
import styles from "./Browse.module.css";
import { ManifestDialog } from "./ManifestDialog";
import type { Selection } from "./selection";

const ACTIONS = [
  ["steps", "Propose steps", ListTree],
  ["manifest", "Correct the manifests", FilePen],
  ["grant", "Grant rights", ShieldCheck],
  ["withdraw", "Withdraw rights", ShieldOff],
] as const;

/** The actions that reach the whole captures of the selected episodes. */
export function MoreActions({ selection }: { selection: Selection }) {
  const [id, menu] = [useId(), useRef<HTMLDivElement>(null)];
  const opened = useMutation({
    mutationFn: (_: (typeof ACTIONS)[number][0]) => post<string[]>("/captures/selected", { selection }),
    onSuccess: () => menu.current?.hidePopover(),
  });
  const [action, props] = [opened.variables, opened.data && { captures: opened.data, onClose: opened.reset }];
  return (
    <>
      <Button variant="quiet" icon={Ellipsis} popoverTarget={id} className={styles.more}>
        More
      </Button>
      <div id={id} ref={menu} popover="auto" className={styles.menu}>
        <p className="muted small">For their whole captures</p>
        {ACTIONS.map(([name, label, icon]) => (
          <Button
            key={name}
            variant="quiet"
            icon={icon}
            busy={opened.isPending && action === name}
            onClick={() => opened.mutate(name)}
          >
            {label}
          </Button>
        ))}
        <ErrorNotice error={opened.error} />
      </div>
      {props && action === "steps" && <StepsDialog {...props} />}
      {props && action === "manifest" && <ManifestDialog {...props} />}
      {props && (action === "grant" || action === "withdraw") && <RightsDialog action={action} {...props} />}
    </>
  );
}
