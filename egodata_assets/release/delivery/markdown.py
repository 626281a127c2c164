"""Formats tables and escapes text for Markdown."""

import re
from collections.abc import Iterable, Sequence


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table, or `None.` if there are no rows."""
    body = list(rows)
    lines = [headings, ["---"] * len(headings), *body]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines) if body else "None."


def escape(text: str) -> str:
    """Return the text on one line, escaped so that Markdown shows it literally."""
    return re.sub(r"([\\`*\[\]<>|&~!#]|\b_|_\b)", r"\\\1", " ".join(text.split()))
