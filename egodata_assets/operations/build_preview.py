"""Says what a build would hold and leave out. It exports nothing, and records no split."""

import json
from collections import Counter
from collections.abc import Iterable

import polars as pl

from egodata_assets.capture.episodes.cutting import NO_TASK
from egodata_assets.core.errors import counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.release import Change, CompatibleGroup, Excluded, Omission, Plan, Split
from egodata_assets.operations.releases import BuildOptions
from egodata_assets.release import changes, keeping
from egodata_assets.release.delivery.evidence import exclusion_reason
from egodata_assets.release.errors import EmptyReleaseError, MixedCapturesError
from egodata_assets.release.versions import PILOT, ReleaseName

_EXAMPLES = 20


class SplitSize(Record):
    """How much one split holds."""

    split: Split
    episodes: int
    duration_s: float


class LeftOut(Record):
    """What is left out for one reason."""

    code: str
    why: str
    captures: int  # left out whole
    episodes: int  # left out of other captures
    first: tuple[Excluded, ...]


class BuildPreview(Record):
    """What a build would do. With no `splits`, it would be refused."""

    refusal: str | None = None
    groups: tuple[CompatibleGroup, ...] = ()  # to choose from, if the captures cannot share an export
    version: str | None = None  # the lowest number that fits its changes
    splits: tuple[SplitSize, ...] = ()
    claim: str = ""
    since: str | None = None
    changes: tuple[Change, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    omissions: tuple[Omission, ...] = ()
    unredacted: dict[str, int] = {}  # by kind, the captures that only a waiver lets in, whether it is given or not
    notes: tuple[str, ...] = ()


def preview_build(lake: Lake, program: str, options: BuildOptions) -> BuildPreview:
    """Plan a version from today's verdicts. A capture that waits for a run is left out here, but not by a build."""
    try:
        contents = options.start(lake, ReleaseName(program, f"{PILOT}preview")).draft()
    except MixedCapturesError as error:
        return BuildPreview(refusal=str(error), groups=error.groups)
    except EmptyReleaseError as error:
        unredacted = Counter(kind for exclusion in error.excluded for kind in exclusion.unredacted or ())
        return BuildPreview(refusal=str(error), left_out=by_reason(error.excluded), unredacted=unredacted)
    plan, (version, earlier) = contents.plan, changes.next_version(lake, contents)
    unredacted = Counter(kind for exclusion in plan.excluded for kind in exclusion.unredacted or ())
    kinds = plan.captures.table["privacy"].str.json_decode(pl.Struct({"unverified": pl.List(pl.String)}))
    unredacted.update(kinds.struct.field("unverified").explode(empty_as_null=False).to_list())
    says_none = pl.col("later_tasks").str.contains(f":{json.dumps(NO_TASK)}", literal=True)
    no_task = len(plan.episodes.where((pl.col("task") == NO_TASK) | says_none))
    differences = changes.between(earlier, contents) if earlier else []
    return BuildPreview(
        version=version,
        splits=split_sizes(plan),
        claim=plan.claim,
        since=earlier and earlier.plan.version,
        changes=[change.model_copy(update={"episodes": ()}) for change in differences],
        left_out=by_reason(plan.excluded),
        omissions=plan.omissions,
        unredacted=unredacted,
        notes=(
            *(check.explanation for check in contents.leakage if check.holds),
            *([keeping.summary_of(plan.curation)] if plan.curation else ()),
            *([f"No task is stated for {counted(no_task, 'episode')}. Browse can reword them."] if no_task else ()),
            *plan.notes,
        ),
    )


def split_sizes(plan: Plan) -> list[SplitSize]:
    """Return the episodes and the seconds in each split that has any."""
    return [
        SplitSize(split=split, episodes=len(episodes), duration_s=float(frames / plan.layout.rate_hz))
        for split, episodes in plan.by_split().items()
        for frames in [int(episodes.table["frames"].sum())]
    ]


def _in_plain_words(exclusion: Excluded) -> str:
    if exclusion.checks and exclusion.code in set(Disposition):
        names = ", ".join(f"“{name.replace('_', ' ')}”" for name in exclusion.checks)
        return f"Failed {'the check' if len(exclusion.checks) == 1 else 'the checks'} {names} ({exclusion.code})"
    return exclusion_reason(exclusion)


def by_reason(excluded: Iterable[Excluded]) -> list[LeftOut]:
    """Group exclusions by their reason, the commonest first."""
    groups: dict[str, list[Excluded]] = {}
    for exclusion in excluded:
        groups.setdefault(_in_plain_words(exclusion), []).append(exclusion)
    return [
        LeftOut(code=group[0].code, why=why, captures=len(group) - episodes, episodes=episodes, first=group[:_EXAMPLES])
        for why, group in sorted(groups.items(), key=lambda pair: -len(pair[1]))
        for episodes in [sum(exclusion.episode is not None for exclusion in group)]
    ]
