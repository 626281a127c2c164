"""What a check reports: one problem for each code, with its consequence, its fix and where it occurs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from egodata_assets.core.records.time import Interval, to_s
from egodata_assets.operations.check.wording import WORDING


@dataclass(frozen=True)
class Occurrence:
    """One place where a problem shows."""

    episode: str | None  # None for the dataset as a whole
    message: str
    stretches: tuple[Interval, ...] = ()


@dataclass(frozen=True)
class Problem:
    """All that was found under one code. A fault fails the check, and a warning does not."""

    code: str
    is_fault: bool
    consequence: str
    fix: str
    occurrences: tuple[Occurrence, ...]

    @property
    def episodes(self) -> list[str]:
        """Return the episodes in which it occurs."""
        return list(dict.fromkeys(place.episode for place in self.occurrences if place.episode))

    def report(self) -> dict[str, Any]:
        """Return it as `--json` prints it."""
        return {
            "code": self.code,
            "consequence": self.consequence,
            "fix": self.fix,
            "episodes": self.episodes,
            "occurrences": [
                {
                    "episode": place.episode,
                    "message": place.message,
                    "stretches": [{"start_s": to_s(s.start_ns), "end_s": to_s(s.end_ns)} for s in place.stretches],
                }
                for place in self.occurrences
            ],
        }


def fault(code: str, message: str, episode: str | None = None, stretches: tuple[Interval, ...] = ()) -> Problem:
    """Return one occurrence of a fault that has a wording."""
    return Problem(code, True, *WORDING[code], (Occurrence(episode, message, stretches),))


def warning(code: str, message: str, episode: str | None = None, stretches: tuple[Interval, ...] = ()) -> Problem:
    """Return one occurrence of a warning that has a wording."""
    return replace(fault(code, message, episode, stretches), is_fault=False)


def merged(problems: Iterable[Problem]) -> list[Problem]:
    """Join the problems of each code. Faults come first, and then those that touch the most episodes."""
    by_code: dict[tuple[str, bool], list[Problem]] = {}
    for problem in problems:
        by_code.setdefault((problem.code, problem.is_fault), []).append(problem)
    joined = [
        replace(same[0], occurrences=tuple(dict.fromkeys(place for each in same for place in each.occurrences)))
        for same in by_code.values()
    ]
    return sorted(joined, key=lambda problem: (not problem.is_fault, -len(problem.episodes), problem.code))
