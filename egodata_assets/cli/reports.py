"""Captures as JSON and as tables."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from egodata_assets.capture import ledger
from egodata_assets.cli.output import Output
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.privacy import Status
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import to_s
from egodata_assets.release.recall import Affected

if TYPE_CHECKING:  # `status` starts sooner without the labels and the lags
    from egodata_assets.curation.rig_lags import RigLag

type Report = dict[str, Any]

WAITS = "It waits for a run after {}. Run `egodata run`."
_BUILD = "egodata release build {} VERSION"
_UNREDACTED = "It is not redacted, so a build leaves it out unless that is waived. See `egodata privacy queue`."

_AFTER_REVIEW = {
    Verdict.NEEDS_REVIEW: "An episode waits for `egodata review`. Any others are ready.",
    Verdict.REJECTED: "A reviewer rejected an episode. Any others are ready.",
}


def not_yet_judged(capture: str, program: str | None) -> Report:
    """Return the report of a capture that has no verdict yet."""
    reason = WAITS.format("its upload")
    return {
        "id": capture,
        "program": program,
        "disposition": str(Disposition.UNVERIFIED),
        "eligible": False,
        "blockers": [reason],
        "reason": reason,
        "privacy": str(Status.UNVERIFIED),
        "privacy_reason": None,
        "annotation": str(Verdict.UNVERIFIED),
        "stale": True,
        "video_lags": [],
        **{
            name: []
            for name in ("checks", "streams", "unread", "unexported", "clocks", "episodes", "labels", "dropped")
        },
    }


def capture_report(lake: Lake, state: CaptureState) -> Report:
    """Return a capture's state as `--json` prints it."""
    from egodata_assets.labels.listing import label_rows

    copied_fields = {
        "id",
        "program",
        "disposition",
        "revision",
        "identity",
        "checks",
        "streams",
        "unread",
        "unexported",
        "clocks",
        "device",
        "left_out",
    }
    return {
        **state.model_dump(mode="json", include=copied_fields),
        "eligible": not state.blockers,
        "blockers": list(state.blockers),
        "video_lags": [lag.model_dump(mode="json", exclude={"step_s", "packed_scores"}) for lag in state.video_lags],
        "public_id": state.public_id,
        "privacy": str(state.privacy.status),
        "privacy_reason": state.privacy.reason,
        "grants": state.eligibility.model_dump(mode="json")["grants"],
        "rights": list(state.eligibility.held),
        "reason": state.reason,
        "duration_s": None if state.duration_ns is None else to_s(state.duration_ns),
        "manifest": state.manifest.model_dump(mode="json", exclude_defaults=True),
        "episodes": [
            {
                "id": episode.id,
                "start_s": to_s(episode.bounds.start_ns),
                "end_s": to_s(episode.bounds.end_ns),
                "task": episode.task,
                "outcome": str(episode.outcome),
                "frames": episode.steps,
                **episode.model_dump(mode="json", include={"bounds_from", "objects", "terminal_state", "retries"}),
                "trimmed_from": (whole := episode.trimmed_from)
                and {"start_s": to_s(whole.start_ns), "end_s": to_s(whole.end_ns)},
                "environment": state.manifest.environment,
                "session": state.manifest.session,
                "embodiment": state.embodiment,
                "moments": [
                    {"kind": moment.kind, "at_s": to_s(moment.at_ns), "reason": moment.reason}
                    for moment in episode.moments
                ],
                "review": str(episode.review.verdict),
                "review_reason": episode.review.reason,
                "grades": episode.review.grades,
            }
            for episode in state.episodes
        ],
        "dropped": [
            {"episode": drop.episode.id, "task": drop.episode.task, "reason": drop.reason}
            | drop.model_dump(mode="json", include={"by", "why", "at"})
            for drop in state.dropped
        ],
        "labels": label_rows(lake, state),
        "annotation": str(state.annotation_approval),
    }


def print_unread(report: Report, out: Output, *, with_descriptions: bool = True) -> None:
    """List what was not read. Descriptions with the same reason share a row."""
    rows, descriptions = [], dict[tuple[str | None, str], list[str]]()
    for unread in report["unread"]:
        if unread["holds"] != "description":
            rows.append((unread["file"], f"{unread['name']}: {unread['reason']}"))
        elif with_descriptions:
            descriptions.setdefault((unread["file"], unread["reason"]), []).append(unread["name"])
    rows += [(file, f"{some_of(names, 3)}: {reason}") for (file, reason), names in descriptions.items()]
    out.table(("in", "what, and why"), rows, "Not read")


def capture_reports(lake: Lake, ids: Iterable[str], broken: Sequence[str] = ()) -> list[Report]:
    """Return a report for each capture. One in `broken`, whose run failed, has no verdict on its latest upload."""
    return _reports(lake, _current_states(lake, ids, broken))


def _current_states(lake: Lake, ids: Iterable[str], broken: Sequence[str]) -> dict[str, CaptureState | None]:
    return lake.map_by(lambda capture: None if capture in broken else ledger.current_state(lake, capture)[1], ids)


def _reports(lake: Lake, states: Mapping[str, CaptureState | None]) -> list[Report]:
    return [
        capture_report(lake, state) if state else not_yet_judged(capture, None) for capture, state in states.items()
    ]


def report_captures(
    lake: Lake, ids: Iterable[str], out: Output, broken: Sequence[str] = (), more: Mapping[str, Report] | None = None
) -> None:
    """Print captures as a table, or as JSON with the extra keys that `more` has for each."""
    from egodata_assets.curation.rig_lags import CaptureLags, pool_lags

    states = _current_states(lake, ids, broken)
    reports = _reports(lake, states)
    rigs = pool_lags(CaptureLags.of(state) for state in states.values() if state)
    if out.as_json:
        out.json([report | (more or {}).get(report["id"], {}) for report in reports])
    else:
        rows = [report | {"episode_count": len(report["episodes"])} for report in reports]
        print_captures(rows, out, says_ready=all(rig.passed is not False for rig in rigs))
    print_rig_lags(rigs, out)


def print_rig_lags(rigs: Sequence["RigLag"], out: Output) -> None:
    """Say how late the video of each rig is, and warn of a lag that a release would be refused for."""
    for rig in rigs:
        if rig.passed is False:
            out.warn(f"{rig.explanation} Until then, no release is built with them.")
        elif rig.lag.lag_s is not None and not out.as_json:
            out.say(rig.explanation)


def print_captures(
    reports: Sequence[Mapping[str, Any]], out: Output, counts: Counter[str] | None = None, *, says_ready: bool = True
) -> None:
    """Print a row for each capture, and a tally. `counts` has the verdicts of all, where these are only some."""
    rows = [
        (
            report["id"],
            report["program"],
            report["disposition"],
            report["episode_count"] or None,
            "yes" if report["eligible"] else "no",
            report["privacy"],
            _obstacle(report),
        )
        for report in reports
    ]
    headings = ("capture", "program", "verdict", "episodes", "eligible", "privacy", "what to do")
    shown = len(headings) if any(row[-1] for row in rows) else -1
    out.table(headings[:shown], [row[:shown] for row in rows])
    if not reports:
        return
    counts = counts or Counter(report["disposition"] for report in reports)
    tally = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in Disposition if counts[verdict])
    out.say(f"\n{counted(counts.total(), 'capture')}: {tally}. `egodata show CAPTURE` gives the evidence.")
    for program, ready in Counter(
        report["program"] for report in reports if says_ready and not _obstacle(report)
    ).items():
        out.say(f"{ready:,} of those listed {'is' if ready == 1 else 'are'} ready for `{_BUILD.format(program)}`.")


def next_step(report: Mapping[str, Any]) -> str:
    """Return what keeps a capture out of a release, or else the command that builds one."""
    return _obstacle(report) or f"Ready for `{_BUILD.format(report['program'])}`."


def _obstacle(report: Mapping[str, Any]) -> str | None:
    return (
        report["reason"]
        or "; ".join(report["blockers"])
        or _dropped(report)
        or _AFTER_REVIEW.get(report["annotation"])
        or (_UNREDACTED if report["privacy"] == Status.UNVERIFIED else None)
    )


def _dropped(report: Mapping[str, Any]) -> str | None:
    if not (dropped := report["dropped"]):
        return None
    if not (report.get("episode_count") or report.get("episodes")):
        return f"{dropped[-1]['by']} dropped it: {dropped[-1]['why'].rstrip('.')}. `egodata restore` puts it back."
    return f"Dropped: {some_of(drop['episode'] for drop in dropped)}. Any others are ready."


def name_affected(affected: Affected, among: Collection[str], out: Output) -> dict[str, list[Report]]:
    """Warn of each release in which one of these captures has lost a right, and return those releases by capture."""
    by_capture: dict[str, list[Report]] = {}
    for name, (release, lost) in affected.items():
        episodes = [
            episode
            for episode in release.record.result.plan.episodes
            if episode.capture in lost and episode.capture in among
        ]
        if episodes:
            consequence = "is recalled, and not rewritten" if release.approval else "can no longer be approved"
            out.warn(
                f"{name} holds {', '.join(episode.id for episode in episodes)}, and {consequence}. Build a new version."
            )
            if release.copies:
                out.warn(f"Tell those who have it. It was published to {some_of(copy.to for copy in release.copies)}.")
        for capture in dict.fromkeys(episode.capture for episode in episodes):
            episode_ids = [episode.id for episode in episodes if episode.capture == capture]
            by_capture.setdefault(capture, []).append(
                {"release": str(name), "state": release.state_if_rights_lost, "episodes": episode_ids}
            )
    return by_capture
