import { Check, CircleHelp, X } from "lucide-react";
import { Badge } from "../../components/Badge";
import { Message } from "../../components/Message";
import type { Acceptance } from "./types";
import styles from "./Version.module.css";

const TONES = { yes: "good", no: "bad", unverified: "neutral" } as const;
const ICONS = { yes: Check, no: X, unverified: CircleHelp };

/** The acceptance questions. Each opens to its evidence. */
export function Answers({ answers, open }: { answers: Acceptance["answers"]; open?: boolean }) {
  return (
    <div>
      {answers.map(({ question, answer, evidence }) => (
        <details key={question} className={styles.answer} open={open}>
          <summary>
            {question} <Badge tone={TONES[answer]}>{answer}</Badge>
          </summary>
          <ul className="plain-list muted small">
            {evidence.map(({ answer, finding }) => {
              const Icon = ICONS[answer];
              return (
                <li key={finding} className={TONES[answer]}>
                  <Icon role="img" aria-label={answer} /> <Message text={finding} />
                </li>
              );
            })}
          </ul>
        </details>
      ))}
    </div>
  );
}
