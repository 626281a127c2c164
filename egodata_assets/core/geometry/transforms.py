"""Transforms that carry their frames' names. `T_A_B` takes points from B into A, in metres."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from egodata_assets.core.errors import BadDataError, some_of
from egodata_assets.core.geometry.rotations import Numbers


@dataclass(frozen=True)
class Transform:
    into: str
    out_of: str
    matrix: Numbers  # 4 by 4, or one such for each step

    @classmethod
    def of(cls, into: str, out_of: str, rotation: Numbers, translation: Numbers) -> Self:
        matrix = np.zeros((*rotation.shape[:-2], 4, 4))
        matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = rotation, translation, 1
        return cls(into, out_of, matrix)

    @property
    def name(self) -> str:
        return f"T_{self.into}_{self.out_of}"

    @property
    def rotation(self) -> Numbers:
        return self.matrix[..., :3, :3]

    @property
    def translation(self) -> Numbers:
        return self.matrix[..., :3, 3]

    def inverse(self) -> "Transform":
        back = np.swapaxes(self.rotation, -1, -2)
        return Transform.of(self.out_of, self.into, back, -(back @ self.translation[..., None])[..., 0])

    def __matmul__(self, other: "Transform") -> "Transform":
        if self.out_of != other.into:
            raise BadDataError(
                f"{self.name} cannot follow {other.name}: it takes points in `{self.out_of}`, not in `{other.into}`."
            )
        return Transform(self.into, other.out_of, self.matrix @ other.matrix)

    def apply(self, points: Numbers) -> Numbers:
        """To a row for each point, or for each step where the transform moves."""
        return np.asarray((self.rotation @ points[..., None])[..., 0] + self.translation)


@dataclass(frozen=True)
class Joint:
    """Two frames, and their transform, which is only worked out if a chain needs it."""

    into: str
    out_of: str
    transform: Callable[[], Transform]

    @classmethod
    def fixed(cls, transform: Transform) -> Self:
        return cls(transform.into, transform.out_of, lambda: transform)


class Frames:
    """Frames and the joints between them. Where two chains are equally short, the earlier joints win."""

    def __init__(self, joints: Iterable[Joint], others: Iterable[str] = ()) -> None:
        self._joints = list(joints)
        self.names = dict.fromkeys([*others, *(name for joint in self._joints for name in (joint.into, joint.out_of))])

    def named(self, name: str) -> Transform:
        return self.between(*frames_in(name, self.names))

    def between(self, into: str, out_of: str) -> Transform:
        chains = self._chains_from(into)
        if out_of not in chains:
            raise BadDataError(
                f"No chain of transforms leads from `{out_of}` into `{into}`. From `{into}` they reach "
                f"{some_of(list(chains)[1:], 10) or 'nothing'}, and from `{out_of}` "
                f"{some_of(list(self._chains_from(out_of))[1:], 10) or 'nothing'}. Add the one that is missing under "
                "`geometry.transforms` in the manifest."
            )
        links = (joint.transform().inverse() if is_back else joint.transform() for joint, is_back in chains[out_of])
        return reduce(Transform.__matmul__, links, Transform(into, into, np.eye(4)))

    def joined_to(self, frame: str) -> list[str]:
        return list(self._chains_from(frame))[1:]

    def _chains_from(self, frame: str) -> dict[str, list[tuple[Joint, bool]]]:
        chains: dict[str, list[tuple[Joint, bool]]] = {frame: []}
        for reached in (waiting := [frame]):
            for joint in self._joints:
                for near, far, is_back in ((joint.into, joint.out_of, False), (joint.out_of, joint.into, True)):
                    if near == reached and far not in chains:
                        chains[far] = [*chains[reached], (joint, is_back)]
                        waiting.append(far)
        return chains


def frames_in(name: str, known: Collection[str] = ()) -> tuple[str, str]:
    """The two frames of `T_A_B`. Where a frame has an underscore of its own, the known ones settle it."""
    parts = name.removeprefix("T_").split("_")
    splits = [("_".join(parts[:n]), "_".join(parts[n:])) for n in range(1, len(parts))]
    most = max((sum(frame in known for frame in split) for split in splits), default=0)
    fitting = [split for split in splits if sum(frame in known for frame in split) == most]
    if len(fitting) != 1 or not name.startswith("T_"):
        raise BadDataError(
            f"`{name}` does not tell its two frames apart. Write T_A_B, and list a frame that has an underscore in its "
            "name under `geometry.axes` in the manifest."
        )
    return fitting[0]


def is_right_handed(axes: str) -> bool:
    directions = {"F": (1, 0, 0), "B": (-1, 0, 0), "L": (0, 1, 0), "R": (0, -1, 0), "U": (0, 0, 1), "D": (0, 0, -1)}
    return bool(np.linalg.det([directions[letter] for letter in axes]) > 0)
