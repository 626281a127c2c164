import { EyeOff, VideoOff } from "lucide-react";
import { Message } from "../components/Message";
import { Empty } from "../components/States";
import { capitalised } from "../lib/format";
import { useKeys } from "../lib/keys";
import type { PlayerController } from "./controller";
import styles from "./Player.module.css";
import { Stage } from "./Stage";
import { Transport } from "./Transport";
import type { Details } from "./types";

/** The cameras, the timeline and the plots of an episode or a take, with the keys that play them. */
export function Player({ player, details }: { player: PlayerController; details: Details }) {
  const { timeline, unseen } = details;
  const stepBy = (sign: number) => (event: KeyboardEvent) =>
    player.stepBy(sign * (event.shiftKey ? Math.ceil(timeline?.rate_hz ?? 1) : 1));
  useKeys(
    timeline
      ? {
          " ": player.toggle,
          ArrowLeft: stepBy(-1),
          ArrowRight: stepBy(1),
          "[": () => player.mark("start_s"),
          "]": () => player.mark("end_s"),
          Escape: player.unmark,
          "+": () => player.zoom(0.5),
          "-": () => player.zoom(2),
        }
      : {},
  );
  if (!timeline)
    return (
      <section className={styles.player} aria-label="Player">
        <Empty icon={unseen ? EyeOff : VideoOff} title={unseen ? "It cannot be shown" : "There is nothing to play"}>
          <Message text={capitalised(unseen ?? "no clips were made of this capture. Its checks say why.")} />
        </Empty>
      </section>
    );
  return (
    <section className={styles.player} aria-label="Player">
      <Stage player={player} details={details} timeline={timeline} />
      <Transport player={player} timeline={timeline} />
    </section>
  );
}
