"""`privacy` and `handoff`."""

import json
from argparse import Namespace
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from pathlib import Path

from egodata_assets import catalog
from egodata_assets.capture.ingest.amend import key_values
from egodata_assets.capture.privacy.masks import area_of
from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.capture.privacy.reviewed import id_of
from egodata_assets.cli.output import Output
from egodata_assets.cli.reports import report_captures
from egodata_assets.core import settings
from egodata_assets.core.decisions import signed
from egodata_assets.core.errors import EgodataError, UsageError, counted, some_of
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.core.records.privacy import MARKS, SPEECH, Area
from egodata_assets.core.records.time import Interval, to_ns
from egodata_assets.labels.videos import HandOff
from egodata_assets.pipeline import cross_program, handoff, staleness
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.release import versions, withdrawals

_LONGEST_S = 10**9


def queue(arguments: Namespace, out: Output) -> int:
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
    with open_lake() as lake:
        capture = staleness.resolve(lake, arguments.capture)
        try:
            written = handoff.preview(
                lake, user_programs(), capture, Path(arguments.folder).expanduser(), arguments.program
            )
        except handoff.RefusedError as error:
            raise EgodataError(f"{capture} has no preview: {error}") from None
    if out.as_json:
        out.json([str(path) for path in written])
    else:
        out.say("\n".join(map(str, written)))
    return 0


def decide(arguments: Namespace, out: Output) -> int:
    from egodata_assets.cli.launcher import launcher

    action, by = arguments.action, arguments.by or settings.user_name()
    with open_lake() as lake, launcher(out) as launch:
        capture = staleness.resolve(lake, arguments.capture)
        is_stale = capture in staleness.backlog(lake, user_programs()).stale
        if is_stale and arguments.verdict == "pass":
            raise EgodataError(
                f"The clips of {capture} may be about to change. Run `egodata run`, and watch them again."
            )
        launch.process([capture] if is_stale and action != "review" else [])  # a fail is of the clips that were seen
        drawn = (
            cross_program.verdict(lake, user_programs(), capture, arguments.program).state
            if arguments.program
            else None
        )
        reviewer = Reviewer(lake, capture, by, arguments.why or arguments.verdict, drawn)
        if action == "review":
            if arguments.overrules:
                signed("Overruling", by, arguments.why)
            watched = [_interval(each, "--watched") for each in arguments.watched]
            reviewer.judge(arguments.verdict == "pass", watched, arguments.overrules)
            for fail in reviewer.fails() if arguments.verdict == "pass" else ():
                out.warn(f"The fail by {fail.by} still holds ({fail.why}). It is decision {id_of(fail)}.")
        elif action == "waive":
            reviewer.waive(arguments.kind)
        else:
            interval = _interval(arguments.during, "--during") if arguments.during else None
            is_of_a_picture = action == "hide" or (action == "dismiss" and arguments.kind != SPEECH)
            is_of_all_marks = arguments.kind == MARKS and not (arguments.camera or arguments.box)
            stream, area = _place(lake, capture, arguments) if is_of_a_picture and not is_of_all_marks else (None, None)
            reviewer.mark(action, interval, stream, area, arguments.kind)
        launch.process([capture])
        if action in ("hide", "mute", "cut") or arguments.verdict == "fail":
            _name_releases(lake, capture, out)
        report_captures(lake, [capture], out, launch.failed)
    return 1 if launch.failed else 0


def hand_off(arguments: Namespace, out: Output) -> int:
    where = key_values(arguments.where, "--where")
    if not (arguments.capture or where):
        raise UsageError("Say which captures to hand off: give --capture ID or --where KEY=VALUE.")
    folder, videos, refused = empty_folder(arguments.folder), list[Mapping[str, object]](), {}
    with open_lake() as lake:
        programs = user_programs()
        withdrawals.tie_copies(lake)
        backlog = staleness.backlog(lake, programs)
        for capture in staleness.select(lake, arguments.capture, where):
            try:
                state = handoff.cleared_for_labelling(lake, programs, backlog, capture, in_house=arguments.in_house)
            except handoff.RefusedError as error:
                refused[capture] = str(error)
                continue
            videos += HandOff(CaptureRun(lake, programs, capture), state).episodes(folder)
            refused |= {} if state.episodes else {capture: f"it has no episodes. {state.reason or ''}".strip()}
    if videos:
        (folder / "videos.json").write_text(json.dumps(videos, indent=1) + "\n")
    if out.as_json:
        out.json(
            {
                "path": str(folder),
                "videos": videos,
                "refused": [{"capture": c, "reason": r} for c, r in refused.items()],
            }
        )
    else:
        out.table(("capture", "why"), refused.items(), "Refused")
        out.say(f"{counted(len(videos), 'video')} in {folder}.")
    if not videos:
        raise EgodataError("Nothing was handed off. " + some_of((f"{c}: {r}" for c, r in refused.items()), 1))
    return 0


def empty_folder(name: str) -> Path:
    folder = Path(name).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EgodataError(
            f"{folder} is not an empty folder, and what it holds may have lost its rights. Name a new one."
        )
    return folder


def _interval(text: str, option: str) -> Interval:
    try:
        start, end = (Decimal(each) for each in text.split(":"))
        if max(abs(start), abs(end)) > _LONGEST_S:
            raise ValueError(text)
        return Interval(start_ns=to_ns(start), end_ns=to_ns(end))
    except (ValueError, InvalidOperation):
        raise UsageError(f"{option} {text!r} must be START:END in seconds, as in {option} 2.5:4.") from None


def _place(lake: Lake, capture: str, arguments: Namespace) -> tuple[str, Area | None]:
    """A box is given in the preview's pixels, and kept in the original's, so that it outlasts a new export size."""
    programs = user_programs()
    run = CaptureRun(lake, programs, capture, programs.get(arguments.program) if arguments.program else None)
    cameras = {key.rpartition(".")[2]: camera for key, camera in run.take.exported_cameras.items()}
    name = arguments.camera or (next(iter(cameras)) if len(cameras) == 1 else None)
    if name not in cameras:
        raise UsageError(f"Name a camera with --camera. {capture} exports {some_of(cameras, 20) or 'none'}.")
    if not arguments.box:
        return cameras[name].name, None
    framing = run.camera_rig.framing(cameras[name])
    try:
        left, top, right, bottom = (float(each) for each in arguments.box.split(","))
    except ValueError:
        left = top = right = bottom = 0
    is_inside = 0 <= left < right <= framing.width and 0 <= top < bottom <= framing.height
    if not is_inside or not (area := area_of(framing, (left, top, right, bottom))):
        raise UsageError(
            f"--box {arguments.box!r} must be LEFT,TOP,RIGHT,BOTTOM within the clip's {framing.width}×{framing.height}."
        )
    return cameras[name].name, area


def _name_releases(lake: Lake, capture: str, out: Output) -> None:
    for name in versions.names(lake):
        release = versions.load(lake, name)
        if capture in release.record.result.plan.pinned and not release.recalls:
            recall = (
                "It can no longer be published, or be `latest`. If those who have it must stop using it, run "
                f"`egodata release recall {name.program} {name.version} --why TEXT`."
            )
            out.warn(
                f"{name} has {capture} as it was. {recall if release.approval else 'It can no longer be approved.'}"
            )
