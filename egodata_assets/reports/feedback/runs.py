"""The training runs that were reported."""

from egodata_assets.core.lake import Lake
from egodata_assets.core.records.feedback import TrainingRun

FOLDER = "decisions/feedback"


def training_runs(lake: Lake) -> list[TrainingRun]:
    """Each run has a numbered log, in which the last report stands."""
    latest = {entry.key.rpartition("/")[0]: entry.key for entry in lake.store.list(FOLDER, hidden=False)}
    return [lake.require(key, TrainingRun) for key in latest.values()]
