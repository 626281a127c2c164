"""Runs examinations in a process of their own: LAKE RECORD FOLDER ANSWERS EXAMINATION..."""

import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import open_lake
from egodata_assets.core.machine import writing_to
from egodata_assets.core.records.checks import Check
from egodata_assets.core.records.release import Contents, Findings
from egodata_assets.core.runtime import collect_garbage_less_often
from egodata_assets.release.proofs import FINDINGS, OF_A_FORMAT, loaders
from egodata_assets.release.proofs.loader_checks import ValidationContext


def examine(exhibit: ValidationContext, name: str) -> list[Check]:
    if name.startswith(OF_A_FORMAT):
        return loaders.examine(exhibit, name.removeprefix(OF_A_FORMAT))
    return list(import_module(f"{__package__}.{name}").examine(exhibit))


def main(arguments: Sequence[str]) -> None:
    location, record, folder, answers, *names = arguments
    with open_lake(location) as lake, writing_to():
        contents = lake.pinned(record, Contents).result
        for name in names:
            (answer := Path(answers, name)).mkdir()
            checks = examine(ValidationContext(lake, contents, Path(folder), answer), name)
            (answer / FINDINGS).write_text(Findings(checks=tuple(checks)).model_dump_json())


if __name__ == "__main__":
    collect_garbage_less_often()
    try:
        main(sys.argv[1:])
    except EgodataError as error:
        sys.exit(str(error).rstrip("."))
