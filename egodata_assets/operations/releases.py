"""Builds versions of a dataset, and records what people decide about them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.core.hub.address import is_hub_address, parse_address
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import Record, digest_of, is_name
from egodata_assets.core.records.release import Contents, Copy, EvaluationSet, Purpose
from egodata_assets.core.records.release_decisions import Approval
from egodata_assets.curation.duplicate_index import copies_among
from egodata_assets.operations.processing import Process, stale_among
from egodata_assets.operations.release_managers import require_manager
from egodata_assets.pipeline import selection
from egodata_assets.pipeline.run import user_programs
from egodata_assets.pipeline.where import Matches
from egodata_assets.release import approval, changes, latest, proofs, publishing, recall, versions, withdrawals
from egodata_assets.release.build import ReleaseBuild, waivers_for
from egodata_assets.release.delivery import sealing
from egodata_assets.release.folder import Verification
from egodata_assets.release.hub import publishing as hub_publishing
from egodata_assets.release.proofs import sharded, train_smoke
from egodata_assets.release.shards.dividing import is_sharded
from egodata_assets.release.shards.running import Workers
from egodata_assets.release.splits import evaluation, unholding
from egodata_assets.release.versions import Release, ReleaseName


class BuildOptions(Record):
    """What a version takes, and in which formats."""

    where: dict[str, str] = {}
    formats: tuple[str, ...] = ("lerobot",)
    use: str | None = None  # by default, the program's
    purpose: str = Purpose.MAIN.value
    train_smoke: bool = False
    captures: tuple[str, ...] = ()  # only these, as for a pilot
    waive: tuple[str, ...] = ()
    by: str = ""
    why: str | None = None
    keep: float | None = None  # the best share of each task in train. By default, the program's
    only: dict[str, tuple[str, ...] | None] | None = None  # by capture, the selected episodes, or None for all of it

    def with_only(self, chosen: Matches) -> "BuildOptions":
        """Return these options for a selection of episodes."""
        only = {capture: None if ids is None else tuple(sorted(ids)) for capture, ids in sorted(chosen.items())}
        return self.model_copy(update={"only": only})

    def save(self, lake: Lake) -> str:
        """Keep these options in the lake, and return a handle that names nobody. Any erasure removes them."""
        handle = digest_of(self)[:32]
        lake.create(f"{ledger.BUILD_OPTIONS}/{handle}.json", self)
        return handle

    @classmethod
    def load(cls, lake: Lake, handle: str) -> "BuildOptions":
        """Return the options that were saved under a handle."""
        if not is_name(handle) or not (options := lake.read(f"{ledger.BUILD_OPTIONS}/{handle}.json", cls)):
            raise EgodataError(
                "The options of this build are not in the lake: an erasure removes them, as they may name a person. "
                "Start it anew with `egodata release build`."
            )
        return options

    def start(self, lake: Lake, name: ReleaseName) -> ReleaseBuild:
        """Validate the options, and return a build that has done no work yet."""
        waivers = waivers_for(self.waive, self.by, self.why)
        selected = (self.where, self.formats, self.use, self.purpose, self.captures)
        only = {capture: None if ids is None else frozenset(ids) for capture, ids in (self.only or {}).items()}
        return ReleaseBuild(
            lake, user_programs(), name, *selected, waivers, self.keep, None if self.only is None else only
        )


type Build = Callable[[ReleaseName, BuildOptions], None]  # exports and proves a version


def export(build: ReleaseBuild, options: BuildOptions, workers: Workers | None = None) -> Derived[Contents]:
    """Write a version's folder, unless a training run that was asked for could not run on it."""
    if options.train_smoke:
        train_smoke.refuse_if_it_cannot_run(build.planned.plan.layout)
    return build.export(workers)


def prove(lake: Lake, name: ReleaseName, *, trains: bool = False, workers: Workers | None = None) -> Release:
    """Open each of a version's exports in its own loader, and seal the folder."""
    record = versions.load(lake, name).record
    names = proofs.unproven(lake, record, proofs.available_proofs(record.result, trains=trains))
    if names and is_sharded(record.result.plan, Program.model_validate(record.result.spec)):
        sharded.run_proofs(lake, record, names, workers or Workers())
    else:
        proofs.run_proofs(lake, record, names)
    sealing.seal(lake, name)
    return versions.load(lake, name)


def build(lake: Lake, name: ReleaseName, options: BuildOptions, process: Process, run: Build | None = None) -> Release:
    """Process the program's stale captures, then export and prove a version: with `run`, or else right here."""
    versions.refuse_if_erased(lake, name)
    # First, so that copies are left out with their reason, and not as waiting for a run.
    withdrawals.propagate_restrictions(lake)
    process(selection.stale_in(lake, user_programs(), name.program))
    if run:
        run(name, options)
        return versions.load(lake, name)
    export(options.start(lake, name), options)
    return prove(lake, name, trains=options.train_smoke)


def numbering_warning(lake: Lake, release: Release) -> str | None:
    """Return a warning if an unapproved version's number does not say how much it differs from earlier ones."""
    if release.approval:
        return None
    if misfit := changes.version_number_warning(lake, release.record.result, among=changes.DELIVERED):
        return f"{release.name} cannot be approved: {misfit}"
    misfit = changes.version_number_warning(lake, release.record.result, among=("candidate", *changes.DELIVERED))
    return misfit and f"{release.name}: {misfit}"


def approve(
    lake: Lake, name: ReleaseName, by: str, process: Process, waive: Sequence[str] = (), why: str | None = None
) -> Approval:
    """Bring a version's captures up to date, and approve it if nothing has come to stand against it."""
    require_manager(by)
    process(stale_among(lake, versions.load(lake, name).record.result.plan.pinned))
    return approval.approve(lake, name, by, waive, why)


def reject(lake: Lake, name: ReleaseName, by: str, why: str) -> Release:
    """Turn a version down for good."""
    require_manager(by)
    approval.reject(lake, name, by, why)
    return versions.load(lake, name)


def recall_version(lake: Lake, name: ReleaseName, by: str, why: str) -> Release:
    """Take an approved version back. Its files stay as they are."""
    require_manager(by)
    recall.recall_manually(lake, name, by, why)
    return versions.load(lake, name)


def resolve(lake: Lake, program: str, version: str) -> ReleaseName:
    """Return a version's name, with `latest` replaced by the version that it points at."""
    return latest.resolve(lake, user_programs(), ReleaseName(program, version))


def point_latest(lake: Lake, program: str, version: str, by: str, why: str) -> ReleaseName:
    """Point a program's `latest` at an approved version."""
    require_manager(by)
    latest.set_latest(lake, user_programs(), name := resolve(lake, program, version), by, why)
    return name


@dataclass(frozen=True)
class Published:
    """A delivery that was made and verified."""

    name: ReleaseName
    to: str  # the copy's path or address
    is_public: bool
    verification: Verification
    loading: dict[str, str] = field(default_factory=dict)  # on the Hub, the Python that loads each split
    commit: str | None = None  # on the Hub
    remarks: tuple[str, ...] = ()


def publish(
    lake: Lake,
    program: str,
    version: str,
    destination: str,
    by: str,
    *,
    is_public: bool = False,
    profile: str | None = None,
) -> Published:
    """Copy an approved version to a folder, a bucket or the Hub, if its rights allow that, and verify it there.

    `profile` names the AWS profile for a bucket.
    """
    require_manager(by)
    if is_hub_address(destination):
        if profile:
            raise UsageError("--profile is for a bucket. The Hub uses the login of `hf auth login`, or HF_TOKEN.")
        address, name = parse_address(destination), resolve(lake, program, version)
        copy = hub_publishing.publish(lake, user_programs(), name, address, by, is_public=is_public)
        return Published(name, copy.to, is_public, copy.verification, copy.loading, copy.commit, copy.remarks)
    target, name = publishing.destination(destination, profile), resolve(lake, program, version)
    verification = publishing.publish(lake, user_programs(), name, target, by, is_public=is_public)
    return Published(name, target.url(), is_public, verification)


def freeze(
    lake: Lake, name: ReleaseName, set_name: str, by: str, *, metric: str, seed: int, build: str | None
) -> EvaluationSet:
    """Freeze a proven version's test episodes as an evaluation set, on which no later version trains."""
    release = versions.load(lake, name)
    if name.is_pilot:
        raise EgodataError(f"{name} is a pilot, whose splits are not kept. Freeze a version with a number.")
    if release.state not in ("candidate", "approved"):
        raise EgodataError(f"{name} is {release.state}. Freeze a proven version.")
    plans = [versions.load(lake, other).record.result.plan for other in versions.names(lake) if not other.is_pilot]
    plan = release.record.result.plan
    return evaluation.freeze(lake, plan, plans, set_name, metric=metric, seed=seed, build=build, by=by)


def unhold(lake: Lake, program: str, where: dict[str, str], by: str, why: str, process: Process) -> dict[str, str]:
    """Let a held-out group into train. Return the split that each of its members was in."""
    process(selection.stale_in(lake, user_programs(), program))
    moved = unholding.unhold(lake, user_programs(), program, where, by, why)
    return {member: str(split) for member, split in moved.items()}


@dataclass(frozen=True)
class Duplicates:
    """The near-duplicates among some captures."""

    pairs: Sequence[Copy]
    searched: int
    unverified: list[str]  # not processed yet, or too blank or short to compare


def find_duplicates(lake: Lake, where: dict[str, str]) -> Duplicates:
    """Compare the fingerprints of the captures that fit `where`."""
    chosen = set(selection.select(lake, None, where))
    rows = catalog.read(lake).select("id", "prints").iter_rows()
    fingerprints = {capture: location for capture, location in rows if location and capture in chosen}
    search = copies_among(lake, fingerprints)
    return Duplicates(search.copies, len(chosen), sorted({*search.unsearchable, *(chosen - fingerprints.keys())}))
