"""Applies reviewers' decisions to episodes, and to the checks that quarantined a capture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from egodata_assets.capture.annotations.reviews import ids_of, in_force, is_same_person
from egodata_assets.core.decisions import restrictions
from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.labels import Label, LabelWithStatus, ReviewStatus, Shape
from egodata_assets.core.records.reviews import QUESTIONS, EpisodeReview, Grade, Question, Review, Verdict
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.core.records.time import HALF_MS_NS, Interval

REVIEWER = "reviewer"
# These leave nothing valid to export, so a reviewer can only reject the take or ask for a repeat.
_MUST_BE_FIXED = (
    "exportable",
    "episode_bounds",
    "valid_rows",
    "tick_lookup",
    "monotonic_time",
    "main_camera",
    "dataset_cameras",
    "calibration_read",
    "stated_clocks",
    "earlier_rejection",  # ends only when its decision is overruled
)
_SETTLED = {
    Disposition.ACCEPT: " A reviewer let it pass.",
    Disposition.REPEAT: " A reviewer asked for the take again.",
    Disposition.REJECT: " A reviewer rejected it.",
}
_BEST_FIRST: tuple[Grade, ...] = ("good", "minor", "unsure", "bad")


@dataclass(frozen=True)
class ReviewedContent:
    """Digests of what a reviewer of this capture is shown."""

    recording: str
    clocks: str
    picture: str
    footage: str | None


def threshold_of(check: str, policy: ReviewPolicy) -> Grade:
    """Return the worst grade that passes a review check."""
    return "good" if check in policy.strict else "minor"


def disposition_for(check: str, grade: str, policy: ReviewPolicy) -> Disposition:
    """Return what a grade leads to: accept, reject, or quarantine if the reviewer is unsure."""
    if grade == "unsure":
        return Disposition.QUARANTINE
    return Disposition.ACCEPT if grade in ("good", threshold_of(check, policy)) else Disposition.REJECT


def is_within(label: Label | Shape, bounds: Interval) -> bool:
    """Return whether a label or shape overlaps an episode's bounds by more than rounding."""
    if label.start_ns == label.end_ns:
        return bounds.start_ns - HALF_MS_NS <= label.start_ns < bounds.end_ns - HALF_MS_NS
    return label.start_ns < bounds.end_ns - HALF_MS_NS and label.end_ns > bounds.start_ns + HALF_MS_NS


def is_objection(review: Review, policy: ReviewPolicy) -> bool:
    """Return whether a decision keeps something out of a release."""
    disposition = disposition_for(review.check, review.value, policy) if review.of == "episode" else review.disposition
    return disposition.holds


def with_verdict(
    episode: Episode,
    content: ReviewedContent,
    labels: Sequence[LabelWithStatus],
    reviews: Sequence[Review],
    policy: ReviewPolicy,
) -> Episode:
    """Return an episode with its review verdict.

    A pass lapses when what it judged changes. An objection does not: it holds every episode that has its frames.
    """
    inside = [item for item in labels if is_within(item.label, episode.bounds)]
    frames = (content.recording, episode.bounds.start_ns // 10**6, episode.bounds.end_ns // 10**6)
    judged = {
        "task_fidelity": (episode.task, episode.later_tasks, episode.outcome),
        "label_meaning": sorted(item.judged_as for item in inside if item.is_usable),
        "sync": content.clocks,
        **dict.fromkeys(("critical_action_visible", "occlusion", "state_change"), content.picture),
    }
    seen = {check: digest_of(frames, judged.get(check))[:16] for check in QUESTIONS}
    current, earlier = reviews_of_episode(episode, seen, content.footage, reviews, policy)
    # A check that the program has dropped stays for as long as somebody objects under it.
    objected = {review.check for review in (*current, *earlier) if is_objection(review, policy)}
    checks = dict.fromkeys([*policy.checks, *(check for check in QUESTIONS if check in objected)])
    grades: dict[Question, Grade] = {}
    failed, doubts = [], []
    for check in checks:
        if not (given := [review for review in current if review.check == check]):
            continue
        values = {review.value for review in given}
        grades[check] = next(grade for grade in reversed(_BEST_FIRST) if grade in values)
        dispositions = {disposition_for(check, value, policy) for value in values}
        if Disposition.ACCEPT in dispositions and len(dispositions) > 1:
            doubts.append(f"reviewers disagree on {check} ({', '.join(sorted(values))})")
        elif Disposition.REJECT in dispositions:
            failed.append(f"{check} is {grades[check]}")
        elif Disposition.QUARANTINE in dispositions:
            doubts.append(f"a reviewer is unsure of {check}")
    doubts += [f"it has changed since {review.check} was found {review.value}" for review in earlier]
    doubts += [
        f"the label “{item.label.title}” ({item.why})" for item in inside if item.status is ReviewStatus.NEEDS_REVIEW
    ]
    verdict, reason = Verdict.APPROVED if len(grades) == len(checks) else Verdict.UNVERIFIED, None
    if failed:
        verdict, reason = Verdict.REJECTED, f"a reviewer rejected it: {', '.join(failed)}"
    elif doubts:
        verdict, reason = Verdict.NEEDS_REVIEW, f"it waits for `egodata review`: {doubts[0]}"
    review = EpisodeReview(verdict=verdict, reason=reason, grades=grades, seen={check: seen[check] for check in checks})
    return episode.model_copy(update={"review": review})


def reviews_of_episode(
    episode: Episode, seen: Mapping[Question, str], footage: str | None, reviews: Sequence[Review], policy: ReviewPolicy
) -> tuple[list[Review], list[Review]]:
    """Return the reviews in force of the episode as it is now, and open objections to earlier versions of it."""

    def is_current(review: Review) -> bool:
        return (review.check, review.seen) in seen.items()

    def is_of_other_footage(review: Review) -> bool:
        """Return whether it was made on another recording, so that its frames could be anywhere in this one."""
        return None not in (footage, review.footage) and review.footage != footage

    def disputed(review: Review) -> Interval | None:
        """Return the part of the episode that a review may be about."""
        if is_of_other_footage(review) or not review.interval:
            return episode.bounds
        start_ns = max(review.interval.start_ns, episode.bounds.start_ns)
        end_ns = min(review.interval.end_ns, episode.bounds.end_ns)
        return Interval(start_ns=start_ns, end_ns=end_ns) if end_ns - start_ns > 2 * HALF_MS_NS else None

    near = in_force([review for review in reviews if review.of == "episode" and disputed(review)])
    current = [review for review in near if is_current(review)]

    def is_of_a_neighbour(review: Review) -> bool:
        """Return whether it is about a slightly overlapping episode, and its author graded this one too."""
        overlaps_slightly = review.interval and review.interval.share_of_shorter(episode.bounds) <= 0.5
        has_graded = any(other.check == review.check and is_same_person(other, review) for other in current)
        return bool(
            overlaps_slightly and has_graded and review.target != episode.id and not is_of_other_footage(review)
        )

    def answers(later: Review, objection: Review) -> bool:
        """Return whether the objector has graded all the disputed frames again, which alone ends an objection."""
        if later.check != objection.check or not is_same_person(later, objection):
            return False
        if is_of_other_footage(later):
            return later.footage == objection.footage and _covers(later.interval, objection.interval)
        return is_current(later) or _covers(later.interval, disputed(objection))

    earlier = restrictions(
        near, lambda r: is_objection(r, policy) and not (is_current(r) or is_of_a_neighbour(r)), answers
    )
    return current, earlier


def _covers(whole: Interval | None, part: Interval | None) -> bool:
    if not whole or not part:
        return False
    return whole.start_ns - 2 * HALF_MS_NS <= part.start_ns and part.end_ns <= whole.end_ns + 2 * HALF_MS_NS


def failed_checks(episode: Episode, footage: str | None, reviews: Sequence[Review], policy: ReviewPolicy) -> list[str]:
    """Return the review checks under which reviewers object to an episode from an earlier state."""
    current, earlier = reviews_of_episode(episode, episode.review.seen, footage, reviews, policy)
    return list(dict.fromkeys(review.check for review in (*current, *earlier) if is_objection(review, policy)))


def digest_of_held(check: Check, identity: str) -> str:
    """Return the digest that ties a decision to one finding on one recording. Settling does not change it.

    It covers the message, since that may be all that tells two findings apart. See `with_first_digests`.
    """
    return check.first_digest or _digest_as_worded(check, identity)


def _digest_as_worded(check: Check, identity: str) -> str:
    message = check.message.removesuffix(_SETTLED.get(check.disposition, "") if check.decided_by == REVIEWER else "")
    return digest_of(identity, check.name, check.stream, check.observed, check.stretches, message)[:16]


def with_first_digests(checks: Sequence[Check], last: CaptureState, may_be_reworded: bool) -> list[Check]:
    """Keep a quarantine's digest when a new version of egodata words the same finding differently.

    `may_be_reworded` says that the code has changed since the last state, and that the capture has not.
    """

    def measured(check: Check) -> tuple[object, ...]:
        return check.name, check.stream, check.observed, check.threshold, check.stretches

    def carried(check: Check) -> Check:
        if check.disposition is not Disposition.QUARANTINE:
            return check
        digest = _digest_as_worded(check, last.identity)
        earlier = [
            old for old in last.checks if measured(old) == measured(check) and (old.holds or old.decided_by == REVIEWER)
        ]
        is_one_to_one = len(earlier) == sum(measured(new) == measured(check) and new.holds for new in checks) == 1
        for old in earlier:
            if _digest_as_worded(old, last.identity) == digest or (may_be_reworded and is_one_to_one):
                first = digest_of_held(old, last.identity)
                return check if first == digest else check.model_copy(update={"first_digest": first})
        return check

    return [carried(check) for check in checks]


def can_pass(check: Check) -> bool:
    """Return whether a reviewer may accept a capture despite this check."""
    return check.family is not Family.CUSTODY and check.name not in _MUST_BE_FIXED


def apply_decisions(checks: Sequence[Check], identity: str, reviews: Sequence[Review]) -> list[Check]:
    """Apply reviewers' dispositions to the quarantined checks. One on which they disagree stays quarantined."""
    decisions = in_force([review for review in reviews if review.of == "quarantine"])

    def settle(check: Check) -> Check:
        digest = digest_of_held(check, identity) if check.disposition is Disposition.QUARANTINE else None
        applicable = [review for review in decisions if review.target == digest and review.disposition in _SETTLED]
        if not applicable:
            return check
        worst = max((review.disposition for review in applicable), key=lambda disposition: disposition.severity)
        if worst.holds and not all(review.disposition.holds for review in applicable):
            advice = f"Reviewers disagree on it, in decisions {ids_of(applicable)}. Overrule one in `egodata review`."
            return check.model_copy(update={"advice": advice})
        message = check.message + _SETTLED[worst]
        return check.model_copy(
            update={"disposition": worst, "message": message, "advice": None, "decided_by": REVIEWER}
        )

    return [settle(check) for check in checks] if decisions else list(checks)
