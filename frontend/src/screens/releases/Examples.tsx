import { Link } from "wouter";
import { Frame, NoPicture } from "../../components/Frame";
import { Message } from "../../components/Message";
import { capitalised, episodeName } from "../../lib/format";
import { captureLink } from "../../lib/links";
import type { Example } from "./types";
import styles from "./Version.module.css";

export function Examples({ examples }: { examples: Example[] }) {
  if (!examples.length) return <p className="muted">This version has none.</p>;
  return (
    <div className={styles.examples}>
      {examples.map(({ kind, capture, episode, why, during_s, is_as_built }) => (
        <figure key={episode ?? capture}>
          <Link href={captureLink(capture, episode)}>
            <div className={styles.picture}>
              {is_as_built ? (
                <Frame capture={capture} at_s={during_s ? (during_s[0] + during_s[1]) / 2 : 0} width={480} alt="" />
              ) : (
                <NoPicture text="The video has changed since" />
              )}
            </div>
            <div className="small truncate">{episodeName(capture, episode)}</div>
          </Link>
          <figcaption className="muted small">
            {kind === "accepted" ? why : <Message text={capitalised(why.replace(`episode ${episode}: `, ""))} />}
          </figcaption>
        </figure>
      ))}
    </div>
  );
}
