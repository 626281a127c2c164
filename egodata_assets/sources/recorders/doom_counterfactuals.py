"""Runs that differ from an original in one button on one tick, and the proof that nothing else did."""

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
    run: Run
    tick: int
    button: str
    first_effect_tick: int  # the first whose frame differs


def branches(setup: Setup, original: Run, wanted: int) -> list[Branch]:
    """Each on a tick of its own. A change that never shows in a frame is passed over."""
    actions = original.log(ACTIONS)
    if wanted > len(_middle(list(actions))):
        raise _too_short(setup, original, wanted)
    found: dict[int, Branch] = {}
    for tick, button in _changes(actions, setup.seed):
        if tick in found:
            continue
        changed = actions | {tick: actions[tick] | {button: not actions[tick][button]}}
        folder = original.folder.with_name(f"{tick}-{button}")
        run = doom_runs.play(setup, doom_runs.open_loop(changed), original.ticks, folder)
        if (effect_tick := _first_effect(setup, original, run, tick)) is None:
            shutil.rmtree(folder)
            continue
        found[tick] = Branch(run, tick, button, effect_tick)
        if len(found) == wanted:
            return list(found.values())
    raise _too_short(setup, original, wanted)


def _too_short(setup: Setup, original: Run, wanted: int) -> EgodataError:
    return EgodataError(
        f"{setup.scenario} with seed {setup.seed} lasts {counted(original.ticks, 'tick')}, and its middle half has "
        f"fewer than {wanted:,} on which a change shows. Ask for fewer --counterfactuals, or more --seconds."
    )


def _middle(ticks: list[int]) -> list[int]:
    """So that a pair has both a shared past and futures of its own."""
    return ticks[len(ticks) // 4 : len(ticks) * 3 // 4]


def _changes(actions: Mapping[int, Action], seed: int) -> Iterator[tuple[int, str]]:
    changes = [(tick, button) for tick in _middle(list(actions)) for button in BUTTONS]
    random.Random(seed).shuffle(changes)
    opposites = {"turn_left": "turn_right", "turn_right": "turn_left"}
    # The bot never holds both turns, so such an action would give the changed tick away.
    return ((tick, button) for tick, button in changes if not actions[tick].get(opposites.get(button, "")))


def _first_effect(setup: Setup, original: Run, other: Run, tick: int) -> int | None:
    """Refuses a pair that differs up to `tick`. The state holds digests of the raw frame, maps and objects."""

    def refusal(fault: str) -> EgodataError:
        return EgodataError(
            f"{setup.scenario} with seed {setup.seed} was played again with tick {tick}'s action changed, and {fault}. "
            "That is no counterfactual, so neither session was written. Record with --replay alone to see where "
            "this engine fails to repeat itself."
        )

    states, other_states = original.log("state"), other.log("state")
    for each in (each for each in states if each <= tick):
        if fields := [name for name, value in states[each].items() if other_states.get(each, {}).get(name) != value]:
            raise refusal(f"`{fields[0]}` already differs on tick {each}")
    actions = original.log(ACTIONS)
    if (changed := [each for each, action in other.log(ACTIONS).items() if action != actions.get(each)]) != [tick]:
        raise refusal(f"the engine applied other actions on {counted(len(changed), 'tick')}")
    return next((each for each, row in other_states.items() if row[FRAME_DIGEST] != states[each][FRAME_DIGEST]), None)
