"""Lists source data that a release's exports leave out, and refuses to drop a robot's state or actions silently."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.core.errors import EgodataError, some_of
from egodata_assets.core.programs import Program
from egodata_assets.core.records.release import Omission
from egodata_assets.core.records.timeline import Layout
from egodata_assets.release.selection import Cohort

_MAX_LISTED = 200
_MASK_NAME = re.compile(r"(?i)segmentation|(?<![a-z])(segm?|masks?|semantic|panoptic)(?![a-z])")
_KEYS = {"state": STATE, "action": ACTION}


def omissions_of(cohorts: Sequence[Cohort], formats: Collection[str]) -> tuple[Omission, ...]:
    """Return each omitted item with the number of captures that have it, the most common first."""
    counts = Counter[tuple[str, str]]()
    for cohort in cohorts:
        items = cohort.traits.omitted_beside_parquet if "parquet" in formats else cohort.traits.omitted
        counts.update(dict.fromkeys(items, len(cohort.captures)))
    listed = [Omission(name=name, reason=reason, captures=count) for (name, reason), count in counts.most_common()]
    if rest := listed[_MAX_LISTED:]:
        most_captures = max(omission.captures for omission in rest)
        listed[_MAX_LISTED:] = [
            Omission(name=f"{len(rest):,} more", reason="see `egodata show`", captures=most_captures)
        ]
    return tuple(listed)


def lossy_mask_notes(layout: Layout) -> Iterator[str]:
    """Yield a note for each camera that is named like segmentation."""
    for key in filter(_MASK_NAME.search, layout.cameras):
        yield f"`{key}` is exported as video. If its pixels are ids, `export.segmentation` keeps them exact."


def predicts_actions(program: Program) -> bool:
    """Return whether the program lists actions under `predicts`."""
    return any(re.search(r"(?<![a-z])actions?(?![a-z])", prediction.lower()) for prediction in program.predicts)


def missing_action_advice(cohorts: Sequence[Cohort]) -> str:
    """Return advice on where the robot's actions may be, for a release that has none."""
    unread = dict.fromkeys(name for cohort in cohorts for name in cohort.traits.unread_actions)
    if unread:
        return f"its sources' actions were not read: {some_of(unread)}. Fix that in the source, and ingest it again."
    streams = sorted({stream for cohort in cohorts for stream in cohort.traits.streams})
    mapping = f" The streams are {some_of((name for _, name in streams), 10)}." if streams else ""
    return (
        f"no capture has an `action`.{mapping} Name the commands with `export: {{features: {{action: {{stream: "
        "NAME}}}` in the program, or take actions out of its `predicts`."
    )


def refuse_if_state_or_actions_are_lost(cohorts: Sequence[Cohort], program: Program) -> None:
    """Raise if a source has a state or actions that the export would leave out.

    A program opts out by mapping that feature itself, or with `source_features: false`.
    """
    profile = program.export
    for kind, key in _KEYS.items() if profile.source_features else ():
        if lost := [cohort for cohort in cohorts if key not in profile.features and cohort.traits.lost[kind]]:
            what = some_of(dict.fromkeys(name for cohort in lost for name in cohort.traits.lost[kind]))
            captures = some_of(sorted(capture for cohort in lost for capture in cohort.captures))
            raise EgodataError(
                f"The release is refused. It would lose the {kind} of {captures}: {what}. Map `{key}` "
                f"under `export.features` in the program `{program.name}`, or give it `export.source_features: false` "
                "to export only what it maps."
            )
