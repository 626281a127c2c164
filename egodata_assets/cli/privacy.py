"""The commands `privacy` and `handoff`."""

from argparse import Namespace
from decimal import Decimal, InvalidOperation
from pathlib import Path

from egodata_assets import catalog
from egodata_assets.capture.ingest.amend import key_values
from egodata_assets.cli.editor import editor
from egodata_assets.cli.output import Output
from egodata_assets.cli.reports import report_captures
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError, UsageError, counted, some_of
from egodata_assets.core.lake import open_lake
from egodata_assets.core.records.time import Interval, to_ns
from egodata_assets.operations import handoff, privacy
from egodata_assets.pipeline import selection
from egodata_assets.release.versions import Release

_LONGEST_S = 10**9
_DECISIONS = {"waive": "waiver", "hide": "box", "dismiss": "dismissal", "mute": "mute", "cut": "cut"}


def queue(arguments: Namespace, out: Output) -> int:
    """List the captures that wait for a privacy review."""
    with open_lake() as lake:
        rows = catalog.privacy_queue(catalog.read(lake))
    if out.as_json:
        out.json(rows.to_dicts())
    elif rows.is_empty():
        out.say("No capture waits for a privacy review.")
    else:
        out.table(("capture", "program", "privacy", "what to do"), rows.iter_rows())
    return 0


def preview(arguments: Namespace, out: Output) -> int:
    """Write a capture's redacted clips into a folder."""
    with open_lake() as lake:
        capture = selection.resolve(lake, arguments.capture)
        written = privacy.preview(lake, capture, Path(arguments.folder).expanduser(), arguments.program)
    if out.as_json:
        out.json([str(path) for path in written])
    else:
        out.say("\n".join(map(str, written)))
    return 0


def decide(arguments: Namespace, out: Output) -> int:
    """Record a privacy review, a waiver or a mark, and print the capture's new state."""
    action, by = arguments.action, arguments.by or settings.user_name()
    with open_lake() as lake, editor(out) as launch:
        capture = selection.resolve(lake, arguments.capture)
        review = privacy.PrivacyReview(lake, capture, by, arguments.why, launch.process, arguments.program)
        if action == "review":
            watched = [_interval(text, "--watched") for text in arguments.watched]
            for fail in review.judge(arguments.verdict == "pass", watched, arguments.overrules):
                out.warn(f"The fail by {fail.by} still holds ({fail.why}). It is decision {fail.id}.")
        elif action == "waive":
            review.waive(arguments.kind)
        else:
            interval = _interval(arguments.during, "--during") if arguments.during else None
            camera, box = getattr(arguments, "camera", None), getattr(arguments, "box", None)
            review.mark(action, interval, camera, box, arguments.kind)
        if action in ("hide", "mute", "cut") or arguments.verdict == "fail":
            for release in privacy.releases_showing(lake, capture):
                _warn_of(release, capture, out)
        if not out.as_json:
            out.say(f"Recorded {by}'s {_DECISIONS.get(action) or arguments.verdict} for {capture}.")
        report_captures(lake, [capture], out, launch.failed)
    return 1 if launch.failed else 0


def hand_off(arguments: Namespace, out: Output) -> int:
    """Write redacted videos of episodes for annotators."""
    where = key_values(arguments.where, "--where")
    with open_lake() as lake:
        result = handoff.hand_off(lake, arguments.folder, arguments.capture, where, in_house=arguments.in_house)
    if out.as_json:
        refused = [{"capture": capture, "reason": why} for capture, why in result.refused.items()]
        out.json({"path": str(result.folder), "videos": result.videos, "refused": refused})
    else:
        out.table(("capture", "why"), result.refused.items(), "Refused")
        out.say(f"{counted(len(result.videos), 'video')} in {result.folder}.")
    if not result.videos:
        reasons = (f"{capture}: {why}" for capture, why in result.refused.items())
        raise EgodataError(f"Nothing was handed off. {some_of(reasons, 1)}")
    return 0


def _interval(text: str, option: str) -> Interval:
    try:
        start, end = (Decimal(part) for part in text.split(":"))
        if max(abs(start), abs(end)) > _LONGEST_S:
            raise ValueError(text)
        return Interval(start_ns=to_ns(start), end_ns=to_ns(end))
    except (ValueError, InvalidOperation):
        raise UsageError(f"{option} {text!r} must be START:END in seconds, as in {option} 2.5:4.") from None


def _warn_of(release: Release, capture: str, out: Output) -> None:
    name, consequence = release.name, "It can no longer be approved."
    if release.approval:
        consequence = (
            "It can no longer be published, or be `latest`. If those who have it must stop using it, run "
            f"`egodata release recall {name.program} {name.version} --why TEXT`."
        )
    out.warn(f"{name} has {capture} as it was. {consequence}")
