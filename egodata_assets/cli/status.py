"""`status` and `show`. They only read, and start without Dagster."""

from argparse import Namespace
from typing import Any

from egodata_assets.capture import ledger, upkeep
from egodata_assets.capture.ingest import inbox
from egodata_assets.capture.pipeline import user_programs
from egodata_assets.cli.output import Output
from egodata_assets.cli.reports import WAITS, Report, capture_report, not_yet_judged, print_captures
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.core.records.custody import Amendment, Revision
from egodata_assets.core.records.rights import RightsDecision
from egodata_assets.core.records.state import CaptureState
from egodata_assets.release import versions


def status(arguments: Namespace, out: Output) -> int:
    with open_lake() as lake:
        backlog = upkeep.backlog(lake, user_programs())
        for fault in backlog.program_faults:
            out.warn(fault)
        columns = ("id", "program", "disposition", "eligible", "blockers", "reason")
        reports = {
            row["id"]: {name: row[name] for name in columns} | {"episode_count": row["episodes"], "stale": False}
            for row in backlog.table.iter_rows(named=True)
        }
        for capture, keys in upkeep.keys_of_pending(lake).items():
            reports.setdefault(capture, not_yet_judged(capture, keys["program"]) | {"episode_count": 0})
        for capture, why in backlog.stale.items():
            reports.get(capture, {}).update(stale=True, reason=WAITS.format(why))
        if out.as_json:
            out.json(list(reports.values()))
            return 0
        out.say(f"Lake: {lake.store.url()}" + ("" if reports else "\nIt has no captures. Try `egodata ingest VIDEO`."))
        print_captures(list(reports.values()), out)
        found = inbox.survey(lake)
        uploads = [(inbox.name_of(arrival), "`egodata run` or the sensor takes it next") for arrival in found.ready]
        out.table(("upload", "why it waits"), [*uploads, *found.waiting.items()], "Inbox")
        releases = {name: versions.load(lake, name) for name in versions.names(lake)}
        rows = ((name, r.state, len(r.record.result.plan.episodes), r.path) for name, r in releases.items())
        out.table(("release", "state", "episodes", "path"), rows, "Releases")
    return 0


def show(arguments: Namespace, out: Output) -> int:
    with open_lake() as lake:
        capture = upkeep.resolve(lake, arguments.capture)
        states = lake.history(ledger.states(capture), CaptureState)
        if states:
            why_stale = upkeep.backlog(lake, user_programs()).stale.get(capture)
            report = capture_report(states[-1]) | {"stale": why_stale is not None}
            report["records"] = {name: lake.store.url(key) for name, key in states[-1].records.items()}
            if why_stale:
                out.warn(f"This verdict is out of date. {WAITS.format(why_stale)}")
        else:
            report = not_yet_judged(capture, upkeep.plain_keys_by_capture(lake).get(capture, {}).get("program"))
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
    for amendment in lake.history(ledger.amendments(capture), Amendment):
        changes = [f"{key}={'' if value is None else value}" for key, value in amendment.values.items()]
        changes += [f"{right}: {'yes' if allowed else 'no'}" for right, allowed in amendment.rights.items()]
        events.append({"event": "amendment", "what": ", ".join(changes), **amendment.model_dump(mode="json")})
    logs = {"capture": ledger.capture_rights(capture)}
    if states and states[-1].manifest.contributor:
        logs["contributor"] = ledger.contributor_rights(states[-1].manifest.contributor)
    for scope, log in logs.items():
        for decision in lake.history(log, RightsDecision):
            what = f"{decision.action} {', '.join(decision.rights)} for the {scope}"
            events.append({"event": "rights", "what": what, **decision.model_dump(mode="json")})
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


def _print(report: Report, out: Output) -> None:
    out.say(f"{report['id']}: {report['disposition']} (program {report['program']})", "bold")
    for line in filter(None, dict.fromkeys([report["reason"], *report["blockers"]])):
        out.say(line)
    stated = {
        key: value for key, value in report.get("manifest", {}).items() if isinstance(value, str | int) and key != "id"
    }
    found = {f"{key} (from the file)": value for key, value in report.get("device", {}).items()}
    out.table(("key", "value"), (stated | {"rights": ", ".join(report.get("rights", [])) or "none"} | found).items())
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
        (e["id"], f"{e['start_s']:.3f}", f"{e['end_s']:.3f}", e["frames"], e["outcome"], e["task"])
        for e in report["episodes"]
    )
    out.table(("episode", "start s", "end s", "frames", "outcome", "task"), episodes, "Episodes")
    history = (
        (e["at"][:19].replace("T", " "), e["event"], e["what"], e.get("by"), e.get("why")) for e in report["history"]
    )
    out.table(("when (UTC)", "event", "what", "by", "why"), history, "History")


def _short(value: object) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
    return text if len(text) <= 24 else f"{text[:23]}…"
