"""A new version of a guideline: what it would touch, and publishing it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.history import LabelHistory, guidelines_of
from egodata_assets.core import documents
from egodata_assets.core.errors import BadDataError, EgodataError, UsageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import now
from egodata_assets.core.records.guidelines import Guideline, PublishedGuideline, guideline_problems, migration_of
from egodata_assets.pipeline import selection, staleness
from egodata_assets.release import versions


@dataclass(frozen=True)
class Touched:
    """A label that a new guideline rewords or sends to review."""

    capture: str
    label: str
    layer: str
    text: str
    becomes: str | None  # None: its text stays
    review: str | None  # why a person must look at it


@dataclass(frozen=True)
class Impact:
    """The captures, labels and releases that a guideline affects."""

    guideline: Guideline
    is_published: bool
    captures: list[str]
    out_of: int
    labels: list[Touched]
    releases: dict[str, list[str]]  # with those of the captures that each has

    def changes(self) -> list[dict[str, Any]]:
        """Return how many labels each change of a term affects."""
        counts = Counter((label.layer, label.text, label.becomes, label.review) for label in self.labels)
        return [
            dict(zip(("layer", "text", "becomes", "review", "labels"), (*key, n), strict=True))
            for key, n in counts.items()
        ]


def impact_of(lake: Lake, programs: Programs, name: str, data: bytes) -> Impact:
    """Validate a guideline file, and return what publishing it would affect. Nothing is changed."""
    document = documents.parse(name, data)
    guideline = document.validate(Guideline)
    programs.get(guideline.program)
    history = guidelines_of(lake, guideline.program)
    is_published = guideline.version <= len(history)
    if guideline.version > len(history) + 1 or (is_published and history[guideline.version - 1] != guideline):
        what = "is published, and never changes" if is_published else "skips one"
        raise BadDataError(
            f"{document.place(('version',))}: version {guideline.version} {what}. Make this version {len(history) + 1}."
        )
    if not is_published:
        if faults := list(guideline_problems(guideline, history[-1] if history else None)):
            raise BadDataError("\n".join(dict.fromkeys(f"{document.place(key)}: {fault}" for key, fault in faults)))
        history.append(guideline)
    return _impact(lake, guideline, history, is_published)


def _impact(lake: Lake, guideline: Guideline, history: Sequence[Guideline], is_published: bool) -> Impact:
    rows = catalog.read(lake, ("id", "program", "guideline", "terms")).filter(pl.col("program") == guideline.program)
    waiting = [
        capture for capture, keys in selection.keys_of_pending(lake).items() if keys["program"] == guideline.program
    ]
    seen = dict(rows.select("id", "guideline").iter_rows())
    behind, labels = staleness.affected_by_guidelines(rows, history), []
    live = lake.map_by(lambda capture: LabelHistory.of(lake, capture).live, sorted({*behind, *waiting}))
    for capture, own in live.items():
        for label in (label for label in own if label.is_term):
            before, after = (
                migration_of(label.layer, label.text, label.guideline, guidelines)
                for guidelines in (history[: seen.get(capture, 0)], history)
            )
            if before != after:
                review = after.doubt or (None if after.is_listed else "it is not in the ontology")
                becomes = after.text if after.text != label.text else None
                labels.append(Touched(capture, label.id, str(label.layer), label.text, becomes, review))
    captures = sorted({*behind, *(label.capture for label in labels)})
    releases = {
        str(release): sorted(versions.load(lake, release).record.result.plan.pinned.keys() & captures)
        for release in versions.names(lake)
        if release.program == guideline.program and captures
    }
    total = len({*rows["id"], *waiting})
    return Impact(
        guideline,
        is_published,
        captures,
        total,
        labels,
        {release: affected for release, affected in releases.items() if affected},
    )


def publish(lake: Lake, guideline: Guideline, by: str) -> Impact:
    """Store a guideline. This one write makes the affected captures stale, so a stopped backfill loses nothing."""
    if not by.strip():
        raise UsageError("A guideline records who published it. Give a name.")
    key = lake.numbered(ledger.guidelines(guideline.program), guideline.version)
    if lake.get_or_create(key, PublishedGuideline(guideline=guideline, by=by.strip(), at=now())).guideline != guideline:
        raise EgodataError(f"Someone has just published another version {guideline.version}. Make this the next one.")
    return _impact(lake, guideline, guidelines_of(lake, guideline.program), True)
