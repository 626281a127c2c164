"""Writes the `lerobot-train` command that trains on a release, or says why there is none."""

import json
import re
import shlex
import shutil
import sysconfig
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import polars as pl

from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.release import Contents, MaskedSteps, Split
from egodata_assets.core.records.timeline import ACTION, STATE, Layout

TRAINER, TRAIN_FOLDER = "lerobot-train", "lerobot/train"
NEEDS_EXTRA = "LeRobot's trainer is not installed. Install egodata with its extra `train`."
# Without these, it downloads weights, and uploads the policy and the run's log to the Hugging Face Hub.
_OFFLINE = ("--policy.pretrained_backbone_weights=null", "--policy.push_to_hub=false", "--trackio.enable=false")
_MOST_EXCLUDED = 5000  # episodes; a longer list comes near the limit of a command line
_UNREADABLE_IN_A_PATH = re.compile(r"[\[*?$]|::")  # LeRobot's loader takes these for a pattern, a variable or URLs


class Training(Record):
    """How to train on a release: a shell command, or else the reason that there is none."""

    command: str | None = None
    why_not: str | None = None
    notes: tuple[str, ...] = ()  # what to know before running the command


def training_on(contents: Contents, path: str, state: str = "candidate") -> Training:
    """Return the command that trains ACT, with this installation, on the release at `path`: a folder or an S3 URL."""
    if state not in ("candidate", "approved"):
        return Training(why_not=f"This version is {state}.")
    if why_not := _obstacle(contents):
        return Training(why_not=why_not)
    if not find_spec("accelerate"):
        return Training(why_not=NEEDS_EXTRA)
    plan, root, copy, notes = contents.plan, f"{path}/{TRAIN_FOLDER}", "", _notes(contents)
    if "://" in root:
        local = f"./{plan.program}-{plan.version}-{plan.digest[:12]}/{TRAIN_FOLDER}"
        root, copy = local, f"{shlex.join(['aws', 's3', 'sync', root, local])} && "
        notes.insert(0, "LeRobot reads no bucket, so the AWS command line copies the train split here first.")
    elif unreadable := _UNREADABLE_IN_A_PATH.search(root):
        return Training(
            why_not=f"LeRobot cannot open a path with `{unreadable[0]}` in it. Copy the release to another folder, "
            "and run the command in its README.md."
        )
    return Training(command=copy + shlex.join([_trainer(), *_options(contents, root)]), notes=tuple(notes))


def training_in_folder(contents: Contents) -> Training:
    """Return the command to run inside any copy of the release. It writes elsewhere, so the copy still verifies."""
    if why_not := _obstacle(contents):
        return Training(why_not=why_not)
    output = f'--output_dir="$HOME/outputs/train/$(date +%F/%H-%M-%S)_{contents.plan.program}"'
    words = [TRAINER, *map(shlex.quote, _options(contents, TRAIN_FOLDER)), output]
    return Training(command=" \\\n  ".join(words), notes=tuple(_notes(contents)))


def layout_obstacle(layout: Layout) -> str | None:
    """Return why LeRobot's ACT cannot be trained on a layout, or None if it can."""
    from egodata_assets.release.exports.lerobot import SCALAR_PROBLEM, scalar_feature

    if ACTION not in layout.features:
        return "This release has no `action` for a policy to learn."
    if not layout.cameras:
        return "This release has no camera, and LeRobot's ACT needs one."
    if STATE not in layout.features:
        return f"LeRobot's ACT breaks without `{STATE}`. Map a stream to it under the program's `export.features`."
    if scalar := scalar_feature(layout):
        return f"`{scalar}` {SCALAR_PROBLEM}. Give it more `fields`."
    return None


def input_features(layout: Layout, cameras: Sequence[str]) -> str:
    """Return the value of `--policy.input_features` that gives a policy these cameras and the state alone."""
    features = {key: {"type": "VISUAL", "shape": [3, *reversed(layout.cameras[key])]} for key in cameras}
    return json.dumps(features | {STATE: {"type": "STATE", "shape": [len(layout.features[STATE].names)]}})


def count_masked_steps(release: Path, layout: Layout) -> MaskedSteps:
    """Count what a trainer that reads no masks would learn from in train, though it is not valid."""
    from egodata_assets.release.exports.lerobot import EPISODES_PATH

    table = release / TRAIN_FOLDER / EPISODES_PATH
    if layout_obstacle(layout) or not table.exists():
        return MaskedSteps()
    shares = {key: pl.col(f"stats/valid.{key}/mean").list.first() for key in (ACTION, STATE, *layout.cameras)}
    rows = pl.scan_parquet(table, glob=False).select("episode_index", "length", **shares).collect()
    is_empty = (pl.col(ACTION) == 0) | (pl.col(STATE) == 0)
    kept = rows.filter(~is_empty)
    counts = {key: round(float(((1 - kept[key]) * kept["length"]).sum())) for key in (ACTION, STATE)}
    return MaskedSteps(
        episodes=tuple(rows.filter(is_empty)["episode_index"]),
        cameras=tuple(key for key in layout.cameras if (kept[key] == 0).any()),
        steps={key: count for key, count in counts.items() if count},
    )


def _obstacle(contents: Contents) -> str | None:
    layout, masked = contents.plan.layout, contents.masked
    if why_not := layout_obstacle(layout):
        return why_not
    if not (episodes := contents.written["lerobot"].episodes.get(Split.TRAIN)):
        return "This release has no train split."
    if not layout.features[STATE].policy_input:
        return f"`{STATE}` was computed from later samples, which a running policy would not have."
    if len(masked.episodes) == episodes or len(masked.episodes) > _MOST_EXCLUDED:
        lacking = counted(len(masked.episodes), "episode")
        return f"The action or the state is missing from {lacking} of train. Build a version without them."
    if not _cameras(contents):
        return "No camera is in every episode of train. Build a version of those that share one, with --where."
    return None


def _cameras(contents: Contents) -> list[str]:
    return [key for key in contents.plan.layout.cameras if key not in contents.masked.cameras]


def _options(contents: Contents, root: str) -> list[str]:
    layout, cameras, excluded = contents.plan.layout, _cameras(contents), contents.masked.episodes
    # LeRobot reads each value as YAML, in which these characters end a plain string.
    value = json.dumps(root, ensure_ascii=False) if re.search(r"[:#\n\t]", root) else root
    options = [f"--dataset.repo_id=local/{contents.plan.program}", f"--dataset.root={value}", "--policy.type=act"]
    if excluded:
        options.append(f"--dataset.exclude_episodes=[{','.join(map(str, excluded))}]")
    # By default, every picture is taken for a colour camera, and every observation for an input.
    if {key for key in layout.keys if key.startswith("observation.")} != {*cameras, STATE}:
        options.append(f"--policy.input_features={input_features(layout, cameras)}")
    return [*options, *_OFFLINE]


def _notes(contents: Contents) -> list[str]:
    masked = contents.masked
    notes = [
        "It downloads and uploads nothing. To start from ImageNet's weights, which it must then download, "
        "remove `--policy.pretrained_backbone_weights=null`."
    ]
    if masked.episodes:
        notes.append(f"It leaves out {counted(len(masked.episodes), 'episode')} without an action or a state.")
    if masked.cameras:
        notes.append(f"It leaves out {some_of(masked.cameras)}, which some episodes lack.")
    if masked.steps:
        counts = " and ".join(f"`valid.{key}` is false on {counted(n, 'step')}" for key, n in masked.steps.items())
        notes.append(
            f"{TRAINER} reads no masks, and {counts} of train. "
            "`groot_lerobot/train`, which `--format groot` writes, has no such step."
        )
    return notes


def _trainer() -> str:
    """Return the trainer's name if the shell would find this installation's, and else its whole path."""
    own, on_path = Path(sysconfig.get_path("scripts"), TRAINER), shutil.which(TRAINER)
    return TRAINER if on_path and Path(on_path).resolve() == own.resolve() else str(own)
