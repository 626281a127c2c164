"""Builds one version of a release. Its record is written last, and is never replaced."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from egodata_assets.core import decisions
from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import now
from egodata_assets.core.records.release import Contents, Export, History, Plan, Purpose, Waiver
from egodata_assets.core.records.release_decisions import Approval
from egodata_assets.core.records.rights import Use
from egodata_assets.pipeline.where import Matches
from egodata_assets.release import changes, exports, keeping, plan_tables
from egodata_assets.release.delivery.describe import describe, describe_captures
from egodata_assets.release.delivery.limitations import limitations_of
from egodata_assets.release.exports.sharded import Copies, ShardedExport
from egodata_assets.release.exports.writing import write_exports
from egodata_assets.release.plan import ResolvedPlan, make_plan
from egodata_assets.release.shards.dividing import is_sharded
from egodata_assets.release.shards.running import Workers
from egodata_assets.release.splits.assignment import record_assignments
from egodata_assets.release.training import count_masked_steps
from egodata_assets.release.versions import LATEST, ReleaseName, refuse_if_erased, save_outline

VERSION = 3


class VersionExistsError(EgodataError):
    """A version that was already built with different contents."""


def waivers_for(kinds: Sequence[str], by: str, why: str | None) -> dict[str, Waiver]:
    """Return a signed waiver for each kind of private content that may be exported unredacted."""
    if not kinds:
        return {}
    by, why = decisions.require_author("A waiver", by, why)
    return dict.fromkeys(kinds, Waiver(by=by, why=why, at=now()))


class ReleaseBuild:
    """The build of one version: its plan, and then its exports."""

    def __init__(
        self,
        lake: Lake,
        programs: Programs,
        name: ReleaseName,
        where: Mapping[str, str],
        formats: Sequence[str],
        use: str | None = None,
        purpose: str = Purpose.MAIN,
        captures: Sequence[str] = (),
        waivers: Mapping[str, Waiver] | None = None,
        keep: float | None = None,
        only: Matches | None = None,
    ) -> None:
        """Validate the options. If `captures` or `only` is given, no other capture or episode is considered."""
        if name.version == LATEST:
            raise UsageError(
                f"`{LATEST}` is reserved for an approved version. Give this version a number, such as 1.0.0."
            )
        self._formats = exports.select_formats(formats)
        if use not in (None, *Use):
            raise UsageError(f"{use!r} is not a use. The uses are: {', '.join(Use)}.")
        if purpose not in list(Purpose):
            raise UsageError(f"{purpose!r} is not a set. The sets are: {', '.join(Purpose)}.")
        refuse_if_erased(lake, name)
        self._purpose, self._captures, self._only = Purpose(purpose), captures, only
        self._waivers, self._keep = dict(waivers or {}), keeping.parse_keep(keep)
        self._use = Use(use) if use else None
        self._lake, self._programs, self._name, self._where = lake, programs, name, where

    @cached_property
    def planned(self) -> ResolvedPlan:
        """Return the plan. Raise `VersionExistsError` if the version exists with another digest."""
        name, formats = self._name, {export_format.name: export_format.version for export_format in self._formats}
        existing = self._lake.derived(name.record, Contents)
        planned = make_plan(
            self._lake,
            self._programs,
            name.program,
            name.version,
            self._where,
            formats,
            self._use,
            self._purpose,
            self._captures,
            self._waivers | self._earlier_waivers(existing),
            self._keep,
            self._only,
        )
        self._check_same_digest(existing, planned)
        return planned

    def _earlier_waivers(self, existing: Derived[Contents] | None) -> dict[str, Waiver]:
        """Return the waivers already given for this version. They still apply when it is built again."""
        waivers = {}
        if approval := self._lake.read(self._name.approval, Approval):
            waivers = dict.fromkeys(approval.waived, Waiver(by=approval.by, why=approval.why or "", at=approval.at))
        return waivers | (existing.result.plan.waivers if existing else {})

    def draft(self) -> Contents:
        """Return as much of the version's contents as is known before anything is written."""
        plan = self.planned.plan
        program = self._programs.get(plan.program)
        written = {
            wanted.name: Export(
                title=wanted.title, keys=tuple(wanted.takes(plan, program).keys), episodes={}, frames={}
            )
            for wanted in self._formats
        }
        return Contents(
            plan=plan,
            spec=_without_feature_filters(_with_credited_datasets(program.model_dump(mode="json"), plan)),
            written=written,
            leakage=tuple(self.planned.leakage),
            history=History(),
            limitations=(),
        )

    def export(self, workers: Workers | None = None) -> Derived[Contents]:
        """Write every file that does not depend on the proofs, and return the version's record.

        A large release is written in shards, by `workers` or else on this machine.
        """
        lake, planned, plan = self._lake, self.planned, self.planned.plan
        program = self._programs.get(plan.program)
        copies: Copies = {}

        def write(folder: Path) -> Contents:
            if is_sharded(plan, program):
                shards = ShardedExport(lake, plan, program, self._formats, workers or Workers())
                written, statistics = shards.join(folder, copies)
            else:
                written, statistics = write_exports(lake, plan, program, self._formats, folder)
                describe_captures(lake, plan, folder)
            contents = self.draft().model_copy(
                update={
                    "written": written,
                    "limitations": tuple(limitations_of(plan, program, written, statistics)),
                    "masked": count_masked_steps(folder, plan.layout),
                }
            )
            contents = contents.model_copy(update={"history": changes.build_history(lake, contents)})
            describe(lake, contents, program, statistics, folder)
            # Recorded before the commit, so that a later version can never move this one's splits.
            if not self._name.is_pilot:
                record_assignments(lake, plan.program, plan.version, planned.assignment)
            return contents.model_copy(update={"plan": plan_tables.stored(lake, plan)})

        step = Step("release", VERSION, {"plan": plan.digest}, {"formats": plan.formats})
        record = lake.commit(self._name.record, step, Contents, write, copies)
        save_outline(lake, record)
        self._check_same_digest(record, planned)
        return record

    def _check_same_digest(self, existing: Derived[Contents] | None, planned: ResolvedPlan) -> None:
        if existing and existing.result.plan.digest != planned.plan.digest:
            raise VersionExistsError(
                f"{self._name} already exists with different contents (digest {existing.result.plan.digest[:12]}; "
                f"it would now be {planned.plan.digest[:12]}). A version never changes, so use a new version number."
            )


def _with_credited_datasets(spec: dict[str, Any], plan: Plan) -> dict[str, Any]:
    """Return a program's settings without who confirmed a dataset, or any name that the release does not credit."""
    credited = {credit.dataset for credit in plan.credits}
    datasets = {
        name if name in credited else f"dataset {number}": entry
        | {"confirmed_by": entry["confirmed_by"] and "a person"}
        for number, (name, entry) in enumerate(spec["export"].get("datasets", {}).items(), start=1)
    }
    return spec | {"export": spec["export"] | {"datasets": datasets}} if datasets else spec


def _without_feature_filters(spec: Any) -> Any:
    """Return a program's settings without the features' `where` filters, which may name a device or a person."""
    if isinstance(spec, dict):
        return {
            key: _without_feature_filters(value)
            for key, value in spec.items()
            if key != "where" or "stream" not in spec
        }
    return [_without_feature_filters(item) for item in spec] if isinstance(spec, list) else spec
