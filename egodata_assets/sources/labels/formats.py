"""The label formats that can be imported: other packages' own, and the built-in ones."""

from functools import cache

from egodata_assets.core.plugins import load_plugins
from egodata_assets.sources.labels import cvat, ego4d, epic_kitchens, label_studio, rows, subtitles
from egodata_assets.sources.labels.base import LabelFormat

# Rows come before the other JSON formats, since a row may have a key of any name.
_BUILT_IN = (
    cvat.FORMAT,
    subtitles.WEBVTT,
    subtitles.SRT,
    rows.FORMAT,
    label_studio.FORMAT,
    ego4d.FORMAT,
    epic_kitchens.FORMAT,
)


@cache
def label_formats() -> tuple[LabelFormat, ...]:
    """Return every format, in the order in which they are tried on a file."""
    return (*load_plugins("egodata.label_formats", LabelFormat), *_BUILT_IN)


def suffixes() -> tuple[str, ...]:
    """Return the endings of the files that may hold labels, in lower case."""
    return (".zip", *(suffix.lower() for label_format in label_formats() for suffix in label_format.suffixes))
