"""Gates on an episode of a dataset: whether its metadata is right, and whether its cameras can be read."""

from collections.abc import Iterator

from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.programs import MAIN_CAMERA
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.gates.subjects import MeasuredTake

GATES = Gates[MeasuredTake](Family.SIGNAL)


@GATES.gate(Disposition.REPAIR)
def dataset_metadata(measured: MeasuredTake) -> Iterator[Finding]:
    """A LeRobot dataset's lengths, shapes, times and pointers agree with its data. If not, the data wins."""
    for file in measured.take.files:
        for repair in file.reading.repairs:
            yield Finding(False, f"{file.path}: {repair}.", evidence=(file.record.location,))
        if file.reader.name == "lerobot" and not (file.reading.repairs or file.reading.fault):
            yield Finding(True, f"{file.path}: its metadata agrees with what was read.")


@GATES.gate(
    Disposition.QUARANTINE,
    "Ingest an undamaged copy with `--id {id}`. To go on without that camera, list the others in the program's "
    "`export.cameras`.",
)
def dataset_cameras(measured: MeasuredTake) -> Iterator[Finding]:
    """Each camera that a dataset has files for decodes and pairs with the steps, unless the program leaves it out."""
    chosen = set(measured.program.export.cameras.values())
    for file in measured.take.files:
        for label, fault in file.reading.lost_cameras.items():
            is_wanted = not chosen or bool(chosen & {label, MAIN_CAMERA})
            message = f"The camera {label} is not read: {fault.cause}"
            yield Finding(
                not is_wanted, message + ("" if is_wanted else " The program does not export it."), stream=label
            )
