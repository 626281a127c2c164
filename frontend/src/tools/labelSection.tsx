import { Badge, Status } from "../components/Badge";
import { Message } from "../components/Message";
import { Notice } from "../components/Notice";
import { capitalised, counted, number, words } from "../lib/format";
import type { Marks } from "../player/controller";
import type { Label } from "../player/types";
import { ActionButtons } from "./ActionButtons";
import { disputeRows, Quote } from "./decisionRows";
import type { LabelForm, LabelValues } from "./LabelDialog";
import type { Choice, Saved } from "./outbox";
import type { Action, Context, Row, Section } from "./rows";
import styles from "./Tools.module.css";

const OUTCOMES = { s: "success", f: "failure", i: "interrupted" };
const KINDS: Record<string, string> = { subtask: "step", attempt: "episode" };

const times = ({ start_s, end_s }: Label) =>
  start_s === end_s ? `${number(start_s, 2)} s` : `${number(start_s, 2)} to ${number(end_s, 2)} s`;

/** The labels in their order of time. A decision on one moves on to the next that waits, and plays it. */
export function labelSection(
  context: Context,
  marks: Marks,
  edit: (form: LabelForm) => void,
  propose: () => void,
): Section {
  const { details, player, decisions, select } = context;
  const refusal = details.unseen ?? details.unlabelled;
  const isSaving = ({ id }: Label) =>
    decisions.pending.some(({ of, target, targets }) => of === "label" && (target === id || targets?.includes(id)));
  const waits = (label: Label) =>
    !isSaving(label) && (["needs_review", "proposed"].includes(label.status) || label.disputes.length > 0);
  const open = details.labels.filter(waits);

  const settle = (label: Label, choice: Omit<Choice, "of">, done: string) => {
    if (isSaving(label)) return;
    // Bounds that were dragged on the timeline are part of what is accepted.
    const dragged = player.draft.get()?.changes.find(({ id }) => id === label.id);
    const onSaved = () => {
      const draft = player.draft.get();
      const changes = draft?.changes.filter(({ id }) => id !== label.id) ?? [];
      player.draft.set(draft && changes.length ? { ...draft, changes } : null);
    };
    decisions.decide({
      choice: { action: "accept", ...dragged?.to, ...choice, of: "label", target: label.id },
      done,
      isQuick: true,
      onSaved,
    });
    const place = details.labels.indexOf(label);
    const others = open.filter((other) => other !== label);
    const next = waits(label) && (others.find((other) => details.labels.indexOf(other) > place) ?? others[0]);
    if (!next) return;
    select(`label ${next.id}`);
    player.play(next);
  };

  const rows = details.labels.flatMap((label): Row[] => {
    const hasMarks = (marks.start_s ?? marks.end_s) !== undefined;
    const accept = () => {
      settle(label, marks, `Accepted “${label.title}”.`);
      player.unmark();
    };
    const reword = () =>
      edit({ label, onSave: (changes) => settle(label, changes, `Accepted “${changes.text ?? label.title}”.`) });
    const outcomes = Object.entries(label.kind === "attempt" ? OUTCOMES : {}).map(([key, outcome]): Action => {
      return { key, label: capitalised(outcome), run: () => settle(label, { outcome }, `Its outcome is ${outcome}.`) };
    });
    const reject = () => settle(label, { action: "reject" }, `Rejected “${label.title}”.`);
    const isAccepted =
      label.status === "accepted" && label.decisions.some(({ is_own, is_current }) => is_own && is_current);
    const isMoved = player.draft.get()?.changes.some(({ id }) => id === label.id);
    const accepting = hasMarks ? (isAccepted ? "Move to the marks" : "Accept with the marks as bounds") : "Accept";
    const actions: Action[] = [
      { key: "y", label: accepting, run: accept, variant: isAccepted && !isMoved ? undefined : "primary" },
      { key: "e", label: "Edit", run: reword },
      { key: "x", label: "Reject", run: reject, variant: "danger" },
      ...outcomes,
    ];
    const refused = decisions.draft.refused[label.id];
    const facts = [times(label), KINDS[label.kind] ?? words(label.kind), label.text && label.outcome, label.annotator];
    const row: Row = {
      id: `label ${label.id}`,
      was: label.supersedes && `label ${label.supersedes}`,
      label: label.id,
      decided: label.decisions.map(({ id }) => id),
      title: label.title,
      aside: isSaving(label) ? (
        <Badge>saving…</Badge>
      ) : refused ? (
        <Badge tone="bad">not saved</Badge>
      ) : (
        <Status value={label.status} />
      ),
      facts: <span>{facts.filter(Boolean).join(" · ")}</span>,
      body: (
        <>
          {refused && refused !== decisions.result?.text && <Notice tone="bad">{refused}</Notice>}
          {[label.why, ...label.disputes].map(
            (doubt) =>
              doubt && (
                <p key={doubt} className={styles.doubt}>
                  <Message text={capitalised(doubt)} />
                </p>
              ),
          )}
          {label.decisions.map((each) => !each.is_own && !each.objects && <Quote key={each.id} decision={each} />)}
        </>
      ),
      start_s: label.start_s,
      waits: waits(label),
      actions: refusal ? [] : actions,
    };
    const current = label.decisions.filter(({ is_current }) => is_current);
    const isContested = label.status !== "rejected" || current.some(({ is_own }) => !is_own);
    if (!isContested && current.length) {
      const [own] = disputeRows(context, label.id, current);
      return [{ ...row, actions: [...row.actions.filter(({ key }) => key !== "x"), ...(own?.actions ?? [])] }];
    }
    return [row, ...disputeRows(context, label.id, current)];
  });

  const plain = open.filter(
    ({ status, kind, why, disputes }) => status === "proposed" && kind === "subtask" && !why && !disputes.length,
  );
  const acceptTheRest = () =>
    player.draft.get()
      ? decisions.refuse("Save or discard the bounds that you dragged first.")
      : decisions.decide({
          choice: { of: "label", action: "accept_together", targets: plain.map(({ id }) => id) },
          done: `Accepted ${counted(plain.length, "proposed step")}.`,
          isQuick: true,
        });
  const showMade = ({ ids }: Saved) => {
    player.unmark();
    if (ids[0]) select(ids[0]);
  };
  const addLabel = (given: LabelValues, error?: Error) =>
    edit({
      given,
      error,
      onSave: (values) =>
        decisions.decide({
          choice: { of: "take", action: "label", ...values },
          done: `Added “${values.text}”.`,
          onSaved: showMade,
          onRefused: (refused) => addLabel(values, refused),
        }),
    });
  const addEpisode = () =>
    decisions.decide({
      choice: { of: "take", action: "cut", ...marks },
      done: "Made an episode. Frames that are in no episode are not released.",
      onSaved: showMade,
    });
  const actions: Action[] = [
    { key: "l", label: "New label", run: () => addLabel(marks) },
    { key: "b", label: "New episode", run: addEpisode },
    ...(plain.length
      ? [{ key: "a", label: `Accept ${counted(plain.length, "proposed step")}`, run: acceptTheRest }]
      : []),
  ];
  const hint = details.episode
    ? "Mark a start and an end under the picture, then label that stretch. To cut the take into episodes, show the whole take first."
    : "Mark a start and an end under the picture, then make a label or an episode of that stretch.";
  const proposing = [{ key: "p", label: "Propose steps", run: propose }];
  const canLabel = !refusal && details.timeline;
  return {
    name: "labels",
    title: "Labels",
    waiting: open.length,
    top: refusal ? (
      <Notice tone="warn">{`It cannot be labelled: ${refusal}`}</Notice>
    ) : (
      !rows.length && <p className="muted">It has no labels yet.</p>
    ),
    rows,
    bottom: canLabel && (
      <div className={styles.group}>
        {!open.length && <p className="muted small">{hint}</p>}
        <ActionButtons actions={proposing} disabled={decisions.isBusy} compact />
      </div>
    ),
    actions: canLabel ? actions : [],
    keys: canLabel ? proposing : [],
  };
}
