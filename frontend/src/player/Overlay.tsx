import type { PlayerController } from "./controller";
import styles from "./Player.module.css";
import type { Camera, Details, Label, Timeline } from "./types";

type Props = { player: PlayerController; details: Details; timeline: Timeline; camera: Camera };

const BOXED = ["box", "ellipse", "mask"];

/** Where a label is at a moment. A shape that moves on is on its way to the next. */
function pointsAt({ shapes }: Label, camera: string, at_s: number, rate_hz: number): number[] | null {
  const index = shapes.findLastIndex(({ start_s }) => start_s <= at_s);
  const [shape, next] = [shapes[index], shapes[index + 1]];
  if (!shape?.is_seen || shape.camera !== camera) return null;
  if (at_s >= Math.max(shape.end_s, shape.start_s + 1 / rate_hz)) return null;
  if (!shape.moves_on || next?.points.length !== shape.points.length) return shape.points;
  const share = (at_s - shape.start_s) / (next.start_s - shape.start_s);
  return shape.points.map((value, n) => value + share * ((next.points[n] ?? value) - value));
}

const rectangle = ([left = 0, top = 0, right = 0, bottom = 0]: number[]) => ({
  x: left,
  y: top,
  width: right - left,
  height: bottom - top,
});

/** What is drawn over one camera, in the clip's pixels. */
export function Overlay({ player, details, timeline, camera }: Props) {
  const [step, box, selected] = [player.step.useValue(), player.box.useValue(), player.selected.useValue()];
  const at_s = player.seconds(step) + 0.0005;
  return (
    <svg
      className={styles.overlay}
      viewBox={`0 0 ${camera.width} ${camera.height}`}
      fontSize={camera.width / 36}
      aria-hidden
    >
      {details.labels.map((label) => {
        const points = label.status !== "rejected" && pointsAt(label, camera.key, at_s, timeline.rate_hz);
        return (
          points && (
            <g key={label.id} className={label.id === selected ? styles.selectedShape : styles.shape}>
              {BOXED.includes(label.kind) ? (
                <rect {...rectangle(points)} />
              ) : (
                <path
                  className={styles.dots}
                  d={points.map((value, n) => (n % 2 ? `${value}h0` : `M${value} `)).join("")}
                />
              )}
              <text x={points[0]} y={points[1]} dx="0.3em" dy="1.1em">
                {label.title}
              </text>
            </g>
          )
        );
      })}
      {box?.camera === camera.key && <rect className={styles.drawn} {...rectangle(box.box)} />}
    </svg>
  );
}
