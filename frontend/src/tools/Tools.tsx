import { useEffect, useRef, useState } from "react";
import { Button } from "../components/Button";
import { Notice } from "../components/Notice";
import { StepsDialog } from "../components/StepsDialog";
import { useApi } from "../lib/api";
import { leaveButtonsUnfocused } from "../lib/focus";
import { useKeys } from "../lib/keys";
import type { PlayerController } from "../player/controller";
import type { Decision, Details } from "../player/types";
import { ActionButtons } from "./ActionButtons";
import { decisionsSection } from "./decisionRows";
import { changeDraft, draftKey } from "./drafts";
import { gradeSection } from "./gradeSection";
import { heldSection } from "./heldSection";
import { LabelDialog, type LabelForm } from "./LabelDialog";
import { labelSection } from "./labelSection";
import { privacySection } from "./privacySection";
import { ReasonDialog } from "./ReasonDialog";
import { RowList } from "./RowList";
import type { Context, Row, SectionName } from "./rows";
import styles from "./Tools.module.css";
import { type OnDecided, useDecisions } from "./useDecisions";

type Props = {
  details: Details;
  player: PlayerController;
  /** The section to open with. The default is the one that was last opened. */
  first?: SectionName;
  onDecided?: OnDecided;
};

// Who goes on to the next episode, or to the whole take, keeps the tool in hand.
let lastOpened: SectionName | undefined;

/** Every decision that can be made on an episode or a take. Give it a `key`, so that another item gets another. */
export function Tools({ details, player, first, onDecided }: Props) {
  const episode = details.episode?.id;
  const decisions = useDecisions(details, draftKey(details.capture, episode, first), onDecided);
  const requests = useApi<Decision[]>("/review/requests", { capture: details.capture, episode }).data ?? [];
  const [opened, setOpened] = useState(first ?? lastOpened);
  const [chosen, setChosen] = useState<string>();
  const [form, setForm] = useState<LabelForm | null>(null);
  const [isProposing, setIsProposing] = useState(false);
  const note = useRef<HTMLInputElement>(null);

  const context: Context = { details, player, decisions, requests, select: setChosen };
  const labels = labelSection(context, player.marks.useValue(), setForm, () => setIsProposing(true));
  const held = heldSection(context);
  const grade = gradeSection(context);
  const sections = [
    ...(held?.waiting ? [held, grade] : [grade, held]),
    labels,
    privacySection(context),
    decisionsSection(context),
  ].filter((each) => each !== null);
  const section = sections.find(({ name }) => name === opened) ?? sections[0] ?? labels;
  const { rows } = section;

  // A row that is gone hands the selection to its correction, or to what it corrected, or to the row now in its place.
  const last = useRef<{ row?: Row; index: number }>({ index: -1 });
  const row =
    rows.find(({ id, decided }) => id === chosen || (chosen && decided?.includes(chosen))) ??
    (chosen ? rows.find(({ id, was }) => was === chosen || id === last.current.row?.was) : undefined) ??
    (chosen ? rows[Math.min(last.current.index, rows.length - 1)] : undefined) ??
    rows.find(({ waits }) => waits) ??
    rows.at(0);
  useEffect(() => {
    last.current = { row, index: row ? rows.indexOf(row) : -1 };
    setOpened(section.name);
    setChosen(row?.id);
  });

  const [label, clicked] = [row?.label ?? null, player.selected.useValue()];
  useEffect(() => player.selected.set(label), [player, label]);
  useEffect(() => {
    if (!clicked || clicked !== player.selected.get() || clicked === last.current.row?.label) return;
    setOpened("labels");
    setChosen(`label ${clicked}`);
  }, [player, clicked]);

  // Once bounds are dragged, Undo would be taken to mean them.
  const [isDragged, { forget }] = [player.draft.useValue() !== null, decisions];
  useEffect(() => {
    if (isDragged) forget();
  }, [isDragged, forget]);

  const open = (name: SectionName, next?: Row) => {
    if (!first) lastOpened = name;
    setOpened(name);
    setChosen(next?.id);
    if (typeof next?.start_s === "number" && details.timeline) player.seekTo(next.start_s);
  };
  const step = (by: 1 | -1) => () => {
    const next = row && rows[rows.indexOf(row) + by];
    const neighbour = sections[sections.indexOf(section) + by];
    if (next) open(section.name, next);
    else if (neighbour) open(neighbour.name, neighbour.rows.at(by > 0 ? 0 : -1));
  };
  const making = labels.actions?.filter(({ key }) => key === "l" || key === "b") ?? [];
  const actions = [...making, ...(section.keys ?? []), ...(section.actions ?? []), ...(row?.actions ?? [])];
  const { result, draft, isBusy, asking } = decisions;
  useKeys({
    ...Object.fromEntries(isBusy ? [] : actions.flatMap(({ key, run }) => (key ? [[key, run]] : []))),
    ArrowDown: step(1),
    ArrowUp: step(-1),
    n: () => note.current?.focus(),
    z: result?.undo,
  });

  const refused = Object.keys(draft.refused).length > 0;
  return (
    <aside className={styles.tools} aria-label="Tools" onMouseDown={leaveButtonsUnfocused}>
      <div className={styles.sections} role="tablist" aria-label="Tools">
        {sections.map(({ name, title, waiting }) => (
          <button
            key={name}
            type="button"
            role="tab"
            aria-selected={name === section.name}
            onClick={() => name !== section.name && open(name)}
          >
            {title}
            {Boolean(waiting) && <span className={styles.waiting} title="Something here waits for a reviewer" />}
          </button>
        ))}
      </div>
      <div className={styles.section} role="tabpanel" aria-label={section.title}>
        {requests.map(({ id, by, is_own, why }) => (
          <Notice key={id}>
            <span>
              {is_own ? "You" : by} sent it to review: <q>{why}</q>
            </span>
          </Notice>
        ))}
        {section.top}
        <RowList rows={rows} selected={row} isBusy={isBusy} onSelect={(next) => open(section.name, next)} />
        {section.bottom}
      </div>
      <footer className={styles.footer}>
        {isBusy && <Notice tone="neutral">Saving…</Notice>}
        {result && !isBusy && (
          <Notice
            tone={result.tone}
            action={
              result.undo && (
                <Button compact shortcut="z" onClick={result.undo}>
                  Undo
                </Button>
              )
            }
          >
            {result.text}
          </Notice>
        )}
        {refused && (
          <p className="row small">
            <span className="grow">Some decisions on labels were not saved.</span>
            <Button compact variant="quiet" onClick={() => changeDraft(decisions.key, { refused: {} })}>
              Dismiss
            </Button>
          </p>
        )}
        <input
          ref={note}
          aria-label="Note"
          aria-keyshortcuts="n"
          placeholder="A note for your next decision (n)"
          autoComplete="off"
          value={draft.note}
          onChange={({ target }) => changeDraft(decisions.key, { note: target.value })}
          onKeyDown={({ key, currentTarget }) => ["Enter", "Escape"].includes(key) && currentTarget.blur()}
        />
        {section.actions?.length ? <ActionButtons actions={section.actions} disabled={isBusy} /> : null}
      </footer>
      {asking?.asks && (
        <ReasonDialog
          asks={asking.asks}
          onClose={decisions.cancel}
          onConfirm={(why) => decisions.decide(asking, why)}
        />
      )}
      {form && <LabelDialog form={form} details={details} onClose={() => setForm(null)} />}
      {isProposing && <StepsDialog captures={[details.capture]} onClose={() => setIsProposing(false)} />}
    </aside>
  );
}
