"""Ordinary work in any order, against a plain model of the rule: what a person decided stays decided.

Every frame shows its own number, so the model speaks of frames and knows nothing of captures' records.
"""

import os
import shutil
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from benchmarks.redaction import frames_of
from egodata_assets.capture import ledger, rights
from egodata_assets.capture.ingest.amend import amend
from egodata_assets.capture.ingest.sheet import amendments_from, read_sheet
from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.core.errors import EgodataError, ErasedError
from egodata_assets.core.lake import open_lake
from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.core.records.base import now
from egodata_assets.core.records.rights import Right, RightsDecision
from egodata_assets.core.records.time import Interval
from egodata_assets.maintenance.erasure import removal
from egodata_assets.maintenance.erasure.scope import scope_of
from egodata_assets.pipeline import selection, staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import withdrawals
from egodata_assets.review.decisions import ReviewService
from egodata_assets_tests import factories as make
from egodata_assets_tests.harness import Platform

FRAMES, FPS, TRIM = 36, 30, 3
ATTEMPTS, LATE_ATTEMPT = [range(9, 21), range(24, 36)], range(3, 9)  # frames of the untrimmed take
PEOPLE = st.sampled_from(["c-014", "c-020", "c-033"])
ANY = st.integers(0, 11)
FORMS = st.sampled_from(["trimmed", "encoded again", "same bytes"])
CHANGES = ["form", "name", "episode", "key", "take"]
# Most faults need an upload that is about the very capture of a decision, which chance alone seldom gives.
THEN = st.tuples(st.sampled_from([*CHANGES, "copy", None]), FORMS)


@dataclass
class Upload:
    take: int
    form: str = "same bytes"
    person: str | None = None
    attempts: list = field(default_factory=lambda: list(ATTEMPTS))
    keys: dict = field(default_factory=dict)

    @property
    def first_frame(self):
        return 1000 * self.take + TRIM * (self.form == "trimmed")


@dataclass
class Model:
    takes_of: dict = field(default_factory=dict)  # by person
    withdrawn: set = field(default_factory=set)  # people
    gone: set = field(default_factory=set)  # takes that were erased or refused
    concealed: set = field(default_factory=set)  # frames
    rejections: set = field(default_factory=set)  # each a reviewer, a capture and its frames
    held_out: set = field(default_factory=set)  # frames
    tasks: dict = field(default_factory=dict)  # by capture
    outcomes: dict = field(default_factory=dict)  # by capture and a frame of the attempt
    touched: set = field(default_factory=set)  # takes that anything but their first upload has happened to

    def forbids(self, frame):
        barred = self.gone.union(*(self.takes_of.get(person, ()) for person in self.withdrawn))
        is_rejected = any(frame in frames for _, _, frames in self.rejections)
        return frame // 1000 in barred or frame in self.concealed or is_rejected


class Work(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cleanup = ExitStack()
        self.folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.cleanup.enter_context(pytest.MonkeyPatch.context()).setenv("EGODATA_HOME", str(self.folder / "home"))
        self.lake = self.cleanup.enter_context(open_lake())
        self.platform = Platform(self.lake, self.folder / "home")
        self.platform.program(privacy={"redact": []}, export={"width": 128, "height": 96})
        self.model, self.uploads, self.takes, self.erased, self.count = Model(), {}, 0, set(), 0

    def teardown(self):
        with self.cleanup:
            if self.takes:
                self.build()

    def next_number(self):
        self.count += 1
        return self.count

    def video(self, upload):
        path = self.folder / f"videos/{upload.take} {upload.form}.mp4"
        if not path.exists():
            options = {"preset": "veryfast", "crf": "28"} if upload.form == "encoded again" else None
            make.video(path, FRAMES - upload.first_frame % 1000, first=upload.first_frame, options=options)
        return path

    def send(self, capture, upload):
        folder, skipped = self.folder / f"upload{self.next_number()}", upload.first_frame % 1000
        episodes = [
            {"start_s": round((own.start - skipped) / FPS, 4), "end_s": round((own.stop - skipped) / FPS, 4)}
            for own in upload.attempts
        ]
        keys = {"task": "Pack", "outcome": "success", "episodes": episodes} | upload.keys
        make.with_manifest(folder, id=capture, contributor=upload.person, streams={"head": "take.mp4"}, **keys)
        shutil.copy(self.video(upload), folder / "take.mp4")
        with suppress(ErasedError):
            state = self.platform.ingest(folder)
            if state.revision > getattr(self.uploads.get(capture), "revision", 0):  # an old upload displaces nothing
                self.uploads[capture], upload.revision = upload, state.revision

    def new_take(self, person):
        self.takes += 1
        self.model.takes_of.setdefault(person, set()).add(self.takes)
        return self.takes

    def pick(self, number):
        capture = sorted(self.uploads)[number % len(self.uploads)]
        self.model.touched.add(self.uploads[capture].take)
        return capture, self.uploads[capture]

    def frames_in(self, upload, episode):
        first = upload.first_frame + round(episode.bounds.start_ns * FPS / 10**9)
        return range(first, first + episode.steps)

    def follow(self, capture, then):
        change, form = then
        if change == "copy":
            self.copy(self.uploads[capture].take - 1, form)
        elif change:
            self.revise(sorted(self.uploads).index(capture), form, change)
        self.build()

    @initialize(people=st.lists(PEOPLE, min_size=3, max_size=3))
    def first_uploads(self, people):
        for person in people:
            self.upload(person)

    @rule(person=PEOPLE)
    def upload(self, person):
        self.send(f"k{self.next_number():02d}", Upload(self.new_take(person), person=person))

    @precondition(lambda self: self.uploads)
    @rule(number=ANY, form=FORMS, change=st.sampled_from(CHANGES))
    def revise(self, number, form, change):
        capture, last = self.pick(number)
        upload = Upload(last.take, last.form, last.person, last.attempts, last.keys | {"note": str(self.count)})
        if change == "episode":
            upload.attempts = [LATE_ATTEMPT, *ATTEMPTS]
        elif change == "name" and last.person:
            upload.person = ("c" if "-" in last.person and form == "same bytes" else "worker ") + last.person[-3:]
        elif change == "form" and last.take not in self.erased:
            upload.form = form
        elif change == "take" and last.person:
            upload.take = self.new_take("c-" + last.person[-3:])
            self.model.touched.add(upload.take)
        self.send(capture, upload)

    @rule(number=ANY, form=FORMS)
    def copy(self, number, form):
        """Nothing can recognise a new encoding of what was erased, so none is made."""
        take = number % self.takes + 1
        made = [path.stem.partition(" ")[2] for path in sorted(self.folder.glob(f"videos/{take} *"))]
        self.model.touched.add(take)
        self.send(f"k{self.next_number():02d}", Upload(take, made[0] if take in self.erased else form))

    @precondition(lambda self: self.uploads)
    @rule(number=ANY, then=THEN, answer=st.sampled_from(["deliver\n{},No", "rights\n{},record", "consent\n{},No"]))
    def sheet_says_no(self, number, then, answer):
        capture, upload = self.pick(number)
        (path := self.folder / "sheet.csv").write_text("id," + answer.format(capture))
        amend(self.lake, amendments_from(self.lake, read_sheet(str(path)), [capture])[0], "Ada", "the forms")
        self.model.gone.add(upload.take)
        self.follow(capture, then)

    @precondition(lambda self: self.uploads)
    @rule(number=ANY, position=st.integers(0, 1), is_of_the_task=st.booleans(), then=THEN)
    def correct(self, number, position, is_of_the_task, then):
        capture, upload = self.pick(number)
        if is_of_the_task:
            self.model.tasks[capture] = f"Task {self.next_number()}"
            self.platform.amend(capture, {"task": self.model.tasks[capture]})
        elif self.platform.judge(capture).episodes:
            self.platform.amend(capture, {f"episodes.{position}.outcome": "unknown"})
            self.model.outcomes[capture, 1000 * upload.take + upload.attempts[position][3]] = "unknown"
        self.follow(capture, then)

    @precondition(lambda self: self.uploads)
    @rule(number=ANY, action=st.sampled_from(["hide", "cut"]), first=st.sampled_from([9, 15, 27]), then=THEN)
    def mark(self, number, action, first, then):
        capture, upload = self.pick(number)
        if self.platform.judge(capture).episodes:
            interval = Interval(start_ns=first * 10**9 // FPS, end_ns=(first + 3) * 10**9 // FPS)
            Reviewer(self.lake, capture, "Rae", "a letter").mark(
                action, interval, "head" * (action == "hide") or None, None
            )
            self.model.concealed |= {upload.first_frame + first + n for n in range(3)}
            self.follow(capture, then)

    @precondition(lambda self: self.uploads)
    @rule(
        number=ANY,
        position=ANY,
        then=THEN,
        grades=st.sampled_from([("bad", "good"), ("good", "bad"), ("good", "good")]),
        order=st.permutations("AB"),
    )
    def two_reviewers_grade_one_item(self, number, position, then, grades, order):
        """Both have opened it before either saves."""
        capture, upload = self.pick(number)
        state = self.platform.judge(capture)
        if not state.episodes:
            return
        episode = state.episodes[position % len(state.episodes)]
        for reviewer, grade in zip(order, grades, strict=True):
            desk = ReviewService(self.lake, state, reviewer, "reviewer")
            desk.grade(episode.id, {"task_fidelity": grade}, ReviewPolicy(), "all")
            frames = self.frames_in(upload, episode)
            if grade == "bad":
                self.model.rejections.add((reviewer, capture, frames))
            else:  # a reviewer may change their own mind
                own = {each for each in self.model.rejections if each[:2] == (reviewer, capture)}
                self.model.rejections -= {each for each in own if set(each[2]) & set(frames)}
        self.build()
        self.follow(capture, then)

    @rule(person=PEOPLE, action=st.sampled_from(["grant", "withdraw"]))
    def decide_rights(self, person, action):
        decision = RightsDecision(action=action, rights=tuple(Right), by="Ada", at=now())
        theirs = selection.affected_by_name(self.lake, "contributor", person)
        rights.decide_for_many(self.lake, ledger.contributor_rights(person), theirs, decision)
        (self.model.withdrawn.add if action == "withdraw" else self.model.withdrawn.discard)(person)

    @precondition(lambda self: any(upload.person for upload in self.uploads.values()))
    @rule(number=ANY, change=st.sampled_from(["name", "copy", "take"]), form=FORMS)
    def withdraw_and_upload(self, number, change, form):
        named = sorted(capture for capture, upload in self.uploads.items() if upload.person)
        capture = named[number % len(named)]
        self.decide_rights("c-" + self.uploads[capture].person[-3:], "withdraw")
        self.follow(capture, (change, form))

    @rule(person=PEOPLE)
    def erase(self, person):
        self.decide_rights(person, "withdraw")
        scope = scope_of(
            self.lake, selection.captures_belonging_to(self.lake, "contributor", person), person, "keep", "Ada", "asked"
        )
        removal.erase(self.lake, scope)
        self.uploads = {capture: upload for capture, upload in self.uploads.items() if capture not in scope.captures}
        self.erased |= self.model.takes_of.get(person, set())
        self.model.gone |= self.erased

    @rule()
    def build(self):
        model = self.model
        self.platform.judge_all(staleness.backlog(self.lake, user_programs()).stale)
        self.platform.judge_all(withdrawals.propagate_restrictions(self.lake))
        sound = {
            take for take in range(1, self.takes + 1) if take not in model.touched and not model.forbids(take * 1000)
        }
        try:
            release = self.platform.export(version=str(self.next_number()))
        except EgodataError as error:
            assert "held out by earlier versions" in str(error) or ("would be empty" in str(error) and not sound)
            return
        released = set()
        for split, episodes in release.result.plan.by_split().items():
            (video,) = (self.platform.folder(release) / "lerobot" / split).rglob("*.mp4")
            pictures = iter(frames_of(video))
            for episode in episodes:
                own = [next(pictures) for _ in range(episode.frames)]
                frames = {make.read_stamp(picture) for picture in own if np.ptp(picture) > 100}
                assert not [frame for frame in frames if model.forbids(frame)], episode.id
                assert episode.task == model.tasks.get(episode.capture, "Pack")
                corrected = {model.outcomes.get((episode.capture, frame)) for frame in frames} - {None}
                assert corrected <= {episode.outcome}, episode.id
                assert split != "train" or not frames & model.held_out, episode.id
                model.held_out |= frames if split != "train" else set()
                released |= frames
        assert {1000 * take + frame for take in sound for own in ATTEMPTS for frame in own} <= released


def test_no_release_holds_a_forbidden_frame_and_no_correction_is_lost():
    """EGODATA_TEST_HISTORIES tries more of them."""
    histories = int(os.environ.get("EGODATA_TEST_HISTORIES", "12"))
    run_state_machine_as_test(
        Work,
        settings=settings(
            max_examples=histories,
            stateful_step_count=8,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )


def test_one_history_with_every_kind_of_decision_and_the_upload_that_threatens_it():
    """A dozen random histories may miss any one of these."""
    work = Work()
    work.first_uploads(["c-014", "c-020", "c-020", "c-020", "c-020", "c-033"])
    work.correct(1, position=1, is_of_the_task=False, then=("episode", "same bytes"))
    work.mark(2, "hide", first=9, then=("form", "trimmed"))
    work.two_reviewers_grade_one_item(3, 0, then=("copy", "encoded again"), grades=("bad", "good"), order="AB")
    work.sheet_says_no(4, then=("key", "same bytes"), answer="deliver\n{},No")
    work.decide_rights("c-020", "grant")
    work.withdraw_and_upload(0, "name", "trimmed")
    work.copy(5, "encoded again")
    work.erase("c-033")
    work.teardown()
    assert work.model.concealed and work.model.rejections and work.model.outcomes
