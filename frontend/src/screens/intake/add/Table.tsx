import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Sheet } from "lucide-react";
import { Badge } from "../../../components/Badge";
import { Field } from "../../../components/Field";
import { Message } from "../../../components/Message";
import { ErrorNotice, Notice } from "../../../components/Notice";
import { post } from "../../../lib/api";
import { capitalised, counted, words } from "../../../lib/format";
import { ALL_RIGHTS } from "../../../lib/rights";
import styles from "./Add.module.css";
import { change, draft, type Origin, type Preview, usedSheets } from "./draft";

type Reading = {
  headings: string[];
  fault: string | null;
  remarks: string[];
  rows?: number;
  with_a_no?: number;
  without_row?: number;
};

const MEANINGS = [
  ["", "As its heading says"],
  ["file", "The recording's file"],
  ...["contributor", "task", "outcome", "session", "environment", "device"].map((key) => [key, capitalised(key)]),
  ["consent", "Consent"],
  ["not_consent", "Consent refused"],
  ["rights", "A list of rights"],
  ["rights_expire", "When rights end"],
  ...ALL_RIGHTS.flatMap((right) => [
    [right, `Right: ${words(right)}`],
    [`not_${right}`, `Right refused: ${words(right)}`],
  ]),
  ["ignore", "Nothing: ignore it"],
];

type Props = { name: string; preview: Preview; origin: Origin; version: number };

/** A table among the files, which may be a metadata sheet with a row for each recording. */
export function Table({ name, preview, origin, version }: Props) {
  const current = draft.useValue();
  const isUsed = usedSheets(preview, current).includes(name);
  const columns = current.columns[name] ?? {};
  const { data, error } = useQuery({
    queryKey: ["/intake/sheet", origin, version, name, columns],
    queryFn: () => post<Reading>("/intake/sheet", { ...origin, sheet: name, columns }),
    enabled: isUsed,
    staleTime: "static",
    gcTime: 0,
    placeholderData: keepPreviousData,
  });
  const mean = (heading: string, key: string) => {
    const meanings = Object.entries({ ...columns, [heading]: key }).filter(([, meaning]) => meaning);
    change({ columns: { ...current.columns, [name]: Object.fromEntries(meanings) } });
  };
  const needsMapping = Boolean(data?.fault) || data?.remarks.some((remark) => remark.includes("--column"));
  return (
    <li>
      <Sheet />
      <div className={styles.tight}>
        <div className="row">
          <strong className={styles.name}>{name}</strong>
          {isUsed && data?.rows !== undefined && <span className="muted">{counted(data.rows, "row")}</span>}
          {isUsed && Boolean(data?.with_a_no) && <Badge>{counted(data?.with_a_no ?? 0, "row")} with a no</Badge>}
          <label className={styles.use}>
            <input
              type="checkbox"
              checked={isUsed}
              onChange={({ target }) => change({ used: { ...current.used, [name]: target.checked } })}
            />
            Use as metadata sheet
          </label>
        </div>
        {!isUsed && <p className="muted small">It will not be read.</p>}
        {isUsed && <ErrorNotice error={error} />}
        {isUsed && data && (
          <>
            {data.fault && <Notice tone="bad">{data.fault}</Notice>}
            {Boolean(data.without_row) && (
              <p className="small">It has no row for {counted(data.without_row ?? 0, "recording")}.</p>
            )}
            <div className={styles.remarks}>
              {data.remarks.map((remark) => (
                <p key={remark} className="small">
                  <Message text={remark} />
                </p>
              ))}
            </div>
            {data.headings.length > 0 && (
              <details open={needsMapping || Object.keys(columns).length > 0}>
                <summary className="small muted">Column mapping</summary>
                <div className={styles.options}>
                  {data.headings.map((heading) => (
                    <Field key={heading} label={heading}>
                      <select value={columns[heading] ?? ""} onChange={({ target }) => mean(heading, target.value)}>
                        {MEANINGS.map(([key, title]) => (
                          <option key={key} value={key}>
                            {title}
                          </option>
                        ))}
                      </select>
                    </Field>
                  ))}
                </div>
              </details>
            )}
          </>
        )}
      </div>
    </li>
  );
}
