import type { PlayerController } from "./controller";
import { type Chunk, switches } from "./overlays";
import styles from "./Player.module.css";
import type { Camera, Details, Label, Timeline } from "./types";

type Props = { player: PlayerController; details: Details; timeline: Timeline; camera: Camera; chunk?: Chunk };

// The wrist, and then each finger from its base to its tip.
const FINGERS = [0, 1, 2, 3, 4].map((finger) => [0, ...[1, 2, 3, 4].map((joint) => finger * 4 + joint)]);

const MIDDLE_TIP = 24; // the place of its x among a hand's values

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

const rectangle = ([x = 0, y = 0, right = 0, bottom = 0]: number[]) => ({ x, y, width: right - x, height: bottom - y });
const dots = (points: number[]) => points.map((value, n) => (n % 2 ? `${value}h0` : `M${value} `)).join("");

/** What is drawn over one camera, in the clip's pixels. */
export function Overlay({ player, details, timeline, camera, chunk }: Props) {
  const [step, box, selected] = [player.step.useValue(), player.box.useValue(), player.selected.useValue()];
  const [isOn, at_s] = [switches.useValue(), player.seconds(step) + 0.0005];
  const masks = isOn.redaction ? chunk?.masks.filter((each) => each.camera === camera.key) : undefined;
  const hands = isOn.hands && chunk?.hands?.camera === camera.key ? chunk.hands : undefined;
  return (
    <svg
      className={styles.overlay}
      viewBox={`0 0 ${camera.width} ${camera.height}`}
      fontSize={camera.height / 30}
      aria-hidden
    >
      {masks?.flatMap(({ cause, is_by_hand, rows }) =>
        rows
          .filter((row) => row[0] === step)
          .map(([, ...corners]) => (
            <g
              key={cause + corners}
              className={is_by_hand ? styles.hiddenByHand : styles.detected}
              data-overlay="redaction"
            >
              <rect {...rectangle(corners)} />
              <Caption points={corners} text={is_by_hand ? "by a person" : cause.replace(/s? detected$/, "")} />
            </g>
          )),
      )}
      {(["left", "right"] as const).map((side) => {
        const points = hands?.[side][step - (chunk?.first ?? 0)];
        return (
          points && (
            <g key={side} className={styles[side]} data-overlay="hand">
              {FINGERS.map((finger) => (
                <polyline
                  key={finger[1]}
                  points={finger.map((n) => `${points[2 * n]},${points[2 * n + 1]}`).join(" ")}
                />
              ))}
              <path className={styles.dots} d={dots(points)} />
              <text
                x={points[MIDDLE_TIP]}
                y={Math.min(...points.filter((_, n) => n % 2))}
                dy="-0.6em"
                textAnchor="middle"
              >
                {side}
              </text>
            </g>
          )
        );
      })}
      {details.labels.map((label) => {
        const points =
          isOn.shapes && label.status !== "rejected" && pointsAt(label, camera.key, at_s, timeline.rate_hz);
        return (
          points && (
            <g
              key={label.id}
              className={label.id === selected ? styles.selectedShape : styles.shape}
              data-overlay="shape"
            >
              <Shape kind={label.kind} points={points} />
              <Caption points={points} text={label.kind === "mask" ? `${label.title} (a mask's box)` : label.title} />
            </g>
          )
        );
      })}
      {box?.camera === camera.key && <rect className={styles.drawn} {...rectangle(box.box)} />}
    </svg>
  );
}

function Shape({ kind, points }: { kind: string; points: number[] }) {
  const { x, y, width, height } = rectangle(points);
  if (kind === "ellipse") return <ellipse cx={x + width / 2} cy={y + height / 2} rx={width / 2} ry={height / 2} />;
  if (kind === "box" || kind === "mask") return <rect {...{ x, y, width, height }} />;
  if (kind === "polygon") return <polygon points={points.join(" ")} />;
  if (kind === "polyline") return <polyline points={points.join(" ")} />;
  return <path className={styles.dots} d={dots(points)} />;
}

function Caption({ points: [x, y], text }: { points: number[]; text: string }) {
  return (
    <text x={x} y={y} dx="0.25em" dy="1.05em">
      {text}
    </text>
  );
}
