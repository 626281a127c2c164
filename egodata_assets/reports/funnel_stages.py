"""The stages of the funnel."""

from enum import StrEnum


class Stage(StrEnum):
    """A stage of the funnel, in order from recording to training."""

    RECORDED = "recorded"
    UPLOADED = "uploaded"
    PASSED_CHECKS = "passed_automated_checks"
    NOT_HELD_IN_REVIEW = "not_held_in_review"  # includes episodes that nobody reviewed
    ELIGIBLE = "eligible"
    RELEASED = "released"
    USED = "used_in_training"

    @property
    def number(self) -> int:
        """Return the stage's position, from 0."""
        return list(Stage).index(self)


ACCEPTED = Stage.ELIGIBLE
UNREPORTED = "use not reported"

type Stop = tuple[Stage, str | None]  # the last stage reached, and the reason for going no further
