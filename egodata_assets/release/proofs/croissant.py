"""Proves `croissant.json` by reading its records, since mlcroissant accepts almost any description until then."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from importlib.metadata import version
from itertools import islice
from typing import Any

import numpy as np

from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.machine import raise_if_system_error
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.release import Split
from egodata_assets.release.canonical import canonical_episodes
from egodata_assets.release.delivery.croissant import FILE, record_set, unstated_keys
from egodata_assets.release.proofs.loader_checks import ADVICE, ValidationContext, describe_error

_MAX_STEPS = 500  # of each split, since it reads them one by one
_REQUIRED = ["@context", "@type", "conformsTo", "name", "description", "distribution"]
_REQUIRED += ["license", "url", "creator", "datePublished"]

GATES = Gates[ValidationContext](Family.LOADER)


def run_proof(context: ValidationContext) -> list[Check]:
    """Return the checks of the release's Croissant description."""
    return GATES.judge(context)


@GATES.gate(Disposition.REJECT, ADVICE)
def croissant_properties(context: ValidationContext) -> Iterator[Finding]:
    """`croissant.json` has each property that Croissant 1.1 requires, and each is of its type."""
    try:
        properties = dict(json.loads((context.folder / FILE).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        properties = {}
    invalid = [name for name in _REQUIRED if not _is_valid(name, properties.get(name))]
    message = (
        f"{FILE} lacks a valid {', '.join(invalid)}." if invalid else f"{FILE} has all that Croissant 1.1 requires."
    )
    if not invalid and (keys := unstated_keys(context.program)):
        message += f" It says that the program states no {', '.join(keys)}."
    yield Finding(not invalid, message, len(invalid), 0, stream=FILE, population=f"all {len(_REQUIRED)} properties")


def _is_valid(name: str, value: Any) -> bool:
    def is_url(item: Any) -> bool:
        return isinstance(item, str) and bool(re.fullmatch(r"[A-Za-z][A-Za-z0-9+.-]*:\S+", item))

    def is_named(item: Any, *types: str) -> bool:
        return isinstance(item, dict) and item.get("@type") in types and bool(item.get("name"))

    items = value if isinstance(value, list) and value else [value]
    match name:
        case "url":
            return is_url(value)
        case "license":
            return all(is_url(item) or is_named(item, "sc:CreativeWork") for item in items)
        case "creator":
            return all(is_named(item, "sc:Organization", "sc:Person") for item in items)
        case "datePublished":
            with suppress(TypeError, ValueError):
                return bool(datetime.fromisoformat(value))
            return False
    return bool(value)


@GATES.gate(Disposition.REJECT, ADVICE)
def croissant_records(context: ValidationContext) -> Iterator[Finding]:
    """Through mlcroissant, each split has the planned episodes, and its first 500 steps have the canonical values."""
    import mlcroissant

    plan = context.contents.plan
    try:
        dataset = mlcroissant.Dataset(context.folder / FILE)
        faults = [fault for split in plan.by_split() for fault in _record_mismatches(context, dataset, split)]
    except Exception as error:  # whatever it raises is the finding
        raise_if_system_error(error)
        faults = [f"it cannot be read: {describe_error(error)}"]
    steps = sum(min(sum(episode.frames for episode in episodes), _MAX_STEPS) for episodes in plan.by_split().values())
    population = f"all {counted(len(plan.episodes), 'episode')} and {counted(steps, 'step')}"
    population += f"; mlcroissant {version('mlcroissant')}"
    message = f"{FILE}: {some_of(faults, 3, '; ') or 'its records match the release'}."
    yield Finding(not faults, message, len(faults), 0, stream=FILE, population=population)


def _record_mismatches(context: ValidationContext, dataset: Any, split: Split) -> Iterator[str]:
    plan = context.contents.plan
    episodes, (listed, steps_set) = (
        plan.by_split()[split],
        (record_set(split, table) for table in ("episodes", "steps")),
    )
    loaded = [(record[f"{listed}/id"].decode(), record[f"{listed}/frames"]) for record in dataset.records(listed)]
    if loaded != [(episode.id, episode.frames) for episode in episodes]:
        yield f"{listed} does not list the planned episodes"
    records, left = iter(dataset.records(steps_set)), _MAX_STEPS
    for canonical in canonical_episodes(context.lake, plan, episodes):
        rows = list(islice(records, count := min(canonical.episode.frames, left)))
        for name, values in canonical.columns.items():
            if not np.array_equal(np.ravel([row[f"{steps_set}/{name}"] for row in rows]), values[:count].ravel()):
                yield f"{canonical.episode.id} has the wrong {name}"
        if not (left := left - count):
            return
