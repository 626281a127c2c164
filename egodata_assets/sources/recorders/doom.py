"""Plays ViZDoom headless with a seeded bot, and writes a game session with every layer on the tick.

A tick's frame and state are what the bot saw. Its action is what the engine then applied.
"""

import json
import math
import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import polars as pl
from av import VideoFrame

from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.media.fit import Fitter
from egodata_assets.core.media.h264 import encoder
from egodata_assets.core.records.streams import Picture
from egodata_assets.core.records.timeline import Encoding
from egodata_assets.core.workdirs import workdir
from egodata_assets.sources.readers.game_session import LOGS

TICK_HZ = 35
TASKS = {
    "defend_the_center": "Shoot the monsters that close in, and stay alive",
    "defend_the_line": "Shoot the monsters across the room, and stay alive",
}
BUTTONS = ("TURN_LEFT", "TURN_RIGHT", "MOVE_FORWARD", "ATTACK")
_PICTURE = Picture(width=320, height=240, codec="raw", pixel_format="rgb24", matrix="rgb", full_range=True)
_COUNTERS = {"KILLCOUNT": "kill", "HITCOUNT": "hit", "DAMAGE_TAKEN": "damage_taken"}


def record_session(folder: Path, scenario: str, seed: int, ticks: int, plain_keys: Mapping[str, object]) -> None:
    """Write one session. `folder` appears only when it is whole."""
    if folder.exists():
        raise EgodataError(f"{folder} exists already. Choose another folder or seed.")
    with workdir(folder.resolve().parent) as work:
        draft = work / "session"
        draft.mkdir()
        with _engine(scenario, seed, work) as game:
            played, survived = _play(game, seed, ticks, draft)
        pl.DataFrame({"frame_index": range(len(played)), "tick": played}).write_parquet(draft / "lut.parquet")
        episode = {"start_s": 0, "end_s": len(played) / TICK_HZ, "outcome": "success" if survived else "failure"}
        manifest = {
            "session_id": f"{scenario}-{seed}",
            "master_clock": "engine_tick",
            "tick_hz": TICK_HZ,
            "architecture": "engine_recorder",
            "video": {"path": "obs.mp4", "fps": TICK_HZ, "pts_to_tick": "lut.parquet"},
            **{name: f"{name}.jsonl" for name in LOGS},
            "task": TASKS[scenario],
            "environment": scenario,
            "build": f"ViZDoom {_vizdoom().__version__}",
            "seed": seed,
            "player": "scripted bot",
            "stop_reason": "time limit" if survived else "death",
            "episodes": [episode],
            **plain_keys,
        }
        (draft / "session.json").write_text(json.dumps(manifest, indent=2) + "\n")
        draft.rename(folder)


def _vizdoom() -> Any:
    import vizdoom

    return vizdoom


@contextmanager
def _engine(scenario: str, seed: int, work: Path) -> Iterator[Any]:
    vizdoom = _vizdoom()
    game = vizdoom.DoomGame()
    game.load_config(str(Path(vizdoom.scenarios_path) / f"{scenario}.cfg"))
    game.set_window_visible(False)
    game.set_sound_enabled(False)
    game.set_screen_resolution(vizdoom.ScreenResolution.RES_320X240)
    game.set_screen_format(vizdoom.ScreenFormat.RGB24)
    game.set_objects_info_enabled(True)
    game.set_labels_buffer_enabled(True)
    game.set_available_buttons([getattr(vizdoom.Button, name) for name in BUTTONS])
    game.set_episode_timeout(0)
    game.set_seed(seed)
    try:
        with chdir(work):  # the engine leaves its settings in the folder where it starts
            game.init()
        yield game
    finally:
        with chdir(work):
            game.close()


def _play(game: Any, seed: int, ticks: int, folder: Path) -> tuple[list[int], bool]:
    def variable(name: str) -> float:
        return float(game.get_game_variable(getattr(_vizdoom().GameVariable, name)))

    chance, fitter = random.Random(seed), Fitter(_PICTURE, _PICTURE.width, _PICTURE.height, folder)
    counters = {name: variable(name) for name in _COUNTERS}
    played: list[int] = []
    with ExitStack() as stack:
        logs = {name: stack.enter_context((folder / f"{name}.jsonl").open("w")) for name in LOGS}
        quality = Encoding(crf=16, gop=TICK_HZ, preset="veryfast")
        film = stack.enter_context(
            encoder(folder / "obs.mp4", _PICTURE.width, _PICTURE.height, Fraction(TICK_HZ), quality)
        )
        advance = stack.enter_context(progress.task("Playing ViZDoom", ticks))

        def log(name: str, row: Mapping[str, object]) -> None:
            logs[name].write(json.dumps({"tick": played[-1], **row}) + "\n")

        while len(played) < ticks and not game.is_episode_finished():
            state = game.get_state()
            played.append(state.tic)
            film(fitter.fit(VideoFrame.from_ndarray(state.screen_buffer, format="rgb24")))
            log("state", _player(variable))
            log("camera", _camera(variable))
            visible = {label.object_id for label in state.labels}
            for thing in state.objects:
                log("objects", _object(thing, thing.id in visible))
            for name, event in _COUNTERS.items():
                if change := variable(name) - counters[name]:
                    log("events", {"event_type": event, "amount": change, "counter": name.lower()})
                    counters[name] += change
            started_ns = time.perf_counter_ns()
            game.make_action(_choose(state, chance), 1)
            log("telemetry", {"frame_index": len(played) - 1, "step_ms": (time.perf_counter_ns() - started_ns) / 1e6})
            log(
                "actions",
                {name.lower(): bool(down) for name, down in zip(BUTTONS, game.get_last_action(), strict=True)},
            )
            advance(1)
    return played, not game.is_player_dead()


def _choose(state: Any, chance: random.Random) -> list[bool]:
    monsters = [label for label in state.labels if label.object_category == "Monster"]
    if not monsters or chance.random() < 0.1:
        left = chance.random() < 0.8
        return [left, not left, chance.random() < 0.3, False]
    target = max(monsters, key=lambda label: label.height)
    off_centre = target.x + target.width / 2 - _PICTURE.width / 2
    reach = max(target.width / 2, 5)
    return [off_centre < -reach, off_centre > reach, chance.random() < 0.1, abs(off_centre) <= reach]


def _player(variable: Callable[[str], float]) -> dict[str, object]:
    return {
        "position": [variable(f"POSITION_{axis}") for axis in "XYZ"],
        "velocity": [variable(f"VELOCITY_{axis}") for axis in "XYZ"],
        "yaw_deg": variable("ANGLE"),
        "health": variable("HEALTH"),
        "ammo": variable("SELECTED_WEAPON_AMMO"),
        **{name.lower(): variable(name) for name in _COUNTERS},
    }


def _camera(variable: Callable[[str], float]) -> dict[str, object]:
    return {
        "position": [variable(f"CAMERA_POSITION_{axis}") for axis in "XYZ"],
        **{
            f"{name}_deg": variable(f"CAMERA_{key}")
            for name, key in (("yaw", "ANGLE"), ("pitch", "PITCH"), ("roll", "ROLL"))
        },
        "fov_deg": variable("CAMERA_FOV"),
        "fx_px": _PICTURE.width / 2 / math.tan(math.radians(variable("CAMERA_FOV")) / 2),
        "projection": "perspective",
        "attached_to": "player",
    }


def _object(thing: Any, visible: bool) -> dict[str, object]:
    return {
        "object_id": thing.id,
        "class": thing.name,
        "position": [thing.position_x, thing.position_y, thing.position_z],
        "yaw_deg": thing.angle,
        "visible": visible,
    }
