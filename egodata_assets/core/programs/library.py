"""Finds programs by name: the user's own first, then the built-in ones."""

import shutil
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from egodata_assets.core import documents
from egodata_assets.core.errors import BadDataError, EgodataError, nearest

if TYPE_CHECKING:
    from egodata_assets.core.programs.editing import Settings
    from egodata_assets.core.programs.spec import Program

BUILT_IN = Path(__file__).with_name("builtin")


class Programs:
    """The built-in programs and those in a user's folder, each loaded on first use."""

    def __init__(self, folder: Path, check_names: Collection[str], analyzer_names: Collection[str] = ()) -> None:
        self.folder = folder
        self.check_names, self.analyzer_names = check_names, analyzer_names
        self._loaded: dict[str, Program] = {}

    def files(self) -> dict[str, Path]:
        """Return each program's file by name. A user's file overrides a built-in one."""
        paths = [*BUILT_IN.glob("*.yaml"), *self.folder.glob("*.yml"), *self.folder.glob("*.yaml")]
        return {path.stem: path for path in paths if not path.name.startswith(".")}

    def find(self, name: str) -> "Program | None":
        """Return a program, or None if there is none of that name. Raise BadDataError if its file is invalid."""
        if name not in self._loaded and (path := self.files().get(name)):
            program = self._read(path)
            if program.name != name:
                raise BadDataError(
                    f"{path}: `name` is {program.name!r}, which differs from the file's name. Make them the same."
                )
            self._loaded[name] = program
        return self._loaded.get(name)

    def get(self, name: str) -> "Program":
        """Return a program. Raise EgodataError if there is none of that name."""
        program = self.find(name)
        if program is None:
            raise EgodataError(self.unknown(name))
        return program

    def unknown(self, name: str) -> str:
        """Return the message for a name that matches no program."""
        return (
            f"There is no program {name!r}. The nearest is `{nearest(name, self.files())}`; "
            "your own go in $EGODATA_HOME/programs."
        )

    def add(self, path: Path) -> "Program":
        """Copy a program's file into the user's folder, where every later run finds it."""
        program = self._read(path)
        target = self.files().get(program.name)
        if target is None or target.parent == BUILT_IN:
            self._write(program.name, path)
        elif self._read(target).model_copy(update={"columns": program.columns}) != program:
            raise EgodataError(f"{path} differs from {target}. Copy it there to replace it, or give it another name.")
        else:  # the copy may have gained columns since
            self.remember_columns(program.name, program.columns)
        for request in program.streams.values():
            if request.suite and not (self.folder / request.suite).exists():
                shutil.copyfile(path.with_name(request.suite), self.folder / request.suite)
        return program

    def columns(self, name: str) -> dict[str, str]:
        """Return a program's `columns`, without validating its other keys."""
        from egodata_assets.core.programs.reading import resolve_extends
        from egodata_assets.core.programs.spec import Program

        document = resolve_extends(self, self.files()[name])
        return (
            replace(document, values={"name": name, "columns": document.values.get("columns")})
            .validate(Program)
            .columns
        )

    def remember_columns(self, name: str, columns: Mapping[str, str]) -> Path | None:
        """Add columns to a program's file, and return its path if it changed. A built-in one is copied out first."""
        from egodata_assets.core.programs.columns import heading_key, with_columns

        known = {heading_key(heading): key for heading, key in self.columns(name).items()}
        if not (added := {heading: key for heading, key in columns.items() if known.get(heading_key(heading)) != key}):
            return None
        source = self.files()[name]
        target, original = (
            self.folder / source.name if source.parent == BUILT_IN else source.resolve(),
            source.read_bytes(),
        )
        text = with_columns(documents.decode_text(str(source), original), added)
        before, after = (documents.parse(str(source), data).values for data in (original, text.encode()))
        if before | {"columns": None} != after | {"columns": None}:
            raise EgodataError(f"{source}: the columns could not be added. Write them under `columns` yourself.")
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{name}.draft")
        draft.write_bytes(text.encode())
        self._loaded.clear()
        return draft.replace(target)

    def save_settings(self, name: str, settings: "Settings", base: str) -> Path:
        """Set keys in the user's file of a program, and return its path. A new program extends `base`.

        The file stays as it was unless the result is valid and differs in nothing else.
        """
        from egodata_assets.core.programs.editing import with_settings

        source, target = self.files().get(name), self.folder / f"{name}.yaml"
        text = f"extends: {name if source else base}\n"
        if source and source.parent != BUILT_IN:
            target, text = source, documents.decode_text(str(source), source.read_bytes())
            if not settings:
                return target
        edited = with_settings(text, settings)
        before, after = (documents.parse(str(target), version.encode()).values for version in (text, edited))
        if any(value != after.get(key) for key, value in before.items() if key not in {path[0] for path in settings}):
            raise EgodataError(f"{target}: it cannot be edited safely. Write out any YAML anchors in it.")
        self.as_if(name, edited)
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = target.resolve().with_name(f".{name}.draft")
        draft.write_bytes(edited.encode())
        self._loaded.clear()
        return draft.replace(target.resolve())

    def as_if(self, name: str, text: str) -> "Program":
        """Return the program that `text` would define as this name's file, without changing any of the user's files."""
        with TemporaryDirectory() as folder:
            for path in filter(Path.is_file, self.folder.glob("*")):
                shutil.copyfile(path, Path(folder, path.name))
            Path(folder, self.files().get(name, Path(f"{name}.yaml")).name).write_bytes(text.encode())
            return Programs(Path(folder), self.check_names, self.analyzer_names).get(name)

    def write_built_in(self) -> dict[Path, bool]:
        """Copy out the built-in programs that the user has no file for. Return whether each path was written."""
        names = sorted(path.stem for path in BUILT_IN.glob("*.yaml"))
        files = self.files()
        return dict(
            (self._write(name, files[name]), True) if files[name].parent == BUILT_IN else (files[name], False)
            for name in names
        )

    def _write(self, name: str, source: Path) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / f".{name}.draft"
        draft.write_bytes(source.read_bytes())
        self._loaded.pop(name, None)
        return draft.replace(self.folder / f"{name}.yaml")

    def _read(self, path: Path) -> "Program":
        from egodata_assets.core.programs.reading import read_program

        return read_program(self, path)
