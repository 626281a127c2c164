"""Reads a program's file, with the program that it extends, and validates it."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from egodata_assets.core import documents
from egodata_assets.core.errors import BadDataError, nearest
from egodata_assets.core.programs.library import BUILT_IN, Programs
from egodata_assets.core.programs.spec import Program, StreamRequest
from egodata_assets.core.robots.library import find_embodiment


def resolve_extends(programs: Programs, path: Path, extended_by: Sequence[Path] = ()) -> documents.Document:
    """Parse a file and merge it over the program that it extends. Extending its own name means the built-in one."""
    document = documents.parse(str(path), path.read_bytes())
    if not isinstance(name := document.values.get("extends"), str) or not name.strip():
        return document
    files, place = programs.files(), document.place(("extends",))
    base = BUILT_IN / f"{name}.yaml" if name == path.stem else files.get(name)
    if base is None or not base.exists():
        raise BadDataError(f"{place}: {programs.unknown(name)}")
    if base in (*extended_by, path):
        raise BadDataError(f"{place}: these programs extend each other. Remove one `extends`.")
    inherited = resolve_extends(programs, base, [*extended_by, path])
    inherited = replace(inherited, values=inherited.values | {"name": base.stem})
    inherited.validate(Program)  # so that its faults are reported in its own file
    base_values = {key: value for key, value in inherited.values.items() if key != "name"}
    return replace(document, values=_merged(base_values, document.values))


def read_program(programs: Programs, path: Path) -> Program:
    """Return the program in a file. Raise BadDataError if it is invalid."""
    document = resolve_extends(programs, path)
    program = replace(document, values={"name": path.stem} | document.values).validate(Program)
    for name in (name for name in program.draws_on if name not in programs.files()):
        raise BadDataError(f"{document.place(('draws_on',))}: {programs.unknown(name)}")
    for index, name in enumerate(program.required_checks):
        if name not in programs.check_names:
            raise BadDataError(
                f"{document.place(('required_checks', index))}: there is no check {name!r}. "
                f"The nearest is `{nearest(name, programs.check_names)}`."
            )
    for index, name in enumerate(program.analyzers):
        if name not in programs.analyzer_names:
            installed = f" Installed: {', '.join(programs.analyzer_names)}." if programs.analyzer_names else ""
            raise BadDataError(
                f"{document.place(('analyzers', index))}: there is no analyzer {name!r}. "
                f"Install the package that has it.{installed}"
            )
    streams = {
        name: _with_suite(request, path, document.place(("streams", name, "suite")))
        for name, request in program.streams.items()
    }
    try:
        robot = program.transfer.embodiment and find_embodiment(program.transfer.embodiment).digest
    except BadDataError as error:
        raise BadDataError(f"{document.place(('transfer', 'embodiment'))}: {error}") from None
    transfer = program.transfer.model_copy(update={"embodiment_digest": robot})  # so that an edit makes it stale
    return program.model_copy(update={"streams": streams, "transfer": transfer})


def _merged(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in overrides.items()
    }


def _with_suite(request: StreamRequest, program: Path, place: str) -> StreamRequest:
    """Embed a stream's suite in the program, so that editing the suite makes captures stale."""
    if not request.suite:
        return request
    try:
        listed = json.loads(program.with_name(request.suite).read_bytes())["expectations"]
        expectations = tuple({"type": expectation["type"], "kwargs": expectation["kwargs"]} for expectation in listed)
    except (OSError, ValueError, KeyError, TypeError):
        raise BadDataError(
            f"{place}: {request.suite} is not a Great Expectations suite beside the program. Save it there as JSON."
        ) from None
    return request.model_copy(update={"expectations": expectations})
