"""Gates on the hands of a take, under a program that exports them."""

from collections.abc import Iterator

from egodata_assets.capture.hands.sources import ESTIMATOR
from egodata_assets.capture.hands.visibility import CROP, LOST, NEVER, TakeHands
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.models.registry import NoModelError
from egodata_assets.core.records.checks import Disposition, Family

GATES = Gates[TakeHands](Family.SEMANTIC)
# What happened, and what the contributor can do about it.
CAUSES = {
    "bottom": ("The hands leave the picture at its bottom edge.", "Tilt the camera down, and record it again."),
    "top": ("The hands leave the picture at its top edge.", "Tilt the camera up, and record it again."),
    "left": ("The hands leave the picture at its left edge.", "Turn the camera to the left, and record it again."),
    "right": ("The hands leave the picture at its right edge.", "Turn the camera to the right, and record it again."),
    LOST: (
        "The hands are lost in the middle of the picture.",
        "Add light, take off any gloves, keep the hands clear of what covers them, and record it again.",
    ),
    NEVER: (
        "No hand was found at any time.",
        "Point the camera at the hands, take off any gloves, and record it again.",
    ),
    CROP: ("The hands were recorded, and the export leaves them out.", "Widen the program's `export.framing`."),
}


@GATES.gate(Disposition.QUARANTINE, "Correct the table, and ingest the take again with `--id {id}`.")
def hand_sources(hands: TakeHands) -> Iterator[Finding]:
    """An imported table of hands fits its video. Tracking or a label that cannot be used is named, as unverified."""
    if not hands.record:
        return
    result = hands.record.result
    yield from (Finding(False, fault) for fault in result.faults)
    if result.passed_over:
        yield Finding(None, some_of(result.passed_over, 3, " "), len(result.passed_over), 0)
    if result.methods and not result.faults:
        message = f"The hands are {'; else '.join(result.methods.values())}."
        yield Finding(True, message, evidence=(hands.record.location,))


@GATES.gate(Disposition.QUARANTINE)
def hands_in_view(hands: TakeHands) -> Iterator[Finding]:
    """A hand is in the exported picture on `hands.min_share` of each episode's steps, not counting hidden ones.

    If nothing could look for hands, it is unverified, and holds the capture.
    """
    if not hands.record or not (policy := hands.take.program.hands):
        return
    model = hands.take.exported_cameras[hands.record.result.camera].analyses.get(ESTIMATOR)
    if unsearched := hands.unsearched_steps:
        is_model_missing = isinstance(model, NoModelError)
        cause = f"the estimator did not run: {model}" if is_model_missing else "no source of the program's covers them"
        advice = "Provide its models" if is_model_missing else "Add `estimator` to the program's `hands.sources`"
        is_mostly_unsearched = unsearched > sum(counts.steps for counts in hands.counts)
        is_needed = is_mostly_unsearched and (is_model_missing or policy.min_share > 0)
        message = f"Nothing looked for hands on {counted(unsearched, 'step')}, since {cause}."
        yield Finding(None, message, is_needed=is_needed, advice=f"{advice}, then run `egodata run`.")
        if is_mostly_unsearched:
            return
    if not (shares := {counts.episode: counts.either / counts.steps for counts in hands.counts}):
        return
    least, population = min(shares.values()), counted(len(shares), "episode")
    if not (short := [episode for episode in hands.episodes if shares.get(episode.id, 1) < policy.min_share]):
        message = f"A hand is in view on at least {least:.0%} of each episode's steps."
        yield Finding(True, message, round(least, 4), policy.min_share, population=population)
        return
    gaps, (cause, advice) = [gap for episode in short for gap in hands.gaps(episode)], CAUSES[hands.cause(short)]
    longest = sorted(gaps, key=lambda gap: gap.start_ns - gap.end_ns)
    yield Finding(
        False,
        f"A hand is in view on {some_of(f'{shares[episode.id]:.0%} of {episode.id}' for episode in short)}, and the "
        f"program asks for {policy.min_share:.0%}. None is from {some_of(map(str, longest), 3)}. {cause}",
        round(least, 4),
        policy.min_share,
        population=population,
        stretches=tuple(gaps),
        advice=advice,
    )


def cause_in(message: str) -> tuple[str, str] | None:
    """Return the cause and the advice that a message of `hands_in_view` gives, if the contributor can act on it."""
    return next((cause for way, cause in CAUSES.items() if way != CROP and cause[0] in message), None)
