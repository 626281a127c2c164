"""Keeps the names of source datasets apart, since two people's folders are often called the same."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from egodata_assets import catalog
from egodata_assets.capture.ingest import custody, datasets
from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.datasets import DATASET
from egodata_assets.capture.ingest.discover import Arrival
from egodata_assets.capture.ingest.intake import peek_manifest
from egodata_assets.capture.ingest.known_episodes import stem_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import slug
from egodata_assets.pipeline import selection, staleness

type Upload = tuple[Arrival, Overrides]  # a recording's files, and the values to lay over its manifest

_EPISODES_TO_COMPARE = 5


@dataclass(frozen=True)
class StoredEpisode:
    """A capture in the lake that is an episode of a dataset."""

    capture: str
    program: str
    dataset: str
    location: str
    keys: Mapping[str, str]  # its plain keys


def stored_episodes(lake: Lake) -> list[StoredEpisode]:
    """Return the lake's episodes of datasets, including those that have not been judged yet."""
    locations = dict(catalog.read(lake, ("id", "dataset_location")).iter_rows())
    locations |= lake.map_by(lambda capture: custody.load(lake, capture).dataset_location, staleness.pending(lake))
    return [
        StoredEpisode(capture, keys["program"], keys[DATASET], location, keys)
        for capture, keys in sorted(selection.plain_keys_by_capture(lake).items())
        if (location := locations.get(capture))
    ]


def earlier_at_addresses(lake: Lake, arrivals: Sequence[Arrival]) -> list[tuple[StoredEpisode, Arrival]]:
    """Return the captures that were made from the same place in a dataset as an upload, each with that upload."""
    places = {(arrival.dataset_location, slug(arrival.name)): arrival for arrival in arrivals if arrival.suffix}
    stored = stored_episodes(lake) if places else ()
    return [
        (episode, arrival)
        for episode in stored
        if (arrival := places.get((episode.location, stem_of(episode.capture))))
    ]


def dataset_of(upload: Upload) -> str | None:
    """Return the name that an upload's dataset will have in the lake, or None if it is of no dataset."""
    location = upload[0].dataset_location
    return location and (_stated_name(upload) or datasets.default_name(location))


def with_distinct_names(lake: Lake, uploads: Sequence[Upload]) -> list[Upload]:
    """Give a dataset the name that it has in the lake, or a longer one if another dataset has its folder's name."""
    locations = [None if _stated_name(upload) else upload[0].dataset_location for upload in uploads]
    arriving: dict[str, list[Arrival]] = {}
    for (arrival, _), location in zip(uploads, locations, strict=True):
        if location:
            arriving.setdefault(location, []).append(arrival)
    names = _distinct_names(lake, arriving) if arriving else {}
    return [
        (arrival, overrides | Overrides({DATASET: names[location]}))
        if location and names[location] != datasets.default_name(location)
        else (arrival, overrides)
        for (arrival, overrides), location in zip(uploads, locations, strict=True)
    ]


def _stated_name(upload: Upload) -> str | None:
    arrival, overrides = upload
    stated = overrides.values.get(DATASET) or (
        arrival.manifests and peek_manifest(arrival).manifest.plain().get(DATASET)
    )
    return str(stated) if stated else None


def _distinct_names(lake: Lake, arriving: Mapping[str, Sequence[Arrival]]) -> dict[str, str]:
    stored: dict[str, dict[str, list[str]]] = {}  # captures, by name and then by location
    for episode in stored_episodes(lake):
        stored.setdefault(episode.dataset, {}).setdefault(episode.location, []).append(episode.capture)
    names: dict[str, str] = {}
    for location, arrivals in arriving.items():
        default = datasets.default_name(location)
        known = [
            name
            for name, places in stored.items()
            if location in places
            or any(
                datasets.default_name(place) == default and _has_moved(lake, captures, arrivals)
                for place, captures in places.items()
            )
        ]
        rivals = [
            place
            for place, captures in stored.get(default, {}).items()
            if place != location and not _has_moved(lake, captures, arrivals)
        ]
        if not known:
            rivals += [other for other in arriving if other != location and datasets.default_name(other) == default]
        if known not in ([], [default]) or not rivals:
            names[location] = known[0] if len(known) == 1 else default
            continue
        taken = {*stored, *names.values()}
        for depth in count(2):
            name = datasets.default_name(location, depth) + f"-{depth}" * (depth > location.count("/"))
            if name not in taken and all(datasets.default_name(rival, depth) != name for rival in rivals):
                names[location] = name
                break
    return names


def _has_moved(lake: Lake, captures: Sequence[str], arrivals: Sequence[Arrival]) -> bool:
    """Return whether these captures came from an earlier copy of the arriving dataset, by their files."""
    for capture in captures[:_EPISODES_TO_COMPARE]:
        revision = custody.load(lake, capture).revision
        names = revision.files.keys() & (revision.part.recordings if revision.part else revision.files)
        for arrival in arrivals:
            if names <= arrival.files.keys() and all(
                arrival.files[name].size_bytes == revision.files[name].size_bytes for name in names
            ):
                if all(_sha256(arrival, name) == revision.files[name].sha256 for name in names):
                    return True
                break
    return False


def _sha256(arrival: Arrival, name: str) -> str:
    digest = hashlib.sha256()
    for chunk in arrival.store.chunks(arrival.files[name].key):
        digest.update(chunk)
    return digest.hexdigest()
