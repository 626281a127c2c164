"""What was found of each capture, for a buyer. It has figures and no messages, since those name files and people."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import ConfigDict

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
_WHY_EXCLUDED = {
    "rights": "A right that the program needs is absent",
    "privacy": "Waits for a privacy review",
    "waiting": "Not yet processed",
    "fault": "An episode that a fault touches",
    "nothing_mapped": "Has no camera and no feature",
    "routed": "An episode that the program routes to another set",
    "rejected": "An episode that a reviewer rejected",
    "needs_review": "An episode that waits for a reviewer",
    "unreviewed": "An episode without the review that the program requires",
    "filtered": "An episode that the program leaves out by its labels",
    "no_key": "Lacks a key that the splits hold out",
    "synthetic": "Synthetic, and follows what is held out",
    "bridges_splits": "Ties two splits together",
}
_OF_A_CHECK = {"name", "family", "disposition", "required", "rule_version", "decided_by", "stretches"}


class _AnyStep(Record):
    model_config = ConfigDict(extra="ignore")

    method: str
    version: int
    key: str


def why_excluded(excluded: Excluded) -> str:
    by = " by " + ", ".join(f"`{name}`" for name in excluded.checks) if excluded.checks else ""
    return _WHY_EXCLUDED.get(excluded.code, f"Held as `{excluded.code}`{by}")


def when_rights_end(plan: Plan) -> str:
    ends = [grant.expires for each in plan.captures for grant in each.grants.values() if grant.expires]
    return f"The first right to end does so on {min(ends):%Y-%m-%d}." if ends else "No right has an end date."


def usage_conditions(plan: Plan, program: Program) -> list[str]:
    return [
        f"It was built for the use `{plan.use}`.",
        f"Every capture then had the rights: {', '.join(plan.rights)}. It shows no other.",
        when_rights_end(plan),
        "A contributor may withdraw. The release is then recalled, and the recalled episodes must not be used.",
        f"Licence: {program.license}" if program.license else "It states no licence: ask whoever delivered it.",
    ]


def write_evidence(lake: Lake, plan: Plan, program: Program, into: Path) -> None:
    pseudonyms = Pseudonyms.of(lake)
    for capture in plan.captures:
        found = _Capture(lake, capture, pseudonyms)
        for name, rows in (("checks", found.checks()), ("sync", found.clocks()), ("lineage", [found.lineage()])):
            write_json_lines(
                into / f"{name}.jsonl", ({"capture": capture.public_id} | row for row in rows), append=True
            )
    write_json(into / "rules.json", {g.name: {"rule": g.rule, "otherwise": g.otherwise} for g in all_gates()})
    rights = {
        "use": plan.use,
        "rights": plan.rights,
        "license": program.license,
        "conditions": usage_conditions(plan, program),
        "granted_by": Counter(grant.scope for each in plan.captures for grant in each.grants.values()),
        "captures": {each.public_id: each.grants for each in plan.captures},
        "privacy": Counter(each.privacy.status for each in plan.captures),
    }
    write_json(into / "rights.json", rights)
    write_json(into / "excluded.json", [_excluded(plan, each, pseudonyms) for each in plan.excluded])


def _excluded(plan: Plan, excluded: Excluded, pseudonyms: Pseudonyms) -> dict[str, Any]:
    """What is not in the release goes by a pseudonym, since an erasure of it does not reach this folder."""
    if pinned := plan.pinned.get(excluded.capture):
        names = {"capture": pinned.public_id, "episode": excluded.episode}
    else:
        names = {"capture": pseudonyms.name("capture", excluded.capture), "episode": None}
    return names | {"code": excluded.code, "why": why_excluded(excluded), "checks": excluded.checks}


@dataclass(frozen=True)
class _Capture:
    lake: Lake
    pinned: PinnedCapture
    pseudonyms: Pseudonyms

    @cached_property
    def _state(self) -> CaptureState:
        return self.lake.require(self.pinned.state, CaptureState)

    @cached_property
    def _private(self) -> dict[str, str]:
        """With its files' names, which a stream or a clock may be called after."""
        state, exported = self._state, self._state.manifest.streams
        stems = {PurePosixPath(each.file).stem for each in state.streams if each.name not in exported}
        own = {stem for stem in stems if any(each.name == slug(stem) != each.kind for each in state.streams)}
        return state.manifest.identifiers(state.device) | {f"file {n}": stem for n, stem in enumerate(sorted(own))}

    def _text(self, text: str | None) -> str | None:
        return text and self.pseudonyms.within(text, self._private)

    def checks(self) -> Iterator[dict[str, Any]]:
        streams = {each.name for each in self._state.streams}
        for check in self._state.checks:
            yield check.model_dump(mode="json", include=_OF_A_CHECK) | {
                "stream": self._text(check.stream) if check.stream in streams else None,
                "observed": _figures(check.observed),
                "threshold": _figures(check.threshold),
                "population": self._text(check.population),
            }

    def clocks(self) -> Iterator[dict[str, Any]]:
        for each in self._state.clocks:
            names = {"stream": self._text(each.stream), "reference": self._text(each.reference)}
            yield (
                names
                | each.model_dump(mode="json", exclude={"stream", "reference", "clock"})
                | {"method": self._text(each.method)}
            )

    def lineage(self) -> dict[str, Any]:
        state = self._state
        locations = sorted(at for name, at in state.records.items() if name != "revision")
        steps = (self.lake.require(at, _AnyStep) for at in locations)
        originals = self.lake.require(state.records["revision"], Revision).files.values()
        return {  # a plain hash would tell anyone who has a person's file that they are in the release
            "identity": self.pseudonyms.name("sha256", state.identity),
            "provenance": self.pinned.provenance,
            "revision": state.revision,
            "amendments": state.amendments,
            "originals": sorted(self.pseudonyms.name("sha256", each.sha256) for each in originals),
            "program_digest": state.program_digest,
            "pipeline_digest": state.pipeline_digest,
            "steps": [each.model_dump() for each in steps],
            "episodes": [each.id for each in state.episodes],
        }


def _figures(value: Any) -> Any:
    """Numbers and truth values alone."""
    if isinstance(value, list):
        return None if None in (inner := [_figures(each) for each in value]) else inner
    return value if isinstance(value, int | float) else None
