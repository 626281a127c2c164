"""The stages of the funnel."""

from enum import StrEnum


class Stage(StrEnum):
    RECORDED = "recorded"
    UPLOADED = "uploaded"
    PASSED_CHECKS = "passed_automated_checks"
    NOT_HELD_IN_REVIEW = "not_held_in_review"  # whether or not anybody reviewed it
    ELIGIBLE = "eligible"
    RELEASED = "released"
    USED = "used_in_training"

    @property
    def number(self) -> int:
        return list(Stage).index(self)


ACCEPTED = Stage.ELIGIBLE
UNREPORTED = "use not reported"

type Stop = tuple[Stage, str | None]  # the last stage reached, and why not the next
