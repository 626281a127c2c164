"""The stage that reads a capture's files."""

from egodata_assets.capture.streams import assemble
from egodata_assets.capture.streams.files import JOIN_VERSION
from egodata_assets.capture.streams.take import Take
from egodata_assets.gates import datasets, files
from egodata_assets.gates.custody import Intake
from egodata_assets.gates.subjects import MeasuredTake
from egodata_assets.stages.base import stage
from egodata_assets.stages.context import Capture
from egodata_assets.stages.raw_captures import raw_captures


@stage(
    version=assemble.VERSION,
    inputs=[raw_captures],
    settings=["export", "game", "must_be_measured", "privacy", "source_rate_hz", "streams", "thresholds", "transfer"],
    outputs={"chapters": JOIN_VERSION},
    gates=[files.GATES, datasets.GATES],
    kind="parquet",
)
def streams(capture: Capture, intake: Intake) -> MeasuredTake | None:
    """Every stream in the files, with its own timestamps, clock, units and origin."""
    custody = intake.custody
    if custody.is_duplicate:  # the capture that it repeats has been read
        return None
    take: Take = assemble.read_take(capture.lake, custody, capture.program)
    for file in take.files:
        capture.pin(f"file:{file.path}", file.record)
    is_whole = not (custody.stated.faults or custody.missing) and bool(take.files or take.without_reader)
    return MeasuredTake(take, capture.program, is_whole)
