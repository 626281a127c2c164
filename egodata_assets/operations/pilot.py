"""Takes a sample of an ingest all the way to the loader proof, and projects the cost of the whole load."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import pilot
from egodata_assets.core.errors import EgodataError, counted
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.state import CaptureState
from egodata_assets.operations.dataset_names import Upload
from egodata_assets.operations.ingest import Ingestion
from egodata_assets.operations.processing import Process, stale_among
from egodata_assets.operations.releases import Build, BuildOptions
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import layouts, versions
from egodata_assets.release.versions import PILOT, ReleaseName


@dataclass(frozen=True)
class PilotProof:
    """The trial release of those sampled captures that can share an export."""

    release: str | None
    captures: list[str]
    is_proven: bool
    finding: str
    path: str | None


@dataclass(frozen=True)
class PilotResult:
    """What a sample showed, and what it projects for each device."""

    captures: list[str]
    proofs: list[PilotProof]
    devices: list[pilot.Stratum]
    has_whole_sample: bool

    @property
    def is_proven(self) -> bool:
        """Return whether the sample made an export, and every export loaded."""
        return bool(self.proofs) and all(proof.is_proven for proof in self.proofs)

    @property
    def projection(self) -> pilot.Stratum:
        """Return the sum over all devices."""
        estimated = ("seconds", "working_bytes", "export_bytes")
        totals = {name: pilot.sum_ranges([getattr(device, name) for device in self.devices]) for name in estimated}
        known = ("captures", "source_bytes", "sampled", "held")
        counts = {name: sum(getattr(device, name) for device in self.devices) for name in known}
        return pilot.Stratum(device="all", **counts, **totals)


@dataclass
class Pilot:
    """A trial ingest. `process` is timed for each capture, so it should leave the catalog to `update_catalog`."""

    ingestion: Ingestion
    process: Process
    update_catalog: Callable[[], object]
    build: Build
    _captures: dict[str, str] = field(default_factory=dict)  # by source
    _seconds: dict[str, float] = field(default_factory=dict)  # this and the next are by capture
    _export_bytes: dict[str, float] = field(default_factory=dict)

    def run(self, uploads: Sequence[Upload], size: int) -> PilotResult:
        """Ingest, export and prove `size` of the uploads, with at least one from each device."""
        by_source, strata = {upload[0].source: upload for upload in uploads}, dict[str, list[str]]()
        for arrival, overrides in uploads:
            strata.setdefault(pilot.device_of(arrival, overrides), []).append(arrival.source)
        sample = pilot.draw_sample(dict(sorted(strata.items())), size)
        for source in (source for sources in sample.values() for source in sources):
            self._ingest(by_source[source])
        self.update_catalog()
        captures, lake = list(dict.fromkeys(self._captures.values())), self.ingestion.lake
        states = {capture: state for capture in captures if (state := ledger.current_state(lake, capture)[1])}
        proofs = [self._prove(group) for group in _export_groups(list(states.values()))]
        sizes = pilot.sizes_of([arrival for arrival, _ in by_source.values()])
        measured = {
            source: self._measure(states[capture], sizes[source])
            for source, capture in self._captures.items()
            if capture in states
        }
        devices = [
            pilot.project(
                device,
                [sizes[source] for source in strata[device]],
                [measured[source] for source in sources if source in measured],
            )
            for device, sources in sample.items()
        ]
        return PilotResult(captures, proofs, devices, len(self._captures) == sum(map(len, sample.values())))

    def _ingest(self, upload: Upload) -> None:
        started = time.monotonic()
        for received in self.ingestion.copy([upload]):
            self._captures[upload[0].source], copy_s = received.id, time.monotonic() - started
            if stale_among(self.ingestion.lake, [received.id]):
                started = time.monotonic()
                self.process([received.id])
                if received.is_new_revision:
                    self._seconds[received.id] = copy_s + time.monotonic() - started

    def _prove(self, states: Sequence[CaptureState]) -> PilotProof:
        lake, captures = self.ingestion.lake, [state.id for state in states]
        numbered = [name for name in versions.names(lake) if not name.is_pilot]  # whose splits it follows
        name = ReleaseName(states[0].program, PILOT + digest_of(states, numbered)[:8])
        try:
            self.build(name, BuildOptions(captures=tuple(captures)))
        except EgodataError as error:
            return PilotProof(None, captures, False, str(error), None)
        release = versions.load(lake, name)
        episodes = release.record.result.plan.episodes
        size_bytes = sum(file.size_bytes for path, file in release.record.files.items() if path.startswith("lerobot/"))
        frames = sum(episode.frames for episode in episodes)
        for episode in episodes:
            share = episode.frames / frames
            self._export_bytes[episode.capture] = self._export_bytes.get(episode.capture, 0) + size_bytes * share
        passed = f"{counted(len(episodes), 'episode')} loaded in LeRobotDataset as recorded."
        finding = release.failures[0].explanation if release.failures else passed
        return PilotProof(str(name), captures, release.state == "candidate", finding, release.path)

    def _measure(self, state: CaptureState, source_bytes: float) -> pilot.PilotMeasurement:
        return pilot.PilotMeasurement(
            source_bytes=source_bytes,
            seconds=self._seconds.get(state.id),
            working_bytes=sum(entry.size_bytes for entry in self.ingestion.lake.store.list(f"working/{state.id}")),
            export_bytes=0 if state.disposition.holds else self._export_bytes.get(state.id),
            is_held=state.disposition.holds,
        )


def _export_groups(states: Sequence[CaptureState]) -> list[list[CaptureState]]:
    accepted: dict[tuple[str, str | None], list[CaptureState]] = {}
    for state in (state for state in states if state.episodes and state.layout):
        accepted.setdefault((state.program, state.manifest.architecture), []).append(state)
    groups = []
    for (program, _), own in accepted.items():
        uses = [(state.layout, 1) for state in own if state.layout]
        is_mixture = len({state.manifest.provenance and state.manifest.provenance.kind for state in own}) > 1
        positions = layouts.compatible_groups(user_programs().get(program), uses, is_mixture=is_mixture)
        groups += [[own[position] for position in group] for group in positions]
    return groups
