"""What rests on an object: the records that name it, those that name them, and whose they are."""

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
    captures: tuple[str, ...] = ()
    episodes: tuple[str, ...] = ()
    releases: tuple[str, ...] = ()


class Tracer:
    def __init__(self, survey: LakeScan) -> None:
        self._survey = survey
        # A lost folder is many faults with the same dependents.
        self._current, self._released = cache(self._read_current), cache(self._read_released)

    def resting_on(self, key: str) -> set[str]:
        """The key itself among them."""
        users, parts = self._survey.users, key.split("/")
        found, waiting = {key}, ["/".join(parts[:depth]) for depth in range(2, len(parts) + 1)]
        while waiting:
            news = set(users.get(waiting.pop(), ())) - found
            found |= news
            waiting += news
        return found

    def dependents(self, key: str) -> Dependents:
        """An episode counts if its capture's current state rests on the key, or a release that holds it does."""
        resting = self.resting_on(key)
        captures = {capture for each in resting if (capture := key_layout.capture_of(each))}
        releases = {release for each in resting if (release := key_layout.release_of(each))}
        episodes = {episode for capture in self.current_among(resting) for episode in self._current(capture)}
        for release in releases:
            episodes |= {episode for episode, capture in self._released(release) if capture in captures or not captures}
        return Dependents(
            captures=tuple(sorted(captures)),
            episodes=tuple(sorted(episodes)),
            releases=tuple(sorted(map(str, releases))),
        )

    def current_among(self, keys: Collection[str]) -> set[str]:
        """The captures whose current state is one of these."""
        states = (found for key in keys if (found := key_layout.STATE.fullmatch(key)))
        return {each["capture"] for each in states if each[0] >= self._latest(each["capture"])}

    def _latest(self, capture: str) -> str:
        return self._survey.lake.numbered(ledger.states(capture), self._survey.latest.get(capture, 0))

    def _read_current(self, capture: str) -> list[str]:
        with suppress(StorageError):
            return [each.id for each in self._survey.lake.require(self._latest(capture), CaptureState).episodes]
        return []

    def _read_released(self, release: ReleaseName) -> list[tuple[str, str]]:
        with suppress(StorageError, OSError):  # its record is itself damaged
            plan = self._survey.lake.pinned(release.record, Contents).result.plan
            return [(each.id, each.capture) for each in plan.episodes]
        return []
