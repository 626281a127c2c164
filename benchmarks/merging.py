"""Counts what `merge` and a build make of real joints that were converted, mirrored or reordered.

    make merging

Two parts of the G1 sample stand in for two datasets, and the second is changed in one way at a time.
"""

import json
from collections import Counter
from itertools import combinations

import numpy as np
import polars as pl

from egodata_assets.curation.merging.disagreements import Comparison
from egodata_assets.curation.merging.features import FeatureMapper
from egodata_assets.curation.merging.joints import Joints
from egodata_assets_tests.prerequisites import samples_folder

PARTS = [(slice(20), slice(20, 40)), (slice(0, 40, 2), slice(1, 40, 2)), (slice(8, 14), slice(28, 34))]
JOINTS, ARM_JOINTS = 26, 14
IS_ARM = np.arange(JOINTS) < ARM_JOINTS


def changes():
    """Yield each change's kind, scale, offset and order of columns, and whether the columns keep their names."""
    same, one = list(range(JOINTS)), np.eye(JOINTS)
    yield "None", 1, 0, same, True
    yield "No names", 1, 0, same, False
    yield "Arms in degrees", np.where(IS_ARM, 180 / np.pi, 1), 0, same, True
    yield "Hands in percent", np.where(IS_ARM, 1, 100), 0, same, True
    yield "No names, and shuffled", 1, 0, np.random.default_rng(0).permutation(JOINTS), False
    for joint in range(ARM_JOINTS):
        yield "One arm joint mirrored", 1 - 2 * one[joint], 0, same, True
        yield "One arm joint shifted by 90°", 1, np.pi / 2 * one[joint], same, True
    for first, second in combinations(range(7, ARM_JOINTS), 2):
        swapped = [{first: second, second: first}.get(joint, joint) for joint in same]
        yield "Two joints of the working arm under each other's names", 1, 0, swapped, True


def main():
    root = samples_folder() / "robot/g1_bottle_40"
    (names,) = json.loads((root / "meta/info.json").read_text())["features"]["observation.state"]["names"]
    files = sorted((root / "data").rglob("*.parquet"))
    episodes = [np.array(pl.read_parquet(file)["observation.state"].to_list()) for file in files]
    counts = {}
    for first, second in PARTS:
        reference = Joints("first", tuple(names), tuple(episodes[first]), (None,) * JOINTS)
        for kind, scale, offset, order, is_named in changes():
            labels = names if is_named else [f"motor_{number}" for number in range(JOINTS)]
            rows = tuple((episode * scale + offset)[:, order] for episode in episodes[second])
            source = Joints("second", tuple(labels), rows, (None,) * JOINTS)
            mapping = FeatureMapper(reference, source, []).mapping()
            is_right = np.allclose(mapping.mapped.rows, np.concatenate(episodes[second]), atol=1e-4)
            tally = counts.setdefault(kind, Counter())
            tally.update(["trials", "asked" if mapping.questions else "right" if is_right else "wrong"])
            tally["refused"] += not is_named or bool(Comparison(reference, source).disagreements())
    print("| Change | Trials | Mapped right | Asked | Missed | Refused by a build without `merge` |")
    print("|---|---|---|---|---|---|")
    for kind, tally in counts.items():
        print(f"| {kind} |", *(f"{tally[name]} |" for name in ("trials", "right", "asked", "wrong", "refused")))


if __name__ == "__main__":
    main()
