"""Writes each capture's check results, sync fits, lineage and rights for a buyer.

Checks have their numbers but not their messages, which may name files and people.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import ConfigDict

from egodata_assets.capture import ties
from egodata_assets.core import progress
from egodata_assets.core.documents import write_json, write_json_lines
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import Record, slug
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.release import Excluded, PinnedCapture, Plan
from egodata_assets.core.records.state import CaptureState
from egodata_assets.release.pseudonyms import Pseudonyms
from egodata_assets.stages import all_gates

FOLDER = "evidence"
_EXCLUSION_REASONS = {
    "rights": "A right that the program needs is absent",
    "privacy": "Waits for a privacy review",
    "waiting": "Not yet processed",
    "fault": "An episode affected by a fault",
    "nothing_mapped": "Has no camera and no feature",
    "routed": "An episode that the program routes to another set",
    "rejected": "An episode that a reviewer rejected",
    "dropped": "An episode that a person dropped",
    "needs_review": "An episode that waits for a reviewer",
    "unreviewed": "An episode without the review that the program requires",
    "filtered": "An episode that the program leaves out by its labels",
    "low_score": "A train episode outside the best share of its task",
    "other_program": "Selected, but of another program",
    "gone": "An episode that was cut again after it was selected",
    "no_key": "Lacks a key that the splits hold out",
    "synthetic": "Synthetic, and linked to held-out data",
    "bridges_splits": "Linked to groups in two different splits",
}
_CHECK_FIELDS = {"name", "family", "disposition", "required", "rule_version", "decided_by", "stretches"}


class _StepHeader(Record):
    model_config = ConfigDict(extra="ignore")

    method: str
    version: int
    key: str


def tie_reason(excluded: Excluded) -> str | None:
    """Return the decision on matching footage that kept a capture out. Its code is `rights`, as for a missing right."""
    cause = ties.cause_in(excluded.reason) if excluded.code == "rights" else None
    return cause and cause.capitalize()


def exclusion_reason(excluded: Excluded) -> str:
    """Return the reason for an exclusion in general words that name no file or person."""
    if excluded.unredacted:
        return f"Not redacted, as nothing looked for {' or '.join(excluded.unredacted)}"
    by = " by " + ", ".join(f"`{name}`" for name in excluded.checks) if excluded.checks else ""
    return tie_reason(excluded) or _EXCLUSION_REASONS.get(excluded.code, f"Held as `{excluded.code}`{by}")


def expiry_notice(plan: Plan) -> str:
    """Return a sentence on when the first of the release's rights expires."""
    ends = [grant.expires for capture in plan.captures for grant in capture.grants.values() if grant.expires]
    return f"The earliest right expires on {min(ends):%Y-%m-%d}." if ends else "No right has an end date."


def usage_conditions(plan: Plan, program: Program) -> list[str]:
    """Return the release's conditions of use as sentences."""
    return [
        f"It was built for the use `{plan.use}`.",
        f"Every capture then had the rights: {', '.join(plan.rights)}. No other right is implied.",
        expiry_notice(plan),
        "A contributor may withdraw. The release is then recalled, and the recalled episodes must not be used.",
        f"Licence: {program.license}" if program.license else "It states no licence: ask whoever delivered it.",
    ]


def write_capture_evidence(lake: Lake, plan: Plan, into: Path) -> None:
    """Write the checks, sync fits and lineage of each capture."""
    pseudonyms = Pseudonyms.of(lake)
    for capture in progress.each("Writing the evidence", plan.captures):
        evidence = _CaptureEvidence(lake, capture, pseudonyms)
        for name, rows in (
            ("checks", evidence.checks()),
            ("sync", evidence.clocks()),
            ("lineage", [evidence.lineage()]),
        ):
            write_json_lines(
                into / f"{name}.jsonl", ({"capture": capture.public_id} | row for row in rows), append=True
            )


def write_evidence(lake: Lake, plan: Plan, program: Program, into: Path) -> None:
    """Write the gate rules, rights and exclusions of a release."""
    pseudonyms = Pseudonyms.of(lake)
    write_json(
        into / "rules.json", {gate.name: {"rule": gate.rule, "otherwise": gate.otherwise} for gate in all_gates()}
    )
    rights = {
        "use": plan.use,
        "rights": plan.rights,
        "license": program.license,
        "conditions": usage_conditions(plan, program),
        "granted_by": Counter(grant.scope for capture in plan.captures for grant in capture.grants.values()),
        "captures": {capture.public_id: capture.grants for capture in plan.captures},
        "privacy": Counter(capture.privacy.status for capture in plan.captures),
    }
    write_json(into / "rights.json", rights)
    write_json(into / "excluded.json", [_exclusion_entry(plan, exclusion, pseudonyms) for exclusion in plan.excluded])


def _exclusion_entry(plan: Plan, excluded: Excluded, pseudonyms: Pseudonyms) -> dict[str, Any]:
    """Return one exclusion. A capture outside the release gets a pseudonym, since erasing it does not reach here."""
    if pinned := plan.pinned.get(excluded.capture):
        names = {"capture": pinned.public_id, "episode": excluded.episode}
    else:
        names = {"capture": pseudonyms.name("capture", excluded.capture), "episode": None}
    entry = names | {"code": excluded.code, "why": exclusion_reason(excluded), "checks": excluded.checks}
    if excluded.reasons is None:
        return entry
    # A message may name another episode, or a joint in the source's own words.
    return entry | {"score": excluded.score, "reasons": [r.model_dump(exclude={"message"}) for r in excluded.reasons]}


@dataclass(frozen=True)
class _CaptureEvidence:
    """The evidence for one capture, with pseudonyms in place of identifiers."""

    lake: Lake
    pinned: PinnedCapture
    pseudonyms: Pseudonyms

    @cached_property
    def _state(self) -> CaptureState:
        return self.lake.require(self.pinned.state, CaptureState)

    @cached_property
    def _identifiers(self) -> dict[str, str]:
        """Return the identifiers to replace, including the file names that a stream or a clock may be named after."""
        state, exported = self._state, self._state.manifest.streams
        stems = {PurePosixPath(stream.file).stem for stream in state.streams if stream.name not in exported}
        file_names = {
            stem for stem in stems if any(stream.name == slug(stem) != stream.kind for stream in state.streams)
        }
        return state.manifest.identifiers(state.device) | {
            f"file {n}": stem for n, stem in enumerate(sorted(file_names))
        }

    @cached_property
    def _text(self) -> Callable[[str | None], str | None]:
        return cache(lambda text: text and self.pseudonyms.scrub_text(text, self._identifiers))

    def checks(self) -> Iterator[dict[str, Any]]:
        """Yield each check with its numeric values, and without its message."""
        streams = {stream.name for stream in self._state.streams}
        for check in self._state.checks:
            yield check.model_dump(mode="json", include=_CHECK_FIELDS) | {
                "stream": self._text(check.stream) if check.stream in streams else None,
                "observed": _numbers_only(check.observed),
                "threshold": _numbers_only(check.threshold),
                "population": self._text(check.population),
            }

    def clocks(self) -> Iterator[dict[str, Any]]:
        """Yield the fit of each stream's clock."""
        for fit in self._state.clocks:
            names = {"stream": self._text(fit.stream), "reference": self._text(fit.reference)}
            yield (
                names
                | fit.model_dump(mode="json", exclude={"stream", "reference", "clock"})
                | {"method": self._text(fit.method)}
            )

    def lineage(self) -> dict[str, Any]:
        """Return the originals, steps and digests that the capture's episodes were made from."""
        state = self._state
        locations = sorted(location for name, location in state.records.items() if name != "revision")
        steps = (self.lake.require(location, _StepHeader) for location in locations)
        originals = self.lake.require(state.records["revision"], Revision).files.values()
        return {  # a plain hash would tell anyone who has a person's file that they are in the release
            "identity": self.pseudonyms.name("sha256", state.identity),
            "provenance": self.pinned.provenance,
            "revision": state.revision,
            "amendments": state.amendments,
            "originals": sorted(self.pseudonyms.name("sha256", original.sha256) for original in originals),
            "program_digest": state.program_digest,
            "pipeline_digest": state.pipeline_digest,
            "steps": [step.model_dump() for step in steps],
            "episodes": [episode.id for episode in state.episodes],
        }


def _numbers_only(value: Any) -> Any:
    """Return a number, a boolean or a list of them unchanged, and None for anything else."""
    if isinstance(value, list):
        return None if None in (inner := [_numbers_only(item) for item in value]) else inner
    return value if isinstance(value, int | float) else None
