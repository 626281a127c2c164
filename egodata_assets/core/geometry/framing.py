"""Maps a stored frame's pixels into an export: rectified, mirrored, turned, cropped, scaled and padded."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from egodata_assets.core.geometry import lenses
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.records.calibration import Lens
from egodata_assets.core.records.streams import Picture

type Box = tuple[int, int, int, int]  # left, top, width and height

# Points along the sides of a unit box, since a lens bends them.
BOX_OUTLINE = np.array([point for n in np.linspace(0, 1, 9) for side in (0, 1) for point in ((n, side), (side, n))])
_BOX_CORNERS = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])


def even(length: float) -> int:
    """Round a length to an even number of pixels, at least 2."""
    return max(2, 2 * round(length / 2))


def letterbox(shown: tuple[int, int], width: int, height: int) -> Box:
    """Return the box in which a picture of the size `shown` fits `width` by `height`, centred and unstretched."""
    scale = min(width / shown[0], height / shown[1])
    inner_width, inner_height = even(shown[0] * scale), even(shown[1] * scale)
    return (width - inner_width) // 4 * 2, (height - inner_height) // 4 * 2, inner_width, inner_height


def box_affine(source: tuple[float, float, float, float], target: tuple[float, float, float, float]) -> Numbers:
    """Return the affine map from one box's outer edges onto another's. Pixel centres are at whole numbers."""
    scales = np.divide(target[2:], source[2:])
    shifts = np.array(target[:2]) - 0.5 - scales * (np.array(source[:2]) - 0.5)
    return np.array([[scales[0], 0, shifts[0]], [0, scales[1], shifts[1]], [0, 0, 1]])


@dataclass(frozen=True)
class Framing:
    """The mapping between a camera's stored picture and its exported picture."""

    picture: Picture
    width: int
    height: int
    crop: Box | None = None  # of the upright picture
    lens: Lens | None = None  # of the stored picture
    rectify_fov_deg: float | None = None  # across the upright picture, before it is cropped

    @property
    def shown(self) -> Box:
        """Return the part of the upright picture that is exported."""
        return self.crop or (0, 0, *self.picture.upright_size)

    @property
    def content_box(self) -> Box:
        """Return where the picture lies in the export, between any black bars."""
        return letterbox(self.shown[2:], self.width, self.height)

    @property
    def turn(self) -> Numbers:
        """Return the 2 by 2 rotation about z from the stored picture's camera frame to the upright one's."""
        return np.linalg.matrix_power(np.array([[0.0, -1], [1, 0]]), self.picture.turn_cw_deg // 90)

    @cached_property
    def to_upright(self) -> Numbers:
        """Return the affine map from stored pixels to upright pixels."""
        picture = self.picture
        stored, upright = np.array([picture.width, picture.height]), np.array(picture.upright_size)
        linear = np.diag(upright) @ self.turn @ np.diag([-1 if picture.mirrored else 1, 1] / stored)
        return np.vstack([np.column_stack([linear, (upright - 1) / 2 - linear @ (stored - 1) / 2]), [0, 0, 1]])

    @cached_property
    def affine(self) -> Numbers:
        """Return the affine map from stored pixels, after any rectification, to exported pixels."""
        return box_affine(self.shown, self.content_box) @ self.to_upright

    @cached_property
    def rectified(self) -> Lens | None:
        """Return the pinhole lens to rectify to, with the stored picture's size and axes, or None if not asked for."""
        if self.rectify_fov_deg is None:
            return None
        width, height = self.picture.width, self.picture.height
        focal = self.picture.upright_size[0] / 2 / math.tan(math.radians(self.rectify_fov_deg) / 2)
        fx, fy = focal / np.linalg.norm(self.to_upright[:2, :2], axis=0)
        fx *= -1 if self.lens and self.lens.matrix[0][0] < 0 else 1  # frames that are stored mirrored stay so
        matrix = ((fx, 0, (width - 1) / 2), (0, fy, (height - 1) / 2))
        return Lens(model="pinhole", width=width, height=height, matrix=matrix)

    @cached_property
    def exported_lens(self) -> Lens | None:
        """Return the lens of the exported picture, or None if it is unknown."""
        lens = self.rectified or self.lens
        return lens and lenses.transform_lens(lens, self.affine, self.width, self.height, self.turn)

    def to_export(self, pixels: Numbers) -> Numbers:
        """Map stored pixels to exported pixels."""
        if self.rectified and self.lens:
            pixels = lenses.project(self.rectified, lenses.unproject(self.lens, pixels))
        return apply_affine(self.affine, pixels)

    def from_export(self, pixels: Numbers) -> Numbers:
        """Map exported pixels to stored pixels."""
        pixels = apply_affine(np.linalg.inv(self.affine), pixels)
        if not (self.rectified and self.lens):
            return pixels
        normalized = apply_affine(np.linalg.inv(np.vstack([self.rectified.matrix, [0, 0, 1]])), pixels)
        return lenses.project(self.lens, np.concatenate([normalized, np.ones_like(normalized[..., :1])], axis=-1))

    def boxes_to_export(self, boxes: Numbers) -> Numbers:
        """Map rows of (left, top, right, bottom) to the smallest boxes around their exported outlines."""
        outline = BOX_OUTLINE if self.rectified else _BOX_CORNERS
        points = self.to_export(boxes[:, None, :2] + outline * (boxes[:, None, 2:] - boxes[:, None, :2]))
        return np.hstack([points.min(axis=1), points.max(axis=1)])


def apply_affine(affine: Numbers, pixels: Numbers) -> Numbers:
    """Apply a 3 by 3 affine map to pixels."""
    return np.asarray(pixels @ affine[:2, :2].T + affine[:2, 2])
