"""A program's `curation` section, and the share that `--keep` takes."""

from decimal import Decimal
from typing import Annotated

from pydantic import BeforeValidator

from egodata_assets.core.records.user_input import UserInput


def as_share(value: object) -> float:
    """Parse a share to keep, such as `0.7` or `70%`. Raise ValueError unless it is above 0 and at most 1."""
    text = str(value).strip()
    try:
        share = float(Decimal(text.removesuffix("%")) / (100 if text.endswith("%") else 1))
    except (ArithmeticError, ValueError):
        share = 0
    if not 0 < share <= 1:
        raise ValueError(f"is {value!r}, which is not a share above 0 and at most 1. Write it like 0.7 or 70%.")
    return share


KeptShare = Annotated[float, BeforeValidator(as_share)]


class CurationPolicy(UserInput):
    """A program's `curation` section: how much of train its releases keep."""

    keep: KeptShare | None = None  # of each task, by score
