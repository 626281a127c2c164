"""Gives the current version of each thing that a capture's verdict used.

A use is written `KIND:NAME`. A capture is stale only when one of its own has changed.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import digest_of
from egodata_assets.pipeline.installed import about_program, declarations

if TYPE_CHECKING:
    from egodata_assets.core.programs import Program


def code_digest(uses: Sequence[str]) -> str:
    """Return a digest of the installed version of each use. The uses of a format-1 state are empty, and match none."""
    installed = declarations().versions
    return digest_of({use: installed.get(use) for use in uses})


def settings_digest(program: "Program | None", uses: Sequence[str]) -> str:
    """Return a digest of the program's keys that the used stages read."""
    from egodata_assets.core.programs.export import MAX_GOP

    declared = declarations()
    keys = {key for use in uses for key in declared.settings.get(use, ())}
    if program is None:
        return ""
    # Another package's gates do not say which keys they read.
    digest = program.digest if declared.has_plugin_gates else digest_of(program.model_dump(mode="json", include=keys))
    # Naming an encoder's setting forbids copies even at its default value, which a dump does not show.
    return digest if (gop := program.export.longest_copied_gop) == MAX_GOP else digest_of(digest, gop)


def settings_digest_of(programs: Programs, name: str, uses: Sequence[str]) -> str:
    """Return `settings_digest` for the program of this name. Raise BadDataError if its file is invalid."""
    return about_program(programs, name, digest_of(uses), lambda program: settings_digest(program, uses))


def pipeline_digest() -> str:
    """Return a digest of every installed stage, gate, reader and analyzer."""
    return digest_of(declarations().versions)
