"""Chooses some of a dataset's episodes, as `--episodes FIRST:END` does."""

import re
import sys

from egodata_assets.core.errors import UsageError


def parse_episodes(written: str | None) -> range | None:
    """Parse `FIRST:END`, in which END is left out and either side may be empty. None stands for every episode."""
    if written is None:
        return None
    match = re.fullmatch(r"([0-9]{0,12}):([0-9]{0,12})", written.strip())
    if not match or not (chosen := range(int(match[1] or 0), int(match[2] or sys.maxsize))):
        raise UsageError(
            f"--episodes {written!r} must be FIRST:END, with END above FIRST. For episodes 0 to 19, write 0:20."
        )
    return chosen


def range_text(chosen: range) -> str:
    """Return a range as a user writes it."""
    return f"{chosen.start}:{'' if chosen.stop == sys.maxsize else chosen.stop}"
