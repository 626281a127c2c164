"""Loads an embodiment into MuJoCo, for its forward kinematics, joint limits and collisions."""

from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from itertools import combinations, product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from egodata_assets.core.errors import BadDataError, EgodataError, nearest
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.records.embodiment import JointLimits
from egodata_assets.core.robots.library import EmbodimentFile, find_embodiment, resolve_model_path

type Box = tuple[float, float, float, float, float, float]  # minimum x, y and z, then maximum

GRIPPER = "gripper"
_SCENE = "egodata_scene"


def load_robot(name: str, table_m: float | None = None, obstacles: Sequence[Box] = ()) -> "Robot":
    """Load an embodiment, with a table plane at the height `table_m` and box obstacles, in the base's frame."""
    if not all(map(find_spec, ("mujoco", "mink"))):
        raise EgodataError("Kinematics need MuJoCo and mink. Install egodata with its extra `robots`.")
    return _loaded(name, find_embodiment(name).digest, table_m, tuple(obstacles))


@lru_cache(maxsize=4)
def _loaded(name: str, digest: str, table_m: float | None, obstacles: tuple[Box, ...]) -> "Robot":
    return Robot(find_embodiment(name), table_m, obstacles)


class Robot:
    """A robot's kinematic model. A row of values has the arm's joints in order, and then the gripper's."""

    def __init__(self, file: EmbodimentFile, table_m: float | None, obstacles: Sequence[Box]) -> None:
        import mujoco

        self._mujoco, self._file, self.name, self.spec = mujoco, file, file.name, file.spec
        spec, speeds = self.spec, dict[str, float]()
        try:
            self.model = _compile_model(mujoco, file.model, speeds, table_m, obstacles)
        except (ValueError, OSError, ElementTree.ParseError) as error:
            cause = " ".join(str(error).split())[:300]
            raise BadDataError(
                f"{file.path}: its `model` does not load ({cause}). Correct the path or the model."
            ) from None
        self.data = mujoco.MjData(self.model)
        self.names = (*spec.joints, GRIPPER)
        joints = [self._element("joint", name) for name in (*spec.joints, *spec.gripper.joints)]
        self._qpos_indices = [int(joint.qposadr[0]) for joint in joints]
        overrides = [spec.limits.get(joint.name, JointLimits()) for joint in joints]
        units = {int(mujoco.mjtJoint.mjJNT_HINGE): "rad", int(mujoco.mjtJoint.mjJNT_SLIDE): "m"}
        for joint, limits in zip(joints, overrides, strict=True):
            if int(joint.type[0]) not in units:
                raise BadDataError(f"{file.path}: `{joint.name}` is not a hinge or a slide. List only such joints.")
            if not (limits.speed or speeds.get(joint.name)):
                raise BadDataError(
                    f"{file.path}: nothing gives the top speed of `{joint.name}`. Add it under `limits`."
                )
            if limits.range:
                joint.range[:], joint.limited[0] = sorted(limits.range), True
        driven = list(zip(joints, overrides, strict=True))[: len(self.names)]
        self.units = tuple(units[int(joint.type[0])] for joint, _ in driven)
        self.ranges = np.array([joint.range if joint.limited[0] else (-np.inf, np.inf) for joint, _ in driven])
        self.speeds = np.array([limits.speed or speeds[joint.name] for joint, limits in driven])
        self.home = np.array([*spec.home, spec.gripper.open])
        for values in (self.home, np.array([*spec.home, spec.gripper.closed])):
            for name in np.array(self.names)[(values < self.ranges[:, 0]) | (values > self.ranges[:, 1])]:
                raise BadDataError(f"{file.path}: `home` or `gripper` puts `{name}` outside its range. Correct it.")
        sites = [self.model.site(n).name for n in range(self.model.nsite)]
        self.tool_kind = "site" if spec.tool.frame in sites else "body"
        self._element(self.tool_kind, spec.tool.frame)
        self.arm_dofs = [int(joint.dofadr[0]) for joint in joints[: len(spec.joints)]]
        self._mimics = _mimics(mujoco, self.model, {joint.id for joint, _ in driven})
        finger_joints = {joint.id for joint in joints[len(spec.joints) :]}
        for follower, leader, *_ in self._mimics:
            finger_joints |= {follower} if leader in finger_joints else set()
        fingers = self.model.jnt_bodyid[sorted(finger_joints)]
        is_solid = (self.model.geom_contype | self.model.geom_conaffinity) > 0
        if not self.model.body_weldid[self.model.geom_bodyid[is_solid]].any():
            raise BadDataError(
                f"{file.path}: no moving link of its `model` has a collision shape, so collisions cannot be checked. "
                "Add collision shapes."
            )
        stated_pairs = ([self._element("body", link).id for link in pair] for pair in spec.may_touch)
        self._may_touch = {self._body_pair(*pair) for pair in (*combinations(fingers, 2), *stated_pairs)}
        moving = (n for n in range(1, self.model.nbody) if self.model.body_weldid[n] == n)
        self._may_touch |= {self._body_pair(n, self.model.body_parentid[n]) for n in moving}

    def _element(self, kind: str, name: str) -> Any:
        count = getattr(self.model, {"joint": "njnt", "body": "nbody", "site": "nsite"}[kind])
        known = [getattr(self.model, kind)(n).name for n in range(count)]
        if name not in known:
            raise BadDataError(
                f"{self._file.path}: the model has no {kind} `{name}`. The nearest is `{nearest(name, known)}`."
            )
        return getattr(self.model, kind)(name)

    def _body_pair(self, *bodies: int) -> frozenset[int]:
        return frozenset(int(self.model.body_weldid[body]) for body in bodies)

    def qpos_of(self, values: Numbers) -> Numbers:
        """Convert a row of values to MuJoCo's `qpos`, including joints that mimic others."""
        qpos = np.array(self.model.qpos0)
        qpos[self._qpos_indices] = [*values[:-1], *[values[-1]] * len(self.spec.gripper.joints)]
        addresses = self.model.jnt_qposadr
        for follower, leader, multiplier, offset in self._mimics:
            qpos[addresses[follower]] = qpos[addresses[leader]] * multiplier + offset
        return qpos

    def values_of(self, qpos: Numbers) -> Numbers:
        """Convert MuJoCo's `qpos` to a row of values."""
        return qpos[self._qpos_indices[: len(self.names)]]

    def move_to(self, values: Numbers) -> None:
        """Set the joints, and update the kinematics in `data`."""
        self.data.qpos[:] = self.qpos_of(values)
        self._mujoco.mj_kinematics(self.model, self.data)

    def poses_of(self, rows: Numbers) -> Numbers:
        """Return the tool's pose in the base for each row of values. A row with NaN gives NaN."""
        poses = np.full((len(rows), 4, 4), np.nan)
        for step in np.flatnonzero(np.isfinite(rows).all(axis=1)):
            self.move_to(rows[step])
            tool, poses[step] = getattr(self.data, self.tool_kind)(self.spec.tool.frame), np.eye(4)
            poses[step, :3, :3], poses[step, :3, 3] = tool.xmat.reshape(3, 3), tool.xpos
        return poses

    def collides(self, values: Numbers) -> bool:
        """Return whether the robot hits itself or the scene, by convex hulls. Adjacent links may always touch."""
        self.move_to(values)
        self._mujoco.mj_collision(self.model, self.data)
        for contact in (contact for contact in self.data.contact if contact.dist < 0):
            bodies = self.model.geom_bodyid[contact.geom]
            is_scene = any(self.model.geom(geom).name.startswith(_SCENE) for geom in contact.geom)
            if is_scene or self._body_pair(*bodies) not in self._may_touch:
                return True
        return False

    def shapes(self) -> dict[int, tuple[Numbers, Any]]:
        """Return each geom's hull as corners and triangles in its own frame.

        Planes are left out, and a primitive is represented by its bounding box.
        """
        from scipy.spatial import ConvexHull

        model, kinds, hulls = self.model, self._mujoco.mjtGeom, {}
        for number in (n for n in range(model.ngeom) if model.geom_type[n] != int(kinds.mjGEOM_PLANE)):
            corners = np.array(list(product((-1, 1), repeat=3))) * model.geom_aabb[number, 3:]
            if model.geom_type[number] == int(kinds.mjGEOM_MESH):
                mesh = model.geom_dataid[number]
                corners = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
            hull = ConvexHull(corners[ConvexHull(corners).vertices])
            hulls[number] = hull.points, hull.simplices
        return hulls

    def gripper_for(self, widths_m: Numbers) -> Numbers:
        """Convert finger widths to gripper joint values, clipped to the gripper's range."""
        gripper = self.spec.gripper
        return np.asarray(gripper.closed + (widths_m / gripper.width_m).clip(0, 1) * (gripper.open - gripper.closed))

    def tools_for(self, grasps: Numbers, grippers: Numbers) -> Numbers:
        """Return the tool poses that put `grasps` midway between the fingers."""
        if not self.spec.tool.on_fixed_finger:
            return grasps
        tools = grasps.copy()
        tools[:, :3, 3] -= grasps[:, :3, :3] @ self.spec.tool.directions[1] * self.width_of(grippers)[:, None] / 2
        return tools

    def width_of(self, values: Numbers) -> Numbers:
        """Convert gripper joint values to finger widths in metres."""
        gripper = self.spec.gripper
        return (values - gripper.closed) / (gripper.open - gripper.closed) * gripper.width_m


def _mimics(mujoco: Any, model: Any, driven: set[int]) -> list[tuple[int, int, float, float]]:
    """Return (follower, leader, multiplier, offset) for each mimic joint, with leaders before their followers.

    MuJoCo loads a URDF's `mimic` as an equality, which it applies only when it simulates.
    """
    couplings, zero = [], model.qpos0[model.jnt_qposadr]
    for number in np.flatnonzero((model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)) & model.eq_active0):
        one, other = int(model.eq_obj1id[number]), int(model.eq_obj2id[number])
        offset, multiplier, *curve = model.eq_data[number, :5]
        if other >= 0 and multiplier and not any(curve):
            offset += zero[one] - multiplier * zero[other]
            couplings += [(one, other, multiplier, offset), (other, one, 1 / multiplier, -offset / multiplier)]
    mimics, known = [], set(driven)
    while coupling := next(
        (coupling for coupling in couplings if coupling[1] in known and coupling[0] not in known), None
    ):
        mimics.append(coupling)
        known.add(coupling[0])
    return mimics


def _compile_model(
    mujoco: Any, path: Path, speeds: dict[str, float], table_m: float | None, obstacles: Sequence[Box]
) -> Any:
    """Compile a URDF or MJCF model with the scene. A URDF's speed limits go into `speeds`, as MuJoCo drops them."""
    root = ElementTree.parse(path).getroot()
    if root.tag == "robot":
        for link in root.iter("link"):
            link[:] = [child for child in link if child.tag != "visual"]  # often in formats that MuJoCo does not read
        for mesh in root.iter("mesh"):
            mesh.set("filename", str(resolve_model_path(mesh.get("filename", ""), path.parent)))
        limits = ((joint.get("name", ""), joint.find("limit")) for joint in root.findall("joint"))
        speeds |= {name: float(limit.get("velocity", 0)) for name, limit in limits if limit is not None}
        root[:] = [child for child in root if child.tag != "mujoco"]
        options = {"fusestatic": "false", "strippath": "false", "balanceinertia": "true"}
        ElementTree.SubElement(
            ElementTree.SubElement(root, "mujoco"), "compiler", options | {"boundmass": "1e-6", "boundinertia": "1e-9"}
        )
        spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, encoding="unicode"))
    else:
        spec = mujoco.MjSpec.from_file(str(path))
    collides_with_all = {"contype": 2**31 - 1, "conaffinity": 2**31 - 1}
    if table_m is not None:
        spec.worldbody.add_geom(
            name=_SCENE, type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], pos=[0, 0, table_m], **collides_with_all
        )
    for number, box in enumerate(obstacles):
        low, high = np.array(box).reshape(2, 3)
        placement = {"pos": (low + high) / 2, "size": (high - low) / 2}
        spec.worldbody.add_geom(
            name=f"{_SCENE}{number}", type=mujoco.mjtGeom.mjGEOM_BOX, **placement, **collides_with_all
        )
    return spec.compile()
