"""Takes a label file into the captures that it is about. A bad row is named, and the others go in."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from functools import cache
from itertools import chain
from operator import add

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.builder import annotations_of
from egodata_assets.capture.annotations.history import LabelHistory, guidelines_of
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import digest_of, now
from egodata_assets.core.records.labels import LabelBatch, Source
from egodata_assets.core.records.state import CaptureState
from egodata_assets.labels.drafts import LabelBuilder, Options
from egodata_assets.labels.merging import Change, Merger
from egodata_assets.labels.targets import Directory, Target, ambiguous
from egodata_assets.pipeline import handoff, staleness
from egodata_assets.pipeline.run import CaptureRun
from egodata_assets.sources.labels import archives, label_studio, read_labels
from egodata_assets.sources.labels.base import Draft, LabelFile, RowError, Work

_ASPECT_TOLERANCE = 0.02


@dataclass
class Tally:
    """How many of one capture's labels an import added, already had, superseded and retracted."""

    added: int = 0
    known: int = 0
    superseded: int = 0
    retracted: int = 0


@dataclass
class Imported:
    """The result of importing one file."""

    file: LabelFile
    captures: dict[str, Tally] = field(default_factory=dict)
    waits: list[str] = field(default_factory=list)  # faults that a later upload, run or grant could mend

    @property
    def faults(self) -> list[str]:
        """Return everything that kept a label out, first what a later upload, run or grant could fix."""
        return [*self.waits, *self.file.faults]


@dataclass(frozen=True)
class Importer:
    """What imports label files into a lake, in one person's name."""

    lake: Lake
    programs: Programs
    by: str
    options: Options = field(default_factory=Options)
    process: Callable[[Sequence[str]], None] | None = None  # brings captures up to date; without it they wait

    def take(
        self, name: str, data: bytes, capture: str | None = None, hints: Sequence[str] = (), inbox: str | None = None
    ) -> Imported:
        """Import a file. `hints` are names, such as the file's own, for the capture of rows that name none."""
        result = Imported(read_labels(name, data, self.options.fps))
        backlog = staleness.backlog(self.lake, self.programs)
        directory, files = Directory(backlog.table, backlog.stale), result.file.members or {"": result.file}
        hints_of = {path: [*archives.names_in(path), *hints] for path in files}
        by_file = {}
        for path, file in files.items():
            named_by_path = _first_named(directory, archives.names_in(path)) if len(files) > 1 else set()
            fallback = named_by_path or ({capture} if capture else _first_named(directory, hints_of[path]))
            by_file[path] = self._by_capture(result, file, directory, capture, fallback)
        if capture and not any(by_file.values()) and not result.faults and result.file.drafts:
            result.file.faults.append(f"{name}: none of its labels is about {capture}. Check --capture.")
        if self.process and (stale := sorted({*chain(*by_file.values())} & {*backlog.stale})):
            self.process(stale)
            backlog = staleness.backlog(self.lake, self.programs)
        digest, is_only = digest_of(hashlib.sha256(data).hexdigest(), repr(self.options)), len(files) == 1
        for path, file in files.items():
            # A ZIP's only file goes by the ZIP's name, however deep it lies.
            source = Source(name=name if is_only else file.name, digest=digest, inbox=inbox)
            for capture_id, parts in by_file[path].items():
                try:
                    state = handoff.open_to_labels(
                        self.lake, self.programs, backlog, capture_id, waits=not self.process
                    )
                except handoff.RefusedError as error:
                    result.waits.append(f"{file.name}: {capture_id} cannot be labelled: {error}")
                    continue
                tally = self._merge(file, parts, state, source, hints_of[path], is_only)
                result.captures[capture_id] = Tally(
                    *map(add, astuple(tally), astuple(result.captures.get(capture_id, Tally())))
                )
        return result

    def _by_capture(
        self, result: Imported, file: LabelFile, directory: Directory, chosen: str | None, fallback: set[str]
    ) -> dict[str, list[Draft | Work]]:
        """`fallback` has the capture of labels that name none, if one is known."""
        parts: list[Draft | Work] = [*file.drafts, *file.works]
        captures_of = {name: directory.captures(name) for name in {part.video for part in parts} if name}
        # The one video of a tool's export may have any name. A row's own `capture` means what it says.
        videos = {*(draft.video for draft in result.file.drafts), *(work.video for work in result.file.works)} - {None}
        is_only_video = len(videos) == 1 and not file.on_master_clock
        by_capture: dict[str, list[Draft | Work]] = {}
        elsewhere, unknown = list[str](), list[Draft]()
        for draft in parts:
            captures = (captures_of[draft.video] or (fallback if is_only_video else set())) if draft.video else fallback
            if chosen in captures or (len(captures) == 1 and not chosen):
                by_capture.setdefault(chosen or next(iter(captures)), []).append(draft)
            elif isinstance(draft, Work):
                continue  # its drafts say why
            elif chosen and captures:
                elsewhere += captures
            elif captures:
                file.faults.append(f"{file.name}, {draft.place}: {ambiguous(draft.video or '', captures)}.")
            else:
                unknown.append(draft)
        if elsewhere:
            message = (
                f"{file.name}: passed over {counted(len(elsewhere), 'label')} of {some_of(sorted(set(elsewhere)))}"
            )
            (file.remarks if by_capture or len(result.file.members) > 1 else file.faults).append(
                f"{message}, as --capture is {chosen}."
            )
        nameless, absent = [draft for draft in unknown if not draft.video], [draft for draft in unknown if draft.video]
        if nameless:
            result.waits.append(
                f"{file.name}, {some_of((draft.place for draft in nameless), 3)}: nothing says which capture this is "
                "about. Give --capture ID, or name the file after the capture."
            )
        if absent:
            names = some_of(dict.fromkeys(repr(draft.video) for draft in absent))
            message = f"the lake has no capture {names}. Ingest it, or give its id."
            result.waits.append(f"{file.name}, {some_of((draft.place for draft in absent), 3)}: {message}")
            if file.is_corpus and by_capture and self.process:
                file.remarks.append(result.waits.pop())
        return by_capture

    def _merge(
        self,
        file: LabelFile,
        parts: Sequence[Draft | Work],
        state: CaptureState,
        source: Source,
        hints: Sequence[str],
        is_only: bool,
    ) -> Tally:
        """The files of one ZIP share its digest, so only for an only file does that show an earlier import."""
        history, drafts = LabelHistory.of(self.lake, state.id), [part for part in parts if isinstance(part, Draft)]
        seen = (batch.source for batch in history.batches if batch.source and batch.source.digest == source.digest)
        if is_only and any(earlier.is_whole for earlier in seen) and not self.options.replace:
            return Tally(known=len(drafts))
        run, faults = CaptureRun(self.lake, self.programs, state.id), len(file.faults)
        target_of = cache(lambda video: Target.of(run, video, hints, file.on_master_clock))
        named = {draft.fields["episode"] for draft in drafts if "episode" in draft.fields}
        builder = LabelBuilder(state, guidelines_of(self.lake, state.program), file.format, self.options, named)
        in_force = [current.label for current in annotations_of(self.lake, state).labels]
        merger = Merger(file, builder, history, in_force, target_of)
        changes = merger.changes(source.name, drafts, (part for part in parts if isinstance(part, Work)))
        for draft in drafts:
            with suppress(RowError):
                _remark_on_size(file, draft, target_of(draft.video))
        if vague := sum(label.lacks_a_frame for label in merger.added.values()):
            file.remarks.append(
                f"{file.name}: in {state.id}, no frame is named for the left, right or the like of "
                f"{counted(vague, 'label')}. Import it again with --spatial-frame operator, image or robot_base."
            )
        self._record(state.id, changes, source.model_copy(update={"is_whole": len(file.faults) == faults}))
        superseded = {label.supersedes for label in merger.added.values()} - {None}
        return Tally(len(merger.added), merger.known, len(superseded), sum(len(change.retracts) for change in changes))

    def _record(self, capture: str, changes: Sequence[Change], source: Source) -> None:
        """A tool's export is recorded even if it changes nothing, so that it cannot later undo a newer one."""
        changes = [
            change for change in changes if change.labels or change.retracts or (change.work and source.is_whole)
        ]
        with ledger.changing(self.lake, *[capture] * any(change.labels or change.retracts for change in changes)):
            for change in changes:
                saved, is_whole = change.work.saved if change.work else None, source.is_whole and change is changes[-1]
                about = {"name": change.name, "entries": change.entries, "saved": saved, "is_whole": is_whole}
                batch = LabelBatch(
                    labels=tuple(change.labels),
                    retracts=tuple(change.retracts),
                    source=source.model_copy(update=about),
                    by=self.by,
                    why="Imported.",
                    at=now(),
                )
                self.lake.append(ledger.labels(capture), batch)


def _first_named(directory: Directory, names: Sequence[str]) -> set[str]:
    return next((captures for captures in map(directory.captures, names) if len(captures) == 1), set())


def _remark_on_size(file: LabelFile, draft: Draft, target: Target) -> None:
    if not draft.outlines or not draft.size or file.format == label_studio.FORMAT.name:  # its sizes are percentages
        return
    (width, height), (own_width, own_height) = draft.size, target.size
    remark = (
        f"{file.name}: it was drawn on {width:g}×{height:g} pixels, and the picture of {target.run.id} is "
        f"{own_width}×{own_height}. Its shapes are stretched to fit: check that it is the right video."
    )
    if abs(width * own_height / (height * own_width) - 1) > _ASPECT_TOLERANCE and remark not in file.remarks:
        file.remarks.append(remark)
