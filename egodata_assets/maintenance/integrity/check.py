"""Reads every byte in the lake, and says what is damaged, what depends on it, and the way back."""

from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum
from pathlib import PurePosixPath

from egodata_assets import catalog
from egodata_assets.core import progress
from egodata_assets.core.errors import StorageError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.checksums import sha256_of
from egodata_assets.core.lake.lake import FORMAT_KEY, FORMAT_VERSION
from egodata_assets.core.records.base import Checksum, Record
from egodata_assets.maintenance.integrity import key_layout
from egodata_assets.maintenance.integrity.dependents import Dependents, Tracer
from egodata_assets.maintenance.integrity.scan import Fault, LakeScan, Problem
from egodata_assets.release.folder import CHECKSUM_LIST, FINDER_FILE

_DISPENSABLE = (f"{catalog.SNAPSHOTS}/", "raw/copied/", "working/_reports/")


class Remedy(StrEnum):
    COPY = "copy"  # another object in the lake has the same bytes
    REMAKE = "remake"
    DISCARD = "discard"
    SUPPLY = "supply"  # from outside the lake, found by its checksum
    BY_HAND = "by_hand"


_NEXT_STEPS = {
    Remedy.COPY: "Run `egodata fsck --repair`, which takes it from an intact copy in the lake.",
    Remedy.REMAKE: "Run `egodata fsck --repair`, which makes it again once the capture's other files are whole.",
    Remedy.DISCARD: "Run `egodata fsck --repair`, which discards it. It is made again when it is needed.",
    Remedy.SUPPLY: "Run `egodata fsck --repair --from FOLDER`, on a backup or any folder that has a true copy.",
    Remedy.BY_HAND: "Restore it from a backup, or from an earlier version in the bucket.",
}


class Damage(Record):
    key: str
    problem: Problem
    cause: str
    depends: Dependents
    remedy: Remedy
    next_step: str


class Check:
    def __init__(self, lake: Lake) -> None:
        self.survey = survey = LakeScan(lake)
        self.tracer = Tracer(survey)
        self.intact: dict[str, str] = {}  # an object that has each SHA-256
        self._verified = set(survey.records)
        self._check_files()
        self._check_release_folders()
        self.damage = [*(self._damage(key, survey.faults[key]) for key in sorted(survey.faults)), *self._behind()]

    @property
    def objects(self) -> int:
        return len(self._verified)

    @property
    def size_bytes(self) -> int:
        return sum(entry.size_bytes for key, entry in self.survey.entries.items() if key in self._verified)

    @property
    def unchecked(self) -> list[str]:
        """No record gives their checksums: what a killed process left, work in progress, or somebody else's files."""
        return [
            key
            for key, entry in self.survey.entries.items()
            if not (key in self._verified or key in self.survey.faults or key_layout.is_marker(key, entry.size_bytes))
        ]

    def _check_files(self) -> None:
        survey, expected = self.survey, self.survey.checksums
        for key, entry in survey.entries.items():
            if original := key_layout.ORIGINAL.fullmatch(key):  # even if no capture holds it yet
                expected.setdefault(key, Checksum(sha256=original["sha256"], size_bytes=entry.size_bytes))
        with progress.task("Checking files", sum(each.size_bytes for each in expected.values())) as advance:
            for key, sha256 in survey.each_read(expected, lambda key: sha256_of(survey.lake.store.chunks(key))):
                advance(expected[key].size_bytes)
                if sha256 == expected[key].sha256:
                    self._verified.add(key)
                    self.intact[sha256] = key
                elif sha256:
                    survey.faults[key] = Fault(Problem.CHANGED, "It no longer has the checksum that was recorded.")
                elif user := next((each for each in survey.users.get(key, ()) if not survey.is_gone(each)), None):
                    survey.faults.setdefault(key, Fault(Problem.MISSING, f"{user} names it."))

    def _check_release_folders(self) -> None:
        """An added file matters: the loader reads every Parquet file that it finds."""
        survey = self.survey
        releases = (folder for folder in survey.folders if folder.startswith("export/"))
        sealed = {folder for folder in releases if f"{folder}/{CHECKSUM_LIST}" in survey.checksums}
        for key in survey.entries.keys() - survey.checksums.keys():
            if key_layout.attempt_of(key) in sealed and PurePosixPath(key).name != FINDER_FILE:
                survey.faults[key] = Fault(Problem.ADDED, "It is in a release's folder, and no part of that release.")

    def _behind(self) -> Iterator[Damage]:
        """An older snapshot passes for the latest when that is gone."""
        lake = self.survey.lake
        with suppress(StorageError, OSError):  # a state is damaged, and has been named
            numbers, pending = dict(catalog.read(lake).select("id", "state").iter_rows()), lake.markers("pending")
            late = sorted(each for each, n in self.survey.latest.items() if numbers.get(each, 0) < n)
            if late := [each for each in late if each not in pending]:
                yield Damage(
                    key=f"{catalog.SNAPSHOTS}/",
                    problem=Problem.BEHIND,
                    cause=f"It lacks the current state of {counted(len(late), 'capture')}.",
                    depends=Dependents(captures=tuple(late)),
                    remedy=Remedy.DISCARD,
                    next_step=_NEXT_STEPS[Remedy.DISCARD],
                )

    def _damage(self, key: str, fault: Fault) -> Damage:
        remedy = self._remedy(key, fault)
        next_step = _NEXT_STEPS[remedy]
        if key == FORMAT_KEY:
            next_step = f'Write it again, with {{"egodata_lake": {FORMAT_VERSION}}} in it.'
        elif fault.problem is Problem.ADDED:
            next_step = "Move it out of the lake."
        elif fault.problem is Problem.UNREADABLE:
            next_step = "Mend that, or restore it from a backup."
        elif fault.problem is Problem.MISSING and key_layout.ORIGINAL.fullmatch(key):
            next_step += " Ingesting the same file again mends it too."
        depends = self.tracer.dependents(key)
        return Damage(
            key=key, problem=fault.problem, cause=fault.cause, depends=depends, remedy=remedy, next_step=next_step
        )

    def _remedy(self, key: str, fault: Fault) -> Remedy:
        checksum = self.survey.checksums.get(key)
        if fault.problem in (Problem.ADDED, Problem.UNREADABLE):
            return Remedy.BY_HAND
        if checksum and checksum.sha256 in self.intact:
            return Remedy.COPY
        release = key_layout.release_of(key)
        if key.startswith(_DISPENSABLE) or (release and key == release.outline):
            return Remedy.DISCARD
        if step := key_layout.CAPTURE_STEP.match(key):
            resting = self.tracer.resting_on(key)
            if self.tracer.current_among(resting) or any(map(key_layout.DRAWN_STATE.fullmatch, resting)):
                return Remedy.REMAKE
            if all(each.startswith(step[0]) for each in resting):
                return Remedy.DISCARD  # nothing names its step
        return Remedy.SUPPLY if checksum else Remedy.BY_HAND
