"""Samples a large ingest by device, and projects the cost of the whole from the sample."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.discover import Arrival
from egodata_assets.capture.ingest.intake import peek_manifest
from egodata_assets.core.errors import UsageError, some_of
from egodata_assets.core.records.base import Record, digest_of


@dataclass(frozen=True)
class PilotMeasurement:
    """The measured cost of one sampled capture."""

    source_bytes: float
    seconds: float | None  # None if it was in the lake already
    working_bytes: int
    export_bytes: float | None
    is_held: bool


class Range(Record):
    """A projected total, from the sample's mean, lowest and highest cost per source byte."""

    expected: float
    least: float
    most: float


class Stratum(Record):
    """The captures of one device, and their projected cost."""

    device: str
    captures: int
    source_bytes: int
    sampled: int
    held: int
    seconds: Range | None  # this and the next two cover all its captures; None if not measured
    working_bytes: Range | None
    export_bytes: Range | None


def device_of(arrival: Arrival, given: Overrides) -> str:
    """Return an upload's stated device, or else its file type, since the file's own metadata is not read yet."""
    if stated := given.values.get("device") or peek_manifest(arrival).manifest.device:
        return str(stated)
    largest = max(arrival.files, key=lambda name: arrival.files[name].size_bytes, default="")
    return (
        f"not stated, {arrival.part.reader if arrival.part else PurePosixPath(largest).suffix.lower() or 'no suffix'}"
    )


def sizes_of(arrivals: Iterable[Arrival]) -> dict[str, float]:
    """Return the bytes of each source. A file shared by several episodes is divided equally among them."""
    users: dict[tuple[str, int], list[str]] = {}
    sizes = {}
    for arrival in arrivals:
        sizes[arrival.source] = 0.0
        for entry in arrival.files.values():
            users.setdefault((arrival.store.url(entry.key), entry.size_bytes), []).append(arrival.source)
    for (_, size), sources in users.items():
        for source in sources:
            sizes[source] += size / len(sources)
    return sizes


def draw_sample(strata: Mapping[str, Sequence[str]], size: int) -> dict[str, list[str]]:
    """Draw a repeatable sample: one source for each device, and the rest in proportion."""
    if size < len(strata):
        raise UsageError(
            f"These sources have {len(strata)} devices ({some_of(strata)}), and a pilot takes at least one capture "
            f"of each. Give --sample {len(strata)} or more."
        )
    counts = dict.fromkeys(strata, 1)
    for _ in range(min(size, sum(map(len, strata.values()))) - len(strata)):
        available = (name for name in strata if counts[name] < len(strata[name]))
        counts[max(available, key=lambda name: len(strata[name]) / (counts[name] + 0.5))] += 1
    return {name: sorted(sources, key=digest_of)[: counts[name]] for name, sources in strata.items()}


def project(device: str, sizes: Sequence[float], sample: Sequence[PilotMeasurement]) -> Stratum:
    """Scale a device's sample up to all its sources, by size."""

    def scaled(name: str) -> Range | None:
        pairs = [
            (value, measurement.source_bytes)
            for measurement in sample
            if (value := getattr(measurement, name)) is not None
        ]
        if not (rates := [value / size for value, size in pairs if size]):
            return None
        mean = sum(value for value, _ in pairs) / sum(size for _, size in pairs)
        return Range(
            expected=mean * sum(sizes), least=min(mean, *rates) * sum(sizes), most=max(mean, *rates) * sum(sizes)
        )

    return Stratum(
        device=device,
        captures=len(sizes),
        source_bytes=round(sum(sizes)),
        sampled=len(sample),
        held=sum(measurement.is_held for measurement in sample),
        **{name: scaled(name) for name in ("seconds", "working_bytes", "export_bytes")},
    )


def sum_ranges(ranges: Sequence[Range | None]) -> Range | None:
    """Return the sum of the ranges, or None if there are none or any is missing."""
    if not ranges or None in ranges:
        return None
    return Range(**{name: sum(getattr(part, name) for part in ranges) for name in Range.model_fields})
