"""The training runs that were reported."""

from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import is_name
from egodata_assets.core.records.feedback import TrainingRun

FOLDER = "decisions/feedback"


def training_runs(lake: Lake) -> list[TrainingRun]:
    """Each run has a numbered log, in which the last report stands."""
    latest = {entry.key.rpartition("/")[0]: entry.key for entry in lake.store.list(FOLDER, hidden=False)}
    return [lake.require(key, TrainingRun) for key in latest.values()]


def named_run(lake: Lake, name: str) -> TrainingRun:
    if is_name(name) and (number := lake.last_number(f"{FOLDER}/{name}")):
        return lake.require(lake.numbered(f"{FOLDER}/{name}", number), TrainingRun)
    raise EgodataError(f"There is no training run {name!r}. `egodata feedback list` lists them.")


def record(lake: Lake, run: TrainingRun) -> tuple[TrainingRun, int, bool]:
    """The report that stands, its number, and whether it is new."""
    log, when = f"{FOLDER}/{run.name}", {"by", "at"}
    if number := lake.last_number(log):
        last = lake.require(lake.numbered(log, number), TrainingRun)
        if last.digest != run.digest:
            raise EgodataError(
                f"The run {run.name} was trained on {last.program}@{last.version}. Give this one another `name`."
            )
        if last.model_dump(exclude=when) == run.model_dump(exclude=when):
            return last, number, False
    return run, lake.append(log, run), True
