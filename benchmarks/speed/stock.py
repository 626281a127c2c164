"""The inputs and the baseline's code. Each is written when it is first needed, and kept for later runs."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed import inputs
from benchmarks.speed.homes import BASELINE, CHECKOUT
from benchmarks.speed.measuring import run
from benchmarks.sync import SAMPLES
from egodata_assets_tests.factories import video

PEERS = CHECKOUT / ".tools/peers/bin"
MCAP_TOOLS = Path(__file__).with_name("mcap_tools.py")
LONG_EPISODES, SHORT_S = 4, 2
_G1 = SAMPLES / "robot/g1_bottle_40"


@dataclass(frozen=True)
class Sizes:
    long_s: int
    short_takes: int
    mcap_s: int
    tiny_captures: int
    g1_episodes: int
    hour_s: int
    repeats: int  # of a command that only reads


FULL = Sizes(long_s=120, short_takes=20, mcap_s=30, tiny_captures=30, g1_episodes=40, hour_s=3600, repeats=5)
SMALL = Sizes(long_s=4, short_takes=2, mcap_s=2, tiny_captures=3, g1_episodes=2, hour_s=4, repeats=1)


@dataclass(frozen=True)
class Stock:
    folder: Path
    sizes: Sizes

    def prepare(self):
        for write in (self.baseline, self.tiny, self.g1, self.long, self.hands, self.short, self.mcap, self.lerobot):
            write()

    def baseline(self):
        def unpack(folder):
            folder.mkdir()
            archive = subprocess.run(["git", "archive", BASELINE], cwd=CHECKOUT, stdout=subprocess.PIPE, check=True)
            subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
            subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "egodata_assets"], check=True)

        return self._kept(BASELINE, unpack)

    def long(self):
        seconds = self.sizes.long_s
        return self._kept(f"long-{seconds}", inputs.write_take, 0, seconds, LONG_EPISODES, inputs.with_face)

    def hands(self):
        seconds = self.sizes.long_s
        return self._kept(f"hands-{seconds}", inputs.write_take, 0, seconds, LONG_EPISODES, inputs.with_face_and_hands)

    def short(self):
        return [self._kept(f"short-{n:02d}", inputs.write_take, n + 1, SHORT_S) for n in range(self.sizes.short_takes)]

    def hour(self):
        return self._kept(f"hour-{self.sizes.hour_s}", inputs.write_hour, self.sizes.hour_s)

    def tiny(self):
        def write(folder):
            for number in range(self.sizes.tiny_captures):
                video(folder / f"{number}.mp4", first=100 * number)

        return self._kept(f"tiny-{self.sizes.tiny_captures}", write)

    def mcap(self):
        def write(folder):
            folder.mkdir()
            frames = self.sizes.mcap_s * inputs.FPS
            run([PEERS / "python", "-P", MCAP_TOOLS, "write", self.long() / "take.mp4", "take.mcap", frames], folder)

        return self._kept(f"mcap-{self.sizes.mcap_s}", write) / "take.mcap"

    def g1(self):
        """The G1 sample's first episodes, which are all of them at full size."""

        def write(folder):
            count = self.sizes.g1_episodes
            later = shutil.ignore_patterns(*(f"episode_{number:06d}.*" for number in range(count, FULL.g1_episodes)))
            meta = shutil.copytree(_G1, folder, ignore=later, copy_function=shutil.copyfile) / "meta"
            episodes = (meta / "episodes.jsonl").read_text().splitlines(keepends=True)[:count]
            (meta / "episodes.jsonl").write_text("".join(episodes))
            info = json.loads((meta / "info.json").read_text())
            info |= {"total_episodes": count, "total_videos": count, "splits": {"train": f"0:{count}"}}
            info["total_frames"] = sum(json.loads(line)["length"] for line in episodes)
            (meta / "info.json").write_text(json.dumps(info))

        return self._kept(f"g1-{self.sizes.g1_episodes}", write)

    def lerobot(self):
        """The G1 episodes as LeRobot writes them today, in the datasets `first`, `second` and `whole`."""

        def write(folder):
            folder.mkdir()
            run([sys.executable, "-m", "benchmarks.speed.lerobot_writer", "g1", self.g1()], folder, PYTHONPATH=CHECKOUT)

        return self._kept(f"lerobot-{self.sizes.g1_episodes}", write)

    def _kept(self, name, write, *arguments):
        folder, marker = self.folder / name, self.folder / f"{name}.done"
        if not marker.exists():
            shutil.rmtree(folder, ignore_errors=True)
            self.folder.mkdir(parents=True, exist_ok=True)
            write(folder, *arguments)
            marker.touch()
        return folder
