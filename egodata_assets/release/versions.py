"""The releases in a lake, and how far each has come."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.records.base import NAME_RULE, Record, is_name
from egodata_assets.core.records.checks import Check, Disposition
from egodata_assets.core.records.release import (
    Approval,
    Contents,
    Delivery,
    Erased,
    Findings,
    History,
    Plan,
    Recall,
    Rejection,
    Seal,
)
from egodata_assets.core.records.rights import Right
from egodata_assets.release import proofs
from egodata_assets.release.folder import CHECKSUM_LIST
from egodata_assets.release.proofs.loader_checks import unverified

SEAL = "seal"
PILOT, LATEST = "pilot-", "latest"
_NO_ISAAC = "Isaac-GR00T's own loader did not run. Set EGODATA_GROOT to its checkout, and build this version again"


@dataclass(frozen=True)
class ReleaseName:
    program: str
    version: str

    def __post_init__(self) -> None:
        for what, text in (("program", self.program), ("version", self.version)):
            if not is_name(text):
                raise UsageError(f"{text!r} cannot be a {what}. {NAME_RULE}")

    @classmethod
    def parse(cls, text: str) -> "ReleaseName":
        program, at, version = text.partition("@")
        if not at:
            raise UsageError(f"{text!r} is not a release. Write PROGRAM@VERSION, as in ego@1.0.0.")
        return cls(program, version)

    def __str__(self) -> str:
        return f"{self.program}@{self.version}"

    @property
    def is_pilot(self) -> bool:
        """A trial on a sample. It fixes no split, and cannot be approved."""
        return self.version.startswith(PILOT)

    @property
    def record(self) -> str:
        return f"export/{self.program}/{self.version}/record.json"

    @property
    def working(self) -> str:
        return proofs.folder_of(self.program, self.version)

    @property
    def outline(self) -> str:
        return f"{self.working}/outline.json"

    @property
    def _decisions(self) -> str:
        return f"decisions/releases/{self.program}/{self.version}"

    @property
    def approval(self) -> str:
        return f"{self._decisions}/approval.json"

    @property
    def rejection(self) -> str:
        return f"{self._decisions}/rejection.json"

    @property
    def deliveries(self) -> str:
        return f"{self._decisions}/deliveries"

    @property
    def pointer(self) -> str:
        return f"approved/{self.program}/{self.version}.json"

    @property
    def recalls(self) -> str:
        return f"{self._decisions}/recalls"

    @property
    def recall_pointer(self) -> str:
        return f"approved/{self.program}/{self.version}.recalled"

    @property
    def erasure(self) -> str:
        return f"{self._decisions}/erased.json"


class Outline(Record):
    """A version's record less all that it says of each episode, capture and file, which is nearly all of its size."""

    record: Derived[Contents]
    captures: tuple[str, ...]
    episodes: int

    @classmethod
    def of(cls, record: Derived[Contents]) -> "Outline":
        plan = record.result.plan
        bare = plan.model_copy(update=dict.fromkeys(("captures", "episodes", "excluded", "copies"), ()))
        contents = record.result.model_copy(update={"plan": bare, "history": History()})
        return cls(
            record=record.model_copy(update={"result": contents, "files": {}}),
            captures=tuple(each.id for each in plan.captures),
            episodes=len(plan.episodes),
        )


@dataclass(frozen=True)
class ReleaseSummary:
    """What a list of versions needs of each."""

    state: str
    path: str
    rights: Sequence[Right]  # for its use, and for what was done with it
    has_labels: bool
    captures: Sequence[str]
    episodes: int
    recalls: Sequence[Recall]
    copies: Sequence[Delivery]


@dataclass(frozen=True)
class Release:
    record: Derived[Contents]
    examinations: dict[str, Derived[Findings]]  # those that have run
    seal: Derived[Seal] | None  # once all its files are in the folder
    approval: Approval | None
    path: str
    recalls: list[Recall]
    rejection: Rejection | None = None
    deliveries: Sequence[Delivery] = ()

    @property
    def copies(self) -> list[Delivery]:
        """The last word on each place that it was published to."""
        return list({each.to: each for each in self.deliveries}.values())

    @property
    def name(self) -> ReleaseName:
        return ReleaseName(self.record.result.plan.program, self.record.result.plan.version)

    @property
    def checks(self) -> list[Check]:
        found = [check for each in self.examinations.values() for check in each.result.checks]
        lacks_isaac = "groot" in self.record.result.written and proofs.ISAAC not in self.examinations
        return [*self.record.result.leakage, *found, *[unverified(proofs.ISAAC, _NO_ISAAC)] * lacks_isaac]

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.holds]

    @property
    def state(self) -> Literal["recalled", "approved", "rejected", "failed", "unproven", "candidate"]:
        if self.rejection:  # it wins over an approval of the same moment
            return "rejected"
        if self.approval:
            return "recalled" if self.recalls else "approved"
        if self.failures:
            return "failed"
        return "candidate" if self.is_proven else "unproven"

    @property
    def is_proven(self) -> bool:
        return (
            not self.failures and bool(self.seal) and self.examinations.keys() >= {*proofs.needed(self.record.result)}
        )

    @property
    def state_without_a_right(self) -> str:
        return "rejected" if self.rejection else "recalled" if self.approval else "blocked"

    def summary(self) -> Iterator[tuple[str, Disposition, str, str]]:
        """What was checked, the verdict, what was found and on what. An export's checks share a row."""
        for of, group in groupby(self.checks, lambda check: check.stream or check.name):
            checks = list(group)
            telling = [each for each in checks if each.disposition is not Disposition.ACCEPT]
            is_one_export = len({each.name for each in checks}) > 1
            found = " ".join(each.message.removeprefix(f"{of}: ") for each in telling or checks)
            passed = "Passed: " + ", ".join(each.name.removeprefix("loader_") for each in checks) + "."
            verdict = max((each.disposition for each in checks), key=lambda each: each.severity)
            yield of, verdict, passed if is_one_export and not telling else found, checks[0].population or ""

    def report(self) -> dict[str, Any]:
        """What `release build --json` prints."""
        contents = self.record.result
        return {
            **contents.plan.model_dump(
                mode="json",
                include={
                    "program",
                    "version",
                    "digest",
                    "notes",
                    "use",
                    "rights",
                    "purpose",
                    "claim",
                    "copies",
                    "mixture",
                    "labels",
                    "waivers",
                    "omissions",
                },
            ),
            "state": self.state,
            "path": self.path,
            "exports": {
                name: {str(split): f"{self.path}/{folder}" for split, folder in folders.items()}
                for name, folders in contents.exports.items()
            },
            "episodes": [episode.model_dump(mode="json") for episode in contents.plan.episodes],
            "excluded": [each.model_dump(mode="json", exclude_none=True) for each in contents.plan.excluded],
            "checks": [check.model_dump(mode="json") for check in self.checks],
            "changes": contents.history.model_dump(mode="json", include={"since", "changes"}),
            "approval": self.approval.model_dump(mode="json") if self.approval else None,
            "rejection": self.rejection.model_dump(mode="json") if self.rejection else None,
            "published": [each.model_dump(mode="json") for each in self.copies],
            "recalls": [each.model_dump(mode="json") for each in self.recalls],
            "captures": [
                each.model_dump(mode="json", include={"id", "public_id", "pseudonyms", "grants"})
                | {"privacy": str(each.privacy.status)}
                for each in contents.plan.captures
            ],
        }


def load(lake: Lake, name: ReleaseName) -> Release:
    refuse_if_erased(lake, name)
    record = lake.derived(name.record, Contents)
    if record is None:
        raise EgodataError(
            f"There is no release {name}. Build it with `egodata release build {name.program} {name.version}`."
        )
    return _as_it_stands(lake, name, record)


def keep_outline(lake: Lake, record: Derived[Contents]) -> None:
    lake.create(ReleaseName(record.result.plan.program, record.result.plan.version).outline, Outline.of(record))


def glance(lake: Lake, name: ReleaseName) -> ReleaseSummary:
    """A build that was stopped before it kept an outline costs a whole load."""
    outline = lake.read(name.outline, Outline) or Outline.of(load(lake, name).record)
    release = _as_it_stands(lake, name, outline.record)
    return ReleaseSummary(
        release.state,
        release.path,
        rights_to(outline.record.result.plan, release.deliveries),
        bool(outline.record.result.plan.labels),
        outline.captures,
        outline.episodes,
        release.recalls,
        release.copies,
    )


def rights_to(plan: Plan, deliveries: Sequence[Delivery]) -> tuple[Right, ...]:
    """Any copy rests on `deliver`, and a public one on `publish`, whatever the version was built for."""
    done = [Right.DELIVER] * bool(deliveries) + [Right.PUBLISH] * any(each.is_public for each in deliveries)
    return tuple(dict.fromkeys([*plan.rights, *done]))


def _as_it_stands(lake: Lake, name: ReleaseName, record: Derived[Contents]) -> Release:
    is_sealed = lake.store.entry(f"{record.folder}/{CHECKSUM_LIST}")  # it is the last to be written
    return Release(
        record,
        proofs.stored(lake, record),
        lake.derived(proofs.place_of(record, SEAL), Seal) if is_sealed else None,
        lake.read(name.approval, Approval),
        lake.store.url(record.folder),
        lake.history(name.recalls, Recall),
        lake.read(name.rejection, Rejection),
        lake.history(name.deliveries, Delivery),
    )


def names(lake: Lake, program: str = "") -> list[ReleaseName]:
    """It lists no version's files, of which there may be millions."""
    programs, gone = [program] if program else lake.store.folders("export"), erased(lake)
    places = ((each, version) for each in programs for version in lake.store.folders(f"export/{each}"))
    found = (ReleaseName(*place) for place in places if all(map(is_name, place)))
    return sorted(
        (name for name in found if name not in gone and lake.store.entry(name.record)), key=lambda n: n.record
    )


def erased(lake: Lake) -> dict[ReleaseName, Erased]:
    parts = (entry.key.split("/") for entry in lake.store.list("decisions/releases"))
    found = (ReleaseName(*path[2:4]) for path in parts if path[4:] == ["erased.json"])
    return {name: lake.require(name.erasure, Erased) for name in found}


def refuse_if_erased(lake: Lake, name: ReleaseName) -> None:
    if gone := lake.read(name.erasure, Erased):
        raise EgodataError(f"{name} was erased on {gone.at:%Y-%m-%d}, and its name stays taken. Build a new version.")
