"""Describes every field of a release's steps, as `schema.json` and as `data_dictionary.md`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.core.documents import write_json
from egodata_assets.core.records.base import Origin, Record, weakest
from egodata_assets.core.records.release import Contents, Plan
from egodata_assets.release.canonical import STEP_TIME, column_types
from egodata_assets.release.delivery.markdown import escape, table
from egodata_assets.release.exports.lerobot_language import EVENTS, PERSISTENT

SEGMENTATION_IDS = "An id for each of its camera's pixels; 65535 where there is none. `segmentation/` has their names"
_COLUMN_DESCRIPTIONS = {
    "valid": "False where the sample of {} is repeated, missing (zeros or black), or not to be trained on",
    "source_time_ns": "When the step's sample of {} was taken, on the master clock; 0 if it has none",
    "age_ns": "How long before the step its sample of {} was taken; 0 if it has none",
    "repeated": "True where the frame of {} repeats the previous one",
    "redacted": "True where part of the frame of {} is painted over",
    "reconstructed": "True where the value of {} was computed from later samples",
}
_OTHER_TABLES = """## Other tables and files

| Path | Contents | A standard loader reads it |
| --- | --- | --- |
| Tables of episodes | Id, task, outcome, bounds, moments, pseudonyms, rights, `absent` keys, and `origin.KEY` | No |
| `tables/`, `parquet/*/streams/` | Native-rate streams, with `frame_index` and the master clock's `time_ns` | No |
| `labels/` | Labels by layer, each with its origin, role and review status | No |
| `calibrations/`, `audio/` | Camera intrinsics and poses; audio at 16 kHz | No |
"""


class Field(Record):
    """The description of one field of a step."""

    name: str
    dtype: str
    shape: tuple[int, ...] = ()
    description: str
    origin: Origin | None = None  # None for a field that the export computes
    names: tuple[str, ...] = ()
    units: dict[str, str] | str | None = None
    frame: str | None = None
    policy_input: bool = False
    read_by: tuple[str, ...] = ()  # the formats whose standard loader returns it


def origin_of(plan: Plan, key: str) -> Origin:
    """Return a key's origin: the weakest among the release's captures."""
    if key in plan.layout.features:
        return plan.layout.features[key].origin
    return weakest(capture.origins[key] for capture in plan.captures if key in capture.origins)


def fields_of(contents: Contents) -> Iterator[Field]:
    """Yield every field of a step: cameras, features, language, times and masks."""
    layout = contents.plan.layout

    def field(name: str, key: str | None, **details: Any) -> Field:
        holders = [format_name for format_name, export in contents.written.items() if key is None or key in export.keys]
        is_for_isaac = name in (STATE, ACTION, "task", *layout.cameras)
        return Field(
            name=name,
            read_by=tuple(format_name for format_name in holders if format_name != "groot" or is_for_isaac),
            **details,
        )

    for keys, dtype, channels, unit, what in (
        (layout.cameras, "uint8", 3, None, "RGB, upright and not stretched"),
        (layout.depths, "uint16", 1, "mm", "Distance for each of its camera's pixels; 0 where there is none"),
        (layout.segmentations, "uint16", 1, None, SEGMENTATION_IDS),
    ):
        for key, (width, height) in keys.items():
            frame = "x right, y down, z forward"
            yield field(
                key,
                key,
                dtype=dtype,
                shape=(height, width, channels),
                description=what,
                origin=origin_of(contents.plan, key),
                units=unit,
                frame=frame,
                policy_input=key not in layout.segmentations,  # a map may have been made long after its frame
            )
    for key, feature in layout.features.items():
        stated = feature.meaning.model_dump(exclude_none=True) if feature.meaning else {}
        description = "; ".join([str(feature), *(f"{name}: {value}" for name, value in stated.items())])
        details = feature.model_dump(include={"origin", "names", "units", "frame"})
        is_input = feature.policy_input and key.startswith("observation.")
        yield field(
            key,
            key,
            dtype="float32",
            shape=(len(feature.names),),
            description=description,
            policy_input=is_input,
            **details,
        )
    yield field(
        "task",
        None,
        dtype="string",
        description="The instruction, as a manifest, a label or the source states it",
        policy_input=True,
    )
    for name, what in ((PERSISTENT, "Subtasks"), (EVENTS, "Narrations")) if contents.plan.has_language else ():
        yield Field(
            name=name, dtype="language", description=f"{what}; `labels/` has each one's origin", read_by=("lerobot",)
        )
    yield field(STEP_TIME, None, dtype="int64", description="The step's time on its capture's master clock", units="ns")
    for name, dtype in column_types(layout).items():
        kind, _, key = name.partition(".")
        if kind in _COLUMN_DESCRIPTIONS:
            yield field(
                name,
                key,
                dtype=dtype,
                description=_COLUMN_DESCRIPTIONS[kind].format(key),
                units="ns" if dtype == "int64" else None,
            )


def write_dictionary(contents: Contents, into: Path) -> None:
    """Write `schema.json` and `data_dictionary.md`."""
    fields = list(fields_of(contents))
    write_json(into / "schema.json", {"rate_hz": str(contents.plan.layout.rate_hz), "fields": fields})
    rows = (
        (
            f"`{field.name}`",
            field.dtype + (f" {list(field.shape)}" if field.shape else ""),
            escape(field.description),
            field.origin or "",
            escape(_units(field)),
            escape(field.frame or ("not stated" if field.names else "")),
            ", ".join(field.read_by),
        )
        for field in fields
    )
    values = (
        (f"`{key}`", index, escape(name), escape(feature.units.get(name, "not stated")))
        for key, feature in contents.plan.layout.features.items()
        for index, name in enumerate(feature.names)
    )
    text = (
        "# Data dictionary\n\nEach step has these fields. `Read by` names the exports whose standard loader returns "
        "one. No loader applies `valid.KEY`, and a stock policy takes only cameras, `observation.state`, `action` and "
        "the task. In RLDS, `observation.NAME` is `NAME` in a step's `observation`, and the task is "
        "`language_instruction`.\n\n"
        + table(("Field", "Type", "Description", "Origin", "Units", "Frame", "Read by"), rows)
        + "\n\n## Values of each vector\n\n"
        + table(("Field", "Index", "Name", "Unit"), values)
        + f"\n\n{_OTHER_TABLES}"
    )
    (into / "data_dictionary.md").write_text(text, encoding="utf-8")


def _units(field: Field) -> str:
    if not isinstance(field.units, dict):
        return field.units or ""
    return ", ".join(dict.fromkeys(field.units.get(name, "not stated") for name in field.names))
