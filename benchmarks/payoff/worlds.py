"""The simulated tasks, each with a scripted expert that reacts to the state alone."""

import math
import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np

from egodata_assets.sources.recorders.sorting import arm
from egodata_assets.sources.recorders.sorting.scene import BIN_FLOOR_M, BIN_HALF_WIDTH_M, BIN_HEIGHT_M, PARTS, Scene
from egodata_assets.sources.recorders.sorting.simulation import RATE_HZ, load_mujoco

METAWORLD = Path(__file__).parents[2] / ".tools/metaworld"
mujoco = load_mujoco()


class MetaWorld:
    """One of Meta-World's tasks. An action is a step of the hand, and the gripper's effort."""

    robot, rate_hz, horizon, gripper, opened = "sawyer", 80, 200, 3, -1.0
    action_names, state_names = ("dx", "dy", "dz", "gripper"), tuple(f"obs_{n}" for n in range(39))

    def __init__(self, name):
        sys.path.append(str(METAWORLD))
        from metaworld.env_dict import ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE
        from metaworld.policies import ENV_POLICY_MAP

        warnings.filterwarnings("ignore", module="metaworld")
        self.task, self._expert = name, ENV_POLICY_MAP[name]()
        self._env = env = ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE[f"{name}-goal-observable"](seed=0)
        env._freeze_rand_vec, env.seeded_rand_vec = False, True
        # The hand's way home is the same each time, and would be a third of the benchmark's time.
        mujoco.mj_resetData(env.model, env.data)
        env._reset_hand()
        home, kind = np.empty(mujoco.mj_stateSize(env.model, _ALL_STATE)), _ALL_STATE
        mujoco.mj_getState(env.model, env.data, home, kind)

        def go_home(steps=0):
            mujoco.mj_setState(env.model, env.data, home, kind)
            mujoco.mj_forward(env.model, env.data)

        env._reset_hand = go_home

    def reset(self, seed):
        self._env.np_random = np.random.default_rng(seed)
        self.state, _ = self._env.reset()
        return self.state

    def step(self, action, stalled=None):
        """Step as `env.step` does, without working out its reward."""
        env, action = self._env, np.clip(action, -1, 1)
        env.set_xyz_action(np.where(np.arange(3) == stalled, 0, action[:3]))
        env.do_simulation([action[3], -action[3]], env.frame_skip)
        for site in env._target_site_config:
            env._set_pos_site(*site)
        mujoco.mj_forward(env.model, env.data)
        self.state = env._get_obs()
        return self.state

    def is_done(self):
        return bool(self._env.evaluate_state(self.state, np.zeros(4))[1]["success"])

    def expert(self, state):
        return np.clip(self._expert.get_action(state.copy()), -1, 1).astype(float)

    def rest(self, state):
        """Return the action that changes nothing."""
        return np.zeros(4)

    def mistaken(self, state, rng):
        """Return the state as an operator sees it who takes the object to be somewhere else."""
        angle, seen = rng.uniform(0, 2 * math.pi), state.copy()
        seen[4:6] += rng.uniform(0.07, 0.1) * np.array([math.cos(angle), math.sin(angle)])
        return seen


class Sorting:
    """Our sorting simulator with one task at one workstation. An action is a target for each joint."""

    robot, rate_hz, horizon, gripper, opened = "sorting_arm", RATE_HZ, 160, 5, arm.OPEN_M
    action_names = tuple(arm.JOINTS)
    state_names = (*arm.JOINTS, "hand_x", "hand_y", "hand_z", *(f"{p}_{v}" for p in PARTS for v in (*"xyz", "yaw")))

    def __init__(self, name):
        _, self._part, self._bin, workstation = name.split("-")
        self._workstation, self._at = int(workstation), 9 + 4 * list(PARTS).index(self._part)
        self.task = self._scene(0).task

    def _scene(self, seed):
        return Scene(seed=seed, workstation=self._workstation, batch=1, part=self._part, bin=self._bin)

    def reset(self, seed):
        scene = self._scene(seed)
        self._model = mujoco.MjModel.from_xml_string(scene.mjcf())
        self._data = mujoco.MjData(self._model)
        *angles, opening_m = command = arm.command_for(scene.initial_hand)
        self._data.qpos[:7] = [*angles, opening_m / 2, opening_m / 2]
        for _ in range(4):
            self.step(command)
        self._goal = self._data.body(self._bin).xpos.copy()
        return self.state

    def step(self, action, stalled=None):
        model, data = self._model, self._data
        data.ctrl[:] = np.where(np.arange(6) == stalled, data.ctrl, action)
        mujoco.mj_step(model, data, nstep=round(1 / RATE_HZ / model.opt.timestep))
        joints = data.actuator_length
        out_m = 0.22 * (math.cos(joints[1]) + math.cos(joints[1] + joints[2]))
        z_m = 0.03 - 0.22 * (math.sin(joints[1]) + math.sin(joints[1] + joints[2]))
        bodies = (data.body(name) for name in PARTS)
        parts = [(*body.xpos, math.remainder(math.atan2(body.xmat[3], body.xmat[0]), math.pi)) for body in bodies]
        hand = (out_m * math.cos(joints[0]), out_m * math.sin(joints[0]), z_m)
        self.state = np.concatenate([joints, hand, *parts])
        return self.state

    def is_done(self):
        """Return whether the part lies in the bin, and the hand has let go of it and risen."""
        offset = np.abs(self.state[self._at : self._at + 3] - self._goal)
        return bool((offset < (BIN_HALF_WIDTH_M, BIN_HALF_WIDTH_M, BIN_HEIGHT_M)).all() and self.state[8] > 0.07)

    def expert(self, state):
        hand, opening_m, (*part, yaw) = state[6:9], state[5], state[self._at : self._at + 4]
        part, hand_yaw = np.array(part), state[0] + state[4]
        apart_m, to_bin_m = math.dist(hand[:2], part[:2]), math.dist(part[:2], self._goal[:2])
        is_around = apart_m < 0.015 and hand[2] - part[2] < 0.012
        if to_bin_m < 0.04 and part[2] < BIN_FLOOR_M + 0.024:
            goal, yaw, grip_m = (*hand[:2], 0.12 if opening_m > 0.04 else hand[2]), hand_yaw, arm.OPEN_M
        elif is_around and opening_m < 0.031:
            across = hand[:2] + (self._goal[:2] - hand[:2]) * np.clip((hand[2] - 0.04) / 0.04, 0, 1)
            goal, yaw, grip_m = (*across, min(0.1, 0.015 + 2 * to_bin_m)), state[0], 0.014
        else:
            goal, grip_m = (*part[:2], part[2] + min(0.07, 2 * apart_m)), 0.014 if is_around else arm.OPEN_M
        move = 0.6 * (np.array(goal) - hand)
        move *= min(1, 0.02 / max(np.linalg.norm(move), 1e-9))
        turn = np.clip(0.5 * (yaw - hand_yaw), -0.1, 0.1)
        return arm.command_for(arm.Hand(*(hand + move), hand_yaw + turn, grip_m)).astype(float)

    def rest(self, state):
        return state[:6].copy()

    def mistaken(self, state, rng):
        """Return the state as an operator sees it who takes another block for the right one."""
        other, seen = rng.choice([at for at in (9, 13, 17) if at != self._at]), state.copy()
        seen[self._at : self._at + 4] = state[other : other + 4]
        return seen


_ALL_STATE = mujoco.mjtState.mjSTATE_INTEGRATION


@cache
def world_named(name):
    """Return a Meta-World task by its name, or for `sorting-PART-BIN-WORKSTATION` that task."""
    return Sorting(name) if name.startswith("sorting") else MetaWorld(name)
