"""Finds the captures at any address that a user gives: a path, a bucket, or a dataset on the Hugging Face Hub."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from egodata_assets.capture.ingest import datasets, discover, licenses
from egodata_assets.capture.ingest.archives import ZipSource
from egodata_assets.capture.ingest.discover import Arrival, Discovery
from egodata_assets.capture.ingest.episode_ranges import range_text
from egodata_assets.core.errors import EgodataError, counted
from egodata_assets.core.hub.address import HubAddress, is_hub_address, parse_address
from egodata_assets.core.hub.source import RELEASE_FOLDER, HubSource, open_hub
from egodata_assets.core.lake.store import Source
from egodata_assets.sources.readers import lerobot
from egodata_assets.sources.readers.base import in_natural_order
from egodata_assets.sources.readers.lerobot_meta import INFO


def find(source: str, lake_location: str, episodes: range | None = None, scratch: Path | None = None) -> Discovery:
    """Find the captures at an address, and keep only the chosen `episodes` of each dataset.

    Files from the Hub are downloaded into `scratch`, by default the system's folder for temporary files.
    """
    if is_hub_address(source):
        discovery = _on_the_hub(parse_address(source), lake_location, episodes, scratch)
    else:
        discovery = discover.find(source, lake_location, episodes)
    return discovery if episodes is None or not discovery.arrivals else _chosen(source, discovery, episodes)


def _on_the_hub(address: HubAddress, lake_location: str, episodes: range | None, scratch: Path | None) -> Discovery:
    hub = open_hub(address, scratch, lake_location)
    if entry := hub.entry(address.path):
        discovery = discover.expand(Arrival(hub, entry.key, {discover.as_text(Path(entry.key).name): entry}))
    elif not (entries := hub.list(address.path)):
        raise EgodataError(f"{address}: the repository has no such file or folder. Check the path.")
    else:
        # What egodata published has train at its top, and again beside val and test in the release's own folder.
        is_published = not address.path and {INFO, f"{RELEASE_FOLDER}/SHA256SUMS"} <= hub.files.keys()
        entries = [entry for entry in entries if not (is_published and entry.key.startswith(f"{RELEASE_FOLDER}/"))]
        discovery = discover.search_and_open(hub, entries, episodes=episodes)
        if is_published:
            discovery.remarks.append(
                f"{hub.url()}: this is the train split of a release. Any other is under {RELEASE_FOLDER}/lerobot/."
            )
    of_repository = datasets.stated_license(hub.files, lambda name: (hub.read(name) or b"").decode(errors="replace"))

    def with_origin(arrival: Arrival) -> Arrival:
        stated = list(dict.fromkeys(filter(None, (of_repository, arrival.license))))
        terms = [*stated, *[licenses.GATED] * hub.repository.is_gated]
        return replace(arrival, license=", ".join(terms) or None, repository=hub.repository)

    return replace(discovery, arrivals=list(map(with_origin, discovery.arrivals)))


def _chosen(source: str, discovery: Discovery, episodes: range) -> Discovery:
    numbers = episode_numbers(discovery.arrivals)
    if not numbers:
        raise EgodataError(f"{source} holds no robot dataset, so --episodes has nothing to choose from. Leave it out.")
    chosen = [arrival for arrival in discovery.arrivals if numbers.get(arrival.source, -1) in episodes]
    if not chosen:
        raise EgodataError(
            f"{source}: --episodes {range_text(episodes)} takes none of its episodes, which are numbered "
            f"{min(numbers.values())} to {max(numbers.values())}."
        )
    if others := len(discovery.arrivals) - len(numbers):
        discovery.remarks.append(f"{source}: passed over {counted(others, 'recording')} of no dataset, for --episodes.")
    return replace(discovery, arrivals=chosen)


def episode_numbers(arrivals: Sequence[Arrival]) -> dict[str, int]:
    """Return each episode's number by its source: LeRobot's own, or else from 0 in the order of their names."""
    by_source, numbers, counts = {arrival.source: arrival for arrival in arrivals}, {}, dict[str, int]()
    for source in in_natural_order(by_source):
        if location := (arrival := by_source[source]).dataset_location:
            counts[location] = counts.get(location, -1) + 1
            is_numbered = arrival.part and arrival.part.reader == lerobot.READER.name
            numbers[source] = int(arrival.suffix.rpartition("-")[2]) if is_numbered else counts[location]
    return numbers


def discarding_downloads(arrivals: Sequence[Arrival]) -> Iterator[Arrival]:
    """Yield each upload, and then delete the files from the Hub that no later one needs."""
    last_users = {file: position for position, arrival in enumerate(arrivals) for file in _downloads(arrival)}
    for position, arrival in enumerate(arrivals):
        yield arrival
        for hub, key in (file for file in _downloads(arrival) if last_users[file] == position):
            hub.discard(key)


def _downloads(arrival: Arrival) -> list[tuple[HubSource, str]]:
    store: Source = arrival.store
    if isinstance(store, ZipSource) and isinstance(store.outer, HubSource):
        return [(store.outer, store.key)]
    return [(store, entry.key) for entry in arrival.files.values()] if isinstance(store, HubSource) else []
