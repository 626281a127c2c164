// The app's addresses.

import { withQuery } from "./api";

/** Browse's filters. Several values of one key are alternatives, and a manifest key is `key.NAME`. */
export type Filters = Record<string, string | string[]>;

export function browseLink(filters: Filters = {}): string {
  const pairs = Object.entries(filters).flatMap(([key, values]) => [values].flat().map((value) => [key, value]));
  return pairs.length ? `/browse?${new URLSearchParams(pairs)}` : "/browse";
}

export const captureLink = (capture: string, episode?: string | null, atS?: number | null) =>
  withQuery(`/captures/${encodeURIComponent(capture)}`, { episode, t: atS });

export const reviewLink = (capture?: string) => (capture ? `/review#${encodeURIComponent(capture)}` : "/review");

export const releaseLink = (name: string) => `/releases/${encodeURIComponent(name).replace("%40", "@")}`;

type Media = { capture: string; camera?: string; state?: number };

/** A clip may be a copy of AV1 packets, which Safari plays only on newer hardware. */
const codec = document.createElement("video").canPlayType('video/mp4; codecs="av01.0.04M.08"') ? undefined : "h264";

export const videoUrl = (media: Media) => withQuery("/api/video", { ...media, codec });
export const soundUrl = (media: Media) => withQuery("/api/sound", media);
export const frameUrl = (frame: Media & { at_s: number; width?: number }) => withQuery("/api/frame", frame);
