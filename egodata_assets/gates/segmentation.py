"""The gate on exported segmentation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from egodata_assets.core.errors import counted
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.lake import Derived
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.timeline import SegmentationClip


@dataclass(frozen=True)
class Segmentations:
    """A take's segmentation, by its key in an export."""

    clips: Mapping[str, Derived[SegmentationClip]]
    steps: int


GATES = Gates[Segmentations](Family.SEMANTIC)


@GATES.gate(Disposition.QUARANTINE, "Correct the source or the program's `export.segmentation`.")
def segmentation_maps(segmentations: Segmentations) -> Iterator[Finding]:
    """Exported segmentation is lossless, has ids that fit 16 bits, and has its camera's aspect ratio. Its alignment
    is not tested."""
    for key, record in segmentations.clips.items():
        clip, steps = record.result, counted(segmentations.steps, "step")
        fine = f"`{key}` has a map on {clip.mapped_steps:,} of {steps}, and {counted(clip.names, 'name')}."
        yield Finding(not clip.fault, clip.fault or fine, clip.mapped_steps, evidence=(record.location,))
