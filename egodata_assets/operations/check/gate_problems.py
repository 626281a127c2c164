"""Turns the checks of a capture's gates into faults and warnings."""

import re
from collections.abc import Iterator

from egodata_assets.core.records.checks import Check, Disposition
from egodata_assets.operations.check.examination import Examination
from egodata_assets.operations.check.problems import Occurrence, Problem, fault
from egodata_assets.operations.check.wording import GATE_WORDING, NOTE_WORDING

_CONSEQUENCES = {
    Disposition.REJECT: "It cannot be used. `egodata ingest` would reject it.",
    Disposition.REPEAT: "Part of the recording is lost or wrong. `egodata ingest` would hold it.",
    Disposition.QUARANTINE: "It may teach a policy something false. `egodata ingest` would hold it.",
    Disposition.UNVERIFIED: "The program requires this check, so `egodata ingest` would hold it.",
    Disposition.REPAIR: "A loader that reads it where it lies does not correct for this.",
    Disposition.ACCEPT: "It is unusual, but can be trained on.",
}
_REPAIRED = "An egodata release repairs it, and leaves the original unchanged."
# Repairs that only say how an export is made.
_ROUTINE = ("measured_offsets", "actions_on_the_grid", "stated_origin", "stated_video_lag", "capture_delay")
# Ingest repairs all of a dataset's metadata, but a loader that reads it where it lies tolerates only these.
_HARMLESS_METADATA = re.compile(r"`to_timestamp`|no row's `timestamp` names|not at the rows' `timestamp`")
_IN_THE_AUDIT = re.compile(r"its `length` is|`timestamp` does not start at 0")


def problems_of(episode: str, examination: Examination) -> Iterator[Problem]:
    """Yield a problem for each check that holds the capture, repairs it or has a note."""
    if examination.error:
        yield fault("unreadable", examination.error, episode)
    for check in examination.checks:
        is_noted = check.disposition is Disposition.ACCEPT and bool(check.advice)
        is_repaired = check.disposition is Disposition.REPAIR and check.name not in _ROUTINE
        if (check.holds or is_noted or is_repaired) and not _IN_THE_AUDIT.search(check.message):
            yield _problem(check, episode, examination.capture)


def _problem(check: Check, episode: str, capture: str) -> Problem:
    is_fault = check.holds or (check.name == "dataset_metadata" and not _HARMLESS_METADATA.search(check.message))
    if check.name in GATE_WORDING and check.disposition not in (Disposition.ACCEPT, Disposition.UNVERIFIED):
        consequence, fix = GATE_WORDING[check.name]
    elif check.name in NOTE_WORDING and check.disposition is Disposition.ACCEPT:
        consequence, fix = NOTE_WORDING[check.name]
    else:
        consequence, fix = _CONSEQUENCES[check.disposition], (check.advice or _REPAIRED).replace(capture, "CAPTURE")
    # A message begins with its file's name, which for an episode of a dataset only repeats the episode's.
    message = re.sub(rf"^[^:]*{re.escape(re.split('[#/]', episode)[-1])}: ", "", check.message)
    message = message.replace(" that repeat the one before are masked", " repeat the one before")  # not yet
    return Problem(check.name, is_fault, consequence, fix, (Occurrence(episode, message, check.stretches),))
