"""Rewrites advice that names a shell command, so that it names the job or the page that does the same in Dagster."""

import json
import re
from importlib.resources import files

# The web app reads the same table. A longer command comes first, so that it wins over its group.
_COMMANDS = sorted(json.loads(files("egodata_assets.core").joinpath("advice.json").read_bytes())["commands"].items())
_JOBS = {words: entry["job"] for words, entry in reversed(_COMMANDS) if "job" in entry}
_PLACES = {words: entry["place"] for words, entry in reversed(_COMMANDS) if "place" in entry}
_OPTION = r"--(set|where|waive|metadata|by|why) ('[^']*'|[\w.=/-]*[\w=])"
_ADVICE = re.compile(
    r"(?P<verb>\b[Rr]un )?`egodata (?P<command>[^`]+)`(?: or `(?:dismiss|withdraw)`)?"
    rf"|`--id (?P<id>[^`]+)`|`[^`]*`|(?P<option>{_OPTION})"
)


def for_dagster(text: str) -> str:
    """Return the text with Dagster's jobs and pages in place of commands. A command that has none stays."""
    return _ADVICE.sub(_rewrite, text) if "egodata " in text or "--" in text else text


def _rewrite(match: re.Match[str]) -> str:
    if match["id"]:
        return f"`id: {match['id']}` in its manifest"
    if match["option"]:
        return ", ".join(_as_config(match["option"]))
    if not (command := match["command"]) or not (phrase := _equivalent(command, has_verb=bool(match["verb"]))):
        return match[0]
    before = match.string[: match.start()].rstrip()
    starts_a_sentence = match["verb"] == "Run " or not before or before.endswith(".")
    return phrase[0].upper() + phrase[1:] if starts_a_sentence else phrase


def _equivalent(command: str, *, has_verb: bool) -> str | None:
    if command == "run":
        return "materialize its assets again"
    if job := next((job for words, job in _JOBS.items() if command.startswith(words)), None):
        config = ", ".join(_as_config(re.sub(r" --(why|by) \w+", "", command)))
        return "launch " * has_verb + f"the job `{job}`" + f" ({config})" * bool(config)
    place = next((place for words, place in _PLACES.items() if command.startswith(words)), None)
    return place and "open " * has_verb + place


def _as_config(options: str) -> list[str]:
    def as_yaml(key: str, value: str) -> str:
        name, equals, rest = value.strip("'").partition("=")
        return f"{{{name}: {rest}}}" if equals else f"[{name}]" if key == "waive" else name

    return [f"`{key}: {as_yaml(key, value)}`" for key, value in re.findall(_OPTION, options)]
