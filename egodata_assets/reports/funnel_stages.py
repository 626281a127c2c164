"""The stages of the funnel."""

from enum import StrEnum

import polars as pl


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
        return _NUMBERS[self]


_NUMBERS = {stage: number for number, stage in enumerate(Stage)}
ACCEPTED = Stage.ELIGIBLE
UNREPORTED = "use not reported"


def stopped(stage: Stage, reason: str | pl.Expr | None) -> dict[str, pl.Expr]:
    """Return the funnel's columns for the last stage reached, and the reason for going no further."""
    text = reason if isinstance(reason, pl.Expr) else pl.lit(reason, pl.String)
    return {"reached": pl.lit(stage.number, pl.Int8), "reason": text}
