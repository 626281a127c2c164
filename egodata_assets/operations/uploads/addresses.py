"""Decides which addresses a person may have the server read. The server has rights that its users must not borrow."""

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
        if "://" in address or not address.startswith(("/", "~")):
            raise UsageError("Give s3://bucket/prefix, hf://datasets/OWNER/NAME, or a whole path that begins with /.")
        path = Path(address).expanduser()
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
