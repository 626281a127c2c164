import { useEffect, useState } from "react";
import { Frame, NoPicture } from "../../components/Frame";
import { get } from "../../lib/api";
import { videoUrl } from "../../lib/links";
import type { Card } from "./api";
import styles from "./Grid.module.css";

const HOVER_MS = 150; // a pointer that only passes over starts nothing

export const middleOf = ({ start_s, length_s }: Pick<Card, "start_s" | "length_s">) =>
  Number((start_s + (length_s ?? 0) / 2).toFixed(2));

export function Thumbnail({ card, isPlaying }: { card: Card; isPlaying: boolean }) {
  const { capture, state } = card;
  if (!card.has_camera) return <NoPicture text="No camera" />;
  if (card.is_waiting) return <NoPicture text="Waits to be checked again" />;
  if (card.privacy === "unverified") return <NoPicture text="Hidden until it is redacted" />;
  return (
    <>
      <Frame capture={capture} state={state} at_s={card.found_at_s ?? middleOf(card)} width={400} alt="" />
      {isPlaying && <Preview card={card} />}
    </>
  );
}

/** Loops the episode, from the moment that a search found if there is one. */
function Preview({ card }: { card: Card }) {
  const { capture, state } = card;
  const [clipStartS, setClipStartS] = useState<number>();
  const [hasFailed, setHasFailed] = useState(false);
  useEffect(() => {
    const ask = () =>
      get<{ start_s: number }>("/clip", { capture }).then(
        ({ start_s }) => setClipStartS(start_s),
        () => setHasFailed(true),
      );
    const timer = setTimeout(ask, HOVER_MS);
    return () => clearTimeout(timer);
  }, [capture]);
  if (hasFailed) return <div className={styles.cannotPlay}>It cannot be played. Open it to see why.</div>;
  if (clipStartS === undefined) return null;
  const firstS = Math.max(card.start_s - clipStartS, 0);
  const fromS = card.found_at_s === null ? firstS : Math.max(card.found_at_s - clipStartS - 1, firstS);
  const again = (video: HTMLVideoElement) => {
    video.currentTime = firstS;
    video.play().catch(() => undefined); // it rejects when the pointer leaves first
  };
  return (
    <video
      src={`${videoUrl({ capture, state })}#t=${fromS}`}
      muted
      autoPlay
      playsInline
      onTimeUpdate={({ currentTarget }) =>
        currentTarget.currentTime >= firstS + (card.length_s ?? Infinity) && again(currentTarget)
      }
      onEnded={({ currentTarget }) => again(currentTarget)}
      onError={() => setHasFailed(true)}
    />
  );
}
