"""What reviewers' decisions come to: for each episode, and for each check that held a capture."""

from collections.abc import Sequence
from dataclasses import dataclass

from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.labels import Label, ReviewStatus, Shape, Standing
from egodata_assets.core.records.reviews import GRADES, EpisodeReview, Grade, Question, Review, Verdict
from egodata_assets.core.records.state import Episode
from egodata_assets.core.records.time import HALF_MS_NS, Interval

REVIEWER = "reviewer"
# With one of these there is nothing sound to export, so a person can only reject it or ask for it again.
_MUST_BE_MENDED = (
    "exportable",
    "episode_bounds",
    "valid_rows",
    "tick_lookup",
    "monotonic_time",
    "main_camera",
    "calibration_read",
    "stated_clocks",
)


@dataclass(frozen=True)
class OnShow:
    """Digests of what a reviewer of this capture has before them."""

    recording: str
    clocks: str
    picture: str


def threshold_of(check: Question, policy: ReviewPolicy) -> Grade:
    return "good" if check in policy.strict else "minor"


def disposition_for(check: Question, grade: str, policy: ReviewPolicy) -> Disposition:
    if grade == "unsure":
        return Disposition.QUARANTINE
    return Disposition.ACCEPT if grade in ("good", threshold_of(check, policy)) else Disposition.REJECT


def is_within(label: Label | Shape, bounds: Interval) -> bool:
    if label.start_ns == label.end_ns:
        return bounds.start_ns - HALF_MS_NS <= label.start_ns < bounds.end_ns - HALF_MS_NS
    return label.start_ns < bounds.end_ns - HALF_MS_NS and label.end_ns > bounds.start_ns + HALF_MS_NS


def reviewed(
    episode: Episode, on_show: OnShow, labels: Sequence[Standing], reviews: Sequence[Review], policy: ReviewPolicy
) -> Episode:
    """A review lapses when what it judged changes. One that failed then asks for another, and lets nothing through."""
    own = [each for each in labels if is_within(each.label, episode.bounds)]
    frames = (on_show.recording, episode.bounds.start_ns // 10**6, episode.bounds.end_ns // 10**6)
    meant = {
        "task_fidelity": (episode.task, episode.later_tasks, episode.outcome),
        "label_meaning": sorted(each.judged_as for each in own if each.is_usable),
        "sync": on_show.clocks,
        **dict.fromkeys(("critical_action_visible", "occlusion", "state_change"), on_show.picture),
    }
    seen = {check: digest_of(frames, meant.get(check))[:16] for check in policy.checks}
    grades: dict[Question, Grade] = {}
    failed, doubts = [], []
    for check in policy.checks:
        about = [each for each in reviews if (each.of, each.check) == ("episode", check)]
        near = [each for each in about if each.interval and each.interval.share_of_shorter(episode.bounds) > 0.5]
        if current := [each for each in about if each.seen == seen[check]]:
            grades[check] = next(grade for grade in GRADES if grade == current[-1].value)
            disposition = disposition_for(check, grades[check], policy)
            failed += [f"{check} is {grades[check]}"] * (disposition is Disposition.REJECT)
            doubts += [f"a reviewer is unsure of {check}"] * (disposition is Disposition.QUARANTINE)
        elif near and disposition_for(check, near[-1].value, policy).holds:
            doubts.append(f"it has changed since {check} was found {near[-1].value}")
    doubts += [
        f"the label “{each.label.title}” ({each.why})" for each in own if each.status is ReviewStatus.NEEDS_REVIEW
    ]
    verdict, reason = Verdict.APPROVED if len(grades) == len(seen) else Verdict.UNVERIFIED, None
    if failed:
        verdict, reason = Verdict.REJECTED, f"a reviewer rejected it: {', '.join(failed)}"
    elif doubts:
        verdict, reason = Verdict.NEEDS_REVIEW, f"it waits for `egodata review`: {doubts[0]}"
    return episode.model_copy(
        update={"review": EpisodeReview(verdict=verdict, reason=reason, grades=grades, seen=seen)}
    )


def failed_as_it_was(episode: Episode, reviews: Sequence[Review], policy: ReviewPolicy) -> list[str]:
    """The checks that an earlier state of an episode has failed, whatever has been made of it since."""
    latest = {
        e.check: e.value for e in reviews if e.of == "episode" and (e.check, e.seen) in episode.review.seen.items()
    }
    return [c for c in episode.review.seen if c in latest and disposition_for(c, latest[c], policy).holds]


def digest_of_held(check: Check, identity: str) -> str:
    """A decision is about this finding on these bytes, and no other."""
    return digest_of(identity, check.name, check.stream, check.observed, check.stretches, check.message)[:16]


def can_pass(check: Check) -> bool:
    return check.family is not Family.CUSTODY and check.name not in _MUST_BE_MENDED


def settled(checks: Sequence[Check], identity: str, reviews: Sequence[Review]) -> list[Check]:
    decided = {each.target: each for each in reviews if each.of == "quarantine"}

    def settle(check: Check) -> Check:
        review = decided.get(digest_of_held(check, identity)) if check.disposition is Disposition.QUARANTINE else None
        if not review or review.disposition is Disposition.QUARANTINE:
            return check
        what = {Disposition.ACCEPT: "let it pass", Disposition.REPEAT: "asked for the take again"}
        message = f"{check.message} A reviewer {what.get(review.disposition, 'rejected it')}."
        changes = {"disposition": review.disposition, "message": message, "advice": None, "decided_by": REVIEWER}
        return check.model_copy(update=changes)

    return [settle(check) for check in checks] if decided else list(checks)
