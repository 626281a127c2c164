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
    """A rigid transform that takes points from the frame `out_of` into the frame `into`."""

    into: str
    out_of: str
    matrix: Numbers  # 4 by 4, or one such for each step

    @classmethod
    def of(cls, into: str, out_of: str, rotation: Numbers, translation: Numbers) -> Self:
        """Build a transform from rotation matrices and translations."""
        matrix = np.zeros((*rotation.shape[:-2], 4, 4))
        matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = rotation, translation, 1
        return cls(into, out_of, matrix)

    @property
    def name(self) -> str:
        """Return the name in the form `T_A_B`."""
        return f"T_{self.into}_{self.out_of}"

    @property
    def rotation(self) -> Numbers:
        """Return the 3 by 3 rotation, or one for each step."""
        return self.matrix[..., :3, :3]

    @property
    def translation(self) -> Numbers:
        """Return the translation in metres, or one for each step."""
        return self.matrix[..., :3, 3]

    def inverse(self) -> "Transform":
        """Return the transform in the opposite direction."""
        rotation = np.swapaxes(self.rotation, -1, -2)
        return Transform.of(self.out_of, self.into, rotation, -(rotation @ self.translation[..., None])[..., 0])

    def __matmul__(self, other: "Transform") -> "Transform":
        if self.out_of != other.into:
            raise BadDataError(
                f"{self.name} cannot follow {other.name}: it takes points in `{self.out_of}`, not in `{other.into}`."
            )
        return Transform(self.into, other.out_of, self.matrix @ other.matrix)

    def apply(self, points: Numbers) -> Numbers:
        """Transform rows of points. A moving transform takes one point for each step."""
        return np.asarray((self.rotation @ points[..., None])[..., 0] + self.translation)


@dataclass(frozen=True)
class FrameLink:
    """A link between two frames, whose transform is computed only if a chain needs it."""

    into: str
    out_of: str
    transform: Callable[[], Transform]

    @classmethod
    def fixed(cls, transform: Transform) -> Self:
        """Build a link from a transform that is already known."""
        return cls(transform.into, transform.out_of, lambda: transform)


class FrameGraph:
    """A graph of coordinate frames. Of two equally short chains, the one with earlier links wins."""

    def __init__(self, joints: Iterable[FrameLink], others: Iterable[str] = ()) -> None:
        self._joints = list(joints)
        self.names = dict.fromkeys([*others, *(name for joint in self._joints for name in (joint.into, joint.out_of))])

    def named(self, name: str) -> Transform:
        """Return the transform called `T_A_B`."""
        return self.between(*frames_in(name, self.names))

    def between(self, into: str, out_of: str) -> Transform:
        """Compose the shortest chain from `out_of` into `into`. Raise BadDataError if there is none."""
        chains = self._chains_from(into)
        if out_of not in chains:
            raise BadDataError(
                f"No chain of transforms leads from `{out_of}` into `{into}`. From `{into}` they reach "
                f"{some_of(list(chains)[1:], 10) or 'nothing'}, and from `{out_of}` "
                f"{some_of(list(self._chains_from(out_of))[1:], 10) or 'nothing'}. Add the one that is missing under "
                "`geometry.transforms` in the manifest."
            )
        links = (
            joint.transform().inverse() if is_inverted else joint.transform() for joint, is_inverted in chains[out_of]
        )
        return reduce(Transform.__matmul__, links, Transform(into, into, np.eye(4)))

    def joined_to(self, frame: str) -> list[str]:
        """Return the other frames that a chain connects to this one."""
        return list(self._chains_from(frame))[1:]

    def _chains_from(self, frame: str) -> dict[str, list[tuple[FrameLink, bool]]]:
        chains: dict[str, list[tuple[FrameLink, bool]]] = {frame: []}
        for reached in (queue := [frame]):
            for joint in self._joints:
                for near, far, is_inverted in ((joint.into, joint.out_of, False), (joint.out_of, joint.into, True)):
                    if near == reached and far not in chains:
                        chains[far] = [*chains[reached], (joint, is_inverted)]
                        queue.append(far)
        return chains


def frames_in(name: str, known: Collection[str] = ()) -> tuple[str, str]:
    """Split `T_A_B` into its two frames. `known` frames settle where a name has an underscore of its own."""
    parts = name.removeprefix("T_").split("_")
    splits = [("_".join(parts[:n]), "_".join(parts[n:])) for n in range(1, len(parts))]
    best_count = max((sum(frame in known for frame in split) for split in splits), default=0)
    candidates = [split for split in splits if sum(frame in known for frame in split) == best_count]
    if len(candidates) != 1 or not name.startswith("T_"):
        raise BadDataError(
            f"`{name}` does not tell its two frames apart. Write T_A_B, and list a frame that has an underscore in its "
            "name under `geometry.axes` in the manifest."
        )
    return candidates[0]


def is_right_handed(axes: str) -> bool:
    """Return whether axes such as `FLU` are right-handed."""
    directions = {"F": (1, 0, 0), "B": (-1, 0, 0), "L": (0, 1, 0), "R": (0, -1, 0), "U": (0, 0, 1), "D": (0, 0, -1)}
    return bool(np.linalg.det([directions[letter] for letter in axes]) > 0)
