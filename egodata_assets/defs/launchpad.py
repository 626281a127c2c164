"""What the jobs that people launch have in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from egodata_assets.core import settings
from egodata_assets.defs.services import launch_folder
from egodata_assets.operations.uploads.addresses import checked_file


def launchpad_job(name: str, op: dg.OpDefinition, blanks: Mapping[str, Any], description: str) -> dg.JobDefinition:
    """Return a job of one op, whose Launchpad opens with the blanks to fill in.

    It goes before the captures in the queue, of which there may be thousands.
    """
    config = {"ops": {op.name: {"config": dict(blanks)}}}

    @dg.job(name=name, config=config, description=description, tags={"dagster/priority": "1"})
    def job() -> None:
        op()

    return job


def blank(*keys: str) -> dict[str, Any]:
    """Return empty texts for these keys."""
    return dict.fromkeys(keys, "")


def locate(location: str) -> str:
    """Resolve a relative path from the folder in which Dagster was started, and not from Dagster's own.

    In a deployment, anyone who signs in can launch a job, so there it raises for a file that is not meant for them.
    """
    if settings.is_deployed():
        return checked_file(location, settings.lake_location())
    if "://" in location or not location.strip():
        return location
    return str(launch_folder() / Path(location).expanduser())


@dataclass
class CountingReporter:
    """A reporter that only counts, since what it is told may quote people's files."""

    warnings: int = 0
    errors: int = 0

    def warn(self, text: str) -> None:
        """Count a warning."""
        self.warnings += 1

    def error(self, error: BaseException, about: str = "") -> None:
        """Count an error."""
        self.errors += 1
