"""Adapts the gates' advice for an episode of an imported dataset, which cannot be recorded again."""

import re

from egodata_assets.capture.episodes.reviews import can_pass
from egodata_assets.capture.ingest.custody import Custody
from egodata_assets.capture.streams.take import Take
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.gates.findings import CUT_AROUND
from egodata_assets.sources.readers import mps_folder, reader_named

_RELAX = "If that is acceptable, change the program's {}, then run `egodata run`."
_BY_GATE = {
    "complete_decoding": "Download the dataset again and ingest that copy. If it is damaged too, leave it out.",
    "required_streams": "In the program, map a stream that it has or make that one optional, then run `egodata run`.",
    "measured_origin": "Use a program that lists it under `may_be_estimated`.",
    "duration": _RELAX.format("`thresholds`"),
    "size": _RELAX.format("`streams`"),
    "effective_rate": _RELAX.format("`rate_hz` for that stream"),
    "real_time": "Give the program `source_rate_hz`, from the dataset's paper or card.",
    "missing_values": "Put the feature under the program's `export.optional`, to have those steps masked.",
    "monotonic_time": "Correct the dataset's timestamps and ingest it again, or leave it out.",
    "clean_stop": "Use `egodata amend {id}` to list only the finished `episodes`.",
}
_NEED_NO_DEVICE = ("robot_video_lag", "camera_lag")  # whatever their cameras and captures are called
# Matches other advice, including a plug-in's, that needs the recording device.
_NEEDS_THE_DEVICE = re.compile(
    r"\b(re-?record|record(er|ers|ing)?|re-?capture|re-?take|re-?shoot|lens|cable|clap|mount|device's|the sensor"
    r"|tracker|driver"
    r"|(calibrate|track|play|film|shoot|capture) (it|at|the take))\b",
    re.IGNORECASE,
)


def is_imported(custody: Custody, take: Take) -> bool:
    """Return whether a capture is an episode of a robot dataset, even one stored in a file of its own."""
    part = custody.revision.part
    readers = [reader_named(part.reader)] if part else [file.reader for file in take.files]
    return any(reader.list_parts and reader is not mps_folder.READER for reader in readers)


def with_dataset_advice(check: Check, capture: str) -> Check:
    """Replace advice that needs the robot or the camera with what can be done with the dataset as it is."""
    if not check.advice or check.family in (Family.CUSTODY, Family.PRIVACY, Family.ANNOTATION):
        return check
    if check.name in _NEED_NO_DEVICE:
        return check
    if check.name in _BY_GATE:
        advice = _BY_GATE[check.name]
    elif check.disposition is not Disposition.REPEAT and not _NEEDS_THE_DEVICE.search(check.advice):
        return check
    elif check.disposition is Disposition.UNVERIFIED:
        advice = "This cannot be checked on the dataset. Take it out of the program's required checks." * check.required
    elif check.holds:
        advice = "The fault is in the dataset itself, so the episode stays out of releases."
        advice += f" To keep the rest, {CUT_AROUND}" * bool(check.stretches)
        can_be_passed = check.disposition is Disposition.QUARANTINE and can_pass(check)
        advice += " If it is harmless, accept it in `egodata review`." * can_be_passed
    else:
        advice = ""
    return check.model_copy(update={"advice": advice.replace("{id}", capture) or None})
