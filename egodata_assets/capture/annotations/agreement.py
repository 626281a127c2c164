"""Measures how well each pair of a capture's annotators agree, by kind of disagreement."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.labels import FAILURE_ONSET, FREE_TEXT, Dispute, Label, Layer, Visibility
from egodata_assets.core.records.time import HALF_MS_NS, NS_PER_S, to_s

BOUNDARY, UNMATCHED, TEXT = "boundary_deviation_s", "unmatched_labels", "task_label_disagreement"
IDENTITY, KEYPOINT, CAUSE = "identity_switches", "keypoint_error_px", "missed_failure_causes"
DENOMINATORS = {
    BOUNDARY: "boundaries of matched labels",
    UNMATCHED: "labels in the time that both covered",
    TEXT: "matched labels",
    IDENTITY: "matched boxes",
    KEYPOINT: "matched keypoints",
    CAUSE: "causes that either gave",
}
_MIN_TIME_IOU, _MIN_BOX_IOU = 0.3, 0.5  # intersection over union
_MOMENT_NS = NS_PER_S  # a moment is matched as if it lasted this long
_TIMED = (Layer.TASK, Layer.EPISODE, Layer.SUBTASK, Layer.EVENT)
_UNCOMPARED = ("narration", "transcription", "summary")


@dataclass(frozen=True)
class Observation:
    """One measurement of how far two annotators differ."""

    measure: str
    value: float  # a distance, or 1 where they differ
    layer: Layer
    annotators: tuple[str, str]
    texts: tuple[str, str] | None = None


@dataclass
class Agreement:
    """The measurements and disputes from comparing a capture's annotators."""

    policy: ReviewPolicy
    sizes: Mapping[str, tuple[int, int]]  # of each camera's upright picture
    observations: list[Observation] = field(default_factory=list)
    disputes: dict[object, Dispute] = field(default_factory=dict)
    # Labels matched in time, the first annotator's first.
    pairs: list[tuple[Label, Label]] = field(default_factory=list)

    def compare(self, labels: Sequence[Label]) -> "Agreement":
        """Compare the human labels of every pair of annotators, and return self."""
        work: dict[str, list[Label]] = {}
        for label in labels:
            if label.annotator and label.origin is Origin.HUMAN_LABEL:
                work.setdefault(label.annotator, []).append(label)
        for (first, ours), (second, theirs) in combinations(work.items(), 2):
            pair = _Pair(self, (min(first, second), max(first, second)), ours, theirs)
            pair.compare_times()
            pair.compare_causes()
            pair.compare_boxes()
            pair.compare_keypoints()
        return self


@dataclass(frozen=True)
class _Pair:
    into: Agreement
    names: tuple[str, str]
    ours: list[Label]
    theirs: list[Label]

    def _of(self, layer: Layer, kind: str) -> tuple[list[Label], list[Label]]:
        ours, theirs = (
            [label for label in labels if (label.layer, label.kind) == (layer, kind)]
            for labels in (self.ours, self.theirs)
        )
        return ours, theirs

    def _observe(self, measure: str, value: float, layer: Layer, texts: tuple[str, str] | None = None) -> None:
        self.into.observations.append(Observation(measure, value, layer, self.names, texts))

    def _dispute(self, measure: str, message: str, *labels: Label) -> None:
        start_ns, end_ns = min(label.start_ns for label in labels), max(label.end_ns for label in labels)
        ids = tuple(label.id for label in labels)
        dispute = Dispute(measure=measure, labels=ids, start_ns=start_ns, end_ns=end_ns, message=message)
        self.into.disputes.setdefault((measure, ids), dispute)

    def compare_times(self) -> None:
        kinds = [_timed_kinds(self.ours), _timed_kinds(self.theirs)]
        # Annotators with no kind of label in common were given different jobs.
        for layer, kind in kinds[0] | kinds[1] if kinds[0].keys() & kinds[1].keys() else ():
            ours, theirs = self._of(layer, kind)
            matches = list(_matched_in_time(ours, theirs))
            self.into.pairs += matches
            for a, b in matches:
                self._compare_two(a, b)
            matched = {label.id for match in matches for label in match}
            for labels, others in ((ours, self.theirs), (theirs, self.ours)) if kind != FAILURE_ONSET else ():
                first, end = min(other.start_ns for other in others), max(other.end_ns for other in others)
                for label in (
                    label for label in labels if label.id in matched or (label.start_ns < end and label.end_ns > first)
                ):
                    self._observe(UNMATCHED, label.id not in matched, layer)
                    if label.id not in matched:
                        self._dispute(UNMATCHED, f"Only one annotator has “{label.title}”.", label)

    def _compare_two(self, a: Label, b: Label) -> None:
        are_moments = a.start_ns == a.end_ns and b.start_ns == b.end_ns
        apart_s = [to_s(abs(a.start_ns - b.start_ns)), to_s(abs(a.end_ns - b.end_ns))][: 2 - are_moments]
        for deviation_s in apart_s:
            self._observe(BOUNDARY, deviation_s, a.layer)
        if max(apart_s) > self.into.policy.boundary_s:
            self._dispute(BOUNDARY, f"The bounds of “{a.title}” are {max(apart_s):.2f} s apart.", a, b)
        if a.kind not in FREE_TEXT:
            first, second = (_meaning(side) for side in sorted((a, b), key=lambda label: label.annotator or ""))
            self._observe(TEXT, first != second, a.layer, (first, second))
            if first != second:
                self._dispute(TEXT, f"One annotator has “{first}”, and another “{second}”.", a, b)

    def compare_causes(self) -> None:
        """Compare failure causes, unless either annotator only drew shapes and so was not asked for them."""
        if not (_timed_kinds(self.ours) and _timed_kinds(self.theirs)):
            return
        ours, theirs = self._of(Layer.EVENT, FAILURE_ONSET)
        same = np.array([[_cause(a) == _cause(b) for b in theirs] for a in ours]).reshape(len(ours), len(theirs))
        matches = _best_matches(_iou(_spans(ours), _spans(theirs)) * same, 1e-9)
        matched = {label.id for a, b in matches for label in (ours[a], theirs[b])}
        for _ in matches:
            self._observe(CAUSE, 0, Layer.EVENT)
        for label in (event for event in (*ours, *theirs) if event.id not in matched):
            self._observe(CAUSE, 1, Layer.EVENT)
            self._dispute(CAUSE, f"Only one annotator gives the cause “{_cause(label)}”.", label)

    def _scenes(self, kind: str) -> Iterator[tuple[list[tuple[Label, Numbers]], list[tuple[Label, Numbers]]]]:
        """Yield both annotators' shapes in one camera, at every time for which either drew one."""
        both = self._of(Layer.GEOMETRY, kind)
        for stream in dict.fromkeys(label.stream for label in both[0]) if both[1] else ():
            all_tracks = [[_Track.of(label) for label in labels if label.stream == stream] for labels in both]
            for at_ns in sorted({int(start) for tracks in all_tracks for track in tracks for start in track.starts_ns}):
                ours, theirs = (
                    [(t.label, p) for t in tracks if (p := t.at(at_ns)) is not None] for tracks in all_tracks
                )
                if ours and theirs:
                    yield ours, theirs

    def compare_boxes(self) -> None:
        """Count identity switches. As in CLEAR MOT, matched boxes stay matched while they overlap."""
        last: dict[object, Label] = {}
        for ours, theirs in self._scenes("box"):
            overlaps = _iou(np.array([box for _, box in ours]), np.array([box for _, box in theirs]))
            kept = np.array([[_is_matched(last, a, b) for b, _ in theirs] for a, _ in ours])
            for row, column in _best_matches(overlaps, _MIN_BOX_IOU, kept, favour=len(ours)):
                a, b = ours[row][0], theirs[column][0]
                keys = [(side, _identity(label)) for side, label in enumerate((a, b))]
                has_switched = any(key in last for key in keys) and not kept[row, column]
                self._observe(IDENTITY, has_switched, Layer.GEOMETRY)
                if has_switched:
                    self._dispute(IDENTITY, f"The annotators differ on which “{a.title}” is which.", a, b)
                last |= dict(zip(keys, (b, a), strict=True))

    def compare_keypoints(self) -> None:
        for ours, theirs in self._scenes("keypoints"):
            size = self.into.sizes.get(ours[0][0].stream or "")
            errors = {
                (row, column): distances[np.isfinite(distances)]
                for row, (a, one) in enumerate(ours)
                for column, (b, other) in enumerate(theirs)
                if size and (a.text, a.hand, len(one)) == (b.text, b.hand, len(other))
                for distances in [np.linalg.norm((one - other).reshape(-1, 2) * size, axis=1)]
            }
            closeness = np.zeros((len(ours), len(theirs)))
            for at, distances in errors.items():
                closeness[at] = 10**6 - distances.mean() if len(distances) else 0
            for row, column in _best_matches(closeness, 1):
                for distance in errors[row, column]:
                    self._observe(KEYPOINT, float(distance), Layer.GEOMETRY)
                if (worst := errors[row, column].max()) > self.into.policy.keypoint_px:
                    message = f"A keypoint of “{ours[row][0].title}” is {worst:.0f} px apart."
                    self._dispute(KEYPOINT, message, ours[row][0], theirs[column][0])


@dataclass(frozen=True)
class _Track:
    label: Label
    starts_ns: np.ndarray[tuple[int], np.dtype[np.int64]]

    @classmethod
    def of(cls, label: Label) -> "_Track":
        return cls(label, np.array([shape.start_ns for shape in label.shapes], np.int64))

    def at(self, time_ns: int) -> Numbers | None:
        """Return the shape's points at a time, as its labelling tool showed them, with NaN for those out of view."""
        if not self.label.start_ns - HALF_MS_NS <= time_ns <= self.label.end_ns + HALF_MS_NS:
            return None
        index = int(np.searchsorted(self.starts_ns, time_ns + HALF_MS_NS, "right")) - 1
        shape, following = self.label.shapes[index], self.label.shapes[index + 1 : index + 2]
        has_ended = time_ns + HALF_MS_NS >= shape.end_ns and time_ns > shape.start_ns + HALF_MS_NS
        if index < 0 or has_ended or shape.visibility in (Visibility.OUT_OF_VIEW, Visibility.TRACKING_LOST):
            return None
        points = np.array(shape.points)
        if shape.moves_on and following and len(following[0].points) == len(points):
            share = (time_ns - shape.start_ns) / (following[0].start_ns - shape.start_ns)
            points += share * (np.array(following[0].points) - points)
        if shape.each_point:
            points[np.repeat([visibility is Visibility.OUT_OF_VIEW for visibility in shape.each_point], 2)] = np.nan
        return points


def _timed_kinds(labels: Sequence[Label]) -> dict[tuple[Layer, str], None]:
    return dict.fromkeys(
        (label.layer, label.kind) for label in labels if label.layer in _TIMED and label.kind not in _UNCOMPARED
    )


def _meaning(label: Label) -> str:
    return ", ".join(filter(None, [label.text, label.outcome, label.hand, label.visibility])) or label.kind


def _cause(label: Label) -> str:
    return " ".join((label.reason or label.text).casefold().split())


def _identity(label: Label) -> tuple[str, ...]:
    return label.objects or (label.id,)


def _is_matched(last: Mapping[object, Label], a: Label, b: Label) -> bool:
    partners = (last.get((side, _identity(label))) for side, label in enumerate((a, b)))
    return [partner and _identity(partner) for partner in partners] == [_identity(b), _identity(a)]


def _matched_in_time(ours: Sequence[Label], theirs: Sequence[Label]) -> Iterator[tuple[Label, Label]]:
    """Match labels by overlap in time, one connected group at a time, since a full matrix would be too large."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    a, b, labels = _spans(ours), _spans(theirs), [*ours, *theirs]
    order, reach = np.argsort(b[:, 0]), (a[:, 1] - a[:, 0]) / _MIN_TIME_IOU
    firsts, ends = np.searchsorted(b[order, 0], [a[:, 0] - reach, a[:, 1]])
    links = [
        (row, len(ours) + column)
        for row, near in enumerate(order[first:end] for first, end in zip(firsts, ends, strict=True))
        for column in near[_iou(a[row : row + 1], b[near])[0] >= _MIN_TIME_IOU]
    ]
    graph = coo_array((np.ones(len(links)), np.array(links, int).reshape(-1, 2).T), shape=(len(labels),) * 2)
    groups: dict[int, tuple[list[Label], list[Label]]] = {}
    for index, group in enumerate(connected_components(graph, directed=False)[1]):
        groups.setdefault(group, ([], []))[index >= len(ours)].append(labels[index])
    for left, right in (members for members in groups.values() if all(members)):
        same = np.array([label.title for label in left], object)[:, None] == np.array(
            [label.title for label in right], object
        )
        overlaps = _iou(_spans(left), _spans(right))
        yield from ((left[row], right[column]) for row, column in _best_matches(overlaps, _MIN_TIME_IOU, same))


def _spans(labels: Sequence[Label]) -> Numbers:
    spans = np.array([(label.start_ns, label.end_ns) for label in labels], float).reshape(-1, 2)
    return np.asarray(spans + (spans[:, :1] == spans[:, 1:]) * np.array([-0.5, 0.5]) * _MOMENT_NS)


def _iou(ours: Numbers, theirs: Numbers) -> Numbers:
    """Return the intersection over union of every pair of rows, each holding two opposite corners."""
    half, a, b = ours.shape[1] // 2, ours[:, None], theirs[None]
    shared = (np.minimum(a[..., half:], b[..., half:]) - np.maximum(a[..., :half], b[..., :half])).clip(0).prod(axis=2)
    sizes = sum((boxes[..., half:] - boxes[..., :half]).prod(axis=2) for boxes in (a, b))
    return np.asarray(shared / np.maximum(sizes - shared, 1e-12))


def _best_matches(
    scores: Numbers, min_score: float, favoured: object = False, favour: float = 1e-6
) -> list[tuple[int, int]]:
    """Return the assignment with the highest total score, using only pairs that reach `min_score`."""
    from scipy.optimize import linear_sum_assignment

    allowed = scores >= min_score
    rows, columns = linear_sum_assignment((scores + favour * np.asarray(favoured)) * allowed, maximize=True)
    return [(int(row), int(column)) for row, column in zip(rows, columns, strict=True) if allowed[row, column]]
