"""Gates on whether the program's robot can follow a take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from egodata_assets.capture.retargeting.retarget import FLAGS, MOTION, STEPS
from egodata_assets.capture.streams.take import ACTION, Take
from egodata_assets.core.arrays import runs_of
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.embodiment import Flag, Retargeting
from egodata_assets.core.records.provenance import ProvenanceKind
from egodata_assets.core.records.state import Episode
from egodata_assets.core.records.time import Grid, Interval


@dataclass(frozen=True)
class RetargetedTake:
    """A take, its episodes and its retargeting."""

    lake: Lake
    take: Take
    record: Derived[Retargeting] | None
    has_actions: bool  # the take has recorded actions
    grid: Grid
    episodes: Sequence[Episode]

    @cached_property
    def steps(self) -> pl.DataFrame | None:
        """Return the retargeting's table of steps, or None if there is none or it failed."""
        if not self.record or self.record.result.fault:
            return None
        return pl.read_parquet(self.lake.payload(self.record, STEPS), glob=False)


GATES = Gates[RetargetedTake](Family.RETARGETING)


@GATES.gate(Disposition.QUARANTINE, "Correct the manifest or the program's `transfer`, then run `egodata run`.")
def retargetable(take: RetargetedTake) -> Iterator[Finding]:
    """The take's motion or actions can be mapped to the program's embodiment. Generated video's actions must be."""
    provenance = take.take.manifest.provenance
    if take.record:
        result = take.record.result
        fine = f"`{result.embodiment}` follows {result.stream}."
        yield Finding(not result.fault, result.fault or fine, stream=result.stream, evidence=(take.record.location,))
    elif take.has_actions and provenance and provenance.kind is ProvenanceKind.GENERATION:
        message = "Its actions come from generated video, and the program has no `transfer.embodiment` to test them on."
        yield Finding(None, message, is_needed=True)


@GATES.gate(Disposition.UNVERIFIED, "Add the transform from the take's world frame to `base` to the manifest.")
def robot_base(take: RetargetedTake) -> Iterator[Finding]:
    """Stated transforms connect the take to the robot's base. With `transfer.place_in`, the base's pose is a guess."""
    if take.record and take.record.result.source in ("hand", "handheld gripper"):
        if take.record.result.is_placed_by_guess:
            yield Finding(
                None, "The robot's base pose is a guess: it was placed so that the motion starts at its home pose."
            )
        else:
            yield Finding(True, "Stated transforms connect the take to the robot's base.")


@GATES.gate(Disposition.REPAIR)
def step_flags(take: RetargetedTake) -> Iterator[Finding]:
    """No retargeted step is flagged. A flagged estimate is masked, unless the program tolerates that flag."""
    if take.steps is None or not take.record:
        return
    names = take.record.result.features[FLAGS].names
    flags, masked = take.steps[FLAGS].to_numpy() > 0, take.steps["masked"].to_numpy()
    population = counted(len(flags), "step")
    for flag, flagged in (
        (flag, flagged) for flag, flagged in zip(map(Flag, names), flags.T, strict=True) if flagged.any()
    ):
        stretches = tuple(
            Interval(start_ns=take.grid.time_ns(a), end_ns=take.grid.time_ns(b)) for a, b in runs_of(flagged).tolist()
        )
        is_masked = flag not in (*take.take.program.transfer.tolerate, Flag.UNCERTAIN_DEPTH) and bool(
            masked[flagged].all()
        )
        message = f"{flag} on {counted(int(flagged.sum()), 'step')}, {'masked' if is_masked else 'kept'}: "
        message += f"{some_of(map(str, stretches), 3)}."
        yield Finding(
            not is_masked, message, int(flagged.sum()), 0, population=f"{flag}, over {population}", stretches=stretches
        )
    if not flags.any():
        yield Finding(True, "No step is flagged.", 0, 0, population=population)


@GATES.gate(Disposition.QUARANTINE, "See it with `egodata view {id}`. Move the robot's base, or record it again.")
def feasible_share(take: RetargetedTake) -> Iterator[Finding]:
    """No episode has more than `transfer.max_masked_share` of its steps masked, and each has some action."""
    if take.steps is None:
        return
    limit = take.take.program.transfer.max_masked_share
    episode_steps = [
        (episode, take.steps.slice(episode.first_step, max(episode.steps, 0))) for episode in take.episodes
    ]
    is_motion = bool(take.record and take.record.result.source != "actions")
    # Between a slow tracker's samples nothing is flagged, and there is no action either.
    is_waiting = ~pl.col("masked") & ~pl.col(f"valid.{MOTION}") & is_motion
    shares = [
        rows.select((pl.col("masked") | is_waiting).mean()).item() if rows[f"valid.{ACTION}"].any() else 1.0
        for _, rows in episode_steps
    ]
    worst = max(shares, default=0)
    over = [episode for (episode, _), share in zip(episode_steps, shares, strict=True) if share > limit or share == 1]
    where = f" in {some_of(episode.id for episode in over)}" * bool(over)
    message = f"The robot cannot follow up to {worst:.0%} of an episode's steps{where}; the limit is {limit:.0%}."
    if over and (waiting := take.steps.select(is_waiting.mean()).item()):
        message += f" {waiting:.0%} of the take's steps have no new sample: set `export.fps` to the tracker's rate."
    yield Finding(
        not over,
        message,
        round(worst, 4),
        limit,
        population=counted(len(shares), "episode"),
        stretches=tuple(episode.bounds for episode in over),
    )
