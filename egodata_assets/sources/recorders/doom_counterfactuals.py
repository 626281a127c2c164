"""Records runs that differ from an original in one button on one tick, and checks that nothing else changed."""

import random
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from egodata_assets.core.errors import EgodataError, counted
from egodata_assets.sources.readers.game_session import ACTIONS, FRAME_DIGEST
from egodata_assets.sources.recorders import doom_runs
from egodata_assets.sources.recorders.doom_engine import BUTTONS, Action, Setup
from egodata_assets.sources.recorders.doom_runs import Run


@dataclass(frozen=True)
class Branch:
    """A counterfactual run, with the tick and button that were changed."""

    run: Run
    tick: int
    button: str
    first_effect_tick: int  # the first tick whose frame differs from the original's


def branches(setup: Setup, original: Run, wanted: int) -> list[Branch]:
    """Record `wanted` counterfactuals, each on a different tick. Changes that never affect a frame are skipped."""
    actions = original.log(ACTIONS)
    if wanted > len(_middle_half(list(actions))):
        raise _too_short(setup, original, wanted)
    by_tick: dict[int, Branch] = {}
    for tick, button in _candidate_changes(actions, setup.seed):
        if tick in by_tick:
            continue
        changed = actions | {tick: actions[tick] | {button: not actions[tick][button]}}
        folder = original.folder.with_name(f"{tick}-{button}")
        run = doom_runs.play(setup, doom_runs.open_loop(changed), original.ticks, folder)
        if (effect_tick := _first_effect_tick(setup, original, run, tick)) is None:
            shutil.rmtree(folder)
            continue
        by_tick[tick] = Branch(run, tick, button, effect_tick)
        if len(by_tick) == wanted:
            return list(by_tick.values())
    raise _too_short(setup, original, wanted)


def _too_short(setup: Setup, original: Run, wanted: int) -> EgodataError:
    return EgodataError(
        f"{setup.scenario} with seed {setup.seed} lasts {counted(original.ticks, 'tick')}, and its middle half has "
        f"fewer than {wanted:,} on which a change shows. Ask for fewer --counterfactuals, or more --seconds."
    )


def _middle_half(ticks: list[int]) -> list[int]:
    """Return the middle half of the ticks, so that a pair of runs has both a shared past and different futures."""
    return ticks[len(ticks) // 4 : len(ticks) * 3 // 4]


def _candidate_changes(actions: Mapping[int, Action], seed: int) -> Iterator[tuple[int, str]]:
    changes = [(tick, button) for tick in _middle_half(list(actions)) for button in BUTTONS]
    random.Random(seed).shuffle(changes)
    opposites = {"turn_left": "turn_right", "turn_right": "turn_left"}
    # The bot never holds both turns, so such an action would give the changed tick away.
    return ((tick, button) for tick, button in changes if not actions[tick].get(opposites.get(button, "")))


def _first_effect_tick(setup: Setup, original: Run, other: Run, tick: int) -> int | None:
    """Return the first tick whose frame differs, or None.

    Raises if the runs already differ by `tick`, or if any other action changed. The state includes hashes of the
    frame, maps and objects, so those are compared too.
    """

    def not_reproducible(fault: str) -> EgodataError:
        return EgodataError(
            f"{setup.scenario} with seed {setup.seed} was played again with tick {tick}'s action changed, and {fault}. "
            "That is no counterfactual, so neither session was written. Record with --replay alone to see where "
            "this engine fails to repeat itself."
        )

    states, other_states = original.log("state"), other.log("state")
    for logged_tick in (logged_tick for logged_tick in states if logged_tick <= tick):
        if fields := [
            name for name, value in states[logged_tick].items() if other_states.get(logged_tick, {}).get(name) != value
        ]:
            raise not_reproducible(f"`{fields[0]}` already differs on tick {logged_tick}")
    actions = original.log(ACTIONS)
    if (
        changed := [
            logged_tick for logged_tick, action in other.log(ACTIONS).items() if action != actions.get(logged_tick)
        ]
    ) != [tick]:
        raise not_reproducible(f"the engine applied other actions on {counted(len(changed), 'tick')}")
    return next(
        (
            logged_tick
            for logged_tick, row in other_states.items()
            if row[FRAME_DIGEST] != states[logged_tick][FRAME_DIGEST]
        ),
        None,
    )
