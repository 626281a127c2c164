"""The gate on exported depth maps."""

from collections.abc import Iterator

from egodata_assets.capture.privacy.redaction import Redaction
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.checks import Disposition, Family

GATES = Gates[Redaction](Family.SIGNAL)


@GATES.gate(Disposition.QUARANTINE, "Correct the source or the program's `export.depth`.")
def depth_maps(redaction: Redaction) -> Iterator[Finding]:
    """Exported depth is readable, with a known unit and its camera's aspect ratio. Its alignment is not tested."""
    for key, clip in redaction.depths.items():
        far = clip.result.beyond_range_share
        fine = f"`{key}` is in millimetres." + f" {far:.1%} of it is beyond 65.5 m, and is exported as 0." * bool(far)
        yield Finding(not clip.result.fault, clip.result.fault or fine, far, evidence=(clip.location,))
