"""The commands `record sorting` and `demo sorting`."""

import shlex
from argparse import Namespace
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

from egodata_assets.cli.demo import built, ingested, installed
from egodata_assets.cli.launcher import launcher
from egodata_assets.cli.output import Output
from egodata_assets.cli.releases import report_release
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError, counted, some_of
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.core.records.release import Purpose
from egodata_assets.core.records.state import CaptureState
from egodata_assets.operations.releases import BuildOptions
from egodata_assets.release import exports
from egodata_assets.release.folder import MANIFEST
from egodata_assets.release.versions import Release
from egodata_assets.sources.recorders.sorting.recorder import SESSIONS_AT_A_WORKSTATION, record_session
from egodata_assets.sources.recorders.sorting.replay import Replayed, replay_release
from egodata_assets.sources.recorders.sorting.simulation import load_mujoco

PROGRAM = Path(__file__).with_name("sorting.yaml")
DEMO_SESSIONS = SESSIONS_AT_A_WORKSTATION + 1  # the fewest that leave a workstation to hold out


def record(arguments: Namespace, out: Output) -> int:
    """Simulate sorting sessions, and write each as a capture."""
    load_mujoco()
    program, seeds = installed(PROGRAM), range(arguments.seed, arguments.seed + arguments.sessions)
    folders = [Path(arguments.folder, f"sorting-{seed}") for seed in seeds]
    for folder, seed in zip(folders, seeds, strict=True):
        record_session(folder, seed, {"program": program})
        out.say(f"Recorded {folder}")
    if out.as_json:
        out.json([str(folder.resolve()) for folder in folders])
    out.say(f"Its program is `{program}`, which is now among yours.")
    out.say(f"Next: egodata ingest {shlex.quote(arguments.folder)} --allow all")
    return 0


def demo(arguments: Namespace, out: Output) -> int:
    """Take simulated sessions to two releases, and replay their exports in the simulator."""
    formats = list(dict.fromkeys(["groot", *arguments.format]))
    exports.select_formats(formats)  # so that a wrong name costs no recording
    load_mujoco()
    program, sessions = installed(PROGRAM), settings.home() / "demo-sorting"
    for seed in range(1, DEMO_SESSIONS + 1):
        if not (folder := sessions / f"sorting-{seed}").exists():
            out.say(f"Simulating session {seed} of {DEMO_SESSIONS} in MuJoCo, with mistakes made on purpose.", "bold")
            record_session(folder, seed, {"program": program, "rights": "all"})
    with open_lake() as lake, launcher(out) as launch:
        _show_takes(ingested(lake, launch, sessions, out), out)
        out.say("\nBuilding the main set for GR00T and LeRobot, and an evaluator set that has the failures.", "bold")
        main = built(lake, launch, program, BuildOptions(formats=formats))
        evaluator = built(lake, launch, program, BuildOptions(purpose=Purpose.EVALUATOR.value), f"-{Purpose.EVALUATOR}")
        replays = {Purpose.MAIN: _replayed(lake, main), Purpose.EVALUATOR: _replayed(lake, evaluator)}
    status = report_release(main, out)
    out.say(f"\nThe evaluator set, {program}@{evaluator.record.result.plan.version}: {evaluator.state}.", "bold")
    out.say(evaluator.path)
    _show_replays(replays, out)
    if evaluator.failures:
        raise EgodataError(f"The evaluator set failed its proof: {evaluator.failures[0].explanation}")
    _refuse_disagreement([episode for replayed in replays.values() for episode in replayed])
    out.say("\nOpen the UI:\n  egodata ui")
    return 1 if launch.failed else status


def _replayed(lake: Lake, release: Release) -> list[Replayed]:
    if lake.is_local:
        return replay_release(Path(release.path))
    with lake.new_folder() as copy:
        for name in (MANIFEST, *(name for name in release.record.files if name.endswith((".json", ".parquet")))):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_bytes(b"".join(lake.store.chunks(f"{release.record.folder}/{name}")))
        return replay_release(copy)


def _show_takes(states: Sequence[CaptureState], out: Output) -> None:
    rows = (
        (
            state.id,
            state.disposition,
            episode.outcome,
            ", ".join(moment.reason or "" for moment in episode.failure_onset),
            episode.terminal_state,
        )
        for state in states
        for episode in state.manifest.episodes
    )
    out.table(("capture", "verdict", "outcome", "mistake", "what the recorded state shows at the end"), rows)


def _show_replays(replays: Mapping[Purpose, Sequence[Replayed]], out: Output) -> None:
    rows = []
    for purpose, replayed in replays.items():
        for export, group in groupby(replayed, lambda episode: episode.export):
            episodes = list(group)
            counts = sum(episode.agrees for episode in episodes), sum(episode.has_same_joints for episode in episodes)
            rows.append((purpose, export, *(f"{count} of {len(episodes)}" for count in counts)))
    out.table(("set", "export", "outcomes agree", "joints identical"), rows, "The exported actions, replayed in MuJoCo")


def _refuse_disagreement(replayed: Sequence[Replayed]) -> None:
    differing = [
        f"{episode.episode} in {episode.export} is recorded as a {episode.recorded_outcome} "
        f"({episode.recorded_terminal_state}), "
        f"and replays as a {episode.found.outcome} ({episode.found.terminal_state})"
        for episode in replayed
        if not episode.agrees
    ]
    if differing:
        raise EgodataError(
            f"{counted(len(differing), 'replay')} did not give the recorded outcome. Check that the episodes were not "
            f"amended, and that MuJoCo is the version in their provenance.\n  {some_of(differing, 5, '\n  ')}"
        )
