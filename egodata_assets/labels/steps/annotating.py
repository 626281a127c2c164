"""Takes one capture from its signals to proposed, named steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.history import guidelines_of
from egodata_assets.core import progress
from egodata_assets.core.errors import UsageError, some_of
from egodata_assets.core.lake import Lake, Step
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import Origin, digest_of
from egodata_assets.core.records.labels import STEPS, SUBTASK, Label, Layer, Method
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Grid
from egodata_assets.core.records.timeline import Clip
from egodata_assets.labels.steps import boundaries, naming
from egodata_assets.labels.steps.boundaries import Span, divide
from egodata_assets.labels.steps.naming import CannotAskError, Namer, NoAnswerError, StepName
from egodata_assets.labels.steps.proposals import StepLog, within_free_frames
from egodata_assets.labels.steps.signals import Signals
from egodata_assets.labels.steps.term_picker import TermPicker
from egodata_assets.pipeline import handoff
from egodata_assets.pipeline.handoff import RefusedError
from egodata_assets.pipeline.redacted_frames import redacted_frames
from egodata_assets.pipeline.run import CaptureRun
from egodata_assets.pipeline.staleness import Backlog

_FAILURES_IN_A_ROW = 3  # after which a model is given up on


@dataclass(frozen=True)
class Naming:
    """How the user wants steps named."""

    terms: tuple[str, ...] = ()  # default: those of the program's guideline
    namer: Namer | None = None  # default: the image-text model if there are terms, or else the motion
    leaves_machine: bool = False


@dataclass
class CaptureSteps:
    """One capture's steps. `propose` fills in what became of them."""

    capture: str
    program: str
    grid: Grid
    spans: list[Span]
    given_way: int  # steps whose time people have labelled or decided on
    is_redacted: bool  # its program hides something
    guideline: int | None
    terms: tuple[str, ...]
    namer: Namer | None
    basis: tuple[str | None, int]  # the footage, and how many decisions on its privacy there were
    camera: str | None = None  # whose frames a model sees
    clip_key: str | None = None
    questions: dict[Span, Step] = field(default_factory=dict)
    names: dict[Span, StepName] = field(default_factory=dict)
    requests: int = 0  # questions that had no stored answer
    failures: list[str] = field(default_factory=list)
    added: int = 0
    replaced: int = 0


@dataclass
class Annotator:
    """Finds, names and proposes steps, for one run of the command."""

    lake: Lake
    programs: Programs
    backlog: Backlog
    naming: Naming
    min_step_s: float = 0
    _failures_in_a_row: int = 0

    @cached_property
    def _picker(self) -> TermPicker:
        return TermPicker()

    @property
    def _rights(self) -> list[Right]:
        return [Right.ANNOTATE, *[Right.VENDOR_ACCESS] * self.naming.leaves_machine]

    def find(self, capture: str) -> CaptureSteps:
        """Return a capture's steps, with the names that are stored. Raise RefusedError if it may not have any."""
        state = handoff.open_to_labels(self.lake, self.programs, self.backlog, capture)
        if not state.episodes:
            raise RefusedError(f"it has no episodes. {state.reason or ''}".strip())
        basis, (guideline, terms) = self._basis(state), self._terms(state)
        namer = self.naming.namer or (self._picker if terms else None)
        if namer:
            handoff.cleared_for_models(self.lake, self.programs, self.backlog, capture, self._rights)
            if not (state.layout and state.layout.cameras):
                raise RefusedError("it has no camera, so no model can name its steps.")
        run = CaptureRun(self.lake, self.programs, capture)
        signals, found = Signals(run, state), list[Span]()
        for first, end in ((episode.first_step, episode.first_step + episode.steps) for episode in state.episodes):
            motion = signals.motion(slice(first, end))
            within = divide(motion.movers, motion.grasps, motion.rate_hz, run.program.labels.idle_s, self.min_step_s)
            found += [replace(span, first=first + span.first, end=first + span.end) for span in within]
        grid = signals.view.grid
        is_free = StepLog(self.lake, state).free_frames(grid)
        spans = [free for span in dict.fromkeys(found) if (free := within_free_frames(span, is_free))]
        is_redacted = bool(run.program.privacy.redact) and not state.privacy.waived
        given_way = len(found) - len(spans)
        steps = CaptureSteps(
            capture, state.program, grid, spans, given_way, is_redacted, guideline, terms, namer, basis
        )
        if namer and state.layout:
            steps.camera = min(state.layout.cameras, key=lambda key: key != run.take.main_camera_key)
            clip = state.records[steps.camera]
            steps.clip_key = self.lake.pinned(clip, Clip).key
            inputs = {"clip": digest_of(clip), "question": digest_of(namer.identity, terms)}
            for span in spans:
                question = steps.questions[span] = Step(naming.METHOD, naming.VERSION, inputs, _frames_of(span))
                if stored := self.lake.derived(self.lake.location_of(capture, question), StepName):
                    steps.names[span] = stored.result
            steps.requests = len(steps.questions) - len(steps.names)
        return steps

    def _basis(self, state: CaptureState) -> tuple[str | None, int]:
        return state.footage, self.lake.last_number(ledger.privacy_decisions(state.id))

    def _terms(self, state: CaptureState) -> tuple[int | None, tuple[str, ...]]:
        guidelines = guidelines_of(self.lake, state.program)
        listed = guidelines[-1].ontology.get(Layer.SUBTASK) if guidelines else None
        if listed is not None and (unknown := [term for term in self.naming.terms if term not in listed]):
            raise UsageError(
                f"“{unknown[0]}” is not in the ontology of `{state.program}`. Choose among {some_of(listed, 20)}, or "
                "publish a guideline that has it."
            )
        return len(guidelines) or None, self.naming.terms or tuple(listed or ())

    def propose(self, steps: CaptureSteps, advance: progress.Advance) -> str | None:
        """Ask for the missing names, and record the proposals. Return why no further step can be asked, if so."""
        stopped = None
        try:
            for span in (span for span in steps.questions if span not in steps.names):
                self._ask(steps, span)
                advance(1)
        except CannotAskError as error:
            stopped = str(error)
        if stopped and not steps.names:
            return stopped
        # A person may have decided something while the model worked.
        state = handoff.open_to_labels(self.lake, self.programs, self.backlog, steps.capture)
        if self._basis(state) != steps.basis:  # or a name could tell of what has just been hidden
            raise RefusedError("its footage or its privacy has changed meanwhile. Run the command again.")
        log = StepLog(self.lake, state)
        is_free = log.free_frames(steps.grid)
        spans = [span for span in steps.spans if is_free[span.first : span.end].all()]
        named = {(x.start_ns, x.end_ns): x for x in log.open if x.method.model and x.footage == state.footage}
        labels = [self._label(steps, span, state) for span in spans]
        # A name that a model gave outlives a run in which none answered for that step.
        steps.added, steps.replaced = log.record(
            [label if label.method.model else named.get((label.start_ns, label.end_ns), label) for label in labels]
        )
        return stopped

    def _ask(self, steps: CaptureSteps, span: Span) -> None:
        assert steps.namer
        times_ns = {*map(steps.grid.time_ns, _frames_of(span))}
        frames = redacted_frames(
            self.lake,
            self.programs,
            self.backlog,
            steps.capture,
            times_ns,
            camera=steps.camera,
            needed=self._rights,
            clip_key=steps.clip_key,
        )
        if len(pictures := [frame.rgb for frame in frames]) < len(times_ns):
            raise RefusedError("part of it was cut meanwhile. Run the command again.")
        try:
            name = steps.namer.name(pictures, steps.terms)
        except NoAnswerError as error:
            steps.failures.append(str(error))
            self._failures_in_a_row += 1
            if self._failures_in_a_row == _FAILURES_IN_A_ROW:
                raise CannotAskError(
                    f"{steps.namer.title} failed on {_FAILURES_IN_A_ROW} steps in a row: {error}."
                ) from None
            return
        self._failures_in_a_row = 0
        if not ledger.exists(self.lake, steps.capture):
            raise RefusedError("it was erased meanwhile.")
        steps.names[span] = self.lake.derive(steps.capture, steps.questions[span], StepName, lambda _: name).result

    def _label(self, steps: CaptureSteps, span: Span, state: CaptureState) -> Label:
        name = steps.names.get(span)
        settings = {"version": boundaries.VERSION, "bounds_from": span.source, "bounds_confidence": span.confidence}
        if name:
            settings |= {"question": steps.questions[span].key[:12], "name_confidence": name.confidence}
        label = Label(
            layer=Layer.SUBTASK,
            kind=SUBTASK,
            text=name.text if name else "" if steps.namer else span.words,
            start_ns=steps.grid.time_ns(span.first),
            end_ns=steps.grid.time_ns(span.end),
            hand=span.hand,
            hindsight=True,  # both its bounds and its name were found with sight of how the step ends
            origin=Origin.ESTIMATE,
            method=Method(name=STEPS, model=name.model if name else None, settings=dict(settings)),
            confidence=min(span.confidence, name.confidence) if name else span.confidence,
            guideline=steps.guideline,
            footage=state.footage,
        )
        if label.lacks_a_frame and not steps.terms:
            label = label.model_copy(update={"frame": "image" if name else "operator"})
        return label.named()


def _frames_of(span: Span) -> Sequence[int]:
    return [span.first + int(share * (span.end - span.first)) for share in naming.FRAME_SHARES]
