"""Rewords advice about releases that names a command, where the app has a button for the same thing."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_core import to_jsonable_python

from egodata_assets.core.errors import EgodataError

_REWORDINGS = [
    (r"Run `egodata run`", "Bring the lake up to date"),
    (r"Run `egodata review`", "Open Review"),
    (r"`egodata review`|`egodata privacy queue`", "Review"),
    (r"`egodata status`", "Browse"),
    (r"`egodata release list`", "Releases"),
    (r"add (?:--waive \w+ )+--why TEXT", "waive that, and say why"),
    (r" Give --why TEXT\.", ""),
    (r"Build it with `egodata release build [^`]*`", "Build it under Releases"),
    (r"Run `egodata release build [^`]*` to", "Build it again to"),
    (r"Start it anew with `egodata release build`", "Start it anew"),
    (r"Use `egodata release recall [^`]*`", "Recall it instead"),
    (r": `egodata release latest [^`]*`", ""),
    (r"Build it with --for (\w+)", r"Build the \1 set"),
    (r"widen `--where`", "select more"),
    (r"Pick one group with --where KEY=VALUE\. `egodata amend` can add such a key to its captures", "Pick one group"),
    (r" \(--where [^\n]*\)(?=\n)", ""),
    (r"with `egodata amend`", "in the capture's manifest"),
]
_ADVICE = ("reason", "refusal", "notes", "warnings", "finding", "what", "message", "action", "summary", "obstacle")


def reworded(text: str) -> str:
    """Return a message in the app's terms."""
    for command, words in _REWORDINGS:
        text = re.sub(command, words, text)
    return text


def with_app_advice(value: object) -> Any:
    """Return a value as JSON, with the fields that hold egodata's own messages reworded."""

    def walk(item: Any, is_advice: bool) -> Any:
        if isinstance(item, dict):
            return {key: walk(inner, key in _ADVICE) for key, inner in item.items()}
        if isinstance(item, list):
            return [walk(inner, is_advice) for inner in item]
        return reworded(item) if is_advice and isinstance(item, str) and ("`" in item or "--" in item) else item

    return walk(to_jsonable_python(value), False)


@contextmanager
def rewording_errors() -> Iterator[None]:
    """Reword the message of an error that passes through."""
    try:
        yield
    except EgodataError as error:
        error.args = (reworded(str(error)),)
        raise
