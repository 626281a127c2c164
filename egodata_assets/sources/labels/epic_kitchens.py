"""The CSV of EPIC-KITCHENS. Its frame numbers count a nominal rate, so only its timestamps are read."""

import re

from egodata_assets.sources.labels import sheets
from egodata_assets.sources.labels.base import Draft, LabelFile, LabelFormat, LabelInput, seconds

_REQUIRED_COLUMNS = ("start_timestamp", "stop_timestamp", "narration")
_ATTRIBUTES = ("verb", "verb_class", "noun", "noun_class", "narration_timestamp")


def _read(source: LabelInput, labels: LabelFile) -> None:
    labels.is_corpus = True
    for rows in sheets.read_tables(source, labels, _REQUIRED_COLUMNS):
        filled = {name for _, row in rows for name, cell in row.items() if cell}
        labels.remark_on_unread("the columns", filled - {*_REQUIRED_COLUMNS, *_ATTRIBUTES, "all_nouns", "video_id", ""})
        for place, row in rows:
            with labels.row(place):
                labels.drafts.append(_draft(place, row))


def _draft(place: str, row: dict[str, str]) -> Draft:
    start_s, end_s = (seconds(row.get(key, ""), key) for key in _REQUIRED_COLUMNS[:2])
    nouns = re.findall(r"[^\[\]'\", ][^\[\]'\",]*", row.get("all_nouns") or row.get("noun", ""))
    fields = {
        "layer": "subtask",
        "text": row.get("narration", ""),
        "objects": tuple(nouns),
        "attributes": {key: row[key] for key in _ATTRIBUTES if row.get(key)},
        "hindsight": True,  # its narrators had done the task
    }
    return Draft(place, row.get("video_id") or None, start_s, end_s, fields)


FORMAT = LabelFormat(
    "EPIC-KITCHENS",
    (".csv",),
    recognizes=lambda source: sheets.has_columns(source, _REQUIRED_COLUMNS),
    read=_read,
    recognizes_head=lambda source: "start_timestamp" in source.head.lower(),
)
