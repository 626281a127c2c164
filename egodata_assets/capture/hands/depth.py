"""Places a hand in front of the camera, from its shape in metres and the rays through its points."""

import numpy as np

from egodata_assets.analyzers.hands.columns import BONES
from egodata_assets.core.arrays import Flags, runs_of
from egodata_assets.core.geometry.rotations import Numbers, to_matrices

# Each bone joins a point to the one before it on its finger, or to the wrist.
_MIDDLE_FINGER = slice(8, 12)  # of the bones, from the wrist to the tip
_ROUNDS, _BATCH = 6, 4096
_DAMPING = np.diag([1e-3, 1e-3, 1e-3, 0, 0, 0])  # of the turn, which a flat hand leaves in doubt
_MIN_POINTS, _MAX_MISFIT_M, _NEAREST_M = 12, 0.03, 0.03


def hand_lengths_m(joints: Numbers) -> Numbers:
    """Return each hand's length along its bones, from the wrist to the tip of the middle finger."""
    return np.asarray(_bone_lengths(joints)[..., _MIDDLE_FINGER].sum(axis=-1))


def with_steady_size(joints: Numbers) -> Numbers:
    """Scale every hand of a take to the usual size among them.

    A model's guess at the size changes from frame to frame, and would pass for a change in distance.
    """
    sizes = _bone_lengths(joints).sum(axis=-1)
    if not (is_hand := sizes > 0).any():
        return joints
    return np.asarray(joints * (np.median(sizes[is_hand]) / np.where(is_hand, sizes, np.nan))[..., None, None])


def locate(joints: Numbers, rays: Numbers) -> Numbers:
    """Return each hand's points in the camera's frame, each on its ray. They are NaN if no pose fits the rays.

    Working with rays and not pixels makes it the same for every lens, a fisheye included.
    """
    points = np.full(joints.shape, np.nan)
    has_ray = np.isfinite(rays).all(axis=2)
    has_spread = np.nan_to_num(np.abs(rays - rays[:, :1])).max(axis=(1, 2)) > 1e-3
    is_usable = np.isfinite(joints).all(axis=(1, 2)) & has_ray[:, 0] & (has_ray.sum(axis=1) >= _MIN_POINTS)
    usable = np.flatnonzero(is_usable & has_spread)
    for first in range(0, len(usable), _BATCH):
        rows = usable[first : first + _BATCH]
        points[rows] = _fit(joints[rows], np.nan_to_num(rays[rows]), has_ray[rows, :, None])
    return points


def with_steady_distance(points: Numbers, reach: int) -> Numbers:
    """Move each hand along its rays to the mean distance of up to `reach` steps each way, never across a gap."""
    distances = np.linalg.norm(points.mean(axis=1), axis=1)
    scales = np.ones(len(points))
    for first, end in runs_of(np.isfinite(distances)):
        steps, sums = np.arange(end - first), np.append(0, np.cumsum(distances[first:end]))
        each_way = np.minimum(reach, np.minimum(steps, steps[::-1]))
        means = (sums[steps + each_way + 1] - sums[steps - each_way]) / (2 * each_way + 1)
        scales[first:end] = means / distances[first:end]
    return points * scales[:, None, None]


def _bone_lengths(joints: Numbers) -> Numbers:
    return np.asarray(np.linalg.norm(joints[..., BONES[:, 1], :] - joints[..., BONES[:, 0], :], axis=-1))


def _fit(joints: Numbers, rays: Numbers, has_ray: Flags) -> Numbers:
    """Find the turn and the shift that bring the points nearest to their rays, by damped Gauss-Newton steps."""
    shape = _facing(joints - joints.mean(axis=1, keepdims=True), rays.sum(axis=1, keepdims=True))
    off_ray = (np.eye(3) - rays[..., :, None] * rays[..., None, :]) * has_ray[..., None]
    shift = -np.linalg.solve(off_ray.sum(axis=1), (off_ray @ shape[..., None]).sum(axis=1))[:, None, :, 0]
    for _ in range(_ROUNDS):
        misses = (off_ray @ (shape + shift)[..., None]).reshape(len(shape), -1, 1)
        slopes = np.concatenate([np.cross(shape[..., None, :], off_ray), off_ray], axis=3).reshape(len(shape), -1, 6)
        step = -np.linalg.solve(slopes.swapaxes(1, 2) @ slopes + _DAMPING, slopes.swapaxes(1, 2) @ misses)[..., 0]
        shape, shift = shape @ to_matrices(step[:, :3], "axis_angle", "rad").swapaxes(1, 2), shift + step[:, None, 3:]
    placed = shape + shift
    misses = (off_ray @ placed[..., None])[..., 0]
    is_near = np.linalg.norm(misses, axis=2).mean(axis=1) <= _MAX_MISFIT_M
    is_ahead = (placed[:, 0] * rays[:, 0]).sum(axis=1) >= _NEAREST_M
    return np.where((is_near & is_ahead)[:, None, None], placed - misses, np.nan)


def _facing(joints: Numbers, towards: Numbers) -> Numbers:
    """Turn each hand by the shortest rotation from z to `towards`, since a model sees its crop as straight ahead."""
    towards = towards / np.linalg.norm(towards, axis=2, keepdims=True)
    axis = np.cross([0, 0, 1], towards)
    once = np.cross(axis, joints)
    return np.asarray(joints + once + np.cross(axis, once) / (1 + towards[..., 2:]))
