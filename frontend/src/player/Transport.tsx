import {
  ChevronsDownUp,
  ChevronsUpDown,
  Pause,
  Play,
  Repeat,
  StepBack,
  StepForward,
  Volume2,
  VolumeX,
  X,
} from "lucide-react";
import type { ReactNode } from "react";
import { Button } from "../components/Button";
import { leaveButtonsUnfocused } from "../lib/focus";
import { number } from "../lib/format";
import { createStore } from "../lib/store";
import type { PlayerController } from "./controller";
import styles from "./Player.module.css";
import type { Timeline } from "./types";

type Props = { player: PlayerController; timeline: Timeline; children?: ReactNode };

const SPEEDS = [0.25, 0.5, 1, 2, 4];

/** Whether the pictures take room from the plots. It holds from one episode to the next. */
export const isLarge = createStore(false);

/** The buttons that play, step and mark. */
export function Transport({ player, timeline, children }: Props) {
  const [isPlaying, loops, isMuted] = [player.isPlaying.useValue(), player.loops.useValue(), player.isMuted.useValue()];
  const [speed, { start_s, end_s }, box] = [player.speed.useValue(), player.marks.useValue(), player.box.useValue()];
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: a click leaves the focus where it was, so Space still plays
    <div className={styles.transport} onMouseDown={leaveButtonsUnfocused}>
      <Button
        compact
        variant="quiet"
        icon={StepBack}
        label="Previous frame"
        title="Previous frame (←)"
        shortcut="ArrowLeft"
        onClick={() => player.stepBy(-1)}
      />
      <Button
        className={styles.play}
        icon={isPlaying ? Pause : Play}
        label={isPlaying ? "Pause" : "Play"}
        title="Play or pause (Space)"
        shortcut="Space"
        onClick={player.toggle}
      />
      <Button
        compact
        variant="quiet"
        icon={StepForward}
        label="Next frame"
        title="Next frame (→)"
        shortcut="ArrowRight"
        onClick={() => player.stepBy(1)}
      />
      <Position player={player} hasFrames={timeline.has_frames} />
      <select
        aria-label="Speed"
        title="What is played faster than 1× does not count as watched"
        value={speed}
        onChange={({ target }) => {
          player.speed.set(Number(target.value));
          target.blur();
        }}
      >
        {SPEEDS.map((each) => (
          <option key={each} value={each}>
            {each}×
          </option>
        ))}
      </select>
      <Button
        compact
        variant="quiet"
        icon={Repeat}
        label="Loop"
        title="Loop the episode, or the marked stretch"
        aria-pressed={loops}
        onClick={() => player.loops.set(!loops)}
      />
      {timeline.has_sound && (
        <Button
          compact
          variant="quiet"
          icon={isMuted ? VolumeX : Volume2}
          label={isMuted ? "Turn the sound on" : "Turn the sound off"}
          onClick={() => player.isMuted.set(!isMuted)}
        />
      )}
      <span className={styles.divider} />
      <Button
        compact
        variant="quiet"
        shortcut="["
        title="Mark the start of a stretch"
        aria-pressed={start_s !== undefined}
        onClick={() => player.mark("start_s")}
      >
        Start{start_s !== undefined && ` ${number(start_s, 2)}`}
      </Button>
      <Button
        compact
        variant="quiet"
        shortcut="]"
        title="Mark the end of a stretch"
        aria-pressed={end_s !== undefined}
        onClick={() => player.mark("end_s")}
      >
        End{end_s !== undefined && ` ${number(end_s, 2)}`}
      </Button>
      {(box || (start_s ?? end_s) !== undefined) && (
        <Button
          compact
          variant="quiet"
          icon={X}
          label="Clear the marks and the box"
          shortcut="Escape"
          onClick={player.unmark}
        />
      )}
      <span className="grow" />
      {children}
      {timeline.cameras.length > 0 && <SizeSwitch />}
    </div>
  );
}

function SizeSwitch() {
  const large = isLarge.useValue();
  return (
    <Button
      compact
      variant="quiet"
      icon={large ? ChevronsDownUp : ChevronsUpDown}
      label={large ? "Smaller pictures" : "Larger pictures"}
      onClick={() => isLarge.set(!large)}
    />
  );
}

function Position({ player, hasFrames }: { player: PlayerController; hasFrames: boolean }) {
  const step = player.step.useValue();
  return (
    <span className={styles.position} role="timer" aria-label="Position">
      {player.seconds(step).toFixed(3)} s {hasFrames && <span className="muted">· frame {step}</span>}
    </span>
  );
}
