"""Matches a dataset's cameras to the layout's, by their names and by what they see."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from egodata_assets.core.errors import UsageError, some_of
from egodata_assets.curation.merging.answers import Answer, Choice, Question
from egodata_assets.curation.merging.features import STATED
from egodata_assets.curation.merging.names import words_of
from egodata_assets.curation.merging.views import CameraView

LEFT_OUT = "none"
_FILLERS = {"cam", "camera", "image", "images", "img", "rgb", "color", "view", "observation", "obs"}
_PLACES = {
    **dict.fromkeys(("wrist", "handeye", "hand", "gripper", "eef", "ee", "arm", "onboard"), "wrist"),
    **dict.fromkeys(("top", "overhead", "high", "above", "up", "topdown", "birdseye"), "top"),
    **dict.fromkeys(("front", "frontal", "frontview"), "front"),
    **dict.fromkeys(("side", "sideview", "lateral"), "side"),
    **{word: word for word in ("left", "right", "low", "back")},
}
_SAME_VIEW, _SIMILAR_VIEW, _MARGIN = 0.6, 0.3, 0.2


@dataclass
class CameraMapping:
    """The layout's name for each of a dataset's cameras, or None for one that is left out."""

    targets: dict[str, str | None] = field(default_factory=dict)
    evidence: dict[str, str] = field(default_factory=dict)
    questions: list[Question] = field(default_factory=list)
    is_inferred: bool = False

    def add(self, camera: str, target: str | None, evidence: str) -> None:
        """Record where a camera goes, and why."""
        self.targets[camera], self.evidence[camera] = target, evidence


def key_name(camera: str) -> str:
    """Return a camera's name as a program may use it."""
    return re.sub(r"\W+", "_", camera).strip("_") or "camera"


def stated_cameras(cameras: Sequence[str], answers: Sequence[Answer]) -> dict[str, str | None]:
    """Return the name that `--camera` gives to each camera that it mentions."""
    stated: dict[str, str | None] = {}
    for answer in answers:
        camera, target = (name.removeprefix("observation.images.") for name in (answer.subject, answer.value))
        if camera not in cameras:
            raise UsageError(f"{answer}: {answer.dataset} has no such camera. It has {some_of(cameras, 12) or 'none'}.")
        if target != key_name(target):
            raise UsageError(f"{answer}: a camera's name has letters, digits and `_`. `{LEFT_OUT}` leaves it out.")
        stated[camera] = None if target == LEFT_OUT else target
    targets = [target for target in stated.values() if target]
    for target in (target for target in targets if targets.count(target) > 1):
        raise UsageError(f"--camera gives the name `{target}` to two cameras of {answers[0].dataset}. Keep one.")
    return stated


def map_cameras(
    layout: Mapping[str, Sequence[CameraView]], views: Sequence[CameraView], stated: Mapping[str, str | None]
) -> CameraMapping:
    """Match cameras to the layout's, each of which has the views of the datasets before. The surest rule is first."""
    mapping = CameraMapping()
    for camera, target in stated.items():
        mapping.add(camera, target, STATED)

    def open_pairs() -> list[_Pair]:
        free = [target for target in layout if target not in mapping.targets.values()]
        return [_Pair(v, target, layout[target]) for v in views if v.name not in mapping.targets for target in free]

    def take(pairs: list[_Pair], why: str) -> None:
        for pair in (pair for pair in pairs if len(pair.rivals_among(pairs)) == 1 and not pair.is_contradicted):
            mapping.add(pair.view.name, pair.target, "; ".join(filter(None, (why, pair.description))))
            mapping.is_inferred |= not pair.has_same_name

    every = open_pairs()
    alike = [pair for pair in every if pair.looks_most_alike(every)]
    is_disputed = [pair for pair in every if pair.has_same_name and set(pair.rivals_among(alike)) - {pair}]
    take([pair for pair in open_pairs() if pair.has_same_name and pair not in is_disputed], "same name")
    take([pair for pair in open_pairs() if pair in alike], "")
    if not any(pair in is_disputed for pair in open_pairs()):
        take([pair for pair in open_pairs() if pair.has_same_place], "their names mean the same")
        take([pair for pair in open_pairs() if pair.mounts == ("moving", "moving")], "the only wrist camera of each")
        is_one_each = len(layout) == len(views) and len(open_pairs()) == 1
        left = [pair for pair in open_pairs() if is_one_each and pair.mounts.count("moving") != 1]
        take(left, "the only camera left in each")
    for view in (view for view in views if view.name not in mapping.targets):
        pairs = [pair for pair in open_pairs() if pair.view is view]
        own = key_name(view.name)
        while own in (*layout, *mapping.targets.values()):
            own += "_2"
        has_no_peer = all(pair.is_mounted_otherwise and not pair.has_same_name for pair in pairs)
        if has_no_peer and (not pairs or any(mapping.targets.values())):
            mapping.add(
                view.name,
                own,
                "; ".join(filter(None, (_mount_text(view), "the others have none like it" * bool(layout)))),
            )
            mapping.is_inferred |= bool(pairs)
        else:
            mapping.questions.append(_question(view, pairs, own))
    return mapping


@dataclass(frozen=True)
class _Pair:
    """A camera of the dataset, beside one of the layout."""

    view: CameraView = field(compare=False)
    target: str
    others: Sequence[CameraView] = field(compare=False)  # what the layout's camera is in the datasets before
    camera: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "camera", self.view.name)

    def rivals_among(self, pairs: Sequence["_Pair"]) -> list["_Pair"]:
        """Return the pairs that have its camera or its target, itself included."""
        return [pair for pair in pairs if pair.camera == self.camera or pair.target == self.target]

    @property
    def likeness(self) -> float:
        return max((self.view.likeness(other) for other in self.others), default=0)

    def looks_most_alike(self, pairs: Sequence["_Pair"]) -> bool:
        rivals = (pair.likeness for pair in self.rivals_among(pairs) if pair != self)
        return self.likeness > max(_SAME_VIEW, max(rivals, default=0) + _MARGIN)

    @property
    def has_same_name(self) -> bool:
        return _plain(self.camera) == _plain(self.target)

    @property
    def has_same_place(self) -> bool:
        return bool(_places(self.camera)) and _places(self.camera) == self._target_places

    @property
    def _target_places(self) -> set[str]:
        return next(filter(None, map(_places, (self.target, *(other.name for other in self.others)))), set())

    @property
    def _seen_mounts(self) -> tuple[str | None, str | None]:
        return self.view.mount, next(filter(None, (other.mount for other in self.others)), None)

    @property
    def mounts(self) -> tuple[str | None, str | None]:
        """Return how each is mounted: as its pictures show, or else as its name says."""
        ours, theirs = self._seen_mounts
        return ours or _mount_of(_places(self.camera)), theirs or _mount_of(self._target_places)

    @property
    def is_mounted_otherwise(self) -> bool:
        return None not in self.mounts and self.mounts[0] != self.mounts[1]

    @property
    def is_contradicted(self) -> bool:
        """Return whether the pictures or the names say that these are different cameras."""
        ours, theirs = _places(self.camera), self._target_places
        is_across = bool({"wrist", "left", "right"} & (ours ^ theirs)) and not self.has_same_name
        if self.likeness > _SIMILAR_VIEW and not is_across:
            return None not in self._seen_mounts and self.is_mounted_otherwise
        return self.is_mounted_otherwise or (bool(ours and theirs) and not (ours <= theirs or theirs <= ours))

    @property
    def description(self) -> str:
        ours, theirs = self._seen_mounts
        both = {"moving": "both move with the arm", "fixed": "both are fixed"}[ours] if ours and ours == theirs else ""
        unlike = "the views differ" * (ours == theirs == "fixed" and self.likeness < _SIMILAR_VIEW)
        looks = f"the views look alike ({self.likeness:.2f})" if self.likeness > _SAME_VIEW else unlike
        return "; ".join(filter(None, (both or (theirs and f"{self.target} is {theirs}"), looks)))


def _plain(name: str) -> list[str]:
    return [word for word in words_of(name) if word not in _FILLERS]


def _places(name: str) -> set[str]:
    return {_PLACES[word] for word in words_of(name) if word in _PLACES}


def _mount_of(places: set[str]) -> str | None:
    return "moving" if "wrist" in places else "fixed" if places - {"left", "right"} else None


def _mount_text(view: CameraView) -> str:
    if not view.mount:
        return ""
    verdict = "it moves with the arm" if view.mount == "moving" else "it is fixed"
    return f"{verdict} ({view.changed_share:.0%} of its picture changes)"


def _question(view: CameraView, pairs: Sequence[_Pair], own: str) -> Question:
    def choice(meaning: str, target: str) -> Choice:
        return Choice(meaning, (Answer("camera", view.dataset, target, view.name),))

    ranked = sorted(pairs, key=lambda pair: (pair.is_mounted_otherwise, not pair.has_same_name, -pair.likeness))
    choices = [choice(f"it is {p.target}" + f" ({p.description})" * bool(p.description), p.target) for p in ranked]
    choices += [choice("it is another view, masked in the other datasets", own), choice("leave it out", LEFT_OUT)]
    seen = _mount_text(view) or "its pictures do not show how it is mounted"
    return Question(
        view.dataset, f"Which camera is {view.name} of {view.dataset}? {seen.capitalize()}.", tuple(choices)
    )
