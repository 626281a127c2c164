import { useMutation } from "@tanstack/react-query";
import { Button } from "../../../components/Button";
import { Field } from "../../../components/Field";
import { ErrorNotice, Notice } from "../../../components/Notice";
import { post } from "../../../lib/api";
import { counted, number } from "../../../lib/format";
import { follow, type Job } from "../../../lib/jobs";
import styles from "./Add.module.css";
import {
  change,
  type Draft,
  draft,
  type Origin,
  type Preview,
  type Program,
  usedLabelFiles,
  usedSheets,
} from "./draft";
import { RightsChoice } from "./RightsChoice";

type Props = { programs: Program[]; preview?: Preview; origin: Origin; replaces: string };

/** What only a person can say about the recordings. It can be filled in while the files are on their way. */
export function Questions({ programs, preview, origin, replaces }: Props) {
  const current = draft.useValue();
  const start = useMutation({
    mutationFn: (found: Preview) =>
      post<Job>("/intake/ingest", { ...origin, answers: answersTo(found, current, replaces) }),
    onSuccess: async (job) => {
      await follow(job);
      change({ job: job.id, replaced: replaces });
    },
  });
  const [sheets, labelFiles] = preview ? [usedSheets(preview, current), usedLabelFiles(preview, current)] : [[], []];
  const hasRecordings = !preview || preview.captures > 0;
  if (!hasRecordings && !sheets.length && !labelFiles.length) return null;
  const obstacle =
    (sheets.length > 1 &&
      "Only one metadata sheet can come with an upload. Untick the others, and drop each by itself afterwards.") ||
    (replaces && (preview?.captures ?? 0) > 1 && `This holds ${preview?.captures} captures. Remove all but one.`);
  const needsReason = !hasRecordings && sheets.length > 0;
  const title = hasRecordings ? "Ingest" : needsReason ? "Apply the sheet" : "Import the labels";
  const onlyEpisodes = preview?.datasets.length && !preview.recording_count;
  return (
    <form
      className={`card ${styles.questions}`}
      aria-label="Questions"
      onSubmit={(event) => {
        event.preventDefault();
        if (preview && !obstacle) start.mutate(preview);
      }}
    >
      {hasRecordings ? (
        <AboutRecordings
          {...{ programs, preview, replaces }}
          hasSheet={sheets.length > 0}
          hasLabels={labelFiles.length > 0}
        />
      ) : (
        <p className="muted">There is no recording in this, so it is about captures that are in the lake.</p>
      )}
      {needsReason && (
        <Field label="Reason" hint="It is recorded with each correction, in your name.">
          <input required value={current.why} onChange={({ target }) => change({ why: target.value })} />
        </Field>
      )}
      <footer>
        {obstacle && <Notice tone="warn">{obstacle}</Notice>}
        <ErrorNotice error={start.error} />
        <Button type="submit" variant="primary" disabled={!preview || Boolean(obstacle)} busy={start.isPending}>
          {title} {preview?.captures ? counted(preview.captures, onlyEpisodes ? "episode" : "recording") : ""}
        </Button>
      </footer>
    </form>
  );
}

type AboutProps = Omit<Props, "origin"> & { hasSheet: boolean; hasLabels: boolean };

function AboutRecordings({ programs, preview, replaces, hasSheet, hasLabels }: AboutProps) {
  const { program, values } = draft.useValue();
  const fitting = Object.keys(preview?.fitting_programs ?? {});
  const chosen = programs.filter(({ name }) => (program ? name === program : !replaces && fitting.includes(name)));
  const hidden = [...new Set(chosen.flatMap(({ hides }) => hides))];
  const described = (name: string) => `${name}: ${programs.find((each) => each.name === name)?.about ?? "not known"}`;
  const suggestion = fitting.length === 1 ? described(fitting[0] ?? "") : "The one that fits each recording";
  const marked = fitting.length === 1 ? suggestion.replace(":", " (suggested):") : suggestion;
  const withTask = (preview?.with_task ?? 0) > 0 || preview?.datasets.some(({ task_count }) => task_count);
  const field = (key: string, label: string, example: string, isStated: unknown) => {
    const isTyped = Boolean(values[key]?.trim());
    const isNeeded = chosen.some(({ required }) => required.includes(key));
    const replacing =
      isTyped && (isStated || hasSheet) && `For all ${number(preview?.captures)}, whatever the files say.`;
    return (
      <Field label={label} hint={replacing || (isNeeded && !isStated && "The program requires it.")}>
        <input
          value={values[key] ?? ""}
          placeholder={isStated || hasSheet || replaces ? "As the files say" : example}
          onChange={({ target }) => change({ values: { ...values, [key]: target.value } })}
        />
      </Field>
    );
  };
  return (
    <>
      <Field
        label="Program"
        hint={`The rules that check and export them.${chosen.length === 1 ? ` It hides ${hidden.join(" and ") || "nothing, not even faces"}.` : ""}`}
      >
        <select value={program} onChange={({ target }) => change({ program: target.value })}>
          <option value="">
            {replaces ? "As before" : marked + (fitting.length > 1 ? `: ${fitting.join(", ")}` : "")}
          </option>
          {programs.map(({ name }) => (
            <option key={name} value={name}>
              {described(name)}
            </option>
          ))}
        </select>
      </Field>
      {field("task", "Task", "What is being done, such as Pack the bag", withTask)}
      <div className={styles.pair}>
        {field("contributor", "Contributor", "Who recorded it", preview?.with_contributor)}
        {preview?.datasets.length === 1 && !preview.recording_count
          ? field("dataset", "Dataset's name", preview.datasets[0]?.name.split("/").at(-1) ?? "", false)
          : field("consent", "Consent form", "Its reference, if any", false)}
      </div>
      <RightsChoice
        preview={preview}
        needed={[...chosen.flatMap(({ rights }) => rights), ...(hasLabels ? (["annotate"] as const) : [])]}
        mayBeStated={hasSheet || Boolean(replaces)}
      />
    </>
  );
}

function answersTo(preview: Preview, current: Draft, replaces: string) {
  const [sheet = ""] = usedSheets(preview, current);
  const labels = usedLabelFiles(preview, current).map((name) => {
    const given = Object.entries(current.labels[name] ?? {}).filter(([, value]) => value);
    return { name, ...Object.fromEntries(given) };
  });
  // Only what the form shows is sent.
  const hiddenKey = preview.datasets.length === 1 && !preview.recording_count ? "consent" : "dataset";
  const values = Object.fromEntries(Object.entries(current.values).filter(([key]) => key !== hiddenKey));
  const { program, rights, why } = current;
  return { program, rights, values, why, replaces, sheet, columns: current.columns[sheet] ?? {}, labels };
}
