"""`show`: one capture's verdict and what needs attention, or all its evidence. It starts without Dagster."""

from argparse import Namespace
from operator import itemgetter

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.cli.output import Output
from egodata_assets.cli.reports import (
    WAITS,
    Report,
    capture_report,
    next_step,
    not_yet_judged,
    print_unread,
)
from egodata_assets.cli.score import print_measures, print_scores
from egodata_assets.cli.status import REPORTED_COLUMNS, approved_captures, capture_states
from egodata_assets.core.errors import counted
from egodata_assets.core.lake import open_lake
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.state import CaptureState
from egodata_assets.curation import score_table
from egodata_assets.operations.history import history_of
from egodata_assets.operations.scores import scores_of
from egodata_assets.pipeline import cross_program, derivatives, selection, staleness
from egodata_assets.pipeline.installed import user_programs
from egodata_assets.release import recall

_LABELS_SHOWN, _EPISODES_SHOWN = 40, 10
_COLUMNS = tuple(
    dict.fromkeys(
        [*REPORTED_COLUMNS, "recorded", "uploaded", *staleness.STALENESS_COLUMNS, *score_table.CATALOG_COLUMNS]
    )
)


def show(arguments: Namespace, out: Output) -> int:
    """Print a capture's verdict and what needs attention, or with `--all` or `--json` all its evidence."""
    with open_lake() as lake:
        capture = selection.resolve(lake, arguments.capture, takes_short_names=True)
        states = lake.history(ledger.states(capture), CaptureState)
        waiting = lake.markers("pending")  # before the catalog, since a run removes these markers last
        rows, programs = catalog.read(lake, _COLUMNS), user_programs()
        if states:
            lineage = {capture, *derivatives.sources_of(rows, [capture])}
            backlog = staleness.backlog_in(lake, programs, rows.filter(pl.col("id").is_in(lineage)), waiting)
            why_stale = backlog.stale.get(capture)
            state = cross_program.verdict(lake, programs, capture, arguments.program).state
            report = capture_report(lake, state) | {"stale": why_stale is not None}
            report["records"] = {name: lake.store.url(key) for name, key in state.records.items()}
            if why_stale:
                own_row = backlog.table.filter(pl.col("id") == capture)
                if blockers := staleness.current_rights_blockers(lake, programs, own_row).get(capture):
                    report |= {"eligible": False, "blockers": list(blockers)}
                out.warn(f"This verdict is out of date. {WAITS.format(why_stale)}")
        else:
            report = not_yet_judged(capture, selection.plain_keys_by_capture(lake).get(capture, {}).get("program"))
        row = next(rows.filter(pl.col("id") == capture).iter_rows(named=True), None)
        report["states"] = capture_states(
            report, row, capture in approved_captures(lake, recall.affected(lake, programs))
        )
        report["history"] = history_of(lake, capture, states)
        scores = scores_of(lake, capture, rows) if report["episodes"] else score_table.worst_first()
        report["scores"] = None if scores is None else score_table.entries(scores)
    if out.as_json:
        out.json(report)
    elif arguments.all:
        _print_all(report, out)
    else:
        _print_summary(report, out)
    return 0


def _print_verdict(report: Report, out: Output) -> None:
    out.say(f"{report['id']}: {report['disposition']} (program {report['program']})", "bold")
    causes = [cause for cause in (report["reason"], *report["blockers"]) if cause]
    for line in filter(None, dict.fromkeys([*(causes or [next_step(report)]), report["privacy_reason"]])):
        out.say(line)


def _print_summary(report: Report, out: Output) -> None:
    _print_verdict(report, out)
    checks = sorted(report["checks"], key=lambda check: -Disposition(check["disposition"]).severity)
    open_checks = [check for check in checks if check["disposition"] != Disposition.ACCEPT]
    unverified = [c for c in open_checks if c["disposition"] == Disposition.UNVERIFIED and not c["required"]]
    attention = (
        (check["name"], check["disposition"], _finding(check, already_said=report["reason"] or ""))
        for check in open_checks
        if check not in unverified
    )
    out.table(("check", "verdict", "finding"), attention, "Needs attention")
    out.table(("check", "why"), ((check["name"], check["message"]) for check in unverified), "Not verified")
    print_unread(report, out, with_descriptions=False)
    _print_episodes(report["episodes"][:_EPISODES_SHOWN], out)
    if hidden := report["episodes"][_EPISODES_SHOWN:]:
        out.say(f"And {len(hidden):,} more.")
    print_scores(report["scores"], out, most=_EPISODES_SHOWN)
    _print_dropped(report["dropped"], out)
    passed = f"{counted(len(checks) - len(open_checks), 'check')} passed. " if checks else ""
    out.say(f"\n{passed}Add --all for every check, and for rights, streams, clocks, labels and history.")


def _finding(check: Report, already_said: str = "") -> str:
    advice = check["advice"] or ""
    return f"{check['message']} {'' if advice in already_said else advice}".strip()


def _figures(check: Report) -> str:
    figures = [f"{key} {text}" for key in ("observed", "threshold") if (text := _short(check[key]))]
    return f" ({', '.join(figures)})" if figures else ""


def _print_all(report: Report, out: Output) -> None:
    _print_verdict(report, out)
    manifest = report.get("manifest", {})
    facts: Report = {key: value for key, value in manifest.items() if isinstance(value, str | int) and key != "id"}
    facts |= {"rights": ", ".join(report.get("rights", [])) or "none", "privacy": report["privacy"]}
    facts |= {"id in exports": report.get("public_id")}
    facts |= {f"{key} (from the file)": value for key, value in report.get("device", {}).items()}
    out.table(("key", "value"), facts.items())
    checks = ((check["name"], check["disposition"], _finding(check) + _figures(check)) for check in report["checks"])
    out.table(("check", "verdict", "finding"), checks, "Checks")
    streams = map(itemgetter("name", "kind", "samples", "rate_hz", "origin", "clock"), report["streams"])
    out.table(("stream", "kind", "samples", "Hz", "origin", "clock"), streams, "Streams")
    print_unread(report, out)
    _print_clocks(report["clocks"], out)
    _print_episodes(report["episodes"], out)
    print_scores(report["scores"], out)
    print_measures(report["scores"] or (), out)
    _print_dropped(report["dropped"], out)
    _print_labels(report["labels"][:_LABELS_SHOWN], out)
    if hidden := report["labels"][_LABELS_SHOWN:]:
        out.say(f"And {len(hidden):,} more: see `egodata labels list {report['id']}`.")
    history = (
        (
            event["at"][:19].replace("T", " "),
            event["event"],
            event.get("by"),
            ". Why: ".join(filter(None, [event["what"], event.get("why")])),
        )
        for event in report["history"]
    )
    out.table(("when (UTC)", "event", "by", "what, and why"), history, "History")


def _print_clocks(clocks: list[Report], out: Output) -> None:
    rows = (
        (
            clock["stream"],
            "unknown" if clock["offset_s"] is None else f"{clock['offset_s']:+.4f}",
            None if clock["drift_ppm"] is None else f"{clock['drift_ppm']:+.1f}",
            None if clock["residual_p95_s"] is None else f"{clock['residual_p95_s'] * 1000:.1f}",
            clock["method"] + (f"; compared with {clock['reference']}" if clock["reference"] else ""),
        )
        for clock in clocks
    )
    out.table(("stream", "offset s", "drift ppm", "residual p95 ms", "how"), rows, "Clocks")


def _print_episodes(episodes: list[Report], out: Output) -> None:
    rows = (
        (episode["id"], *_bounds(episode), episode["frames"], episode["outcome"], episode["review"], episode["task"])
        for episode in episodes
    )
    out.table(("episode", "start s", "end s", "frames", "outcome", "review", "task"), rows, "Episodes")
    for episode in (episode for episode in episodes if episode["trimmed_from"]):
        out.say(f"{episode['id']} is trimmed. It was {' s to '.join(_bounds(episode['trimmed_from']))} s.")


def _print_dropped(dropped: list[Report], out: Output) -> None:
    out.table(("episode", "by", "why"), map(itemgetter("episode", "by", "why"), dropped), "Dropped")


def _print_labels(labels: list[Report], out: Output) -> None:
    rows = (
        (
            label["id"],
            label["layer"],
            label["kind"],
            *_bounds(label),
            label["status"],
            label["text"] or label["outcome"],
        )
        for label in labels
    )
    out.table(("label", "layer", "kind", "start s", "end s", "status", "text"), rows, "Labels")


def _bounds(row: Report) -> tuple[str, str]:
    return f"{row['start_s']:.3f}", f"{row['end_s']:.3f}"


def _short(value: object) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
    return text if len(text) <= 24 else f"{text[:23]}…"
