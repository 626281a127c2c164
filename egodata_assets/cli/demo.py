"""The command `demo`: real engine sessions, some damaged on purpose, taken all the way to a proven release."""

import json
import shutil
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import discover
from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.intake import receive
from egodata_assets.cli.launcher import Launcher, launcher
from egodata_assets.cli.output import Output
from egodata_assets.cli.releases import report_release
from egodata_assets.core import settings
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.workdirs import workdir
from egodata_assets.operations import releases
from egodata_assets.operations.processing import stale_among
from egodata_assets.operations.releases import BuildOptions
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release.build import VersionExistsError
from egodata_assets.release.versions import Release, ReleaseName
from egodata_assets.sources.recorders import doom

PROGRAM = Path(__file__).with_name("demo.yaml")
CLEAN_SESSIONS = 4
_TICKS = 6 * doom.TICK_HZ


def _edit_manifest(folder: Path, **changes: object) -> None:
    path = folder / "session.json"
    values = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in values.items() if value is not None}, indent=2))


def _swap_rows(folder: Path) -> None:
    lines = (folder / "actions.jsonl").read_text().splitlines(keepends=True)
    lines[20], lines[21] = lines[21], lines[20]
    (folder / "actions.jsonl").write_text("".join(lines))


def _truncate_video(folder: Path) -> None:
    with (folder / "obs.mp4").open("r+b") as video:
        video.truncate((folder / "obs.mp4").stat().st_size // 2)


@dataclass(frozen=True)
class Damage:
    """A way to damage a recorded session on purpose."""

    name: str
    what: str
    do: Callable[[Path], None]


DAMAGES = (
    Damage("shuffled", "swapped two action rows", _swap_rows),
    Damage("truncated", "cut the video file in half", _truncate_video),
    Damage("incomplete", "deleted a listed log", lambda folder: (folder / "state.jsonl").unlink()),
    Damage("unbounded", "removed the episode bounds", lambda folder: _edit_manifest(folder, episodes=None)),
    Damage(
        "guessed",
        "declared the actions guessed",
        lambda folder: _edit_manifest(folder, actions={"path": "actions.jsonl", "origin": "estimate"}),
    ),
)


def demo(arguments: Namespace, out: Output) -> int:
    """Record sessions, ingest them, and build a release from those that pass."""
    if arguments.example == "sorting":
        return int(import_module("egodata_assets.cli.sorting").demo(arguments, out))
    program, sessions = installed(PROGRAM), settings.home() / "demo"
    if not sessions.exists():
        out.say(f"Playing ViZDoom: {CLEAN_SESSIONS} sessions to keep, and {len(DAMAGES)} to damage on purpose.", "bold")
        _record(sessions, program)
    with open_lake() as lake, launcher(out) as launch:
        states = ingested(lake, launch, sessions, out)
        damaged = {f"demo-{damage.name}": damage.what for damage in DAMAGES}
        rows = (
            (
                s.id,
                damaged.get(s.id, "nothing"),
                s.disposition,
                next((c.message for c in s.checks if c.disposition is s.disposition != "accept" and c.counts), ""),
            )
            for s in sorted(states, key=lambda state: state.disposition.severity)
        )
        out.table(("capture", "what the demo did to it", "verdict", "what the gates found"), rows)
        out.say("\nBuilding a release, and proving it in LeRobotDataset.", "bold")
        release = built(lake, launch, program, BuildOptions(formats=arguments.format))
    status = report_release(release, out)
    out.say("Open the UI:\n  egodata ui\nSee what was accepted:\n  egodata report")
    out.say("See why a capture is held:\n  egodata show demo-truncated")
    return 1 if launch.failed else status


def installed(program: Path) -> str:
    """Install a demo's program unless the user has their own copy, and return its name."""
    programs = user_programs()
    return (programs.find(program.stem) or programs.add(program)).name


def ingested(lake: Lake, launch: Launcher, folder: Path, out: Output) -> list[CaptureState]:
    """Ingest a folder of sessions, and return their verdicts."""
    out.say(f"Ingesting {folder}", "bold")
    arrivals = discover.find(str(folder), lake.store.url()).arrivals
    ids = [receive(lake, arrival, Overrides(), settings.user_name()).id for arrival in arrivals]
    launch.process(stale_among(lake, ids))
    return [state for capture in ids if (state := ledger.current_state(lake, capture)[1])]


def built(lake: Lake, launch: Launcher, program: str, options: BuildOptions, suffix: str = "") -> Release:
    """Build the first version whose number is free or has these contents, since a version never changes."""
    major = 1
    while True:
        try:
            return releases.build(
                lake, ReleaseName(program, f"{major}.0.0{suffix}"), options, launch.process, launch.build
            )
        except VersionExistsError:
            major += 1


def _record(sessions: Path, program: str) -> None:
    """Record the demo's sessions. The folder appears whole or not at all."""
    with workdir(settings.home() / "tmp") as work:
        names = [*(f"clean-{n + 1}" for n in range(CLEAN_SESSIONS)), *(damage.name for damage in DAMAGES)]
        for seed, name in enumerate(names, start=1):
            keys = {"id": f"demo-{name}", "program": program, "rights": "all"}
            doom.record_session(work / "sessions" / name, list(doom.TASKS)[seed % 2], seed, _TICKS, keys)
        for damage in DAMAGES:
            damage.do(work / "sessions" / damage.name)
        shutil.move(work / "sessions", sessions)
