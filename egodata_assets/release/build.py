"""Builds one version. Its record is written last, and is never replaced."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.core.geometry import cameras
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.release import Contents, Purpose
from egodata_assets.core.records.rights import Use
from egodata_assets.release import labels
from egodata_assets.release.canonical import write_calibrations, write_native_tables, write_sound
from egodata_assets.release.exports import FORMATS
from egodata_assets.release.folder import seal
from egodata_assets.release.plan import Planned, make_plan
from egodata_assets.release.splits.assignment import record_assignments
from egodata_assets.release.versions import ReleaseName, refuse_if_erased

VERSION = 2


class VersionExistsError(EgodataError):
    """The version was built before, from other contents."""


class ReleaseBuild:
    def __init__(
        self,
        lake: Lake,
        programs: Programs,
        name: ReleaseName,
        where: Mapping[str, str],
        formats: Sequence[str],
        use: str | None = None,
        purpose: str = Purpose.MAIN,
    ) -> None:
        for unknown in sorted(set(formats) - set(FORMATS)):
            raise EgodataError(f"This egodata cannot write {unknown!r}. It writes: {', '.join(FORMATS)}.")
        if use not in (None, *Use):
            raise UsageError(f"{use!r} is not a use. The uses are: {', '.join(Use)}.")
        if purpose not in list(Purpose):
            raise UsageError(f"{purpose!r} is not a set. The sets are: {', '.join(Purpose)}.")
        refuse_if_erased(lake, name)
        self._purpose = Purpose(purpose)
        self._use = Use(use) if use else None
        self._lake, self._programs, self._name, self._where = lake, programs, name, where
        self._formats = {each: FORMATS[each].version for each in sorted({*formats, "lerobot"})}

    @cached_property
    def planned(self) -> Planned:
        name = self._name
        planned = make_plan(
            self._lake, self._programs, name.program, name.version, self._where, self._formats, self._use, self._purpose
        )
        self._refuse_other_contents(self._lake.derived(name.record, Contents), planned)
        return planned

    def export(self) -> Derived[Contents]:
        lake, planned, plan = self._lake, self.planned, self.planned.plan
        program = self._programs.get(plan.program)

        def write(folder: Path) -> Contents:
            for each in self._formats:
                FORMATS[each].write(lake, plan, program, folder / each)
            write_native_tables(lake, plan, folder / "tables")
            write_calibrations(lake, plan, folder / cameras.FOLDER)
            labels.write_labels(lake, plan, folder / labels.FOLDER)
            write_sound(lake, plan, folder / "audio")
            exports = {each: {split: f"{each}/{split}" for split in plan.by_split()} for each in self._formats}
            contents = Contents(plan=plan, exports=exports, leakage=tuple(planned.leakage))
            seal(folder, contents, program)
            # Before the commit, so that no release exists whose splits a later version could move.
            record_assignments(lake, plan.program, plan.version, planned.assignment)
            return contents

        step = Step("release", VERSION, {"plan": plan.digest}, {"formats": self._formats, "export": program.export})
        record = lake.commit(self._name.record, step, Contents, write)
        self._refuse_other_contents(record, planned)
        return record

    def _refuse_other_contents(self, existing: Derived[Contents] | None, planned: Planned) -> None:
        if existing and existing.result.plan.digest != planned.plan.digest:
            raise VersionExistsError(
                f"{self._name} exists with other contents (digest {existing.result.plan.digest[:12]}; it would now be "
                f"{planned.plan.digest[:12]}). A version never changes, so build this under a new one."
            )
