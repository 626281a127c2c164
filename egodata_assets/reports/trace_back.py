"""From one exported frame to the bytes that it came from, by the records that its release pinned."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import JsonValue

from egodata_assets.capture.timeline import view as views
from egodata_assets.core.errors import EgodataError, UsageError, counted, some_of
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import Checksum, Record
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.release import PinnedCapture, Plan, ReleasedEpisode, Split
from egodata_assets.core.records.state import CaptureState, StreamSummary
from egodata_assets.core.records.streams import OWN_LABEL, Reading, Stream
from egodata_assets.core.records.timeline import View
from egodata_assets.release import recall, versions
from egodata_assets.release.versions import ReleaseName
from egodata_assets.reports.trace_packets import Packet, packet_of
from egodata_assets.sources.readers import image_sequences, video
from egodata_assets.sources.readers.base import in_natural_order

_ORDER = ("read", "chapters", "sync", "view", "retargeting", "detect", "clip", "depth", "sound", "annotations")


class Original(Record):
    file: str
    sha256: str
    size_bytes: int
    location: str


class Source(Record):
    """What one stream gave to the frame's step."""

    stream: str
    exported_as: tuple[str, ...]
    originals: tuple[Original, ...]  # several where the stream is of a dataset, whose reader does not say which
    part: str | None = None  # its episode in that dataset
    row: int | None = None  # from 0, in its file's order; a camera's is its frame. None if the step took nothing
    valid: bool = False  # False where the step is masked, or repeats a sample
    line: int | None = None
    tick: int | None = None
    own_time_ns: int | None = None  # on its file's clock
    time_ns: int | None = None  # on the master clock
    pts: int | None = None
    packet: Packet | None = None
    rows_in_step: tuple[int, ...] | None = None  # all until the next step, where its rows were kept
    notes: tuple[str, ...] = ()


class Transformation(Record):
    of: str
    method: str
    version: int
    record: str


class FrameTrace(Record):
    release: str
    state: str
    digest: str
    split: Split
    episode: str
    episode_index: int
    frame: int
    index: int  # LeRobot's, in its split
    capture: str
    step: int  # of the capture's grid
    time_ns: int  # on the master clock
    upload: str  # the record of what arrived
    verdict: str
    amendments: int
    made_from: tuple[str, ...]
    cameras: tuple[Source, ...]
    streams: tuple[Source, ...]
    steps: tuple[Transformation, ...]


def locate(
    plan: Plan, split: Split | None, episode: str | None, frame: int | None, index: int | None
) -> tuple[ReleasedEpisode, int]:
    """An episode's id holds in any split. An index is one split's, by default train's."""
    name, own = f"{plan.program}@{plan.version}", plan.by_split().get(split or Split.TRAIN, [])
    where = f"the {split or Split.TRAIN} split of {name}"
    if index is not None and episode is None and frame is None:
        first = 0
        for each in own:
            if 0 <= index - first < each.frames:
                return each, index - first
            first += each.frames
        raise EgodataError(f"There is no index {index} in {where}: it has {counted(first, 'frame')}, from 0.")
    if index is not None or episode is None or frame is None:
        raise UsageError("Say which frame of the release: give --episode and --frame, or --index alone.")
    named = next((each for each in plan.episodes if each.id == episode and split in (None, each.split)), None)
    if not (found := named or next((each for each in own if str(each.index) == episode), None)):
        raise EgodataError(
            f"There is no episode {episode!r} in {where}. It has {counted(len(own), 'episode')}, from 0: "
            f"{some_of(each.id for each in own) or 'none'}."
        )
    if not 0 <= frame < found.frames:
        raise EgodataError(f"{found.id} has no frame {frame}. Give one from 0 to {found.frames - 1}.")
    return found, frame


def trace_frame(
    lake: Lake,
    programs: Programs,
    name: ReleaseName,
    split: Split | None,
    episode: str | None,
    frame: int | None,
    index: int | None,
) -> FrameTrace:
    release = versions.load(lake, name)
    plan = release.record.result.plan
    found, frame = locate(plan, split, episode, frame, index)
    pinned = plan.pinned[found.capture]
    step = _Step(lake, pinned, found.first_step + frame)
    sources = [step.source(each) for each in step.state.streams]
    cameras = set(step.cameras.values())
    return FrameTrace(
        release=str(name),
        state=release.state_without_a_right if name in recall.affected(lake, programs) else release.state,
        digest=plan.digest,
        split=found.split,
        episode=found.id,
        episode_index=found.index,
        frame=frame,
        index=sum(each.frames for each in plan.by_split()[found.split][: found.index]) + frame,
        capture=pinned.id,
        step=step.number,
        time_ns=step.row[views.MOMENT],
        upload=lake.store.url(step.state.records["revision"]),
        verdict=lake.store.url(pinned.state),
        amendments=step.state.amendments,
        made_from=step.state.manifest.provenance.sources if step.state.manifest.provenance else (),
        cameras=tuple(each for each in sources if each.stream in cameras),
        streams=tuple(each for each in sources if each.stream not in cameras),
        steps=(
            *sorted(step.transformations(), key=_place_in_order),
            *(
                Transformation(of=str(name), method=f"export_{each}", version=v, record=lake.store.url(name.record))
                for each, v in plan.formats.items()
            ),
        ),
    )


def _place_in_order(step: Transformation) -> int:
    return next((n for n, word in enumerate(_ORDER) if word in step.method), _ORDER.index("sync"))


@dataclass(frozen=True)
class _Step:
    lake: Lake
    pinned: PinnedCapture
    number: int

    @cached_property
    def state(self) -> CaptureState:
        return self.lake.require(self.pinned.state, CaptureState)

    @cached_property
    def _revision(self) -> Revision:
        return self.lake.require(self.state.records["revision"], Revision)

    @cached_property
    def _view(self) -> Derived[View]:
        return self.lake.pinned(self.pinned.view, View)

    @cached_property
    def row(self) -> dict[str, Any]:
        return pl.read_parquet(self.lake.payload(self._view, views.TABLE), glob=False).row(self.number, named=True)

    @cached_property
    def cameras(self) -> dict[str, str]:
        """The stream behind each key."""
        settings: Any = self._view.settings
        return dict(settings["cameras"])

    def transformations(self) -> Iterator[Transformation]:
        places = {at: name for name, at in self.state.records.items() if name not in ("revision", "prints")}
        for name, at in ((name, at) for name, at in self.state.records.items() if name.startswith("file:")):
            places |= {
                each.location: f"file:{path}" for path, each in self._chapters(self.lake.pinned(at, Reading), name)
            }
        for check in self.state.checks:  # the fits of its clocks are no record of its state, but their checks' evidence
            evidence = (at for at in check.evidence if at.endswith("/record.json") and at not in places)
            places |= dict.fromkeys(evidence if check.family == "sync" else (), check.stream or check.name)
        for at, name in places.items():
            record: dict[str, JsonValue] = json.loads(self.lake.store.read(at) or b"{}")
            about = {key: record.get(key) for key in ("method", "version")}
            if not record:
                raise EgodataError(f"{self.lake.store.url(at)} is missing. Restore it from a backup.")
            yield Transformation.model_validate(
                about | {"of": name.removeprefix("file:"), "record": self.lake.store.url(at)}
            )

    def _chapters(self, reading: Derived[Reading], name: str) -> list[tuple[str, Derived[Reading]]]:
        if reading.method != "chapters":
            return [(name.removeprefix("file:"), reading)]
        folder = f"working/{self.pinned.id}/read_{video.READER.name}"
        numbered = sorted(
            (int(each.partition(" ")[0]), each.partition(" ")[2], key) for each, key in reading.inputs.items()
        )
        return [(path, self.lake.pinned(f"{folder}/{key[:32]}/record.json", Reading)) for _, path, key in numbered]

    def source(self, summary: StreamSummary) -> Source:
        view, name = self._view.result, summary.name
        features = {key: each for key, each in view.features.items() if each.stream == name}
        keys = [*(key for key, each in self.cameras.items() if each == name), *features]
        reading = self.lake.pinned(self.state.records[f"file:{summary.file}"], Reading)
        # A feature may take another row than its stream's latest, and it is the feature that is exported.
        column = next((key for key in keys if f"row.{key}" in self.row), name)
        row, path = self.row.get(f"row.{column}", -1), summary.file
        found: dict[str, Any] = {"stream": name, "exported_as": keys, "rows_in_step": self._rows_in_step(name)}
        found["part"] = self._revision.part and self._revision.part.name
        notes = [
            f"{key} is {each.sampling.replace('_', ' ')}: it rests on rows beside this one too."
            for key, each in features.items()
            if each.sampling != "latest"
        ]
        if row < 0:
            return Source(
                **found, originals=self._originals(path, None), notes=("No feature takes a row of it at this step.",)
            )
        for path, chapter in self._chapters(reading, summary.file):  # noqa: B007
            if (stream := _stream_in(chapter.result, name)) and row < stream.samples:
                break
            row -= stream.samples if stream else 0
        assert stream
        table = pl.scan_parquet(self.lake.payload(chapter, stream.table), glob=False)
        own = table.slice(row, 1).collect().row(0, named=True)
        found |= {key: own[key] for key in ("line", "tick", "pts") if isinstance(own.get(key), int)}
        found |= {"row": row, "own_time_ns": own.get("time_ns"), "time_ns": self.row[f"time_ns.{column}"]}
        is_a_video = chapter.method == f"read_{video.READER.name}" and stream.label == OWN_LABEL
        if is_a_video:
            found["packet"] = packet_of(self._local(path), own["pts"])
        is_a_picture = chapter.method == f"read_{image_sequences.READER.name}"
        if stream.picture and not is_a_picture and not found.get("packet"):
            notes.append("Its format gives no byte range for one frame.")
        originals = self._originals(path, row if is_a_picture else None)
        return Source(**found, originals=originals, valid=self.row[f"valid.{column}"], notes=tuple(notes))

    def _rows_in_step(self, stream: str) -> list[int] | None:
        if not (file := (self._view.result.streams | self._view.result.tables).get(stream)):
            return None
        steps = pl.read_parquet(self.lake.payload(self._view, file), columns=["step"], glob=False)["step"]
        return (steps == self.number).arg_true().to_list()

    def _local(self, path: str) -> Path:
        return self.lake.original(self._revision.files[path])

    def _originals(self, path: str, picture: int | None) -> tuple[Original, ...]:
        files, part = self._revision.files, self._revision.part
        if part:
            names = [name for name in part.recordings if name in files]
        else:
            names = [path] if path in files else [name for name in files if name.startswith(f"{path}/")]
        if picture is not None:
            inside = (name for name in names if "/" not in name.removeprefix(f"{path}/"))
            names = [in_natural_order(n for n in inside if n.lower().endswith(image_sequences.SUFFIXES))[picture]]
        return tuple(self._original(name, files[name]) for name in names)

    def _original(self, name: str, checksum: Checksum) -> Original:
        location = self.lake.store.url(self.lake.original_key(checksum.sha256))
        return Original(file=name, location=location, **checksum.model_dump())


def _stream_in(reading: Reading, name: str) -> Stream | None:
    """A stream goes by its label, after its file's name if another has that label, or else by its file's name."""
    by_label = {each.label: each for each in reading.streams}
    prefixed = (each for label, each in by_label.items() if name.endswith(f".{label}"))
    return by_label.get(name) or next(prefixed, None) or by_label.get(OWN_LABEL)
