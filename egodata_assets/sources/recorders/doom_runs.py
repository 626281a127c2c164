"""One run of the engine, written to a folder: played by the bot, or open-loop from a log of actions.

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
from egodata_assets.sources.recorders.doom_engine import HEIGHT, TICK_HZ, WIDTH, Action, Moment, Row, Setup

_PICTURE = Picture(width=WIDTH, height=HEIGHT, codec="raw", pixel_format="rgb24", matrix="rgb", full_range=True)

type Player = Callable[[Moment], Action]


@dataclass(frozen=True)
class Run:
    folder: Path
    ticks: int
    survived: bool

    def log(self, name: str) -> dict[int, Row]:
        """As it was written, by tick. For the logs that have one row on each."""
        with (self.folder / f"{name}.jsonl").open() as lines:
            return {row.pop("tick"): row for row in map(json.loads, lines)}


def bot(seed: int) -> Player:
    chance = random.Random(seed)

    def buttons(moment: Moment) -> list[bool]:
        monsters = [label for label in moment.labels if label.object_category == "Monster"]
        if not monsters or chance.random() < 0.1:
            left = chance.random() < 0.8
            return [left, not left, chance.random() < 0.3, False]
        target = max(monsters, key=lambda label: label.height)
        off_centre = target.x + target.width / 2 - WIDTH / 2
        reach = max(target.width / 2, 5)
        return [off_centre < -reach, off_centre > reach, chance.random() < 0.1, abs(off_centre) <= reach]

    return lambda moment: dict(zip(engine.BUTTONS, buttons(moment), strict=True))


def open_loop(actions: Mapping[int, Action]) -> Player:
    """It looks at nothing, and presses what the log has next."""
    in_turn = iter(actions.values())
    return lambda _: next(in_turn)


def play(setup: Setup, player: Player, ticks: int, folder: Path) -> Run:
    """Writes all of a session but its manifest and its replay."""
    folder.mkdir()
    for kind in engine.MAP_MEANINGS if setup.has_maps else ():
        (folder / kind).mkdir()
    fitter, quality = FrameResizer(_PICTURE, WIDTH, HEIGHT, folder), Encoding(crf=16, gop=TICK_HZ, preset="veryfast")
    played: list[int] = []
    counters: dict[str, float] = {}
    with ExitStack() as stack:
        game = stack.enter_context(engine.started(setup, folder.parent))
        logs = {name: stack.enter_context((folder / f"{name}.jsonl").open("w")) for name in LOGS}
        film = stack.enter_context(encoder(folder / "obs.mp4", WIDTH, HEIGHT, Fraction(TICK_HZ), quality))
        advance = stack.enter_context(progress.task("Playing ViZDoom", ticks))

        def log(name: str, row: Mapping[str, object]) -> None:
            logs[name].write(_line(played[-1], row))

        while len(played) < ticks and not game.is_episode_finished():
            moment, frame_index = Moment(game, setup), len(played)
            played.append(moment.tick)
            film(fitter.fit(VideoFrame.from_ndarray(moment.frame, format="rgb24")))
            for kind, pixels in moment.maps.items():
                Image.fromarray(pixels).save(folder / kind / f"{frame_index:06}.png", compress_level=3)
            log("state", moment.state)
            log("camera", moment.camera)
            for thing in moment.objects:
                log("objects", thing)
            for name, event in engine.COUNTERS.items():
                if change := moment.state[name] - counters.get(name, moment.state[name]):
                    log("events", {"event_type": event, "amount": change, "counter": name})
                counters[name] = moment.state[name]
            started_ns = time.perf_counter_ns()
            applied = engine.act(game, player(moment))
            log("telemetry", {"frame_index": frame_index, "step_ms": (time.perf_counter_ns() - started_ns) / 1e6})
            log(ACTIONS, applied)
            advance(1)
        survived = not game.is_player_dead()
    pl.DataFrame({"frame_index": range(len(played)), "tick": played}).write_parquet(folder / "lut.parquet")
    return Run(folder, len(played), survived)


def replay(setup: Setup, run: Run) -> None:
    """Logs a second run that has only the seed and the logged actions. The `replay` gate does the comparing."""
    with (
        engine.started(setup, run.folder.parent) as game,
        (run.folder / f"{REPLAY}.jsonl").open("w") as log,
        progress.task("Replaying ViZDoom", run.ticks) as advance,
    ):
        for action in run.log(ACTIONS).values():
            if game.is_episode_finished():
                break
            moment = Moment(game, setup)
            log.write(_line(moment.tick, moment.state))
            engine.act(game, action)
            advance(1)


def _line(tick: int, row: Mapping[str, object]) -> str:
    return json.dumps({"tick": tick, **row}) + "\n"
