"""Checks a source, and gathers what was found."""

import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from egodata_assets.capture.ingest import finding
from egodata_assets.capture.ingest.discover import Arrival, Discovery
from egodata_assets.core import progress, settings
from egodata_assets.core.errors import EgodataError, UsageError, counted, nearest, some_of
from egodata_assets.core.records.checks import Disposition
from egodata_assets.curation.demonstrations import in_common_units
from egodata_assets.curation.rig_lags import CaptureLags, RigLag, pool_lags
from egodata_assets.curation.scoring.scores import Score, score_demonstrations
from egodata_assets.operations.check.comparisons import compare
from egodata_assets.operations.check.examination import Examination, ExaminedEpisode
from egodata_assets.operations.check.gate_problems import problems_of
from egodata_assets.operations.check.lerobot_audit import LeRobotAudit
from egodata_assets.operations.check.problems import Problem, fault, merged, warning
from egodata_assets.operations.check.wording import DATASET_WORDING
from egodata_assets.operations.check.workers import examining
from egodata_assets.pipeline.run import user_programs
from egodata_assets.sources.readers import lerobot
from egodata_assets.stages import all_gates

_LAG_GATES = {False: "robot_video_lag", True: "camera_lag"}  # by whether two cameras are compared


@dataclass(frozen=True)
class Report:
    """What a check of one source found."""

    source: str
    examinations: Mapping[str, Examination]  # by the name of each episode of a dataset, or of each recording
    problems: list[Problem]  # faults first
    scores: list[Score]  # of the episodes that are not held, worst first
    lags: list[RigLag]

    @property
    def faults(self) -> list[Problem]:
        """Return the problems that fail the check."""
        return [problem for problem in self.problems if problem.is_fault]

    @property
    def warnings(self) -> list[Problem]:
        """Return the problems that do not fail it."""
        return [problem for problem in self.problems if not problem.is_fault]

    @property
    def episodes(self) -> list[ExaminedEpisode]:
        """Return every episode that could be read."""
        return [episode for examination in self.examinations.values() for episode in examination.episodes]

    @property
    def idle_s(self) -> dict[str, float]:
        """Return how much `trim` would cut from each episode that it would change."""
        active = {
            e.demonstration.id: e.duration_s - (e.active_s[1] - e.active_s[0])
            for e in self.episodes
            if e.active_s and not e.is_held
        }
        return {name: round(seconds, 3) for name, seconds in active.items() if seconds > 1e-3}

    @property
    def unmeasured(self) -> dict[str, int]:
        """Return in how many captures each gate had too little to go on, leaving out lags that pooling measured."""
        pooled = {_LAG_GATES[rig.lag.is_of_cameras] for rig in self.lags if rig.lag.lag_s is not None}
        names = (
            {check.name for check in examination.checks if check.disposition is Disposition.UNVERIFIED} - pooled
            for examination in self.examinations.values()
        )
        return dict(sorted(Counter(name for unverified in names for name in unverified).items()))

    def report(self) -> dict[str, Any]:
        """Return it as `--json` prints it."""
        idle_s = self.idle_s
        return {
            "source": self.source,
            "passed": not self.faults,
            "episodes": list(self.examinations),
            "duration_s": round(sum(examination.duration_s for examination in self.examinations.values()), 3),
            "faults": [problem.report() for problem in self.faults],
            "warnings": [problem.report() for problem in self.warnings],
            "scores": [asdict(score) for score in self.scores],
            "trims": [
                {"episode": name, "start_s": episode.active_s[0], "end_s": episode.active_s[1], "idle_s": idle_s[name]}
                for episode in self.episodes
                if episode.active_s and (name := episode.demonstration.id) in idle_s
            ],
            "video_lags": [rig.report() for rig in self.lags],
            "not_measured": self.unmeasured,
        }


def check_source(
    source: str, *, program: str | None = None, ignored: Collection[str] = (), episodes: range | None = None
) -> Report:
    """Find the faults and the worst episodes of a dataset or of recordings, and write nothing that lasts.

    `program` names the program whose limits apply. The faults with an `ignored` code are reported as warnings.
    `episodes` checks only those of each dataset.
    """
    codes = {*DATASET_WORDING, *(gate.name for gate in all_gates())}
    for code in sorted(set(ignored) - codes):
        raise UsageError(f"There is no code `{code}` to ignore. The nearest is `{nearest(code, codes)}`.")
    if program:
        user_programs().get(program)
    discovery = finding.find(source, settings.lake_location(), episodes)
    if not (discovery.arrivals or discovery.faults):
        raise EgodataError(f"{source}: it holds no dataset or recording that can be read. See Sources in the manual.")
    arrivals = _by_name(discovery.arrivals)
    with tempfile.TemporaryDirectory(prefix="egodata-check-") as scratch:
        examinations, problems = _examine_all(arrivals, program, Path(scratch), episodes)
    lags = pool_lags(CaptureLags(name, each.keys, each.lags) for name, each in examinations.items())
    by_gates = (problem for name, each in examinations.items() for problem in problems_of(name, each))
    problems += [*_of_discovery(discovery), *_with_rig_lags(list(by_gates), lags), *compare(examinations)]
    problems = [replace(problem, is_fault=False) if problem.code in ignored else problem for problem in problems]
    usable = [e.demonstration for each in examinations.values() for e in each.episodes if not e.is_held]
    scores = score_demonstrations(in_common_units([each for each in usable if each.valid.any()]))
    return Report(source, examinations, merged(problems), scores, lags)


def _by_name(arrivals: Sequence[Arrival]) -> dict[str, Arrival]:
    """Name each upload by as little of its address as tells it from the others."""
    addresses = [arrival.source.removesuffix(arrival.suffix).rstrip("/") for arrival in arrivals]
    if len(set(addresses)) == 1 and all(arrival.suffix for arrival in arrivals):
        return {arrival.suffix[1:]: arrival for arrival in arrivals}
    folders = zip(*(address.split("/")[:-1] for address in addresses), strict=False)
    folder = "/".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, folders))
    return {f"{a.removeprefix(f'{folder}/')}{each.suffix}": each for a, each in zip(addresses, arrivals, strict=True)}


def _examine_all(
    arrivals: Mapping[str, Arrival], program: str | None, scratch: Path, episodes: range | None
) -> tuple[dict[str, Examination], list[Problem]]:
    """Examine every upload, and audit the metadata of LeRobot datasets here meanwhile."""
    examinations, problems = dict[str, Examination](), list[Problem]()
    audits: dict[str | None, LeRobotAudit] = {}
    with (
        examining(list(arrivals.values()), program, scratch) as futures,
        progress.task(f"Checking {counted(len(arrivals), 'episode')}", len(arrivals)) as advance,
    ):
        for name, arrival in arrivals.items():
            if _is_lerobot(arrival) and arrival.dataset_location not in audits:
                audit = LeRobotAudit(arrival, name.removesuffix(arrival.suffix[1:]), scratch, episodes)
                audits[arrival.dataset_location] = audit
                problems += audit.problems()
        in_turn = finding.discarding_downloads(list(arrivals.values()))
        for arrival, name, future in zip(in_turn, arrivals, futures, strict=True):
            examinations[name] = _named(future.result(), name)
            if _is_lerobot(arrival):
                problems += audits[arrival.dataset_location].video_problems(name, examinations[name].cameras)
            advance(1)
    return examinations, problems


def _is_lerobot(arrival: Arrival) -> bool:
    return bool(arrival.part and arrival.part.reader == lerobot.READER.name)


def _named(examination: Examination, name: str) -> Examination:
    """Give the episodes their name in the source, since they have no id in any lake."""
    episodes = []
    for episode in examination.episodes:
        own = f"{name}#{episode.demonstration.id.rpartition('.')[2]}" if examination.episodes[1:] else name
        episodes.append(replace(episode, demonstration=replace(episode.demonstration, id=own, capture=name)))
    return replace(examination, episodes=episodes)


def _of_discovery(discovery: Discovery) -> Iterator[Problem]:
    yield from (fault("unreadable", message) for message in discovery.faults)
    audited = tuple({f"{a.source.removesuffix(a.suffix)}: " for a in discovery.arrivals if _is_lerobot(a)})
    for remark in discovery.remarks:
        if "passed over" in remark or not remark.startswith(audited):
            yield warning("passed_over", remark)
    if discovery.passed_over:
        yield warning(
            "passed_over", f"These are no recording, and no manifest lists them: {some_of(discovery.passed_over)}."
        )


def _with_rig_lags(problems: Sequence[Problem], lags: Sequence[RigLag]) -> Iterator[Problem]:
    """Report a rig's lag once, in place of the same lag in each of its episodes."""
    explained = set()
    for rig in (rig for rig in lags if rig.passed is False):
        code = _LAG_GATES[rig.lag.is_of_cameras]
        explained |= {(code, name) for name in rig.captures}
        for name in rig.captures:
            problem = fault(code, rig.message, name)
            yield (
                replace(problem, fix=f"Shift the video. After `egodata ingest`, run `{rig.fix}`.")
                if rig.fix
                else problem
            )
    for problem in problems:
        if (problem.code, problem.episodes[0]) not in explained or problem.occurrences[0].stretches:
            yield problem
