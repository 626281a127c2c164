// Sends files to the server, a few at a time. It lives outside the screen, so an upload goes on while you look around.

import { identityHeaders, post, withQuery } from "../../../lib/api";
import { createStore } from "../../../lib/store";
import type { Picked } from "./picking";

type Announced = { path: string; size_bytes: number; changed_ms: number };
type Entry = Announced & { file?: File; sentBytes: number; isDone: boolean; error?: string; request?: XMLHttpRequest };

/** A file or a folder, as it was dropped. */
export type Item = { name: string; files: number; done: number; bytes: number; sentBytes: number; errors: string[] };
/** `version` changes with the set of files. */
export type Upload = { id: string | null; version: number; items: Item[]; isWhole: boolean };

const AT_ONCE = 3;
const GONE = "no longer on the server";

export const upload = createStore<Upload>({ id: null, version: 0, items: [], isWhole: false });

let id: string | null = null;
let version = 0;
let entries = new Map<string, Entry>();
let queue: Entry[] = [];
let sending = 0;
let timer: ReturnType<typeof setTimeout> | undefined;
let lastChange: Promise<unknown> = Promise.resolve();

const topOf = (path: string) => path.split("/", 1)[0] ?? path;

/** Runs changes one after another, so that two quick drops never begin two uploads. */
function inTurn(change: () => Promise<void>): Promise<void> {
  const result = lastChange.then(change).finally(publish);
  lastChange = result.catch(() => undefined);
  return result;
}

function publish() {
  clearTimeout(timer);
  timer = undefined;
  const items = new Map<string, Item>();
  for (const { path, size_bytes, sentBytes, isDone, error } of entries.values()) {
    const name = topOf(path);
    const item = items.get(name) ?? { name, files: 0, done: 0, bytes: 0, sentBytes: 0, errors: [] };
    items.set(name, item);
    item.files += 1;
    item.done += Number(isDone);
    item.bytes += size_bytes;
    item.sentBytes += isDone ? size_bytes : sentBytes;
    if (error) item.errors.push(error);
  }
  const all = [...items.values()];
  upload.set({ id, version, items: all, isWhole: all.length > 0 && all.every(({ files, done }) => files === done) });
}

function publishSoon() {
  timer ??= setTimeout(publish, 200);
}

/** Tells the server of new files, and queues all that it lacks. */
async function announce(picked: Picked[]) {
  const files = picked.map(({ path, file }) => ({ path, size_bytes: file.size, changed_ms: file.lastModified }));
  const answer = await post<{ id: string; files: Announced[]; missing: string[] }>("/uploads", { upload: id, files });
  const [missing, handles] = [new Set(answer.missing), new Map(picked.map(({ path, file }) => [path, file]))];
  id = answer.id;
  version += 1;
  for (const announced of answer.files) {
    const known = entries.get(announced.path);
    const entry = known ?? { ...announced, sentBytes: 0, isDone: !missing.has(announced.path) };
    entries.set(entry.path, entry);
    entry.file = handles.get(entry.path) ?? entry.file;
    if (entry.isDone || (known && !known.error)) continue;
    entry.error = entry.file ? undefined : `“${entry.path}” did not arrive. Add it again to go on.`;
    if (entry.file) queue.push(entry);
  }
  pump();
}

function pump() {
  while (sending < AT_ONCE && queue.length) send(queue.pop() as Entry);
}

function send(entry: Entry) {
  const request = new XMLHttpRequest(); // `fetch` tells nothing of an upload's progress
  request.open("PUT", withQuery("/api/uploads/file", { upload: id, path: entry.path }));
  request.responseType = "json";
  for (const [name, value] of Object.entries(identityHeaders())) request.setRequestHeader(name, value);
  request.upload.onprogress = ({ loaded }) => {
    entry.sentBytes = loaded;
    publishSoon();
  };
  request.onloadend = () => {
    const cause = request.status
      ? `The server answered with status ${request.status}.`
      : "The connection broke, or the file has changed or moved.";
    entry.isDone = request.status === 200;
    entry.error = entry.isDone ? undefined : (request.response?.error ?? `“${entry.path}” was not sent. ${cause}`);
    [entry.request, entry.sentBytes] = [undefined, 0];
    if (request.status === 507 || entry.error?.includes(GONE)) {
      for (const waiting of queue.splice(0)) waiting.error = entry.error; // they would all fail likewise
    }
    sending -= 1;
    pump();
    publishSoon();
  };
  sending += 1;
  entry.request = request;
  request.send(entry.file);
}

function drop(isDropped: (entry: Entry) => boolean) {
  const dropped = [...entries.values()].filter(isDropped);
  queue = queue.filter((entry) => !isDropped(entry));
  entries = new Map([...entries].filter(([, entry]) => !isDropped(entry)));
  version += 1;
  for (const { request } of dropped) request?.abort();
  if (!entries.size) id = null;
}

/** Announces files. If the server has given the upload up, it begins another with all that this page still has. */
async function announceOrBegin(picked: Picked[]) {
  await announce(picked).catch(async (error: Error) => {
    if (!error.message.includes(GONE)) throw error;
    const kept = [...entries.values()].flatMap(({ path, file }) => (file ? [{ path, file }] : []));
    const hasAll = kept.length === entries.size;
    drop(() => true);
    if (!hasAll || !(kept.length + picked.length)) throw error;
    await announce([...kept, ...picked]);
  });
}

export const add = (picked: Picked[]) => inTurn(() => announceOrBegin(picked));

export const retry = () => add([]);

/** Goes on with an upload that an earlier page began. */
export const resume = (uploadId: string) =>
  inTurn(async () => {
    id = uploadId;
    await announceOrBegin([]);
  });

/** Takes a file or a folder out of the upload, or with no name cancels it all. */
export const remove = (name?: string) =>
  inTurn(async () => {
    const isLast = name === undefined || [...entries.keys()].every((path) => topOf(path) === name);
    await post("/uploads/remove", { upload: id, path: isLast ? null : name }).catch((error: Error) => {
      if (!isLast && !error.message.includes(GONE)) throw error; // the server gives up a cancelled one by itself
    });
    drop(({ path }) => isLast || topOf(path) === name);
  });

/** Lets go of an upload that has been ingested. */
export function forget() {
  drop(() => true);
  publish();
}

addEventListener("beforeunload", (event) => {
  if (sending) event.preventDefault();
});
