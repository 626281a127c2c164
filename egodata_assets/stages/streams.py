"""The stage that reads a capture's files, and analyzes their frames in the same decode."""

from egodata_assets.capture.analysis import estimates
from egodata_assets.capture.analysis.results import record_name
from egodata_assets.capture.streams import assemble
from egodata_assets.capture.streams.files import JOIN_VERSION
from egodata_assets.core.lake import Derived
from egodata_assets.gates import analyzers, datasets, files
from egodata_assets.gates.custody import Intake
from egodata_assets.gates.subjects import MeasuredTake
from egodata_assets.stages.base import stage
from egodata_assets.stages.context import Capture
from egodata_assets.stages.raw_captures import raw_captures


@stage(
    version=assemble.VERSION,
    inputs=[raw_captures],
    settings=[
        "analyzers",
        "export",
        "game",
        "hands",
        "must_be_measured",
        "privacy",
        "source_rate_hz",
        "streams",
        "thresholds",
        "transfer",
    ],
    outputs={"chapters": JOIN_VERSION, estimates.METHOD: estimates.VERSION},
    gates=[files.GATES, datasets.GATES, analyzers.GATES],
    kind="parquet",
)
def streams(capture: Capture, intake: Intake) -> MeasuredTake | None:
    """Every stream in the files, with its timestamps, clock, units and origin, and what analyzers measured."""
    custody = intake.custody
    if custody.is_duplicate:  # the capture that it repeats has been read
        return None
    lake, program = capture.lake, capture.program
    with capture.analysis as analysis:
        take = analysis.completed(assemble.read_take(lake, custody, program, analysis.read_first), capture.analyzers)
    for name, signal in take.signals.items():
        if signal.camera:
            capture.pin(f"{estimates.METHOD}:{name}", signal.file.record)
        for analyzer, record in signal.analyses.items():
            if isinstance(record, Derived):
                capture.pin(record_name(analyzer, name), record)
    for file in take.files:
        capture.pin(f"file:{file.path}", file.record)
    is_whole = not (custody.stated.faults or custody.missing) and bool(take.files or take.without_reader)
    return MeasuredTake(take, program, is_whole, capture.analyzers)
