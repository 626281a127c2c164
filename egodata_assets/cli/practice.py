"""The command `record practice`, which writes the data that the manual's guides use."""

from argparse import Namespace
from pathlib import Path

from egodata_assets.cli.output import Output
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.workdirs import workdir
from egodata_assets.sources.recorders.practice import footage, robots

_WRITERS = {"robots": robots.write_datasets, "footage": footage.write_takes}


def record(arguments: Namespace, out: Output) -> int:
    """Write practice data into a folder, and replace nothing that is there."""
    folder = Path(arguments.folder)
    with workdir(folder) as work:
        _WRITERS[arguments.kind](work)
        targets = {made: folder / made.name for made in sorted(work.iterdir())}
        if taken := [target for target in targets.values() if target.exists() or target.is_symlink()]:
            raise EgodataError(f"{taken[0]} exists already, so nothing was written. Name another folder.")
        for made, target in targets.items():
            made.rename(target)
            out.say(f"Wrote {target}")
    if out.as_json:
        out.json([str(target.resolve()) for target in targets.values()])
    return 0
