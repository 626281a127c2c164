// Numbers and names as people read them. A value that was not measured shows as a dash.

export const NONE = "–";

export const number = (value: number | null | undefined, digits = 0) =>
  value?.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }) ?? NONE;

export const counted = (count: number, noun: string, plural = `${noun}s`) =>
  `${number(count)} ${count === 1 ? noun : plural}`;

export const percent = (share: number | null | undefined) =>
  share === null || share === undefined ? NONE : `${number(share * 100)}%`;

export function duration(seconds: number | null | undefined): string {
  if (seconds === null || seconds === undefined) return NONE;
  if (seconds < 90) return `${number(seconds, seconds < 20 ? 1 : 0)} s`;
  return seconds < 5400 ? `${number(seconds / 60, seconds < 600 ? 1 : 0)} min` : `${number(seconds / 3600, 1)} h`;
}

export function bytes(size: number): string {
  const power = Math.min(Math.floor(Math.log10(Math.max(size, 1)) / 3), 4);
  return `${number(size / 1000 ** power, power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export const dateTime = (iso: string) =>
  new Date(iso).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

/** Turns a code such as `needs_review` into words. Never use it on people's own text. */
export const words = (code: string) => code.replaceAll("_", " ");

export const capitalised = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

/** An episode's id may begin with its capture's pseudonym in exports, which tells a reader nothing. */
export const episodeName = (capture: string, episode?: string | null) =>
  !episode ? capture : episode.startsWith(`${capture}.`) ? episode : capture + episode.slice(episode.indexOf("."));
