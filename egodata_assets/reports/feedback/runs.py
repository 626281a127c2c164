"""Reads and writes the reports of training runs."""

from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import is_name
from egodata_assets.core.records.feedback import TrainingRun

FOLDER = "decisions/feedback"


def training_runs(lake: Lake) -> list[TrainingRun]:
    """Return the latest report of each training run."""
    latest = {entry.key.rpartition("/")[0]: entry.key for entry in lake.store.list(FOLDER, hidden=False)}
    return [lake.require(key, TrainingRun) for key in latest.values()]


def named_run(lake: Lake, name: str) -> TrainingRun:
    """Return the latest report of a run, or raise EgodataError if there is none."""
    if is_name(name) and (number := lake.last_number(f"{FOLDER}/{name}")):
        return lake.require(lake.numbered(f"{FOLDER}/{name}", number), TrainingRun)
    raise EgodataError(f"There is no training run {name!r}. `egodata feedback list` lists them.")


def record_run(lake: Lake, run: TrainingRun) -> tuple[TrainingRun, int, bool]:
    """Append a report unless it repeats the last one. Return the current report, its number and whether it is new."""
    log, metadata = f"{FOLDER}/{run.name}", {"by", "at"}
    if number := lake.last_number(log):
        last = lake.require(lake.numbered(log, number), TrainingRun)
        if last.digest != run.digest:
            raise EgodataError(
                f"The run {run.name} was trained on {last.program}@{last.version}. Give this one another `name`."
            )
        if last.model_dump(exclude=metadata) == run.model_dump(exclude=metadata):
            return last, number, False
    return run, lake.append(log, run), True
