"""Renders reports as self-contained HTML pages, with no scripts and no external files."""

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2
from PIL import Image
from pydantic_core import to_json

from egodata_assets.core.runtime import without_collecting_garbage
from egodata_assets.core.tables import as_csv
from egodata_assets.pipeline import handoff
from egodata_assets.reports.costs import format_cost
from egodata_assets.reports.examples import Example
from egodata_assets.reports.funnel import Funnel
from egodata_assets.reports.funnel_stages import ACCEPTED, Stage
from egodata_assets.reports.report import ReleaseReport, Report
from egodata_assets.reports.sheets import sheets_of
from egodata_assets.reports.tally import GroupTally

PAGE = "report.html"
_STRIP_FRAMES = 3
MOST_LISTED = 500  # values of one key. The CSV files have all


@without_collecting_garbage()
def write_report(report: Report, into: Path, pictures_from: Funnel | None) -> list[Path]:
    """Write the page, `report.json` and the CSV files into a folder, and return their paths."""
    into.mkdir(parents=True, exist_ok=True)
    (into / PAGE).write_text(report_page(report, pictures_from), encoding="utf-8", errors="backslashreplace")
    (into / "report.json").write_bytes(to_json(report, indent=2, ensure_ascii=True) + b"\n")
    sheets = sheets_of(report)
    for name, sheet in sheets.items():
        (into / f"{name}.csv").write_bytes(as_csv(sheet.headings, sheet.rows))
    return [into / name for name in (PAGE, "report.json", *(f"{name}.csv" for name in sheets))]


def report_page(report: Report, pictures_from: Funnel | None) -> str:
    """Render a report. Its examples have pictures only if `pictures_from` is given."""
    return _render("report.html", report=report, strips=_strips(pictures_from, report.releases), most=MOST_LISTED)


@dataclass(frozen=True)
class _Strip:
    """An example's picture, or a caption that says why it has none."""

    uri: str | None = None
    caption: str = ""


def _strips(funnel: Funnel | None, releases: Iterable[ReleaseReport]) -> dict[Example, _Strip]:
    strips: dict[Example, _Strip] = {}
    if not funnel:
        return strips
    for example in (example for release in releases for example in release.examples):
        if not example.is_as_built:
            strips[example] = _Strip(caption="No picture: the capture's current video is not the one in this version.")
            continue
        try:
            picture = handoff.strip(funnel.lake, example.capture, funnel.backlog, example.during_s, _STRIP_FRAMES)
            strips[example] = _Strip(uri=_as_uri(picture))
        except handoff.RefusedError as error:
            strips[example] = _Strip(caption=f"No picture: {str(error).partition('. ')[0].rstrip('.')}.")
    return strips


def _as_uri(picture: Image.Image) -> str:
    data = io.BytesIO()
    picture.save(data, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"


def format_duration(hours: float | None) -> str:
    """Format a duration in hours, minutes or seconds, whichever suits its size."""
    if hours is None:
        return "unknown"
    return f"{hours:,.2f} h" if hours >= 1 else f"{hours * 60:.1f} min" if hours >= 1 / 60 else f"{hours * 3600:.1f} s"


def _largest(groups: Sequence[GroupTally]) -> list[GroupTally]:
    """Return the groups that recorded the most episodes, in their order."""
    places = sorted(range(len(groups)), key=lambda place: -(groups[place].stages[0].episodes or 0))
    return [groups[place] for place in sorted(places[:MOST_LISTED])]


def _percent(part: float | None, whole: float | None) -> float:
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
        "duration": format_duration,
        "largest": _largest,
        "words": lambda name: str(name).replace("_", " "),
        "number": lambda count: "unknown" if count is None else f"{count:,}",
    }
    environment.globals |= {"share": _percent, "cost": format_cost, "Stage": Stage, "ACCEPTED": ACCEPTED}
    return environment
