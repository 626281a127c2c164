"""Decides which addresses a person may have the server read. The server has rights that its users must not borrow."""

from contextlib import suppress
from pathlib import Path

from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.hub.address import is_hub_address, parse_address
from egodata_assets.core.hub.client import NoRepositoryError, look_up


def checked(address: str, lake_location: str, *, is_deployed: bool) -> str:
    """Return an address as it is to be read, or raise if it may not be.

    A deployed server reads public datasets on the Hub and what EGODATA_INGEST_FROM lists, and never its own disk.
    """
    address, allowed = address.strip(), settings.ingest_sources()
    if is_hub_address(address):
        parsed = parse_address(address)
        if is_deployed and not any(_is_within(str(parsed).partition("@")[0], prefix) for prefix in allowed):
            _require_public(address)
        return address
    if not address.startswith("s3://"):
        if is_deployed:
            raise UsageError("Give an address that begins with s3:// or hf://. Send your own files with the drop zone.")
        path = whole_path(address)
        if "://" not in lake_location and _is_in_lake(str(path.resolve()), lake_location):
            raise UsageError("That is inside the lake itself. Only a folder in its inbox can be ingested.")
        return address
    if {"", ".", ".."} & {*address.removeprefix("s3://").removesuffix("/").split("/")}:
        raise UsageError(f"{address} is not written as s3://bucket/prefix.")
    # The lake's originals are not redacted, and would come in again with other rights.
    if _is_in_lake(address, lake_location) or (is_deployed and _is_within(lake_location, address)):
        raise UsageError("That is the lake itself. Only a folder in its inbox can be ingested.")
    if is_deployed and not any(_is_within(address, prefix) for prefix in allowed):
        listed = f"It reads {some_of(allowed)}. " if allowed else ""
        raise UsageError(f"This server may not read {address}. {listed}Its operator can add to EGODATA_INGEST_FROM.")
    return address


def whole_path(written: str) -> Path:
    """Return a path on this machine as a person typed it on a page, where no folder is the current one."""
    with suppress(RuntimeError):  # `~` before a name that is no user's
        if "://" not in written and "\0" not in written and (path := Path(written).expanduser()).is_absolute():
            return path
    raise UsageError("Give s3://bucket/prefix, hf://datasets/OWNER/NAME, or a whole path that begins with / or ~/.")


def checked_file(address: str, lake_location: str) -> str:
    """Return the address of a file that a deployment's job may read for whoever launched it, or raise."""
    inbox = f"{lake_location.rstrip('/')}/inbox"
    is_listed = any(_is_within(address, prefix) for prefix in (inbox, *settings.ingest_sources()))
    if not is_listed or ".." in address.split("/") or _is_in_lake(address, lake_location):
        raise UsageError(
            f"In a deployment, a job reads only files under {inbox} or under a prefix in EGODATA_INGEST_FROM. "
            "Put the file there, or use the command."
        )
    return address


def _require_public(address: str) -> None:
    """Refuse a private repository in the same words as one that does not exist."""
    try:
        repository = look_up(parse_address(address))
    except NoRepositoryError:
        repository = None
    if not repository or repository.is_private or repository.is_gated:
        raise EgodataError(
            f"{address} is no public dataset. Check its name. This server's operator can list a private or a gated "
            "one in EGODATA_INGEST_FROM."
        )


def _is_within(address: str, prefix: str) -> bool:
    return f"{address.rstrip('/')}/".startswith(f"{prefix.rstrip('/')}/")


def _is_in_lake(address: str, lake_location: str) -> bool:
    return _is_within(address, lake_location) and not _is_within(address, f"{lake_location.rstrip('/')}/inbox")
