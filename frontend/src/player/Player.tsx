import { EyeOff } from "lucide-react";
import { memo, useCallback } from "react";
import { Button } from "../components/Button";
import { Message } from "../components/Message";
import { ErrorNotice } from "../components/Notice";
import { Empty } from "../components/States";
import { useReminder } from "../lib/drafts";
import { capitalised } from "../lib/format";
import { useKeys } from "../lib/keys";
import type { Finding } from "./bars";
import { useContents } from "./contents";
import type { PlayerController } from "./controller";
import { Lanes } from "./Lanes";
import { OverlaySwitches } from "./OverlaySwitches";
import { type Overlays, useChunk } from "./overlays";
import styles from "./Player.module.css";
import { Ruler } from "./Ruler";
import { Signals } from "./Signals";
import { Stage } from "./Stage";
import { stepUnder } from "./Track";
import { isLarge, Transport } from "./Transport";
import type { Details, Timeline } from "./types";
import { UnsavedBounds } from "./UnsavedBounds";

/** `reasons` are the moments that lowered a score. */
type Props = { player: PlayerController; details: Details; reasons?: Finding[] };

/** The cameras, the timeline and the plots of an episode or a take, with the keys that play them. */
export const Player = memo(function Player(props: Props) {
  const { player, details } = props;
  const [timeline, draft] = [details.timeline ?? details.without_pictures, player.draft.useValue()];
  useReminder(player.draft, `The new bounds in ${details.capture} are not saved.`);
  return (
    <section className={styles.player} aria-label="Player" data-large={isLarge.useValue()}>
      {!details.timeline && (
        <Empty icon={EyeOff} title="There are no pictures to show">
          <Message text={capitalised(details.unseen ?? "")} />
        </Empty>
      )}
      {timeline && <Playable {...props} timeline={timeline} />}
      {draft && <UnsavedBounds player={player} details={details} draft={draft} />}
    </section>
  );
});

function Playable({ player, details, timeline, reasons }: Props & { timeline: Timeline }) {
  const source = { capture: details.capture, contents: timeline.contents };
  const overlays = useContents<Overlays>("/episode/overlays", source, {}, details.timeline !== null);
  const chunk = useChunk(player, source, timeline.window[1], overlays.data);
  const failed = [overlays, chunk].find(({ error }) => error);
  const stepBy = (sign: number) => (event: KeyboardEvent) =>
    player.stepBy(sign * (event.shiftKey ? Math.ceil(timeline.rate_hz) : 1));
  useKeys({
    " ": player.toggle,
    ArrowLeft: stepBy(-1),
    ArrowRight: stepBy(1),
    "[": () => player.mark("start_s"),
    "]": () => player.mark("end_s"),
    Escape: player.unmark,
    "+": () => player.zoom(0.5),
    "=": () => player.zoom(0.5),
    "-": () => player.zoom(2),
  });
  return (
    <>
      <Stage player={player} details={details} timeline={timeline} chunk={chunk.data} />
      {failed && (
        <ErrorNotice
          error={new Error(`Hands and redaction cannot be outlined. ${failed.error?.message}`)}
          action={
            <Button compact onClick={() => failed.refetch()}>
              Try again
            </Button>
          }
        />
      )}
      <Transport player={player} timeline={timeline}>
        <OverlaySwitches details={details} overlays={overlays.data} />
      </Transport>
      <div className={styles.below} ref={useWheel(player)}>
        <Ruler player={player} timeline={timeline} />
        <Lanes {...{ player, details, timeline, reasons }} hidden={overlays.data?.hidden} />
        <Signals player={player} source={source} timeline={timeline} />
      </div>
    </>
  );
}

/** A pinch, or the wheel with Ctrl, zooms, and a sideways scroll pans. React's own listener could not stop the page. */
function useWheel(player: PlayerController) {
  return useCallback(
    (element: HTMLElement | null) => {
      const onWheel = (event: WheelEvent) => {
        const track = event.target instanceof Element && event.target.closest("[data-track]");
        const [first, end] = player.view.get();
        if (track && (event.ctrlKey || event.metaKey))
          player.zoom(
            Math.exp(Math.max(Math.min(event.deltaY / 100, 0.3), -0.3)),
            stepUnder(player, track, event.clientX),
          );
        else if (track && Math.abs(event.deltaX) > Math.abs(event.deltaY))
          player.setView(first + (event.deltaX / track.clientWidth) * (end - first), end - first);
        else return;
        event.preventDefault();
      };
      element?.addEventListener("wheel", onWheel, { passive: false });
      return () => element?.removeEventListener("wheel", onWheel);
    },
    [player],
  );
}
