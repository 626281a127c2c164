"""From a capture, a calibration or a guideline to every release that used it, also through what was made from it."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.builder import annotations_of
from egodata_assets.capture.annotations.history import guidelines_of
from egodata_assets.core.errors import EgodataError, UsageError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.store import read_file
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import Record, is_name
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.feedback import TrainingRun
from egodata_assets.core.records.release import Plan, ReleasedEpisode
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.streams import Reading
from egodata_assets.pipeline import staleness
from egodata_assets.release import recall, versions
from egodata_assets.reports.feedback.runs import training_runs
from egodata_assets.reports.feedback.training import guideline_versions


class Use(Record):
    release: str
    state: str
    digest: str
    episodes: tuple[str, ...]
    derived: tuple[str, ...]  # those of its episodes that were made from what has it
    runs: tuple[str, ...]  # that say that they trained on one of these episodes
    ships_it: bool = False  # a guideline's text


class Uses(Record):
    of: str
    releases: tuple[Use, ...]
    unknown: tuple[str, ...]  # erased releases, of which too little is left to tell


def of_capture(lake: Lake, programs: Programs, written: str) -> Uses:
    capture = ledger.owner_of(lake, written) or staleness.resolve(lake, written)
    found = list(_uses(lake, programs, lambda state: state.id == capture))
    for name, gone in versions.erased(lake).items():
        if episodes := tuple(each for each in gone.other_episodes if ledger.owner_of(lake, each) == capture):
            runs = _trained_on(training_runs(lake), gone.digest, episodes)
            found.append(
                Use(release=str(name), state="erased", digest=gone.digest, episodes=episodes, derived=(), runs=runs)
            )
    return Uses(of=f"capture {capture}", releases=tuple(found), unknown=())


def of_calibration(lake: Lake, programs: Programs, written: str) -> Uses:
    sha256 = written.lower().removeprefix("sha256:")
    if not re.fullmatch("[0-9a-f]{12,64}", sha256):
        sha256 = hashlib.sha256(read_file(written)[1]).hexdigest()

    def has_it(state: CaptureState) -> bool:
        files = lake.require(state.records["revision"], Revision).files
        own = [files[path] for path in state.manifest.calibration_paths if path in files]
        for reading in (lake.pinned(at, Reading) for name, at in state.records.items() if name.startswith("file:")):
            own += [reading.files[reading.result.calibration]] if reading.result.calibration else []
        return any(each.sha256.startswith(sha256) for each in own)

    return Uses(of=f"calibration {sha256}", releases=tuple(_uses(lake, programs, has_it)), unknown=_erased(lake))


def of_guideline(lake: Lake, programs: Programs, written: str) -> Uses:
    program, _, number = written.rpartition(":")
    if not is_name(program) or not number.isdecimal():
        raise UsageError(f"{written!r} is not a guideline. Write PROGRAM:VERSION, as in ego:2.")
    if not 1 <= (version := int(number)) <= (published := len(guidelines_of(lake, program))):
        raise EgodataError(f"`{program}` has no guideline {number}. It has {counted(published, 'version')}, from 1.")

    def is_its_own(capture: str) -> bool:
        """A capture's labels follow its own program's guideline, whichever program draws on it."""
        state = ledger.current_state(lake, capture)[1]
        return bool(state and state.program == program)

    def has_it(state: CaptureState) -> bool:
        labels = annotations_of(lake, state).labels
        return any(each.is_usable and each.label.guideline == version for each in labels) and is_its_own(state.id)

    def follows_it(plan: Plan, episode: ReleasedEpisode) -> bool:
        return version in guideline_versions(lake, plan, episode)

    def ships_it(plan: Plan) -> bool:
        return bool(plan.guideline and (plan.guideline.program, plan.guideline.version) == (program, version))

    found = _uses(lake, programs, has_it, follows_it, ships_it)
    return Uses(of=f"guideline {program}:{version}", releases=tuple(found), unknown=_erased(lake))


def _uses(
    lake: Lake,
    programs: Programs,
    has_it: Callable[[CaptureState], bool],
    reaches: Callable[[Plan, ReleasedEpisode], bool] = lambda *_: True,
    ships_it: Callable[[Plan], bool] = lambda _: False,
) -> Iterator[Use]:
    """A release's captures are as it pinned them. Their sources were not pinned, so any state of theirs counts."""

    def sources(state: CaptureState) -> set[str]:
        named = state.manifest.provenance.sources if state.manifest.provenance else ()
        return {capture for each in named if (capture := ledger.owner_of(lake, each))}

    @cache
    def ever(capture: str) -> tuple[bool, set[str]]:
        states = lake.history(ledger.states(capture), CaptureState)
        return any(map(has_it, states)), {source for each in states for source in sources(each)}

    @cache
    def how(location: str) -> tuple[bool, bool]:
        """Whether it has it, and whether it was made from what has."""
        state = lake.require(location, CaptureState)
        seen, waiting = set[str](), sources(state)
        while waiting:
            seen |= waiting
            waiting = {source for each in waiting for source in ever(each)[1]} - seen
        return has_it(state), any(ever(each)[0] for each in seen)

    affected, runs = recall.affected(lake, programs), training_runs(lake)
    for name in versions.names(lake):
        release = versions.load(lake, name)
        plan, episodes, derived = release.record.result.plan, [], []
        for each in plan.episodes:
            is_own, is_derived = how(plan.pinned[each.capture].state)
            is_own = is_own and reaches(plan, each)
            episodes += [each.id] * (is_own or is_derived)
            derived += [each.id] * (is_derived and not is_own)
        if episodes or ships_it(plan):
            yield Use(
                release=str(name),
                state=release.state_without_a_right if name in affected else release.state,
                digest=plan.digest,
                episodes=tuple(episodes),
                derived=tuple(derived),
                runs=_trained_on(runs, plan.digest, episodes),
                ships_it=ships_it(plan),
            )


def _trained_on(runs: Sequence[TrainingRun], digest: str, episodes: Sequence[str]) -> tuple[str, ...]:
    return tuple(run.name for run in runs if run.digest == digest and {*episodes} & {*(run.episodes or ())})


def _erased(lake: Lake) -> tuple[str, ...]:
    return tuple(map(str, versions.erased(lake)))
