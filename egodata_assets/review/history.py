"""The decisions that stand on an item of the queue, as its reviewers are shown them."""

from collections.abc import Iterable, Sequence
from typing import Any

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.history import LabelHistory
from egodata_assets.capture.annotations.reviews import ACCEPT, LabelReviews, in_force
from egodata_assets.capture.episodes.reviews import is_objection, reviews_of_episode
from egodata_assets.capture.privacy.log import not_taken_back
from egodata_assets.capture.privacy.marks import standing_marks
from egodata_assets.capture.privacy.reviewed import extent_of, fails_against, is_review_of, is_still_cut
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.core.records.labels import ATTEMPT, DRAWN, REVIEW, Label
from egodata_assets.core.records.manifest import person_key
from egodata_assets.core.records.privacy import MARKS, SPEECH, PrivacyDecision
from egodata_assets.core.records.reviews import RequestedEpisode, RequestEntry, Review
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.core.records.time import to_s
from egodata_assets.review.requests import Request

type Row = dict[str, Any]

_SETTLED = {"accept": "let {} pass", "reject": "rejected the take for {}", "repeat": "asked for the take again for {}"}
_MARKED = {"hide": "hid a box", "mute": "muted", "cut": "cut"}
_DISMISSED: dict[str | None, str] = {None: "findings", MARKS: "people's marks", SPEECH: "speech"}


class Decided:
    """A capture's decisions, read once. `reader` is the reviewer who looks at them."""

    def __init__(self, lake: Lake, state: CaptureState, policy: ReviewPolicy, reader: str) -> None:
        self._state, self._policy, self._reader = state, policy, person_key(reader)
        self._reviews = lake.history(ledger.reviews(state.id), Review)
        self._in_force = in_force(self._reviews)
        self._labels = LabelReviews(LabelHistory.of(lake, state.id), self._in_force)
        self._privacy = not_taken_back(lake.history(ledger.privacy_decisions(state.id), PrivacyDecision))

    def on_everything(self) -> list[Row]:
        """Return every decision in force, with those on episodes and labels that have since changed or gone."""
        grades = [
            self._row(review, f"found {_words(review.check)} {review.value}, in {review.target}")
            for review in self._in_force
            if review.of == "episode"
        ]
        labels = [
            self._row(review, _on_label(review, self._labels.history))
            for review in self._in_force
            if review.of == "label"
        ]
        return [*grades, *labels, *self.on_quarantines(), *self.on_privacy()]

    def on_requests(self, requests: Iterable[Request]) -> list[Row]:
        """Return requests for review as rows."""
        about = {"of": "request", "check": None, "value": None, "objects": False, "is_current": True}
        return [
            about | {"id": request.id} | self._attribution(request.entry, f"sent {_times(request.episode)} to review")
            for request in requests
        ]

    def on_episode(self, episode: Episode) -> list[Row]:
        """Return the grades that bear on an episode, with those of its earlier forms."""
        current, earlier = reviews_of_episode(
            episode, episode.review.seen, self._state.footage, self._reviews, self._policy
        )
        rows = [self._row(review, f"found {_words(review.check)} {review.value}") for review in current]
        return rows + [
            self._row(review, f"found {_words(review.check)} {review.value}, in {review.target} as it was then")
            | {"is_current": False}
            for review in earlier
        ]

    def on_label(self, label: Label) -> list[Row]:
        """Return the decisions on a label, on its successors, and on other corrections of its predecessor."""
        history = self._labels.history
        relatives = {
            relative.id: relative
            for key in (label.id, label.supersedes)
            for relative in history.heirs.get(key or "", ())
        }
        rows: dict[str, Row] = {}
        for relative in (label, *relatives.values()):
            for review in (*self._labels.acceptances(relative), *self._labels.rejections(relative)):
                row = self._row(review, _on_label(review, history))
                rows.setdefault(review.id, row | {"is_current": relative is label})
        return list(rows.values())

    def on_quarantines(self) -> list[Row]:
        """Return the decisions that settled a quarantine."""
        return [
            self._row(review, _SETTLED[review.disposition].format(review.check))
            for review in self._in_force
            if review.of == "quarantine" and review.disposition in _SETTLED
        ]

    def on_privacy(self) -> list[Row]:
        """Return the passes, fails and marks that bear on the clips."""
        clips, footage, rows = self._state.privacy.clips, self._state.footage, []
        fails, marks = fails_against(self._privacy, clips), standing_marks(self._privacy)
        for decision in self._privacy:
            is_current = is_review_of(decision, clips) and is_still_cut(decision, self._state.privacy.cuts)
            if decision in fails or (decision.action == "pass" and is_current):
                what = f"{decision.action}ed {', '.join(map(str, extent_of(decision))) or 'the whole take'}"
            elif decision in marks or (decision.action in ("dismiss", "waive") and decision.footage == footage):
                what = _on_mark(decision)
            else:
                continue
            starts = [interval.start_ns for interval in (decision.interval, *extent_of(decision)) if interval]
            about = {"id": decision.id, "of": "privacy", "objects": decision in fails, "is_current": True}
            about |= {"action": decision.action, "check": "privacy"}
            about |= {"value": decision.action if decision.action in ("pass", "fail") else None}
            rows.append(about | self._attribution(decision, what) | {"start_s": to_s(starts[0]) if starts else None})
        return rows

    def _row(self, review: Review, what: str) -> Row:
        about = review.model_dump(include={"of", "target", "check", "value", "disposition"}) | {
            "id": review.id,
            "is_current": True,
        }
        return about | {"objects": is_objection(review, self._policy)} | self._attribution(review, what)

    def _attribution(self, decision: Review | PrivacyDecision | RequestEntry, what: str) -> Row:
        is_own = person_key(decision.by) == self._reader
        why = None if decision.why in ("pass", "fail") else decision.why  # which stand in for an empty note
        return {"by": decision.by, "is_own": is_own, "what": what, "why": why, "at": decision.at.isoformat()}


def in_words(rows: Sequence[Row]) -> list[str]:
    """Return each decision as a sentence."""
    return [f"{row['by']} {row['what']}" + (f" (“{row['why']}”)." if row["why"] else ".") for row in rows]


def _on_label(review: Review, history: LabelHistory) -> str:
    if not (label := history.every.get(review.target)):
        return f"{review.value}ed a label"
    what, was = f"{review.value}ed “{label.title}”", history.every.get(label.supersedes or "")
    if review.value == ACCEPT and label.method.name == DRAWN:
        what = "marked an episode" if label.kind == ATTEMPT else f"marked “{label.title}”"
    elif review.value == ACCEPT and label.method.name == REVIEW and was:
        if was.title != label.title:
            what = f"reworded “{was.title}” as “{label.title}”"
        elif (was.start_ns, was.end_ns, was.outcome) != (label.start_ns, label.end_ns, label.outcome):
            what = f"corrected “{label.title}”"
    return f"{what}, {_times(label)}"


def _on_mark(decision: PrivacyDecision) -> str:
    if decision.action == "waive":
        return f"waived the check for {decision.kind}"
    what = _MARKED.get(decision.action) or f"dismissed {_DISMISSED.get(decision.kind, decision.kind)}"
    what = "hid the picture" if decision.action == "hide" and not decision.area else what
    return f"{what} from {decision.interval}" if decision.interval else f"{what} in the whole take"


def _times(span: Label | RequestedEpisode) -> str:
    return f"{to_s(span.start_ns):.2f} to {to_s(span.end_ns):.2f} s"


def _words(name: str) -> str:
    return name.replace("_", " ")
