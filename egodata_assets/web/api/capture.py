"""Answers the episode screen's side panel: a capture's verdict, episodes, checks, manifest and history."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import polars as pl

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.history import LabelHistory
from egodata_assets.capture.episodes.edits import Edits
from egodata_assets.capture.ingest import custody
from egodata_assets.capture.ingest.overlay import AmendmentStatus
from egodata_assets.core.errors import BadDataError, UsageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.labels import Label
from egodata_assets.core.records.manifest import PLAIN_KEYS, STRUCTURED_KEYS, manifest_key, suggest_key
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import DROPPED, CaptureState, Episode
from egodata_assets.core.records.time import Interval, to_s
from egodata_assets.curation.score_table import UNSCORED
from egodata_assets.curation.scoring.measures import MEASURES
from egodata_assets.operations import amend
from egodata_assets.operations.history import history_of, release_events, request_events
from egodata_assets.operations.holdings import releases_with
from egodata_assets.operations.processing import Runner, pending_among, process_later
from egodata_assets.pipeline import handoff, selection
from egodata_assets.pipeline.run import user_programs
from egodata_assets.web.api.history_words import in_words
from egodata_assets.web.api.media import cleared, settled_backlog
from egodata_assets.web.api.selection import index_of
from egodata_assets.web.jobs import Job, Outcome
from egodata_assets.web.routing import Router
from egodata_assets.web.site import Call

router = Router()

_OF_A_CHECK = {"name", "family", "disposition", "observed", "threshold", "message", "advice", "stream", "decided_by"}


class Named(Record):
    """A capture."""

    capture: str


class Correction(Named):
    """New values for a manifest, as text. An empty one removes its key."""

    values: dict[str, str]
    shown: dict[str, str] = {}  # what those keys held when the person began to change them
    why: str = ""


@router.get("/capture")
def capture(call: Call, asked: Named) -> dict[str, Any]:
    """Return a capture's verdict with its evidence. One that has not been judged has only its id."""
    name = selection.resolve(call.lake, asked.capture)
    why_stale = settled_backlog(call, name).stale.get(name)
    number, state = ledger.current_state(call.lake, name)
    answer = {"id": name, "state": number, "stale": why_stale, "verdict": None}
    if not state:
        return answer
    program = _program(state.program)
    drops = [drop for drop in Edits.of(call.lake, name, state.footage).standing_drops.values() if not drop.bounds]
    checks = sorted(state.checks, key=lambda check: (not check.holds, -check.disposition.severity))
    verdict = state.model_dump(mode="json", include={"program", "disposition", "at", "streams", "unread", "unexported"})
    return answer | {
        "verdict": verdict
        | {
            "reason": state.reason,
            "blockers": state.blockers,
            "drop": drops[-1].model_dump(mode="json", include={"by", "why", "at"}) if drops else None,
            "privacy": state.privacy.status,
            "length_s": state.duration_ns and to_s(state.duration_ns),
            "device": state.device,
            "episodes": _episodes(state),
            "checks": [
                check.model_dump(mode="json", include=_OF_A_CHECK)
                | {"holds": check.holds, "start_s": to_s(check.stretches[0].start_ns) if check.stretches else None}
                for check in checks
            ],
            "clocks": [
                clock.model_dump(include={"stream", "offset_s", "drift_ppm", "method"}) for clock in state.clocks
            ],
            "rights": state.eligibility.model_dump(mode="json", include={"grants", "lapsed", "withdrawn"})
            | {"needed": program.rights_for() if program else ()},
        }
    }


@router.get("/capture/standing")
def standing(call: Call, asked: Named) -> dict[str, Any]:
    """Return what depends on the rest of the lake: its episodes' scores, and the versions that have it."""
    name = selection.resolve(call.lake, asked.capture)
    scores, backlog = index_of(call).scores, call.backlog()
    programs = set(backlog.table.filter(pl.col("id") == name)["program"])
    return {
        "scores": {
            row["episode"]: {key: row[key] for key in ("score", "peers", "reasons", "measures")}
            | {"unscored": UNSCORED.get(row["unscored"])}
            for row in scores.table.filter(pl.col("id") == name).iter_rows(named=True)
        },
        "are_scores_outdated": not programs.isdisjoint([*scores.outdated, *scores.missing]),
        "measures": MEASURES,
        "releases": [{"name": str(n), "state": v.state} for n, v in releases_with(call.lake, [name]).items()],
    }


@router.get("/capture/history")
def history(call: Call, asked: Named) -> list[dict[str, Any]]:
    """Return who decided what about a capture, newest first."""
    name = selection.resolve(call.lake, asked.capture)
    states = call.lake.history(ledger.states(name), CaptureState)
    events = [*history_of(call.lake, name, states), *request_events(call.lake, name), *release_events(call.lake, name)]
    labels = _labels_to_name(call, name) if any(event.get("of") == "label" for event in events) else {}
    return in_words(events, states, labels)[::-1]


def _labels_to_name(call: Call, capture: str) -> Mapping[str, Label]:
    """Return every label that a capture has had, or none if it may not be seen or labelled now."""
    try:
        cleared(call, capture)
        handoff.open_to_labels(call.lake, user_programs(), call.backlog(), capture)
    except handoff.RefusedError:
        return {}
    return LabelHistory.of(call.lake, capture).every


@router.get("/capture/manifest")
def manifest(call: Call, asked: Named) -> dict[str, Any]:
    """Return the manifest as it stands, each value as the text that would set it."""
    upload = custody.load(call.lake, selection.resolve(call.lake, asked.capture))
    in_force = (change for change in upload.changes if change.fate is AmendmentStatus.IN_FORCE)
    return {
        "values": _as_text(upload),
        "corrected": [change.key_now for change in in_force if change.is_correction],
        "faults": [*upload.stated.faults, *(doubt.message for doubt in upload.doubts)],
        "known_keys": [key for key in (*PLAIN_KEYS, *STRUCTURED_KEYS) if key not in ("id", "rights", "extra")],
        "programs": sorted(user_programs().files()),
    }


@router.post("/capture/manifest/preview")
def preview(call: Call, asked: Correction) -> dict[str, Any]:
    """Return what a correction would do, or what is wrong with each of its values."""
    name = selection.resolve(call.lake, asked.capture)
    foreseen, keys = amend.foresee(call.lake, name, asked.values, call.user), set(map(manifest_key, asked.values))
    upload, releases = custody.load(call.lake, name), releases_with(call.lake, [name])
    program = _program(upload.manifest.program or upload.default_program)
    held_out = {part.strip() for key in (program.split.keys if program else ()) for part in key.split("+")}
    return asdict(foreseen) | {
        "nearest": {key: meant for key in asked.values if (meant := suggest_key(manifest_key(key.partition(".")[0])))},
        "split_keys": sorted(keys & held_out),
        "releases": [str(release) for release in releases],
        "recalls": [
            str(release)
            for release, version in releases.items()
            if version.state == "approved"
            and set(foreseen.lost_rights) & {*version.rights, *[Right.ANNOTATE] * version.has_labels}
        ],
    }


@router.post("/capture/manifest")
def correct(call: Call, asked: Correction) -> dict[str, Any]:
    """Correct the manifest, as `egodata amend` does."""
    name = selection.resolve(call.lake, asked.capture)
    if not asked.why.strip():
        raise UsageError("A correction records its reason. Write one first.")
    said = Job("", call.user)
    with call.site.writing:  # at once, since a correction can refuse consent
        present = _as_text(custody.load(call.lake, name))
        for key, text in asked.shown.items():
            if present.get(key, "") not in (text, asked.values.get(key)):
                raise UsageError(f"Somebody has changed `{key}` since it was shown. Look again. Nothing was changed.")
        amended = amend.amend_captures(
            call.lake, said, process_later, by=call.user, why=asked.why, values=asked.values, capture=name
        )

    def work(lake: Lake, runner: Runner, job: Job) -> Outcome:
        job.warnings, job.errors = said.warnings, said.errors
        runner.process(pending_among(lake, [name]))
        for release, (version, lost) in amended.affected.items():
            if name in lost:
                job.warn(f"{release} {'is recalled' if version.approval else 'can no longer be approved'}.")
        return Outcome("The manifest is corrected." if amended.changed else "Nothing changed: it has these values.")

    return call.start("Correct the manifest", work)


@router.post("/capture/judge")
def judge(call: Call, asked: Named) -> dict[str, Any]:
    """Process one capture that waits for a run."""
    name = selection.resolve(call.lake, asked.capture)

    def work(lake: Lake, runner: Runner, job: Job) -> Outcome:
        runner.process([name])
        return Outcome(f"{name} could not be judged." if name in runner.failed else f"{name} is up to date.")

    return call.start("Judge a capture", work)


def _program(name: str) -> Program | None:
    with suppress(BadDataError):  # a broken program must not keep its captures from being looked at
        return user_programs().find(name)
    return None


def _as_text(upload: custody.Custody) -> dict[str, str]:
    stated = upload.manifest.model_dump(mode="json", exclude_defaults=True, exclude={"id", "rights"})
    extra, episodes, plain = stated.pop("extra", {}), stated.pop("episodes", ()), upload.manifest.plain()
    values = {key: plain[key] if key in PLAIN_KEYS and key in plain else value for key, value in stated.items()}
    values |= {key if key in plain else f"extra.{key}": plain.get(key, value) for key, value in extra.items()}
    for position, listed in enumerate(episodes):
        prefix = f"episodes.{listed.pop('id', position)}."
        values |= {prefix + key: value for key, value in listed.items()}
    return {key: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for key, v in values.items()}


def _episodes(state: CaptureState) -> list[dict[str, Any]]:
    """Return every episode in the order of time, whatever became of it."""
    hands = {seen.episode: seen.either / seen.steps for seen in state.hands}

    def row(episode: Episode) -> dict[str, Any]:
        return episode.model_dump(mode="json", include={"id", "task", "outcome", "bounds_from", "steps"}) | {
            **_seconds(episode.bounds),
            "later_tasks": list(episode.later_tasks.values()),
            "review": episode.review.model_dump(include={"verdict", "reason"}),
            "trimmed_from": episode.trimmed_from and _seconds(episode.trimmed_from),
            "hands": hands.get(episode.id),
        }

    rows = [row(episode) | {"status": "kept"} for episode in state.episodes]
    rows += [
        row(drop.episode) | {"status": DROPPED, "drop": drop.model_dump(mode="json", include={"by", "why", "at"})}
        for drop in state.dropped
    ]
    known = {row["id"] for row in rows}
    rows += [
        {"id": item.episode, "status": "left_out", "why": item.reason, **_seconds(item.bounds)}
        for item in state.left_out
        if item.episode not in known and item.bounds
    ]
    return sorted(rows, key=lambda row: row["start_s"])


def _seconds(interval: Interval) -> dict[str, float]:
    return {"start_s": to_s(interval.start_ns), "end_s": to_s(interval.end_ns)}
