"""Reads egodata's settings from the environment."""

import getpass
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import NamedTuple

from egodata_assets.core.errors import UsageError


class Place(NamedTuple):
    """Where a project is: its home folder, and its lake's folder or URL. Paths are absolute."""

    home: Path
    lake: str


_place: ContextVar[Place | None] = ContextVar("place", default=None)


@contextmanager
def working_in(place: Place) -> Iterator[None]:
    """Use this project in place of the environment's, in this thread alone, until the block ends."""
    token = _place.set(place)
    try:
        yield
    finally:
        _place.reset(token)


def place_for_threads() -> Callable[[], object]:
    """Return a function that makes a new thread work in the same project as this one."""
    return partial(_place.set, _place.get())


def place_variables() -> dict[str, str]:
    """Return the variables that make a child process work in the same project as this one."""
    return {"EGODATA_HOME": str(home()), "EGODATA_LAKE": lake_location()}


def home() -> Path:
    """Return EGODATA_HOME as an absolute path, by default `.egodata` in the current folder."""
    if place := _place.get():
        return place.home
    return Path(os.environ.get("EGODATA_HOME") or ".egodata").expanduser().resolve()


def lake_location() -> str:
    """Return EGODATA_LAKE, a URL or an absolute path. The default is `lake` in the home folder."""
    if place := _place.get():
        return place.lake
    location = os.environ.get("EGODATA_LAKE") or str(home() / "lake")
    return location if "://" in location else str(Path(location).expanduser().resolve())


def erasure_profile() -> str | None:
    """Return the AWS profile that may delete from the lake, if one is set."""
    return os.environ.get("EGODATA_ERASURE_PROFILE") or None


def postgres_url() -> str | None:
    """Return the URL of the Postgres database for Dagster's history, if one is set."""
    return os.environ.get("EGODATA_POSTGRES_URL") or None


def is_deployed() -> bool:
    """Return whether this process is part of a deployment, which is what has workers to send runs to."""
    return bool(os.environ.get("EGODATA_REDIS_URL"))


def release_managers() -> list[str]:
    """Return the names in EGODATA_RELEASE_MANAGERS. Commas or spaces part them, unless they are in double quotes."""
    return [name.strip('"') for name in re.findall(r'"[^"]+"|[^\s,"]+', os.environ.get("EGODATA_RELEASE_MANAGERS", ""))]


def groot_checkout() -> Path | None:
    """Return the folder of the GR00T checkout, if one is set."""
    return Path(path).expanduser().resolve() if (path := os.environ.get("EGODATA_GROOT")) else None


def models_folder() -> Path | None:
    """Return the folder that is searched for models before any download, if one is set."""
    return Path(path).expanduser().resolve() if (path := os.environ.get("EGODATA_MODELS")) else None


def api_key() -> str:
    """Return the key for the endpoint that names steps, or nothing."""
    return os.environ.get("EGODATA_API_KEY", "").strip()


def programs_folder() -> Path:
    """Return the folder of the user's own programs."""
    return home() / "programs"


def review_url() -> str:
    """Return the URL of the review queue. By default it is that of the app beside Dagster."""
    return url.rstrip("/") + "/" if (url := os.environ.get("EGODATA_REVIEW_URL")) else f"{pages_url()}review"


def pages_url() -> str:
    """Return the URL of the web app that runs beside Dagster, ending in a slash."""
    return (os.environ.get("EGODATA_PAGES_URL") or "http://127.0.0.1:3002").rstrip("/") + "/"


def dagster_url() -> str | None:
    """Return the URL of Dagster's UI, if one is set."""
    return os.environ.get("EGODATA_UI_URL", "").strip().rstrip("/") or None


def ingest_sources() -> list[str]:
    """Return the s3:// and hf:// prefixes that a deployed web app may ingest from."""
    return os.environ.get("EGODATA_INGEST_FROM", "").replace(",", " ").split()


def dagster_port() -> int:
    """Return the port of loopback on which a deployment's Dagster listens."""
    return _positive_integer("EGODATA_UI_PORT") or 3000


def webhook_url() -> str | None:
    """Return the URL to which notifications are posted, if one is set."""
    return os.environ.get("EGODATA_WEBHOOK_URL", "").strip() or None


def keeps_inbox() -> bool:
    """Return whether uploads that were taken in stay in the inbox, however many they are."""
    return os.environ.get("EGODATA_KEEP_INBOX", "").lower() not in ("", "0", "false", "no", "off")


def partitioned_checks() -> bool:
    """Return whether Dagster's asset checks are partitioned, which is the default."""
    return os.environ.get("EGODATA_PARTITIONED_CHECKS", "1").lower() not in ("0", "false", "no", "off")


def user_name() -> str:
    """Return the login name, or `uid N` if the system has none for this user."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"


def cores() -> int:
    """Return how many cores this process may use: EGODATA_CORES, or else all that are available to it."""
    return _positive_integer("EGODATA_CORES") or (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )


def use_cores(count: int) -> None:
    """Set the number of cores for this process and the processes that it starts."""
    os.environ["EGODATA_CORES"] = str(count)


def hang_s() -> int:
    """Return the seconds after which a subprocess that makes no progress counts as hung."""
    return _positive_integer("EGODATA_HANG_S") or 60


def _positive_integer(name: str) -> int | None:
    if (text := os.environ.get(name, "").strip()) and not (text.isdecimal() and 0 < int(text) < 10**6):
        raise UsageError(f"{name} is {text!r}. Give a whole number above 0, or unset it.")
    return int(text) if text else None


def cache_folder() -> Path:
    """Return the folder for what egodata keeps between projects, and can make or download again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "egodata"
