"""Identifies a robot dataset's state, action, reward and instruction columns by their conventional names.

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


def _word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_OBSERVATION_WORDS = _word_set("observation observations obs")
_COMMAND_WORDS = _word_set("action actions command commands commanded cmd ctrl target targets desired")
# A column with one of these words is neither the state nor the action, though it may describe them.
_METADATA_WORDS = _word_set(
    "mask pad valid index id type text token tokens embedding time timestamp timestamps annotation ticks "
    "reconstructed last prev previous next environment env object sim camera "
    "cam image images img rgb depth video name names limit limits temperature"
)
_LIMBS = {
    "gripper": _word_set("gripper grippers grip effector hand hands finger fingers"),
    "head": _word_set("head neck"),
    "torso": _word_set("torso waist trunk lift"),
    "legs": _word_set("leg legs"),
    "base": _word_set("base chassis wheel wheels"),
}
_JOINTS = _word_set("joint joints qpos qvel arm arms motor motors shoulder elbow wrist forearm")
_CARTESIAN = _word_set(
    "cartesian ee eef end tcp pose xyz world translation rotation rot orientation ori quat quaternion euler rpy"
)
_ROTATION = _word_set("rotation rot orientation ori quat quaternion euler rpy axis")
_QUANTITIES = {
    "velocity": _word_set("velocity velocities vel qvel speed twist"),
    "effort": _word_set("effort efforts torque torques current force wrench"),
    "increment": _word_set("delta rel relative world displacement"),  # Open X's `world_vector` is an increment
}
_NEUTRAL = _word_set(
    "left right l r single dual robot state states dict position positions pos angle angles abs absolute value "
    "vector vertical open close closed closedness width pan flex roll pitch yaw x y z"
)
_ARM = _word_set("joint joints qpos arm arms ee eef tcp tool proprio")
_BODY = _JOINTS.union(_CARTESIAN, *_LIMBS.values())
_KNOWN = _BODY.union(_NEUTRAL, _OBSERVATION_WORDS, _COMMAND_WORDS, *_QUANTITIES.values())


@dataclass(frozen=True)
class Roles:
    """The role of each of a source's numeric columns. Every tuple keeps the order in which the names were given."""

    state: tuple[str, ...]  # concatenated, these are `observation.state`
    action: tuple[str, ...]  # concatenated, these are `action`; empty if the names are ambiguous
    all_state: tuple[str, ...]  # also has other forms of the state, such as velocities
    all_actions: tuple[str, ...]  # also has other forms of the command, such as a pose beside joint positions
    feedback: dict[str, str]  # the column for each of `next.reward`, `next.done` and `next.success`

    def kind_of(self, name: str) -> str:
        """Return the stream kind for a column: `state`, `action` or `table`."""
        return "state" if name in self.all_state else "action" if name in self.all_actions else "table"


def roles_of(names: Iterable[str]) -> Roles:
    """Classify a source's numeric columns, given by their full names, such as `observation/joint_position`.

    A column called `state` or `action` is the complete vector. Otherwise the columns are concatenated, with one form
    for each limb. Joint positions are preferred, as in LeRobot's ports of DROID and the policies trained on AgiBot.
    """
    names = list(names)
    actions = [name for name in names if _is_action(name)]
    actions = _add_arm_if_missing(actions, names, _may_command_an_arm)
    others = [name for name in names if name not in actions]
    state = _add_arm_if_missing([name for name in others if _is_state(name)], others, _may_be_an_arm)
    state = state or _matching_names(others, _WHOLE_OBSERVATION)[:1]
    return Roles(
        state=tuple(_matching_names(state, _WHOLE_STATE)[:1] or _one_form_per_limb(state) or state),
        action=tuple(_matching_names(actions, _WHOLE_ACTION)[:1] or _one_form_per_limb(actions)),
        all_state=tuple(state),
        all_actions=tuple(actions),
        feedback={
            key: matches[0]
            for key, conventional in _FEEDBACK.items()
            if (matches := _matching_names(names, conventional))
        },
    )


def action_parts(roles: Roles) -> list[str]:
    """Return the columns of the action, for formats such as RLDS whose `action` may be a dictionary.

    They come in the order that policies use: translation, rotation, gripper, base.
    """
    members = [name for name in roles.all_actions if name.startswith(f"{ACTION}/")]
    whole = [name for name in members if name.removeprefix(f"{ACTION}/") in _WHOLE_ACTION]
    commands = [name for name in members if "terminate" not in name]

    def sort_key(name: str) -> tuple[int, bool]:
        limb = "gripper" if {"open", "close"}.intersection(_words(name)) else _limb_and_form(name)[0]
        return ["arm", *_LIMBS].index(limb), bool(_ROTATION.intersection(_words(name)))

    return whole[:1] or sorted(roles.action or commands, key=sort_key)


def instruction_columns(names: Iterable[str]) -> list[str]:
    """Return the columns that may hold the instruction, the most likely first. Any of them may be blank."""
    return _matching_names(list(names), _INSTRUCTIONS)


def feature_key(name: str, kind: str) -> str:
    """Return the feature key for exporting one state or action column separately from the complete vector."""
    dotted = name.replace("/", ".")
    if kind == "action":
        return f"{ACTION}.{re.sub(r'^(action_dict|actions?)[._]', '', dotted)}"
    return f"observation.{re.sub(r'^(observations?|obs)[.]', '', dotted)}"


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def _matching_names(names: Collection[str], conventional: Sequence[str]) -> list[str]:
    """Return the names that match a conventional one, with or without an `observation` prefix, best first."""
    by_preference = (
        f"{prefix}{name}" for name in conventional for prefix in ("observation_", "observations_", "obs_", "")
    )
    return [name for wanted in by_preference for name in names if "_".join(_words(name)) == wanted]


def _has_only_known_words(name: str) -> bool:
    return all(word in _KNOWN or word.isdigit() for word in _words(name))


def _is_action(name: str) -> bool:
    words = _words(name)
    if not words or words[0] in _OBSERVATION_WORDS or _METADATA_WORDS.intersection(words):
        return False
    is_command = (
        _COMMAND_WORDS.intersection(words) and (_BODY - _CARTESIAN).intersection(words) and _has_only_known_words(name)
    )
    return bool(set(words) & set(_WHOLE_ACTION) or is_command)


def _is_state(name: str) -> bool:
    words = [word for word in _words(name) if word not in _OBSERVATION_WORDS]
    if not words or (_METADATA_WORDS | _COMMAND_WORDS).intersection(words):
        return False
    return bool(
        words[0] in _WHOLE_STATE
        or _matching_names([name], _WHOLE_STATE)
        or (_has_only_known_words(name) and _BODY & set(words))
    )


def _add_arm_if_missing(selected: list[str], names: list[str], may_be_arm: Callable[[str], bool]) -> list[str]:
    """Add less conventional arm columns if none was selected, so that a gripper alone is not taken for the robot."""
    if any(_limb_and_form(name)[0] == "arm" for name in selected):
        return selected
    return [name for name in names if name in selected or may_be_arm(name)]


def _may_command_an_arm(name: str) -> bool:
    words = set(_words(name))
    return bool(words & _ARM and words & _COMMAND_WORDS and not words & (_METADATA_WORDS | _OBSERVATION_WORDS))


def _may_be_an_arm(name: str) -> bool:
    words = set(_words(name))
    return bool(words & _ARM and not words & (_METADATA_WORDS | _COMMAND_WORDS))


def _limb_and_form(name: str) -> tuple[str, tuple[str, str]]:
    """Return a column's limb, and its form: joint or Cartesian space, and the quantity."""
    words = set(_words(name))
    if "end" in words:  # AgiBot's `effector` is the gripper, and everyone's `end_effector` is a pose
        words.discard("effector")
    is_base = "robot" in words and not words & (_JOINTS | _CARTESIAN - {"orientation"})  # AgiBot's `robot.velocity`
    limb = next((limb for limb, keywords in _LIMBS.items() if words & keywords), "base" if is_base else "arm")
    space = "cartesian" if words & _CARTESIAN and limb != "base" else "joint"
    return limb, (space, next((quantity for quantity, keywords in _QUANTITIES.items() if words & keywords), "position"))


def _one_form_per_limb(parts: list[str]) -> list[str]:
    """Return the columns that describe each limb once, or an empty list if the names are ambiguous."""
    if len(parts) < 2:
        return parts
    limbs: dict[str, dict[tuple[str, str], list[str]]] = {}
    for name in filter(_has_only_known_words, parts):
        limb, form = _limb_and_form(name)
        limbs.setdefault(limb, {}).setdefault(form, []).append(name)
    chosen = [] if "arm" in limbs else [name for name in parts if not _has_only_known_words(name)]  # one may be the arm
    if len(chosen) > 1:
        return []
    for forms in limbs.values():
        named = [name for name in forms.get(("joint", "position"), []) if _BODY.intersection(_words(name))]
        if len(forms) > 1 and not named:
            return []
        chosen += forms.get(("joint", "position")) or next(iter(forms.values()))
    return [name for name in parts if name in chosen]
