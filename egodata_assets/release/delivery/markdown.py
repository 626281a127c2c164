"""Tables and people's words in Markdown."""

import re
from collections.abc import Iterable, Sequence


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = list(rows)
    lines = [headings, ["---"] * len(headings), *body]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines) if body else "None."


def as_text(text: str) -> str:
    """People's words, so that Markdown shows them and does nothing with them."""
    return re.sub(r"([\\`*\[\]<>|&~!#]|\b_|_\b)", r"\\\1", " ".join(text.split()))
