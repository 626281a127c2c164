"""Reads the declarations of the stages, gates, readers and analyzers, and lists those that a verdict used."""

import re
from collections.abc import Iterator
from typing import Any

from egodata_assets.analyzers.registry import estimators, installed_analyzers
from egodata_assets.core.records.checks import Family
from egodata_assets.gates.registry import plugin_gates
from egodata_assets.sources.readers import readers
from egodata_assets.stages import STAGES, all_gates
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


def declared_by_modules() -> dict[str, Any]:
    """Return the fields of `installed.Declarations`."""
    return {
        "versions": _installed_versions(),
        "settings": {f"stage:{stage.name}": stage.settings for stage in STAGES},
        "has_plugin_gates": bool(plugin_gates()),
        "checks": tuple(gate.name for gate in all_gates() if gate.family is not Family.ANNOTATION),
        "estimators": tuple(estimators()),
    }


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
