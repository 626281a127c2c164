"""Where things are kept, as the environment says."""

import getpass
import os
from pathlib import Path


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
