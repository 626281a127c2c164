"""Advice for an episode of an imported dataset, which whoever imports it cannot record again."""

import re

from egodata_assets.capture.episodes.reviews import can_pass
from egodata_assets.capture.ingest.custody import Custody
from egodata_assets.capture.streams.take import Take
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.sources.readers import mps_folder, reader_named

_RELAX = "If it will do, change the program's {}, and `egodata run`."
_BY_GATE = {
    "complete_decoding": "Download the dataset again, and ingest that. If its source is no better, leave it out.",
    "required_streams": "Map a stream that it has in the program, or make that one optional, and `egodata run`.",
    "measured_origin": "Use a program that lists it under `may_be_estimated`.",
    "duration": _RELAX.format("`thresholds`"),
    "size": _RELAX.format("`streams`"),
    "effective_rate": _RELAX.format("`rate_hz` for that stream"),
    "real_time": "Give the program `source_rate_hz`, from the dataset's paper or card.",
    "missing_values": "Put the feature under the program's `export.optional`, to have those steps masked.",
    "monotonic_time": "Correct the dataset's timestamps and ingest it again, or leave it out.",
    "clean_stop": "Give `episodes` that were finished with `egodata amend {id}`.",
}
# Any other advice that takes the recording device, including a plug-in's.
_NEEDS_THE_DEVICE = re.compile(
    r"\b(re-?record|record(er|ers|ing)?|re-?capture|re-?take|re-?shoot|lens|cable|clap|mount|device's|the sensor"
    r"|tracker|driver"
    r"|(calibrate|track|play|film|shoot|capture) (it|at|the take))\b",
    re.IGNORECASE,
)


def is_imported(custody: Custody, take: Take) -> bool:
    """Return whether a capture is an episode of a robot dataset. One in a file of its own counts too."""
    part = custody.revision.part
    readers = [reader_named(part.reader)] if part else [file.reader for file in take.files]
    return any(reader.list_parts and reader is not mps_folder.READER for reader in readers)


def advised(check: Check, capture: str) -> Check:
    """Replace advice that needs the robot or the camera with what can be done with the dataset as it is."""
    if not check.advice or check.family in (Family.CUSTODY, Family.PRIVACY, Family.ANNOTATION):
        return check
    if check.name in _BY_GATE:
        advice = _BY_GATE[check.name]
    elif check.disposition is not Disposition.REPEAT and not _NEEDS_THE_DEVICE.search(check.advice):
        return check
    elif check.disposition is Disposition.UNVERIFIED:
        advice = "The dataset cannot show it. Take it out of the program's required checks." * check.required
    elif check.holds:
        advice = "It is so in the dataset, and the episode stays out of releases."
        advice += " To keep the rest, give `episodes` that avoid it with `egodata amend {id}`." * bool(check.stretches)
        can_be_passed = check.disposition is Disposition.QUARANTINE and can_pass(check)
        advice += " If it is harmless, let it pass in `egodata review`." * can_be_passed
    else:
        advice = ""
    return check.model_copy(update={"advice": advice.replace("{id}", capture) or None})
