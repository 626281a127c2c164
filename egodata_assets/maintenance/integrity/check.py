"""Reads every byte in the lake, and reports what is damaged, what depends on it, and how to repair it."""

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
from egodata_assets.maintenance.integrity.dependents import DependencyTracer, Dependents
from egodata_assets.maintenance.integrity.scan import Fault, LakeScan, Problem
from egodata_assets.release.folder import CHECKSUM_LIST, FINDER_FILE
from egodata_assets.release.shards import running

_REBUILDABLE = (f"{catalog.SNAPSHOTS}/", "raw/copied/", "working/_reports/", f"{running.FOLDER}/")


class Remedy(StrEnum):
    """A way to repair a damaged object."""

    COPY = "copy"  # another object in the lake has the same bytes
    REMAKE = "remake"
    DISCARD = "discard"
    SUPPLY = "supply"  # from outside the lake, found by its checksum
    BY_HAND = "by_hand"


_NEXT_STEPS = {
    Remedy.COPY: "Run `egodata fsck --repair`, which restores it from an intact copy in the lake.",
    Remedy.REMAKE: "Run `egodata fsck --repair`, which rebuilds it once the capture's other files are intact.",
    Remedy.DISCARD: "Run `egodata fsck --repair`, which discards it. It is rebuilt when it is needed.",
    Remedy.SUPPLY: "Run `egodata fsck --repair --from FOLDER`, on a backup or any folder that has an intact copy.",
    Remedy.BY_HAND: "Restore it from a backup, or from an earlier version in the bucket.",
}


class Damage(Record):
    """A damaged object, with what depends on it and how to repair it."""

    key: str
    problem: Problem
    cause: str
    depends: Dependents
    remedy: Remedy
    next_step: str


class IntegrityCheck:
    """A check of the whole lake, which runs on construction and leaves its findings in `damage`."""

    def __init__(self, lake: Lake) -> None:
        self.scan = scan = LakeScan(lake)
        self.tracer = DependencyTracer(scan)
        self.intact: dict[str, str] = {}  # the key of an intact object, by SHA-256
        self._verified = set(scan.records)
        self._check_files()
        self._check_release_folders()
        self.damage = [*(self._damage(key, scan.faults[key]) for key in sorted(scan.faults)), *self._outdated_catalog()]

    @property
    def objects(self) -> int:
        """Return the number of intact objects."""
        return len(self._verified)

    @property
    def size_bytes(self) -> int:
        """Return the total size of the intact objects."""
        return sum(entry.size_bytes for key, entry in self.scan.entries.items() if key in self._verified)

    @property
    def unchecked(self) -> list[str]:
        """Return the keys with no recorded checksum: leftovers, work in progress, or files that others put there."""
        return [
            key
            for key, entry in self.scan.entries.items()
            if not (key in self._verified or key in self.scan.faults or key_layout.is_marker(key, entry.size_bytes))
        ]

    def _check_files(self) -> None:
        scan, expected = self.scan, self.scan.checksums
        for key, entry in scan.entries.items():
            if original := key_layout.ORIGINAL.fullmatch(key):  # even if no capture holds it yet
                expected.setdefault(key, Checksum(sha256=original["sha256"], size_bytes=entry.size_bytes))
        with progress.task("Checking files", sum(checksum.size_bytes for checksum in expected.values())) as advance:
            for key, sha256 in scan.read_all(expected, lambda key: sha256_of(scan.lake.store.chunks(key))):
                advance(expected[key].size_bytes)
                if sha256 == expected[key].sha256:
                    self._verified.add(key)
                    self.intact[sha256] = key
                elif sha256:
                    scan.faults[key] = Fault(Problem.CHANGED, "It no longer has the checksum that was recorded.")
                elif referrer := next(
                    (record for record in scan.referrers.get(key, ()) if not scan.is_gone(record)), None
                ):
                    scan.faults.setdefault(key, Fault(Problem.MISSING, f"{referrer} refers to it."))

    def _check_release_folders(self) -> None:
        """Report files added to a release, which matter because the loader reads every Parquet file that it finds."""
        scan = self.scan
        releases = (folder for folder in scan.folders if folder.startswith("export/"))
        sealed = {folder for folder in releases if f"{folder}/{CHECKSUM_LIST}" in scan.checksums}
        for key in scan.entries.keys() - scan.checksums.keys():
            if key_layout.attempt_of(key) in sealed and PurePosixPath(key).name != FINDER_FILE:
                scan.faults[key] = Fault(Problem.ADDED, "It is in a release's folder, but is not part of that release.")

    def _outdated_catalog(self) -> Iterator[Damage]:
        """Report a catalog that lags behind the states, as it does if its latest snapshot is lost."""
        lake = self.scan.lake
        with suppress(StorageError, OSError):  # a damaged state, which is already reported
            numbers, pending = dict(catalog.read(lake).select("id", "state").iter_rows()), lake.markers("pending")
            outdated = sorted(capture for capture, n in self.scan.latest.items() if numbers.get(capture, 0) < n)
            if outdated := [capture for capture in outdated if capture not in pending]:
                yield Damage(
                    key=f"{catalog.SNAPSHOTS}/",
                    problem=Problem.BEHIND,
                    cause=f"It lacks the current state of {counted(len(outdated), 'capture')}.",
                    depends=Dependents(captures=tuple(outdated)),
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
            next_step = "Fix that cause, or restore it from a backup."
        elif fault.problem is Problem.MISSING and key_layout.ORIGINAL.fullmatch(key):
            next_step += " Ingesting the same file again also repairs it."
        depends = self.tracer.dependents(key)
        return Damage(
            key=key, problem=fault.problem, cause=fault.cause, depends=depends, remedy=remedy, next_step=next_step
        )

    def _remedy(self, key: str, fault: Fault) -> Remedy:
        checksum = self.scan.checksums.get(key)
        if fault.problem in (Problem.ADDED, Problem.UNREADABLE):
            return Remedy.BY_HAND
        if checksum and checksum.sha256 in self.intact:
            return Remedy.COPY
        release = key_layout.release_of(key)
        if key.startswith(_REBUILDABLE) or (release and key == release.outline):
            return Remedy.DISCARD
        if step := key_layout.CAPTURE_STEP.match(key):
            referrers = self.tracer.all_referrers(key)
            if self.tracer.captures_with_current_state(referrers) or any(
                map(key_layout.DRAWN_STATE.fullmatch, referrers)
            ):
                return Remedy.REMAKE
            if all(referrer.startswith(step[0]) for referrer in referrers):
                return Remedy.DISCARD  # nothing outside its step refers to it
        return Remedy.SUPPLY if checksum else Remedy.BY_HAND
