"""Lists what a capture's verdict used, and gives the current version of each of those things.

A use is written `KIND:NAME`. A capture is stale only when one of its own has changed.
"""

import re
from collections.abc import Iterator, Sequence

from egodata_assets.analyzers.registry import installed_analyzers
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import digest_of
from egodata_assets.gates.registry import plugin_gates
from egodata_assets.sources.readers import readers
from egodata_assets.stages import STAGES
from egodata_assets.stages.context import Capture
from egodata_assets.stages.privacy import privacy
from egodata_assets.stages.streams import streams

_SUFFIX = re.compile(r"\.\w{1,12}$")


def uses_of(capture: Capture) -> tuple[str, ...]:
    """Return what the stages that have run made use of."""
    return tuple(sorted(set(_uses(capture))))


def _uses(capture: Capture) -> Iterator[str]:
    yield from (f"stage:{stage.name}" for stage in capture.results)
    written = {location.split("/")[2] for location in capture.records.values() if location.startswith("working/")}
    for stage in capture.results:
        # A stage that pinned none of its outputs had no use for them, as `retargeting` has none without a robot.
        # But in a capture with no view, any of them may be why it has none.
        if written & stage.outputs.keys() or "view" not in written:
            yield f"outputs:{stage.name}"
    if findings := capture.result_of(privacy):
        yield from (f"analyzer:{kind}" for results in findings.seen.values() for kind in results)
    if measured := capture.result_of(streams):
        yield from (f"reader:{file.reader.name}" for file in measured.take.files)
        yield from (f"analyzer:{name}" for camera in measured.take.cameras.values() for name in camera.analyses)
        # A reader that is installed later may take a file that none took, or that another one took.
        suffixes = filter(None, map(_SUFFIX.search, capture.custody.revision.files))
        yield from (f"suffix:{suffix[0].lower()}" for suffix in suffixes)


def code_digest(uses: Sequence[str]) -> str:
    """Return a digest of the installed version of each use. The uses of a format-1 state are empty, and match none."""
    installed = _installed_versions()
    return digest_of({use: installed.get(use) for use in uses})


def settings_digest(program: Program | None, uses: Sequence[str]) -> str:
    """Return a digest of the program's keys that the used stages read."""
    keys = {key for stage in STAGES if f"stage:{stage.name}" in uses for key in stage.settings}
    if program is None:
        return ""
    # Another package's gates do not say which keys they read.
    return program.digest if plugin_gates() else digest_of(program.model_dump(mode="json", include=keys))


def pipeline_digest() -> str:
    """Return a digest of every installed stage, gate, reader and analyzer."""
    return digest_of(_installed_versions())


def _installed_versions() -> dict[str, object]:
    versions: dict[str, object] = {}
    for stage in STAGES:
        reads = sorted({name for gates in stage.gate_groups() for name in gates.reads})
        versions[f"stage:{stage.name}"] = [stage.version, {gate.name: gate.version for gate in stage.gates}, reads]
        versions[f"outputs:{stage.name}"] = stage.outputs
    for name, analyzer in installed_analyzers().items():
        versions[f"analyzer:{name}"] = [analyzer.version, analyzer.declaration(), analyzer.hindsight, analyzer.right]
    claims: dict[str, list[str]] = {}
    for reader in readers():
        versions[f"reader:{reader.name}"] = reader.version
        for suffix in reader.suffixes:
            claims.setdefault(f"suffix:.{suffix.rpartition('.')[2].lower()}", []).append(reader.name)
    return versions | claims
