"""Episodes that people sent to review. A request is about frames, so it outlasts trims and new episode names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from threading import Lock

from egodata_assets.capture import ledger
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import digest_of, now
from egodata_assets.core.records.reviews import RequestedEpisode, RequestEntry
from egodata_assets.core.records.time import Interval


@dataclass(frozen=True)
class Request:
    """One episode of a request that nobody has answered or taken back."""

    number: int
    entry: RequestEntry
    episode: RequestedEpisode

    @property
    def id(self) -> str:
        """Return the short id by which it is taken back."""
        return digest_of(self.number, self.episode)[:8]

    def is_about(self, footage: str | None, start_ns: int, end_ns: int) -> bool:
        """Return whether it asks for an episode of its capture. After a new upload its frames could be in any."""
        asked = Interval(start_ns=self.episode.start_ns, end_ns=self.episode.end_ns)
        return (
            footage != self.episode.footage or asked.share_of_shorter(Interval(start_ns=start_ns, end_ns=end_ns)) > 0.5
        )


class RequestLog:
    """The lake's requests. One that is kept reads only the entries that are new, or that erasure rewrote."""

    def __init__(self) -> None:
        self._lock, self._versions = Lock(), dict[str, str]()
        self._entries: dict[str, RequestEntry] = {}
        self._waiting: dict[str, list[Request]] = {}

    def waiting(self, lake: Lake) -> dict[str, list[Request]]:
        """Return the open requests by capture. It is the same object for as long as the log does not change."""
        with self._lock:
            versions = {entry.key: entry.version for entry in lake.store.list(ledger.REVIEW_REQUESTS, hidden=False)}
            if versions != self._versions:
                known = {key: entry for key, entry in self._entries.items() if versions.get(key) == self._versions[key]}
                new = lake.map_by(lambda key: lake.require(key, RequestEntry), versions.keys() - known.keys())
                self._entries = {key: known.get(key) or new[key] for key in versions}
                self._versions, self._waiting = versions, _replayed(self._entries)
            return self._waiting

    def reopen(self, lake: Lake, capture: str, grades_in_force: set[str], taken_back: set[str], by: str) -> None:
        """Open again the requests on a capture whose whole answer has just been taken back."""
        self.waiting(lake)
        for entry in list(self._entries.values()):
            is_undone = taken_back.intersection(entry.grades) and grades_in_force.isdisjoint(entry.grades)
            if is_undone and any(episode.capture == capture for episode in entry.episodes):
                again = RequestEntry(action="reopen", episodes=entry.episodes, request=entry.request, by=by, at=now())
                lake.append(ledger.REVIEW_REQUESTS, again)


def close(lake: Lake, requests: Iterable[Request], by: str, why: str | None = None, grades: Sequence[str] = ()) -> None:
    """Record that requests were answered with these grades, or with none that they were taken back."""
    for request in requests:
        values = {"action": "answer" if grades else "take_back", "request": request.number, "grades": grades}
        entry = RequestEntry.model_validate(values | {"episodes": [request.episode], "by": by, "why": why, "at": now()})
        lake.append(ledger.REVIEW_REQUESTS, entry)


def _replayed(by_key: dict[str, RequestEntry]) -> dict[str, list[Request]]:
    entries = {int(key.rpartition("/")[2].removesuffix(".json")): entry for key, entry in by_key.items()}
    is_open: dict[tuple[int, RequestedEpisode], bool] = {}
    for number, entry in entries.items():
        for episode in entry.episodes:
            is_open[entry.request or number, episode] = entry.action in ("send", "reopen")
    waiting: dict[str, list[Request]] = {}
    for (number, episode), waits in is_open.items():
        if waits and number in entries:
            waiting.setdefault(episode.capture, []).append(Request(number, entries[number], episode))
    return waiting
