// The clips, with labels' shapes over them, and one timeline that scrubs them all. Time is counted in steps.

const COLOURS = ["#6ea8fe", "#f0c05a", "#5fd08a", "#ff8585", "#c49bff", "#5ed3d9", "#ff9f5a", "#b8c0cc"];
const STATUS_COLOURS = { needs_review: "#8a6a1c", proposed: "#8a6a1c", rejected: "#5a3030", accepted: "#2b6b45" };
const BOXED = ["box", "ellipse", "mask"];
const GUTTER = 190, BAR = 20, LINE = 16, RULER = 20, MOST_ROWS_OF_A_LAYER = 4;

export class Player {
  constructor(cameras, canvas, position) {
    Object.assign(this, { cameras, canvas, position, videos: [], sound: null, timeline: null, timer: null, marks: {}, box: null });
    const scrub = (event) => event.buttons && this.timeline && this.seek(Math.floor(this.stepAt(event.offsetX)));
    canvas.onpointerdown = canvas.onpointermove = scrub;
    canvas.addEventListener("wheel", (event) => this.zoom(event), { passive: false });
    addEventListener("resize", () => this.draw());
    // What plays in a hidden tab has not been watched.
    document.addEventListener("visibilitychange", () => document.hidden && this.timer !== null && this.seek(this.step));
  }

  // With `stays`, it is the same item after a decision, so the playhead does not move.
  show(capture, details, stays) {
    this.pause();
    this.unmark();
    const { timeline, labels, state } = details;
    const keeps = stays && this.timeline && timeline;
    // What was played still counts after a decision that left the clips as they were.
    const clips = JSON.stringify([details.privacy?.clips, details.privacy?.cuts]);
    if (!keeps || clips !== this.clips) Object.assign(this, { played: new Set(), heard: new Set() });
    Object.assign(this, { timeline, labels, clips, selected: null });
    this.videos = (timeline?.cameras ?? []).map((camera) => this.addCamera(capture, camera, state));
    this.sound = timeline?.has_sound ? new Audio(`sound?${new URLSearchParams({ capture, state })}`) : null;
    this.cameras.replaceChildren(...this.videos.map((each) => each.frame), this.sound ?? "");
    for (const each of this.media) each.onerror = () => this.media.includes(each) && this.onerror?.();
    this.canvas.hidden = !timeline;
    this.position.textContent = "";
    if (!timeline) return;
    if (!keeps) this.view = [...timeline.window];
    this.seek(keeps ? this.step : timeline.first);
  }

  addCamera(capture, camera, state) {
    const [frame, video, overlay] = ["div", "video", "canvas"].map((tag) => document.createElement(tag));
    frame.className = "camera";
    frame.style.setProperty("--aspect", camera.width / camera.height);
    Object.assign(video, { muted: true, src: `video?${new URLSearchParams({ capture, camera: camera.key, state })}` });
    const pixel = (event) => [
      Math.min(Math.max(event.offsetX / overlay.clientWidth, 0), 1) * camera.width,
      Math.min(Math.max(event.offsetY / overlay.clientHeight, 0), 1) * camera.height,
    ];
    let from = null;
    overlay.onpointerdown = (event) => {
      from = pixel(event);
      overlay.setPointerCapture(event.pointerId);
    };
    overlay.onpointermove = (event) => {
      if (!event.buttons || !from) return;
      const to = pixel(event);
      const corners = [Math.min, Math.max].flatMap((pick) => [pick(from[0], to[0]), pick(from[1], to[1])]);
      this.box = { camera: camera.key, framing: camera.framing, box: corners };
      this.draw();
    };
    frame.append(video, overlay);
    return { camera, frame, video, overlay };
  }

  get media() {
    return [...this.videos.map(({ video }) => video), ...(this.sound ? [this.sound] : [])];
  }

  seconds = (step) => this.timeline.start_s + step / this.timeline.rate_hz;
  stepOf = (seconds) => (seconds - this.timeline.start_s) * this.timeline.rate_hz;
  xOf = (step) => GUTTER + ((step - this.view[0]) / (this.view[1] - this.view[0])) * (this.canvas.clientWidth - GUTTER);
  stepAt = (x) => this.view[0] + ((x - GUTTER) / (this.canvas.clientWidth - GUTTER)) * (this.view[1] - this.view[0]);

  seek(step) {
    if (!this.timeline) return;
    this.pause();
    this.step = Math.min(Math.max(step, this.timeline.window[0]), this.timeline.window[1] - 1);
    // The middle of a frame, so that no rounding shows its neighbour.
    for (const { video } of this.videos) video.currentTime = (this.step + 0.5) / this.timeline.rate_hz;
    if (this.sound) this.sound.currentTime = this.step / this.timeline.rate_hz;
    this.draw();
  }

  toggle() {
    if (!this.timeline) return;
    if (this.timer !== null) return this.seek(this.step);
    if (this.step >= this.timeline.window[1] - 1) this.seek(this.timeline.first);
    const { rate_hz, window } = this.timeline;
    const began = performance.now() / 1000 - this.step / rate_hz;
    for (const each of this.media) each.play().catch(() => {});
    const tick = () => {
      // The slowest sets the pace, so that a frame counts only once every camera and the sound have played it.
      const times_s = this.media.map((each) => (each.ended ? Infinity : each.currentTime));
      const time_s = times_s.length ? Math.min(...times_s) : performance.now() / 1000 - began;
      const now = Math.min(Math.max(Math.floor(time_s * rate_hz), this.step), window[1]);
      const isAudible = this.sound && !this.sound.muted && this.sound.volume > 0;
      for (let step = this.step; step < now; step++) {
        this.played.add(step);
        if (isAudible) this.heard.add(step);
      }
      if (now >= window[1]) return this.seek(now);
      this.step = now;
      this.draw();
      this.timer = requestAnimationFrame(tick);
    };
    this.timer = requestAnimationFrame(tick);
  }

  pause() {
    cancelAnimationFrame(this.timer);
    this.timer = null;
    for (const each of this.media) each.pause();
  }

  spansOf(steps) {
    const spans = [];
    for (const step of [...steps].sort((a, b) => a - b)) {
      if (spans.at(-1)?.[1] === step) spans.at(-1)[1]++;
      else spans.push([step, step + 1]);
    }
    return spans.map((span) => span.map(this.seconds));
  }

  // An end takes in the frame that is shown.
  mark(which) {
    if (this.timeline) this.marks[which] = this.seconds(this.step + (which === "end_s"));
    this.draw();
  }

  unmark() {
    this.marks = {};
    this.box = null;
  }

  zoom(event) {
    event.preventDefault();
    const at = this.stepAt(event.offsetX), scale = event.deltaY > 0 ? 1.25 : 0.8;
    const [first, end] = this.view.map((edge) => at + (edge - at) * scale);
    const view = [Math.max(first, this.timeline.window[0]), Math.min(end, this.timeline.window[1])];
    if (view[1] - view[0] >= 2) this.view = view;
    this.draw();
  }

  draw() {
    if (!this.timeline) return;
    const marks = Object.entries(this.marks).map(([which, at]) => ` · ${which.slice(0, -2)} ${at.toFixed(3)} s`);
    const played = ` · played ${this.played.size} of ${this.timeline.window[1] - this.timeline.window[0]} frames`;
    const parts = [`${this.seconds(this.step).toFixed(3)} s · frame ${this.step}`, ...marks, played, this.sound ? ", with sound" : ""];
    this.position.textContent = parts.join("");
    for (const each of this.videos) this.drawShapes(each);
    this.drawTimeline();
  }

  drawShapes({ camera, overlay }) {
    const pen = sized(overlay, overlay.clientHeight), now = this.seconds(this.step) + 0.0005;
    const scale = overlay.clientWidth / camera.width;
    const outline = (points) => pen.strokeRect(points[0], points[1], points[2] - points[0], points[3] - points[1]);
    pen.lineWidth = 2;
    for (const label of this.labels.filter((each) => each.status !== "rejected")) {
      const index = label.shapes.findLastIndex((each) => each.start_s <= now);
      const [shape, next] = [label.shapes[index], label.shapes[index + 1]];
      if (!shape?.is_seen || shape.camera !== camera.key) continue;
      if (now >= Math.max(shape.end_s, shape.start_s + 1 / this.timeline.rate_hz)) continue;
      const moves = shape.moves_on && next?.points.length === shape.points.length;
      const share = moves ? (now - shape.start_s) / (next.start_s - shape.start_s) : 0;
      const points = shape.points.map((value, n) => scale * (moves ? value + share * (next.points[n] - value) : value));
      pen.strokeStyle = pen.fillStyle = label.id === this.selected ? "#fff" : COLOURS[2];
      pen.fillText(label.title, points[0] + 3, points[1] + 9);
      if (BOXED.includes(label.kind)) outline(points);
      else for (let n = 0; n < points.length; n += 2) pen.fillRect(points[n] - 2, points[n + 1] - 2, 5, 5);
    }
    pen.strokeStyle = COLOURS[1];
    if (this.box?.camera === camera.key) outline(this.box.box.map((value) => value * scale));
  }

  drawTimeline() {
    const { episodes, faults, signals } = this.timeline;
    const layers = Map.groupBy(this.labels, (label) => label.layer);
    const bars = [["episodes", episodes], ["faults", faults], ...[...layers].map(([layer, own]) => [`${layer} labels`, own])]
      .flatMap(([name, spans]) => stacked(spans).map((row, n) => [n ? "" : name, row]));
    const lines = signals.flatMap((lane, n) => lane.lines.map((line) => ({ ...line, lane, colour: COLOURS[n] })));
    const topOf = (n) => RULER + bars.length * BAR + 4 + n * LINE, height = topOf(lines.length);
    this.canvas.style.height = `${height}px`;
    const pen = sized(this.canvas, height), x = (seconds) => this.xOf(this.stepOf(seconds));
    const [first_s, end_s] = this.view.map(this.seconds);
    const every = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10((end_s - first_s) / 8))).find((n) => (end_s - first_s) / n <= 10);
    for (let at = Math.ceil(first_s / every) * every; at < end_s; at += every) {
      fill(pen, "#2a303b", x(at), 0, 1, height);
      write(pen, "#9aa4b2", `${+at.toFixed(3)} s`, x(at) + 4, RULER / 2);
    }
    bars.forEach(([name, spans], n) => {
      for (const span of spans) {
        const [left, top] = [Math.max(x(span.start_s), GUTTER - 4), RULER + n * BAR];
        const width = Math.max(x(span.end_s) - left - 1, 3);
        const colour = faults.includes(span) ? "#8c3a3a" : (STATUS_COLOURS[span.status] ?? "#34507c");
        fill(pen, span.id && span.id === this.selected ? "#4d7fd1" : colour, left, top + 1, width, BAR - 2);
        const room = span.start_s === span.end_s ? 160 : width - 8;
        write(pen, "#fff", (span.title ?? span.text).slice(0, Math.max(room / 7, 0)), left + 5, top + BAR / 2);
      }
    });
    lines.forEach((line, n) => drawLine(pen, line, x, topOf(n)));
    pen.clearRect(0, 0, GUTTER, height);
    bars.forEach(([name], n) => write(pen, "#9aa4b2", name, 0, RULER + (n + 0.5) * BAR));
    lines.forEach(({ name, lane, colour }, n) => {
      write(pen, colour, `${lane.name.split(".").at(-1).slice(-12)}: ${name.slice(-15)}`, 0, topOf(n + 0.5));
    });
    for (const [start_s, end_s] of this.spansOf(this.played)) {
      const left = Math.max(x(start_s), GUTTER);
      fill(pen, COLOURS[2], left, RULER - 3, Math.max(x(end_s) - left, 0), 3);
    }
    for (const at of Object.values(this.marks)) fill(pen, COLOURS[1], x(at) - 1, 0, 2, height);
    if (this.xOf(this.step) >= GUTTER) fill(pen, "#fff", this.xOf(this.step), 0, 1.5, height);
  }
}

// Each line has a scale of its own: what is judged is when it moves.
function drawLine(pen, { values, lane, colour }, x, top) {
  const known = values.filter((value) => value !== null);
  const [least, most] = [Math.min(...known), Math.max(...known)];
  pen.beginPath();
  values.forEach((value, n) => {
    const y = top + LINE - 2 - (most > least ? (value - least) / (most - least) : 0) * (LINE - 4);
    if (value !== null) pen[(values[n - 1] ?? null) === null ? "moveTo" : "lineTo"](x(lane.times_s[n]), y);
  });
  pen.strokeStyle = colour;
  pen.stroke();
}

function stacked(spans) {
  const rows = [];
  for (const span of spans) {
    const free = rows.find((row) => row.at(-1).end_s <= span.start_s + 0.0005);
    if (free || rows.length === MOST_ROWS_OF_A_LAYER) (free ?? rows.at(-1)).push(span);
    else rows.push([span]);
  }
  return rows;
}

function sized(canvas, height) {
  Object.assign(canvas, { width: canvas.clientWidth * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
}

function fill(pen, colour, ...rectangle) {
  pen.fillStyle = colour;
  pen.fillRect(...rectangle);
}

function write(pen, colour, ...text) {
  pen.fillStyle = colour;
  pen.fillText(...text);
}
