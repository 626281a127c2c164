// Turns advice that names a shell command into a sentence about the app. It makes links and never an action, and a
// link carries nothing from the text but an id, so that what a person typed into a message can do nothing.

import table from "../../../egodata_assets/core/advice.json";
import { capitalised } from "./format";

/** What stands for a command. One with no `text` is something that the app cannot do, and stays a command. */
type Command = {
  text?: string;
  to?: string;
  /** For a command that names a capture, or a version. */
  capture_text?: string;
  capture_to?: string;
  release_to?: string;
  /** Takes the place of "run COMMAND", which otherwise becomes "open …". */
  instead_of_run?: string;
  /** For a command that a sentence uses as its verb. */
  as_verb?: string;
  /** Dagster's equivalent, for defs/advice.py. */
  job?: string;
  place?: string;
};
type Option = { text: string; bare?: string; to?: string };

export type Part = { text: string; to?: string; isCode?: boolean };

const COMMANDS: [string, Command][] = Object.entries(table.commands).sort(([a], [b]) => b.length - a.length);
const OPTIONS = new Map<string, Option>(Object.entries(table.options));
// Whole phrases that would read badly if only their command were replaced.
const PHRASES = new Map<string, Part>(Object.entries(table.phrases));
const ID = /^[A-Za-z0-9][\w.-]*$/;
const PLACEHOLDER = /^["']?[A-Z]+(=[A-Z]+)?["']?$/;
const OPTION = /--([a-z][a-z-]*)(?: ('[^']*'|"[^"]*"|[A-Z]+(?:=[A-Z]+)?\b|[\w.-]+=[\w./-]*\w))?/;
const VALUED = /--(waive|for|format|use|allow|guideline|episodes) ([\w:,]*[\w:])/;
const TOKEN = new RegExp(
  [
    /(?<typed>“[^”]*”|(?<=^|\s)'[^']*'(?!\w)|(?<= dropped (?:it|an episode of an earlier upload): ).*)/,
    new RegExp(`(?<phrase>${[...PHRASES.keys()].join("|").replaceAll(".", "\\.")})`),
    /(?<lead>\b(?:[Rr]un|with|[Uu]se|[Ss]ee) )?`egodata (?<command>[^`]+)`(?: or `(?:dismiss|withdraw)`| \(or `withdraw`\))?/,
    /\brun: egodata (?<bare>[^;\n]+?)(?=;|\.\s|\.?$|\n)/,
    /`(?<quoted>--[^`]+)`/,
    /`(?<code>[^`]+)`/,
    new RegExp(`(?<=^|[\\s(])(?<option>(?:${VALUED.source}|${OPTION.source})(?: --why TEXT)?)`),
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);

/** Splits a message into plain text, code and links. */
export function partsOf(message: string): Part[] {
  const parts: Part[] = [];
  let end = 0;
  for (const match of message.matchAll(TOKEN)) {
    const before = message.slice(0, match.index);
    const [first, ...rest] = rewritten(match, before);
    const isNewSentence = /(^|[.?]\s+)$/.test(before) && !match.groups?.typed && !first?.isCode;
    parts.push({ text: before.slice(end) });
    if (first) parts.push(isNewSentence ? { ...first, text: capitalised(first.text) } : first, ...rest);
    end = match.index + match[0].length;
  }
  return [...parts, { text: message.slice(end) }].filter(({ text }) => text);
}

/** A message where no link can be, as in a tooltip. */
export const plainText = (message: string) =>
  partsOf(message)
    .map(({ text }) => text)
    .join("");

function rewritten(match: RegExpExecArray, before: string): Part[] {
  const { lead, command, bare, quoted, option, code, phrase } = match.groups ?? {};
  if (command) return forCommand(command, lead?.trim(), before) ?? withCode(match[0]);
  if (bare) return forCommand(bare, "run", before) ?? withCode(`run \`egodata ${bare}\``);
  if (quoted || option) return forOption(quoted ?? option ?? "") ?? [{ text: quoted ?? match[0], isCode: true }];
  return [code ? { text: code, isCode: true } : (PHRASES.get(phrase ?? "") ?? { text: match[0] })];
}

const withCode = (text: string): Part[] =>
  text.split("`").map((part, index) => ({ text: part, isCode: index % 2 > 0 }));

function forCommand(line: string, lead: string | undefined, before: string): Part[] | undefined {
  const has = (name: string) => {
    const [words = "", option] = name.split(" --");
    return `${line} `.startsWith(`${words} `) && (!option || line.includes(` --${option}`));
  };
  const [name = "", command] = COMMANDS.find(([name]) => has(name)) ?? [];
  if (!command?.text) return undefined;
  const scope = /--(contributor|authorization) /.exec(line)?.[1];
  if (scope)
    return [
      { text: command.instead_of_run ?? command.text, to: command.to },
      { text: ` for everything of that ${scope}` },
    ];
  const words = line.slice(name.length).trim().split(" ");
  const isId = (word?: string) => word !== undefined && ID.test(word) && !PLACEHOLDER.test(word);
  const captures = [/--capture (\S+)/.exec(line)?.[1], words[0], words[1]].slice(0, name === "privacy" ? 3 : 2);
  const capture = command.capture_to && (name === "privacy" ? captures.slice(2) : captures).find(isId);
  const release =
    isId(words[0]) && isId(words[1]) && command.release_to?.replace("{release}", words.slice(0, 2).join("@"));
  const to = (capture && command.capture_to?.replace("{capture}", capture)) || release || command.to;
  const text = (capture && command.capture_text) || command.text;
  const values = [...line.matchAll(/--set ('[^']*'|\S+)/g)].map(([, pair = ""]) => pair.replace(/^'|'$/g, ""));
  const settings = values.filter((pair) => pair !== "KEY=VALUE").map(describeSetting);
  const after = settings.length ? withCode(` (${settings.join(", and ")})`) : [];
  if (lead?.toLowerCase() === "run" && command.instead_of_run) return [{ text: command.instead_of_run, to }];
  if (!lead && command.instead_of_run && /then $/.test(before)) return [{ text: command.instead_of_run, to }];
  if (command.as_verb && /(you|otherwise) $/.test(before)) return [{ text: command.as_verb, to }];
  const isTool = /^[A-Z]\w* (in|on) |tool$/.test(text);
  const leads: Record<string, string> = isTool ? { run: "use" } : { run: "open", with: "in" };
  const verb = lead && (leads[lead.toLowerCase()] ?? lead);
  return [...(verb ? [{ text: `${verb} ` }] : []), { text, to }, ...after];
}

function describeSetting(pair: string): string {
  const [key, value] = pair.split(/=(.*)/);
  return !value ? `empty \`${key}\`` : PLACEHOLDER.test(value) ? `under \`${key}\`` : `set \`${key}\` to \`${value}\``;
}

function forOption(written: string): Part[] | undefined {
  const [, name = "", given = "", why] = /^--([a-z-]+) ?(.*?)( --why TEXT)?$/s.exec(written) ?? [];
  const option = OPTIONS.get(name);
  if (!option) return undefined;
  const value = given && !PLACEHOLDER.test(given) ? given.replace(/^["']|["']$/g, "") : "";
  if (option.to) return [{ text: option.text, to: ID.test(value) ? option.to.replace("{capture}", value) : "/held" }];
  const text = value ? option.text.replace("{value}", () => `\`${value}\``) : (option.bare ?? option.text);
  return withCode(text + (why ? " and a reason" : ""));
}
