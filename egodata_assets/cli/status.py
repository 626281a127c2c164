"""`status` and `release list`. They only read, and start without Dagster."""

from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from typing import Any

import polars as pl

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import listing
from egodata_assets.cli.output import Output
from egodata_assets.cli.reports import WAITS, Report, not_yet_judged, print_captures
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.privacy import Status
from egodata_assets.core.records.release_decisions import Delivery
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.pipeline import selection, staleness
from egodata_assets.pipeline.installed import user_programs
from egodata_assets.release import latest, recall, versions

_ROWS_SHOWN = 50
REPORTED_COLUMNS = (
    "id",
    "program",
    "disposition",
    "eligible",
    "blockers",
    "reason",
    "privacy",
    "privacy_reason",
    "annotation",
    "dropped",
)
_STATES = ("recorded", "uploaded", "technically_valid", "annotation_approved", "privacy_eligible", "release_approved")


def status(arguments: Namespace, out: Output) -> int:
    """Print the lake's captures, its inbox and its releases."""
    with open_lake() as lake:
        programs = user_programs()
        backlog = staleness.backlog(
            lake, programs, columns=(*REPORTED_COLUMNS, "episodes", "recorded", "uploaded", "judged_at")
        )
        for fault in backlog.program_faults:
            out.warn(fault)
        if lake.store.list(ledger.ERASURES):
            out.warn("An erasure was stopped half way. Run `egodata erase` again to finish it.")
        affected = recall.affected(lake, programs)
        lapsed = staleness.current_rights_blockers(lake, programs, backlog.table)
        waiting = selection.keys_of_pending(lake)
        for capture in backlog.table.filter(pl.col("id").is_in(list(waiting)))["id"]:
            del waiting[capture]
        rows = backlog.table if out.as_json else _most_pressing(backlog, lapsed)
        reports = _reports(rows, waiting, backlog.stale, lapsed, approved_captures(lake, affected))
        if out.as_json:
            out.json(reports)
            return 0
        out.say(f"Lake: {lake.store.url()}" + ("" if reports else "\nIt has no captures. Try `egodata ingest VIDEO`."))
        counts = Counter(dict(backlog.table["disposition"].value_counts().iter_rows()))
        counts[Disposition.UNVERIFIED] += len(waiting)
        print_captures(shown := reports[:_ROWS_SHOWN], out, counts)
        if counts.total() > len(shown):
            out.say(
                f"{len(backlog.stale):,} wait for a run. Above are the {len(shown)} newest, with those that need "
                "something taken first. `egodata status --json` lists all, and `egodata query` picks among them."
            )
        _print_states(shown, out)
        if not listing.is_known_empty(lake):
            _print_inbox(lake, out)
        _print_releases(_releases(lake, affected), out)
    return 0


def _print_states(reports: Sequence[Report], out: Output) -> None:
    """Captures whose states are all the same share a row."""
    words, captures = {True: "yes", False: "no", None: "unverified"}, dict[tuple[str, ...], list[str]]()
    for report in reports:
        captures.setdefault(tuple(words[value] for value in report["states"].values()), []).append(report["id"])
    rows = ((*states, ", ".join(ids)) for states, ids in captures.items())
    out.table((*(name.replace("_", " ") for name in _STATES), "captures"), rows, "States")


def _most_pressing(backlog: staleness.Backlog, lapsed: Collection[str]) -> pl.DataFrame:
    needs_something = pl.any_horizontal(
        pl.col("reason").is_not_null(),
        ~pl.col("eligible"),
        pl.col("annotation") == Verdict.NEEDS_REVIEW,
        pl.col("id").is_in([*backlog.stale, *lapsed]),
    )
    return backlog.table.top_k(_ROWS_SHOWN, by=[needs_something, "judged_at", "id"]).sort("id")


def _reports(
    rows: pl.DataFrame,
    unjudged: Mapping[str, Mapping[str, str]],
    stale: Mapping[str, str],
    lapsed: Mapping[str, Sequence[str]],
    approved: Collection[str],
) -> list[Report]:
    judged = {row["id"]: row for row in rows.iter_rows(named=True)}
    reports: dict[str, Report] = {
        capture: {name: row[name] for name in REPORTED_COLUMNS} | {"episode_count": row["episodes"], "stale": False}
        for capture, row in judged.items()
    }
    reports |= {
        capture: not_yet_judged(capture, keys["program"]) | {"episode_count": 0} for capture, keys in unjudged.items()
    }
    for capture, report in reports.items():
        report["dropped"] = [
            {"episode": drop["id"], "task": drop["task"], "by": drop["by"], "why": drop["why"]}
            for drop in report["dropped"]
        ]
        if capture in stale:
            report.update(stale=True, reason=WAITS.format(stale[capture]))
        if capture in lapsed:
            report.update(eligible=False, blockers=list(lapsed[capture]))
        report["states"] = capture_states(report, judged.get(capture), capture in approved)
    return list(reports.values())


def _print_inbox(lake: Lake, out: Output) -> None:
    from egodata_assets.capture.ingest import inbox
    from egodata_assets.labels import inbox as label_inbox

    scan = inbox.scan_inbox(lake)
    label_files, faults = label_inbox.survey(lake, scan)
    uploads = dict.fromkeys(
        [*map(inbox.name_of, scan.ready), *(file.name for file in label_files)],
        "`egodata run` or the sensor takes it next",
    )
    rows = list((uploads | scan.waiting | faults).items())
    out.table(("upload", "why it waits"), rows[-_ROWS_SHOWN:], "Inbox")
    if len(rows) > _ROWS_SHOWN:
        out.say(f"And {len(rows) - _ROWS_SHOWN:,} more. `egodata run` takes those that are ready, and names the rest.")


def approved_captures(lake: Lake, affected: recall.Affected) -> set[str]:
    """Return the captures in versions that are approved and have not lost a right."""
    sound = versions.summaries(lake, (name for name in versions.names(lake) if name not in affected))
    return {capture for _, version in sound if version.state == "approved" for capture in version.captures}


def capture_states(report: Report, row: Mapping[str, Any] | None, is_released: bool) -> dict[str, bool | None]:
    """Return a capture's six states, of which none implies another. One that has not been checked is None."""
    if row is None:
        return dict.fromkeys(_STATES) | {"release_approved": is_released}
    disposition, privacy = Disposition(row["disposition"]), row["privacy"]
    values = (
        row["recorded"],
        row["uploaded"],
        None if disposition is Disposition.UNVERIFIED else not disposition.holds,
        None if row["annotation"] == Verdict.UNVERIFIED or report["stale"] else row["annotation"] == Verdict.APPROVED,
        None if privacy == Status.UNVERIFIED and report["eligible"] else report["eligible"],
        is_released,
    )
    return dict(zip(_STATES, values, strict=True))


def releases(arguments: Namespace, out: Output) -> int:
    """Print every version of every release."""
    with open_lake() as lake:
        reports = _releases(lake, recall.affected(lake, user_programs()))
    if out.as_json:
        out.json(reports)
    elif reports:
        _print_releases(reports, out)
    else:
        out.say("There is no release. Try `egodata release build PROGRAM VERSION`.")
    return 0


def _releases(lake: Lake, affected: recall.Affected) -> list[Report]:
    """A version whose right has just expired is shown as recalled, though no run has recorded that yet."""
    reports = list[Report]()
    current_version = cache(partial(latest.current_version, lake))
    for name, version in versions.summaries(lake, versions.names(lake)):
        state, recalled = (
            version.state,
            [episode for recalled_by in version.recalls for episode in recalled_by.episodes],
        )
        if name in affected:
            release, lost = affected[name]
            state = release.state_if_rights_lost
            recalled += [episode.id for episode in release.record.result.plan.episodes if episode.capture in lost]
        about: Report = {"state": state, "episodes": version.episodes, "path": version.path}
        about["latest"] = current_version(name.program) == name.version
        about["published"] = [copy.to for copy in version.copies]
        reports.append({"release": str(name), **about, "affected_episodes": list(dict.fromkeys(recalled))})
    for name, erasure in versions.erased(lake).items():
        about = {"state": "erased", "episodes": len(erasure.episodes) + len(erasure.other_episodes), "path": None}
        copies = dict.fromkeys(delivery.to for delivery in lake.history(name.deliveries, Delivery))
        about |= {"latest": current_version(name.program) == name.version, "published": list(copies)}
        reports.append({"release": str(name), **about, "affected_episodes": list(erasure.episodes)})
    return reports


def _print_releases(reports: list[Report], out: Output) -> None:
    rows = (
        (
            report["release"] + " (latest)" * report["latest"],
            report["state"],
            report["episodes"],
            len(report["affected_episodes"]) or None,
            report["path"],
        )
        for report in reports
    )
    out.table(("release", "state", "episodes", "affected", "path"), rows, "Releases")
