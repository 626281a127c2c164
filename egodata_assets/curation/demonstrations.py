"""An episode's states and actions as arrays, which is all that scoring needs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.arrays import Flags
from egodata_assets.core.records.state import Course


@dataclass(frozen=True)
class Demonstration:
    """One episode, with a row for each step. Without a state or an action, that array has no columns."""

    id: str
    capture: str
    task: str | None
    robot: str | None  # only episodes with the same robot, names and rate are compared
    rate_hz: float
    start_s: float  # of its first step, on the capture's master clock
    state: NDArray[np.float32]
    action: NDArray[np.float32]
    valid: Flags  # the steps at which both were measured
    state_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    course: Course = "unknown"

    @property
    def steps(self) -> int:
        """Return its number of steps."""
        return len(self.valid)
