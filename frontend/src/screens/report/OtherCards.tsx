import { Link } from "wouter";
import { Status } from "../../components/Badge";
import { Card } from "../../components/Card";
import { Message } from "../../components/Message";
import { Loaded } from "../../components/States";
import { useApi } from "../../lib/api";
import { counted, episodeName, number, percent } from "../../lib/format";
import { browseLink, captureLink, releaseLink } from "../../lib/links";
import { Answers } from "../releases/Answers";
import type { Acceptance } from "../releases/types";
import { Bar, Count } from "./parts";
import styles from "./Report.module.css";
import type { Report } from "./types";

export function HandsCard({ report: { hands, program } }: { report: Report }) {
  if (!hands.length) return null;
  return (
    <Card id="hands" title="Hands in view">
      <p className="muted">
        The share of steps with a hand in the exported picture, held episodes included. A hand that the estimator misses
        counts as out of view.
      </p>
      {["contributor", "device"].map((key) => (
        <table key={key} className={styles.table} style={{ tableLayout: "fixed" }}>
          <thead>
            <tr>
              <th>By {key}</th>
              <td />
              {["Either hand", "Left", "Right", "Lowest episode", "Episodes"].map((title) => (
                <th key={title} className="number">
                  {title}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {hands
              .filter(({ by }) => by === key)
              .map(({ by, value, share, left_share, right_share, lowest_share, episodes }) => (
                <tr key={JSON.stringify(value)}>
                  <th scope="row">{value ?? <span className="muted">Not stated</span>}</th>
                  <td className={styles.barCell}>
                    <Bar part={share} whole={1} tone="good" />
                  </td>
                  {[share, left_share, right_share, lowest_share].map((part, index) => (
                    <td key={index} className="number">
                      {percent(part)}
                    </td>
                  ))}
                  <td className="number">
                    <Count value={episodes} figure={{ of: "hands", program, by, value }} />
                  </td>
                </tr>
              ))}
          </tbody>
        </table>
      ))}
    </Card>
  );
}

export function RecaptureCard({ report: { recapture, retakes } }: { report: Report }) {
  const person = (index: number) => recapture[index]?.contributor?.toLowerCase();
  return (
    <Card id="recapture" title="To record again">
      {recapture.map(({ contributor, capture, episode, task, check, what_happened, what_to_do }, index) => (
        <div key={`${capture}/${episode}/${check}`}>
          {(!index || person(index) !== person(index - 1)) && <h3>{contributor ?? "No contributor is stated"}</h3>}
          <Link href={captureLink(capture, episode)}>{episodeName(capture, episode)}</Link>{" "}
          <span className="muted">{task}</span>
          <div className="small">
            <Message text={`${what_happened} ${what_to_do}`} />
          </div>
        </div>
      ))}
      {retakes > recapture.length && <p className="muted">And {number(retakes - recapture.length)} more.</p>}
      {!retakes && <p className="muted">Nothing needs recording again.</p>}
    </Card>
  );
}

export function AcceptanceCard({ name }: { name: string }) {
  const query = useApi<Acceptance>("/releases/acceptance", { name });
  return (
    <Card
      title={`Release ${name}`}
      actions={<Link href={`${releaseLink(name)}?tab=acceptance`}>Examples, changes and checks</Link>}
    >
      <Loaded query={query}>
        {({ state, episodes, answers }) => (
          <>
            <div className="row">
              <Status value={state} />
              <Link href={browseLink({ release: name })}>{counted(episodes, "episode")}</Link>
            </div>
            <Answers answers={answers} />
          </>
        )}
      </Loaded>
    </Card>
  );
}
