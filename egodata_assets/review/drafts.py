"""Makes labels of a file's drafts, and works out which of them are new to a capture."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import chain
from typing import Any

from pydantic import ValidationError

from egodata_assets.capture.annotations.history import LabelHistory
from egodata_assets.capture.annotations.stage import annotations_of
from egodata_assets.capture.timelines.sampling import FORCE_KINDS
from egodata_assets.core.documents import explain
from egodata_assets.core.errors import nearest, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Origin, digest_of, is_name
from egodata_assets.core.records.guidelines import Guideline
from egodata_assets.core.records.labels import (
    ATTEMPT,
    IN_SPACE,
    KINDS,
    MIGRATION,
    MOMENTS,
    REVIEW,
    Label,
    Layer,
    Method,
    Role,
)
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.state import CaptureState
from egodata_assets.review.targets import Target
from egodata_assets.sources.labels.base import Draft, RowError, whole

_HOW_IT_CAME = {"id", "method", "guideline", "doubt", "footage", "supersedes"}
_ESSENCE = {"layer", "kind", "text", "start_ns", "end_ns", "shapes", "hand", "objects", "stream", "attributes"}


@dataclass(frozen=True)
class Options:
    """For the labels that do not say it themselves."""

    annotator: str | None = None
    layer: str | None = None
    role: str | None = None
    hindsight: bool | None = None
    spatial_frame: str | None = None
    guideline: int | None = None
    fps: Fraction | None = None
    replace: bool = False


def _said(label: Label, *, by_whom: bool = True) -> str:
    return digest_of(label.model_dump(exclude=_HOW_IT_CAME | (set() if by_whom else {"annotator"})))


def _essence(label: Label) -> str:
    return digest_of(label.model_dump(include=_ESSENCE))


@dataclass
class Merger:
    lake: Lake
    state: CaptureState
    history: LabelHistory
    guidelines: Sequence[Guideline]
    format: str
    options: Options
    added: dict[str, Label] = field(default_factory=dict)
    kept: set[str] = field(default_factory=set)  # labels in force that the file has too

    @cached_property
    def _known(self) -> dict[str, Label]:
        """With the estimates, which are in no batch."""
        return {each.label.id: each.label for each in annotations_of(self.lake, self.state).labels} | self.history.every

    @cached_property
    def _by_content(self) -> dict[tuple[str, bool], list[Label]]:
        found: dict[tuple[str, bool], list[Label]] = {}
        for label in self.history.every.values():
            for by_whom in (True, False):
                found.setdefault((_said(label, by_whom=by_whom), by_whom), []).append(label)
        return found

    @cached_property
    def _by_essence(self) -> dict[str, list[Label]]:
        found: dict[str, list[Label]] = {}
        for label in self.history.every.values():
            found.setdefault(_essence(label), []).append(label)
        return found

    def heirs(self, label_id: str) -> list[Label]:
        """It, or what a migration or a reviewer has made of it."""
        heirs = self.history.heirs.get(label_id, ())
        return [each for each in heirs if label_id in (each.id, self.history.before(each, MIGRATION, REVIEW).id)]

    def take(self, draft: Draft, target: Target, earlier: str | None, *, insists: bool) -> Label | None:
        """Gives the label if it is new. `earlier` is what its tool last sent under this key.

        A label that was superseded or retracted stays so, unless the file `insists`.
        """
        sent = self._known.get((draft.key or "").partition("#")[0])
        is_as_sent = sent and target.video and target.video.shown.get(sent.id) == draft.fingerprint
        is_confirmed = sent and sent.origin is Origin.ESTIMATE and "model" not in draft.fields
        if sent and is_as_sent and not is_confirmed:
            return None
        label = self._label(draft, target, sent)
        by_whom = label.annotator is not None
        same = self._by_content.get((_said(label, by_whom=by_whom), by_whom), [])
        heirs = [heir for each in same for heir in self.heirs(each.id)]
        self.kept |= {each.id for each in heirs}
        if heirs or (same and not insists) or (sent and _said(sent) == _said(label) and not same):
            return None
        self._check(label, target)
        label = label.model_copy(update={"supersedes": self._replaced(label, sent, earlier, same)}).named()
        if label.id in self.history.every or label.id in self.added:
            return None
        self.added[label.id] = label
        return label

    def _replaced(self, label: Label, sent: Label | None, earlier: str | None, same: Sequence[Label]) -> str | None:
        if label.supersedes and label.supersedes not in self._known:
            raise RowError(f"it supersedes {label.supersedes!r}, which {self.state.id} does not have. Correct that id")
        alike = (e.id for e in self._by_essence.get(_essence(label), ()) if e.annotator in (None, label.annotator))
        for before in filter(None, (label.supersedes, earlier, sent.id if sent else None, *alike)):
            own = (each for each in self.history.heirs.get(before, ()) if each.annotator == label.annotator)
            if heir := next(chain(self.heirs(before), own), None):
                return heir.id
        return label.supersedes or (same[-1].id if same else sent.id if sent else None)

    def _label(self, draft: Draft, target: Target, sent: Label | None) -> Label:
        options, fields = self.options, {key: value for key, value in draft.fields.items() if value is not None}
        start_ns, end_ns = self._interval(draft, target, sent)
        model, version = fields.pop("model", None), fields.pop("guideline", None)
        fields |= {"annotator": options.annotator} if options.annotator and "annotator" not in fields else {}
        if sent:
            fields = self._as_an_edit(sent, fields, is_from_a_tool=draft.fingerprint is not None)
        else:
            self._add_defaults(fields, start_ns == end_ns, model)
        version = options.guideline or (version and whole(version, "guideline", 1))
        fields |= {
            "start_ns": start_ns,
            "end_ns": end_ns,
            "method": Method(name=self.format, model=model),
            "guideline": version or (target.video.guideline if target.video else len(self.guidelines) or None),
            "footage": target.video.footage if target.video else self.state.footage,
        }
        try:
            if draft.outlines:
                fields["shapes"] = [target.shape(each, fields["kind"], draft.size) for each in draft.outlines]
                fields |= {} if fields["kind"] in IN_SPACE else {"stream": fields.get("stream") or target.stream}
            label = Label.model_validate(fields)
            if label.lacks_a_frame and options.spatial_frame:
                label = Label.model_validate(fields | {"frame": options.spatial_frame})
        except ValidationError as error:
            raise RowError(explain(Label, error.errors()[0])) from None
        return label

    def _interval(self, draft: Draft, target: Target, sent: Label | None) -> tuple[int, int]:
        named = f"{self.state.public_id}.{draft.fields.get('episode')}"
        if draft.start is None and (episode := next((e for e in self.state.episodes if e.id == named), None)):
            return episode.bounds.start_ns, episode.bounds.end_ns
        start_ns, end_ns = target.interval(draft.start, draft.end)
        if not sent:
            return start_ns, end_ns
        # An end that only a tool's frames or a spreadsheet's rounding moved has not moved.
        grid, spans = target.video.grid if target.video else None, ((start_ns, sent.start_ns), (end_ns, sent.end_ns))
        start_ns, end_ns = (
            old
            if (grid.first_step_from(new) == grid.first_step_from(old) if grid else abs(new - old) <= 500_000)
            else new
            for new, old in spans
        )
        is_one_frame = grid and grid.first_step_from(end_ns) - grid.first_step_from(start_ns) == 1
        return start_ns, start_ns if is_one_frame and sent.start_ns == sent.end_ns else end_ns

    def _as_an_edit(self, sent: Label, fields: dict[str, Any], *, is_from_a_tool: bool) -> dict[str, Any]:
        """What the file could not carry stays as it was."""
        base = sent.model_dump(exclude=_HOW_IT_CAME)
        if not is_from_a_tool:
            return base | fields | {"attributes": sent.attributes | fields.get("attributes", {})}
        base |= {"origin": fields.get("origin", Origin.HUMAN_LABEL), "annotator": fields.get("annotator")}
        base["confidence"], shown = None, fields["text"]
        if sent.kind == ATTEMPT and shown in (ATTEMPT, *Outcome):
            return base | {"outcome": None if shown == ATTEMPT else shown}
        if sent.layer is Layer.EVENT and shown != sent.kind:
            base["kind"] = shown if shown in MOMENTS else "event"
        return base | ({} if shown == sent.kind else {"text": shown})

    def _add_defaults(self, fields: dict[str, Any], is_moment: bool, model: str | None) -> None:
        options, text, kind = self.options, fields.setdefault("text", ""), fields.get("kind")
        ontology = self.guidelines[-1].ontology if self.guidelines else {}
        layers = [layer for layer in Layer if (kind in KINDS[layer] if kind else text in ontology.get(layer, ()))]
        layers = [layer for layer in layers if kind or layer not in (Layer.GEOMETRY, Layer.CONTROL)]
        usual = Layer.EVENT if is_moment else Layer.SUBTASK
        if options.layer and kind == "narration":  # a subtitle file has no layer of its own
            del fields["layer"]
            fields |= {} if kind in KINDS[Layer(options.layer)] else {"kind": KINDS[Layer(options.layer)][0]}
        layer = fields.setdefault("layer", options.layer or (usual if usual in layers or not layers else layers[0]))
        if layer not in KINDS:
            raise RowError(f"`layer` is {layer!r}, and must be one of: {', '.join(Layer)}")
        word = "_".join(text.lower().split())
        fields.setdefault("kind", word if layer == Layer.EVENT and word in MOMENTS else KINDS[layer][0])
        if fields["kind"] == ATTEMPT and word in (ATTEMPT, *Outcome):
            fields |= {"text": ""} | ({} if word == ATTEMPT else {"outcome": fields.get("outcome", word)})
        if options.hindsight or fields["kind"] in ("summary", *MOMENTS):
            fields.setdefault("hindsight", True)
        is_instruction = fields["kind"] in ("instruction", ATTEMPT) and fields["text"] and not fields.get("hindsight")
        fields.setdefault("role", options.role or (Role.INPUT if is_instruction else Role.TARGET))
        if model:
            fields.setdefault("origin", Origin.ESTIMATE)

    def _check(self, label: Label, target: Target) -> None:
        if not label.text and label.kind in (
            "instruction",
            "subtask",
            "event",
            "narration",
            "transcription",
            "summary",
        ):
            raise RowError("it has no text. Say what happens")
        if label.episode and not is_name(label.episode):
            raise RowError(f"`episode` is {label.episode!r}. Use letters, digits, `-`, `_` and `.`")
        if label.kind == ATTEMPT and label.end_ns > target.span_ns[1] + 1e9 / target.grid.rate_hz:
            raise RowError(f"it ends after the take's {target.span_ns[1] / 1e9:.3f} s. Correct its end")
        if label.guideline and label.guideline > len(self.guidelines):
            raise RowError(f"the program `{self.state.program}` has no guideline version {label.guideline}")
        guideline = self.guidelines[label.guideline - 1] if label.guideline else None
        if guideline and label.is_term and guideline.lacks(label.layer, label.text):
            terms = {term.lower(): term for term in guideline.ontology[label.layer]}
            hint = f"The nearest is “{terms[meant]}”." if (meant := nearest(label.text, terms)) else ""
            raise RowError(
                f"“{label.text[:80]}” is no {label.layer} in version {guideline.version} of the ontology. {hint} "
                "For labels made under an earlier one, give --guideline"
            )
        signals = target.run.take.signals
        if label.stream and label.stream not in signals:
            raise RowError(f"{self.state.id} has no stream {label.stream!r}. It has {some_of(signals, 10)}")
        if label.layer is Layer.CONTROL and label.stream:
            signal = signals[label.stream]
            if label.kind == "force" and signal.kind not in (*FORCE_KINDS, "tactile"):
                raise RowError(f"{signal.name} measures no force. Label an inferred one as an event of kind `contact`")
            if label.origin is Origin.MEASURED and signal.origin is not Origin.MEASURED:
                raise RowError(f"{signal.name} has the origin `{signal.origin}`, so a link to it cannot be `measured`")
