"""Exports write canonical episodes in a consumer's format. A new format is one module and one line in `_BUILT_IN`."""

import re
from collections.abc import Collection
from functools import cache

from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.core.plugins import load_plugins
from egodata_assets.release.exports import groot, lerobot, parquet, rlds, webdataset
from egodata_assets.release.exports.base import Format

_BUILT_IN = (lerobot.FORMAT, groot.FORMAT, groot.NATIVE_FORMAT, rlds.FORMAT, parquet.FORMAT, webdataset.FORMAT)
_OTHER_FOLDERS = ("audio", "calibrations", "evidence", "labels", "segmentation", "tables")


@cache
def formats() -> dict[str, Format]:
    """Return the built-in and plug-in formats by name."""
    known = {export_format.name: export_format for export_format in _BUILT_IN}
    for export_format in load_plugins("egodata.exports", Format):
        if export_format.name in (*known, *_OTHER_FOLDERS) or not re.fullmatch(r"[a-z][a-z0-9_-]*", export_format.name):
            raise EgodataError(f"A plug-in calls its format {export_format.name!r}. Give it a unique lower-case name.")
        known[export_format.name] = export_format
    return known


def format_named(name: str) -> Format:
    """Return the format in which a release is written, or raise if this machine lacks it."""
    if name not in formats():
        raise EgodataError(f"the plug-in that wrote `{name}` is not installed")
    return formats()[name]


def select_formats(names: Collection[str]) -> list[Format]:
    """Return the formats to write. LeRobot is always one, and `groot` brings `groot_lerobot` with it."""
    for unknown in sorted(set(names) - formats().keys()):
        raise UsageError(f"There is no format {unknown!r}. The formats are: {', '.join(formats())}.")
    wanted = {lerobot.FORMAT.name, *names, *[groot.NATIVE_FORMAT.name] * (groot.FORMAT.name in names)}
    return [export_format for name, export_format in formats().items() if name in wanted]
