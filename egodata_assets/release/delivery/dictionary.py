"""Every field of a release's steps: as a schema for programs, and as a dictionary for people."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.core.documents import write_json
from egodata_assets.core.records.base import Origin, Record, weakest
from egodata_assets.core.records.release import Contents, Plan
from egodata_assets.release.canonical import STEP_TIME, column_types
from egodata_assets.release.delivery.markdown import as_text, table
from egodata_assets.release.exports.lerobot_language import EVENTS, PERSISTENT

_ABOUT_A_KEY = {
    "valid": "False where the step's sample of {} is a repeat, is absent and so zeros or black, or is not to be learnt",
    "source_time_ns": "When the step's sample of {} was taken, on the master clock; 0 if it has none",
    "age_ns": "How long before the step its sample of {} was taken; 0 if it has none",
    "repeated": "True where the frame of {} is the one before",
    "redacted": "True where part of the frame of {} is painted over",
    "reconstructed": "True where the value of {} rests on later evidence",
}
_OTHER_TABLES = """## Beside the steps

| Where | Holds | A standard loader reads it |
| --- | --- | --- |
| Tables of episodes | Id, task, outcome, bounds, moments, pseudonyms, rights, `absent` keys, and `origin.KEY` | No |
| `tables/`, `parquet/*/streams/` | Streams at their own rate, with `frame_index` and the master's `time_ns` | No |
| `labels/` | Labels by layer, each with its origin, role and review status | No |
| `calibrations/`, `audio/` | Lenses and poses; sound at 16 kHz | No |
"""


class Field(Record):
    name: str
    dtype: str
    shape: tuple[int, ...] = ()
    description: str
    origin: Origin | None = None  # None for what the export itself works out
    names: tuple[str, ...] = ()
    units: dict[str, str] | str | None = None
    frame: str | None = None
    policy_input: bool = False
    read_by: tuple[str, ...] = ()  # the formats whose standard loader returns it


def origin_of(plan: Plan, key: str) -> Origin:
    """The weakest among its captures."""
    if key in plan.layout.features:
        return plan.layout.features[key].origin
    return weakest(each.origins[key] for each in plan.captures if key in each.origins)


def fields_of(contents: Contents) -> Iterator[Field]:
    layout = contents.plan.layout

    def field(name: str, key: str | None, **about: Any) -> Field:
        holders = [each for each, export in contents.written.items() if key is None or key in export.keys]
        is_for_isaac = name in (STATE, ACTION, "task", *layout.cameras)
        return Field(name=name, read_by=tuple(each for each in holders if each != "groot" or is_for_isaac), **about)

    for keys, dtype, channels, unit, what in (
        (layout.cameras, "uint8", 3, None, "RGB, upright and not stretched"),
        (layout.depths, "uint16", 1, "mm", "Distance for each of its camera's pixels; 0 where there is none"),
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
                policy_input=True,
            )
    for key, each in layout.features.items():
        stated = each.meaning.model_dump(exclude_none=True) if each.meaning else {}
        description = "; ".join([str(each), *(f"{name}: {value}" for name, value in stated.items())])
        about = each.model_dump(include={"origin", "names", "units", "frame"})
        is_input = each.policy_input and key.startswith("observation.")
        yield field(
            key, key, dtype="float32", shape=(len(each.names),), description=description, policy_input=is_input, **about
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
    yield field(
        STEP_TIME, None, dtype="int64", description="When the step is, on its capture's master clock", units="ns"
    )
    for name, dtype in column_types(layout).items():
        kind, _, key = name.partition(".")
        if kind in _ABOUT_A_KEY:
            yield field(
                name,
                key,
                dtype=dtype,
                description=_ABOUT_A_KEY[kind].format(key),
                units="ns" if dtype == "int64" else None,
            )


def write_dictionary(contents: Contents, into: Path) -> None:
    fields = list(fields_of(contents))
    write_json(into / "schema.json", {"rate_hz": str(contents.plan.layout.rate_hz), "fields": fields})
    rows = (
        (
            f"`{each.name}`",
            each.dtype + (f" {list(each.shape)}" if each.shape else ""),
            as_text(each.description),
            each.origin or "",
            as_text(_units(each)),
            as_text(each.frame or ("not stated" if each.names else "")),
            ", ".join(each.read_by),
        )
        for each in fields
    )
    values = (
        (f"`{key}`", index, as_text(name), as_text(each.units.get(name, "not stated")))
        for key, each in contents.plan.layout.features.items()
        for index, name in enumerate(each.names)
    )
    text = (
        "# Data dictionary\n\nEach step has these fields. `Read by` names the exports whose standard loader returns "
        "one. No loader applies `valid.KEY`, and a stock policy takes only cameras, `observation.state`, `action` and "
        "the task. In RLDS, `observation.NAME` is `NAME` in a step's `observation`, and the task is "
        "`language_instruction`.\n\n"
        + table(("Field", "Type", "Holds", "Origin", "Units", "Frame", "Read by"), rows)
        + "\n\n## Values of each vector\n\n"
        + table(("Field", "Index", "Name", "Unit"), values)
        + f"\n\n{_OTHER_TABLES}"
    )
    (into / "data_dictionary.md").write_text(text, encoding="utf-8")


def _units(field: Field) -> str:
    if not isinstance(field.units, dict):
        return field.units or ""
    return ", ".join(dict.fromkeys(field.units.get(name, "not stated") for name in field.names))
