"""`ingest --sample N`: takes a few captures all the way to the loader proof, and projects the whole load."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rich.filesize import decimal

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import pilot
from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.discover import Arrival
from egodata_assets.capture.ingest.intake import Received
from egodata_assets.cli.launcher import Launcher
from egodata_assets.cli.output import Output, span
from egodata_assets.cli.reports import capture_reports, report_captures
from egodata_assets.core.errors import EgodataError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.state import CaptureState
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import layouts, versions
from egodata_assets.release.versions import PILOT, ReleaseName


@dataclass
class Pilot:
    lake: Lake
    launch: Launcher
    out: Output
    _ids: dict[str, str] = field(default_factory=dict)  # by source
    _seconds: dict[str, float] = field(default_factory=dict)  # this and the next are by capture
    _export_bytes: dict[str, float] = field(default_factory=dict)

    def run(
        self, given: Sequence[tuple[Arrival, Overrides]], size: int, take: Callable[[Arrival], list[Received]]
    ) -> bool:
        """Says whether every capture of the sample came in, and every export that it made was proven."""
        arrivals, strata = {arrival.source: arrival for arrival, _ in given}, dict[str, list[str]]()
        for arrival, overrides in given:
            strata.setdefault(pilot.device_of(arrival, overrides), []).append(arrival.source)
        sample = pilot.draw(dict(sorted(strata.items())), size)
        for source in (source for own in sample.values() for source in own):
            self._take(arrivals[source], take)
        self.launch.update_catalog()
        ids = list(dict.fromkeys(self._ids.values()))
        states = {each: state for each in ids if (state := ledger.current_state(self.lake, each)[1])}
        proofs = [self._prove(group) for group in _groups(list(states.values()))]
        sizes = pilot.sizes_of(arrivals.values())
        projected = [
            pilot.project(
                device,
                [sizes[each] for each in strata[device]],
                [self._measured(states[self._ids[s]], sizes[s]) for s in own if self._ids.get(s) in states],
            )
            for device, own in sample.items()
        ]
        self._report(ids, proofs, projected)
        is_whole = len(self._ids) == sum(map(len, sample.values()))
        return is_whole and bool(proofs) and all(each["is_proven"] for each in proofs)

    def _take(self, arrival: Arrival, take: Callable[[Arrival], list[Received]]) -> None:
        started = time.monotonic()
        for each in take(arrival):
            self._ids[arrival.source], copied_s = each.id, time.monotonic() - started
            if each.id in staleness.backlog(self.lake, user_programs()).stale:
                started = time.monotonic()
                self.launch.process([each.id], updates_catalog=False)
                if each.is_new_revision:
                    self._seconds[each.id] = copied_s + time.monotonic() - started

    def _prove(self, states: Sequence[CaptureState]) -> dict[str, Any]:
        settled = [each for each in versions.names(self.lake) if not each.is_pilot]  # whose splits it follows
        name = ReleaseName(states[0].program, PILOT + digest_of(states, settled)[:8])
        found: dict[str, Any] = {"release": str(name), "captures": [each.id for each in states]}
        try:
            self.launch.build(name, {"captures": found["captures"]})
        except EgodataError as error:
            return found | {"release": None, "is_proven": False, "finding": str(error), "path": None}
        release = versions.load(self.lake, name)
        episodes = release.record.result.plan.episodes
        size = sum(each.size_bytes for file, each in release.record.files.items() if file.startswith("lerobot/"))
        frames = sum(each.frames for each in episodes)
        for each in episodes:
            share = each.frames / frames
            self._export_bytes[each.capture] = self._export_bytes.get(each.capture, 0) + size * share
        passed = f"{counted(len(episodes), 'episode')} loaded in LeRobotDataset as recorded."
        finding = release.failures[0].explanation if release.failures else passed
        return found | {"is_proven": release.state == "candidate", "finding": finding, "path": release.path}

    def _measured(self, state: CaptureState, source_bytes: float) -> pilot.PilotMeasurement:
        return pilot.PilotMeasurement(
            source_bytes=source_bytes,
            seconds=self._seconds.get(state.id),
            working_bytes=sum(entry.size_bytes for entry in self.lake.store.list(f"working/{state.id}")),
            export_bytes=0 if state.disposition.holds else self._export_bytes.get(state.id),
            is_held=state.disposition.holds,
        )

    def _report(self, ids: Sequence[str], proofs: Sequence[Mapping[str, Any]], strata: Sequence[pilot.Stratum]) -> None:
        out, names = self.out, ("seconds", "working_bytes", "export_bytes")
        totals = {name: pilot.in_all([getattr(each, name) for each in strata]) for name in names}
        counts = {key: sum(getattr(e, key) for e in strata) for key in ("captures", "source_bytes", "sampled", "held")}
        whole = pilot.Stratum(device="all", **counts, **totals)
        if out.as_json:
            devices = [each.model_dump() for each in strata]
            captures = capture_reports(self.lake, ids, self.launch.failed)
            out.json({"captures": captures, "proofs": proofs, "devices": devices, "projection": whole.model_dump()})
            return
        report_captures(self.lake, ids, out, self.launch.failed)
        rows = ((e["release"], "candidate" if e["is_proven"] else "failed", e["finding"]) for e in proofs)
        out.table(("pilot", "state", "finding"), rows, "Proof")
        if not proofs:
            out.warn("Every capture of the sample is held, so there was nothing to prove.")
        projected = (
            (
                each.device,
                f"{each.sampled} of {each.captures:,}",
                each.held,
                decimal(each.source_bytes),
                *(_shown(own, lambda n: decimal(round(n))) for own in (each.working_bytes, each.export_bytes)),
                _shown(each.seconds, span),
            )
            for each in (*strata, whole)
        )
        headings = ("device", "sampled", "held", "raw", "working", "a LeRobot release", "time to ingest")
        out.table(headings, projected, "The whole load, at the sample's rates on this machine")
        first = "Run" if proofs and all(each["is_proven"] for each in proofs) else "Mend what failed, then run"
        out.say(f"\n{first} the command again without --sample to take the rest. The pilot's work is kept.")


def _groups(states: Sequence[CaptureState]) -> list[list[CaptureState]]:
    """Those that can share an export."""
    sound: dict[tuple[str, str | None], list[CaptureState]] = {}
    for state in (each for each in states if each.episodes and each.layout):
        sound.setdefault((state.program, state.manifest.architecture), []).append(state)
    return [group for (name, _), own in sound.items() for group in layouts.alike(user_programs().get(name), own)]


def _shown(found: pilot.Range | None, unit: Callable[[float], str]) -> str:
    if not found:
        return "not measured"
    least, most = unit(found.least), unit(found.most)
    return unit(found.expected) + f" ({least} to {most})" * (least != most)
