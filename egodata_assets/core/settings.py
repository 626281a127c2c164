"""Where things are kept, as the environment says."""

import getpass
import os
from pathlib import Path

from egodata_assets.core.errors import UsageError


def home() -> Path:
    return Path(os.environ.get("EGODATA_HOME") or ".egodata").expanduser().resolve()


def lake_location() -> str:
    location = os.environ.get("EGODATA_LAKE") or str(home() / "lake")
    return location if "://" in location else str(Path(location).expanduser().resolve())


def erasure_profile() -> str | None:
    return os.environ.get("EGODATA_ERASURE_PROFILE") or None


def postgres_url() -> str | None:
    return os.environ.get("EGODATA_POSTGRES_URL") or None


def groot_checkout() -> Path | None:
    return Path(named).expanduser().resolve() if (named := os.environ.get("EGODATA_GROOT")) else None


def models_folder() -> Path | None:
    return Path(named).expanduser().resolve() if (named := os.environ.get("EGODATA_MODELS")) else None


def programs_folder() -> Path:
    return home() / "programs"


def review_url() -> str:
    return (os.environ.get("EGODATA_REVIEW_URL") or "http://127.0.0.1:3001").rstrip("/") + "/"


def pages_url() -> str:
    return (os.environ.get("EGODATA_PAGES_URL") or "http://127.0.0.1:3002").rstrip("/") + "/"


def webhook_url() -> str | None:
    return os.environ.get("EGODATA_WEBHOOK_URL", "").strip() or None


def partitioned_checks() -> bool:
    return os.environ.get("EGODATA_PARTITIONED_CHECKS", "1").lower() not in ("0", "false", "no", "off")


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"


def cores() -> int:
    """That this process may keep busy."""
    return _whole_number("EGODATA_CORES") or (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )


def use_cores(count: int) -> None:
    os.environ["EGODATA_CORES"] = str(count)


def hang_s() -> int:
    return _whole_number("EGODATA_HANG_S") or 60


def _whole_number(name: str) -> int | None:
    if (written := os.environ.get(name, "").strip()) and not (written.isdecimal() and 0 < int(written) < 10**6):
        raise UsageError(f"{name} is {written!r}. Give a whole number above 0, or unset it.")
    return int(written) if written else None
