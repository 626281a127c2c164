"""Makes a label of a file's draft, and checks it against its capture and its guideline."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError

from egodata_assets.capture.timeline.sampling import FORCE_KINDS
from egodata_assets.core.documents import explain
from egodata_assets.core.errors import nearest, some_of
from egodata_assets.core.records.base import Origin, is_name
from egodata_assets.core.records.guidelines import Guideline
from egodata_assets.core.records.labels import (
    ATTEMPT,
    IN_SPACE,
    KINDS,
    MOMENTS,
    SPOKEN,
    Label,
    Layer,
    Method,
    Role,
    Shape,
    Visibility,
    outcome_in,
)
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.core.records.time import HALF_MS_NS
from egodata_assets.labels.targets import Target
from egodata_assets.sources.labels.base import Draft, RowError, whole

HOW_IT_CAME = {"id", "method", "guideline", "doubt", "footage", "supersedes"}


@dataclass(frozen=True)
class Options:
    """The values for labels that do not state their own. Its `repr` is part of an import's digest."""

    annotator: str | None = None
    layer: str | None = None
    role: str | None = None
    hindsight: bool | None = None
    spatial_frame: str | None = None
    guideline: int | None = None
    fps: Fraction | None = None
    replace: bool = False


@dataclass(frozen=True)
class LabelBuilder:
    """What turns one file's drafts into labels of one capture."""

    state: CaptureState
    guidelines: Sequence[Guideline]
    format: str
    options: Options
    episodes_named: Collection[str]  # in the file

    def episode(self, draft: Draft) -> Episode | None:
        """Return the episode that a draft names. A spreadsheet turns 001 into 1, so both are accepted."""
        name = str(draft.fields.get("episode", ""))
        ids = [name, *(f"{self.state.public_id}.{suffix}" for suffix in (name, name.zfill(3) * name.isdecimal()))]
        return next(
            (episode for episode_id in ids for episode in self.state.episodes if episode.id == episode_id), None
        )

    def label(self, draft: Draft, target: Target, sent: Label | None, known: dict[str, Any]) -> Label:
        """Build a draft's label.

        `sent` is the label that it edits, and `known` is what an earlier import said of the same thing.
        """
        options, fields = self.options, {key: value for key, value in draft.fields.items() if value is not None}
        start_ns, end_ns = self._interval(draft, target, sent)
        model, stated = fields.pop("model", None), fields.pop("guideline", None)
        is_corrected_row = sent and not draft.fingerprint
        version = options.guideline or (stated and not is_corrected_row and whole(stated, "guideline", 1))
        version = version or (target.video.guideline if target.video else len(self.guidelines) or None)
        fields = known | ({"annotator": options.annotator} if options.annotator else {}) | fields
        if episode := self.episode(draft):
            fields["episode"] = episode.id.removeprefix(f"{self.state.public_id}.")
        if not sent:
            self._add_defaults(fields, start_ns == end_ns, model, version)
        else:
            fields = _edited_in_a_tool(sent, fields) if draft.fingerprint else _edited_row(sent, fields, draft.blank)
        if fields["kind"] == ATTEMPT and ((outcome := outcome_in(fields["text"])) or fields["text"] == ATTEMPT):
            stated_outcome = draft.fields.get("outcome") if not sent else None
            fields |= {"text": sent.text if sent else "", "outcome": stated_outcome or outcome}
        fields |= {"start_ns": start_ns, "end_ns": end_ns, "method": Method(name=self.format, model=model)}
        fields |= {"guideline": version, "footage": target.video.footage if target.video else self.state.footage}
        if sent and is_corrected_row and (sent.text, sent.start_ns, sent.end_ns) != (fields["text"], start_ns, end_ns):
            if sent.shapes and not draft.outlines and (sent.start_ns, sent.end_ns) != (start_ns, end_ns):
                raise RowError("a shape's times go with its points. Give `points` too, or correct it in its tool")
            fields |= {"origin": Origin.HUMAN_LABEL, "confidence": None} if sent.origin is Origin.ESTIMATE else {}
        try:
            if draft.outlines:
                shapes = [target.shape(outline, fields["kind"], draft.size) for outline in draft.outlines]
                fields["shapes"] = (
                    _with_what_a_tool_drops(shapes, sent.shapes) if sent and draft.fingerprint else shapes
                )
                fields |= {} if fields["kind"] in IN_SPACE else {"stream": fields.get("stream") or target.stream}
            label = Label.model_validate(fields)
            if label.lacks_a_frame and options.spatial_frame:
                label = Label.model_validate(fields | {"frame": options.spatial_frame})
            label.model_dump_json()
        except ValidationError as error:
            raise RowError(explain(Label, error.errors()[0])) from None
        except PydanticSerializationError:
            raise RowError("its text has half of a character. Type it again") from None
        return label

    def _interval(self, draft: Draft, target: Target, sent: Label | None) -> tuple[int, int]:
        if draft.start is None and "episode" in draft.fields:
            if not (episode := self.episode(draft)):
                names = some_of((episode.id.rpartition(".")[2] for episode in self.state.episodes), 10)
                raise RowError(f"it has no times, and {self.state.id} has no such `episode`. It has {names or 'none'}")
            return episode.bounds.start_ns, episode.bounds.end_ns
        start_ns, end_ns = target.interval(draft.start, draft.end)
        if not sent:
            return start_ns, end_ns
        if draft.lacks_end and sent.start_ns != sent.end_ns:
            end_ns = sent.end_ns
        grid = target.video.grid if target.video else None

        def kept(new: int, old: int) -> int:
            """An end that only a tool's frames or a spreadsheet's rounding moved has not moved."""
            is_same = grid.first_step_from(new) == grid.first_step_from(old) if grid else abs(new - old) <= HALF_MS_NS
            return old if is_same else new

        is_one_frame = grid and grid.first_step_from(end_ns) - grid.first_step_from(start_ns) == 1
        start_ns = kept(start_ns, sent.start_ns)
        return start_ns, start_ns if is_one_frame and sent.start_ns == sent.end_ns else kept(end_ns, sent.end_ns)

    def _add_defaults(self, fields: dict[str, Any], is_moment: bool, model: str | None, version: int | None) -> None:
        options, text, kind = self.options, fields.setdefault("text", ""), fields.get("kind")
        versions = [*self.guidelines[(version or 0) - 1 : version or 0], *reversed(self.guidelines)]
        homes = (
            [layer for layer in list(Layer)[:4] if text in guideline.ontology.get(layer, ())] for guideline in versions
        )
        layers = [layer for layer in Layer if kind in KINDS[layer]] if kind else next(filter(None, homes), [])
        usual = Layer.EVENT if is_moment else Layer.SUBTASK
        if options.layer and self.format in ("SRT", "WebVTT"):  # which have no layer of their own
            del fields["layer"]
            fields |= {} if kind in KINDS[Layer(options.layer)] else {"kind": KINDS[Layer(options.layer)][0]}
        layer = fields.setdefault("layer", options.layer or (usual if usual in layers or not layers else layers[0]))
        if layer not in KINDS:
            raise RowError(f"`layer` is {layer!r}, and must be one of: {', '.join(Layer)}")
        word = "_".join(text.lower().split())
        kind = fields.setdefault("kind", word if layer == Layer.EVENT and word in MOMENTS else KINDS[layer][0])
        if kind in ("summary", *MOMENTS) or (options.hindsight and "hindsight" not in fields):
            fields["hindsight"] = True
        is_instruction = kind in ("instruction", ATTEMPT) and text not in ("", ATTEMPT) and not outcome_in(text)
        usual_role = Role.INPUT if is_instruction and not fields.get("hindsight") else Role.TARGET
        fields.setdefault("role", options.role or usual_role)
        if model:
            fields.setdefault("origin", Origin.ESTIMATE)

    def check(self, label: Label, target: Target) -> None:
        """Raise `RowError` if a label does not fit its capture or its guideline."""
        if not label.text and label.kind in ("instruction", "subtask", "event", "summary", *SPOKEN):
            raise RowError("it has no text. Say what happens")
        if label.episode and not is_name(label.episode):
            raise RowError(f"`episode` is {label.episode!r}. Use letters, digits, `-`, `_` and `.`")
        if label.kind == ATTEMPT:
            self._check_attempt(label, target)
        if label.guideline and label.guideline > len(self.guidelines):
            raise RowError(f"the program `{self.state.program}` has no guideline version {label.guideline}")
        guideline = self.guidelines[label.guideline - 1] if label.guideline else None
        if guideline and label.is_term and guideline.lacks(label.layer, label.text):
            terms = {term.lower(): term for term in guideline.ontology[label.layer]}
            hint = f"The nearest is “{terms[meant]}”" if (meant := nearest(label.text, terms)) else "Correct it"
            if others := [
                other.version for other in self.guidelines if label.text in other.ontology.get(label.layer, ())
            ]:
                hint = f"If it follows version {others[-1]}, give --guideline {others[-1]}"
            raise RowError(
                f"“{label.text[:80]}” is no {label.layer} in version {guideline.version} of the ontology. {hint}"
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

    def _check_attempt(self, label: Label, target: Target) -> None:
        """What would quarantine its take is refused here, where it has a line."""
        grid, min_frames = target.grid, target.run.program.thresholds.min_frames
        if label.end_ns > target.span_ns[1] + 1e9 / grid.rate_hz:
            raise RowError(f"it ends after the take's {target.span_ns[1] / 1e9:.3f} s. Correct its end")
        if grid.first_step_from(label.end_ns) - grid.first_step_from(label.start_ns) < min_frames:
            raise RowError(f"an episode needs {min_frames} frames. Correct its times")
        others = {*self.episodes_named, *(episode.id.rpartition(".")[2] for episode in self.state.episodes)} - {
            label.episode
        }
        if label.retries and "." not in label.retries and label.retries not in others:
            raise RowError(f"it retries {label.retries!r}, which is not another `episode` of this take. Correct that")


def _edited_row(sent: Label, fields: dict[str, Any], blank: Collection[str]) -> dict[str, Any]:
    """Apply a row's edits to a label. A field with no column stays as it was."""
    base = sent.model_dump(exclude={*HOW_IT_CAME, *blank})
    return base | fields | {"attributes": sent.attributes | fields.get("attributes", {})}


def _edited_in_a_tool(sent: Label, fields: dict[str, Any]) -> dict[str, Any]:
    """Apply a tool's edits. It shows only times, boxes and one word: an outcome, a moment's kind, or the text."""
    base, shown = sent.model_dump(exclude={*HOW_IT_CAME, "confidence"}), fields["text"]
    base |= {"origin": fields.get("origin", Origin.HUMAN_LABEL), "annotator": fields.get("annotator")}
    if sent.layer is Layer.EVENT and shown != sent.kind:
        base |= {"kind": shown, "hindsight": True, "role": Role.TARGET} if shown in MOMENTS else {"kind": "event"}
    return base | ({} if shown == sent.kind != ATTEMPT else {"text": shown})


def _with_what_a_tool_drops(shapes: list[Shape], sent: Sequence[Shape]) -> list[Shape]:
    def kept(shape: Shape) -> Shape:
        was = next((old for old in reversed(sent) if old.start_ns <= shape.start_ns + HALF_MS_NS), sent[0])
        visibility = Visibility.OCCLUDED if was.visibility is Visibility.OCCLUDED else shape.visibility
        return shape.model_copy(update={"visibility": visibility, "attributes": was.attributes})

    gone = (
        shape for shape in sent if shape.visibility is Visibility.OUT_OF_VIEW and shape.start_ns > shapes[-1].start_ns
    )
    return [*map(kept, shapes), *gone] if sent else shapes
