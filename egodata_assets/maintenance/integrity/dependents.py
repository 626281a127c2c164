"""Finds the records that refer to an object, directly or not, and the captures and releases that they belong to."""

from collections.abc import Collection
from contextlib import suppress
from functools import cache

from egodata_assets.capture import ledger
from egodata_assets.core.errors import StorageError
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.release import Contents
from egodata_assets.core.records.state import CaptureState
from egodata_assets.maintenance.integrity import key_layout
from egodata_assets.maintenance.integrity.scan import LakeScan
from egodata_assets.release.versions import ReleaseName


class Dependents(Record):
    """The captures, episodes and releases that depend on an object."""

    captures: tuple[str, ...] = ()
    episodes: tuple[str, ...] = ()
    releases: tuple[str, ...] = ()


class DependencyTracer:
    """A walker of a scan's references, from an object to what depends on it."""

    def __init__(self, scan: LakeScan) -> None:
        self._scan = scan
        # Cached, since a lost folder gives many faults with the same dependents.
        self._current, self._released = cache(self._read_current), cache(self._read_released)

    def all_referrers(self, key: str) -> set[str]:
        """Return the key, and every record that refers to it directly or indirectly."""
        referrers, parts = self._scan.referrers, key.split("/")
        reached, waiting = {key}, ["/".join(parts[:depth]) for depth in range(2, len(parts) + 1)]
        while waiting:
            added = set(referrers.get(waiting.pop(), ())) - reached
            reached |= added
            waiting += added
        return reached

    def dependents(self, key: str) -> Dependents:
        """Return what depends on a key. An episode does if its capture's current state does, or a release with it."""
        referrers = self.all_referrers(key)
        captures = {capture for referrer in referrers if (capture := key_layout.capture_of(referrer))}
        releases = {release for referrer in referrers if (release := key_layout.release_of(referrer))}
        episodes = {
            episode for capture in self.captures_with_current_state(referrers) for episode in self._current(capture)
        }
        for release in releases:
            episodes |= {episode for episode, capture in self._released(release) if capture in captures or not captures}
        return Dependents(
            captures=tuple(sorted(captures)),
            episodes=tuple(sorted(episodes)),
            releases=tuple(sorted(map(str, releases))),
        )

    def captures_with_current_state(self, keys: Collection[str]) -> set[str]:
        """Return the captures whose current state is among these keys."""
        states = (match for key in keys if (match := key_layout.STATE.fullmatch(key)))
        return {state["capture"] for state in states if state[0] >= self._latest(state["capture"])}

    def _latest(self, capture: str) -> str:
        return self._scan.lake.numbered(ledger.states(capture), self._scan.latest.get(capture, 0))

    def _read_current(self, capture: str) -> list[str]:
        with suppress(StorageError):
            return [episode.id for episode in self._scan.lake.require(self._latest(capture), CaptureState).episodes]
        return []

    def _read_released(self, release: ReleaseName) -> list[tuple[str, str]]:
        with suppress(StorageError, OSError):  # its record is itself damaged
            plan = self._scan.lake.pinned(release.record, Contents).result.plan
            return [(episode.id, episode.capture) for episode in plan.episodes]
        return []
