import { Maximize2, Minimize2 } from "lucide-react";
import { type CSSProperties, type PointerEvent, useRef, useState } from "react";
import { Button } from "../components/Button";
import { Notice } from "../components/Notice";
import { soundUrl, videoUrl } from "../lib/links";
import { clamp, type PlayerController } from "./controller";
import { Overlay } from "./Overlay";
import type { Chunk } from "./overlays";
import styles from "./Player.module.css";
import type { Camera, Details, Timeline } from "./types";

type Props = { player: PlayerController; details: Details; timeline: Timeline; chunk?: Chunk };

const LEAST_DRAG_PX = 4;

export const cameraName = (key: string) => key.replace(/^observation\.images\./, "");

/** Every camera, and the sound. */
export function Stage({ player, details, timeline, chunk }: Props) {
  const [alone, isMuted] = [player.alone.useValue(), player.isMuted.useValue()];
  const sound = useClip(soundUrl({ capture: details.capture, state: timeline.contents }), "The sound");
  const shown = timeline.cameras.filter(({ key }) => !alone || key === alone);
  const columns = shown.length <= 3 ? shown.length : Math.ceil(shown.length / 2);
  return (
    <>
      {shown.length > 0 && (
        <div
          className={styles.stage}
          style={{ "--rows": Math.ceil(shown.length / columns), "--columns": columns } as CSSProperties}
        >
          {timeline.cameras.map((camera) => (
            <CameraView
              key={camera.key}
              {...{ player, details, timeline, camera, chunk }}
              hidden={!shown.includes(camera)}
            />
          ))}
        </div>
      )}
      {timeline.has_sound && (
        <audio key={sound.key} ref={player.attach} src={sound.url} muted={isMuted} onError={sound.onError} />
      )}
      {sound.failure}
    </>
  );
}

/** A browser does not say why a clip failed, so the server is asked. */
function useClip(url: string, name: string) {
  const [tries, setTries] = useState(0);
  const [failed, setFailed] = useState<{ key: string; why: string }>();
  const key = `${url} ${tries}`;
  const onError = async () => {
    const why = await fetch(url, { headers: { Range: "bytes=0-0" } })
      .then(async (answer) => (answer.ok ? "This browser could not decode it." : (await answer.json()).error))
      .catch(() => "The server does not answer.");
    setFailed({ key, why });
  };
  const again = (
    <Button compact onClick={() => setTries(tries + 1)}>
      Try again
    </Button>
  );
  const failure = failed?.key === key && (
    <Notice tone="bad" action={again}>{`${name} cannot be played. ${failed.why}`}</Notice>
  );
  return { url, key, onError, failure };
}

function CameraView({ player, details, timeline, camera, chunk, hidden }: Props & { camera: Camera; hidden: boolean }) {
  const clip = useClip(
    videoUrl({ capture: details.capture, camera: camera.key, state: timeline.contents }),
    "The clip",
  );
  const isAlone = player.alone.useValue() === camera.key;
  const from = useRef<[number, number] | null>(null);
  const name = cameraName(camera.key);
  const [loaded, setLoaded] = useState<string>();
  const drag = (event: PointerEvent) => {
    if (!from.current || !event.buttons) return;
    const [[x, y], { left, top, width, height }] = [from.current, event.currentTarget.getBoundingClientRect()];
    if (Math.hypot(event.clientX - x, event.clientY - y) < LEAST_DRAG_PX) return;
    const box = [Math.min, Math.max].flatMap((pick) => [
      clamp((pick(x, event.clientX) - left) / width, 0, 1) * camera.width,
      clamp((pick(y, event.clientY) - top) / height, 0, 1) * camera.height,
    ]);
    player.box.set({ camera: camera.key, framing: camera.framing, box });
  };
  return (
    <figure
      className={styles.camera}
      style={{ "--aspect": camera.width / camera.height } as CSSProperties}
      hidden={hidden}
      aria-label={name}
    >
      <div
        className={styles.picture}
        onPointerDown={(event) => {
          from.current = [event.clientX, event.clientY];
          event.currentTarget.setPointerCapture(event.pointerId);
        }}
        onPointerMove={drag}
        onLostPointerCapture={() => {
          from.current = null;
        }}
      >
        <video
          key={clip.key}
          ref={player.attach}
          src={clip.url}
          muted
          playsInline
          preload="auto"
          onError={clip.onError}
          onLoadedData={() => setLoaded(clip.key)}
        />
        <Overlay player={player} details={details} timeline={timeline} camera={camera} chunk={chunk} />
      </div>
      <figcaption>
        <span className="truncate">{name}</span>
        {timeline.cameras.length > 1 && (
          <Button
            compact
            variant="quiet"
            icon={isAlone ? Minimize2 : Maximize2}
            label={isAlone ? "Show every camera" : `Show only ${name}`}
            onClick={() => player.alone.set(isAlone ? null : camera.key)}
          />
        )}
      </figcaption>
      {clip.failure ? (
        <div className={styles.failure}>{clip.failure}</div>
      ) : loaded === clip.key ? (
        <CutNotice player={player} timeline={timeline} />
      ) : (
        <p className={styles.blank}>Loading the clip…</p>
      )}
    </figure>
  );
}

/** Says why the picture is black. */
function CutNotice({ player, timeline }: Pick<Props, "player" | "timeline">) {
  const step = player.step.useValue();
  const isCut = timeline.faults.some(
    ({ disposition, start_s, end_s }) =>
      disposition === "cut" && player.stepAt(start_s) <= step && step < player.stepAt(end_s),
  );
  return isCut && <p className={styles.blank}>Cut for privacy</p>;
}
