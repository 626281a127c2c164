import type { Span } from "./types";

/** Round values between two ends, about `count` of them. */
export function ticks(least: number, most: number, count: number): number[] {
  const rough = (most - least) / count;
  if (!(rough > 0)) return [least];
  const power = 10 ** Math.floor(Math.log10(rough));
  const every = [1, 2, 5, 10].map((n) => n * power).find((step) => step >= rough) ?? rough;
  return multiples(least, most, every);
}

function multiples(least: number, most: number, every: number): number[] {
  const first = Math.ceil(least / every);
  return Array.from({ length: Math.floor(most / every) - first + 1 }, (_, n) => +((first + n) * every).toPrecision(12));
}

const ROUND_S = [15, 30, 60, 120, 300, 600, 900, 1800, 3600];

export function timeTicks({ start_s, end_s }: Span, count: number): number[] {
  const rough = (end_s - start_s) / count;
  const every = rough > 10 && ROUND_S.find((step) => step >= rough);
  return every ? multiples(start_s, end_s, every) : ticks(start_s, end_s, count);
}

/** Seconds, or minutes and seconds once there are many. */
export function clock(at_s: number): string {
  if (at_s < 100) return `${at_s} s`;
  const seconds = +(at_s % 60).toFixed(3);
  return `${Math.floor(at_s / 60)}:${seconds < 10 ? "0" : ""}${seconds}`;
}

/** A value with the digits that matter on a scale of this height. */
export function onScale(value: number, height: number): string {
  const digits = 2 - Math.floor(Math.log10(height || Math.abs(value) || 1));
  if (value && (digits > 6 || Math.abs(value) >= 1e7)) return value.toExponential(2);
  return value.toFixed(Math.min(Math.max(digits, 0), 6)).replace(/^-(?=[0.]+$)/, "");
}

export const shareOf = (at_s: number, view: Span) => (at_s - view.start_s) / (view.end_s - view.start_s);

export const percentOf = (at_s: number, view: Span) => `${Math.min(Math.max(shareOf(at_s, view), -0.1), 1.1) * 100}%`;
