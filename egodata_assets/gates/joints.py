"""Gates on a robot's action and state: spikes, joints that ignore their commands, and actions that are no commands.

A finding that passes and has advice is a note: it holds nothing, and changes no release.
"""

from collections.abc import Iterator, Sequence

from egodata_assets.capture.streams.action_copies import Copy, copies_of, moving_columns
from egodata_assets.capture.streams.joint_pairs import GRIPPER
from egodata_assets.capture.streams.jumps import Jump, action_jumps, state_jumps
from egodata_assets.capture.streams.stuck_joints import frozen_commands, stalls_of
from egodata_assets.capture.timeline.joints import Series
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.time import Interval
from egodata_assets.gates.findings import CUT_AROUND
from egodata_assets.gates.subjects import AlignedTake

GATES = Gates[AlignedTake](Family.SIGNAL)
_ON_PURPOSE = (
    "If the action is made from the state on purpose, give the program `thresholds: {action_from_state: true}`."
)
_SHIFTS = {0: "", 1: " of the next step", 2: " two steps later", -1: " of the step before", -2: " two steps earlier"}


@GATES.gate(
    Disposition.QUARANTINE,
    f"Leave the episode out, or {CUT_AROUND} If the robot does move like that, raise `thresholds.max_jump_ratio`.",
)
def joint_jumps(aligned: AlignedTake) -> Iterator[Finding]:
    """No value of a robot's state or action spikes or jumps by `max_jump_ratio` times the steps around it.

    Switches, wrapped angles, flipped quaternions, speeds, forces and targets that the robot then reaches may jump.
    """
    joints, ratio = aligned.joints, aligned.measured.program.thresholds.max_jump_ratio
    if state := joints.state:
        commands = joints.action.at(state.times_ns, joints.action.motion) if joints.action else state.motion[:, :0]
        jumps = state_jumps(state.motion, state.names, state.intervals, commands, joints.pairs, ratio)
        yield _jump_finding(state, jumps, ratio)
    if action := joints.action:
        jumps = action_jumps(action.motion, action.names, action.intervals, joints.reached, joints.pairs, ratio)
        yield _jump_finding(action, jumps, ratio)


def _jump_finding(series: Series, jumps: Sequence[Jump], ratio: float) -> Finding:
    certain = [jump for jump in jumps if jump.is_certain]
    if not (shown := certain or jumps):
        return _finding(series, True, f"{series.key} has no spike or jump.", [], 0, ratio)
    largest = max(shown, key=lambda jump: jump.size)
    stretches = series.stretches((jump.first, jump.end) for jump in shown)
    names = list(dict.fromkeys(series.names[jump.column] for jump in (largest, *shown)))
    what = ("spike" if largest.is_spike else "jump") + "s" * (len(names) == 1)
    message = f"In {series.key}, {some_of(names, 3)} {what} by {'up to ' * (len(shown) > 1)}{largest.size:.3g}"
    message += f" in one step, from {some_of(map(str, stretches), 3)}."
    advice = None if certain else "That may be a reset or an object that was moved. If it is not, trim it off."
    return _finding(series, not certain, message, stretches, len(stretches), ratio, advice)


@GATES.gate(
    Disposition.QUARANTINE,
    f"Check that joint's motor and encoder. Leave the episode out, or {CUT_AROUND} If the joint was only blocked, "
    "raise `thresholds.stall_s`.",
)
def stalled_joints(aligned: AlignedTake) -> Iterator[Finding]:
    """No joint stands still for `stall_s` while it is commanded to move, unless an object or a limit explains it."""
    joints, limit_s = aligned.joints, aligned.measured.program.thresholds.stall_s
    if not (joints.action and joints.state and joints.pairs):
        return
    action, names = joints.action, joints.state.names
    stalls = stalls_of(action.motion, joints.reached, names, joints.pairs, limit_s / action.period_s)
    stretches = action.stretches((stall.first, stall.end) for stall in stalls)
    message = f"None of the {counted(len(joints.pairs), 'commanded joint')} stalls."
    if stalls:
        stalled = list(dict.fromkeys(names[stall.column] for stall in stalls))
        message = f"{some_of(stalled, 3)} {'stands' if len(stalled) == 1 else 'stand'} still from "
        message += (
            f"{some_of(map(str, stretches), 3)}, while commanded to move by {max(s.distance for s in stalls):.3g}."
        )
    longest_s = round(max((stall.end - stall.first for stall in stalls), default=0) * action.period_s, 3)
    yield _finding(joints.state, not stalls, message, stretches, longest_s, limit_s)


@GATES.gate(Disposition.QUARANTINE, f"Check how the commands are logged. Leave the episode out, or {CUT_AROUND}")
def frozen_action(aligned: AlignedTake) -> Iterator[Finding]:
    """An action of targets does not repeat one row for twice `stall_s` while the joints move away from it."""
    joints, limit_s = aligned.joints, 2 * aligned.measured.program.thresholds.stall_s
    if joints.state and (action := joints.action):
        stretches = action.stretches(frozen_commands(action.motion, joints.reached, limit_s / action.period_s))
        frozen = f"The action repeats one row from {some_of(map(str, stretches), 3)}, while the joints move on."
        message = frozen if stretches else "The action never stops while the joints move on."
        yield _finding(action, not stretches, message, stretches, len(stretches), 0)


@GATES.gate(Disposition.QUARANTINE, f"Export it again with the commands that were sent. {_ON_PURPOSE}")
def action_copies_state(aligned: AlignedTake) -> Iterator[Finding]:
    """No moving value of the action is a copy of the state, unless the program sets `action_from_state`.

    An action that is the next state throughout is only noted.
    """
    action, state = aligned.joints.action, aligned.joints.state
    if not (action and state):
        return
    copies = copies_of(action.values, state.at(action.times_ns, state.values))
    if not copies:
        yield _finding(action, True, "No value of the action is a copy of the state.", [], 0, 0)
        return
    moving = len(moving_columns(action.values))
    harmful = _harmful(copies, action.names, moving)
    shown = harmful or copies
    names = list(dict.fromkeys(action.names[copy.action] for copy in shown))
    stretches = action.stretches((copy.first, copy.end) for copy in shown)
    what = "The action" if len(names) == moving else f"In the action, {some_of(names, 3)}"
    verb = "are copies" if 1 < len(names) < moving else "is a copy"
    message = f"{what} {verb} of the state{_SHIFTS[shown[0].shift]}, from {some_of(map(str, stretches), 3)}."
    if aligned.measured.program.thresholds.action_from_state:
        yield _finding(action, True, f"{message} The program says that this is meant.", [], len(names), 0)
    else:
        advice = None if harmful else f"A policy can learn from that, but not how hard to push or grip. {_ON_PURPOSE}"
        yield _finding(action, not harmful, message, stretches, len(names), 0, advice)


def _harmful(copies: Sequence[Copy], names: Sequence[str], moving: int) -> list[Copy]:
    """A later state is a usable target if the action is built that way. An earlier or the same one never is."""
    is_built_so = 2 * len({copy.action for copy in copies if copy.shift > 0}) >= moving
    return [copy for copy in copies if copy.shift <= 0 or not (is_built_so or GRIPPER.search(names[copy.action]))]


def _finding(
    series: Series,
    passed: bool,
    message: str,
    stretches: Sequence[Interval],
    observed: float,
    threshold: float,
    advice: str | None = None,
) -> Finding:
    signal, population = series.signal, counted(len(series.values), "sample")
    return Finding(
        passed, message, observed, threshold, signal.name, population, signal.evidence, tuple(stretches), advice=advice
    )
