"""Pages that need nothing beside them: no script, and no file or address to fetch."""

import base64
import io
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import jinja2
import polars as pl
from PIL import Image

from egodata_assets.capture import ledger
from egodata_assets.capture.timeline.signal_plot import plot_signals
from egodata_assets.capture.timeline.sync.plots import plot_timeline
from egodata_assets.core import settings
from egodata_assets.core.documents import write_json
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.records.rights import Right
from egodata_assets.core.tables import as_csv
from egodata_assets.pipeline import handoff, staleness
from egodata_assets.pipeline.run import CaptureRun
from egodata_assets.reports.costs import in_words
from egodata_assets.reports.funnel import Funnel
from egodata_assets.reports.report import OfRelease, Report
from egodata_assets.reports.sheets import sheets_of
from egodata_assets.reports.stages import ACCEPTED, Stage

PAGE = "report.html"
_IN_A_STRIP, _LISTED = 3, 500


def write_report(report: Report, into: Path, pictures_from: Funnel | None) -> list[Path]:
    into.mkdir(parents=True, exist_ok=True)
    (into / PAGE).write_text(report_page(report, pictures_from), encoding="utf-8", errors="backslashreplace")
    write_json(into / "report.json", report)
    sheets = sheets_of(report)
    for name, sheet in sheets.items():
        (into / f"{name}.csv").write_bytes(as_csv(sheet.headings, [list(row.values()) for row in sheet.rows]))
    return [into / name for name in (PAGE, "report.json", *(f"{each}.csv" for each in sheets))]


def report_page(report: Report, pictures_from: Funnel | None) -> str:
    return _render("report.html", report=report, strips=_strips(pictures_from, report.releases))


def release_page(funnel: Funnel, release: OfRelease) -> str:
    return _render("release.html", release=release, strips=_strips(funnel, [release]))


def held_page(funnel: Funnel) -> str:
    newest = funnel.backlog.table.sort("arrived_at", "id", descending=[True, False], nulls_last=True)
    is_held = pl.col("reason").is_not_null() | ~pl.col("eligible")
    held, others = newest.filter(is_held), newest.filter(~is_held)
    lists = {"Held": held, "Passed": others}
    return _render(
        "held.html", lists={name: (len(rows), rows.head(_LISTED).to_dicts()) for name, rows in lists.items()}
    )


def capture_page(funnel: Funnel, name: str) -> str:
    lake, capture = funnel.lake, staleness.resolve(funnel.lake, name)
    if not (state := ledger.current_state(lake, capture)[1]):
        raise EgodataError(f"{capture} has not been judged yet. Run `egodata run`.")
    sheets, plots, refusal = {}, [], None
    try:
        sheets = {key: _as_uri(each) for key, each in handoff.contact_sheets(lake, capture, funnel.backlog).items()}
    except handoff.RefusedError as error:
        refusal = str(error)
    is_withdrawn = not {Right.RECORD, Right.RETAIN}.isdisjoint(state.eligibility.lapsed)
    if not is_withdrawn and capture not in funnel.backlog.stale:  # or looking at it would start work
        timeline = CaptureRun(lake, funnel.programs, capture).timeline
        plots = [_as_uri(each) for each in (plot_signals(timeline, state.checks), plot_timeline(timeline)) if each]
    checks = sorted(state.checks, key=lambda check: (not check.holds, -check.disposition.severity))
    review = f"{settings.review_url()}#{capture}"
    return _render(
        "capture.html", state=state, checks=checks, sheets=sheets, plots=plots, refusal=refusal, review=review
    )


def _strips(funnel: Funnel | None, releases: Iterable[OfRelease]) -> dict[object, str]:
    """Each example's pictures, or why it has none."""
    strips: dict[object, str] = {}
    if not funnel:
        return strips
    for each in (each for release in releases for each in release.examples):
        if not each.is_as_built:
            strips[each] = "No picture: the capture's own is not the one that this version saw."
            continue
        try:
            strips[each] = _as_uri(handoff.strip(funnel.lake, each.capture, funnel.backlog, each.during_s, _IN_A_STRIP))
        except handoff.RefusedError as error:
            strips[each] = f"No picture: {str(error).partition('. ')[0].rstrip('.')}."
    return strips


def _as_uri(picture: Image.Image | bytes) -> str:
    if isinstance(picture, bytes):
        return f"data:image/png;base64,{base64.b64encode(picture).decode()}"
    data = io.BytesIO()
    picture.save(data, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"


def duration(hours: float | None) -> str:
    if hours is None:
        return "unknown"
    return f"{hours:,.2f} h" if hours >= 1 else f"{hours * 60:.1f} min" if hours >= 1 / 60 else f"{hours * 3600:.1f} s"


def _share(part: float | None, whole: float | None) -> float:
    return round(100 * min((part or 0) / whole, 1), 1) if whole else 0


def _render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "duration": duration,
        "words": lambda name: str(name).replace("_", " "),
        "number": lambda count: "unknown" if count is None else f"{count:,}",
    }
    environment.globals |= {"share": _share, "cost": in_words, "Stage": Stage, "ACCEPTED": ACCEPTED}
    return environment
