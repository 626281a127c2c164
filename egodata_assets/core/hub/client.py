"""Asks the Hub about a repository, and turns the client's exceptions into messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from egodata_assets.core.errors import CannotStoreError, EgodataError, StorageError
from egodata_assets.core.hub.address import HubAddress
from egodata_assets.core.machine import machine_fault

_TIMEOUT_S = 30
_LOG_IN = "`hf auth login`, or set HF_TOKEN"


class NoRepositoryError(EgodataError):
    """A repository that does not exist, or that this login may not see. The Hub does not say which."""


class HubUnavailableError(CannotStoreError):
    """A Hub that does not answer. A batch stops at it, and is resumed by running it again."""


@dataclass(frozen=True)
class Repository:
    """A dataset repository at one commit."""

    name: str  # OWNER/NAME, as the Hub spells it
    commit: str
    is_private: bool
    is_gated: bool  # its owner sets terms that each user must accept


@dataclass(frozen=True)
class HubFile:
    """A file in a commit."""

    size_bytes: int
    blob: str  # git's id, which changes whenever the content does
    sha256: str | None  # which the Hub states for large files only


@contextmanager
def asking(address: HubAddress, *, writes: bool = False) -> Iterator[None]:
    """Run calls to the Hub about this address, without the client's own progress bars, and explain what fails."""
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars():
            yield
    except EgodataError:
        raise
    except Exception as error:  # the client, its HTTP library and Xet raise many types
        raise _explained(error, address, writes) from error


def _explained(error: BaseException, address: HubAddress, writes: bool) -> BaseException:
    from huggingface_hub import constants, errors

    if isinstance(fault := machine_fault(error), CannotStoreError):
        return fault
    while not isinstance(error, errors.HfHubHTTPError | errors.OfflineModeIsEnabled) and error.__cause__:
        error = error.__cause__  # downloads and uploads wrap what the Hub answered
    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    page = f"{constants.ENDPOINT}/datasets/{address.repository}"
    if isinstance(error, errors.OfflineModeIsEnabled):
        return HubUnavailableError(f"{address}: HF_HUB_OFFLINE is set, so the Hub is not asked. Unset it.")
    if isinstance(error, errors.GatedRepoError):
        return EgodataError(f"{address} is gated. Accept its terms at {page}, and log in with {_LOG_IN}.")
    if isinstance(error, errors.DisabledRepoError):
        return EgodataError(f"{address} has been disabled on the Hub. See {page}.")
    if isinstance(error, errors.RevisionNotFoundError):
        return EgodataError(f"{address}: there is no such branch, tag or commit. See those at {page}/tree/main.")
    if writes and status in (401, 403):
        owner = address.repository.partition("/")[0]
        return EgodataError(
            f"{address}: the Hub does not let you write there ({_reason(error)}). Log in with {_LOG_IN}, with a token "
            f"that may write to {owner}."
        )
    if isinstance(error, errors.RepositoryNotFoundError):
        return NoRepositoryError(
            f"{address}: there is no such dataset on the Hub, or it is private. Check the name, or log in with "
            f"{_LOG_IN}."
        )
    if status in (401, 403):
        return EgodataError(f"{address}: the Hub refuses your login ({_reason(error)}). Log in with {_LOG_IN}.")
    if status and status < 500 and status not in (408, 429):
        return StorageError(f"{address}: the Hub refused a request ({_reason(error)}). See {page}, and try again.")
    return HubUnavailableError(
        f"{address}: the transfer from or to {constants.ENDPOINT} failed ({_reason(error)}). Check the connection, "
        "and run the command again: it goes on where it stopped."
    )


def _reason(error: BaseException) -> str:
    text = getattr(error, "server_message", None) or str(error).strip().partition("\n")[0] or type(error).__name__
    return " ".join(text.split())[:200].rstrip(".")


def look_up(address: HubAddress) -> Repository:
    """Return the repository at the commit that the address names now."""
    from huggingface_hub import HfApi

    with asking(address):
        info = HfApi().dataset_info(address.repository, revision=address.revision, timeout=_TIMEOUT_S)
    if not info.sha:
        raise EgodataError(f"{address} has no commit. Upload a file to it, or delete it.")
    return Repository(info.id, info.sha, bool(info.private), bool(info.gated))


def list_files(repository: str, revision: str, folder: str = "", *, recursive: bool = True) -> dict[str, HubFile]:
    """Return the files of a folder by their paths in the repository. A folder that is not there has none."""
    from huggingface_hub import HfApi, errors
    from huggingface_hub.hf_api import RepoFile

    with asking(HubAddress(repository, revision, folder)):
        try:
            tree = list(
                HfApi().list_repo_tree(repository, folder, recursive=recursive, revision=revision, repo_type="dataset")
            )
        except errors.RemoteEntryNotFoundError:
            return {}
    return {
        file.path: HubFile(file.size, file.blob_id, file.lfs.sha256 if file.lfs else None)
        for file in tree
        if isinstance(file, RepoFile) and not {"", ".."} & {*file.path.split("/")}
    }
