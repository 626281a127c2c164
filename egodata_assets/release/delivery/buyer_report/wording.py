"""The buyer's words for egodata's codes, and how the report writes numbers."""

import math
from collections.abc import Sequence
from functools import cache

from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.checks import Family
from egodata_assets.core.records.hands import HandSource
from egodata_assets.core.records.manifest import PLAIN_KEYS
from egodata_assets.core.records.privacy import SPEECH
from egodata_assets.core.records.provenance import ProvenanceKind
from egodata_assets.core.records.rights import Use
from egodata_assets.release.proofs import expectations
from egodata_assets.release.proofs.gates import LOADER_GATES
from egodata_assets.release.splits import leakage
from egodata_assets.stages import all_gates

DIVERSITY = {"contributor": "People", "environment": "Places", "session": "Sessions", "device": "Devices"}
SPLIT_KEYS = {*PLAIN_KEYS, "objects", "dataset", "site", "operator", "seed", "map", "build", "embodiment"}
KINDS = {"faces": "Faces", "screens": "Screens", "text": "Text", "people": "Bystanders", SPEECH: "Speech"}
USES = {Use.RESEARCH: "research", Use.COMMERCIAL_TRAIN: "commercial training", Use.PUBLISH: "publication"}
ORIGINS = {
    Origin.MEASURED: "measured",
    Origin.HUMAN_LABEL: "made by people",
    Origin.ESTIMATE: "estimated",
    Origin.SIM_TRUTH: "from a simulator",
    Origin.GENERATED: "generated",
}
MADE_BY = {
    None: "Not stated",
    ProvenanceKind.HUMAN: "A person",
    ProvenanceKind.TELEOPERATION: "A teleoperated robot",
    ProvenanceKind.SIMULATION: "A simulator",
    ProvenanceKind.AUGMENTATION: "A replay in a simulator",
    ProvenanceKind.GENERATION: "A generative model",
}
HAND_SOURCES: dict[str, str] = {
    HandSource.ESTIMATOR: "a model's estimate",
    HandSource.TABLE: "an imported table",
    HandSource.DEVICE: "the device's own tracking",
    HandSource.LABELS: "labels",
}
FAMILIES = {
    Family.CUSTODY: "Files and their records",
    Family.SIGNAL: "Picture and sensors",
    Family.SYNC: "Clocks and sync",
    Family.GEOMETRY: "Calibration",
    Family.PRIVACY: "Privacy",
    Family.SEMANTIC: "Episodes",
    Family.ANNOTATION: "Labels",
    Family.RETARGETING: "Transfer to a robot",
}
PROOFS = {
    Family.LOADER: "Read back in each format's loader",
    Family.TABLES: "Values in the tables",
    Family.LEAKAGE: "Leaks between splits",
}
EXCLUSIONS = {
    "rights": "It lacks a right that this use needs",
    "privacy": "Its privacy is not settled",
    "waiting": "It was not processed yet",
    "fault": "A fault or a privacy cut touches it",
    "nothing_mapped": "It has no camera and no signal",
    "routed": "Its outcome belongs in another set",
    "rejected": "A reviewer rejected it",
    "dropped": "A person dropped it",
    "needs_review": "It waits for a reviewer",
    "unreviewed": "It lacks a required review",
    "filtered": "Its labels are not those asked for",
    "low_score": "It scored below the share that was kept",
    "no_key": "It lacks a value that the splits need",
    "synthetic": "It is synthetic, and made from held-out data",
    "bridges_splits": "It would link two splits",
    "unverified": "A required check could not run",
}
_UNVERIFIED = {  # the commonest. Any other is given by its rule.
    "checksums": "The files were not confirmed against checksums from the recording device.",
    "colour": "The files do not state how their colours are encoded, so that was assumed.",
    "blur": "Sharpness was not judged against a limit.",
    "true_rate": "It was not confirmed that the camera gives a new picture at every frame.",
    "all_tracks_read": "Some tracks or files of the source were not read.",
    "episode_bounds": "Nobody marked where attempts begin and end, so the whole recording is one episode.",
    "task_stated": "No task is stated.",
    "one_clock": "Streams are stated to share a clock, and their signals could not confirm that.",
    "command_latency": "The delay from a command to the joints' motion was not confirmed to be within its limit.",
    "robot_video_lag": "The video's lag behind the joints was not confirmed to be within its limit.",
    "action_declared": "The source does not fully say what its actions mean: their kind, units and reference.",
    "reprojection": "The calibration was not tested against reference points.",
    "privacy_detectors": "A privacy detector could not run, so what it looks for is not redacted.",
    "held_out": "It was not confirmed that the splits keep apart all that they should hold out.",
    "kept_together": "Some recordings could not be compared, so a near-copy may be in two splits.",
}


def outcome(code: str) -> str:
    """Return an outcome as a heading."""
    return "Not stated" if code == "unknown" else code.capitalize()


def treatment(kind: str, speech_policy: str | None) -> str:
    """Return what is done where a detector finds this kind."""
    if kind != SPEECH:
        return "Painted over where a detector found any"
    return f"{'Cut out' if speech_policy == 'cut' else 'Muted'} where a detector found any"


@cache
def rules() -> dict[str, str]:
    """Return the rule of every gate, by name. A program's own checks are not among them."""
    gates = (*all_gates(), *leakage.GATES.declared, *expectations.GATES.declared, *LOADER_GATES)
    return {gate.name: gate.rule for gate in gates}


def unverified(name: str) -> str:
    """Return a sentence on what a check left unverified. It must not read as if the check had passed."""
    if name in _UNVERIFIED:
        return _UNVERIFIED[name]
    return f"This rule was not confirmed: “{rules()[name]}”" if name in rules() else "A further check could not run."


def hours(seconds: float) -> str:
    """Return a number of hours, with at least two digits that count."""
    value = seconds / 3600
    decimals = 0 if value >= 100 else max(1, 1 - math.floor(math.log10(value)))
    return f"{value:,.{decimals}f}"


def duration(seconds: float) -> str:
    """Return a duration in the two largest units that it has."""
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    if (whole_s := round(seconds)) < 3600:
        return f"{whole_s // 60} min {whole_s % 60} s"
    return f"{whole_s // 3600:,} h {whole_s % 3600 // 60} min"


def percent(share: float) -> str:
    """Return a share in percent. Only none is 0%, and only all is 100%."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def milliseconds(seconds: float) -> str:
    """Return a short time in milliseconds."""
    return f"{seconds * 1000:.{1 if abs(seconds) < 0.01 else 0}f} ms"


def listed(items: Sequence[str]) -> str:
    """Join items with commas and a last "and"."""
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))
