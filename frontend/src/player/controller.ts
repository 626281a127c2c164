// Keeps the cameras and the sound in step. Each value is a store, so that a new frame redraws only what shows it.

import { type DraftStore, draftOf } from "../lib/drafts";
import { createStore } from "../lib/store";
import type { Draft } from "./bounds";
import type { Details, Timeline } from "./types";

export type Steps = [first: number, end: number];
export type Marks = { start_s?: number; end_s?: number };
export type Box = { camera: string; framing: unknown; box: number[] };

const ROUNDING_S = 0.0005;
const LEAST_STEPS_IN_VIEW = 8;
const NO_TIMELINE = { start_s: 0, rate_hz: 1, window: [0, 1] as Steps, first: 0, end: 1 };

export const clamp = (value: number, least: number, most: number) => Math.min(Math.max(value, least), most);

function withSteps(spans: Steps[], [first, end]: Steps): Steps[] {
  const touching = spans.filter((span) => span[0] <= end && span[1] >= first);
  const joined: Steps = [Math.min(first, ...touching.flat()), Math.max(end, ...touching.flat())];
  return [...spans.filter((span) => !touching.includes(span)), joined].sort((a, b) => a[0] - b[0]);
}

export class PlayerController {
  readonly step = createStore(0);
  readonly isPlaying = createStore(false);
  readonly speed = createStore(1);
  readonly loops = createStore(false);
  readonly isMuted = createStore(false);
  /** The steps that the timeline shows. */
  readonly view = createStore<Steps>([0, 1]);
  readonly marks = createStore<Marks>({});
  readonly box = createStore<Box | null>(null);
  /** The id of the selected label. */
  readonly selected = createStore<string | null>(null);
  /** The camera that is shown alone. */
  readonly alone = createStore<string | null>(null);
  readonly played = createStore<Steps[]>([]);
  readonly heard = createStore<Steps[]>([]);

  /** The time under the pointer, on a plot or the timeline. */
  readonly pointed = createStore<number | null>(null);
  /** Bounds that were dragged and are not saved. */
  readonly draft: DraftStore<Draft>;

  private timeline: Pick<Timeline, keyof typeof NO_TIMELINE> = NO_TIMELINE;
  private clips = "";
  private readonly media = new Set<HTMLMediaElement>();
  private request = 0;

  constructor(details: Details) {
    const shown = (details.timeline ?? details.without_pictures)?.episodes.find(({ is_shown }) => is_shown);
    this.draft = draftOf(`bounds ${details.capture} ${shown?.id}`);
    this.show(details);
  }

  /** Takes the details again, as after a decision. What was played still counts if the clips are the same. */
  show(details: Details) {
    const [before, timeline] = [this.timeline, details.timeline ?? details.without_pictures];
    const clips = details.timeline ? String(details.timeline.contents) : "";
    const at_s = this.seconds(this.step.get());
    this.timeline = timeline ?? NO_TIMELINE;
    if (before !== NO_TIMELINE && clips === this.clips && String(before.window) === String(this.timeline.window))
      return;
    if (clips !== this.clips) for (const steps of [this.played, this.heard]) steps.set([]);
    this.clips = clips;
    this.view.set(this.timeline.window);
    if (before === NO_TIMELINE) this.seek(this.timeline.first);
    else this.seekTo(at_s);
  }

  /** The `ref` of each video and audio element. */
  attach = (element: HTMLMediaElement | null) => {
    if (!element) return;
    this.media.add(element);
    this.seek(this.step.get());
    return () => {
      element.pause();
      this.media.delete(element);
    };
  };

  seconds = (step: number) => this.timeline.start_s + step / this.timeline.rate_hz;
  stepAt = (seconds: number) => Math.ceil((seconds - ROUNDING_S - this.timeline.start_s) * this.timeline.rate_hz);
  seekTo = (seconds: number) => this.seek(this.stepAt(seconds));
  stepBy = (steps: number) => this.seek(this.step.get() + steps);

  seek(wanted: number) {
    const { window, rate_hz } = this.timeline;
    const step = clamp(wanted, window[0], window[1] - 1);
    cancelAnimationFrame(this.request);
    for (const each of this.media) {
      each.pause();
      // The middle of a frame, so that no rounding shows its neighbour.
      each.currentTime = (step + (each instanceof HTMLVideoElement ? 0.5 : 0)) / rate_hz;
    }
    this.isPlaying.set(false);
    this.moveTo(step);
  }

  pause = () => this.isPlaying.get() && this.seek(this.step.get());
  toggle = () => (this.isPlaying.get() ? this.pause() : this.play());

  /** Plays to the end of what can be shown, or only the given stretch. */
  play(stretch?: Marks) {
    const { window, first } = this.timeline;
    if (this.timeline === NO_TIMELINE) return;
    const from = stretch?.start_s === undefined ? undefined : this.stepAt(stretch.start_s);
    this.seek(from ?? (this.step.get() >= window[1] - 1 ? first : this.step.get()));
    const end = Math.min(stretch?.end_s === undefined ? window[1] : this.stepAt(stretch.end_s), window[1]);
    let [clock, lastMs] = [this.step.get(), performance.now()];
    const tick = () => {
      clock += ((performance.now() - lastMs) / 1000) * this.timeline.rate_hz * this.speed.get();
      lastMs = performance.now();
      const loop = this.loop();
      const stop = loop && this.step.get() < loop[1] ? Math.min(loop[1], end) : end;
      const now = clamp(Math.floor(this.keepInStep() ?? clock), this.step.get(), stop);
      if (now > this.step.get()) this.count([this.step.get(), now]);
      if (now < stop) {
        if (now !== this.step.get()) this.moveTo(now);
        this.request = requestAnimationFrame(tick);
      } else if (loop) {
        this.seek(loop[0]);
        this.play(stretch);
      } else this.seek(stop - 1);
    };
    // A browser plays no sound until the page is used. Any other failure is shown in the clip's own place.
    for (const each of this.media) each.play().catch(({ name }) => name === "NotAllowedError" && this.pause());
    this.isPlaying.set(true);
    this.request = requestAnimationFrame(tick);
  }

  /** What loops is the marked stretch, or else the episode. */
  private loop(): Steps | null {
    const { start_s, end_s } = this.marks.get();
    if (!this.loops.get()) return null;
    if (start_s === undefined || end_s === undefined || end_s <= start_s)
      return [this.timeline.first, this.timeline.end];
    return [this.stepAt(start_s), this.stepAt(end_s)];
  }

  /** The slowest sets the pace, so that a frame counts only once every camera and the sound have played it. */
  private keepInStep(): number | null {
    const working = [...this.media].filter((each) => !each.error);
    if (!working.length) return null;
    const slowest_s = Math.min(...working.map((each) => (each.ended ? Number.POSITIVE_INFINITY : each.currentTime)));
    for (const each of working) {
      const ahead_s = each.currentTime - slowest_s;
      const slack_s = each instanceof HTMLVideoElement ? 1 / this.timeline.rate_hz : 0.1;
      const rate = this.speed.get() * (ahead_s > 0.3 + slack_s ? 0.25 : ahead_s > slack_s ? 0.85 : 1);
      if (each.playbackRate !== rate) each.playbackRate = rate;
    }
    return slowest_s * this.timeline.rate_hz;
  }

  /** Fast play skips frames, and a camera that is hidden or has failed shows none, so neither counts as watching. */
  private count(steps: Steps) {
    const media = [...this.media];
    if (!this.clips || this.speed.get() > 1 || this.alone.get()) return;
    if (media.some((each) => each instanceof HTMLVideoElement && each.error)) return;
    this.played.set(withSteps(this.played.get(), steps));
    if (media.some((each) => each instanceof HTMLAudioElement && !each.error && !each.muted && each.volume > 0))
      this.heard.set(withSteps(this.heard.get(), steps));
  }

  private moveTo(step: number) {
    const [first, end] = this.view.get();
    if (step < first || step >= end) this.setView(step - (end - first) * 0.1, end - first);
    this.step.set(step);
  }

  setView(first: number, steps: number) {
    const [least, most] = this.timeline.window;
    const length = Math.min(Math.max(steps, LEAST_STEPS_IN_VIEW), most - least);
    const start = clamp(first, least, most - length);
    this.view.set([start, start + length]);
  }

  zoom(factor: number, around = this.step.get()) {
    const [first, end] = this.view.get();
    if (factor < 1 && end - first <= LEAST_STEPS_IN_VIEW) return;
    this.setView(around + (first - around) * factor, (end - first) * factor);
  }

  /** An end takes in the frame that is shown. */
  mark = (which: keyof Marks) =>
    this.marks.set({ ...this.marks.get(), [which]: this.seconds(this.step.get() + Number(which === "end_s")) });

  unmark = () => {
    this.marks.set({});
    this.box.set(null);
  };

  /** What a privacy pass covers, in seconds. */
  watched() {
    const inSeconds = (spans: Steps[]) => spans.map((span) => span.map(this.seconds));
    return { watched: inSeconds(this.played.get()), heard: inSeconds(this.heard.get()) };
  }
}
