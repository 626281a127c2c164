"""Traces an exported frame back to its original bytes, through the records that its release pinned."""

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

_ORDER = (
    "read",
    "chapters",
    "sync",
    "view",
    "retargeting",
    "detect",
    "clip",
    "depth",
    "segmentation",
    "sound",
    "annotations",
)


class Original(Record):
    """An uploaded file, and where the lake stores it."""

    file: str
    sha256: str
    size_bytes: int
    location: str


class StreamSample(Record):
    """The sample that one stream contributed to the frame."""

    stream: str
    exported_as: tuple[str, ...]
    originals: tuple[Original, ...]  # several for an imported dataset, whose reader does not say which file
    part: str | None = None  # the episode in that dataset
    row: int | None = None  # from 0, in file order; a camera's frame number. None if no row was used
    valid: bool = False  # False where the step is masked, or repeats a sample
    line: int | None = None
    tick: int | None = None
    own_time_ns: int | None = None  # on its file's clock
    time_ns: int | None = None  # on the master clock
    pts: int | None = None
    packet: Packet | None = None
    rows_in_step: tuple[int, ...] | None = None  # every row up to the next step, if the stream's rows were kept
    notes: tuple[str, ...] = ()


class Transformation(Record):
    """A processing step between the upload and the export."""

    of: str
    method: str
    version: int
    record: str


class FrameTrace(Record):
    """The origin of one exported frame."""

    release: str
    state: str
    digest: str
    split: Split
    episode: str
    episode_index: int
    frame: int
    index: int  # LeRobot's global frame index within the split
    capture: str
    step: int  # on the capture's time grid
    time_ns: int  # on the master clock
    upload: str  # the URL of the upload's record
    verdict: str
    amendments: int
    made_from: tuple[str, ...]
    cameras: tuple[StreamSample, ...]
    streams: tuple[StreamSample, ...]
    steps: tuple[Transformation, ...]


def locate(
    plan: Plan, split: Split | None, episode: str | None, frame: int | None, index: int | None
) -> tuple[ReleasedEpisode, int]:
    """Return the episode and the frame that the arguments select.

    An episode's id is looked up in every split. An index belongs to one split, by default train.
    """
    name, split_episodes = f"{plan.program}@{plan.version}", plan.episodes.where(split=str(split or Split.TRAIN))
    where = f"the {split or Split.TRAIN} split of {name}"
    if index is not None and episode is None and frame is None:
        first_index = 0
        for candidate in split_episodes:
            if 0 <= index - first_index < candidate.frames:
                return candidate, index - first_index
            first_index += candidate.frames
        raise EgodataError(f"There is no index {index} in {where}: it has {counted(first_index, 'frame')}, from 0.")
    if index is not None or episode is None or frame is None:
        raise UsageError("Say which frame of the release: give --episode and --frame, or --index alone.")
    by_id = next((candidate for candidate in plan.episodes.where(id=episode) if split in (None, candidate.split)), None)
    if not (
        match := by_id or next((candidate for candidate in split_episodes if str(candidate.index) == episode), None)
    ):
        raise EgodataError(
            f"There is no episode {episode!r} in {where}. It has {counted(len(split_episodes), 'episode')}, from 0: "
            f"{some_of(episode.id for episode in split_episodes) or 'none'}."
        )
    if not 0 <= frame < match.frames:
        raise EgodataError(f"{match.id} has no frame {frame}. Give one from 0 to {match.frames - 1}.")
    return match, frame


def trace_frame(
    lake: Lake,
    programs: Programs,
    name: ReleaseName,
    split: Split | None,
    episode: str | None,
    frame: int | None,
    index: int | None,
) -> FrameTrace:
    """Trace a frame of a release, selected by `episode` and `frame`, or by `index`."""
    release = versions.load(lake, name)
    plan = release.record.result.plan
    released, frame = locate(plan, split, episode, frame, index)
    pinned = plan.pinned[released.capture]
    step = _GridStep(lake, pinned, released.first_step + frame)
    sources = [step.source(stream) for stream in step.state.streams]
    cameras = set(step.cameras.values())
    return FrameTrace(
        release=str(name),
        state=release.state_if_rights_lost if name in recall.affected(lake, programs) else release.state,
        digest=plan.digest,
        split=released.split,
        episode=released.id,
        episode_index=released.index,
        frame=frame,
        index=sum(earlier.frames for earlier in plan.by_split()[released.split][: released.index]) + frame,
        capture=pinned.id,
        step=step.number,
        time_ns=step.row[views.MOMENT],
        upload=lake.store.url(step.state.records["revision"]),
        verdict=lake.store.url(pinned.state),
        amendments=step.state.amendments,
        made_from=step.state.manifest.provenance.sources if step.state.manifest.provenance else (),
        cameras=tuple(source for source in sources if source.stream in cameras),
        streams=tuple(source for source in sources if source.stream not in cameras),
        steps=(
            *sorted(step.transformations(), key=_pipeline_order),
            *(
                Transformation(of=str(name), method=f"export_{export}", version=v, record=lake.store.url(name.record))
                for export, v in plan.formats.items()
            ),
        ),
    )


def _pipeline_order(step: Transformation) -> int:
    return next((n for n, word in enumerate(_ORDER) if word in step.method), _ORDER.index("sync"))


@dataclass(frozen=True)
class _GridStep:
    """One step of a capture's time grid, as a release pinned it."""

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
        """Return the name of the stream behind each camera key."""
        settings: Any = self._view.settings
        return dict(settings["cameras"])

    def transformations(self) -> Iterator[Transformation]:
        names_by_location = {
            location: name for name, location in self.state.records.items() if name not in ("revision", "prints")
        }
        for name, location in (
            (name, location) for name, location in self.state.records.items() if name.startswith("file:")
        ):
            names_by_location |= {
                chapter.location: f"file:{path}"
                for path, chapter in self._chapters(self.lake.pinned(location, Reading), name)
            }
        for check in self.state.checks:  # clock fits are listed only as evidence of the sync checks
            evidence = (
                location
                for location in check.evidence
                if location.endswith("/record.json") and location not in names_by_location
            )
            names_by_location |= dict.fromkeys(evidence if check.family == "sync" else (), check.stream or check.name)
        for location, name in names_by_location.items():
            record: dict[str, JsonValue] = json.loads(self.lake.store.read(location) or b"{}")
            fields = {key: record.get(key) for key in ("method", "version")}
            if not record:
                raise EgodataError(f"{self.lake.store.url(location)} is missing. Restore it from a backup.")
            yield Transformation.model_validate(
                fields | {"of": name.removeprefix("file:"), "record": self.lake.store.url(location)}
            )

    def _chapters(self, reading: Derived[Reading], name: str) -> list[tuple[str, Derived[Reading]]]:
        if reading.method != "chapters":
            return [(name.removeprefix("file:"), reading)]
        folder = f"working/{self.pinned.id}/read_{video.READER.name}"
        numbered = sorted(
            (int(entry.partition(" ")[0]), entry.partition(" ")[2], key) for entry, key in reading.inputs.items()
        )
        return [(path, self.lake.pinned(f"{folder}/{key[:32]}/record.json", Reading)) for _, path, key in numbered]

    def source(self, summary: StreamSummary) -> StreamSample:
        view, name = self._view.result, summary.name
        features = {key: feature for key, feature in view.features.items() if feature.stream == name}
        keys = [*(key for key, stream_name in self.cameras.items() if stream_name == name), *features]
        reading = self.lake.pinned(self.state.records[f"file:{summary.file}"], Reading)
        # A feature may use another row than its stream's latest, and the feature is what is exported.
        column = next((key for key in keys if f"row.{key}" in self.row), name)
        row, path = self.row.get(f"row.{column}", -1), summary.file
        fields: dict[str, Any] = {"stream": name, "exported_as": keys, "rows_in_step": self._rows_in_step(name)}
        fields["part"] = self._revision.part and self._revision.part.name
        notes = [
            f"{key} is {feature.sampling.replace('_', ' ')}: neighbouring rows contribute to it too."
            for key, feature in features.items()
            if feature.sampling != "latest"
        ]
        if row < 0:
            return StreamSample(
                **fields,
                originals=self._originals(path, None),
                notes=("No feature uses a row of this stream at this step.",),
            )
        for path, chapter in self._chapters(reading, summary.file):  # noqa: B007
            if (stream := _stream_in(chapter.result, name)) and row < stream.samples:
                break
            row -= stream.samples if stream else 0
        assert stream
        table = pl.scan_parquet(self.lake.payload(chapter, stream.table), glob=False)
        sample = table.slice(row, 1).collect().row(0, named=True)
        fields |= {key: sample[key] for key in ("line", "tick", "pts") if isinstance(sample.get(key), int)}
        fields |= {"row": row, "own_time_ns": sample.get("time_ns"), "time_ns": self.row[f"time_ns.{column}"]}
        is_a_video = chapter.method == f"read_{video.READER.name}" and stream.label == OWN_LABEL
        if is_a_video:
            fields["packet"] = packet_of(self._local(path), sample["pts"])
        is_a_picture = chapter.method == f"read_{image_sequences.READER.name}"
        if stream.picture and not is_a_picture and not fields.get("packet"):
            notes.append("This format has no byte range for a single frame.")
        originals = self._originals(path, row if is_a_picture else None)
        return StreamSample(**fields, originals=originals, valid=self.row[f"valid.{column}"], notes=tuple(notes))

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
    """Find the stream called `name`, which is a label, `FILE.LABEL` if labels clash, or the file's own name."""
    by_label = {stream.label: stream for stream in reading.streams}
    prefixed = (stream for label, stream in by_label.items() if name.endswith(f".{label}"))
    return by_label.get(name) or next(prefixed, None) or by_label.get(OWN_LABEL)
