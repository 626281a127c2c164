"""Finds the sources of hands that a take has, in the order in which they prevail."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from egodata_assets.capture.hands import labelled, trackers
from egodata_assets.capture.hands.poses import HandCamera, HandPoses
from egodata_assets.capture.streams.take import Signal
from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.capture.timeline.geometry.camera_rig import CameraRig
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake import Derived
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.hands import HandSource
from egodata_assets.core.records.labels import Label, LabelWithStatus

ESTIMATOR = "hands"  # the analyzer's name
_STEADY_S = 0.1  # each way, over which a distance that comes from a hand's size is averaged


@dataclass(frozen=True)
class Candidate:
    """One source of hands, which is read only if its turn comes."""

    source: HandSource
    stream: str | None
    digest: str  # of all that its poses depend on, besides the view
    read: Callable[[], HandPoses]  # raises `BadDataError` if it cannot be used


@dataclass(frozen=True)
class Sources:
    """The sources of one take's hands."""

    timeline: Timeline
    camera_rig: CameraRig
    signal: Signal  # of the camera
    camera: HandCamera
    rate_hz: float
    labels: Sequence[LabelWithStatus]
    passed_over: list[str] = field(default_factory=list)  # filled in as they are read

    def in_order(self) -> Iterator[Candidate]:
        """Yield a person's labels, and then the program's `sources`. A model's labels count as a table."""
        policy, items = self.timeline.take.program.hands, list(labelled.hand_labels(self.labels, self.signal.name))
        assert policy
        yield from self._labels([item.label for item in items if labelled.is_persons(item)], HandSource.LABELS)
        for source in dict.fromkeys(policy.sources):
            if source == "table":
                predicted = [item.label for item in items if not labelled.is_persons(item)]
                yield from self._labels(predicted, HandSource.TABLE)
            yield from {"device": self._devices, "table": self._tables, "estimator": self._estimator}[source]()

    def _labels(self, labels: Sequence[Label], source: HandSource) -> Iterator[Candidate]:
        def read() -> HandPoses:
            poses, passed_over = labelled.from_labels(labels, source, self.camera)
            self.passed_over.extend(passed_over)
            return poses

        if labels:
            yield Candidate(source, None, digest_of([label.id for label in labels]), read)

    def _devices(self) -> Iterator[Candidate]:
        """Yield the tracking streams, with the later file first, since MPS improves on what the glasses tracked."""
        for signal in sorted(self.timeline.take.signals.values(), key=lambda signal: signal.file is self.signal.file):
            if signal.kind == "hands" and signal.stream.samples:
                yield Candidate(HandSource.DEVICE, signal.name, signal.key, partial(self._device, signal))

    def _device(self, signal: Signal) -> HandPoses:
        if signal.name not in self.timeline.streams:
            raise BadDataError("it is not on the master clock.")
        if not self.camera.framing.lens or not signal.stream.frame:
            raise BadDataError("putting it into the picture takes its `frame` and the camera's calibration.")
        into_camera = self.camera_rig.frames().between(self.camera_rig.frame_of(self.signal), signal.stream.frame)
        return trackers.from_device(self.timeline.streams[signal.name], into_camera, self.camera)

    def _tables(self) -> Iterator[Candidate]:
        for table in self.timeline.take.hand_tables:
            yield Candidate(HandSource.TABLE, table.name, table.key, partial(self._table, table))

    def _table(self, table: Signal) -> HandPoses:
        if rivals := int(table.series("is_rivalled").sum()):
            self.passed_over.append(
                f"{table.file.path} has {rivals:,} hands that share a frame with another of their side, and those "
                "are not used. Keep only the wearer's."
            )
        return self._placed(trackers.from_table(table, self.timeline.streams[self.signal.name], self.camera))

    def _estimator(self) -> Iterator[Candidate]:
        analysis = self.signal.analyses.get(ESTIMATOR)
        for signal in self.timeline.take.signals.values():
            if isinstance(analysis, Derived) and (signal.camera, signal.stream.label) == (self.signal.name, ESTIMATOR):
                hashes = ", ".join(sha256[:12] for sha256 in analysis.inputs["model"].split())
                method = f"estimated by MediaPipe's palm and hand landmark models (SHA-256 {hashes})"
                read = partial(self._estimated, signal, method)
                yield Candidate(HandSource.ESTIMATOR, signal.name, signal.key, read)

    def _estimated(self, signal: Signal, method: str) -> HandPoses:
        return self._placed(trackers.from_estimator(signal, self.camera, method))

    def _placed(self, poses: HandPoses) -> HandPoses:
        return trackers.with_depth(poses, self.camera, int(_STEADY_S * self.rate_hz))
