"""Measures the estimated wrist against Aria Gen 2's own tracking, through the program `hands`, in each camera."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import yaml

from egodata_assets.analyzers.hands.columns import SIDES
from egodata_assets.capture.hands.features import STEPS
from egodata_assets.capture.ingest import discover
from egodata_assets.capture.ingest.amend import parse_overrides
from egodata_assets.capture.ingest.intake import receive
from egodata_assets.core.lake import open_lake
from egodata_assets.core.records.hands import JOINTS, WRIST, hand_key
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.stages.hands import hands

SAMPLE = Path(os.environ.get("EGODATA_SAMPLES") or Path(__file__).parents[2] / "shared/samples", "aria/gen2_hands.vrs")
GREY = ("slam-front-left", "slam-front-right", "slam-side-left", "slam-side-right")


def points_of(home: Path, camera: str, source: str) -> np.ndarray:
    """Return each hand's points in the camera's frame, with NaN where the wrist is masked."""
    program = {"extends": "hands", "hands": {"sources": [source]}, "privacy": {"redact": []}}
    program["export"] = {"cameras": {"head": camera}, "fps": "native"}
    (home / "programs/measured.yaml").write_text(yaml.safe_dump(program))
    with open_lake(str(home / "lake")) as lake:
        (arrival,) = discover.find(str(SAMPLE), lake.store.url()).arrivals
        capture = receive(lake, arrival, parse_overrides({"program": "measured"}, "benchmark"), "benchmark").id
        seen = CaptureRun(lake, user_programs(), capture).result(hands)
        assert seen and seen.record
        if not seen.record.result.methods:
            sys.exit("The estimator did not run. `egodata models list` says which of its models is missing.")
        steps = pl.read_parquet(lake.payload(seen.record, STEPS), glob=False)
    points = []
    for side in SIDES:
        wrists, joints = (steps[hand_key(side, part)].to_numpy() for part in (WRIST, JOINTS))
        is_valid = steps[f"valid.{hand_key(side, WRIST)}"].to_numpy()[:, None, None]
        points.append(np.where(is_valid, joints.reshape(len(steps), -1, 3) + wrists[:, None], np.nan))
    return np.concatenate(points)


def row(name: str, ours: np.ndarray, theirs: np.ndarray) -> str:
    """Return a table's row of errors in millimetres, over the hands that both have."""
    both = np.isfinite(ours + theirs).all(axis=(1, 2))
    errors, wrists = 1000 * (ours - theirs)[both], theirs[both, 0]
    apart = np.linalg.norm(errors[:, 0], axis=1)
    across = np.linalg.norm(np.cross(errors[:, 0], wrists), axis=1) / np.linalg.norm(wrists, axis=1)
    joints = np.linalg.norm(errors - errors[:, :1], axis=2).mean(axis=1)
    figures = (np.median(apart), apart.max(), np.median(across), np.median(joints))
    return f"| {name} | {both.sum()} | {' | '.join(f'{figure:.0f}' for figure in figures)} |"


def main() -> None:
    """Print the table of errors."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["EGODATA_HOME"], home = folder, Path(folder)
        (home / "programs").mkdir()
        print("| Cameras | Hands | Wrist, median | Wrist, worst | Across the line of sight | Joints about the wrist |")
        print("|---|---|---|---|---|---|")
        for name, cameras in (("RGB", ("camera-rgb",)), ("Grey", GREY)):
            ours, theirs = (
                np.concatenate([points_of(home, camera, source) for camera in cameras])
                for source in ("estimator", "device")
            )
            print(row(name, ours, theirs))


if __name__ == "__main__":
    main()
