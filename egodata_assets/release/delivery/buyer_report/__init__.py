"""The page that a release's buyer reads. It is made to be forwarded, so it names nobody.

The template sees only the values in `sections`: numbers, egodata's own words, and text that passed `SafeText`.
"""

import re
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from egodata_assets.core.lake import Lake
from egodata_assets.release.delivery.buyer_report.frames import sample_frames
from egodata_assets.release.delivery.buyer_report.safe_text import SafeText
from egodata_assets.release.delivery.buyer_report.sections import Sections
from egodata_assets.release.delivery.buyer_report.survey import Survey
from egodata_assets.release.versions import Release


def render_report(lake: Lake, release: Release) -> str:
    """Return a release's report as one page of HTML that needs no script and no other file."""
    survey = Survey.of(lake, release.record.result.plan)
    sections = Sections(release, survey, SafeText.of(lake, survey.people))
    # The files of a release that failed its proof may be what is wrong with it.
    frames = [] if release.failures else sample_frames(lake, release.record, survey.showable)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["code"] = _with_code
    template = environment.from_string(Path(__file__).with_name("template.html").read_text(encoding="utf-8"))
    return template.render(sections.values(frames))


def _with_code(text: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))
