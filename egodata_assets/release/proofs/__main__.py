"""Runs proofs in a process of their own. The arguments are LAKE RECORD FOLDER OUTPUT PROOF..."""

import gc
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
from egodata_assets.release.proofs import FINDINGS, FORMAT_PREFIX, loaders
from egodata_assets.release.proofs.imports import import_sparingly
from egodata_assets.release.proofs.loader_checks import ValidationContext


def run_proof(context: ValidationContext, name: str) -> list[Check]:
    """Run one proof by name, and return its checks."""
    if name.startswith(FORMAT_PREFIX):
        return loaders.prove_format(context, name.removeprefix(FORMAT_PREFIX))
    return list(import_module(f"{__package__}.{name}").run_proof(context))


def main(arguments: Sequence[str]) -> None:
    """Run each named proof, and write its findings to a folder of that name under OUTPUT."""
    location, record, folder, outputs, *names = arguments
    with open_lake(location) as lake, writing_to():
        contents = lake.pinned(record, Contents).result
        for name in names:
            (output := Path(outputs, name)).mkdir()
            checks = run_proof(ValidationContext(lake, contents, Path(folder), output), name)
            (output / FINDINGS).write_text(Findings(checks=tuple(checks)).model_dump_json())


if __name__ == "__main__":
    collect_garbage_less_often()
    import_sparingly(sys.argv[5:])
    try:
        main(sys.argv[1:])
    except EgodataError as error:
        sys.exit(str(error).rstrip("."))
    gc.freeze()  # or Python walks every object of PyTorch before it exits
