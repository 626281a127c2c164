"""Dagster's own long-running processes, as a deployment starts them. All of them listen on loopback alone."""

import os
import sys
from importlib.metadata import entry_points
from pathlib import Path

from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError
from egodata_assets.defs.instance import CODE_LOCATION, dagster_home

_LAUNCH_FOLDER = "EGODATA_LAUNCH_FOLDER"


def launch_folder() -> Path:
    """Return the folder in which the user started Dagster."""
    return Path(os.environ.get(_LAUNCH_FOLDER, "."))


def enter_dagster_home() -> None:
    """Set this process's folder and environment up for one of Dagster's own programs."""
    if not (dagster_home() / "dagster.yaml").is_file():
        raise EgodataError(f"{dagster_home() / 'dagster.yaml'} is missing. Copy deploy/dagster.yaml there.")
    os.environ |= {
        "DAGSTER_HOME": str(dagster_home()),
        _LAUNCH_FOLDER: str(Path.cwd()),
        "EGODATA_HOME": str(settings.home()),
        "EGODATA_LAKE": settings.lake_location(),
    }
    os.chdir(dagster_home())  # Dagster would load a .env and modules from the folder where it starts


def code(port: int) -> None:
    """Serve the definitions. Without a server of their own, the daemon would load them anew every minute."""
    options = [
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--module-name",
        CODE_LOCATION,
        "--location-name",
        CODE_LOCATION,
    ]
    _run("dagster", "api", "grpc", *options)


def daemon() -> None:
    """Run the sensors, the schedules and the queue."""
    _run("dagster-daemon", "run", "--workspace", "workspace.yaml")


def ui(port: int) -> None:
    """Serve Dagster's UI."""
    _run("dagster-webserver", "--workspace", "workspace.yaml", "--host", "127.0.0.1", "--port", str(port))


def _run(program: str, *arguments: str) -> None:
    """Run one of Dagster's programs in this process, which has imported Dagster already."""
    sys.argv = [program, *arguments, "--log-level", "warning"]
    entry_points(group="console_scripts")[program].load()()
