"""Checks that a release has the data that its program's transfer route needs, and summarizes its mixture."""

from collections import Counter
from collections.abc import Iterator, Sequence

from egodata_assets.capture.episodes.cutting import NO_TASK
from egodata_assets.capture.streams.take import ACTION
from egodata_assets.core.errors import EgodataError, some_of
from egodata_assets.core.programs import Program
from egodata_assets.core.programs.transfer import Route
from egodata_assets.core.records.labels import Layer
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.release import Plan, Share
from egodata_assets.release.facts.schema import Traits
from egodata_assets.release.omissions import missing_action_advice, predicts_actions
from egodata_assets.release.selection import Cohort

_HUMAN = ("human", "handheld gripper")


def check_route_requirements(plan: Plan, program: Program, cohorts: Sequence[Cohort]) -> None:
    """Raise if the release lacks data that the program's route or its `predicts` needs."""
    route = program.transfer.route
    if ACTION not in plan.layout.features and predicts_actions(program) and not (route or _records_humans(program)):
        raise EgodataError(
            f"The release is refused. The program `{program.name}` predicts actions, "
            f"and {missing_action_advice(cohorts)}"
        )
    if problem := next(_unmet_requirements(plan, program), None):
        wants = f"takes the route `{route}`" if route else "predicts actions"
        raise EgodataError(f"The release is refused. The program `{program.name}` {wants}, and {problem}")


def _records_humans(program: Program) -> bool:
    return program.supervision in ("egocentric", "handheld")


def _unmet_requirements(plan: Plan, program: Program) -> Iterator[str]:
    """Yield a message for each requirement that the release does not meet."""
    layout, route = plan.layout, program.transfer.route
    if ACTION not in layout.features and (
        route in (Route.RETARGETING, Route.JOINT_TRAINING) or predicts_actions(program)
    ):
        yield (
            "no capture has any robot action: video of a person contains no commands. Retarget tracked hands with "
            "`transfer: {route: retargeting, embodiment: NAME}`, draw on robot episodes, or take another route."
        )
    if route in (Route.VISUAL_PRETRAINING, Route.TASK_DISCOVERY, Route.LANGUAGE_GROUNDING) and not layout.cameras:
        yield "no capture has a camera. Add video."
    states = [key for key in layout.features if key.startswith(("observation.", "target."))]
    if route is Route.STATE_PREDICTION and not states and not plan.labels.keys() & {Layer.EVENT, Layer.GEOMETRY}:
        yield "it has no state to predict. Map a stream under `export.features`, or import event or geometry labels."
    if (
        route is Route.LANGUAGE_GROUNDING
        and not plan.has_language
        and all(episode.tasks == [NO_TASK] for episode in plan.episodes)
    ):
        yield "no episode has a task, a subtask or a narration. Give tasks with `egodata amend`, or import labels."
    if route is Route.EVALUATOR_LEARNING and (
        absent := {Outcome.SUCCESS, Outcome.FAILURE} - set(plan.episodes.table["outcome"].unique())
    ):
        yield f"no episode is a {' or a '.join(sorted(absent))}. Label outcomes, and build it with --for evaluator."
    if route is Route.JOINT_TRAINING and len(kinds := {share.embodiment in _HUMAN for share in plan.mixture}) < 2:
        absent_kind = "robot" if kinds.pop() else "human"
        embodiments = {share.embodiment or "not stated" for share in plan.mixture}
        yield (
            f"it has no {absent_kind} episode (only {some_of(sorted(embodiments))}). "
            "Name a program that has some under `draws_on`."
        )


def retargeted_to(traits: Traits, program: Program) -> str | None:
    """Return the robot that a human capture was retargeted to, or None."""
    return program.transfer.embodiment if traits.is_retargeted and traits.embodiment in _HUMAN else None


def mixture_of(cohorts: Sequence[Cohort], program: Program) -> tuple[Share, ...]:
    """Return the episodes and frames by embodiment, target robot, provenance and action origin, largest first."""
    episodes, frames = Counter[tuple[object, ...]](), Counter[tuple[object, ...]]()
    for cohort in cohorts:
        traits, action = cohort.traits, cohort.layout.features.get(ACTION)
        kind = (traits.embodiment, retargeted_to(traits, program), traits.made_by, action and action.origin)
        episodes[kind] += cohort.episodes
        frames[kind] += cohort.frames
    keys = ("embodiment", "retargeted_to", "made_by", "action_origin")
    return tuple(
        Share.model_validate(
            dict(zip(keys, kind, strict=True))
            | {"episodes": episodes[kind], "frames": count, "share": round(count / frames.total(), 4)}
        )
        for kind, count in frames.most_common()
    )
