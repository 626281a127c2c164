import { useQuery } from "@tanstack/react-query";
import { Plus } from "lucide-react";
import { useEffect, useId, useState } from "react";
import { Badge } from "../../components/Badge";
import { Button } from "../../components/Button";
import { Message } from "../../components/Message";
import { Notice } from "../../components/Notice";
import { Loaded } from "../../components/States";
import { post, useApi } from "../../lib/api";
import { draftOf, useReminder } from "../../lib/drafts";
import { counted, episodeName } from "../../lib/format";
import styles from "./Episode.module.css";
import { type Draft, type Preview, SaveCorrection } from "./SaveCorrection";
import type { PanelProps } from "./SidePanel";

type Stated = {
  values: Record<string, string>;
  corrected: string[];
  faults: string[];
  known_keys: string[];
  programs: string[];
};

const USUAL_KEYS = ["task", "outcome", "contributor", "session", "environment", "program"];
const OUTCOMES = ["success", "failure", "interrupted", "unknown"];
const TYPING_MS = 300;

export const manifestDraft = (capture: string) => draftOf<Draft>(`manifest ${capture}`);

export function Manifest(props: PanelProps) {
  const query = useApi<Stated>("/capture/manifest", { capture: props.capture.id });
  useReminder(manifestDraft(props.capture.id), `Your changes to the manifest of ${props.capture.id} are not saved.`);
  return <Loaded query={query}>{(stated) => <Editor {...props} stated={stated} />}</Loaded>;
}

/** What the values would do, asked once the typing rests. It is undefined while it is about other values. */
function usePreview(capture: string, values?: Record<string, string>) {
  const [rested, setRested] = useState(values);
  useEffect(() => {
    const timer = setTimeout(() => setRested(values), TYPING_MS);
    return () => clearTimeout(timer);
  }, [values]);
  const { data, error } = useQuery({
    queryKey: ["/capture/manifest/preview", capture, rested],
    queryFn: () => post<Preview>("/capture/manifest/preview", { capture, values: rested }),
    enabled: rested !== undefined,
  });
  return { preview: rested === values ? data : undefined, error };
}

function Editor({ capture: { id }, verdict, episode, stated }: PanelProps & { stated: Stated }) {
  const store = manifestDraft(id);
  const draft = store.useValue();
  const [added, setAdded] = useState(Object.keys(draft?.values ?? {}));
  const { preview, error } = usePreview(id, draft?.values);
  const change = (key: string, text: string) => {
    const { [key]: _, ...others } = draft?.values ?? {};
    const present = stated.values[key] ?? "";
    const values = text === present ? others : { ...others, [key]: text };
    const shown = Object.fromEntries(Object.keys(values).map((each) => [each, draft?.shown[each] ?? present]));
    store.set(Object.keys(values).length ? { values, shown, why: draft?.why ?? "" } : null);
  };
  const keys = [...new Set([...USUAL_KEYS, ...Object.keys(stated.values), ...added])];
  const own =
    episode &&
    `episodes.${
      episodeName(id, episode.id)
        .slice(id.length + 1)
        .split(".cut")[0]
    }.`;
  const isOfAnother = (key: string) =>
    key.startsWith("episodes.") && !(own && key.startsWith(own)) && !added.includes(key);
  const row = (key: string) => (
    <Row
      key={key}
      name={key}
      text={draft?.values[key] ?? stated.values[key] ?? ""}
      was={draft && Object.hasOwn(draft.values, key) ? (stated.values[key] ?? "") : undefined}
      unstated={
        key === "program" ? verdict.program : key === "episodes" ? "[{start_s: 0, end_s: 4.5}, …]" : "Not stated"
      }
      choices={key === "program" ? stated.programs : key.endsWith("outcome") ? OUTCOMES : []}
      isLong={/^[[{]/.test(stated.values[key] ?? "")}
      isCorrected={stated.corrected.includes(key)}
      isNew={key === added.at(-1) && !draft?.values[key]}
      fault={preview?.faults[key]}
      meant={preview?.nearest[key]}
      onChange={(text) => change(key, text)}
    />
  );
  const others = keys.filter(isOfAnother);
  const suggested = [
    ...stated.known_keys,
    ...(own ? ["start_s", "end_s", "task", "outcome"].map((key) => own + key) : []),
  ];
  return (
    <div className={styles.editor}>
      <div className={styles.keys}>
        <p className="muted small">What is stated about the recording. A correction also holds for later uploads.</p>
        {stated.faults.map((fault) => (
          <Notice key={fault} tone="warn">
            {fault}
          </Notice>
        ))}
        {keys.filter((key) => !isOfAnother(key)).map(row)}
        <NewKey suggested={suggested.filter((key) => !keys.includes(key))} onAdd={(key) => setAdded([...added, key])} />
        {others.length > 0 && (
          <details>
            <summary className="muted small">
              {counted(others.length, "value")} of {own ? "other" : "its"} episodes
            </summary>
            <div className="stack">{others.map(row)}</div>
          </details>
        )}
      </div>
      {draft && <SaveCorrection capture={id} store={store} draft={draft} preview={preview} error={error} />}
    </div>
  );
}

type RowProps = {
  name: string;
  text: string;
  /** The saved value, if this one is not saved. */
  was?: string;
  /** What an empty field shows. */
  unstated: string;
  choices: string[];
  isLong: boolean;
  isCorrected: boolean;
  isNew: boolean;
  fault?: string;
  meant?: string;
  onChange: (text: string) => void;
};

function Row({ name, text, was, unstated, choices, isLong, isCorrected, isNew, fault, meant, onChange }: RowProps) {
  const id = useId();
  const control = {
    id,
    value: text,
    "aria-invalid": Boolean(fault),
    "aria-describedby": `${id}-notes`,
    autoFocus: isNew,
  };
  return (
    <div className={styles.key} data-unsaved={was !== undefined} data-long={isLong}>
      <label htmlFor={id}>{name}</label>
      {isLong ? (
        <textarea
          {...control}
          className="mono"
          rows={3}
          spellCheck={false}
          onChange={({ target }) => onChange(target.value)}
        />
      ) : (
        <input
          {...control}
          list={`${id}-choices`}
          autoComplete="off"
          placeholder={unstated}
          onChange={({ target }) => onChange(target.value)}
        />
      )}
      <datalist id={`${id}-choices`}>
        {choices.map((choice) => (
          <option key={choice} value={choice} />
        ))}
      </datalist>
      <div id={`${id}-notes`} className="small">
        {fault && (
          <p className={styles.fault} role="alert">
            <Message text={fault} />
          </p>
        )}
        {meant && <p className="muted">This would be a key of your own. Did you mean {meant}?</p>}
        {was !== undefined ? (
          <p className="muted truncate">{was ? `Was ${was}` : "Was not stated"}</p>
        ) : (
          isCorrected && <Badge>corrected</Badge>
        )}
      </div>
    </div>
  );
}

function NewKey({ suggested, onAdd }: { suggested: string[]; onAdd: (key: string) => void }) {
  const [[key, setKey], id] = [useState(""), useId()];
  return (
    <form
      className="row"
      onSubmit={(event) => {
        event.preventDefault();
        onAdd(key.trim());
        setKey("");
      }}
    >
      <input
        className="grow"
        list={id}
        aria-label="Another key"
        placeholder="Another key, or one of your own"
        value={key}
        onChange={({ target }) => setKey(target.value)}
      />
      <datalist id={id}>
        {suggested.map((each) => (
          <option key={each} value={each} />
        ))}
      </datalist>
      <Button type="submit" icon={Plus} disabled={!key.trim()}>
        Add
      </Button>
    </form>
  );
}
