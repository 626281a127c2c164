"""`release verify`. It needs no lake and no Dagster."""

from argparse import Namespace
from dataclasses import asdict

from egodata_assets.cli.output import Output
from egodata_assets.core.errors import EgodataError, counted, some_of
from egodata_assets.core.lake import open_store
from egodata_assets.release import folder


def verify(arguments: Namespace, out: Output) -> int:
    found = folder.verify(open_store(arguments.folder))
    if out.as_json:
        out.json({"path": arguments.folder, "ok": not found.problems, **asdict(found)})
    if found.problems:
        problems = some_of(found.problems, 50, "\n  ")
        raise EgodataError(f"{arguments.folder} is not the release that was built. Copy it again.\n  {problems}")
    if not out.as_json:
        out.say(f"All {counted(found.files, 'file')} match {folder.CHECKSUM_LIST}.")
        out.say(f"Its own SHA-256, which an approval names, is {found.checksum_list_sha256}.")
    return 0
