"""Runs proofs in a process of their own. The arguments are LAKE RECORD FOLDER OUTPUT PROOF..."""

import gc
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import open_lake
from egodata_assets.core.machine import writing_to
from egodata_assets.core.records.checks import Check
from egodata_assets.core.records.release import Contents, Findings
from egodata_assets.core.runtime import collect_garbage_less_often
from egodata_assets.core.subprocesses import Subprocess, most_processes
from egodata_assets.release.proofs import FINDINGS, FORMAT_PREFIX, TABLES, loaders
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


def run_alone(places: Sequence[str], names: Sequence[str]) -> None:
    """Run proofs in a process that does nothing else."""
    import_sparingly(names)
    gc.freeze()  # or Python walks every object of PyTorch, again and again and before it exits
    main([*places, *names])


def run_on_two_cores(places: Sequence[str], names: Sequence[str]) -> None:
    """Check the tables in a copy of this process, beside the other proofs. What both need is imported once."""
    import_module("pandas")
    (copy := Subprocess()).fork()
    with ThreadPoolExecutor(1) as beside, ExitStack() as stack:
        stack.callback(copy.stop)
        tables = beside.submit(copy.call, run_alone, places, [TABLES])
        run_alone(places, [name for name in names if name != TABLES])
        tables.result()


if __name__ == "__main__":
    collect_garbage_less_often()
    # macOS's own libraries do not work in a copy.
    can_fork = TABLES in sys.argv[5:] and sys.argv[6:] and most_processes() > 1 and sys.platform == "linux"
    try:
        (run_on_two_cores if can_fork else run_alone)(sys.argv[1:5], sys.argv[5:])
    except EgodataError as error:
        sys.exit(str(error).rstrip("."))
