"""The command `check`."""

import re
import shlex
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from egodata_assets.capture.ingest.episode_ranges import parse_episodes
from egodata_assets.cli.output import Output
from egodata_assets.cli.progress_display import span
from egodata_assets.core.errors import counted, some_of
from egodata_assets.operations.check.problems import Problem
from egodata_assets.operations.check.report import Report, check_source

_LINES_SHOWN, _SCORES_SHOWN, _REASONS_SHOWN = 4, 5, 3
_NUMBERED = re.compile(r"episode-0*(\d+)")


def check(arguments: Namespace, out: Output) -> int:
    """Print a source's faults, warnings and worst episodes, and return 1 if it has a fault."""
    episodes = parse_episodes(arguments.episodes)
    report = check_source(arguments.source, program=arguments.program, ignored=arguments.ignore, episodes=episodes)
    if out.as_json:
        out.json(report.report())
    else:
        out.say(report.source, "bold")
        out.paragraph(_summary(report))
        for problem in report.problems:
            _print_problem(problem, arguments.all, out)
        _print_scores(report, arguments.all, out)
        _print_measurements(report, out)
        _print_verdict(report, out)
    return 1 if report.faults else 0


def _summary(report: Report) -> str:
    examinations = report.examinations.values()
    formats = Counter(each.device["format"] for each in examinations if "format" in each.device)
    cameras = {f"{name} {p.width}x{p.height}": None for each in examinations for name, p in each.cameras.items()}
    parts = [*formats, counted(len(examinations), _noun(report)), span(sum(each.duration_s for each in examinations))]
    demonstrations = [episode.demonstration for episode in report.episodes]
    if len({(each.rate_hz, len(each.state_names), len(each.action_names)) for each in demonstrations}) == 1:
        first = demonstrations[0]
        parts.append(f"{first.rate_hz:.4g} Hz")
        parts += [
            f"{len(n)} values of {key}"
            for key, n in (("state", first.state_names), ("action", first.action_names))
            if n
        ]
    return ", ".join([*parts, some_of(cameras, 4) or "no video"])


def _noun(report: Report) -> str:
    return "episode" if any("dataset" in each.keys for each in report.examinations.values()) else "recording"


def _short(text: str) -> str:
    return re.sub(rf"(?<![#\w-]){_NUMBERED.pattern}\b", r"episode \1", text)


def _listed(names: Sequence[str], most: int) -> str:
    """Name episodes as "episodes 3, 5-9" where they are numbered."""
    matches = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    if len(matches) < len(names):
        return some_of(names, max(most // 4, 1))
    numbers = np.unique([int(match[1]) for match in matches])
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    shown = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:most]]
    rest = sum(map(len, runs[most:]))
    return f"episode{'s' * (len(numbers) > 1)} {', '.join(shown)}" + f" and {rest:,} more" * bool(rest)


def _places(problem: Problem, shows_all: bool) -> Iterator[str]:
    """Yield a line for each different message, with the episodes that have it."""
    by_message: dict[str, list[str]] = {}
    for place in problem.occurrences:
        by_message.setdefault(_short(place.message), []).extend([place.episode] if place.episode else [])
    most = 10**6 if shows_all else 10
    shown = list(by_message) if shows_all or len(by_message) <= _LINES_SHOWN else list(by_message)[: _LINES_SHOWN - 2]
    for message in shown:
        where = f"{_listed(by_message[message], most)}: " if by_message[message] else ""
        yield where + message[0].upper() + message[1:] if re.match(r"(its?|the|in) ", message) else where + message
    if rest := [message for message in by_message if message not in shown]:
        names = list(dict.fromkeys(name for message in rest for name in by_message[message]))
        yield f"{len(rest):,} more like these{f', in {_listed(names, most)}' * bool(names)}. --all lists them."


def _print_problem(problem: Problem, shows_all: bool, out: Output) -> None:
    count = f"  ({counted(len(problem.episodes), 'episode')})" * (len(problem.episodes) > 1)
    kind, style = ("FAULT", "bold red") if problem.is_fault else ("WARNING", "bold yellow")
    out.say(f"\n{kind}  {problem.code}{count}", style)
    for line in _places(problem, shows_all):
        out.paragraph(line, "  ", "    ")
    out.paragraph(problem.consequence, "  Effect: ")
    out.paragraph(problem.fix, "  Fix:    ")


def _print_scores(report: Report, shows_all: bool, out: Output) -> None:
    scored = [score for score in report.scores if score.score is not None and (score.peers or score.reasons)]
    shown = scored if shows_all else [score for score in scored if score.reasons][:_SCORES_SHOWN]
    rows = (
        (
            _short(score.episode),
            f"{score.score:.2f}",
            "\n".join(
                f"at {reason.at_s:.1f} s: {_short(reason.message)}"
                for reason in score.reasons[: None if shows_all else _REASONS_SHOWN]
            ),
        )
        for score in shown
    )
    out.table(
        ("", "score", "what to look at"),
        rows,
        "Worst episodes, by an estimate from 0 to 1. Watch one before you drop it.",
    )
    out.say()
    if scored:
        median = np.median([score.score or 0 for score in scored])
        text = f"{counted(len(scored), 'episode')} compared, with a median of {median:.2f}."
        out.paragraph(text + " None stands out." * (not shown), "Scores:       ")


def _print_measurements(report: Report, out: Output) -> None:
    if idle_s := report.idle_s:
        total_s, longest = sum(episode.duration_s for episode in report.episodes), max(idle_s, key=idle_s.__getitem__)
        text = (
            f"`egodata trim` would cut {sum(idle_s.values()):,.1f} s ({sum(idle_s.values()) / total_s:.0%}) from the "
        )
        text += f"ends of {counted(len(idle_s), 'episode')}. The most is {idle_s[longest]:.1f} s, in {_short(longest)}."
        out.paragraph(text, "Idle time:    ")
    for number, rig in enumerate(rig for rig in report.lags if rig.passed is not False and rig.lag.lag_s is not None):
        others = f" The lag differs in {_listed(list(rig.outliers), 10)}." if rig.outliers else ""
        out.paragraph(rig.message + others, " " * 14 if number else "Video lag:    ")
    if unmeasured := report.unmeasured:
        total = len(report.examinations)
        names = (name if count == total else f"{name} (in {count:,})" for name, count in unmeasured.items())
        out.paragraph(f"These gates had too little to go on: {', '.join(names)}.", "Not measured: ")


def _print_verdict(report: Report, out: Output) -> None:
    warnings = counted(len(report.warnings), "warning") if report.warnings else "no warning"
    if faults := report.faults:
        touched = {name for problem in faults for name in problem.episodes}
        total = len(touched | report.examinations.keys())
        where = (
            f" {len(touched):,} of {counted(total, _noun(report))} {'has' if len(touched) == 1 else 'have'} a fault."
        )
        out.say(f"\nFAILED with {counted(len(faults), 'fault')} and {warnings}.{where * bool(touched)}", "bold red")
    else:
        out.say(f"\nPASSED with no fault and {warnings}.", "bold green")
    if any(not episode.is_held for episode in report.episodes):
        out.say(f"To make a training release of what is sound, begin with: egodata ingest {shlex.quote(report.source)}")
        out.say("If you have the rights to it, add --allow all. Nothing is released without them.")
