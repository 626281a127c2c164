"""The command `release verify`. It needs no Dagster, and no lake unless the folder is in one."""

from argparse import Namespace
from dataclasses import asdict

from egodata_assets.cli.output import Output
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError, counted, some_of
from egodata_assets.core.hub.address import is_hub_address, parse_address
from egodata_assets.core.lake import open_lake, open_store
from egodata_assets.core.records.base import is_name
from egodata_assets.core.records.release_decisions import Approval, Recall
from egodata_assets.release import folder, versions
from egodata_assets.release.hub import layout
from egodata_assets.release.versions import ReleaseName


def verify(arguments: Namespace, out: Output) -> int:
    """Check a release's files against its checksums."""
    if is_hub_address(arguments.folder):
        verification = layout.verify(parse_address(arguments.folder))
        recalls = _recalls_of_copy(verification.checksum_list_sha256)
    else:
        verification = folder.verify(store := open_store(arguments.folder))
        recalls = _recalls(store.url())
    for recall in recalls[:1]:
        out.warn(f"This release was recalled on {recall.at:%Y-%m-%d} ({recall.why}). Do not use it.")
    if out.as_json:
        out.json(
            {
                "path": arguments.folder,
                "ok": not (verification.problems or verification.failed_checks),
                "recalled": bool(recalls),
                **asdict(verification),
            }
        )
    if verification.problems:
        problems = some_of(verification.problems, 50, "\n  ")
        raise EgodataError(f"{arguments.folder} is not the release that was built. Copy it again.\n  {problems}")
    if verification.failed_checks:
        failed = some_of(verification.failed_checks, 3, " ")
        raise EgodataError(
            f"{arguments.folder} is a true copy of a release that failed its proof. Do not use it. {failed}"
        )
    if not out.as_json:
        out.say(f"All {counted(verification.files, 'file')} match {folder.CHECKSUM_LIST}.")
        out.say(f"Its own SHA-256, which an approval names, is {verification.checksum_list_sha256}.")
    return 0


def _recalls_of_copy(checksum_list_sha256: str) -> list[Recall]:
    """Known only where the lake that approved these checksums is at hand."""
    with open_lake() as lake:
        for name in (*versions.names(lake), *versions.erased(lake)):
            approval = lake.read(name.approval, Approval)
            if approval and approval.checksum_list_sha256 == checksum_list_sha256:
                return lake.history(name.recalls, Recall)
    return []


def _recalls(url: str) -> list[Recall]:
    """Known only for a folder that lies in this lake, since a recall changes none of a release's files."""
    place = url.removeprefix(f"{settings.lake_location().rstrip('/')}/export/").split("/")
    if len(place) != 3 or not all(map(is_name, place)):
        return []
    with open_lake() as lake:
        return lake.history(ReleaseName(*place[:2]).recalls, Recall)
