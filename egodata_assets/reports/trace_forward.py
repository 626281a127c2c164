"""Finds the releases that used a capture, a calibration or a guideline, directly or through derived data."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import polars as pl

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
from egodata_assets.pipeline import selection
from egodata_assets.release import recall, versions
from egodata_assets.reports.feedback.runs import training_runs
from egodata_assets.reports.feedback.training import guideline_versions


class ReleaseUse(Record):
    """The episodes of one release that used the traced item."""

    release: str
    state: str
    digest: str
    episodes: tuple[str, ...]
    derived: tuple[str, ...]  # the subset of `episodes` that used it only through a source capture
    runs: tuple[str, ...]  # training runs that report using one of these episodes
    ships_it: bool = False  # the release includes the guideline's text


class ForwardTrace(Record):
    """Every release that used a capture, a calibration or a guideline."""

    of: str
    releases: tuple[ReleaseUse, ...]
    unknown: tuple[str, ...]  # erased releases, which can no longer be checked


def trace_capture(lake: Lake, programs: Programs, reference: str) -> ForwardTrace:
    """Find the releases that used a capture, including erased ones."""
    capture = ledger.owner_of(lake, reference) or selection.resolve(lake, reference)
    uses = list(_uses(lake, programs, lambda state: state.id == capture, suspects=[capture]))
    for name, erasure in versions.erased(lake).items():
        if episodes := tuple(
            episode for episode in erasure.other_episodes if ledger.owner_of(lake, episode) == capture
        ):
            runs = _trained_on(training_runs(lake), erasure.digest, episodes)
            uses.append(
                ReleaseUse(
                    release=str(name), state="erased", digest=erasure.digest, episodes=episodes, derived=(), runs=runs
                )
            )
    return ForwardTrace(of=f"capture {capture}", releases=tuple(uses), unknown=())


def trace_calibration(lake: Lake, programs: Programs, reference: str) -> ForwardTrace:
    """Find the releases that used a calibration, given as a file or as 12 or more digits of its SHA-256."""
    sha256 = reference.lower().removeprefix("sha256:")
    if not re.fullmatch("[0-9a-f]{12,64}", sha256):
        sha256 = hashlib.sha256(read_file(reference)[1]).hexdigest()

    def matches(state: CaptureState) -> bool:
        files = lake.require(state.records["revision"], Revision).files
        checksums = [files[path] for path in state.manifest.calibration_paths if path in files]
        for reading in (
            lake.pinned(location, Reading) for name, location in state.records.items() if name.startswith("file:")
        ):
            checksums += [reading.files[reading.result.calibration]] if reading.result.calibration else []
        return any(checksum.sha256.startswith(sha256) for checksum in checksums)

    return ForwardTrace(
        of=f"calibration {sha256}", releases=tuple(_uses(lake, programs, matches)), unknown=_erased(lake)
    )


def trace_guideline(lake: Lake, programs: Programs, reference: str) -> ForwardTrace:
    """Find the releases whose labels follow a guideline, given as `PROGRAM:VERSION`, or that include its text."""
    program, _, number = reference.rpartition(":")
    if not is_name(program) or not number.isdecimal():
        raise UsageError(f"{reference!r} is not a guideline. Write PROGRAM:VERSION, as in ego:2.")
    if not 1 <= (version := int(number)) <= (published := len(guidelines_of(lake, program))):
        raise EgodataError(f"`{program}` has no guideline {number}. It has {counted(published, 'version')}, from 1.")

    def is_in_program(capture: str) -> bool:
        """Check the capture's own program, whose guideline its labels follow in any release."""
        state = ledger.current_state(lake, capture)[1]
        return bool(state and state.program == program)

    def matches(state: CaptureState) -> bool:
        labels = annotations_of(lake, state).labels
        return any(label.is_usable and label.label.guideline == version for label in labels) and is_in_program(state.id)

    def follows_it(plan: Plan, episode: ReleasedEpisode) -> bool:
        return version in guideline_versions(lake, plan, episode)

    def ships_it(plan: Plan) -> bool:
        return bool(plan.guideline and (plan.guideline.program, plan.guideline.version) == (program, version))

    uses = _uses(lake, programs, matches, follows_it, ships_it)
    return ForwardTrace(of=f"guideline {program}:{version}", releases=tuple(uses), unknown=_erased(lake))


def _uses(
    lake: Lake,
    programs: Programs,
    matches: Callable[[CaptureState], bool],
    applies_to: Callable[[Plan, ReleasedEpisode], bool] = lambda *_: True,
    ships_it: Callable[[Plan], bool] = lambda _: False,
    suspects: Sequence[str] | None = None,
) -> Iterator[ReleaseUse]:
    """Yield each release with an episode whose capture, or any ancestor of it, `matches`.

    A release's captures are tested as it pinned them. Their sources are not pinned, so any past state counts.
    `suspects` names the only captures that can match, where those are known.
    """

    def sources(state: CaptureState) -> set[str]:
        references = state.manifest.provenance.sources if state.manifest.provenance else ()
        return {capture for reference in references if (capture := ledger.owner_of(lake, reference))}

    @cache
    def in_any_state(capture: str) -> tuple[bool, set[str]]:
        """Return whether any state of the capture matches, and the sources of all its states."""
        states = lake.history(ledger.states(capture), CaptureState)
        return any(map(matches, states)), {source for state in states for source in sources(state)}

    @cache
    def direct_and_derived(location: str) -> tuple[bool, bool]:
        """Return whether the pinned state matches, and whether an ancestor does."""
        state = lake.require(location, CaptureState)
        seen, waiting = set[str](), sources(state)
        while waiting:
            seen |= waiting
            waiting = {source for capture in waiting for source in in_any_state(capture)[1]} - seen
        return matches(state), any(in_any_state(capture)[0] for capture in seen)

    affected, runs = recall.affected(lake, programs), training_runs(lake)
    for name in versions.names(lake):
        release = versions.load(lake, name)
        plan, episodes, derived = release.record.result.plan, [], []
        pinned = plan.captures.table.select("id", "state")
        if suspects is not None:  # any other capture can have used it only through its sources
            pinned = pinned.filter(pl.col("id").is_in(suspects) | plan.captures.table["provenance"].is_not_null())
        uses = dict(zip(pinned["id"], lake.map(direct_and_derived, pinned["state"]), strict=True))
        for episode in plan.episodes.where(pl.col("capture").is_in([name for name, use in uses.items() if any(use)])):
            is_direct, is_derived = uses[episode.capture]
            is_direct = is_direct and applies_to(plan, episode)
            episodes += [episode.id] * (is_direct or is_derived)
            derived += [episode.id] * (is_derived and not is_direct)
        if episodes or ships_it(plan):
            yield ReleaseUse(
                release=str(name),
                state=release.state_if_rights_lost if name in affected else release.state,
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
