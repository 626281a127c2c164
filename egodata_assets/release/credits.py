"""Names the datasets that a release is made from, their licences, and the robot that they state."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from egodata_assets.capture.ingest.licenses import limit_of
from egodata_assets.core.programs import Program
from egodata_assets.core.programs.spec import ANY_ROBOT
from egodata_assets.core.records.release import Credit, Plan
from egodata_assets.core.records.rights import Right
from egodata_assets.release.selection import Cohort


def credits_of(cohorts: Sequence[Cohort]) -> tuple[Credit, ...]:
    """Return each source dataset with its episodes in the release."""
    counts = Counter[tuple[str | None, ...]]()
    for cohort in cohorts:
        counts.update({cohort.traits.credit: cohort.episodes} if cohort.traits.credit else {})
    return tuple(
        Credit(dataset=str(name), license=stated, robot_type=robot, episodes=episodes, commit=commit)
        for (name, stated, robot, commit), episodes in sorted(counts.items(), key=str)
    )


def license_notes(credited: Sequence[Credit], needed: Collection[Right]) -> Iterator[str]:
    """Yield a note for each dataset whose licence does not give a right that the release needs, however it got it."""
    for name, stated, is_from_hub in dict.fromkeys((c.dataset, c.license, bool(c.commit)) for c in credited):
        limit = limit_of(stated, is_from_hub=is_from_hub)
        if rights := ", ".join(right for right in needed if right in limit.rights):
            yield f"{name}: {limit.why}. It has {rights} by a separate grant, and not by its licence."


def robot_type_of(plan: Plan, program: Program) -> str | None:
    """Return the robot that the program names, or else all that the source datasets do."""
    stated = dict.fromkeys(credit.robot_type for credit in plan.credits if credit.robot_type)
    return ", ".join(stated) if stated and program.robot in (None, ANY_ROBOT) else program.robot
