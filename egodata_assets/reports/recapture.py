"""What each contributor should record or upload again, in words for someone who has never seen a gate."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from egodata_assets.capture import ledger
from egodata_assets.core.errors import some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.manifest import person_key
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Interval
from egodata_assets.pipeline.run import all_gates

RETAKE = "retake_of"
_UPLOAD = "Upload it again from the device. If that copy is no better, record it again."
_COPY = "Upload the whole dataset again."
_NO_RETAKE = "It is so in the dataset, and is left out. Send a corrected dataset if you have one."
WORDS = {
    "recording": ("The file is empty, or is not a recording.", _UPLOAD),
    "expected_files": ("Some of its files never arrived.", "Upload the whole folder again."),
    "checksums": ("A file was damaged on its way to us.", "Upload the whole folder again."),
    "complete_decoding": ("The file is cut short or damaged.", _UPLOAD),
    "required_streams": ("A camera or a sensor recorded nothing.", "Check that all are on, and record it again."),
    "duration": ("It is too short or too long.", "Record it again, from just before the task to just after."),
    "size": ("The picture is too small, or the wrong way up.", "Check the camera's settings, and record it again."),
    "effective_rate": ("It was recorded at the wrong speed.", "Check the frame rate setting, and record it again."),
    "true_rate": ("The camera gave too few new pictures.", "Check its frame rate and the light, and record it again."),
    "frozen_picture": ("The picture freezes.", "Restart the camera, and record it again."),
    "covered_lens": ("The picture is dark or blank.", "Uncover the lens or add light, and record it again."),
    "exposure": ("The picture is washed out.", "Turn away from the bright light, and record it again."),
    "blur": ("The picture is blurred.", "Clean the lens, and record it again."),
    "missing_values": ("A sensor dropped out.", "Check its cable and battery, and record it again."),
    "stuck_channels": ("A sensor got stuck.", "Check its cable, restart it, and record it again."),
    "saturation": ("The movement was too strong for a sensor.", "Set it to a wider range, and record it again."),
    "longest_gap": ("Part of the recording is missing.", "Use a faster or emptier memory card, and record it again."),
    "action_on_every_tick": ("Some of the controls were not saved.", "Close other programs, and play it again."),
}
_OF_AN_UPLOAD = ("recording", "expected_files", "checksums", "complete_decoding")
_OF_A_REVIEW = {
    "task_fidelity": ("It does not show the task as it was asked for.", "Read the task again, and record it anew."),
    "critical_action_visible": ("The key moment is out of the picture.", "Look at your hands, and record it again."),
    "occlusion": ("Something blocks the view.", "Keep the view clear, and record it again."),
    "state_change": ("The result cannot be seen.", "Record it again, and look at the result before you stop."),
}

type Row = Mapping[str, Any]


class Retake(Record):
    contributor: str | None
    capture: str
    episode: str | None  # None for the whole take
    task: str | None
    what_happened: str
    what_to_do: str
    check: str


def recapture_list(lake: Lake, table: pl.DataFrame) -> list[Retake]:
    """Of the catalog's rows. Nobody who withdrew is asked, and a sound retake takes its entry off."""
    repeated = {gate.name for gate in all_gates() if gate.otherwise is Disposition.REPEAT} | WORDS.keys()
    sound = table.filter(pl.col("episodes") > 0)
    done = {json.loads(keys).get(RETAKE) for keys in sound["keys"]}
    done |= {e["retries"] for own in sound["episode_rows"].to_list() for e in own if e["review"] != Verdict.REJECTED}
    has_a_fault = (pl.col("holding").list.len() + pl.col("left_out").list.len() > 0) | (
        pl.col("annotation") == Verdict.REJECTED
    )
    rows = table.filter(has_a_fault, ~pl.col("withdrawn").list.contains(str(Right.RECORD)))
    found = [
        each
        for row in rows.iter_rows(named=True)
        if "duplicate" not in row["holding"] and done.isdisjoint([row["id"], row["public_id"]])
        for each in _retakes(lake, row, repeated)
        if each.episode is None or each.episode not in done
    ]
    return sorted(found, key=lambda e: (e.contributor is None, person_key(e.contributor or ""), e.capture))


def _retakes(lake: Lake, row: Row, repeated: set[str]) -> Iterator[Retake]:
    state = lake.require(lake.numbered(ledger.states(row["id"]), row["state"]), CaptureState)
    about = {"contributor": state.manifest.contributor, "capture": state.id, "task": state.manifest.task}

    def retake(check: str, words: tuple[str, str], when: list[Interval], **own: str | None) -> Retake:
        times = some_of((f"{_clock(each.start_ns)} to {_clock(each.end_ns, up=True)}" for each in when), 3)
        what = f"{words[0]} See {times}." if when else words[0]
        to_do = words[1] if not state.is_imported else _COPY if check in _OF_AN_UPLOAD else _NO_RETAKE
        return Retake(**{"episode": None} | about | own, what_happened=what, what_to_do=to_do, check=check)

    if state.is_imported and not state.manifest.contributor:
        return  # there is nobody to ask
    if state.disposition.holds:
        names = [name for name in row["holding"] if name in repeated]
        # What is missing from a broken upload says nothing of how it was recorded.
        for name in [name for name in _OF_AN_UPLOAD if name in names][:1] or names:
            checks = [check for check in state.checks if check.name == name and check.holds]
            words = WORDS.get(name, (checks[0].message, "Record it again."))
            yield retake(name, words, [stretch for check in checks for stretch in check.stretches])
        return
    for each in (each for each in state.left_out if each.check in repeated):
        words = WORDS.get(each.check, (each.reason, "Record it again."))
        yield retake(each.check, words, [each.bounds] if each.bounds else [], episode=each.episode)
    for episode in (each for each in state.episodes if each.review.verdict is Verdict.REJECTED):
        for name in (name for name, grade in episode.review.grades.items() if grade == "bad" and name in _OF_A_REVIEW):
            yield retake(name, _OF_A_REVIEW[name], [episode.bounds], episode=episode.id, task=episode.task)


def _clock(ns: int, *, up: bool = False) -> str:
    minutes, seconds = divmod(max(-(-ns // 10**9) if up else ns // 10**9, 0), 60)
    return f"{minutes}:{seconds:02d}"
