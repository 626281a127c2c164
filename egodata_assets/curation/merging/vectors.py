"""Maps all of one dataset's features: its state and action together where they can be, and the others as they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.core.errors import BadDataError, EgodataError, UsageError, nearest, some_of
from egodata_assets.core.programs.export import FEEDBACK_KEYS, FeatureMap
from egodata_assets.core.units import short_name
from egodata_assets.curation.merging import names, units
from egodata_assets.curation.merging.answers import FEATURE_WORDS, Answer, Choice, Question, conversion_text
from egodata_assets.curation.merging.disagreements import in_step_with, other_units, unlike_commands
from egodata_assets.curation.merging.features import STATED, FeatureMapper, FeatureMapping, stated_order
from egodata_assets.curation.merging.joints import Joints, follows
from egodata_assets.curation.merging.order import Order
from egodata_assets.curation.merging.survey import Survey

_WORDS = {key: word for word, key in FEATURE_WORDS.items()}
_IN_THE_PROGRAM = "as the program has it"


@dataclass
class Vectors:
    """How one dataset's features go onto the layout."""

    mappings: dict[str, FeatureMapping] = field(default_factory=dict)  # of the state and the action
    without: dict[str, str] = field(default_factory=dict)  # other features that are left out, each with the reason
    questions: list[Question] = field(default_factory=list)


def as_feature_map(mapping: FeatureMapping, stream: str) -> FeatureMap:
    """Return a mapping as the program states it."""
    fields = tuple(mapping.source.names[column] for column in mapping.columns)
    values = zip(mapping.names, mapping.scale.tolist(), mapping.offset.tolist(), strict=True)
    rounded = [(name, float(f"{scale:.9g}"), float(f"{offset:.9g}")) for name, scale, offset in values]
    return FeatureMap(
        stream=stream,
        fields=fields,
        names=() if fields == mapping.names else mapping.names,
        units={name: unit for name, unit in zip(mapping.names, mapping.units, strict=True) if unit},
        scale={name: scale for name, scale, _ in rounded if scale != 1},
        offset={name: offset for name, _, offset in rounded if offset},
    )


def from_program(source: Joints, key: str, stated: FeatureMap) -> FeatureMapping:
    """Return the mapping that a program already has for a dataset's feature."""
    fields = stated.fields or source.names
    layout = stated.names or fields
    if not set(fields) <= set(source.names) or len(layout) != len(fields):
        raise BadDataError(
            f"The program's `{key}` for {source.dataset} does not list that feature's columns, which are "
            f"{some_of(source.names, 8)}. Correct its `fields` and `names`, or remove that entry to map it again."
        )
    order = Order([source.names.index(name) for name in fields], [_IN_THE_PROGRAM] * len(fields))
    mapping = FeatureMapping.unconverted(source, layout, order)
    mapping.scale[:] = [stated.scale.get(name, 1) for name in layout]
    mapping.offset[:] = [stated.offset.get(name, 0) for name in layout]
    own = mapping.source.reordered(order.columns).converted(mapping.scale, mapping.offset).units
    mapping.units = [stated.units.get(name, stated.unit or unit) for name, unit in zip(layout, own, strict=True)]
    return mapping


def map_vectors(
    survey: Survey,
    layout: Mapping[str, Joints],
    keys: Sequence[str],
    kept: Mapping[str, FeatureMap],
    answers: Sequence[Answer],
) -> Vectors:
    """Map those of `keys` that a dataset has. `layout` has the values of the datasets before it.

    `kept` is what the program already says of this dataset, which only an answer changes.
    """
    sources = {key: joints for key in keys if (joints := survey.joints(key))}
    own = [answer for answer in answers if answer.dataset == survey.name]
    vectors = Vectors()
    is_apart = any(answer.feature for answer in answers) or bool(kept) or not _go_together(sources, layout)
    for key, source in sources.items():
        about = [answer for answer in answers if answer.is_about(key)]
        changes = [answer for answer in about if answer in own and answer.option != "agree"]
        if key in kept and (not changes or (key not in layout and all(a.option == "unit" for a in changes))):
            vectors.mappings[key] = from_program(source, key, kept[key])
        elif key == ACTION and not is_apart:
            vectors.mappings[key] = _like_the_state(source, layout, vectors.mappings[STATE])
        else:
            if key in kept:
                about = [*_as_answers(from_program(source, key, kept[key]), changes), *about]
                about = [answer for answer in about if answer.option != "agree"]
            word = _WORDS[key] if is_apart and len(sources) > 1 else ""
            vectors.mappings[key] = _map(layout.get(key), source, about, word, vectors.mappings.get(STATE))
    _check_answers(vectors, own)
    vectors.questions = [question for mapping in vectors.mappings.values() for question in mapping.questions]
    if not (vectors.questions or kept or any(answer.option == "agree" for answer in own)):
        vectors.questions += _commands_question(vectors.mappings, layout)
    vectors.without = _left_out(survey, layout, vectors.mappings)
    return vectors


def _go_together(sources: Mapping[str, Joints], layout: Mapping[str, Joints]) -> bool:
    """Return whether the action is a target for the state, in its units, in this dataset and in the layout."""
    return all(
        STATE in side and ACTION in side and follows(in_step_with(side[ACTION], side[STATE]), side[STATE]).all()
        for side in (sources, layout)
    )


def _like_the_state(source: Joints, layout: Mapping[str, Joints], state: FeatureMapping) -> FeatureMapping:
    """Give each command the mapping of the joint that it moves."""
    commands, labels = in_step_with(source, state.source).names, layout[ACTION].names
    joints = [in_step_with(layout[ACTION], layout[STATE]).names.index(name) for name in labels]
    columns = [source.names.index(commands[state.columns[joint]]) for joint in joints]
    units, evidence = [state.units[joint] for joint in joints], [state.evidence[joint] for joint in joints]
    return FeatureMapping(source, labels, columns, state.scale[joints], state.offset[joints], units, evidence)


def _map(
    reference: Joints | None, source: Joints, answers: Sequence[Answer], word: str, state: FeatureMapping | None
) -> FeatureMapping:
    if reference is None:
        return _as_the_layout(source, [answer for answer in answers if answer.dataset == source.dataset])
    if len(source.names) < len(reference.names):
        raise EgodataError(
            f"The {word or 'state'} of {source.dataset} has {len(source.names)} values ({some_of(source.names, 8)}), "
            f"and that of {reference.dataset} {len(reference.names)}. If it is a part of the same robot, name "
            f"{source.dataset} first in a new program. Different robots need a program each."
        )
    order = None
    is_in_step = state and not state.questions and (state.source.names, state.names) == (source.names, reference.names)
    if state and is_in_step and names.is_unnamed(source.names) and not names.is_unnamed(reference.names):
        order = Order(state.columns, ["as in the state"] * len(state.columns))
    return FeatureMapper(reference, source, answers, word).mapping(order)


def _as_the_layout(source: Joints, answers: Sequence[Answer]) -> FeatureMapping:
    """Return the mapping of the first dataset with a feature, which stays as it is unless a person says otherwise."""
    orders = [stated_order(source, answer, None) for answer in answers if answer.option == "order"]
    order = orders[-1] if orders else Order(list(range(len(source.names))), [""] * len(source.names))
    mapping = FeatureMapping.unconverted(source, [source.names[column] for column in order.columns], order)
    for answer in answers:
        for joint in mapping.joints_named(answer.subject):
            if answer.option == "convert":
                mapping.scale[joint], mapping.offset[joint] = answer.numbers
                mapping.units[joint] = mapping.units[joint] if abs(answer.numbers[0]) == 1 else None
                mapping.evidence[joint] = [STATED]
            elif answer.option == "unit" and short_name(answer.value) in units.UNITS[mapping.mapped.kinds[joint]]:
                mapping.units[joint], mapping.evidence[joint] = short_name(answer.value), [STATED]
    return mapping


def _as_answers(kept: FeatureMapping, changes: Sequence[Answer]) -> list[Answer]:
    """Restate a mapping as answers. A new unit replaces a plain scale, and never a sign or an offset."""
    name, rescaled = (
        kept.source.dataset,
        {j for a in changes if a.option == "unit" for j in kept.joints_named(a.subject)},
    )
    return [
        Answer("order", name, ",".join(kept.source.names[column] for column in kept.columns)),
        *(
            Answer("convert", name, f"{float(kept.scale[joint])!r},{float(kept.offset[joint])!r}", label)
            for joint, label in enumerate(kept.names)
            if joint not in rescaled or kept.scale[joint] < 0 or kept.offset[joint]
        ),
    ]


def _check_answers(vectors: Vectors, answers: Sequence[Answer]) -> None:
    """Raise if an option names a joint or a unit that fits nothing, since it would otherwise be passed over."""
    for answer in (answer for answer in answers if answer.option in ("unit", "convert")):
        mappings = [mapping for key, mapping in vectors.mappings.items() if answer.is_about(key)]
        kinds = {m.mapped.kinds[joint] for m in mappings for joint in m.joints_named(answer.subject)}
        if not kinds:
            known = [name for mapping in mappings for name in mapping.names]
            hint = f" The nearest is `{nearest(answer.subject, known)}`." if known else ""
            raise UsageError(f"{answer}: {answer.dataset} has no such joint.{hint}")
        possible = dict.fromkeys(unit for kind in sorted(kinds) for unit in units.UNITS[kind])
        if answer.option == "unit" and short_name(answer.value) not in possible:
            raise UsageError(f"{answer}: the unit must be one of {', '.join(possible)}.")


def _commands_question(mappings: Mapping[str, FeatureMapping], layout: Mapping[str, Joints]) -> list[Question]:
    if not all(key in side for key in (STATE, ACTION) for side in (mappings, layout)):
        return []
    action, state = mappings[ACTION], mappings[STATE]
    found = unlike_commands((layout[ACTION], layout[STATE]), (action.mapped, state.mapped))
    if not found or all(STATED in action.evidence[joint] for joint in found.joints):
        return []
    name = action.source.dataset

    def converting(meaning: str, sign: int) -> Choice:
        assert found
        texts = {
            action.names[j]: conversion_text(sign * action.scale[j], sign * action.offset[j]) for j in found.joints
        }
        return Choice(meaning, tuple(Answer("convert", name, text, label, "action") for label, text in texts.items()))

    text = f"Do the actions of {name} mean the same? Targets and increments cannot be merged, and {found.evidence}."
    return [Question(name, text, (converting("yes: keep them", 1), converting("they have the opposite sign", -1)))]


def _left_out(survey: Survey, layout: Mapping[str, Joints], mappings: Mapping[str, FeatureMapping]) -> dict[str, str]:
    """Return the further features that cannot join the layout's as they are, each with the reason."""
    is_converted = any((mapping.scale != 1).any() for mapping in mappings.values())
    is_moved = any(mapping.columns != sorted(mapping.columns) for mapping in mappings.values())
    reasons = {}
    for key in (key for key in survey.streams if key in layout and key not in (STATE, ACTION, *FEEDBACK_KEYS)):
        ours, theirs = layout[key], survey.joints(key)
        if theirs is None:
            continue
        if set(theirs.names) != set(ours.names):
            reasons[key] = f"its values have other names than in {ours.dataset}"
        elif found := other_units(ours, in_step_with(theirs, ours)):
            reasons[key] = found[0].evidence
        elif is_converted or (is_moved and names.is_unnamed(theirs.names)):
            reasons[key] = "the joints needed converting, and nothing shows whether it does too"
    return reasons


def with_evident_units(mapping: FeatureMapping) -> FeatureMapping:
    """Return the layout's own mapping with the unit that its names or its encoders' steps show."""
    mapped, labels, evidence = mapping.mapped, list(mapping.units), list(mapping.evidence)
    for kind in set(mapped.kinds):
        joints = np.flatnonzero(np.array(mapped.kinds) == kind).tolist()
        if (unit := units.evident_unit(mapped.reordered(joints), kind)) and unit.factor == 1:
            for joint in (joint for joint in joints if not labels[joint]):
                labels[joint], evidence[joint] = unit.name, [*evidence[joint], f"{unit.name}: {unit.evidence}"]
    return replace(mapping, units=labels, evidence=evidence)
