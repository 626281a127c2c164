"""Downloads from the Hugging Face hub. A failure is never remembered, so the next call asks again."""

import time
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from threading import Thread
from typing import Any

from egodata_assets.core import progress

_TIMEOUT_S = 10
# For a minute after a time-out the wait is short, or a batch behind a firewall would wait for each capture.
_SHORT_TIMEOUT_S, _SHORT_FOR_S = 1, 60
_timed_out_at: dict[str, float] = {}  # by repository


class DownloadError(Exception):
    """A failed download, with its cause in a few words."""


def cached(repository: str, revision: str, files: Sequence[str]) -> Path | None:
    """Return the first of the files, if all have been downloaded at this commit."""
    from huggingface_hub import constants  # its own look-up would load its HTTP client, for every `status`

    snapshot = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots", revision)
    return snapshot / files[0] if all((snapshot / name).is_file() for name in files) else None


def download(repository: str, revision: str, files: Sequence[str], timeout_s: float | None = None) -> Path:
    """Download the files and return the first. `timeout_s` is for the hub's first answer alone."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    is_short = timeout_s is None and time.monotonic() - _timed_out_at.get(repository, float("-inf")) < _SHORT_FOR_S
    wait_s = timeout_s or (_SHORT_TIMEOUT_S if is_short else _TIMEOUT_S)
    metadata: Future[Any] = Future()

    def request_metadata() -> None:
        try:
            url = hf_hub_url(repository, files[0], revision=revision)
            metadata.set_result(get_hf_file_metadata(url, timeout=2 * wait_s))
        except Exception as error:  # the hub's client and its HTTP library raise many types
            metadata.set_exception(error)

    try:
        Thread(
            target=request_metadata, daemon=True
        ).start()  # the client's time-out is not enough if packets are dropped
        size_bytes = metadata.result(wait_s).size
        with progress.task(f"Downloading {repository}", size_bytes) as advance:
            paths = [
                hf_hub_download(repository, name, revision=revision, tqdm_class=progress_bar(advance)) for name in files
            ]
    except TimeoutError:
        if not is_short:
            _timed_out_at[repository] = time.monotonic()
        raise DownloadError(f"the hub did not answer in {wait_s:g} s") from None
    except Exception as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
        raise DownloadError(cause) from None
    return Path(paths[0])


def download_weights(repository: str) -> Path:
    """Download a repository's safetensors and settings, and none of its code. Return their folder."""
    from huggingface_hub import snapshot_download

    wanted = ["*.safetensors", "*.json", "*.jinja", "*.txt", "*.model"]
    try:
        return Path(snapshot_download(repository, allow_patterns=wanted, ignore_patterns="*/*"))
    except Exception as error:  # the hub's client and its HTTP library raise many types
        raise DownloadError(type(error).__name__) from None


def progress_bar(advance: progress.Advance) -> Any:
    """Return a progress bar class for the hub's library, which reports to ours and draws nothing."""
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            advance(int(n or 0))

    return Bar
