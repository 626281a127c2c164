"""Runs ViZDoom headless, and reads each tick as rows for a session's logs."""

import hashlib
import json
import math
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.lake.checksums import checksum_of
from egodata_assets.sources.readers.game_session import FRAME_DIGEST

TICK_HZ = 35
WIDTH, HEIGHT = 320, 240
BUTTONS = ("turn_left", "turn_right", "move_forward", "attack")
COUNTERS = {"killcount": "kill", "hitcount": "hit", "damage_taken": "damage_taken"}
MAP_MEANINGS = {
    "depth": "The renderer's 8-bit distance along the view axis, about 7.4 map units a level. The weapon is 0. "
    "A map unit has no length in metres.",
    "segmentation": "0 is wall, and 1 is floor or ceiling. Any other value is an object's `label` on that tick alone.",
}
MAP_KEYS: dict[str, dict[str, Any]] = {"segmentation": {"classes": {"0": "wall", "1": "floor or ceiling"}}}

type Row = dict[str, Any]
type Action = dict[str, bool]


@dataclass(frozen=True)
class Setup:
    """The settings that the engine is started with."""

    scenario: str
    seed: int
    has_maps: bool  # depth and segmentation
    has_digests: bool  # hashes of the frame, maps and objects, so that two runs can be compared


class Snapshot:
    """The frame, maps and state of one tick, read before its action moves the engine on."""

    def __init__(self, game: Any, setup: Setup) -> None:
        game_state = game.get_state()
        self.tick: int = game_state.tic
        self.frame: NDArray[np.uint8] = game_state.screen_buffer
        self.labels: list[Any] = game_state.labels
        self.maps: dict[str, NDArray[np.uint8]] = (
            {"depth": game_state.depth_buffer, "segmentation": game_state.labels_buffer} if setup.has_maps else {}
        )
        self.camera, self.objects, self.state = _camera(game), _objects(game_state, setup.has_maps), _player(game)
        if setup.has_digests:
            raw = {FRAME_DIGEST: self.frame.tobytes()}
            raw |= {f"{kind}_digest": pixels.tobytes() for kind, pixels in self.maps.items()}
            raw["objects_digest"] = json.dumps(self.objects).encode()
            self.state |= {name: hashlib.sha256(data).hexdigest() for name, data in raw.items()}


def version() -> str:
    """Return the engine's name and version."""
    return f"ViZDoom {_vizdoom().__version__}"


@cache
def assets(scenario: str) -> dict[str, str]:
    """Return the checksums of the game and scenario files, by file name."""
    paths = (_game_file(), *(_scenario_file(scenario).with_suffix(suffix) for suffix in (".cfg", ".wad")))
    return {path.name: f"sha256:{checksum_of(path).sha256}" for path in paths}


@contextmanager
def start_game(setup: Setup, work: Path) -> Iterator[Any]:
    """Start a new engine in `work` and close it afterwards, so that nothing carries over between runs."""
    vizdoom = _vizdoom()
    game = vizdoom.DoomGame()
    game.load_config(str(_scenario_file(setup.scenario)))
    game.set_doom_game_path(str(_game_file()))
    game.set_window_visible(False)
    game.set_sound_enabled(False)
    game.set_screen_resolution(getattr(vizdoom.ScreenResolution, f"RES_{WIDTH}X{HEIGHT}"))
    game.set_screen_format(vizdoom.ScreenFormat.RGB24)
    game.set_objects_info_enabled(True)
    game.set_labels_buffer_enabled(True)
    game.set_depth_buffer_enabled(setup.has_maps)
    game.set_available_buttons([getattr(vizdoom.Button, name.upper()) for name in BUTTONS])
    game.set_episode_timeout(0)
    game.set_seed(setup.seed)
    try:
        with chdir(work):  # the engine leaves its settings in the folder where it starts
            game.init()
        yield game
    finally:
        with chdir(work):
            game.close()


def act(game: Any, action: Action) -> Action:
    """Advance one tick, and return the action that the engine applied."""
    game.make_action([action[name] for name in BUTTONS], 1)
    return {name: bool(down) for name, down in zip(BUTTONS, game.get_last_action(), strict=True)}


def _vizdoom() -> Any:
    import vizdoom

    return vizdoom


def _game_file() -> Path:
    return Path(_vizdoom().__file__).with_name("freedoom2.wad")


def _scenario_file(scenario: str) -> Path:
    return Path(_vizdoom().scenarios_path) / f"{scenario}.cfg"


def _variable(game: Any, name: str) -> float:
    return float(game.get_game_variable(getattr(_vizdoom().GameVariable, name)))


def _player(game: Any) -> Row:
    return {
        "position": [_variable(game, f"POSITION_{axis}") for axis in "XYZ"],
        "velocity": [_variable(game, f"VELOCITY_{axis}") for axis in "XYZ"],
        "yaw_deg": _variable(game, "ANGLE"),
        "health": _variable(game, "HEALTH"),
        "ammo": _variable(game, "SELECTED_WEAPON_AMMO"),
        **{name: _variable(game, name.upper()) for name in COUNTERS},
    }


def _camera(game: Any) -> Row:
    fov_deg = _variable(game, "CAMERA_FOV")
    return {
        "position": [_variable(game, f"CAMERA_POSITION_{axis}") for axis in "XYZ"],
        **{
            f"{name}_deg": _variable(game, f"CAMERA_{key}")
            for name, key in (("yaw", "ANGLE"), ("pitch", "PITCH"), ("roll", "ROLL"))
        },
        "fov_deg": fov_deg,
        "fx_px": WIDTH / 2 / math.tan(math.radians(fov_deg) / 2),
        "projection": "perspective",
        "attached_to": "player",
    }


def _objects(game_state: Any, with_labels: bool) -> list[Row]:
    # The engine also lists fully occluded objects, so check that a label has pixels.
    visible_labels = {
        label.object_id: label.value for label in game_state.labels if (game_state.labels_buffer == label.value).any()
    }
    return [
        {
            "object_id": game_object.id,
            "class": game_object.name,
            "position": [game_object.position_x, game_object.position_y, game_object.position_z],
            "yaw_deg": game_object.angle,
            "visible": game_object.id in visible_labels,
            **({"label": visible_labels.get(game_object.id)} if with_labels else {}),
        }
        for game_object in game_state.objects
    ]
