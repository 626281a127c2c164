"""Takes a label file into the captures that it is about. A bad row is named, and the others go in."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from egodata_assets.capture import handoff, ledger, upkeep
from egodata_assets.capture.annotations.history import LabelHistory, guidelines_of
from egodata_assets.capture.pipeline import CaptureRun
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import now
from egodata_assets.core.records.labels import LabelBatch, Source
from egodata_assets.review.drafts import Merger, Options
from egodata_assets.review.targets import Directory, Target, ambiguous
from egodata_assets.sources.labels import read_labels
from egodata_assets.sources.labels.base import Draft, LabelFile

_ASPECT_TOLERANCE = 0.02


@dataclass
class Tally:
    added: int = 0
    known: int = 0
    superseded: int = 0
    retracted: int = 0


@dataclass
class Imported:
    file: LabelFile
    captures: dict[str, Tally] = field(default_factory=dict)
    waits: list[str] = field(default_factory=list)  # faults that a later upload, run or grant could mend

    @property
    def faults(self) -> list[str]:
        return [*self.waits, *self.file.faults]


@dataclass(frozen=True)
class Importer:
    lake: Lake
    programs: Programs
    by: str
    options: Options = field(default_factory=Options)
    process: Callable[[Sequence[str]], None] | None = None  # brings captures up to date; without it they wait

    def take(
        self, name: str, data: bytes, capture: str | None = None, hints: Sequence[str] = (), inbox: str | None = None
    ) -> Imported:
        """`hints` are names, such as the file's own, by which to find the capture of rows that name none."""
        result = Imported(read_labels(name, data, self.options.fps))
        backlog = upkeep.backlog(self.lake, self.programs)
        sorted_out = self._by_capture(result, Directory(backlog.table, backlog.stale), capture, hints)
        if self.process and (stale := [each for each in sorted_out if each in backlog.stale]):
            self.process(stale)
            backlog = upkeep.backlog(self.lake, self.programs)
        source = Source(name=hints[0] if hints else name, digest=hashlib.sha256(data).hexdigest(), inbox=inbox)
        for each, drafts in sorted_out.items():
            try:
                state = handoff.open_to_labels(self.lake, self.programs, backlog, each, waits=not self.process)
            except handoff.RefusedError as error:
                result.waits.append(f"{name}: {each} cannot be labelled: {error}")
                continue
            history, guidelines = LabelHistory.of(self.lake, each), guidelines_of(self.lake, state.program)
            merger = Merger(self.lake, state, history, guidelines, result.file.format, self.options)
            result.captures[each] = self._merge(result.file, drafts, merger, source, hints)
        return result

    def _by_capture(
        self, result: Imported, directory: Directory, chosen: str | None, hints: Sequence[str]
    ) -> dict[str, list[Draft]]:
        file = result.file
        found = {name: directory.captures(name) for name in {each.video for each in file.drafts} if name}
        hinted = next((own for own in map(directory.captures, hints) if len(own) == 1), set())
        fallback = {chosen} if chosen else hinted
        by_capture: dict[str, list[Draft]] = {}
        elsewhere, unknown = list[str](), list[Draft]()
        for draft in file.drafts:
            # The one video of a tool's export may have any name. A row's own `capture` means what it says.
            is_only_video = len(found) == 1 and not file.on_master_clock
            captures = (found[draft.video] or (fallback if is_only_video else set())) if draft.video else fallback
            if chosen and captures and chosen not in captures:
                elsewhere += captures
            elif chosen in captures or len(captures) == 1:
                by_capture.setdefault(chosen or next(iter(captures)), []).append(draft)
            elif captures:
                file.faults.append(f"{file.name}, {draft.place}: {ambiguous(draft.video or '', captures)}.")
            else:
                unknown.append(draft)
        if elsewhere:
            said = f"{file.name}: passed over {counted(len(elsewhere), 'label')} of {some_of(sorted(set(elsewhere)))}"
            (file.remarks if by_capture else file.faults).append(f"{said}, as --capture is {chosen}.")
        nameless, absent = [each for each in unknown if not each.video], [each for each in unknown if each.video]
        if nameless:
            result.waits.append(
                f"{file.name}, {some_of((each.place for each in nameless), 3)}: nothing says which capture this is "
                "about. Give --capture ID, or name the file after the capture."
            )
        if absent:
            names = some_of(dict.fromkeys(repr(each.video) for each in absent))
            said = f"the lake has no capture {names}. Ingest it, or give its id."
            result.waits.append(f"{file.name}, {some_of((each.place for each in absent), 3)}: {said}")
            if file.is_corpus and by_capture and self.process:
                file.remarks.append(result.waits.pop())
        return by_capture

    def _merge(
        self, file: LabelFile, drafts: Sequence[Draft], merger: Merger, source: Source, hints: Sequence[str]
    ) -> Tally:
        capture, history, tally = merger.state.id, merger.history, Tally()
        run = CaptureRun(self.lake, self.programs, capture)
        target_of = cache(lambda video: Target.of(run, video, hints, file.on_master_clock))
        is_new_file = all(not batch.source or batch.source.digest != source.digest for batch in history.batches)
        units: dict[str | None, list[Draft]] = {}
        for draft in drafts:
            units.setdefault(draft.annotation, []).append(draft)
        batches = []
        for annotation, own in units.items():
            name = annotation or " by ".join(filter(None, [source.name, self.options.annotator]))
            sent = [batch for batch in history.batches if batch.source and batch.source.name == name]
            earlier = {key: label for batch in sent if batch.source for label, key in batch.source.keys.items()}
            replaces, labels, keys = self.options.replace or bool(annotation and is_new_file), [], dict[str, str]()
            for draft in own:
                with file.row(draft.place):
                    target = target_of(draft.video)
                    if label := merger.take(draft, target, earlier.get(draft.key or ""), insists=replaces):
                        labels.append(label)
                        keys |= {label.id: draft.key} if draft.key else {}
                    tally.known += not label
                    _remark_on_size(file, draft, target)
            replaced = {label.supersedes for label in labels}
            theirs = (heir.id for batch in sent for label in batch.labels for heir in merger.heirs(label.id))
            dropped = [each for each in theirs if each not in merger.kept and each not in replaced]
            retracts = tuple(dict.fromkeys(dropped)) if replaces and not file.faults else ()
            if dropped and labels and not retracts:
                file.remarks.append(
                    f"{file.name}: {counted(len(dropped), 'label')} of an earlier file by this name stay in force in "
                    f"{capture}. Import it with --replace, and no bad row, to retract them."
                )
            if labels or retracts:
                about = source.model_copy(update={"name": name, "keys": keys})
                batches.append(
                    LabelBatch(
                        labels=tuple(labels), retracts=retracts, source=about, by=self.by, why="Imported.", at=now()
                    )
                )
            tally = replace(
                tally,
                added=tally.added + len(labels),
                superseded=tally.superseded + len(replaced - {None}),
                retracted=tally.retracted + len(retracts),
            )
        if vague := sum(label.lacks_a_frame for label in merger.added.values()):
            file.remarks.append(
                f"{file.name}: {counted(vague, 'label')} in {capture} say left, right or the like, and not whose. "
                "Import it again with --spatial-frame operator, image or robot_base."
            )
        if batches:
            with ledger.changing(self.lake, capture):
                for batch in batches:
                    self.lake.append(ledger.labels(capture), batch)
        return tally


def _remark_on_size(file: LabelFile, draft: Draft, target: Target) -> None:
    if not draft.outlines or not draft.size or draft.fingerprint:  # Label Studio's are percentages
        return
    (width, height), (own_width, own_height) = draft.size, target.size
    remark = (
        f"{file.name}: it was drawn on {width:g}×{height:g} pixels, and the picture of {target.run.id} is "
        f"{own_width}×{own_height}. Its shapes are stretched to fit: check that it is the right video."
    )
    if abs(width * own_height / (height * own_width) - 1) > _ASPECT_TOLERANCE and remark not in file.remarks:
        file.remarks.append(remark)
