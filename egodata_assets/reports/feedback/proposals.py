"""Proposed changes to a program's file, and how they are applied."""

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
    """A new value for one key of a program's file."""

    path: tuple[str, ...]
    value: JsonValue


class Proposal(Record):
    """A set of edits to a program, with their description in `words`."""

    words: str
    edits: tuple[Edit, ...]

    def id_in(self, program: str) -> str:
        """Return the proposal's id, which depends on the program and the edits, and not on its rank."""
        return digest_of(program, self.edits)[:8]


def accepted_changes(lake: Lake, program: str) -> list[ProgramChange]:
    """Return the changes that were accepted for a program, oldest first."""
    return lake.history(f"{FOLDER}/{program}", ProgramChange)


def apply(lake: Lake, programs: Programs, name: str, proposal: Proposal, by: str, why: str) -> ProgramChange:
    """Log a proposal as accepted, and write the program's next version.

    The log is written before the file, so accepting again finishes a change that was interrupted.
    """
    if not by.strip():
        raise UsageError("A change to a program records who accepted it. Give a name.")
    source, version = programs.files()[name], programs.get(name).version + 1
    old = decode_text(str(source), source.read_bytes())
    new = _apply_edits(source.name, old, (*proposal.edits, Edit(path=("version",), value=version)))
    target = source.resolve() if source.parent == programs.folder else programs.folder / source.name
    try:
        programs.as_if(name, new)
    except BadDataError as error:
        raise EgodataError(f"{target} would not be valid, so it was not changed. Edit it by hand.\n{error}") from None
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


def _apply_edits(file: str, text: str, edits: tuple[Edit, ...]) -> str:
    """Return the YAML text with the edits applied, keeping its comments and the order of its keys."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError
    from ruamel.yaml.util import load_yaml_guess_indent

    yaml, output, lines = YAML(), io.StringIO(), text.replace("\r\n", "\n")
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
            key = _existing_spelling(node, key) if edit.path[0] == "coverage" and depth == 2 else key
            key = next((existing for existing in node if str(existing) == str(key)), key)
            if depth == len(edit.path):
                node[key] = edit.value
            elif not isinstance(node.get(key), MutableMapping):
                node[key] = {}
            node = node[key]
            if edit.path[0] == "coverage" and depth == 2 < len(edit.path) and isinstance(node.get("episodes"), dict):
                node = node["episodes"]  # a target's long form
    yaml.dump(document, output)
    return (head + output.getvalue()).replace("\n", "\r\n" if "\r\n" in text else "\n")


def _existing_spelling(coverage: MutableMapping[Any, Any], key: str) -> Any:
    return next(
        (existing for existing in coverage if "+".join(map(manifest_key, str(existing).split("+"))) == key), key
    )
