"""Sets keys in a program's YAML, and keeps its comments and everything else in it."""

import io
import re
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

type Settings = Mapping[tuple[str, ...], Any]  # values, by the path of their key

_WIDTH = 110


def with_settings(text: str, settings: Settings) -> str:
    """Return a program's text with these values in place of any that it has."""
    yaml, written = YAML(), io.StringIO()
    yaml.preserve_quotes, yaml.width = True, _WIDTH
    root = yaml.load(text)
    if root is None:  # it has only comments
        root = CommentedMap()
        written.write(text.rstrip() + "\n" if text.strip() else "")
    for (*parents, key), value in settings.items():
        node = root
        for parent in parents:
            if node.get(parent) is None:
                node[parent] = CommentedMap()
            node = node[parent]
        node[key] = _styled(value)
    yaml.dump(root, written)
    return re.sub(r", +\n", ",\n", written.getvalue()).replace("\n", "\r\n" if "\r\n" in text else "\n")


def _styled(value: Any) -> Any:
    """Put lists, and mappings of plain values, on one line."""
    styled: Any
    if isinstance(value, dict):
        styled = CommentedMap({key: _styled(inner) for key, inner in value.items()})
        if any(isinstance(inner, dict | list | tuple) for inner in value.values()):
            return styled
    elif isinstance(value, list | tuple):
        styled = CommentedSeq(value)
    else:
        return value
    styled.fa.set_flow_style()
    return styled
