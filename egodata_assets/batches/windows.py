"""Seconds as steps from the present one, in exact fractions."""

import math
from dataclasses import dataclass
from fractions import Fraction

from egodata_assets.batches.recipe import Rounding, Window
from egodata_assets.core.errors import UsageError, counted

type Offsets = tuple[int, ...]


@dataclass(frozen=True)
class Stepper:
    rate_hz: Fraction
    rounding: Rounding
    notes: list[str]

    def steps(self, name: str, seconds: Fraction) -> int:
        return self._whole(name, seconds, 1)[0]

    def past(self, name: str, window: Window | None) -> Offsets:
        """Ends with the present step."""
        if window is None:
            return (0,)
        if window.every_s is None:
            return tuple(range(1 - self.steps(name, window.seconds), 1))
        earlier = self._whole(name, window.every_s, window.seconds // window.every_s - 1)
        return (*(-offset for offset in reversed(earlier)), 0)

    def future(self, name: str, window: Window) -> Offsets:
        """Begins after the present step."""
        if window.every_s is None:
            return tuple(range(1, self.steps(name, window.seconds) + 1))
        return self._whole(name, window.every_s, window.seconds // window.every_s)

    def _whole(self, name: str, seconds: Fraction, multiples: int) -> Offsets:
        """Each multiple is rounded by itself, so the error does not grow along the window."""
        exact = seconds * self.rate_hz
        fact = f"`{name}`: {float(seconds):g} s is {float(exact):.6g} steps at {self.rate_hz} fps"
        if exact < 1 and self.rounding == "refuse":
            raise UsageError(f"{fact}, less than one. Give at least '{1 / self.rate_hz}' s.")
        if exact.denominator == 1 or not multiples:
            return tuple(int(exact) * n for n in range(1, multiples + 1))
        if self.rounding == "refuse":
            raise UsageError(
                f"{fact}, not a whole number. Give a multiple of '{1 / self.rate_hz}' s, "
                "or set the recipe's `rounding` to nearest, up or down."
            )
        half = Fraction(1, 2) if self.rounding == "nearest" else 0
        to_whole = math.ceil if self.rounding == "up" else math.floor
        offsets = tuple(to_whole(exact * n + half) for n in range(1, multiples + 1))
        if len({0, *offsets}) <= multiples:
            raise UsageError(f"{fact}, less than one. Give at least '{1 / self.rate_hz}' s.")
        reach = f"{counted(offsets[-1], 'step')}, or {float(offsets[-1] / self.rate_hz):.6g} s"
        self.notes.append(f"{fact}. With the rounding `{self.rounding}`, it reaches {reach}.")
        return offsets
