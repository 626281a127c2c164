"""Works out what a file adds to one capture's labels, what it supersedes, and what it takes back."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from egodata_assets.capture.annotations.history import LabelHistory
from egodata_assets.core.errors import counted
from egodata_assets.core.records.base import Origin, digest_of
from egodata_assets.core.records.labels import ATTEMPT, MIGRATION, REVIEW, Entry, Label, Source
from egodata_assets.labels.drafts import HOW_IT_CAME, LabelBuilder
from egodata_assets.labels.targets import Target
from egodata_assets.sources.labels.base import Draft, LabelFile, RowError, Work

_MATCHED_FIELDS = {"layer", "kind", "text", "start_ns", "end_ns", "shapes", "hand", "objects", "stream", "attributes"}
_REPLACES = "it replaces a reviewer's correction"


@dataclass
class Change:
    """What one annotation in a tool, or else one file, adds and retracts."""

    name: str
    last: Source | None  # as it was last imported
    work: Work | None
    labels: list[Label] = field(default_factory=list)
    entries: dict[str, Entry] = field(default_factory=dict)
    retracts: list[str] = field(default_factory=list)

    @property
    def is_outdated(self) -> bool:
        """Return whether a later save of the same annotation has already been imported."""
        return bool(self.work and self.work.saved and self.last and self.work.saved < (self.last.saved or ""))


def _content_digest(label: Label, *, by_whom: bool = True) -> str:
    return digest_of(label.model_dump(exclude=HOW_IT_CAME | (set() if by_whom else {"annotator"})))


def _match_digest(label: Label) -> str:
    return digest_of(label.model_dump(include=_MATCHED_FIELDS))


@dataclass
class Merger:
    """What compares one file's drafts with the labels that a capture already has."""

    file: LabelFile
    builder: LabelBuilder
    history: LabelHistory
    in_force: Sequence[Label]  # with the estimates, which are in no batch
    target_of: Callable[[str | None], Target]
    added: dict[str, Label] = field(default_factory=dict)
    kept: set[str] = field(default_factory=set)  # labels in force that the file has too
    known: int = 0  # drafts that add nothing

    @cached_property
    def _by_id(self) -> dict[str, Label]:
        return {label.id: label for label in self.in_force} | self.history.every

    @cached_property
    def _by_match_digest(self) -> dict[str, list[Label]]:
        labels: dict[str, list[Label]] = {}
        for label in self.history.every.values():
            labels.setdefault(_match_digest(label), []).append(label)
        return labels

    def _successors(self, label_id: str | None) -> list[Label]:
        """Return the label, or what a migration or a reviewer has made of it."""
        heirs = self.history.heirs.get(label_id or "", ())
        return [heir for heir in heirs if label_id in (heir.id, self.history.before(heir, MIGRATION, REVIEW).id)]

    def changes(self, name: str, drafts: Sequence[Draft], works: Iterable[Work]) -> list[Change]:
        """Return the changes that the file called `name` makes. A bad draft is noted as a fault of the file."""
        options, work_by_name = self.builder.options, {annotation.name: annotation for annotation in works}
        sources = {batch.source.name: batch.source for batch in self.history.batches if batch.source}
        changes = {}
        for work in dict.fromkeys([*work_by_name, *(draft.work for draft in drafts)]):
            source_name = " by ".join(filter(None, [work or name, options.annotator]))
            changes[work] = Change(source_name, sources.get(source_name), work_by_name.get(work or ""))
            changes[work].entries |= sources[source_name].entries if source_name in sources else {}
        keys = Counter[str | None](draft.key for draft in drafts if not draft.fingerprint and draft.key in self._by_id)
        # What came back as it was sent goes last, to see whether another annotator changed it.
        for draft in sorted(drafts, key=self._is_as_sent):
            with self.file.row(draft.place):
                if keys[draft.key] > 1:
                    raise RowError(f"the id {draft.key} is on {keys[draft.key]} rows. Clear it on those that are new")
                self.known += changes[draft.work].is_outdated or not self._take(draft, changes[draft.work])
        for work, change in changes.items():
            if change.work:  # it was read whole, so what it lacks was deleted
                self._retract_deleted(change, {draft.key for draft in drafts if draft.work == work})
            elif not work:
                self._retract_missing(change, {draft.fields.get("annotator") or options.annotator for draft in drafts})
        if outdated := sum(change.is_outdated for change in changes.values()):
            self.file.remarks.append(
                f"{self.file.name}: passed over {counted(outdated, 'annotation')} saved again since."
            )
        return [change for change in changes.values() if not change.is_outdated]

    def _sent(self, draft: Draft) -> Label | None:
        if draft.start is None and (episode := self.builder.episode(draft)):
            bounds = (episode.bounds.start_ns, episode.bounds.end_ns)
            drawn = (
                attempt
                for attempt in self.history.live
                if attempt.kind == ATTEMPT and (attempt.start_ns, attempt.end_ns) == bounds
            )
            if draft.fields.get("layer") == "episode" and (label := next(drawn, None)):
                return label
        return self._by_id.get((draft.key or "").partition("#")[0])

    def _is_as_sent(self, draft: Draft) -> bool:
        if not draft.fingerprint or not (sent := self._sent(draft)):
            return False
        try:
            video = self.target_of(draft.video).video
        except RowError:
            return False
        return video is not None and video.shown.get(sent.id) == draft.fingerprint

    def _take(self, draft: Draft, change: Change) -> bool:
        """Return whether a draft adds a label. A superseded or retracted one returns only if its source changed."""
        target, sent, options = self.target_of(draft.video), self._sent(draft), self.builder.options
        mark = draft.fingerprint and digest_of(draft.fingerprint, repr(options))[:16]
        key = draft.key if draft.work or not draft.key else f"{draft.key} by {draft.fields.get('annotator')}"
        entry = change.last.entries.get(key or "") if change.last else None
        earlier = entry.label if entry else None
        if entry and earlier and draft.work and entry.fingerprint == mark and not options.replace:
            return False
        if sent and not earlier and self._is_as_sent(draft) and not self._is_a_judgement(draft, sent):
            change.entries[key or ""] = Entry(label=None, fingerprint=mark)
            return False
        label = self.builder.label(draft, target, sent, {})
        alike = self._by_match_digest.get(_match_digest(label), [])
        theirs = [
            match for match in alike if None in (match.annotator, label.annotator) or match.annotator == label.annotator
        ]
        # A file that says less than before does not unsay it: above all, that its writer knew the outcome.
        if known := {
            key: value for match in theirs for key in ("hindsight", "frame") if (value := getattr(match, key))
        }:
            label = self.builder.label(draft, target, sent, {} if options.spatial_frame and "frame" in known else known)
        by_whom = label.annotator is not None
        same = [
            match
            for match in theirs
            if _content_digest(match, by_whom=by_whom) == _content_digest(label, by_whom=by_whom)
        ]
        heirs = [heir for match in same for heir in self._successors(match.id)]
        self.kept |= {heir.id for heir in heirs}
        insists = options.replace or bool(draft.work and change.last)
        is_new = not (
            heirs or (same and not insists) or (sent and not same and _content_digest(sent) == _content_digest(label))
        )
        if is_new:
            self.builder.check(label, target)
            replaced = self._replaced(draft, label, sent, earlier, theirs)
            was_seen = replaced in (label.supersedes, sent and sent.id)
            doubt = _REPLACES if self._is_corrected(replaced) and not was_seen else None
            label = label.model_copy(update={"supersedes": replaced, "doubt": doubt or label.doubt}).named()
            is_new = label.id not in self.history.every and label.id not in self.added
        if is_new:
            self._refuse_repeated_episode(label)
            self.added[label.id] = label
            change.labels.append(label)
        if key:
            change.entries[key] = Entry(label=same[-1].id if same and not is_new else label.id, fingerprint=mark)
        return is_new

    def _is_corrected(self, label_id: str | None) -> bool:
        """Whether a reviewer made it, or it still waits for one because an import replaced such a label."""
        label = self.history.every.get(label_id or "")
        return bool(label and (self.history.before(label, MIGRATION).method.name == REVIEW or label.doubt == _REPLACES))

    def _is_a_judgement(self, draft: Draft, sent: Label) -> bool:
        """Leaving a label alone counts if it was an estimate, or if another annotator changed it in the same tool."""
        edits = chain(
            self.history.heirs.get(sent.id, ()), (edit for edit in self.added.values() if edit.supersedes == sent.id)
        )
        is_contested = any(edit.id != sent.id and edit.method.name == self.file.format for edit in edits)
        return "model" not in draft.fields and (sent.origin is Origin.ESTIMATE or is_contested)

    def _replaced(
        self, draft: Draft, label: Label, sent: Label | None, earlier: str | None, alike: Sequence[Label]
    ) -> str | None:
        if label.supersedes and label.supersedes not in self._by_id:
            raise RowError(f"it supersedes {label.supersedes!r}, which its capture does not have. Correct that id")

        def own(label_id: str | None) -> Iterable[Label]:
            return (
                successor
                for successor in self.history.heirs.get(label_id or "", ())
                if successor.annotator in (None, label.annotator)
            )

        def is_like(other: Label) -> bool:
            """A row's number is in many files."""
            return other.text == label.text or (other.start_ns <= label.end_ns and label.start_ns <= other.end_ns)

        edited = label.supersedes or (sent.id if sent else None)
        candidates = chain(
            (previous for previous in own(earlier) if draft.work or is_like(previous)),
            self._successors(edited),
            own(edited),
            (
                heir
                for match in alike
                if match.annotator in (None, label.annotator)
                for heir in self._successors(match.id)
            ),
            (
                attempt
                for attempt in self.history.live
                if label.kind == ATTEMPT and label.episode and _name(attempt) == _name(label)
            ),
        )
        return next(
            (candidate.id for candidate in candidates),
            earlier if draft.work and earlier else edited or (alike[-1].id if alike else None),
        )

    def _refuse_repeated_episode(self, label: Label) -> None:
        if (
            label.episode
            and label.kind == ATTEMPT
            and any(_name(added) == _name(label) for added in self.added.values())
        ):
            raise RowError(f"an earlier row is the episode {label.episode!r} too. Give each its own name")

    def _unmatched(self, label_ids: Iterable[str | None]) -> list[Label]:
        spared = self.kept | {label.supersedes for label in self.added.values()}
        unmatched = {
            label.id: label for label_id in label_ids for label in self._successors(label_id) if label.id not in spared
        }
        if corrected := [label_id for label_id in unmatched if self._is_corrected(label_id)]:
            self.file.remarks.append(
                f"{self.file.name} no longer has {counted(len(corrected), 'label')} that a reviewer corrected. To take "
                f"that back too, run `egodata labels retract {self.builder.state.id} {' '.join(corrected)} --why TEXT`."
            )
        return [label for label in unmatched.values() if label.id not in corrected]

    def _retract_deleted(self, change: Change, keys: set[str | None]) -> None:
        gone = [change.entries.pop(key) for key in list(change.entries) if key not in keys]
        change.retracts = [label.id for label in self._unmatched(entry.label for entry in gone)]

    def _retract_missing(self, change: Change, annotators: set[str | None]) -> None:
        batches = (batch for batch in self.history.batches if batch.source and batch.source.name == change.name)
        rest = self._unmatched(label.id for batch in batches for label in batch.labels if label.annotator in annotators)
        if self.builder.options.replace and not self.file.faults:
            change.retracts = [missing.id for missing in rest]
        elif rest and (change.labels or self.builder.options.replace):
            self.file.remarks.append(
                f"{self.file.name}: {counted(len(rest), 'label')} of an earlier file by this name stay in force in "
                f"{self.builder.state.id}. Import it with --replace, and no bad row, to retract them."
            )


def _name(label: Label) -> tuple[str, str | None, str | None]:
    return label.kind, label.episode, label.annotator
