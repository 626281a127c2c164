"""The columns are those that each project's own converter or schema declares."""

import pytest

from egodata_assets.sources.readers.field_names import feature_key, instruction_columns, roles_of


def under(prefix, names):
    return [f"{prefix}{name}" for name in names.split()]


AGIBOT_JOINTS = "effector.position head.position joint.position"
ARMS = "left_arm right_arm left_gripper right_gripper"
DROID = "cartesian_position cartesian_velocity gripper_position gripper_velocity joint_position joint_velocity"
RT_1 = "base_displacement_vector gripper_closedness_action rotation_delta world_vector"
# For each source: its state, its action, and its other columns.
SOURCES = {
    "lerobot": (["observation.state"], ["action"], ["observation.effort", "action.original", "valid.action"]),
    "openpi libero": (["state"], ["actions"], []),
    "openpi droid": (["joint_position", "gripper_position"], ["actions"], []),
    "any4lerobot libero": (["observation.state"], ["action"], under("observation.states.", "ee_state joint_state")),
    "agibot": (
        under("observation.states.", f"{AGIBOT_JOINTS} robot.orientation robot.position"),
        under("actions.", f"{AGIBOT_JOINTS} robot.velocity"),
        under("observation.states.", "end.position joint.current_value") + under("actions.", "end.position"),
    ),
    "robomind": (
        under("observation.states.", "joint_position_left joint_position_right"),
        under("actions.", "joint_position_left joint_position_right"),
        under("actions.", "end_effector_left joint_effort_left joint_velocity_left"),
    ),
    "galaxea": (
        under("observation.state.", f"{ARMS} torso"),
        under("action.", f"{ARMS} chassis.velocities torso.velocities"),
        [*under("observation.state.", "left_ee_pose left_arm.velocities"), "action.left_ee_pose"],
    ),
    "unitree": (under("observation.", ARMS), under("action.", ARMS), ["observation.left_ee", "action.left_ee"]),
    "droid rlds": (
        under("observation/", "gripper_position joint_position"),
        ["action"],
        ["observation/cartesian_position", *under("action_dict/", DROID)],
    ),
    "rt-1": ([], under("action/", RT_1), ["action/terminate_episode", "observation/natural_language_embedding"]),
    "aloha": (["observations/qpos"], ["action"], ["observations/qvel", "observations/effort", "base_action"]),
    "isaac lab": (["obs/joint_pos"], ["actions"], ["obs/actions", "obs/object", "obs/joint_vel"]),
    "d4rl": (["observations"], ["actions"], []),
    "rlbench": (["low_dim_obs"], ["action"], []),
    "own words": (["qpos_rad", "gripper_pos"], ["joint_cmd_rad", "gripper_cmd"], ["joint_limits", "battery"]),
    "own words for a pose": (["eef_pose_6d", "gripper_width"], ["eef_target", "gripper_action"], ["target_pose"]),
    "pusht": (["observation.state"], ["action"], ["observation.environment_state"]),
}


@pytest.mark.parametrize("source", SOURCES)
def test_the_state_and_the_action_are_found_by_the_names_that_the_field_uses(source):
    state, action, others = SOURCES[source]

    roles = roles_of([*others, *state, *action])

    assert (list(roles.state), list(roles.action)) == (state, action)


@pytest.mark.parametrize(
    "names",
    [
        ["action.absolute", "action.delta"],
        ["human_action", "policy_action"],
        under("action.", "joint_velocity cartesian_position gripper_position"),
    ],
)
def test_no_action_is_chosen_among_equals(names):
    roles = roles_of(names)

    assert (roles.action, list(roles.all_actions)) == ((), names)


def test_a_column_about_the_action_is_no_action():
    names = ["action_is_pad", "valid.action", "annotation.human.action.task_description", "observation.last_action"]

    assert roles_of([*names, "target_object_pose", "camera_pose"]) == roles_of([])


def test_rewards_get_lerobots_names():
    feedback = roles_of(["rewards", "dones", "next.success", "discount"]).feedback

    assert feedback == {"next.reward": "rewards", "next.done": "dones", "next.success": "next.success"}


def test_the_first_wording_of_an_instruction_goes_before_the_others():
    names = ["language_instruction_2", "collector_id", "language_instruction"]

    assert instruction_columns(names) == ["language_instruction", "language_instruction_2"]


def test_a_part_is_exported_under_a_key_of_lerobots_form():
    assert feature_key("actions.end.position", "action") == "action.end.position"
    assert feature_key("obs/joint_vel", "state") == "observation.joint_vel"
