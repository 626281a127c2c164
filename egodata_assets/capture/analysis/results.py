"""Finds each analyzer's stored result for a take's cameras, and makes those that are missing."""

import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from egodata_assets.analyzers.base import Analyzer, Camera
from egodata_assets.analyzers.histograms import ClipHistograms
from egodata_assets.analyzers.registry import DETECTORS, MEASUREMENTS, installed_analyzers
from egodata_assets.analyzers.runner import Job, Outcomes, Output
from egodata_assets.capture.analysis import decoding, format_1
from egodata_assets.capture.analysis.estimates import with_estimates
from egodata_assets.capture.analysis.planning import Guess, cameras_of, frames_digest, job_for
from egodata_assets.capture.streams.files import SourceFile, frames_key_of, reader_input
from egodata_assets.capture.streams.take import MAIN_NAMES, Signal, Take
from egodata_assets.capture.timeline.geometry.camera_rig import CameraRig
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.geometry.framing import Framing
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.machine import raise_if_system_error
from egodata_assets.core.media.scaled_frames import ScaledFrames, scaled_frames_name
from egodata_assets.core.models.registry import LocalModel, NoModelError, find_model
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.manifest import Manifest, StreamSource
from egodata_assets.core.records.privacy import findings_key
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.streams import Reading
from egodata_assets.core.subprocesses import ProcessDiedError
from egodata_assets.sources.readers.base import ReadError
from egodata_assets.sources.readers.isolation import call_in_subprocess

ANALYSIS = "analysis:"
Results = dict[str, Derived[Any] | NoModelError]  # by analyzer


def record_name(analyzer: str, stream: str) -> str:
    """Return the name under which a capture's state lists an analyzer's record of one camera."""
    is_detector = any(detector.name == analyzer for detector in DETECTORS)
    return findings_key(stream, analyzer) if is_detector else f"{ANALYSIS}{analyzer}:{stream}"


@dataclass
class TakeAnalysis:
    """The analysis of one take during one run. Use it in a `with` block, which removes its scratch folders."""

    lake: Lake
    capture: str
    manifest: Manifest
    program: Program
    rights: Collection[Right]
    earlier: Mapping[str, str]  # the last state's records, which are used if their model is gone
    wanted: Collection[str]  # every analyzer that some stage will ask for, so that any decode feeds them all
    _models: dict[type[Analyzer], dict[str, LocalModel] | NoModelError] = field(default_factory=dict)
    _outcomes: Outcomes = field(default_factory=dict)  # of the frames that were analyzed while they were read
    _folders: ExitStack = field(default_factory=ExitStack)  # that hold outputs until they are stored
    _scaled: dict[str, ScaledFrames] = field(default_factory=dict)  # by name. They outlast the `with` block.
    _histograms: dict[str, bytes] = field(default_factory=dict)  # tables by key. Only a clip stores them.
    _has_seen_a_camera: bool = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._outcomes.clear()
        self._folders.close()

    def read_first(self, name: str, sources: Mapping[str, StreamSource], files: Sequence[SourceFile]) -> None:
        """Read a source that was never read, and analyze its frames in the same decode. `files` are its chapters.

        If that fails it stores nothing, and the plain reading that follows finds out why.
        """
        lake, reader = self.lake, files[0].reader
        if not reader.frames:
            return
        is_first_camera, self._has_seen_a_camera = not self._has_seen_a_camera, True
        if self._is_read(files):
            return
        if self.earlier and len(files) == 1:
            format_1.migrate(lake, self.capture, files[0])
            if self._is_read(files):
                return
        stored = lake.store.list(f"working/{self.capture}") if self.earlier else ()
        names_main = any(source in MAIN_NAMES for source in sources)
        guess = Guess(
            self.program,
            {analyzer: models for analyzer, models in self._with_models(self.wanted) if isinstance(models, dict)},
            source=name,
            frames_key=frames_key_of(files),
            has_main_camera=name in MAIN_NAMES or (is_first_camera and not names_main),
            has_companions=len(sources) > 1 or bool(self.manifest.engine or sources[name].fixed),
            capture=self.capture,
            stored={entry.key for entry in stored},
            is_fixed=sources[name].fixed,
            has_packets=bool(reader.video_times),
        )
        with suppress(ProcessDiedError, ReadError), ExitStack() as stack:
            paths = [stack.enter_context(reader_input(lake, reader, file.originals)) for file in files]
            folders = [stack.enter_context(lake.new_folder()) for _ in files]
            pairs = list(zip(paths, folders, strict=True))
            scratch = self._scratch()
            work = partial(decoding.read_and_analyze, reader.name, pairs, files[0].settings, guess, scratch)
            readings, outcomes = call_in_subprocess(work, sum(file.size_bytes for file in files))
            for file, folder, reading in zip(files, folders, readings, strict=True):
                lake.derive(self.capture, file.step, Reading, partial(_moved, folder, reading))
            for key, output in list(outcomes.items()):
                if isinstance(output, Output) and isinstance(output.record, ClipHistograms.record):
                    self._histograms[key] = (output.folder / ClipHistograms.table).read_bytes()
                    del outcomes[key]
            self._outcomes |= outcomes
            self._scaled |= {path.name: ScaledFrames(path) for path in scratch.glob("*.yuv")}

    def scaled_frames(self, signal: Signal, framing: Framing) -> ScaledFrames | None:
        """Return a camera's frames in this framing, if all of them were kept when this run read its file."""
        if not self._scaled or not signal.stream.picture or signal.file.reading.fault:
            return None
        digest = frames_digest(signal.file.frames_key, signal.stream.label, signal.stream.picture)
        scaled = self._scaled.get(scaled_frames_name(digest, framing) or "")
        return scaled if scaled and scaled.count(framing) == signal.stream.samples else None

    def drop_scaled_frames(self) -> None:
        """Free the disk space of the frames that were kept."""
        while self._scaled:
            self._scaled.popitem()[1].close()

    def histograms(self, signal: Signal, camera: Camera) -> pa.ChunkedArray:
        """Return the colours of a camera's frames. It is decoded for them unless this run read its file."""
        job = job_for(ClipHistograms, {}, camera, self.program, signal.file.frames_key, signal.stream.label)
        if not (table := self._histograms.pop(job.step.key, None)):
            with self:
                if not isinstance(output := self._decode(signal, camera, [job])[job.step.key], Output):
                    raise output
                table = (output.folder / ClipHistograms.table).read_bytes()
        return pq.ParquetFile(pa.BufferReader(table)).read(["counts"], use_threads=False)[0]

    def completed(self, take: Take, names: Collection[str]) -> Take:
        """Return the take with these analyzers' columns and streams."""
        signals = dict(take.signals)
        for signal, camera in cameras_of(CameraRig.of(take)):
            results = self.results(signal, camera, names)
            measurements = {
                column: record
                for analyzer in MEASUREMENTS
                if isinstance(record := results.get(analyzer.name), Derived)
                for column in analyzer.columns
            }
            signals[signal.name] = replace(signal, analyses=results, measurements=measurements)
        return with_estimates(self.lake, self.capture, replace(take, signals=signals))

    def _is_read(self, files: Sequence[SourceFile]) -> bool:
        return any(self.lake.store.entry(self.lake.location_of(self.capture, file.step)) for file in files)

    def _scratch(self) -> Path:
        return self._folders.enter_context(self.lake.new_folder())

    def _with_models(
        self, names: Collection[str]
    ) -> Iterator[tuple[type[Analyzer], dict[str, LocalModel] | NoModelError]]:
        """Yield the named analyzers that have their right. A model is looked for once, and only when it is needed."""
        for name, analyzer in installed_analyzers().items():
            if name not in names or (analyzer.right and analyzer.right not in self.rights):
                continue
            if analyzer not in self._models:
                try:
                    self._models[analyzer] = {spec.name: find_model(spec.name) for spec in analyzer.models}
                except NoModelError as error:
                    self._models[analyzer] = error
            yield analyzer, self._models[analyzer]

    def _look_up(self, signal: Signal, camera: Camera, names: Collection[str]) -> tuple[Results, list[Job]]:
        """Return the results that exist, and the jobs that would make the rest."""
        results, missing = Results(), []
        for analyzer, models in self._with_models(names):
            if not analyzer.applies_to(camera):
                continue
            usable = {} if isinstance(models, NoModelError) else models
            job = job_for(analyzer, usable, camera, self.program, signal.file.frames_key, signal.stream.label)
            if isinstance(models, NoModelError):
                last = self.earlier.get(record_name(analyzer.name, signal.name))
                results[analyzer.name] = self.lake.outliving(last, job.step, analyzer.record) or models
            elif record := self._stored(job, signal):
                results[analyzer.name] = record
            else:
                missing.append(job)
        return results, missing

    def results(self, signal: Signal, camera: Camera, names: Collection[str]) -> Results:
        """Return these analyzers' records for one camera. It is decoded only if one is missing."""
        results, missing = self._look_up(signal, camera, names)
        if missing or self._outcomes:
            missing += self._look_up(signal, camera, set(self.wanted) - {*names, ClipHistograms.name})[1]
        outcomes = self._decode(signal, camera, missing) if missing else {}
        for job in missing:
            if isinstance(outcome := outcomes[job.step.key], EgodataError):
                raise outcome
            if isinstance(outcome, Output) and outcome.frames != signal.stream.samples:
                raise EgodataError(
                    f"{signal.file.path}: {signal.stream.samples:,} frames decoded before, and {outcome.frames:,} do "
                    f"now. Run it again. If that repeats, the {signal.file.reader.name} reader's `frames` does not "
                    "yield one for each row of its table."
                )
            results[job.analyzer.name] = self._store(job, outcome) if isinstance(outcome, Output) else outcome
        return {name: result for name, result in results.items() if name in names}

    def _stored(self, job: Job, signal: Signal) -> Derived[Any] | None:
        output = self._outcomes.pop(job.step.key, None)
        if isinstance(output, Output) and output.frames == signal.stream.samples:
            return self._store(job, output)
        steps = (replace(job.step, version=version) for version in (job.step.version, *job.analyzer.usable_versions))
        stored = (self.lake.derived(self.lake.location_of(self.capture, step), job.analyzer.record) for step in steps)
        return next(filter(None, stored), None)

    def _store(self, job: Job, output: Output) -> Derived[Any]:
        return self.lake.derive(
            self.capture, job.step, job.analyzer.record, partial(_moved, output.folder, output.record)
        )

    def _decode(self, signal: Signal, camera: Camera, jobs: Sequence[Job]) -> Outcomes:
        file, times_ns = signal.file, signal.series("time_ns").to_list()
        with ExitStack() as stack:
            paths = [
                stack.enter_context(reader_input(self.lake, file.reader, originals)) for originals in file.chapters
            ]
            source = (file.reader.name, paths, file.settings, signal.stream.label)
            work = partial(decoding.analyze, *source, times_ns, camera, jobs, self._scratch())
            size_bytes = sum(original.size_bytes for original in file.originals.values())
            try:
                # A decoder that meets damage loses the frames that its other threads hold.
                return call_in_subprocess(work, size_bytes, cores=1 if file.reading.fault else None)
            except ProcessDiedError as error:
                raise_if_system_error(error)
                names = ", ".join(f"`{job.analyzer.name}`" for job in jobs)
                raise EgodataError(
                    f"{file.path}: the process that ran {names} on it ended ({error.how}). Run it again. If an "
                    "analyzer needs longer than EGODATA_HANG_S for one frame, raise that."
                ) from None


def _moved[R: Record](folder: Path, record: R, into: Path) -> R:
    for path in folder.iterdir():
        shutil.move(path, into)
    return record
