"""`status`, `show` and `release list`. They only read, and start without Dagster."""

from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import custody, inbox
from egodata_assets.capture.ingest.overlay import AmendmentStatus
from egodata_assets.cli.output import Output
from egodata_assets.cli.reports import WAITS, Report, capture_report, not_yet_judged, print_captures, print_unread
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.custody import Amendment, Revision
from egodata_assets.core.records.labels import LabelBatch
from egodata_assets.core.records.privacy import PrivacyDecision, Status
from egodata_assets.core.records.release import Delivery
from egodata_assets.core.records.reviews import Review, Verdict
from egodata_assets.core.records.rights import RightsDecision
from egodata_assets.core.records.state import CaptureState
from egodata_assets.labels import inbox as label_inbox
from egodata_assets.pipeline import cross_program, staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import latest, recall, versions

_LABELS_SHOWN, _ROWS_SHOWN = 40, 50
_STILL_THERE = (AmendmentStatus.IN_FORCE, AmendmentStatus.UNCLEAR)
_REPORTED = (
    "id",
    "program",
    "disposition",
    "eligible",
    "blockers",
    "reason",
    "privacy",
    "privacy_reason",
    "annotation",
)
_STATES = ("recorded", "uploaded", "technically_valid", "annotation_approved", "privacy_eligible", "release_approved")


def status(arguments: Namespace, out: Output) -> int:
    with open_lake() as lake:
        programs = user_programs()
        backlog = staleness.backlog(
            lake, programs, columns=(*_REPORTED, "episodes", "recorded", "uploaded", "judged_at")
        )
        for fault in backlog.program_faults:
            out.warn(fault)
        if lake.store.list(ledger.ERASURES):
            out.warn("An erasure was stopped half way. Run `egodata erase` again to finish it.")
        affected = recall.affected(lake, programs)
        lapsed = staleness.without_rights_now(lake, programs, backlog.table)
        waiting = staleness.keys_of_pending(lake)
        for capture in backlog.table.filter(pl.col("id").is_in(list(waiting)))["id"]:
            del waiting[capture]
        rows = backlog.table if out.as_json else _most_pressing(backlog, lapsed)
        reports = _reports(rows, waiting, backlog.stale, lapsed, _approved(lake, affected))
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
        states = (
            (r["id"], *({True: "yes", False: "no", None: "unverified"}[v] for v in r["states"].values())) for r in shown
        )
        out.table(("capture", *(name.replace("_", " ") for name in _STATES)), states, "States")
        _print_inbox(lake, out)
        _print_releases(_releases(lake, affected), out)
    return 0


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
        capture: {name: row[name] for name in _REPORTED} | {"episode_count": row["episodes"], "stale": False}
        for capture, row in judged.items()
    }
    reports |= {each: not_yet_judged(each, keys["program"]) | {"episode_count": 0} for each, keys in unjudged.items()}
    for capture, report in reports.items():
        if capture in stale:
            report.update(stale=True, reason=WAITS.format(stale[capture]))
        if capture in lapsed:
            report.update(eligible=False, blockers=list(lapsed[capture]))
        report["states"] = _states(report, judged.get(capture), capture in approved)
    return list(reports.values())


def _print_inbox(lake: Lake, out: Output) -> None:
    found = inbox.survey(lake)
    dropped, faults = label_inbox.survey(lake, found)
    uploads = dict.fromkeys(
        [*map(inbox.name_of, found.ready), *(each.name for each in dropped)],
        "`egodata run` or the sensor takes it next",
    )
    rows = list((uploads | found.waiting | faults).items())
    out.table(("upload", "why it waits"), rows[-_ROWS_SHOWN:], "Inbox")
    if len(rows) > _ROWS_SHOWN:
        out.say(f"And {len(rows) - _ROWS_SHOWN:,} more. `egodata run` takes those that are ready, and names the rest.")


def _approved(lake: Lake, affected: recall.Affected) -> set[str]:
    """The captures in a version that is approved, and has not lost a right."""
    sound = (versions.glance(lake, name) for name in versions.names(lake) if name not in affected)
    return {capture for each in sound if each.state == "approved" for capture in each.captures}


def _states(report: Report, row: Mapping[str, Any] | None, is_released: bool) -> dict[str, bool | None]:
    """None implies another. What has not been looked at is None."""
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
    """One whose right has just expired is recalled here, though no run has recorded that yet."""
    reports = list[Report]()
    for name in versions.names(lake):
        version = versions.glance(lake, name)
        state, recalled = version.state, [e for each in version.recalls for e in each.episodes]
        if name in affected:
            release, lost = affected[name]
            state = release.state_without_a_right
            recalled += [e.id for e in release.record.result.plan.episodes if e.capture in lost]
        about: Report = {"state": state, "episodes": version.episodes, "path": version.path}
        about["latest"] = latest.pointed_at(lake, name.program) == name.version
        about["published"] = [each.to for each in version.copies]
        reports.append({"release": str(name), **about, "affected_episodes": list(dict.fromkeys(recalled))})
    for name, gone in versions.erased(lake).items():
        about = {"state": "erased", "episodes": len(gone.episodes) + len(gone.other_episodes), "path": None}
        copies = dict.fromkeys(each.to for each in lake.history(name.deliveries, Delivery))
        about |= {"latest": latest.pointed_at(lake, name.program) == name.version, "published": list(copies)}
        reports.append({"release": str(name), **about, "affected_episodes": list(gone.episodes)})
    return reports


def _print_releases(reports: list[Report], out: Output) -> None:
    rows = (
        (
            r["release"] + " (latest)" * r["latest"],
            r["state"],
            r["episodes"],
            len(r["affected_episodes"]) or None,
            r["path"],
        )
        for r in reports
    )
    out.table(("release", "state", "episodes", "affected", "path"), rows, "Releases")


def show(arguments: Namespace, out: Output) -> int:
    with open_lake() as lake:
        capture = staleness.resolve(lake, arguments.capture)
        states = lake.history(ledger.states(capture), CaptureState)
        if states:
            backlog = staleness.backlog(lake, user_programs(), columns=staleness.STALENESS)
            why_stale = backlog.stale.get(capture)
            state = cross_program.verdict(lake, user_programs(), capture, arguments.program).state
            report = capture_report(lake, state) | {"stale": why_stale is not None}
            report["records"] = {name: lake.store.url(key) for name, key in state.records.items()}
            if why_stale:
                own = backlog.table.filter(pl.col("id") == capture)
                if blockers := staleness.without_rights_now(lake, user_programs(), own).get(capture):
                    report |= {"eligible": False, "blockers": list(blockers)}
                out.warn(f"This verdict is out of date. {WAITS.format(why_stale)}")
        else:
            report = not_yet_judged(capture, staleness.plain_keys_by_capture(lake).get(capture, {}).get("program"))
        rows = catalog.read(lake, (*_REPORTED, "recorded", "uploaded"))
        row = next(rows.filter(pl.col("id") == capture).iter_rows(named=True), None)
        report["states"] = _states(report, row, capture in _approved(lake, recall.affected(lake, user_programs())))
        report["history"] = _history(lake, capture, states)
    if out.as_json:
        out.json(report)
    else:
        _print(report, out)
    return 0


def _history(lake: Lake, capture: str, states: list[CaptureState]) -> list[dict[str, Any]]:
    events = [
        {
            "event": "upload",
            "revision": number,
            "what": revision.source,
            **revision.model_dump(mode="json", include={"at", "by", "files"}),
        }
        for number, revision in enumerate(lake.history(ledger.revisions(capture), Revision), start=1)
    ]
    events += _amendments(lake, capture)
    logs = {"capture": ledger.capture_rights(capture)}
    logs |= {
        scope: log_of(name)
        for scope, log_of in ledger.RIGHTS_OF.items()
        if states and (name := getattr(states[-1].manifest, scope))
    }
    for scope, log in logs.items():
        for decision in lake.history(log, RightsDecision):
            what = f"{decision.action} {', '.join(decision.rights)} for the {scope}"
            what += f", under {decision.reference}" if decision.reference else ""
            what += f", until {decision.expires:%Y-%m-%d %H:%M} UTC" if decision.expires else ""
            events.append({"event": "rights", "what": what, **decision.model_dump(mode="json")})
    for each in lake.history(ledger.privacy_decisions(capture), PrivacyDecision):
        what = " ".join(
            str(word) for word in (each.action, each.kind, each.stream, each.interval, each.population) if word
        )
        events.append({"event": "privacy", "what": what, **each.model_dump(mode="json")})
    for batch in (each for each in lake.history(ledger.labels(capture), LabelBatch) if each.labels or each.retracts):
        what = f"{len(batch.labels)} added, {len(batch.retracts)} retracted" + (
            f", from {batch.source.name}" if batch.source else ""
        )
        events.append({"event": "labels", "what": what, **batch.model_dump(mode="json", include={"by", "why", "at"})})
    for review in lake.history(ledger.reviews(capture), Review):
        what = f"{review.target}: {review.check} is {review.value}: {review.disposition}"
        events.append({"event": "review", "what": what, **review.model_dump(mode="json")})
    events += [
        {
            "event": "verdict",
            "what": str(state.disposition),
            "why": state.reason,
            **state.model_dump(mode="json", include={"at", "revision", "disposition"}),
        }
        for state in states
    ]
    return sorted(events, key=lambda event: event["at"])


def _amendments(lake: Lake, capture: str) -> Iterator[dict[str, Any]]:
    """Each with what has become of its values. One about an episode also has the key that names that episode."""
    changes = custody.load(lake, capture).changes
    for number, amendment in enumerate(lake.history(ledger.amendments(capture), Amendment), start=1):
        own = [change for change in changes if change.amendment == number]
        said = [
            f"{change.key}={'' if change.value is None else change.value} ({change.fate}"
            + (f", as {change.key_now})" if change.key_now != change.key and change.fate in _STILL_THERE else ")")
            for change in own
        ]
        said += [f"{right}: {'yes' if allowed else 'no'}" for right, allowed in amendment.rights.items()]
        said += [f"not understood: {message}" for message in dict.fromkeys(d.message for d in amendment.doubts)]
        said += ["settles what a sheet left unclear"] * bool(amendment.settles)
        fates = {change.key: {"fate": str(change.fate), "key_now": change.key_now} for change in own}
        yield {"event": "amendment", "what": ", ".join(said), **amendment.model_dump(mode="json"), "fates": fates}


def _print(report: Report, out: Output) -> None:
    out.say(f"{report['id']}: {report['disposition']} (program {report['program']})", "bold")
    for line in filter(None, dict.fromkeys([report["reason"], *report["blockers"], report["privacy_reason"]])):
        out.say(line)
    stated = {
        key: value for key, value in report.get("manifest", {}).items() if isinstance(value, str | int) and key != "id"
    }
    found = {f"{key} (from the file)": value for key, value in report.get("device", {}).items()}
    stated |= {"rights": ", ".join(report.get("rights", [])) or "none", "privacy": report["privacy"]}
    out.table(("key", "value"), (stated | {"id in exports": report.get("public_id")} | found).items())
    rows = (
        (
            c["name"],
            c["disposition"],
            _short(c["observed"]),
            _short(c["threshold"]),
            f"{c['message']} {c['advice'] or ''}",
        )
        for c in report["checks"]
    )
    out.table(("check", "verdict", "observed", "threshold", "finding"), rows, "Checks")
    streams = ((s["name"], s["kind"], s["samples"], s["rate_hz"], s["origin"], s["clock"]) for s in report["streams"])
    out.table(("stream", "kind", "samples", "Hz", "origin", "clock"), streams, "Streams")
    print_unread(report, out)
    clocks = (
        (
            c["stream"],
            "unknown" if c["offset_s"] is None else f"{c['offset_s']:+.4f}",
            None if c["drift_ppm"] is None else f"{c['drift_ppm']:+.1f}",
            None if c["residual_p95_s"] is None else f"{c['residual_p95_s'] * 1000:.1f}",
            c["method"] + (f"; compared with {c['reference']}" if c["reference"] else ""),
        )
        for c in report["clocks"]
    )
    out.table(("stream", "offset s", "drift ppm", "residual p95 ms", "how"), clocks, "Clocks")
    episodes = (
        (e["id"], f"{e['start_s']:.3f}", f"{e['end_s']:.3f}", e["frames"], e["outcome"], e["review"], e["task"])
        for e in report["episodes"]
    )
    out.table(("episode", "start s", "end s", "frames", "outcome", "review", "task"), episodes, "Episodes")
    labels = (
        (
            e["id"],
            e["layer"],
            e["kind"],
            f"{e['start_s']:.3f}",
            f"{e['end_s']:.3f}",
            e["status"],
            e["text"] or e["outcome"],
        )
        for e in report["labels"][:_LABELS_SHOWN]
    )
    out.table(("label", "layer", "kind", "start s", "end s", "status", "text"), labels, "Labels")
    if more := report["labels"][_LABELS_SHOWN:]:
        out.say(f"And {len(more):,} more: see `egodata labels list {report['id']}`.")
    history = (
        (e["at"][:19].replace("T", " "), e["event"], e["what"], e.get("by"), e.get("why")) for e in report["history"]
    )
    out.table(("when (UTC)", "event", "what", "by", "why"), history, "History")


def _short(value: object) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
    return text if len(text) <= 24 else f"{text[:23]}…"
