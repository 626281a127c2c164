"""Converts durations in seconds to offsets in steps, with exact fractions."""

import math
from dataclasses import dataclass
from fractions import Fraction

from egodata_assets.batches.recipe import Rounding, Window
from egodata_assets.core.errors import UsageError, counted

type Offsets = tuple[int, ...]


@dataclass(frozen=True)
class Stepper:
    """A converter from seconds to steps at one frame rate, which appends to `notes` whenever it rounds."""

    rate_hz: Fraction
    rounding: Rounding
    notes: list[str]

    def steps(self, name: str, seconds: Fraction) -> int:
        """Return a duration as a whole number of steps. `name` is the setting to cite in messages."""
        return self._multiples_in_steps(name, seconds, 1)[0]

    def past(self, name: str, window: Window | None) -> Offsets:
        """Return the offsets of a past window, which ends with the present step (0)."""
        if window is None:
            return (0,)
        if window.every_s is None:
            return tuple(range(1 - self.steps(name, window.seconds), 1))
        earlier = self._multiples_in_steps(name, window.every_s, window.seconds // window.every_s - 1)
        return (*(-offset for offset in reversed(earlier)), 0)

    def future(self, name: str, window: Window) -> Offsets:
        """Return the offsets of a future window, which begins after the present step."""
        if window.every_s is None:
            return tuple(range(1, self.steps(name, window.seconds) + 1))
        return self._multiples_in_steps(name, window.every_s, window.seconds // window.every_s)

    def _multiples_in_steps(self, name: str, seconds: Fraction, multiples: int) -> Offsets:
        """Return the first multiples of `seconds` in steps, each rounded separately so that errors do not add up."""
        exact_steps = seconds * self.rate_hz
        conversion = f"`{name}`: {float(seconds):g} s is {float(exact_steps):.6g} steps at {self.rate_hz} fps"
        if exact_steps < 1 and self.rounding == "refuse":
            raise UsageError(f"{conversion}, less than one. Give at least '{1 / self.rate_hz}' s.")
        if exact_steps.denominator == 1 or not multiples:
            return tuple(int(exact_steps) * n for n in range(1, multiples + 1))
        if self.rounding == "refuse":
            raise UsageError(
                f"{conversion}, not a whole number. Give a multiple of '{1 / self.rate_hz}' s, "
                "or set the recipe's `rounding` to nearest, up or down."
            )
        half = Fraction(1, 2) if self.rounding == "nearest" else 0
        round_steps = math.ceil if self.rounding == "up" else math.floor
        offsets = tuple(round_steps(exact_steps * n + half) for n in range(1, multiples + 1))
        if len({0, *offsets}) <= multiples:
            raise UsageError(f"{conversion}, less than one. Give at least '{1 / self.rate_hz}' s.")
        reach = f"{counted(offsets[-1], 'step')}, or {float(offsets[-1] / self.rate_hz):.6g} s"
        self.notes.append(f"{conversion}. With the rounding `{self.rounding}`, it reaches {reach}.")
        return offsets
