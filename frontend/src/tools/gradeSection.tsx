import { Badge, Status, toneOf } from "../components/Badge";
import { Notice } from "../components/Notice";
import { capitalised, counted, episodeName, words } from "../lib/format";
import { disputeRows } from "./decisionRows";
import { changeDraft, draftOf } from "./drafts";
import type { Context, Row, Section } from "./rows";
import styles from "./Tools.module.css";

const GRADES = ["good", "minor", "bad", "unsure"];

/** The checks of an episode. Grades are a draft until they are saved together. */
export function gradeSection(context: Context): Section | null {
  const { details, decisions, requests, select } = context;
  const { episode } = details;
  if (!episode?.checks.length) return null;
  const given = details.decisions.filter(({ of }) => of === "episode");
  const own = Object.fromEntries(
    given.filter((d) => d.is_current && d.is_own).map(({ check, value }) => [check, value]),
  );
  const { grades } = decisions.draft;
  const unsaved = Object.keys(grades).length;
  const setGrades = (next: Record<string, string>) => changeDraft(decisions.key, { grades: next });
  const refusal = details.unseen ?? details.unlabelled;
  if (refusal) {
    const top = <Notice tone="warn">{`It cannot be graded: ${refusal}`}</Notice>;
    return { name: "grade", title: "Grade", top, rows: disputeRows(context, "grade", given) };
  }

  const rows = episode.checks.map(({ name, question, threshold }, index): Row => {
    const value = grades[name] ?? own[name];
    const grade = (next: string) => {
      setGrades({ ...draftOf(decisions.key).grades, [name]: next });
      select(`check ${episode.checks[index + 1]?.name ?? name}`);
    };
    const others = given.filter((d) => d.is_current && d.check === name && !d.is_own);
    return {
      id: `check ${name}`,
      title: capitalised(words(name)),
      aside: grades[name] ? (
        <span className={`badge ${toneOf(grades[name])} ${styles.unsaved}`}>{value} · unsaved</span>
      ) : (
        value && <Status value={value} title="Your saved grade" />
      ),
      facts: others.map(({ id, by, value, why }) => (
        <span key={id} title={why ?? undefined}>
          {by}: {value}
        </span>
      )),
      body: (
        <>
          <p className="muted">{question + (threshold === "good" ? " Even a minor flaw fails it." : "")}</p>
          <div className={styles.grades}>
            {GRADES.map((each, number) => (
              <button
                key={each}
                type="button"
                className={`button compact ${toneOf(each)}`}
                aria-pressed={value === each}
                aria-keyshortcuts={`${number + 1}`}
                disabled={decisions.isBusy}
                onClick={() => grade(each)}
              >
                {capitalised(each)}
                <span aria-hidden>
                  <kbd>{number + 1}</kbd>
                </span>
              </button>
            ))}
          </div>
        </>
      ),
      hasControls: true,
      actions: GRADES.map((each, number) => ({ key: `${number + 1}`, label: each, run: () => grade(each) })),
    };
  });

  const passTheRest = () => {
    // Who was asked to look again confirms their earlier grades too.
    const rest = episode.checks.filter(({ name }) => !own[name] || requests.length > 0);
    if (!rest.length) return decisions.refuse("You have graded every check already. Select one to change it.");
    setGrades({
      ...Object.fromEntries(rest.map(({ name }) => [name, own[name] ?? "good"])),
      ...draftOf(decisions.key).grades,
    });
  };
  const save = () =>
    decisions.decide({
      choice: { of: "episode", action: "grade", target: episode.id, grades: draftOf(decisions.key).grades },
      done: `Saved the grades of ${episodeName(details.capture, episode.id)}.`,
      onSaved: () => setGrades({}),
    });
  const notes = new Map(given.filter((d) => !d.is_own && !d.objects && d.why).map((d) => [`${d.by} ${d.why}`, d]));
  return {
    name: "grade",
    title: "Grade",
    rows: [...rows, ...disputeRows(context, "grade", given)],
    bottom: (
      <>
        {[...notes.values()].map(({ id, by, why }) => (
          <p key={id} className={styles.facts}>
            {by} noted <q>{why}</q>
          </p>
        ))}
        {unsaved > 0 && (
          <p className="row">
            <Badge tone="warn">{counted(unsaved, "grade")} not saved</Badge>
            <button type="button" className="button quiet compact" onClick={() => setGrades({})}>
              Discard
            </button>
          </p>
        )}
        {details.guidance && <p className="muted small">{details.guidance}</p>}
      </>
    ),
    actions: [
      { key: "a", label: "The rest are good", run: passTheRest },
      { key: "Enter", label: "Save", run: save, variant: "primary" },
    ],
  };
}
