"""After any change, the scores are those that scoring everything anew gives."""

from dataclasses import replace

import numpy as np
import polars as pl

from egodata_assets.core.records.base import now
from egodata_assets.curation.demonstrations import Demonstration, in_common_units
from egodata_assets.curation.rescoring import rescored
from egodata_assets.curation.score_columns import INPUTS, OF_CAPTURE, SCORE_COLUMNS
from egodata_assets.curation.scoring.scores import score_demonstrations

JUDGED_AT, JOINTS = now(), ("elbow", "wrist")


def reach(number, task, steps=20):
    path = np.random.default_rng(number).normal(0.1, 0.05, (steps + 1, 2)).cumsum(axis=0).astype(np.float32)
    name, valid = f"{task}{number}", np.ones(steps, bool)
    return Demonstration(
        f"{name}.000", name, task, None, 10, 0, path[:-1], path[1:], valid, JOINTS, JOINTS, units=("rad",) * 4
    )


def test_only_the_tasks_that_a_change_reaches_are_read_and_every_score_is_as_if_all_were(lake):
    present, last = {}, pl.DataFrame(schema=INPUTS | SCORE_COLUMNS)

    def captures_read_after(*changed, gone=()):
        nonlocal last
        present.update({each.capture: (present.get(each.capture, (0,))[0] + 1, each) for each in changed})
        for capture in gone:
            del present[capture]
        read, rows = [], [(capture, state, JUDGED_AT, False) for capture, (state, _) in present.items()]

        def load(row):
            read.append(row[0])
            return [present[row[0]][1]], []

        last = rescored(lake, pl.DataFrame(rows, OF_CAPTURE, orient="row"), load, last)
        anew = score_demonstrations(in_common_units([present[capture][1] for capture in sorted(present)]))
        assert sorted(last.select("episode", "score", "peers").rows()) == sorted(
            (each.episode, each.score, each.peers) for each in anew
        )
        return len(read)

    pours, stirs = [reach(n, "pour") for n in range(34)], [reach(n, "stir") for n in range(40, 45)]

    assert captures_read_after(*pours, *stirs) == 39
    assert captures_read_after(pours[0]) == 1  # judged again, with the same steps
    assert captures_read_after(reach(45, "stir")) == 6
    assert captures_read_after(reach(46, "stir", steps=2)) == 1  # too short to be anybody's peer
    assert captures_read_after(reach(50, "wipe")) == 31  # a rare task, and those that it is compared with
    assert captures_read_after(gone=["stir40", "stir41"]) == 35  # which makes stirring rare
    assert captures_read_after(replace(pours[1], units=("deg",) * 4)) == 40
