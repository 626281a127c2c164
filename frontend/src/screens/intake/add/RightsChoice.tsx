import { Badge } from "../../../components/Badge";
import { Button } from "../../../components/Button";
import { Notice } from "../../../components/Notice";
import { capitalised, words } from "../../../lib/format";
import { ALL_RIGHTS, RIGHTS, type Right } from "../../../lib/rights";
import styles from "./Add.module.css";
import { change, draft, type Preview } from "./draft";

type Props = { preview?: Preview; needed: Right[]; mayBeStated: boolean };

/** The rights that the person vouches for. None is ticked for them. */
export function RightsChoice({ preview, needed, mayBeStated }: Props) {
  const { rights } = draft.useValue();
  const limiting = preview?.datasets.filter(({ withheld }) => withheld.length) ?? [];
  const isWithheld = (right: Right) => limiting.some(({ withheld }) => withheld.includes(right));
  const isStated = (right: Right) => preview !== undefined && preview.stated_rights[right] === preview.captures;
  const lacking = ALL_RIGHTS.filter((right) => needed.includes(right) && !rights.includes(right) && !isStated(right));
  const overruled = limiting.find(({ withheld }) => withheld.some((right) => rights.includes(right)));
  return (
    <fieldset aria-label="Rights">
      <div className="row">
        <strong className={`grow ${styles.legend}`}>What may be done with it?</strong>
        <Button
          compact
          disabled={lacking.every(isWithheld)}
          onClick={() => change({ rights: [...rights, ...lacking.filter((right) => !isWithheld(right))] })}
        >
          Tick those needed
        </Button>
      </div>
      {ALL_RIGHTS.map((right) => (
        <label key={right} className={styles.right}>
          <input
            type="checkbox"
            checked={rights.includes(right)}
            onChange={({ target }) =>
              change({ rights: target.checked ? [...rights, right] : rights.filter((each) => each !== right) })
            }
          />
          <strong>{capitalised(words(right))}</strong>
          <span className="muted">{RIGHTS[right]}</span>
          {isWithheld(right) ? (
            <Badge tone="bad">not licensed</Badge>
          ) : isStated(right) ? (
            <Badge tone="good">stated</Badge>
          ) : needed.includes(right) ? (
            <Badge tone={lacking.includes(right) ? "warn" : "neutral"}>needed</Badge>
          ) : (
            right === "annotate" && <Badge>for review</Badge>
          )}
        </label>
      ))}
      {overruled ? (
        <Notice tone="warn">{`${capitalised(overruled.why_withheld)}. Tick that only with its owner's permission.`}</Notice>
      ) : (
        <p className="muted small">
          Tick only what was agreed to.{" "}
          {mayBeStated
            ? "A yes on record counts too, and a no always wins."
            : lacking.length > 0 && "Without those needed it comes in, but cannot be released until they are granted."}
        </p>
      )}
    </fieldset>
  );
}
