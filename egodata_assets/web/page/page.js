// The queue, and the rows that a reviewer decides. People's words are only ever set as text.

import { Player } from "./player.js";

const GRADES = ["good", "minor", "bad", "unsure"];
const MOST_TOLD = 4;
const $ = (id) => document.getElementById(id);
const player = new Player($("cameras"), $("timeline"), $("position"));
let items = [], item = null, details = null, rows = [], row = 0, grades = {}, busy = false;
// A note that has not been saved stays with the item on which it was typed.
const notes = new Map();
let noted = null;
player.onerror = () => say("The clip cannot be played: it may have changed. Open the item again.", "error");

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter((child) => child));
  return made;
}

function say(text, className = "good") {
  Object.assign($("message"), { textContent: text, className });
}

async function ask(path, query, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const answer = await fetch(`${path}?${new URLSearchParams(query)}`, options).catch(() => {
    throw new Error("The server does not answer. Start `egodata review` again.");
  });
  const values = await answer.json();
  if (!answer.ok) throw new Error(values.error);
  return values;
}

// Keys are dropped meanwhile, so that none lands on an item that its reviewer has not seen.
async function working(work) {
  if (busy) return;
  document.body.ariaBusy = busy = true;
  try {
    await work();
  } catch (error) {
    say(error.message, "error");
  }
  document.body.ariaBusy = busy = false;
}

// An episode's id may begin with its capture's id in exports, which tells a reviewer nothing.
const nameOf = ({ capture, episode }) =>
  episode?.startsWith(`${capture}.`) ? episode : capture + (episode?.slice(episode.indexOf(".")) ?? "");
const isSame = (a, b) => a && b && ["kind", "capture", "episode"].every((key) => a[key] === b[key]);

async function loadQueue(advances) {
  const capture = decodeURIComponent(location.hash.slice(1)), place = Math.max(items.indexOf(item), 0);
  $("everything").hidden = !capture;
  const queue = await ask("queue", { capture });
  items = queue.items;
  $("who").textContent = `${queue.by}, ${queue.role}`;
  $("count").textContent = capture ? `All of ${capture}.` : `${items.length} to review`;
  const same = items.findIndex((each) => isSame(each, item));
  const first = capture && !item ? items.findIndex((each) => ["quarantine", "episode"].includes(each.kind)) : place;
  await open(items[Math.min(same < 0 ? Math.max(first, 0) : same + Boolean(advances), items.length - 1)]);
}

async function open(next) {
  const stays = isSame(item, next);
  notes.set(noted, $("note").value);
  noted = next && JSON.stringify([next.kind, next.capture, next.episode]);
  $("note").value = notes.get(noted) ?? "";
  [item, details, grades, rows, row] = [next ?? null, null, stays ? grades : {}, [], stays ? row : 0];
  $("queue").replaceChildren(...items.map((each) => {
    const entry = element("li", "", element("span", "tag", each.kind), nameOf(each));
    return Object.assign(entry, { ariaCurrent: each === item, onclick: () => working(() => open(each)) });
  }));
  $("queue").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  $("title").textContent = item ? nameOf(item) : "Nothing waits for a review.";
  try {
    if (item) details = await ask("item", { kind: item.kind, capture: item.capture, episode: item.episode ?? "" });
  } finally {
    const episode = details?.episode;
    const about = episode && [episode.task ?? "No task", episode.outcome, `bounds: ${episode.bounds_from}`, episode.review.reason, item.population];
    $("about").textContent = about?.filter((part) => part).join(" · ") ?? item?.reason ?? "";
    $("guidance").textContent = details?.guidance ?? "";
    Object.assign($("refusal"), { textContent: details?.refusal ?? "", hidden: !details?.refusal });
    player.show(item?.capture, details ?? {}, stays);
    showRows();
  }
}

function decide(decision, done, advances) {
  return working(async () => {
    say("Saving…", "quiet");
    const about = { capture: item.capture, state: details.state, note: $("note").value };
    const { others, conflicts } = await ask("decide", {}, { ...about, ...decision });
    $("note").value = "";
    if (advances) grades = {};
    await loadQueue(advances && !conflicts);
    const held = conflicts ? ["You disagree, so it is held until one of the decisions is overruled."] : [];
    say([done, ...others.slice(-MOST_TOLD), ...held].join(" "), conflicts ? "warning" : "good");
  });
}

const said = ({ by, is_own, what, why }) => `${is_own ? "You" : by} ${what}${why ? ` (“${why}”)` : ""}.`;

// A row for each decision that holds the item, and for each that contradicts one of those.
function decisionRows(decisions) {
  const isDisputed = (decision) => decisions.some((other) => other.objects && other.is_current && other.check === decision.check);
  return decisions.filter((decision) => decision.objects || isDisputed(decision)).map((decision) => {
    const overrule = () => decide({ of: decision.of, action: "overrule", overrules: [decision.id] }, `Set aside: ${said(decision)}`);
    return {
      title: said(decision),
      tag: decision.objects ? "holds" : "passes",
      lines: [`Decision ${decision.id}, ${decision.at.slice(0, 16).replace("T", " ")} UTC`],
      keys: [["o", `${decision.is_own ? "take it back" : "overrule it"}, with a note`, overrule]],
    };
  });
}

const decisionsOf = (kind) => details.decisions.filter((decision) => decision.of === kind);

function checkRows() {
  const { checks } = details.episode, given = decisionsOf("episode").filter((decision) => decision.is_current);
  const own = Object.fromEntries(given.filter(({ is_own }) => is_own).map(({ check, value }) => [check, value]));
  const grade = (name, value) => {
    grades[name] = value;
    row = Math.min(row + 1, checks.length - 1);
    showRows();
  };
  const passTheRest = () => {
    for (const { name } of checks) grades[name] ??= own[name] ?? "good";
    showRows();
  };
  const save = () => decide({ of: "episode", action: "grade", target: item.episode, grades }, `Saved ${nameOf(item)}.`, true);
  return checks.map(({ name, question, threshold }) => ({
    title: name.replaceAll("_", " "),
    tag: grades[name] ?? own[name] ?? "unverified",
    lines: [question + (threshold === "good" ? " A minor flaw fails it." : "")],
    warnings: given.filter(({ check, is_own }) => check === name && !is_own).map(({ by, value }) => `${by}: ${value}`),
    keys: [
      ...GRADES.map((value, n) => [`${n + 1}`, value, () => grade(name, value)]),
      ["a", "the rest are good", passTheRest],
      ["Enter", "save", save],
    ],
  }));
}

function labelRows() {
  const waits = (label) => ["needs_review", "proposed"].includes(label.status) || label.disputes.length > 0;
  return details.labels.toSorted((a, b) => waits(b) - waits(a)).flatMap((label) => {
    const on = { of: "label", target: label.id };
    const accept = (more) => decide({ ...on, action: "accept", ...more }, `Accepted “${more?.text ?? label.title}”.`);
    const outcomes = [["s", "success"], ["f", "failure"], ["i", "interrupted"]].filter(() => label.kind === "attempt");
    const facts = [`${label.start_s.toFixed(2)} to ${label.end_s.toFixed(2)} s`, label.kind, label.text && label.outcome, label.origin, label.annotator];
    const marks = Object.entries(player.marks).map(([which, at]) => `${which.slice(0, -2)} at ${at.toFixed(2)} s`);
    const decisions = label.decisions.filter((decision) => decision.is_current);
    return [{
      title: label.title,
      tag: label.status,
      label,
      start_s: label.start_s,
      lines: [facts.filter((fact) => fact).join(" · ")],
      warnings: [label.why, ...label.disputes, ...label.decisions.filter(({ is_own, objects }) => !is_own && !objects).map(said)],
      keys: [
        ["y", marks.length ? `accept, with its ${marks.join(" and ")}` : "accept", () => accept(player.marks)],
        ["e", "reword", () => reword(label, accept)],
        ...outcomes.map(([key, outcome]) => [key, outcome, () => accept({ outcome })]),
        ["x", "reject", () => decide({ ...on, action: "reject" }, `Rejected “${label.title}”.`)],
      ],
    }, ...decisionRows(decisions)];
  });
}

function reword(label, accept) {
  $("terms").replaceChildren(...Object.keys(details.ontology[label.layer] ?? {}).map((term) => new Option(term)));
  const input = Object.assign($("text"), { hidden: false, value: "", placeholder: label.title });
  input.onkeydown = (event) => {
    if (event.key === "Enter" && input.value.trim()) accept({ text: input.value });
  };
  input.onblur = () => (input.hidden = true);
  input.focus();
}

function cutRow() {
  const cut = () => decide({ of: "take", action: "cut", ...player.marks }, "Made an episode.");
  const lines = ["Mark its start and end. The take is then judged again."];
  return details.timeline ? [{ title: "New episode", lines, keys: [["b", "make it", cut]] }] : [];
}

function quarantineRows() {
  return details.held.map(({ digest, name, finding, can_pass, start_s }) => {
    const settle = (action) => () => decide({ of: "quarantine", action, target: digest }, `Settled ${name}.`);
    const keys = [["y", "let it pass", settle("accept")], ["r", "record again", settle("repeat")], ["x", "reject", settle("reject")]];
    const warnings = decisionsOf("quarantine").filter(({ target, is_own }) => target === digest && !is_own).map(said);
    return { title: name, tag: "quarantine", start_s, lines: [finding], warnings, keys: keys.slice(can_pass ? 0 : 1) };
  });
}

function privacyRows() {
  const on = (action, more) => () => decide({ of: "privacy", action, ...more?.() }, `Saved: ${action}.`);
  const watched = () => ({ watched: player.spansOf(player.played), heard: player.spansOf(player.heard) });
  const marked = () => ({ ...player.marks, ...player.box });
  const waivers = details.privacy.unverified.map((kind) => ({
    title: `Nothing looked for ${kind}`,
    lines: ["A waiver lets people see it, and lets it be released, unredacted."],
    keys: [["w", "waive", on("waive", () => ({ target: kind }))]],
  }));
  if (!details.timeline) return waivers;
  return [{
    title: "Redaction",
    tag: details.privacy.status,
    lines: [...details.privacy.findings, "Drag a box on the picture. With no marks, a box or a fail is about the whole take."],
    keys: [
      ["y", "pass what was played", on("pass", watched)],
      ["x", "fail", on("fail", () => player.marks)],
      ["h", "hide the box", on("hide", marked)],
      ["d", "dismiss findings in it", on("dismiss", marked)],
      ["m", "mute", on("mute", marked)],
      ["u", "not speech", on("unmute", marked)],
      ["c", "cut", on("cut", marked)],
    ],
  }, ...decisionsOf("privacy").map((decision) => ({
    title: said(decision),
    tag: decision.objects && "holds",
    start_s: decision.start_s,
    lines: [],
    keys: decision.objects && !decision.is_own
      ? [["o", "overrule it with a note, and pass what was played", on("pass", () => ({ ...watched(), overrules: [decision.id] }))]]
      : [],
  }))];
}

function rowsOfTheItem() {
  if (!details) return [];
  const settled = decisionRows(decisionsOf("quarantine"));
  if (item.kind === "quarantine") return [...quarantineRows(), ...settled, ...cutRow()];
  if (item.kind === "privacy" || details.refusal) return details.timeline && details.refusal ? [] : privacyRows();
  if (item.kind === "labels") return [...labelRows(), ...cutRow(), ...settled];
  return [...(details.episode ? checkRows() : []), ...decisionRows(decisionsOf("episode")), ...labelRows()];
}

function showRows() {
  rows = rowsOfTheItem();
  row = Math.max(Math.min(row, rows.length - 1), 0);
  $("rows").replaceChildren(...rows.map((each, index) => {
    const buttons = each.keys.map(([key, what, act]) => {
      const onclick = (event) => (event.stopPropagation(), event.currentTarget.blur(), busy || act());
      return Object.assign(element("button", "", element("kbd", "", key), ` ${what}`), { onclick });
    });
    const entry = element(
      "li", "",
      each.tag && element("span", `tag ${each.tag}`, each.tag.replace("_", " ")),
      element("strong", "", each.title),
      ...each.lines.map((line) => element("p", "quiet", line)),
      ...(each.warnings ?? []).map((line) => line && element("p", "warning", line)),
      element("div", "keys", ...buttons),
    );
    return Object.assign(entry, { ariaCurrent: index === row, onclick: () => select(index) });
  }));
  $("rows").children[row]?.scrollIntoView({ block: "nearest" });
  player.selected = rows[row]?.label?.id;
  player.draw();
}

function select(index) {
  row = index;
  showRows();
  const start_s = rows[row]?.start_s ?? null;
  if (start_s !== null && player.timeline) player.seek(Math.ceil(player.stepOf(start_s - 0.0005)));
}

addEventListener("keydown", (event) => {
  if (event.target instanceof HTMLInputElement) return void (["Enter", "Escape"].includes(event.key) && event.target.blur());
  if (busy || event.metaKey || (event.ctrlKey && !event.altKey)) return;
  const step = (by) => () => player.seek(player.step + by * (event.shiftKey ? Math.ceil(player.timeline?.rate_hz) : 1));
  const move = (by) => () => items[items.indexOf(item) + by] && working(() => open(items[items.indexOf(item) + by]));
  const everywhere = {
    j: move(1), k: move(-1), ArrowDown: () => select(row + 1), ArrowUp: () => select(row - 1),
    " ": () => player.toggle(), ArrowRight: step(1), ArrowLeft: step(-1),
    "[": () => (player.mark("start_s"), showRows()), "]": () => (player.mark("end_s"), showRows()),
    Escape: () => (player.unmark(), showRows()), n: () => $("note").focus(),
  };
  // A key that is held down must not decide one item after another.
  const act = everywhere[event.key] ?? (event.repeat ? null : rows[row]?.keys.find(([key]) => key === event.key)?.[2]);
  if (act) event.preventDefault();
  act?.();
});

addEventListener("hashchange", () => working(() => ((item = null), loadQueue())));
working(loadQueue);
