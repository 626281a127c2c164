"""Corrects the metadata of captures that are in the lake."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from egodata_assets.capture import ledger, rights
from egodata_assets.capture.ingest import custody, sheet
from egodata_assets.capture.ingest.amend import Overrides, amend, check_amendment, parse_overrides
from egodata_assets.capture.ingest.datasets import DATASET, default_keys
from egodata_assets.capture.ingest.implied_episodes import listing_for
from egodata_assets.core.errors import BadDataError, EgodataError, UsageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.manifest import manifest_key
from egodata_assets.core.records.rights import Right
from egodata_assets.operations.licenses import beyond_licenses, granted_by
from egodata_assets.operations.processing import Process, Reporter, pending_among
from egodata_assets.operations.sheets import read_metadata, remember_columns, report_faults
from egodata_assets.operations.tasks import record_wordings
from egodata_assets.pipeline import selection
from egodata_assets.pipeline.run import user_programs
from egodata_assets.pipeline.where import OF_EPISODES, same_text
from egodata_assets.release import recall

_RIGHTS_APART = "Rights are decisions of their own. Use `egodata rights grant` or `withdraw`."
_OF_BOTH = ("task", "outcome", "objects")  # a take may have these, and so may each of its episodes


@dataclass(frozen=True)
class Amended:
    """The outcome of an amendment."""

    captures: list[str]
    changed: list[str]
    affected: recall.Affected
    is_complete: bool  # false if the sheet says something that was not understood, or a refusal matched no capture


def amend_captures(
    lake: Lake,
    reporter: Reporter,
    process: Process,
    *,
    by: str,
    why: str,
    values: Mapping[str, str],
    capture: str | None = None,
    where: Mapping[str, str] | None = None,
    metadata: str | None = None,
    columns: Sequence[str] = (),
    captures: Sequence[str] = (),
    remembers_columns: bool = True,
) -> Amended:
    """Give new `values`, or the rows of the sheet `metadata`, to the named captures or to all that fit `where`."""
    try:
        overrides = parse_overrides(values, "--set")
    except BadDataError as error:
        raise UsageError(str(error)) from None
    if program := overrides.values.get("program"):
        user_programs().get(str(program))
    rows = read_metadata(metadata, columns)
    if not (values or rows):
        raise UsageError("There is nothing to change. Give --set KEY=VALUE or --metadata SHEET.")
    if not (capture or captures or where or rows):
        raise UsageError("Say which captures to amend: give one's id, --where KEY=VALUE or --metadata SHEET.")
    if "rights" in map(manifest_key, values):
        raise UsageError(_RIGHTS_APART)
    matches = dict.fromkeys(captures) or selection.select_episodes(lake, where or {}, capture)
    chosen = list(matches)
    changes, remarks = dict.fromkeys(chosen, overrides), list[str]()
    wordings: dict[str, dict[str, str]] = {}
    for target, ids in matches.items() if where and not rows else ():
        changes[target], reworded = _for_matching_episodes(lake, target, ids, where or {}, overrides)
        wordings |= {target: reworded} if reworded else {}
    if rows:
        if columns and remembers_columns:
            remember_columns(rows, sheet.for_captures(lake, rows, chosen)[2], reporter)
        by_capture, remarks = sheet.amendments_from(lake, rows, chosen)
        changes = {amended: row | overrides for amended, row in by_capture.items()}
    _refuse_unmapping(lake, changes)
    changed = amend(lake, changes, by, why)
    record_wordings(lake, wordings, by, why)
    changed += [reworded_capture for reworded_capture in wordings if reworded_capture not in changed]
    # With only some captures chosen, the rows of the others are left out on purpose.
    fault_prefixes = (sheet.HELD,) if capture or where else (sheet.HELD, sheet.UNUSED_NO)
    faults = [remark for remark in remarks if remark.startswith(fault_prefixes)]
    for remark in (remark for remark in remarks if not remark.startswith(fault_prefixes)):
        reporter.warn(remark)
    for warning in beyond_licenses(lake, {target: granted_by(changes[target]) for target in changes}):
        reporter.warn(warning)
    report_faults(faults, reporter)
    affected = recall.enforce(lake, user_programs(), may_defer=True)
    process(pending_among(lake, changes))
    return Amended(list(changes), changed, affected, not faults)


@dataclass(frozen=True)
class Foreseen:
    """What amending one capture would do, or why it cannot be done."""

    faults: dict[str, str] = field(default_factory=dict)  # by the key as it was written, or under "" for all together
    changes: bool = False
    lost_rights: tuple[Right, ...] = ()


def foresee(lake: Lake, capture: str, values: Mapping[str, str], by: str) -> Foreseen:
    """Try `values` on a capture without recording anything."""
    before = custody.load(lake, capture)

    def tried(given: Mapping[str, str]) -> Foreseen:
        overrides = parse_overrides(given, "the manifest")
        if program := overrides.values.get("program"):
            user_programs().get(str(program))
        if "rights" in map(manifest_key, given):
            raise UsageError(_RIGHTS_APART)
        _refuse_unmapping(lake, {capture: overrides})
        amendment = overrides.as_amendment("amend", by, "", before.number)
        after = custody.load(lake, capture, [*listing_for(lake, before, overrides.values, by), amendment])
        check_amendment(before, after, overrides)
        had, has = (set(rights.eligibility(lake, capture, each.manifest, ()).held) for each in (before, after))
        lost = tuple(right for right in Right if right in had - (has - overrides.refused))
        return Foreseen({}, after.stated != before.stated or bool(lost or before.doubts), lost)

    def fault_in(given: Mapping[str, str]) -> str | None:
        try:
            tried(given)
        except EgodataError as error:
            return str(error).removeprefix("the manifest: ")
        return None

    try:
        return tried(values)
    except EgodataError as error:
        faults = {key: fault for key, value in values.items() if (fault := fault_in({key: value}))}
        return Foreseen(faults or {"": str(error)})


def _refuse_unmapping(lake: Lake, changes: Mapping[str, Overrides]) -> None:
    """Raise if a dataset's new name would part it from the conversions that its program has under the old one."""
    renamed = {capture: change.values for capture, change in changes.items() if DATASET in change.values}
    keys, programs = selection.plain_keys_by_capture(lake) if renamed else {}, user_programs()
    for capture, values in renamed.items():
        program = programs.find(str(values.get("program") or keys[capture]["program"]))
        old = keys[capture].get(DATASET)
        new = values[DATASET] or default_keys(custody.load(lake, capture).dataset_location).get(DATASET)
        if program and old in program.export.datasets and new not in program.export.datasets:
            raise BadDataError(
                f"The program `{program.name}` maps the dataset `{old}` by that name, so `{new}` would lose its "
                f"cameras and conversions. First rename it under `export.datasets` in {programs.files()[program.name]}"
                ", and then amend it. Nothing was changed."
            )


def _for_matching_episodes(
    lake: Lake, capture: str, ids: Collection[str] | None, where: Mapping[str, str], overrides: Overrides
) -> tuple[Overrides, dict[str, str]]:
    """Aim a new task, outcome or objects at just the episodes and frames that `where` matches.

    Return the overrides, and any new wording by the old one. The take's own value would reach the others too.
    """
    wanted, values = {manifest_key(key): value for key, value in where.items()}, dict(overrides.values)
    if not wanted.keys() & {*OF_EPISODES, "episode", "search"} or not (state := ledger.current_state(lake, capture)[1]):
        return overrides, {}
    every = [*state.episodes, *(drop.episode for drop in state.dropped)]
    matched = [episode for episode in every if ids is None or episode.id in ids]
    tasks = {task for episode in every for task in (episode.task, *episode.later_tasks.values())}
    old = {task for task in tasks if task and same_text(task, wanted.get("task", ""))}
    is_one_episode = state.attempts == 1 and not state.manifest.episodes
    is_one_task = is_one_episode and len(tasks) == 1 and not state.labelled.labels
    others = {task for e in every if e not in matched for task in (e.task, *e.later_tasks.values())}
    wordings = {}
    if old and values.get("task") and not is_one_task and not old & others:
        wordings = dict.fromkeys(old - {values["task"]}, str(values.pop("task")))
    is_own = {key: any(getattr(listed, key) for listed in state.manifest.episodes) for key in _OF_BOTH}
    for key in (key for key in _OF_BOTH if key in values and matched and (ids is not None or is_own[key])):
        names = (episode.id.removeprefix(f"{state.public_id}.").partition(".cut")[0] for episode in matched)
        values |= dict.fromkeys((f"episodes.{name}.{key}" for name in names), values.pop(key))
    return replace(overrides, values=values), wordings
