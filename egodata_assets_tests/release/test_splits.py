from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.release import Split
from egodata_assets.release.splits import GATES, Assigned, Member, assign
from egodata_assets_tests import factories as make

CLAIM = SplitClaim()
KEYS = st.fixed_dictionaries(
    {}, optional={"contributor": st.sampled_from("abcdefgh"), "session": st.sampled_from("stuvwxyz")}
)
MEMBERS = st.lists(st.tuples(KEYS, st.integers(2, 500)), min_size=1, max_size=25).map(
    lambda rows: [Member(f"c{n}", keys, frames) for n, (keys, frames) in enumerate(rows)]
)


@given(MEMBERS, st.integers(0, 25))
def test_nobody_is_in_two_splits_and_growth_moves_nothing(members, cut):
    first = assign(members[:cut], CLAIM, {})
    second = assign(members, CLAIM, first.new)

    assert second.splits.items() >= first.splits.items()
    assert Split.TRAIN in second.splits.values()
    assert {*second.splits, *second.bridging} == {member.capture for member in members}
    for key in ("contributor", "session"):
        pairs = {
            (m.keys[key], second.splits[m.capture]) for m in members if key in m.keys and m.capture in second.splits
        }
        assert len(pairs) == len({value for value, _ in pairs})


@given(MEMBERS, st.randoms())
def test_the_order_of_arrival_does_not_matter_and_a_rebuild_agrees(members, chance):
    first = assign(members, CLAIM, {})
    assert assign(chance.sample(members, len(members)), CLAIM, {}).splits == first.splits
    assert assign(members, CLAIM, first.new).splits == first.splits


def test_splits_come_close_to_their_shares_and_follow_the_seed():
    members = [Member(f"c{n}", {}, 10) for n in range(100)]
    assert Counter(assign(members, CLAIM, {}).splits.values()) == {"train": 80, "validation": 10, "test": 10}
    assert assign(members, CLAIM, {}).splits != assign(members, SplitClaim(seed=1), {}).splits


def test_one_group_is_all_train_even_if_it_was_held_out_before_and_the_release_says_so():
    members = [Member("a", {}, 90), Member("b", {}, 10)]
    first = assign(members, CLAIM, {})
    alone = assign(members[1:], CLAIM, first.new)
    assert (first.splits, alone.splits, alone.new) == ({"a": "train", "b": "test"}, {"b": "train"}, {})
    assert "one from test is train here" in alone.notes[0]


def test_a_capture_that_ties_two_splits_together_is_left_out(platform, tmp_path):
    platform.ingest(make.video(tmp_path / "a.mp4", 20), id="a", contributor="x", session="1")
    platform.ingest(make.video(tmp_path / "b.mp4", 5), id="b", contributor="y", session="2")
    platform.build()
    platform.ingest(make.video(tmp_path / "c.mp4", 6), id="0", contributor="x", session="2")
    plan = platform.build(version="2").result.plan
    assert {e.capture: e.split for e in plan.episodes} == {"a": "train", "b": "test"}
    assert [(each.capture, each.code) for each in plan.excluded] == [("0", "bridges_splits")]


def test_the_leakage_gate_fires_on_a_leak_and_does_not_vouch_for_a_missing_key():
    members = [Member("a", {"contributor": "X", "session": "1"}, 5), Member("b", {"contributor": "x"}, 5)]

    def judged(split_of_b):
        return [
            check.disposition for check in GATES.judge(Assigned(members, {"a": Split.TRAIN, "b": split_of_b}, CLAIM))
        ]

    assert judged(Split.TEST) == ["quarantine", "unverified"]
    assert judged(Split.TRAIN) == ["accept", "accept"]


def test_the_same_footage_with_other_logs_stays_in_one_split_and_the_release_says_why_none_is_held_out():
    assignment = assign([Member("a", {}, 5, "f"), Member("b", {}, 5, "f")], CLAIM, {})
    assert assignment.splits == {"a": "train", "b": "train"}
    assert "No capture is held out" in assignment.notes[0]
