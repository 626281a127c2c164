"""What people have decided about each version, found from listings. No version's record is opened."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import digest_of, is_name
from egodata_assets.release import latest
from egodata_assets.release.versions import ReleaseName


@dataclass(frozen=True)
class VersionStatus:
    """What people have decided about a version."""

    name: ReleaseName
    state: str  # approved, recalled, rejected, or undecided
    is_latest: bool
    times_latest: int


@dataclass(frozen=True)
class Listing:
    """The versions that have a folder and are not erased, and the keys of all decisions on versions."""

    lake: Lake
    names: set[ReleaseName]
    decided: set[str]

    @classmethod
    def of(cls, lake: Lake, program: str = "") -> Self:
        """List them for one program, or for all. That is a request for each program, and a few more."""
        programs = [program] if program else lake.store.folders("export")
        folders = lake.map_by(lambda name: lake.store.folders(f"export/{name}"), programs)
        pairs = ((name, version) for name in programs for version in folders[name])
        decided = {e.key for keys in lake.map(lake.store.list, ("decisions/releases", "approved")) for e in keys}
        names = (ReleaseName(*pair) for pair in pairs if all(map(is_name, pair)))
        return cls(lake, {name for name in names if name.erasure not in decided}, decided)

    @property
    def digest(self) -> str:
        """Return a digest that changes with every status, except when a build finishes."""
        return digest_of(sorted(map(str, self.names)), sorted(self.decided))[:32]

    def are_built(self, names: Iterable[ReleaseName]) -> list[bool]:
        """Return whether each version's build has finished."""
        return self.lake.map(lambda name: bool(self.lake.store.entry(name.record)), names)

    def statuses(self) -> list[VersionStatus]:
        """Return the status of every version that is built."""
        states = {name: self._state(name) for name in sorted(self.names, key=lambda name: name.record)}
        undecided = [name for name, state in states.items() if state == "undecided"]
        unbuilt = {name for name, is_built in zip(undecided, self.are_built(undecided), strict=True) if not is_built}
        programs = {name.program for name in states}
        moves = {program: [move.version for move in latest.history(self.lake, program)] for program in programs}
        return [
            VersionStatus(
                name, state, moves[name.program][-1:] == [name.version], moves[name.program].count(name.version)
            )
            for name, state in states.items()
            if name not in unbuilt
        ]

    def _state(self, name: ReleaseName) -> str:
        decisions = {"rejected": name.rejection, "recalled": name.recall_pointer, "approved": name.approval}
        return next((state for state, key in decisions.items() if key in self.decided), "undecided")
