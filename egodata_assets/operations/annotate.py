"""Proposes and names the steps of captures, and accepts many proposals at once."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.builder import annotations_of
from egodata_assets.capture.annotations.history import LabelHistory
from egodata_assets.capture.annotations.steps import is_estimated_step
from egodata_assets.capture.episodes.reviews import is_within
from egodata_assets.core import progress, settings
from egodata_assets.core.decisions import require_author
from egodata_assets.core.errors import BadDataError, EgodataError, UsageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.labels import LabelWithStatus, ReviewStatus
from egodata_assets.labels.steps.annotating import Annotator, CaptureSteps, Naming
from egodata_assets.labels.steps.endpoint import Endpoint, chat_url, is_on_this_machine
from egodata_assets.labels.steps.local_model import LocalNamer
from egodata_assets.labels.steps.naming import UNCLEAR
from egodata_assets.operations.edit_targets import choose
from egodata_assets.operations.processing import Process, Reporter, pending_among, stale_among
from egodata_assets.pipeline import handoff, selection, staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets.pipeline.where import Matches
from egodata_assets.release import withdrawals
from egodata_assets.reports.feedback import proposals
from egodata_assets.review.decisions import ReviewService

_TAKE_ESTIMATES = proposals.Proposal(
    words="Take proposed steps that no reviewer has accepted.",
    edits=(proposals.Edit(path=("labels", "take_estimates"), value=True),),
)


def naming_by(
    terms: Sequence[str] = (),
    endpoint: str | None = None,
    model: str | None = None,
    *,
    is_remote: bool = False,
    timeout_s: float = 120,
) -> Naming:
    """Return how steps are to be named. `is_remote` says that an endpoint on loopback leads to another machine."""
    terms = tuple({term.casefold(): term for written in terms if (term := " ".join(written.split()))}.values())
    if len(terms) == 1 or UNCLEAR in map(str.casefold, terms):
        raise UsageError(f"Give two or more terms to pick from. `{UNCLEAR}` is none: it is how a model abstains.")
    if endpoint is not None:
        url = chat_url(endpoint)
        namer = Endpoint(url, model, settings.api_key(), timeout_s)
        return Naming(terms, namer, leaves_machine=is_remote or not is_on_this_machine(url))
    if is_remote:
        raise UsageError("--remote is about an endpoint. Give --endpoint URL too.")
    return Naming(terms, None if model is None or model.lower() == "siglip" else LocalNamer(model))


@dataclass(frozen=True)
class AnnotationPlan:
    """The steps that were found, before any model has been asked."""

    annotator: Annotator
    captures: list[CaptureSteps] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # why, by capture

    @property
    def requests(self) -> int:
        """Return how many steps a model has still to be asked about."""
        return sum(capture.requests for capture in self.captures)


def plan_annotation(
    lake: Lake, names: Sequence[str], where: Mapping[str, str], naming: Naming, process: Process, min_step_s: float = 0
) -> AnnotationPlan:
    """Find the steps of the chosen captures, and count the requests that naming them takes. It proposes nothing."""
    chosen, programs = _up_to_date(lake, names, where, process), user_programs()
    plan = AnnotationPlan(Annotator(lake, programs, staleness.backlog(lake, programs), naming, min_step_s))
    with progress.task("Finding steps", len(chosen)) as advance:
        for capture in chosen:
            try:
                plan.captures.append(plan.annotator.find(capture))
            except handoff.RefusedError as error:
                plan.refused[capture] = str(error)
            advance(1)
    return plan


def annotate(lake: Lake, plan: AnnotationPlan, reporter: Reporter, process: Process) -> list[CaptureSteps]:
    """Name a plan's steps and propose them, capture by capture. Return the captures that were done.

    Each answer is stored as it comes. If the model stops answering, that is reported and the rest are left as they are.
    """
    done = []
    with progress.task("Naming steps", plan.requests) as advance:
        for steps in plan.captures:
            try:
                stopped = plan.annotator.propose(steps, advance)
            except handoff.RefusedError as error:
                plan.refused[steps.capture] = str(error)
                continue
            done.append(steps)
            if stopped:
                reporter.error(EgodataError(f"{stopped} Every answer so far is stored: run it again for the rest."))
                break
    process(pending_among(lake, [steps.capture for steps in done]))
    return done


def take_estimates(lake: Lake, names: Sequence[str], by: str, process: Process) -> tuple[list[str], list[str]]:
    """Give programs `labels.take_estimates`, and log who did.

    Return the files of those that lacked it, and the names of the programs that now have it by extending them.
    """
    by, why = require_author("Taking estimates", by, "egodata annotate --take-estimates")
    before = _taking_estimates()
    changed = [name for name in names if name not in before]
    for name in changed:
        proposals.apply(lake, user_programs(), name, _TAKE_ESTIMATES, by, why)
    reached = _taking_estimates() - before
    keys = selection.plain_keys_by_capture(lake) if reached else {}
    process(stale_among(lake, [capture for capture, values in keys.items() if values.get("program") in reached]))
    return [str(user_programs().files()[name]) for name in changed], sorted(reached - {*changed})


def _taking_estimates() -> set[str]:
    programs, names = user_programs(), set[str]()
    for name in programs.files():
        with suppress(BadDataError):  # `status` reports broken programs
            names |= {name} if programs.get(name).labels.take_estimates else set()
    return names


def steps_of(lake: Lake, capture: str, episodes: Collection[str] | None = None) -> list[LabelWithStatus]:
    """Return the estimated steps in force in a capture, or in some of its episodes, with their statuses."""
    state, history = ledger.current_state(lake, capture)[1], LabelHistory.of(lake, capture)
    labels = annotations_of(lake, state).labels if state else ()
    if state and episodes is not None:
        bounds = [episode.bounds for episode in state.episodes if episode.id in episodes]
        labels = tuple(entry for entry in labels if any(is_within(entry.label, own) for own in bounds))
    return [entry for entry in labels if is_estimated_step(entry.label, history)]


@dataclass(frozen=True)
class Accepted:
    """What accepting steps in bulk did in one capture."""

    capture: str
    accepted: int = 0
    left: int = 0  # that are below the confidence, or in doubt
    refused: str | None = None


def accept_steps(
    lake: Lake,
    names: Sequence[str],
    where: Mapping[str, str],
    by: str,
    why: str | None,
    process: Process,
    min_confidence: float = 0,
) -> list[Accepted]:
    """Accept every proposed step of the chosen episodes that nobody has decided on and that is not in doubt."""
    by, why = require_author("Accepting steps", by, why or "Accepted together.")
    chosen, programs = _up_to_date(lake, names, where, process), user_programs()
    backlog = staleness.backlog(lake, programs)

    def accept() -> Iterator[Accepted]:
        for capture, episodes in chosen.items():
            undecided = (ReviewStatus.PROPOSED, ReviewStatus.UNREVIEWED)
            if not (waiting := [entry for entry in steps_of(lake, capture, episodes) if entry.status in undecided]):
                continue
            try:
                state = handoff.open_to_labels(lake, programs, backlog, capture)
            except handoff.RefusedError as error:
                yield Accepted(capture, left=len(waiting), refused=str(error))
                continue
            if sure := [e for e in waiting if not e.why and (e.label.confidence or 0) >= min_confidence]:
                ReviewService(lake, state, by, "reviewer", why).accept_unchanged(sure)
            yield Accepted(capture, len(sure), len(waiting) - len(sure))

    results = list(accept())
    process([result.capture for result in results if result.accepted])
    return results


def _up_to_date(lake: Lake, names: Sequence[str], where: Mapping[str, str], process: Process) -> Matches:
    """Return the captures and episodes that have these names, or else all, and match the keys. Run stale ones."""
    if not (chosen := choose(lake, names, where)):
        raise EgodataError("--where matches nothing that is named. Leave one of them out.")
    withdrawals.propagate_restrictions(lake)
    process(stale_among(lake, list(chosen)))
    return chosen
