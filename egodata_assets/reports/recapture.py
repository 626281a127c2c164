"""Lists what each contributor should record or upload again, in words that need no knowledge of gates."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from egodata_assets.core.errors import some_of
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.manifest import person_key
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.rights import Right
from egodata_assets.gates.hands import cause_in, hands_in_view
from egodata_assets.reports.columns import entries_of, manifest_values
from egodata_assets.stages import all_gates

RETAKE = "retake_of"
_UPLOAD_AGAIN = "Upload it again from the device. If that copy is no better, record it again."
_UPLOAD_DATASET_AGAIN = "Upload the whole dataset again."
_CORRECT_DATASET = "The fault is in the dataset, so this part is left out. Send a corrected dataset if you have one."
GATE_ADVICE = {
    "recording": ("The file is empty, or is not a recording.", _UPLOAD_AGAIN),
    "expected_files": ("Some of its files never arrived.", "Upload the whole folder again."),
    "checksums": ("A file was damaged on its way to us.", "Upload the whole folder again."),
    "complete_decoding": ("The file is cut short or damaged.", _UPLOAD_AGAIN),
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
_UPLOAD_GATES = ("recording", "expected_files", "checksums", "complete_decoding")
_REVIEW_ADVICE = {
    "task_fidelity": ("It does not show the task as it was asked for.", "Read the task again, and record it anew."),
    "critical_action_visible": ("The key moment is out of the picture.", "Look at your hands, and record it again."),
    "occlusion": ("Something blocks the view.", "Keep the view clear, and record it again."),
    "state_change": ("The result cannot be seen.", "Record it again, and look at the result before you stop."),
}

type Row = Mapping[str, Any]


class Retake(Record):
    """A request to record or upload something again."""

    contributor: str | None
    capture: str
    episode: str | None  # None for the whole take
    task: str | None
    what_happened: str
    what_to_do: str
    check: str

    @property
    def quotes_a_gate(self) -> bool:
        """Return whether `what_happened` may have a gate's own words, and so names. The others are fixed texts."""
        return self.check not in GATE_ADVICE and self.check not in _REVIEW_ADVICE


def recapture_list(table: pl.DataFrame, among: pl.Series | None = None) -> list[Retake]:
    """Return the retakes that the catalog rows in `table` call for, of all captures or some, by contributor.

    Nobody who withdrew the right to record is asked. An entry goes once a retake of it passes.
    """
    retake_gates = {gate.name for gate in all_gates() if gate.otherwise is Disposition.REPEAT} | GATE_ADVICE.keys()
    retake_gates.add(hands_in_view.name)
    retaken = _retaken(table)
    rows = table.select("id", "public_id", "keys", "imported", "holding", "faults", "left_out", "withdrawn").filter(
        (pl.col("faults").list.len() > 0)
        | pl.col("left_out").list.eval(pl.element().struct.field("check").is_in(retake_gates)).list.any(),
        ~pl.col("withdrawn").list.contains(str(Right.RECORD)),
        ~pl.col("holding").list.contains("duplicate"),
        ~pl.col("id").is_in(retaken) & ~pl.col("public_id").is_in(retaken),
    )
    rows = rows if among is None else rows.filter(pl.col("id").is_in(among.implode()))
    rows = rows.hstack(manifest_values(rows["keys"], ("contributor", "task"))).drop("keys", "public_id", "withdrawn")
    has_nobody_to_ask = pl.col("imported") & pl.col("contributor").is_null()
    retakes = [
        retake
        for row in rows.filter(~has_nobody_to_ask).iter_rows(named=True)
        for retake in _retakes(row, retake_gates)
        if retake.episode not in retaken
    ]
    return sorted(
        retakes, key=lambda retake: (retake.contributor is None, person_key(retake.contributor or ""), retake.capture)
    )


def _retaken(table: pl.DataFrame) -> set[str]:
    """Return the ids of the captures and episodes of which a retake has passed."""
    may_name_one = (table["episodes"] > 0) & table["keys"].str.contains(f'"{RETAKE}"', literal=True)
    of_captures = manifest_values(table["keys"].filter(may_name_one), [RETAKE])[RETAKE]
    episodes = entries_of(table["episode_rows"], "retries", "review")
    return {*of_captures.drop_nulls(), *episodes["retries"].filter(episodes["review"] != Verdict.REJECTED).drop_nulls()}


def _retakes(row: Row, retake_gates: set[str]) -> Iterator[Retake]:
    fields = {"contributor": row["contributor"], "capture": row["id"], "task": row["task"]}

    def retake(check: str, advice: tuple[str, str], spans: list[Row], **overrides: str | None) -> Retake:
        times = some_of(
            (f"{_format_time(span['start_ns'])} to {_format_time(span['end_ns'], round_up=True)}" for span in spans), 3
        )
        what_happened = f"{advice[0]} See {times}." if spans else advice[0]
        to_do = (
            advice[1] if not row["imported"] else _UPLOAD_DATASET_AGAIN if check in _UPLOAD_GATES else _CORRECT_DATASET
        )
        return Retake(
            **{"episode": None} | fields | overrides, what_happened=what_happened, what_to_do=to_do, check=check
        )

    if row["holding"]:
        names = [name for name in row["holding"] if name in retake_gates]
        # A broken upload fails other gates too, which says nothing about the recording itself.
        for name in [name for name in _UPLOAD_GATES if name in names][:1] or names:
            faults = [fault for fault in row["faults"] if fault["check"] == name]
            if advice := _advice(name, faults[0]["reason"]):
                yield retake(name, advice, [span for fault in faults for span in fault["spans"]])
        return
    for left_out in (left_out for left_out in row["left_out"] if left_out["check"] in retake_gates):
        if advice := _advice(left_out["check"], left_out["reason"]):
            has_bounds = left_out["start_ns"] < left_out["end_ns"]
            yield retake(left_out["check"], advice, [left_out] * has_bounds, episode=left_out["id"])
    for fault in row["faults"]:
        if advice := _REVIEW_ADVICE.get(fault["check"]):
            yield retake(fault["check"], advice, fault["spans"], episode=fault["episode"], task=fault["task"])


def _advice(check: str, message: str) -> tuple[str, str] | None:
    """Return what happened and what to do, or None if the contributor can do nothing about it."""
    return cause_in(message) if check == hands_in_view.name else GATE_ADVICE.get(check, (message, "Record it again."))


def _format_time(ns: int, *, round_up: bool = False) -> str:
    minutes, seconds = divmod(max(-(-ns // 10**9) if round_up else ns // 10**9, 0), 60)
    return f"{minutes}:{seconds:02d}"
