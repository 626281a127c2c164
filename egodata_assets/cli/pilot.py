"""Prints the result of `ingest --sample N`."""

from collections.abc import Callable, Sequence
from dataclasses import asdict

from rich.filesize import decimal

from egodata_assets.capture.ingest.pilot import Range
from egodata_assets.cli.output import Output
from egodata_assets.cli.progress_display import span
from egodata_assets.cli.reports import capture_reports, report_captures
from egodata_assets.core.lake import Lake
from egodata_assets.operations.pilot import PilotResult


def report_pilot(lake: Lake, pilot: PilotResult, out: Output, failed: Sequence[str]) -> None:
    """Print the sample's verdicts and proofs, and the projection for the whole load."""
    if out.as_json:
        out.json(
            {
                "captures": capture_reports(lake, pilot.captures, failed),
                "proofs": list(map(asdict, pilot.proofs)),
                "devices": [device.model_dump() for device in pilot.devices],
                "projection": pilot.projection.model_dump(),
            }
        )
        return
    report_captures(lake, pilot.captures, out, failed)
    proofs = ((proof.release, "candidate" if proof.is_proven else "failed", proof.finding) for proof in pilot.proofs)
    out.table(("pilot", "state", "finding"), proofs, "Proof")
    if not pilot.proofs:
        out.warn("Every capture of the sample is held, so there was nothing to prove.")
    projected = (
        (
            row.device,
            f"{row.sampled} of {row.captures:,}",
            row.held,
            decimal(row.source_bytes),
            *(_format_range(size, lambda n: decimal(round(n))) for size in (row.working_bytes, row.export_bytes)),
            _format_range(row.seconds, span),
        )
        for row in (*pilot.devices, pilot.projection)
    )
    headings = ("device", "sampled", "held", "raw", "working", "a LeRobot release", "time to ingest")
    out.table(headings, projected, "The whole load, at the sample's rates on this machine")
    first = "Run" if pilot.is_proven else "Fix what failed, then run"
    out.say(f"\n{first} the command again without --sample to take the rest. The pilot's work is kept.")


def _format_range(estimate: Range | None, unit: Callable[[float], str]) -> str:
    if not estimate:
        return "not measured"
    least, most = unit(estimate.least), unit(estimate.most)
    return unit(estimate.expected) + f" ({least} to {most})" * (least != most)
