"""Every installed analyzer."""

import re
from functools import cache

import pyarrow as pa

from egodata_assets.analyzers.base import FRAME, Analyzer
from egodata_assets.analyzers.fingerprint import Fingerprint
from egodata_assets.analyzers.hands.analyzer import Hands
from egodata_assets.analyzers.histograms import ClipHistograms
from egodata_assets.analyzers.motion import Motion
from egodata_assets.analyzers.privacy import Faces, People, Screens, Text
from egodata_assets.analyzers.quality import Quality
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.plugins import load_plugins

# These have one row for each frame, which become further columns of the camera's own stream.
MEASUREMENTS: tuple[type[Analyzer], ...] = (Quality, Motion, Fingerprint)
DETECTORS: tuple[type[Analyzer], ...] = (Faces, Screens, People, Text)
# The table of each of these, and of each plug-in's, is a stream of its own.
ESTIMATORS: tuple[type[Analyzer], ...] = (Hands,)
# No program lists these under `analyzers`.
_UNLISTED: tuple[type[Analyzer], ...] = (*MEASUREMENTS, *DETECTORS, ClipHistograms)
_RESERVED_COLUMNS = {FRAME, "time_ns", "capture", "camera"}


@cache
def estimators() -> dict[str, type[Analyzer]]:
    """Return the analyzers that a program can list under `analyzers`, by name."""
    by_name: dict[str, type[Analyzer]] = {}
    for analyzer in (*ESTIMATORS, *load_plugins("egodata.analyzers", type)):
        valid = _validated(analyzer, {*by_name, *(built_in.name for built_in in _UNLISTED)})
        by_name[valid.name] = valid
    return by_name


def installed_analyzers() -> dict[str, type[Analyzer]]:
    """Return every analyzer by name, in the order in which they see a frame."""
    return {analyzer.name: analyzer for analyzer in _UNLISTED} | estimators()


def _validated(analyzer: type, taken: set[str]) -> type[Analyzer]:
    about = f"The analyzer {analyzer.__module__}:{analyzer.__qualname__}"
    if not issubclass(analyzer, Analyzer):
        raise EgodataError(f"{about} is not a subclass of Analyzer. Fix it, or uninstall its package.")
    if missing := [key for key in ("name", "version", "columns") if not hasattr(analyzer, key)]:
        raise EgodataError(f"{about} has no `{missing[0]}`. Declare one.")
    if not re.fullmatch(r"[a-z][a-z0-9_]*", analyzer.name) or analyzer.name in taken:
        raise EgodataError(f"{about} is named {analyzer.name!r}. Choose an unused name of a-z, 0-9 and _.")
    for column, kind in analyzer.columns.items():
        if column in _RESERVED_COLUMNS or not isinstance(kind, pa.DataType):
            raise EgodataError(f"{about} cannot have the column `{column}`. Give it another name, or a pyarrow type.")
    return analyzer
