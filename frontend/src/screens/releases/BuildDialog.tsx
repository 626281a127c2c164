import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { PackageOpen } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { Button } from "../../components/Button";
import { Dialog } from "../../components/Dialog";
import { Field } from "../../components/Field";
import { ErrorNotice } from "../../components/Notice";
import { Empty, Loaded, Loading } from "../../components/States";
import { post } from "../../lib/api";
import { counted } from "../../lib/format";
import { useJob } from "../../lib/jobs";
import { BuildPreview } from "./BuildPreview";
import styles from "./Releases.module.css";
import type { BuildChoices, Preview } from "./types";
import { NO_WAIVER, toggled, Waivers } from "./Waivers";

type Props = {
  /** The server's record of the selected episodes. Without it, the version takes all of a program's. */
  selection?: unknown;
  program?: string;
  /** The number of a version whose build is to be finished. */
  unfinished?: string;
  onClose: () => void;
};

const SHARES = [1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1];
const USES = { research: "Research", commercial_train: "Commercial training", publish: "Publishing openly" };
const SETS = {
  main: "Main: for training a policy",
  recovery: "Recovery: takeovers and recoveries",
  evaluator: "Evaluator: successes and failures",
  diagnostic: "Diagnostic",
};

/** Previews a version and starts its build. The tray then follows the job, and links to the version. */
export function BuildDialog(props: Props) {
  const [selection] = useState(props.selection);
  const title = selection ? "Build a release from the selection" : "Build a release";
  const choices = useQuery({
    queryKey: ["/builds/choices", selection],
    queryFn: () => post<BuildChoices>("/builds/choices", { selection }),
    gcTime: 0,
  });
  if (choices.data?.programs.length)
    return <BuildForm {...props} selection={selection} title={title} choices={choices.data} />;
  return (
    <Dialog title={title} onClose={props.onClose}>
      <Loaded query={choices}>
        {() => (
          <Empty icon={PackageOpen} title="There is nothing to release" action={<Link href="/intake">Add files</Link>}>
            A release is built from captures that have been judged.
          </Empty>
        )}
      </Loaded>
    </Dialog>
  );
}

function BuildForm({ selection, onClose, title, choices, ...props }: Props & { title: string; choices: BuildChoices }) {
  const [asked, setAsked] = useState({
    program: (choices.programs.find(({ name }) => name === props.program) ?? choices.programs[0])?.name,
    formats: ["lerobot"],
    purpose: "main",
    use: null as string | null,
    keep: null as number | null,
    captures: [] as string[],
  });
  const change = (values: Partial<typeof asked>) => setAsked({ ...asked, ...values });
  const [waiver, setWaiver] = useState(NO_WAIVER);
  const [typed, setTyped] = useState(props.unfinished ?? null);
  const program = choices.programs.find(({ name }) => name === asked.program);
  const body = { ...asked, selection, waive: waiver.waive };
  const preview = useQuery({
    queryKey: ["/builds/preview", body],
    queryFn: () => post<Preview>("/builds/preview", body),
    placeholderData: keepPreviousData,
    refetchOnWindowFocus: false,
    gcTime: 0,
  });
  const { start } = useJob<object>("/builds");
  const suggested = preview.data?.version ?? "";
  const version = (typed ?? suggested).trim();
  const isTaken = program?.versions.includes(version);
  const keep = asked.keep ?? (asked.purpose === "main" ? program?.keep : null) ?? 1;
  return (
    <Dialog
      wide
      title={title}
      onClose={onClose}
      confirm="Build"
      disabled={preview.isFetching || preview.isError || !preview.data?.splits.length || !version || isTaken}
      busy={start.isPending}
      error={start.error}
      onConfirm={() => start.mutate({ ...body, version, why: waiver.why }, { onSuccess: onClose })}
    >
      <div className={styles.build}>
        <div className="stack">
          <div className={styles.pair}>
            <Field label="Program">
              <select
                value={asked.program}
                onChange={(event) => {
                  change({ program: event.target.value, use: null, keep: null, captures: [] });
                  setWaiver(NO_WAIVER);
                }}
              >
                {choices.programs.map(({ name }) => (
                  <option key={name}>{name}</option>
                ))}
              </select>
            </Field>
            <Field label="Version">
              <input value={typed ?? suggested} aria-invalid={isTaken} onChange={(e) => setTyped(e.target.value)} />
            </Field>
          </div>
          {suggested && version !== suggested && version !== props.unfinished && (
            <p className="small" role="status">
              {isTaken
                ? `${version} exists, and a version never changes.`
                : "A number that is too low for its changes cannot be approved."}{" "}
              <Button compact onClick={() => setTyped(null)}>
                Use {suggested}
              </Button>
            </p>
          )}
          <fieldset className={styles.choices}>
            <legend>Formats</legend>
            {choices.formats.map(({ name, title }) => {
              const isImplied = name === "lerobot" || (name === "groot_lerobot" && asked.formats.includes("groot"));
              return (
                <label key={name}>
                  <input
                    type="checkbox"
                    disabled={isImplied}
                    checked={isImplied || asked.formats.includes(name)}
                    onChange={() => change({ formats: toggled(asked.formats, name) })}
                  />
                  {title}
                </label>
              );
            })}
          </fieldset>
          <Field label="Keep in train" hint="By score, within each task. Validation and test keep all.">
            <select value={keep} onChange={(event) => change({ keep: Number(event.target.value) })}>
              {[...new Set([...SHARES, keep])].map((share) => (
                <option key={share} value={share}>
                  {share === 1 ? "Every episode" : `The best ${Number((share * 100).toFixed(2))}%`}
                </option>
              ))}
            </select>
          </Field>
          <Waivers unredacted={preview.data?.unredacted ?? {}} value={waiver} onChange={setWaiver} />
          <details>
            <summary>Use and set</summary>
            <div className={`stack ${styles.more}`}>
              <Field label="Use" hint="It takes only captures whose rights allow this use.">
                <select value={asked.use ?? program?.use} onChange={(event) => change({ use: event.target.value })}>
                  <Options of={USES} />
                </select>
              </Field>
              <Field label="Set" hint="The program routes each episode to sets by its outcome.">
                <select value={asked.purpose} onChange={(event) => change({ purpose: event.target.value })}>
                  <Options of={SETS} />
                </select>
              </Field>
            </div>
          </details>
        </div>
        <section className={`stack ${styles.preview}`} aria-label="Preview" aria-busy={preview.isFetching}>
          {asked.captures.length > 0 && (
            <div className="row small">
              <span className="grow">One group of {counted(asked.captures.length, "capture")}</span>
              <Button compact onClick={() => change({ captures: [] })}>
                Choose another
              </Button>
            </div>
          )}
          {preview.error ? (
            <ErrorNotice error={preview.error} />
          ) : preview.data ? (
            <BuildPreview preview={preview.data} onGroup={({ captures }) => change({ captures })} />
          ) : (
            <Loading label="Working out what it would hold…" />
          )}
        </section>
      </div>
    </Dialog>
  );
}

function Options({ of }: { of: Record<string, string> }) {
  return Object.entries(of).map(([value, text]) => (
    <option key={value} value={value}>
      {text}
    </option>
  ));
}
