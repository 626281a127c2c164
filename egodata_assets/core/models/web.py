"""Downloads a model's file from its publisher's own site."""

import hashlib
import os
import time
import uuid
from pathlib import Path

from egodata_assets.core import progress, settings
from egodata_assets.core.models.hub import DownloadError

_TIMEOUT_S = 10
# For a minute after a time-out the wait is short, or a batch behind a firewall would wait for each capture.
_SHORT_TIMEOUT_S, _SHORT_FOR_S = 1, 60
_timed_out_at: dict[str, float] = {}  # by URL


def cache_folder() -> Path:
    """Return the folder that keeps downloads for all of this user's lakes."""
    return settings.cache_folder() / "models"


def download(url: str, sha256: str, size_bytes: int, path: Path, timeout_s: float | None = None) -> None:
    """Download a file to `path`, which appears only once it is whole and has this hash."""
    import requests

    if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):  # one switch stops every download
        raise DownloadError("HF_HUB_OFFLINE is set")
    is_short = timeout_s is None and time.monotonic() - _timed_out_at.get(url, float("-inf")) < _SHORT_FOR_S
    wait_s = timeout_s or (_SHORT_TIMEOUT_S if is_short else _TIMEOUT_S)
    content = bytearray()
    try:
        with requests.get(url, stream=True, timeout=wait_s) as response:
            if not response.ok:
                raise DownloadError(f"the server answered {response.status_code}")
            with progress.task(f"Downloading {path.name}", size_bytes) as advance:
                for chunk in response.iter_content(1 << 16):
                    content += chunk
                    advance(len(chunk))
                    if len(content) > size_bytes:
                        break
    except requests.Timeout:
        if not is_short:
            _timed_out_at[url] = time.monotonic()
        raise DownloadError(f"the server did not answer in {wait_s:g} s") from None
    except requests.RequestException as error:
        raise DownloadError(type(error).__name__) from None
    if (digest := hashlib.sha256(content).hexdigest()) != sha256:
        raise DownloadError(f"what came has a SHA-256 that begins {digest[:12]}, and not {sha256[:12]}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        (draft := path.with_name(f".{uuid.uuid4().hex}")).write_bytes(content)
        draft.replace(path)
    except OSError as error:
        raise DownloadError(f"{path.parent} cannot be written: {error.strerror}") from None
