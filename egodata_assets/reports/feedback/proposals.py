"""A change to a program's file, and accepting one."""

import io
import os
from collections.abc import MutableMapping
from typing import Any

from pydantic import JsonValue

from egodata_assets.core.documents import decode_text
from egodata_assets.core.errors import BadDataError, EgodataError, UsageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import Record, digest_of, now
from egodata_assets.core.records.feedback import ProgramChange
from egodata_assets.core.records.manifest import manifest_key

FOLDER = "decisions/programs"


class Edit(Record):
    path: tuple[str, ...]
    value: JsonValue


class Proposal(Record):
    words: str
    edits: tuple[Edit, ...]

    def id_in(self, program: str) -> str:
        """It stays the same for as long as the change does, whatever its rank."""
        return digest_of(program, self.edits)[:8]


def accepted_changes(lake: Lake, program: str) -> list[ProgramChange]:
    return lake.history(f"{FOLDER}/{program}", ProgramChange)


def apply(lake: Lake, programs: Programs, name: str, proposal: Proposal, by: str, why: str) -> ProgramChange:
    """The log is written before the file, so a change that was stopped half way is finished by accepting it again."""
    if not by.strip():
        raise UsageError("A change to a program records who accepted it. Give a name.")
    source, version = programs.files()[name], programs.get(name).version + 1
    old = decode_text(str(source), source.read_bytes())
    new = _edited(source.name, old, (*proposal.edits, Edit(path=("version",), value=version)))
    target = source.resolve() if source.parent == programs.folder else programs.folder / source.name
    try:
        programs.as_if(name, new)
    except BadDataError as error:
        raise EgodataError(
            f"{target} would not be valid, and is as it was. Make the change by hand.\n{error}"
        ) from None
    change = ProgramChange(
        program=name,
        version=version,
        proposal=proposal.id_in(name),
        change=proposal.words,
        why=why,
        old=old,
        new=new,
        by=by.strip(),
        at=now(),
    )
    earlier = accepted_changes(lake, name)
    is_logged = bool(earlier) and (earlier[-1].old, earlier[-1].new) == (old, new)
    if not is_logged and not lake.create(lake.numbered(f"{FOLDER}/{name}", len(earlier) + 1), change):
        raise EgodataError(f"Someone else has just changed {name}. Look at the plan again.")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{name}.{os.getpid()}.draft")
    draft.write_bytes(new.encode())
    draft.replace(target)
    return earlier[-1] if is_logged else change


def _edited(file: str, text: str, edits: tuple[Edit, ...]) -> str:
    """With its comments and its order."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError
    from ruamel.yaml.util import load_yaml_guess_indent

    yaml, written, lines = YAML(), io.StringIO(), text.replace("\r\n", "\n")
    yaml.preserve_quotes, yaml.width = True, 4096
    try:
        _, indent, offset = load_yaml_guess_indent(lines)
        document = yaml.load(lines)
    except YAMLError:
        raise EgodataError(f"{file} cannot be edited with its comments kept. Make the change by hand.") from None
    yaml.indent(mapping=2, sequence=indent if offset else 2, offset=offset or 0)
    head, document = (f"{lines}\n", {}) if document is None else ("", document)
    for edit in edits:
        node = document
        for depth, key in enumerate(edit.path, 1):
            key = _as_written(node, key) if edit.path[0] == "coverage" and depth == 2 else key
            key = next((each for each in node if str(each) == str(key)), key)
            if depth == len(edit.path):
                node[key] = edit.value
            elif not isinstance(node.get(key), MutableMapping):
                node[key] = {}
            node = node[key]
            if edit.path[0] == "coverage" and depth == 2 < len(edit.path) and isinstance(node.get("episodes"), dict):
                node = node["episodes"]  # a target's long form
    yaml.dump(document, written)
    return (head + written.getvalue()).replace("\n", "\r\n" if "\r\n" in text else "\n")


def _as_written(coverage: MutableMapping[Any, Any], key: str) -> Any:
    return next((each for each in coverage if "+".join(map(manifest_key, str(each).split("+"))) == key), key)
