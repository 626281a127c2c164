"""Runs one examination in a process of its own: EXAMINATION LAKE RECORD FOLDER ANSWER."""

import sys
from importlib import import_module
from pathlib import Path

from egodata_assets.core.lake import open_lake
from egodata_assets.core.records.release import Contents, Findings
from egodata_assets.core.runtime import collect_garbage_less_often

if __name__ == "__main__":
    collect_garbage_less_often()
    examination, location, record, folder, answer = sys.argv[1:]
    with open_lake(location) as lake:
        module = import_module(f"{__package__}.{examination}")
        checks = module.examine(lake, lake.pinned(record, Contents).result, Path(folder))
    Path(answer).write_text(Findings(checks=tuple(checks)).model_dump_json())
