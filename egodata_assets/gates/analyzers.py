"""The gate on the analyzers that a program, or another package's gate, asks for."""

from collections.abc import Iterator

from egodata_assets.analyzers.registry import estimators
from egodata_assets.core.errors import counted
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.models.registry import NoModelError
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.gates.subjects import MeasuredTake

GATES = Gates[MeasuredTake](Family.SIGNAL)


@GATES.gate(Disposition.UNVERIFIED, "Provide what the analyzer needs, then run `egodata run`.")
def analyzers_ran(measured: MeasuredTake) -> Iterator[Finding]:
    """Each analyzer that is asked for ran on each exported camera. It needs its models, and any right that it names."""
    for name, analyzer in estimators().items():
        for camera in measured.take.exported_cameras.values() if name in measured.analyzers else ():
            result = camera.analyses.get(name)
            if isinstance(result, NoModelError):
                yield Finding(None, f"`{name}` did not run on {camera.name}: {result}.", stream=camera.name)
            elif result:
                message = f"`{name}` gave {counted(result.result.rows, 'row')} for {camera.name}."
                yield Finding(True, message, stream=camera.name, evidence=(result.location,))
            else:
                cause = f"it needs the right `{analyzer.right}`" if analyzer.right else "it does not apply to it"
                yield Finding(None, f"`{name}` did not run on {camera.name}: {cause}.", stream=camera.name)
