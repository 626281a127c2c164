"""Reads whether an episode succeeded, from a flag or from the name of the folder that holds it."""

import re

import numpy as np

from egodata_assets.core.records.manifest import Outcome

SUCCESS_FLAGS = ("success", "is_success", "successful", "episode_success", "task_success", "is_episode_successful")
FAILURE_FLAGS = ("failure", "failed", "is_failure")
_FOLDERS = {"success": Outcome.SUCCESS, "failure": Outcome.FAILURE}
_PATH_PARTS_SEARCHED = 4  # DROID's episodes are `failure/DATE/TIME/trajectory.h5`


def as_flag(value: object) -> bool | None:
    """Interpret a single boolean, 0, 1, "true" or "false". Return None for anything else, such as a score."""
    values = np.ravel(np.asarray(value, object))
    if len(values) != 1:
        return None
    scalar = values[0].decode(errors="replace") if isinstance(values[0], bytes) else values[0]
    if isinstance(scalar, str):
        return {"true": True, "1": True, "false": False, "0": False}.get(scalar.strip().lower())
    return bool(scalar) if isinstance(scalar, int | float | np.number | np.bool_) and scalar in (0, 1) else None


def outcome_of_path(path: str) -> Outcome | None:
    """Return the outcome named by a `success` or `failure` folder among a path's last four parts, or None."""
    names = re.split(r"[/\\]+", path.lower().rstrip("/\\"))[-_PATH_PARTS_SEARCHED:]
    return next((_FOLDERS[name] for name in reversed(names) if name in _FOLDERS), None)


def worst_outcome(*outcomes: Outcome | None) -> Outcome | None:
    """Return the worst of conflicting outcomes, so that a failure never reaches a policy as a success."""
    return next(
        (outcome for outcome in (Outcome.FAILURE, Outcome.INTERRUPTED, Outcome.SUCCESS) if outcome in outcomes), None
    )
