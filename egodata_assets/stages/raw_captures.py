"""The stage that takes stock of what arrived."""

from egodata_assets.capture import rights
from egodata_assets.gates import custody
from egodata_assets.gates.custody import Intake
from egodata_assets.stages.base import stage
from egodata_assets.stages.context import Capture


@stage(
    version=rights.VERSION,
    settings=["embodiment", "required_checks", "required_metadata", "retention_days", "rights", "use"],
    gates=[custody.GATES],
    kind="s3",
)
def raw_captures(capture: Capture) -> Intake:
    """A capture's originals, immutable and checksummed, under its manifest and amendments."""
    capture.records["revision"] = capture.custody.location
    return Intake(capture.custody, capture.program, capture.unknown_program)
