"""YAML and JSON that people write, read so that every fault has a line.

Scalars stay text until a model gives them a type. So `contributor: 007`, `firmware: 1.10` and
`environment: no` mean what they say, not 7, 1.1 and False.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, to_jsonable_python

from egodata_assets.core.errors import BadDataError, nearest

if TYPE_CHECKING:
    import yaml

type KeyPath = tuple[str | int, ...]

MAX_DOCUMENT_BYTES = 16 * 2**20
MAX_VALUES = 500_000
_CACHED_CHARACTERS = 20_000


def encoding_of(head: bytes) -> str:
    """Return the Unicode encoding of JSON, YAML or XML from its first bytes. These formats allow no other."""
    return json.detect_encoding(head)


def decode_text(name: str, data: bytes) -> str:
    """Decode JSON, YAML or XML, and name the line of any bytes that are not Unicode."""
    try:
        return data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise BadDataError(f"{name}, line {line}: the text is not UTF-8 or UTF-16. Save the file as UTF-8.") from None


@dataclass(frozen=True)
class Document:
    """The values of a YAML or JSON file, with the line of each."""

    name: str
    values: dict[str, Any]
    lines: Mapping[KeyPath, int] = field(default_factory=dict)

    def place(self, path: KeyPath) -> str:
        """Return the file and line of a key, or of its nearest parent that the file has."""
        while path and path not in self.lines:
            path = path[:-1]
        return f"{self.name}, line {self.lines[path]}" if path else self.name

    def validate[M: BaseModel](self, model: type[M]) -> M:
        """Return the values as a model, or raise with the line of each fault."""
        try:
            return model.model_validate(self.values)
        except ValidationError as error:
            faults = (f"{self.place(fault['loc'])}: {explain(model, fault)}" for fault in error.errors())
            raise BadDataError("\n".join(faults)) from None


def parse(name: str, data: bytes) -> Document:
    """Parse a file of keys and values: JSON if it is named so, and otherwise YAML."""
    if len(data) > MAX_DOCUMENT_BYTES:
        raise BadDataError(f"{name}: larger than {MAX_DOCUMENT_BYTES // 2**20} MB. Check that it is the right file.")
    text = decode_text(name, data)
    values, lines = parse_json(name, text) if name.lower().endswith(".json") else parse_yaml(name, text)
    if not isinstance(values, dict | None):
        raise BadDataError(f"{name}, line 1: the file must hold keys and their values, as in `task: Pack the bag`.")
    return Document(name, values or {}, lines)


def parse_json(name: str, text: str) -> tuple[Any, dict[KeyPath, int]]:
    """Return JSON's values, with numbers as text, and the line of each."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        seen: dict[str, Any] = {}
        for key, value in pairs:
            if key in seen:
                raise BadDataError(f"{name}: `{key}` is given twice. Keep one.")
            seen[key] = value
        return seen

    try:
        values = json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise BadDataError(f"{name}, line {error.lineno}: not valid JSON: {error.msg}. Correct that line.") from None
    except RecursionError:
        raise BadDataError(f"{name}: nested too deeply. Check that it is the right file.") from None
    try:
        return values, parse_yaml(name, text.replace("\t", " "))[1]
    except BadDataError:  # the little JSON that is not YAML does without line numbers
        return values, {}


def _compose(text: str) -> "yaml.Node | None":
    import yaml

    root: yaml.Node | None = yaml.compose(text, Loader=yaml.SafeLoader)
    return root


_compose_cached = lru_cache(maxsize=16)(_compose)  # a batch reads its program again for every capture


def parse_yaml(name: str, text: str) -> tuple[Any, dict[KeyPath, int]]:
    """Return YAML's values, with scalars as text, and the line of each."""
    import yaml  # commands that only read start sooner without it

    lines: dict[KeyPath, int] = {}

    def build(node: yaml.Node, path: KeyPath) -> Any:
        lines.setdefault(path, node.start_mark.line + 1)
        if len(lines) > MAX_VALUES:
            raise BadDataError(f"{name}: more than {MAX_VALUES:,} values. Check that it is the right file.")
        if isinstance(node, yaml.SequenceNode):
            return [build(item, (*path, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return build_mapping(node, path)
        return None if node.tag.endswith(":null") else node.value

    def build_mapping(node: yaml.MappingNode, path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, line = key_node.value, key_node.start_mark.line + 1
            if not isinstance(key, str):
                raise BadDataError(f"{name}, line {line}: a key must be plain text. Put quotes around the value.")
            if key in mapping:
                raise BadDataError(f"{name}, line {line}: `{key}` is given twice. Keep one.")
            lines[(*path, key)] = line
            mapping[key] = build(value_node, (*path, key))
        return {**mapping.pop("<<"), **mapping} if isinstance(mapping.get("<<"), dict) else mapping

    try:
        root = (_compose_cached if len(text) < _CACHED_CHARACTERS else _compose)(text)
        return (build(root, ()) if root else None), lines
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        place = f"{name}, line {mark.line + 1}" if mark else name
        since = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        raise BadDataError(f"{place}: not valid YAML: {error.problem}{since}. Correct it there.") from None
    except (yaml.YAMLError, RecursionError):
        raise BadDataError(f"{name}: this is not readable YAML. Check that it is the right file.") from None


def explain(model: type[BaseModel], fault: ErrorDetails) -> str:
    """Return one of pydantic's errors as a sentence for the person who wrote the file."""
    path = tuple(part for part in fault["loc"] if part != "[key]")
    key = ".".join(str(part) for part in path)
    if fault["type"] == "extra_forbidden":
        return f"`{key}` is not a known key. The nearest is `{nearest(str(path[-1]), _keys_at(model, path[:-1]))}`."
    if fault["type"] == "missing":
        return f"`{key}` is missing. Add it."
    if fault["type"] == "value_error":
        reason = fault["msg"].removeprefix("Value error, ")
        return f"`{key}` {reason}" if key else reason
    expected = fault["msg"].replace("Input should", "it should").replace("a valid tuple", "a list")
    if fault["type"] in ("model_type", "dict_type"):
        expected = "it should hold keys and their values"
    return f"`{key}` is {str(fault['input'])[:80]!r}, but {expected[0].lower()}{expected[1:]}."


def _keys_at(model: type[BaseModel], path: KeyPath) -> list[str]:
    while path:
        annotation = model.model_fields[str(path[0])].annotation if path[0] in model.model_fields else None
        inner = next(_models_in(annotation), None)
        if inner is None:
            break
        model, path = inner, path[2 if get_origin(annotation) in (dict, tuple) else 1 :]
    return list(model.model_fields)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation)[: 1 if get_origin(annotation) is Annotated else None]:
        yield from _models_in(inner)


def write_json(path: Path, value: object) -> None:
    """Write a value as indented JSON, and create the file's folder if it is missing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(to_jsonable_python(value), indent=2) + "\n")


def write_json_lines(path: Path, rows: Iterable[object], *, append: bool = False) -> None:
    """Write one JSON value on each line, and create the file's folder if it is missing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a" if append else "w") as file:
        file.writelines(json.dumps(to_jsonable_python(row)) + "\n" for row in rows)
