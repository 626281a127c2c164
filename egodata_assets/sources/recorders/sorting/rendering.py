"""Renders a MuJoCo scene of boxes by casting rays in NumPy, so that neither a GPU nor OpenGL is needed."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.sources.recorders.sorting.scene import TABLE

WIDTH, HEIGHT = 160, 120
_CORNERS = np.array(list(product((-1, 1), repeat=3)))
_TOWARDS_THE_LIGHT = np.array([0.48, 0.28, 0.83])
_BACKGROUND, _TILE_M = (52, 56, 64), 0.05

type Window = tuple[slice, slice]


class Camera:
    """A pinhole camera with the model's field of view. It renders no shadows."""

    def __init__(self, model: Any, name: str) -> None:
        self._model, self._id, self._table = model, model.camera(name).id, model.geom(TABLE).id
        self._focal_px = HEIGHT / 2 / np.tan(np.radians(model.cam_fovy[self._id]) / 2)
        right, down = np.meshgrid(np.arange(WIDTH) - (WIDTH - 1) / 2, np.arange(HEIGHT) - (HEIGHT - 1) / 2)
        # MuJoCo's cameras look along -z, with y up.
        self._rays = np.stack([right / self._focal_px, -down / self._focal_px, -np.ones_like(right)]).astype(np.float32)

    def picture(self, data: Any) -> NDArray[np.uint8]:
        """Render the simulation's current state as an RGB image."""
        eye, rotation = data.cam_xpos[self._id], data.cam_xmat[self._id].reshape(3, 3)
        axes, sizes = data.geom_xmat.reshape(-1, 3, 3), self._model.geom_size
        eyes_in_boxes = np.einsum("gij,gi->gj", axes, eye - data.geom_xpos)
        camera_to_boxes = axes.transpose(0, 2, 1) @ rotation
        corners = (_CORNERS * sizes[:, None] - eyes_in_boxes[:, None]) @ camera_to_boxes
        # Of two opposite faces, only the one on the eye's side can be seen.
        shading = 0.68 + 0.32 * np.sign(eyes_in_boxes) * (_TOWARDS_THE_LIGHT @ axes)
        colours = (255 * shading[..., None] * self._model.geom_rgba[:, None, :3]).reshape(-1, 3)
        palette = np.vstack([colours, 0.9 * colours[3 * self._table + 2], _BACKGROUND]).astype(np.uint8)
        dark_tile, background = len(palette) - 2, len(palette) - 1
        depths, palette_indices = np.full((HEIGHT, WIDTH), np.inf, np.float32), np.full((HEIGHT, WIDTH), background)
        for box, window in self._windows(corners).items():
            rays = self._rays[:, *window]
            rays = (camera_to_boxes[box].astype(np.float32) @ rays.reshape(3, -1)).reshape(rays.shape)
            origin, size = (array[box].astype(np.float32)[:, None, None] for array in (eyes_in_boxes, sizes))
            with np.errstate(divide="ignore", invalid="ignore"):  # a ray may run along a face
                middles, halves = -origin / rays, size / np.abs(rays)
                entries, exits = middles - halves, middles + halves
            depth = entries.max(axis=0)
            hit = (depth > 0) & (depth <= exits.min(axis=0)) & (depth < depths[window])
            faces = 3 * box + (entries[1] == depth) + 2 * ((entries[2] == depth) & (entries[1] != depth))
            if box == self._table:
                tiles = np.floor((origin[:2] + rays[:2] * np.where(hit, depth, 0)) / _TILE_M).astype(int)
                faces[(tiles[0] + tiles[1]) & 1 == 1] = dark_tile
            np.copyto(depths[window], depth, where=hit)
            np.copyto(palette_indices[window], faces, where=hit)
        return palette.take(palette_indices, axis=0)

    def _windows(self, corners: NDArray[np.float64]) -> dict[int, Window]:
        """Return the pixel window that each visible box may cover, from its corners in the camera's frame."""
        half = np.array([HEIGHT, WIDTH]) / 2
        across, ahead = corners[..., 1::-1] * (-self._focal_px, self._focal_px), -corners[..., 2:]
        is_outside = ((across > half * ahead).all(axis=1) | (across < -half * ahead).all(axis=1)).any(axis=1)
        pixels, reaches_behind = half + across / ahead.clip(1e-6), (ahead <= 0).any(axis=1)
        firsts = np.where(reaches_behind, 0, pixels.min(axis=1).clip(0, 2 * half)).astype(int).tolist()
        ends = np.where(reaches_behind, 2 * half, (pixels.max(axis=1) + 1).clip(0, 2 * half)).astype(int).tolist()
        return {
            box: (slice(firsts[box][0], ends[box][0]), slice(firsts[box][1], ends[box][1]))
            for box in np.flatnonzero(~is_outside & (ahead > 0).any(axis=(1, 2))).tolist()
        }
