"""How robot datasets say that an episode succeeded: with a flag, or by the folder that it was filed in."""

import re

import numpy as np

from egodata_assets.core.records.manifest import Outcome

SUCCESS_FLAGS = ("success", "is_success", "successful", "episode_success", "task_success", "is_episode_successful")
FAILURE_FLAGS = ("failure", "failed", "is_failure")
_FOLDERS = {"success": Outcome.SUCCESS, "failure": Outcome.FAILURE}
_DEPTH = 4  # DROID's episodes are `failure/DATE/TIME/trajectory.h5`


def as_flag(value: object) -> bool | None:
    """Read one boolean, 0 or 1, or the word for either. Anything else, such as a score, is None."""
    values = np.ravel(np.asarray(value, object))
    if len(values) != 1:
        return None
    one = values[0].decode(errors="replace") if isinstance(values[0], bytes) else values[0]
    if isinstance(one, str):
        return {"true": True, "1": True, "false": False, "0": False}.get(one.strip().lower())
    return bool(one) if isinstance(one, int | float | np.number | np.bool_) and one in (0, 1) else None


def outcome_of_path(path: str) -> Outcome | None:
    """Return the outcome that the nearest folder called `success` or `failure` gives, if one is close by."""
    names = re.split(r"[/\\]+", path.lower().rstrip("/\\"))[-_DEPTH:]
    return next((_FOLDERS[name] for name in reversed(names) if name in _FOLDERS), None)


def worst_outcome(*outcomes: Outcome | None) -> Outcome | None:
    """Where a source contradicts itself the failure counts, so that it never reaches a policy as a success."""
    return next(
        (outcome for outcome in (Outcome.FAILURE, Outcome.INTERRUPTED, Outcome.SUCCESS) if outcome in outcomes), None
    )
