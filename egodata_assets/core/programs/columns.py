"""Handles a program's `columns`, which map spreadsheet headings to manifest keys and rights."""

import json
import re
from collections.abc import Mapping

import yaml

from egodata_assets.core.errors import nearest
from egodata_assets.core.records.answers import CONSENT_KEYS, right_named
from egodata_assets.core.records.manifest import manifest_key, suggest_key
from egodata_assets.core.records.rights import Right

IGNORE = "ignore"
# For a column such as "Opted out", in which a yes is a no.
OPPOSITES = {f"not_{key}": key for key in (CONSENT_KEYS[0], *map(str, Right))}


def heading_key(heading: str) -> str:
    """Normalize a heading, ignoring its case, spacing and closing punctuation."""
    return manifest_key(heading.strip().rstrip("?:*").replace(".", " "))


def column_meaning(text: str) -> str:
    """Normalize what a column maps to. Raise ValueError if it looks like a misspelt key or right."""
    key = manifest_key(text) or IGNORE
    if key not in (*Right, *CONSENT_KEYS, *OPPOSITES):
        suggestion = (
            right_named(key) or nearest(key, [*Right, CONSENT_KEYS[0], *OPPOSITES], cutoff=0.9) or suggest_key(key)
        )
        if suggestion:
            raise ValueError(f"is {text!r}, which is not a manifest key or a right. The nearest is `{suggestion}`.")
    return key


def with_columns(text: str, columns: Mapping[str, str]) -> str:
    """Return a program's YAML with these columns added or changed, and every other character as it was."""
    newline = "\r\n" if "\r\n" in text else "\n"
    for heading, key in columns.items():
        text = _with_column(text, heading, key, newline)
    return text


def _with_column(text: str, heading: str, key: str, newline: str) -> str:
    meaning = key if re.fullmatch(r"[a-z_]+", key) and key != "null" else json.dumps(key, ensure_ascii=False)
    entry = f"{json.dumps(heading, ensure_ascii=False)}: {meaning}"
    root = yaml.compose(text, Loader=yaml.SafeLoader)
    pairs = root.value if isinstance(root, yaml.MappingNode) else []
    node = next((value for name, value in pairs if name.value == "columns"), None)

    def spliced(start: int, end: int, inserted: str) -> str:
        return text[:start] + inserted + text[end:]

    if node is None and isinstance(root, yaml.MappingNode) and root.flow_style:
        return spliced(root.start_mark.index + 1, root.start_mark.index + 1, f"columns: {{{entry}}}, ")
    if node is None:
        end, indent = (root.end_mark.index, " " * root.start_mark.column) if root and pairs else (len(text), "")
        gap = newline * (1 + (not text[:end].endswith("\n"))) if end else ""
        return spliced(end, end, f"{gap}{indent}columns:{newline}{indent}  {entry}{newline}")
    if not isinstance(node, yaml.MappingNode):  # it was left empty
        return spliced(node.start_mark.index, node.end_mark.index, f" {{{entry}}}")
    for name, value in node.value:
        if heading_key(name.value) == heading_key(heading):
            return spliced(value.start_mark.index, value.end_mark.index, " " * (not value.value) + meaning)
    if node.flow_style:
        return spliced(node.start_mark.index + 1, node.start_mark.index + 1, entry + ", " * bool(node.value))
    start = node.start_mark.index - node.start_mark.column
    return spliced(start, start, f"{' ' * node.start_mark.column}{entry}{newline}")
