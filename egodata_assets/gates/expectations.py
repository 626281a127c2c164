"""A program's own Great Expectations suite on a stream. The library takes seconds to import, so results are stored."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from egodata_assets.capture.streams.take import Signal
from egodata_assets.capture.timeline.features import log_rows
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.expectations import Validator
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.lake import Step
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.gates.subjects import AlignedTake

GATES = Gates[AlignedTake](Family.SIGNAL)


class SuiteResult(Record):
    """The expectations of a suite that a stream failed."""

    failed: tuple[str, ...]


@GATES.gate(Disposition.QUARANTINE, "Correct the source and ingest it with `--id {id}`, or correct the suite.")
def own_suite(aligned: AlignedTake) -> Iterator[Finding]:
    """A stream meets every expectation of the `suite` that the program attaches to it."""
    for signal, request in aligned.measured.requests():
        if request.expectations:
            inputs = {"reading": signal.key, "table": signal.stream.table}
            step, owner = Step("suite", 1, inputs, request.expectations), signal.file.record.location.split("/")[1]
            record = signal.lake.derive(owner, step, SuiteResult, partial(_run, signal, request.expectations))
            failed = record.result.failed
            verdict = (
                f"fails {some_of(failed)}" if failed else f"meets {counted(len(request.expectations), 'expectation')}"
            )
            population = counted(signal.stream.samples, "row")
            yield Finding(
                not failed,
                f"{signal.file.path} {verdict}.",
                len(failed),
                0,
                signal.name,
                population,
                (record.location,),
            )


def _run(signal: Signal, expectations: Sequence[Mapping[str, Any]], _: Path) -> SuiteResult:
    import pandas

    rows = (
        pandas.DataFrame(row for _, _, row in log_rows(signal))
        if signal.tick_hz
        else pl.read_parquet(signal.table, glob=False).to_pandas()
    )
    return SuiteResult(failed=tuple(Validator().failures("stream", rows, expectations)))
