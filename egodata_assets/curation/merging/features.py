"""Maps one feature of a dataset onto the layout: the order of its joints, and each one's scale and offset."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from egodata_assets.core.arrays import Levels
from egodata_assets.core.errors import UsageError, nearest, some_of
from egodata_assets.core.units import short_name
from egodata_assets.curation.merging import names, units
from egodata_assets.curation.merging.answers import Answer, Choice, Option, Question, conversion_text
from egodata_assets.curation.merging.disagreements import Comparison, Disagreement
from egodata_assets.curation.merging.joints import Joints
from egodata_assets.curation.merging.order import Order, order_of
from egodata_assets.curation.merging.units import Conversion, Unit

_GROUPS: dict[names.Kind, str] = {"angle": "joints", "length": "lengths", "rate": "rates", "gripper": "gripper"}
STATED = "as you said"


@dataclass
class FeatureMapping:
    """For each joint of the layout: the source's column, its conversion, its unit after that, and the evidence."""

    source: Joints
    names: tuple[str, ...]
    columns: list[int]
    scale: Levels
    offset: Levels
    units: list[str | None]
    evidence: list[list[str]]
    questions: list[Question] = field(default_factory=list)
    is_inferred: bool = False  # something in it rests on the values, and not on names, declarations or a person

    @classmethod
    def unconverted(cls, source: Joints, layout: Sequence[str], order: Order) -> "FeatureMapping":
        """Return the mapping that only puts the columns in order."""
        count, declared = len(layout), [source.units[column] for column in order.columns]
        evidence = [[text] if text else [] for text in order.evidence]
        return cls(source, tuple(layout), order.columns, np.ones(count), np.zeros(count), declared, evidence)

    @property
    def mapped(self) -> Joints:
        """Return the source's values on the layout."""
        joints = self.source.reordered(self.columns, self.names).converted(self.scale, self.offset)
        return replace(joints, units=tuple(self.units))

    def joints_named(self, subject: str) -> list[int]:
        """Return the joints that an option means: one by either name, the `gripper`, the `arm`, or by default it."""
        exact = [j for j, name in enumerate(self.names) if name == subject]
        exact = exact or [j for j, column in enumerate(self.columns) if self.source.names[column] == subject]
        kinds = names.kinds_of(self.names)
        if exact or subject not in ("", "arm", "gripper"):
            return exact
        return [joint for joint, kind in enumerate(kinds) if (kind == "gripper") == (subject == "gripper")]


def stated_order(source: Joints, answer: Answer, count: int | None) -> Order:
    """Return the order that an `--order` gives, for a layout of `count` joints."""
    listed = [name.strip() for name in answer.value.split(",")]
    for name in (name for name in listed if name not in source.names):
        hint = f"The nearest is `{nearest(name, source.names) or source.names[0]}`."
        raise UsageError(f"{answer}: {source.dataset} has no column `{name}`. {hint}")
    if len(set(listed)) != len(listed) or count not in (None, len(listed)):
        raise UsageError(f"{answer}: name {count or 'its'} different columns, in the layout's order.")
    return Order([source.names.index(name) for name in listed], [STATED] * len(listed))


class FeatureMapper:
    """The mapping of one feature, from the evidence and from a person's answers, which win."""

    def __init__(self, reference: Joints, source: Joints, answers: Sequence[Answer], feature: str = "") -> None:
        """`feature` is `state` or `action` if the two are mapped apart, and goes into the options that are offered."""
        self._reference, self._source, self._answers, self._feature = reference, source, answers, feature
        self._what = f"the {feature} of {source.dataset}" if feature else source.dataset
        self._agrees = bool(self._given("agree"))

    def mapping(self, known_order: Order | None = None) -> FeatureMapping:
        """Return the mapping, with a question for whatever is not settled. Each step waits for the one before it."""
        stated = self._given("order")
        count = len(self._reference.names)
        order = stated_order(self._source, stated[-1], count) if stated else known_order or self._order()
        self._mapping = mapping = FeatureMapping.unconverted(self._source, self._reference.names, order)
        mapping.is_inferred = any("motion" in text for text in order.evidence)
        self._is_order_stated = bool(stated) or self._agrees
        if order.doubt:
            self._ask_order(f"{order.doubt[0].upper()}{order.doubt[1:]}", order.columns)
            return mapping
        self._decided: set[int] = set(range(count)) if self._agrees else set()  # by a person
        self._has_unit = set(self._decided)
        for answer in self._given("convert"):
            self._decided.update(mapping.joints_named(answer.subject))
        for kind in sorted(set(self._reference.kinds), key=list(_GROUPS).index):
            self._convert_kind(kind)
        for answer in self._given("convert"):
            for joint in mapping.joints_named(answer.subject):
                mapping.scale[joint], mapping.offset[joint] = answer.numbers
        for joint in self._decided:
            mapping.units[joint] = self._reference.units[joint]
            mapping.evidence[joint] = list(dict.fromkeys([*mapping.evidence[joint], STATED]))
        if not mapping.questions:
            self._examine()
        return mapping

    def _given(self, option: Option, dataset: str | None = None) -> list[Answer]:
        return [a for a in self._answers if (a.option, a.dataset) == (option, dataset or self._source.dataset)]

    def _answer(self, option: Option, value: str, subject: str = "", dataset: str | None = None) -> Answer:
        return Answer(option, dataset or self._source.dataset, value, subject, self._feature)

    def _ask(self, text: str, *choices: Choice) -> None:
        distinct = {choice.answers: choice for choice in reversed(choices)}
        ordered = tuple(choice for choice in choices if distinct[choice.answers] is choice)
        self._mapping.questions.append(Question(self._source.dataset, text, ordered))

    def _order(self) -> Order:
        order, count = order_of(self._reference, self._source), len(self._reference.names)
        if not self._agrees or len(self._source.names) > count:
            return order
        named = names.matches_by_name(self._reference.names, self._source.names)
        return Order([named[j] for j in range(count)] if len(named) == count else list(range(count)), [STATED] * count)

    def _ask_order(self, why: str, likeliest: Sequence[int], other: Sequence[int] = ()) -> None:
        labels = self._source.names

        def choice(meaning: str, columns: Sequence[int]) -> Choice:
            return Choice(meaning, (self._answer("order", ",".join(labels[column] for column in columns)),))

        self._ask(
            f"Which columns of {self._what} are {some_of(self._reference.names, 30)}? {why}.",
            choice("in the likeliest order, which you can edit", likeliest),
            choice("in the order that they have", other or sorted(likeliest)),
        )

    def _stated_unit(self, dataset: str, joint: int) -> Unit | None:
        kind = self._reference.kinds[joint]
        for answer in reversed(self._given("unit", dataset)):
            if joint in self._mapping.joints_named(answer.subject) and short_name(answer.value) in units.UNITS[kind]:
                return Unit(short_name(answer.value), STATED, is_stated=True)
        return None

    def _convert_kind(self, kind: names.Kind) -> None:
        """Convert the joints of one kind, in groups that have the same declared and stated units."""
        groups: dict[tuple[object, ...], list[int]] = {}
        source = self._source.reordered(self._mapping.columns)
        for joint in (j for j, other in enumerate(self._reference.kinds) if other == kind and j not in self._decided):
            stated = (self._stated_unit(side.dataset, joint) for side in (source, self._reference))
            groups.setdefault((*stated, source.units[joint], self._reference.units[joint]), []).append(joint)
        angles = [other == "angle" for other in self._reference.kinds]
        source_arm, layout_arm = (float(side.outline.size[angles].max(initial=0)) for side in (source, self._reference))
        for joints in groups.values():
            sides = source.reordered(joints), self._reference.reordered(joints)
            first, second = (
                self._stated_unit(side.dataset, joints[0]) or units.evident_unit(side, kind) for side in sides
            )
            options = units.conversions(*sides, kind, (first, second), (source_arm, layout_arm))
            if options and self._is_settled(options, kind):
                self._apply(joints, options[0], kind)
            else:
                self._ask_unit(joints, kind, options, (first, second))

    def _is_settled(self, options: Sequence[Conversion], kind: names.Kind) -> bool:
        """Return whether the best conversion is the only one, or fits far better in datasets that are alike."""
        best, mapping = options[0], self._mapping
        if not options[1:]:
            is_known = best.source.evidence and best.target.evidence
            return bool(is_known or best.changes_nothing or best.misfit < (0.4 if kind == "gripper" else 1))
        if options[1].misfit < 1.5 * best.misfit + 0.03 or best.misfit > 0.25:
            return False
        arm = mapping.joints_named("arm")
        is_like_the_arm = not arm or np.isclose(best.scale[0], mapping.scale[arm[0]])
        is_comparable = best.misfit < 0.05 or self._reference.shares_a_task(self._source)
        return bool(kind != "gripper" or (best.misfit < 0.2 and (is_like_the_arm or is_comparable)))

    def _apply(self, joints: list[int], conversion: Conversion, kind: names.Kind) -> None:
        mapping, source, target = self._mapping, conversion.source, conversion.target
        mapping.scale[joints], mapping.offset[joints] = conversion.scale, conversion.offset
        reasons = list(dict.fromkeys(filter(None, (source.evidence, target.evidence, conversion.note))))
        is_declared = all(unit.is_stated or unit.evidence == "declared" for unit in (source, target))
        if conversion.changes_nothing:
            text = f"both in {source.name}" if source.evidence and target.evidence else ""
        else:
            reasons += ["the ranges then match"] * (not is_declared)
            text = f"{source.name} to {target.name}: {'; '.join(reasons)}"
            mapping.is_inferred |= not is_declared
        # Values that fit degrees may as well be normalised, so a unit is claimed only where something shows it.
        is_shown = target.evidence or (kind != "gripper" and target.name in ("rad", "m", "mm"))
        is_shown = is_shown or (target.name == "deg" and float(self._reference.outline.size[joints].max()) > 101)
        for joint in joints:
            claimed = target.name if is_shown and target.factor == 1 and kind != "rate" else None
            mapping.units[joint] = self._reference.units[joint] or claimed
            mapping.evidence[joint] += [text] * bool(text)
        if is_declared:
            self._has_unit.update(joints)

    def _ask_unit(
        self, joints: list[int], kind: names.Kind, options: Sequence[Conversion], known: tuple[Unit | None, Unit | None]
    ) -> None:
        reference, subject = self._reference, "gripper" if kind == "gripper" else ""
        comparison = Comparison(reference, self._mapping.mapped)
        widest = max(joints, key=lambda joint: reference.outline.span[joint])
        if not options and kind == "angle" and all(known):  # only the travel of normalised joints is missing
            sides = self._mapping.mapped.reordered(joints), reference.reordered(joints)
            first, second = (unit and replace(unit, is_stated=True) for unit in known)
            options = units.conversions(*sides, kind, (first, second))
        choices = [
            Choice(
                f"{option.source.name} against {option.target.name} {option.note}".strip(),
                (
                    self._answer("unit", option.source.name, subject),
                    self._answer("unit", option.target.name, subject, reference.dataset),
                ),
            )
            for option in options[:3]
            if not option.changes_nothing and option.source.factor == option.target.factor == 1
        ]
        ours, theirs = reference.outline, self._mapping.mapped.outline
        scale = np.where(theirs.span > 0, ours.span / theirs.span.clip(1e-12), 1).clip(1e-12)
        fitted = [(scale[j], ours.quantiles[0, j] - theirs.quantiles[0, j] * scale[j]) for j in joints]
        keep = self._converting("they are in the same unit", joints, [(1, 0)] * len(joints))
        choices.insert(0 if options and options[0].changes_nothing else len(choices), keep)
        if len(joints) <= len(names.SO_ARM):
            choices.append(self._converting("stretch each range onto the layout's, or give your own", joints, fitted))
        shown = [
            f" {side.dataset} is in {unit.name} ({unit.evidence})."
            for side, unit in zip((self._source, reference), known, strict=True)
            if unit
        ]
        verb = "is" if kind == "gripper" else "are"
        text = f"In which unit {verb} the {_GROUPS[kind]} of {self._what}? {comparison.ranges(widest)}."
        self._ask(text + "".join(shown), *choices)

    def _converting(self, meaning: str, joints: Sequence[int], pairs: Sequence[tuple[float, float]]) -> Choice:
        """Return the choice that gives each of these joints a scale and an offset."""
        texts = [conversion_text(*pair) for pair in pairs]
        for group in ("arm", "gripper"):
            if len(set(texts)) == 1 and joints[1:] and self._mapping.joints_named(group) == list(joints):
                return Choice(meaning, (self._answer("convert", texts[0], group),))
        labels = (self._mapping.names[joint] for joint in joints)
        return Choice(meaning, tuple(self._answer("convert", *pair) for pair in zip(texts, labels, strict=True)))

    def _examine(self) -> None:
        """Compare the mapped values with the reference's. Mirror what certainly is, and ask about all else."""
        mapping = self._mapping
        is_renamed = set(self._source.names) != set(mapping.names) or bool((mapping.scale != 1).any())
        comparison = Comparison(self._reference, mapping.mapped, is_careful=True, is_renamed=is_renamed)

        def undecided(found: Sequence[Disagreement], decided: set[int]) -> list[Disagreement]:
            trimmed = (replace(d, joints=tuple(j for j in d.joints if j not in decided)) for d in found)
            return [disagreement for disagreement in trimmed if disagreement.joints]

        orders = [] if self._is_order_stated else [*comparison.orders()]
        scales = undecided([*comparison.scales()], self._decided | self._has_unit)
        for found in orders or scales or undecided([*comparison.signs_and_offsets()], self._decided):
            if found.kind == "order":
                likeliest = [mapping.columns[found.columns.get(joint, joint)] for joint in range(len(mapping.names))]
                self._ask_order(f"Whatever their names say, {found.evidence}", likeliest, mapping.columns)
            else:
                self._resolve(found)
        for joint in np.flatnonzero(Comparison(self._reference, mapping.mapped).misfits > 1):
            mapping.evidence[joint].append("its range is far from the layout's")

    def _resolve(self, found: Disagreement) -> None:
        assert found.fix
        mapping, (scale, offset), joints = self._mapping, found.fix, list(found.joints)
        now = [(mapping.scale[joint], mapping.offset[joint]) for joint in joints]
        scale, offset = (float(f"{number:.3g}") if found.kind == "scale" else number for number in (scale, offset))
        fixed = [(a * scale, b * scale + offset) for a, b in now]
        if found.is_certain:
            mapping.scale[joints], mapping.offset[joints] = np.array(fixed).T
            mapping.evidence[joints[0]].append("its start and its motion are mirrored, and no other joint's")
            mapping.is_inferred = True
            return
        listed = some_of((mapping.names[joint] for joint in joints), 3)
        asked, change = {
            "scale": ("another scale", "scale it"),
            "sign": ("the opposite sign", "mirror it"),
            "offset": ("another zero", "shift it"),
        }[found.kind]
        self._ask(
            f"Has {listed} {asked} in {self._what}? {found.evidence}.",
            self._converting(f"yes: {change}", joints, fixed),
            self._converting("no: the robot just moved differently", joints, now),
        )
