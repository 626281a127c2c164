"""Which columns of a robot dataset are its state, actions, reward and instruction, by the names that the field uses.

Names may be written with dots, slashes, underscores or capitals, so they are compared word by word.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

STATE, ACTION = "observation.state", "action"
REWARD, DONE, SUCCESS = "next.reward", "next.done", "next.success"

# Each list is in order of preference.
_WHOLE_STATE = ("state", "states", "proprio", "proprioception", "robot_state", "robot_obs", "agent_pos")
_WHOLE_ACTION = ("action", "actions")
_WHOLE_OBSERVATION = ("observation", "observations", "obs", "low_dim_obs", "lowdim_obs", "low_dim_state")
_FEEDBACK = {
    REWARD: ("next_reward", "reward", "rewards"),
    DONE: ("next_done", "done", "dones"),
    SUCCESS: ("next_success", "success", "is_success"),
}
_INSTRUCTIONS = (
    *("language_instruction", "natural_language_instruction", "instruction", "task", "prompt"),
    *("task_description", "task_instruction", "language", "lang"),
    *("annotation_human_action_task_description", "annotation_human_task_description"),
    *("annotation_language_language_instruction", "language_instruction_2", "language_instruction_3"),
)


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_OBSERVED = _set("observation observations obs")
_COMMANDED = _set("action actions command commands commanded cmd ctrl target targets desired")
# A column with one of these words is about the state or the action, and is neither.
_ABOUT = _set(
    "mask pad valid index id type text token tokens embedding time timestamp timestamps annotation ticks "
    "reconstructed last prev previous next environment env object sim camera "
    "cam image images img rgb depth video name names limit limits temperature"
)
_LIMBS = {
    "gripper": _set("gripper grippers grip effector hand hands finger fingers"),
    "head": _set("head neck"),
    "torso": _set("torso waist trunk lift"),
    "legs": _set("leg legs"),
    "base": _set("base chassis wheel wheels"),
}
_JOINTS = _set("joint joints qpos qvel arm arms motor motors shoulder elbow wrist forearm")
_CARTESIAN = _set(
    "cartesian ee eef end tcp pose xyz world translation rotation rot orientation ori quat quaternion euler rpy"
)
_ROTATION = _set("rotation rot orientation ori quat quaternion euler rpy axis")
_QUANTITIES = {
    "velocity": _set("velocity velocities vel qvel speed twist"),
    "effort": _set("effort efforts torque torques current force wrench"),
    "increment": _set("delta rel relative world displacement"),  # Open X's `world_vector` is an increment
}
_NEUTRAL = _set(
    "left right l r single dual robot state states dict position positions pos angle angles abs absolute value "
    "vector vertical open close closed closedness width pan flex roll pitch yaw x y z"
)
_ARM = _set("joint joints qpos arm arms ee eef tcp tool proprio")
_BODY = _JOINTS.union(_CARTESIAN, *_LIMBS.values())
_KNOWN = _BODY.union(_NEUTRAL, _OBSERVED, _COMMANDED, *_QUANTITIES.values())


@dataclass(frozen=True)
class Roles:
    """What a source's numeric columns are. Every tuple is in the order in which the names were given."""

    state: tuple[str, ...]  # side by side, they are `observation.state`
    action: tuple[str, ...]  # side by side, they are `action`; there are none where the names leave a choice
    all_state: tuple[str, ...]  # with other views of the same, such as velocities
    all_actions: tuple[str, ...]  # with other forms of the same command, such as a pose beside joint positions
    feedback: dict[str, str]  # the column for each of `next.reward`, `next.done` and `next.success`

    def kind_of(self, name: str) -> str:
        return "state" if name in self.all_state else "action" if name in self.all_actions else "table"


def roles_of(names: Iterable[str]) -> Roles:
    """Sort a source's numeric columns, given by their full names, such as `observation/joint_position`.

    One column called `state` or `action` is the whole. Otherwise the parts are joined, with one form for each limb:
    joint positions where there are several, as LeRobot's ports of DROID and the policies trained on AgiBot do.
    """
    names = list(names)
    actions = [name for name in names if _is_action(name)]
    actions = _with_an_arm(actions, names, _may_command_an_arm)
    others = [name for name in names if name not in actions]
    state = _with_an_arm([name for name in others if _is_state(name)], others, _may_be_an_arm)
    state = state or _named(others, _WHOLE_OBSERVATION)[:1]
    return Roles(
        state=tuple(_named(state, _WHOLE_STATE)[:1] or _one_form(state) or state),
        action=tuple(_named(actions, _WHOLE_ACTION)[:1] or _one_form(actions)),
        all_state=tuple(state),
        all_actions=tuple(actions),
        feedback={key: own[0] for key, usual in _FEEDBACK.items() if (own := _named(names, usual))},
    )


def action_parts(roles: Roles) -> list[str]:
    """Return the action of a format that has one place for it, such as RLDS's `action`, which may be a dictionary.

    Its parts are joined in the order that policies use: translation, rotation, gripper, base.
    """
    members = [name for name in roles.all_actions if name.startswith(f"{ACTION}/")]
    whole = [name for name in members if name.removeprefix(f"{ACTION}/") in _WHOLE_ACTION]
    commands = [name for name in members if "terminate" not in name]

    def place(name: str) -> tuple[int, bool]:
        limb = "gripper" if {"open", "close"}.intersection(_words(name)) else _limb_and_form(name)[0]
        return ["arm", *_LIMBS].index(limb), bool(_ROTATION.intersection(_words(name)))

    return whole[:1] or sorted(roles.action or commands, key=place)


def instruction_columns(names: Iterable[str]) -> list[str]:
    """Return the columns that may hold the instruction, the likeliest first. Any of them may be blank."""
    return _named(list(names), _INSTRUCTIONS)


def feature_key(name: str, kind: str) -> str:
    """Return the key under which a column of state or actions is exported by itself, beside the whole."""
    dotted = name.replace("/", ".")
    if kind == "action":
        return f"{ACTION}.{re.sub(r'^(action_dict|actions?)[._]', '', dotted)}"
    return f"observation.{re.sub(r'^(observations?|obs)[.]', '', dotted)}"


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def _named(names: Collection[str], usual: Sequence[str]) -> list[str]:
    """Return those that have one of the usual names, with or without `observation` before it."""
    by_preference = (f"{prefix}{name}" for name in usual for prefix in ("observation_", "observations_", "obs_", ""))
    return [name for wanted in by_preference for name in names if "_".join(_words(name)) == wanted]


def _is_known(name: str) -> bool:
    return all(word in _KNOWN or word.isdigit() for word in _words(name))


def _is_action(name: str) -> bool:
    words = _words(name)
    if not words or words[0] in _OBSERVED or _ABOUT.intersection(words):
        return False
    is_command = _COMMANDED.intersection(words) and (_BODY - _CARTESIAN).intersection(words) and _is_known(name)
    return bool(set(words) & set(_WHOLE_ACTION) or is_command)


def _is_state(name: str) -> bool:
    words = [word for word in _words(name) if word not in _OBSERVED]
    if not words or (_ABOUT | _COMMANDED).intersection(words):
        return False
    return bool(words[0] in _WHOLE_STATE or _named([name], _WHOLE_STATE) or (_is_known(name) and _BODY & set(words)))


def _with_an_arm(found: list[str], names: list[str], may_be_one: Callable[[str], bool]) -> list[str]:
    """Where no usual name is an arm's, take the less usual, so that a gripper alone does not pass for the whole."""
    if any(_limb_and_form(name)[0] == "arm" for name in found):
        return found
    return [name for name in names if name in found or may_be_one(name)]


def _may_command_an_arm(name: str) -> bool:
    words = set(_words(name))
    return bool(words & _ARM and words & _COMMANDED and not words & (_ABOUT | _OBSERVED))


def _may_be_an_arm(name: str) -> bool:
    words = set(_words(name))
    return bool(words & _ARM and not words & (_ABOUT | _COMMANDED))


def _limb_and_form(name: str) -> tuple[str, tuple[str, str]]:
    words = set(_words(name))
    if "end" in words:  # AgiBot's `effector` is the gripper, and everyone's `end_effector` is a pose
        words.discard("effector")
    is_base = "robot" in words and not words & (_JOINTS | _CARTESIAN - {"orientation"})  # AgiBot's `robot.velocity`
    limb = next((limb for limb, own in _LIMBS.items() if words & own), "base" if is_base else "arm")
    space = "cartesian" if words & _CARTESIAN and limb != "base" else "joint"
    return limb, (space, next((quantity for quantity, own in _QUANTITIES.items() if words & own), "position"))


def _one_form(parts: list[str]) -> list[str]:
    """Return the parts that describe each limb once, or none where the names do not say which those are."""
    if len(parts) < 2:
        return parts
    limbs: dict[str, dict[tuple[str, str], list[str]]] = {}
    for name in filter(_is_known, parts):
        limb, form = _limb_and_form(name)
        limbs.setdefault(limb, {}).setdefault(form, []).append(name)
    chosen = [] if "arm" in limbs else [name for name in parts if not _is_known(name)]  # one may be the arm
    if len(chosen) > 1:
        return []
    for forms in limbs.values():
        named = [name for name in forms.get(("joint", "position"), []) if _BODY.intersection(_words(name))]
        if len(forms) > 1 and not named:
            return []
        chosen += forms.get(("joint", "position")) or next(iter(forms.values()))
    return [name for name in parts if name in chosen]
