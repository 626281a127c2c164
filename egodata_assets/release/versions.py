"""Names, lists and loads the releases in a lake, and works out the state of each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched, groupby
from typing import Any, Literal

from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.lake.store import REQUESTS_AT_ONCE
from egodata_assets.core.records.base import NAME_RULE, Record, is_name
from egodata_assets.core.records.checks import Check, Disposition
from egodata_assets.core.records.release import Contents, Findings, History, Plan, Seal
from egodata_assets.core.records.release_decisions import Approval, Delivery, Erased, Recall, Rejection
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.rows import Rows
from egodata_assets.release import proofs
from egodata_assets.release.folder import BUYER_REPORT, CHECKSUM_LIST
from egodata_assets.release.proofs.loader_checks import unverified_check
from egodata_assets.release.training import Training, training_on

SEAL = "seal"
PILOT, LATEST = "pilot-", "latest"
_ISAAC_NOT_RUN = "Isaac-GR00T's own loader did not run. Set EGODATA_GROOT to its checkout, and build this version again"


@dataclass(frozen=True)
class ReleaseName:
    """A program and a version, with the lake keys of that version's records."""

    program: str
    version: str

    def __post_init__(self) -> None:
        for what, text in (("program", self.program), ("version", self.version)):
            if not is_name(text):
                raise UsageError(f"{text!r} cannot be a {what}. {NAME_RULE}")

    @classmethod
    def parse(cls, text: str) -> "ReleaseName":
        """Parse PROGRAM@VERSION."""
        program, separator, version = text.partition("@")
        if not separator:
            raise UsageError(f"{text!r} is not a release. Write PROGRAM@VERSION, as in ego@1.0.0.")
        return cls(program, version)

    def __str__(self) -> str:
        return f"{self.program}@{self.version}"

    @property
    def is_pilot(self) -> bool:
        """Return whether this is a trial on a sample, which records no splits and cannot be approved."""
        return self.version.startswith(PILOT)

    @property
    def record(self) -> str:
        """Return the key of the build's record."""
        return f"export/{self.program}/{self.version}/record.json"

    @property
    def working(self) -> str:
        """Return the folder of the version's outline, proofs and seal."""
        return proofs.working_folder(self.program, self.version)

    @property
    def outline(self) -> str:
        """Return the key of the version's outline."""
        return f"{self.working}/outline.json"

    @property
    def _decisions(self) -> str:
        return f"decisions/releases/{self.program}/{self.version}"

    @property
    def approval(self) -> str:
        """Return the key of the approval."""
        return f"{self._decisions}/approval.json"

    @property
    def rejection(self) -> str:
        """Return the key of the rejection."""
        return f"{self._decisions}/rejection.json"

    @property
    def deliveries(self) -> str:
        """Return the key of the log of deliveries."""
        return f"{self._decisions}/deliveries"

    @property
    def pointer(self) -> str:
        """Return the key of the approval's copy under `approved/`, where consumers look."""
        return f"approved/{self.program}/{self.version}.json"

    @property
    def recalls(self) -> str:
        """Return the key of the log of recalls."""
        return f"{self._decisions}/recalls"

    @property
    def recall_pointer(self) -> str:
        """Return the key under `approved/` that marks the version as recalled."""
        return f"approved/{self.program}/{self.version}.recalled"

    @property
    def erasure(self) -> str:
        """Return the key of the record that the version was erased."""
        return f"{self._decisions}/erased.json"


class Outline(Record):
    """A version's record without the details of each episode, capture and file, which are nearly all of its size."""

    record: Derived[Contents]
    captures: tuple[str, ...]
    episodes: int

    @classmethod
    def of(cls, record: Derived[Contents]) -> "Outline":
        """Reduce a full record to its outline."""
        plan = record.result.plan
        empty = {name: Rows.of(getattr(plan, name).model) for name in ("captures", "episodes", "excluded")}
        bare = plan.model_copy(update={**empty, "copies": ()})
        contents = record.result.model_copy(update={"plan": bare, "history": History()})
        return cls(
            record=record.model_copy(update={"result": contents, "files": {}}),
            captures=tuple(plan.captures.table["id"].to_list()),
            episodes=len(plan.episodes),
        )


@dataclass(frozen=True)
class ReleaseSummary:
    """The facts about a version that a listing needs."""

    state: str
    path: str
    rights: Sequence[Right]  # needed for its use and its deliveries
    has_labels: bool
    captures: Sequence[str]
    episodes: int
    recalls: Sequence[Recall]
    copies: Sequence[Delivery]


@dataclass(frozen=True)
class Release:
    """A built version, with its proofs and the decisions on it."""

    record: Derived[Contents]
    proof_results: dict[str, Derived[Findings]]  # the proofs that have run, by name
    seal: Derived[Seal] | None  # once all its files are in the folder
    approval: Approval | None
    path: str
    recalls: list[Recall]
    rejection: Rejection | None = None
    deliveries: Sequence[Delivery] = ()

    @property
    def copies(self) -> list[Delivery]:
        """Return the latest delivery to each destination."""
        return list({delivery.to: delivery for delivery in self.deliveries}.values())

    @property
    def name(self) -> ReleaseName:
        """Return the program and the version."""
        return ReleaseName(self.record.result.plan.program, self.record.result.plan.version)

    @property
    def buyer_report(self) -> str | None:
        """Return the path or URL of the buyer's report, unless the version is unsealed or was sealed without one."""
        return f"{self.path}/{BUYER_REPORT}" if self.seal and BUYER_REPORT in self.seal.files else None

    @property
    def checks(self) -> list[Check]:
        """Return the leakage and proof checks, with an unverified one if Isaac-GR00T's loader has not run."""
        proof_checks = [check for proof in self.proof_results.values() for check in proof.result.checks]
        lacks_isaac = "groot" in self.record.result.written and proofs.ISAAC not in self.proof_results
        return [
            *self.record.result.leakage,
            *proof_checks,
            *[unverified_check(proofs.ISAAC, _ISAAC_NOT_RUN)] * lacks_isaac,
        ]

    @property
    def failures(self) -> list[Check]:
        """Return the checks that block approval."""
        return [check for check in self.checks if check.holds]

    @property
    def state(self) -> Literal["recalled", "approved", "rejected", "failed", "unproven", "candidate"]:
        """Return the version's state, from its decisions first and then its proofs."""
        if self.rejection:  # a rejection wins over a simultaneous approval
            return "rejected"
        if self.approval:
            return "recalled" if self.recalls else "approved"
        if self.failures:
            return "failed"
        return "candidate" if self.is_proven else "unproven"

    @property
    def is_proven(self) -> bool:
        """Return whether the version is sealed, every required proof has run, and no check failed."""
        return (
            not self.failures
            and bool(self.seal)
            and self.proof_results.keys() >= {*proofs.required_proofs(self.record.result)}
        )

    @property
    def state_if_rights_lost(self) -> str:
        """Return the state to show if one of the version's captures has lost a right."""
        return "rejected" if self.rejection else "recalled" if self.approval else "blocked"

    @property
    def training(self) -> Training:
        """Return the `lerobot-train` command that trains on this version, or why there is none."""
        return training_on(self.record.result, self.path, self.state)

    def summary(self) -> Iterator[tuple[str, Disposition, str, str]]:
        """Yield rows of subject, verdict, finding and population. The checks of one exported split share a row."""
        for subject, group in groupby(self.checks, lambda check: check.stream or check.name):
            checks = list(group)
            notable = [check for check in checks if check.disposition is not Disposition.ACCEPT]
            is_one_export = len({check.name for check in checks}) > 1
            finding = " ".join(check.message.removeprefix(f"{subject}: ") for check in notable or checks)
            passed = "Passed: " + ", ".join(check.name.removeprefix("loader_") for check in checks) + "."
            verdict = max((check.disposition for check in checks), key=lambda disposition: disposition.severity)
            yield subject, verdict, passed if is_one_export and not notable else finding, checks[0].population or ""

    def report(self) -> dict[str, Any]:
        """Return what `release build --json` prints."""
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
                    "curation",
                    "search",
                    "is_selection",
                },
            ),
            "state": self.state,
            "path": self.path,
            "exports": {
                name: {str(split): f"{self.path}/{folder}" for split, folder in folders.items()}
                for name, folders in contents.exports.items()
            },
            "training": self.training.model_dump(mode="json"),
            "episodes": [episode.model_dump(mode="json") for episode in contents.plan.episodes],
            "excluded": [exclusion.model_dump(mode="json", exclude_none=True) for exclusion in contents.plan.excluded],
            "checks": [check.model_dump(mode="json") for check in self.checks],
            "changes": contents.history.model_dump(mode="json", include={"since", "changes"}),
            "approval": self.approval.model_dump(mode="json") if self.approval else None,
            "rejection": self.rejection.model_dump(mode="json") if self.rejection else None,
            "published": [delivery.model_dump(mode="json") for delivery in self.copies],
            "recalls": [recall.model_dump(mode="json") for recall in self.recalls],
            "captures": [
                capture.model_dump(mode="json", include={"id", "public_id", "pseudonyms", "grants"})
                | {"privacy": str(capture.privacy.status)}
                for capture in contents.plan.captures
            ],
        }


def load(lake: Lake, name: ReleaseName) -> Release:
    """Load a version in full. Raise if it was never built, or was erased."""
    refuse_if_erased(lake, name)
    record = lake.derived(name.record, Contents)
    if record is None:
        raise EgodataError(
            f"There is no release {name}. Build it with `egodata release build {name.program} {name.version}`."
        )
    return _with_proofs_and_decisions(lake, name, record)


def save_outline(lake: Lake, record: Derived[Contents]) -> None:
    """Store a version's outline, so that listings need not read its full record."""
    lake.create(ReleaseName(record.result.plan.program, record.result.plan.version).outline, Outline.of(record))


def load_outlined(lake: Lake, name: ReleaseName) -> tuple[Release, Outline]:
    """Return a version without its episodes, captures and files, and its outline, which counts them."""
    outline = lake.read(name.outline, Outline) or Outline.of(load(lake, name).record)
    return _with_proofs_and_decisions(lake, name, outline.record), outline


def load_summary(lake: Lake, name: ReleaseName) -> ReleaseSummary:
    """Return a version's summary from its outline, or from the full record if no outline was stored."""
    release, outline = load_outlined(lake, name)
    return ReleaseSummary(
        release.state,
        release.path,
        required_rights(outline.record.result.plan, release.deliveries),
        bool(outline.record.result.plan.labels),
        outline.captures,
        outline.episodes,
        release.recalls,
        release.copies,
    )


def summaries(lake: Lake, wanted: Iterable[ReleaseName]) -> Iterator[tuple[ReleaseName, ReleaseSummary]]:
    """Yield each version with its summary. Only a few are read at once, since one may list a million captures."""
    for some in batched(wanted, REQUESTS_AT_ONCE):
        yield from lake.map_by(partial(load_summary, lake), some).items()


def required_rights(plan: Plan, deliveries: Sequence[Delivery]) -> tuple[Right, ...]:
    """Return the rights that a version needs: its plan's, `deliver` once delivered, and `publish` once public."""
    done = [Right.DELIVER] * bool(deliveries) + [Right.PUBLISH] * any(delivery.is_public for delivery in deliveries)
    return tuple(dict.fromkeys([*plan.rights, *done]))


def _with_proofs_and_decisions(lake: Lake, name: ReleaseName, record: Derived[Contents]) -> Release:
    is_sealed = lake.store.entry(f"{record.folder}/{CHECKSUM_LIST}")  # it is the last to be written
    return Release(
        record,
        proofs.stored_results(lake, record),
        lake.derived(proofs.record_key(record, SEAL), Seal) if is_sealed else None,
        lake.read(name.approval, Approval),
        lake.store.url(record.folder),
        lake.history(name.recalls, Recall),
        lake.read(name.rejection, Rejection),
        lake.history(name.deliveries, Delivery),
    )


def names(lake: Lake, program: str = "") -> list[ReleaseName]:
    """Return the versions that are built and not erased. Their files, which may be millions, are not listed."""
    programs, erasures = [program] if program else lake.store.folders("export"), erased(lake)
    pairs = ((folder, version) for folder in programs for version in lake.store.folders(f"export/{folder}"))
    candidates = {ReleaseName(*pair) for pair in pairs if all(map(is_name, pair))} - erasures.keys()
    built = lake.map(lambda name: name if lake.store.entry(name.record) else None, candidates)
    return sorted(filter(None, built), key=lambda name: name.record)


def erased(lake: Lake) -> dict[ReleaseName, Erased]:
    """Return the erasure record of each erased version."""
    parts = (entry.key.split("/") for entry in lake.store.list("decisions/releases"))
    candidates = (ReleaseName(*path[2:4]) for path in parts if path[4:] == ["erased.json"])
    return lake.map_by(lambda name: lake.require(name.erasure, Erased), candidates)


def refuse_if_erased(lake: Lake, name: ReleaseName) -> None:
    """Raise if the version was erased, since its name cannot be used again."""
    if erasure := lake.read(name.erasure, Erased):
        raise EgodataError(
            f"{name} was erased on {erasure.at:%Y-%m-%d}, and its name stays taken. Build a new version."
        )
