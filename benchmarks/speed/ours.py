"""An export and a new version, without imports and proofs. Each function is a process of its own."""

import shutil
import sys
from pathlib import Path

import pandas  # noqa: F401  # an import is start-up, and an export would make this one late

from benchmarks.speed.measuring import the_work
from egodata_assets import catalog
from egodata_assets.capture.ingest.amend import amend, parse_overrides
from egodata_assets.core import settings
from egodata_assets.core.lake import open_lake
from egodata_assets.core.runtime import collect_garbage_less_often
from egodata_assets.labels.drafts import Options
from egodata_assets.labels.importing import Importer
from egodata_assets.pipeline import selection
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.release.build import ReleaseBuild
from egodata_assets.release.splits.assignment import assignment_log
from egodata_assets.release.splits.unholding import unhold
from egodata_assets.release.versions import ReleaseName

_HALF_HELD_OUT = "extends: ego\nsplit: {by: episode, shares: {train: 0.5, validation: 0, test: 0.5}}"


def _judge(lake, captures):
    return [CaptureRun(lake, user_programs(), each).state for each in captures]


def _export(lake, version):
    record = ReleaseBuild(lake, user_programs(), ReleaseName("ego", version), {}, ()).export()
    print(Path(lake.store.url(record.folder)) / "lerobot")


def _start_up(lake):
    """Planning loads the libraries and plug-ins that are loaded late, and leaves nothing behind."""
    return ReleaseBuild(lake, user_programs(), ReleaseName("ego", "0"), {}, ()).planned


def clips_and_export(lake):
    """In a lake that has its measurements. The verdicts are worked out again too, which counts against us."""
    _start_up(lake)
    clips = list(Path(lake.store.url("working")).glob("*/clip"))
    for folder in clips:
        shutil.rmtree(folder)
    captures = catalog.read(lake, ["id"])["id"]
    with the_work():
        _judge(lake, captures)
        _export(lake, "export")
    catalog.update(lake)  # as every ingest does
    assert len(clips) == len(captures)
    assert all(folder.exists() for folder in clips)


def hold_out_half(lake):
    """Deal the episodes again as in a new lake, since one that was in train never leaves it."""
    shutil.rmtree(lake.store.url(assignment_log("ego")))
    settings.programs_folder().mkdir(exist_ok=True)
    (settings.programs_folder() / "ego.yaml").write_text(_HALF_HELD_OUT)
    with the_work():
        _judge(lake, selection.stale_in(lake, user_programs(), "ego"))
        _export(lake, "held")


def new_version(lake, change):
    """From the decision to the exported folder."""
    _start_up(lake)
    capture = catalog.read(lake, ["id"])["id"][0]
    with the_work():
        if change == "labels":
            labels = b"start_s,end_s,text,layer\n0.2,0.9,reach,subtask\n"
            Importer(lake, user_programs(), "bench", Options(), lambda _: []).take("labels.csv", labels, capture)
        elif change == "bounds":
            amend(lake, {capture: parse_overrides({"episodes.0.start_s": "0.1"}, "bench")}, "bench", "A test")
        else:
            unhold(lake, user_programs(), "ego", {"task": "Look around"}, "bench", "A test")
        _judge(lake, selection.stale_in(lake, user_programs(), "ego"))
        _export(lake, change)


if __name__ == "__main__":
    collect_garbage_less_often()
    with open_lake() as opened:
        globals()[sys.argv[1]](opened, *sys.argv[2:])
