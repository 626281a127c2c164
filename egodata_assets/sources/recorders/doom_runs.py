"""Plays one run of the engine into a folder, with the bot or open-loop from logged actions.

A tick's frame and state are what the player saw. Its action is what the engine then applied.
"""

import json
import random
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import polars as pl
from av import VideoFrame
from PIL import Image

from egodata_assets.core import progress
from egodata_assets.core.media.fit import FrameResizer
from egodata_assets.core.media.h264 import encoder
from egodata_assets.core.records.streams import Picture
from egodata_assets.core.records.timeline import Encoding
from egodata_assets.sources.readers.game_session import ACTIONS, LOGS, REPLAY
from egodata_assets.sources.recorders import doom_engine as engine
from egodata_assets.sources.recorders.doom_engine import HEIGHT, TICK_HZ, WIDTH, Action, Row, Setup, Snapshot

_PICTURE = Picture(width=WIDTH, height=HEIGHT, codec="raw", pixel_format="rgb24", matrix="rgb", full_range=True)

type Player = Callable[[Snapshot], Action]


@dataclass(frozen=True)
class Run:
    """A finished run and the folder that holds its files."""

    folder: Path
    ticks: int
    survived: bool

    def log(self, name: str) -> dict[int, Row]:
        """Read a log's rows by tick. Use it only for logs with one row per tick."""
        with (self.folder / f"{name}.jsonl").open() as lines:
            return {row.pop("tick"): row for row in map(json.loads, lines)}


def bot(seed: int) -> Player:
    """Return a seeded player that aims at the tallest monster in view and fires, and otherwise turns to search."""
    rng = random.Random(seed)

    def buttons(snapshot: Snapshot) -> list[bool]:
        monsters = [label for label in snapshot.labels if label.object_category == "Monster"]
        if not monsters or rng.random() < 0.1:
            left = rng.random() < 0.8
            return [left, not left, rng.random() < 0.3, False]
        target = max(monsters, key=lambda label: label.height)
        off_centre = target.x + target.width / 2 - WIDTH / 2
        tolerance_px = max(target.width / 2, 5)
        return [
            off_centre < -tolerance_px,
            off_centre > tolerance_px,
            rng.random() < 0.1,
            abs(off_centre) <= tolerance_px,
        ]

    return lambda snapshot: dict(zip(engine.BUTTONS, buttons(snapshot), strict=True))


def open_loop(actions: Mapping[int, Action]) -> Player:
    """Return a player that ignores the screen and presses the logged actions in order."""
    remaining = iter(actions.values())
    return lambda _: next(remaining)


def play(setup: Setup, player: Player, ticks: int, folder: Path) -> Run:
    """Play up to `ticks` ticks, and write all of a session except its manifest and replay log."""
    folder.mkdir()
    for kind in engine.MAP_MEANINGS if setup.has_maps else ():
        (folder / kind).mkdir()
    resizer, quality = FrameResizer(_PICTURE, WIDTH, HEIGHT, folder), Encoding(crf=16, gop=TICK_HZ, preset="veryfast")
    played: list[int] = []
    counters: dict[str, float] = {}
    with ExitStack() as stack:
        game = stack.enter_context(engine.start_game(setup, folder.parent))
        logs = {name: stack.enter_context((folder / f"{name}.jsonl").open("w")) for name in LOGS}
        write_frame = stack.enter_context(encoder(folder / "obs.mp4", WIDTH, HEIGHT, Fraction(TICK_HZ), quality))
        advance = stack.enter_context(progress.task("Playing ViZDoom", ticks))

        def log(name: str, row: Mapping[str, object]) -> None:
            logs[name].write(_json_line(played[-1], row))

        while len(played) < ticks and not game.is_episode_finished():
            snapshot, frame_index = Snapshot(game, setup), len(played)
            played.append(snapshot.tick)
            write_frame(resizer.fit(VideoFrame.from_ndarray(snapshot.frame, format="rgb24")))
            for kind, pixels in snapshot.maps.items():
                Image.fromarray(pixels).save(folder / kind / f"{frame_index:06}.png", compress_level=3)
            log("state", snapshot.state)
            log("camera", snapshot.camera)
            for game_object in snapshot.objects:
                log("objects", game_object)
            for name, event in engine.COUNTERS.items():
                if change := snapshot.state[name] - counters.get(name, snapshot.state[name]):
                    log("events", {"event_type": event, "amount": change, "counter": name})
                counters[name] = snapshot.state[name]
            started_ns = time.perf_counter_ns()
            applied = engine.act(game, player(snapshot))
            log("telemetry", {"frame_index": frame_index, "step_ms": (time.perf_counter_ns() - started_ns) / 1e6})
            log(ACTIONS, applied)
            advance(1)
        survived = not game.is_player_dead()
    pl.DataFrame({"frame_index": range(len(played)), "tick": played}).write_parquet(folder / "lut.parquet")
    return Run(folder, len(played), survived)


def replay(setup: Setup, run: Run) -> None:
    """Run again from the seed and the logged actions, and log the states for the `replay` gate to compare."""
    with (
        engine.start_game(setup, run.folder.parent) as game,
        (run.folder / f"{REPLAY}.jsonl").open("w") as log,
        progress.task("Replaying ViZDoom", run.ticks) as advance,
    ):
        for action in run.log(ACTIONS).values():
            if game.is_episode_finished():
                break
            snapshot = Snapshot(game, setup)
            log.write(_json_line(snapshot.tick, snapshot.state))
            engine.act(game, action)
            advance(1)


def _json_line(tick: int, row: Mapping[str, object]) -> str:
    return json.dumps({"tick": tick, **row}) + "\n"
