import json
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egodata_assets.core.errors import EgodataError
from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.release import Split
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import build
from egodata_assets.release.splits.assignment import record_assignments
from egodata_assets.release.splits.evaluation import evaluation_sets, freeze
from egodata_assets.release.splits.leakage import GATES
from egodata_assets_tests import factories as make
from egodata_assets_tests.release.members import Member, assign, leakage_context

CLAIM = SplitClaim()
KEYS = st.fixed_dictionaries(
    {},
    optional={"contributor": st.tuples(st.sampled_from("abcdefgh")), "session": st.tuples(st.sampled_from("stuvwxyz"))},
)
TIES = st.lists(st.integers(0, 40).map("c{}".format), max_size=1)


def members_from(rows):
    pairs = [{f"c{n}", other} for n, row in enumerate(rows) for other in row[3] if int(other[1:]) < len(rows)]
    copies = [{name for pair in pairs if f"c{n}" in pair for name in pair} - {f"c{n}"} for n in range(len(rows))]
    return [
        Member(f"c{n}", keys, frames, relatives=ties, copies=copies[n])
        for n, (keys, frames, ties, _) in enumerate(rows)
    ]


MEMBERS = st.lists(st.tuples(KEYS, st.integers(2, 500), TIES, TIES), min_size=1, max_size=25).map(members_from)


@given(MEMBERS, st.integers(0, 25))
def test_nobody_is_in_two_splits_and_growth_moves_nothing(members, cut):
    old = {member.name for member in members[:cut]}
    first = assign([replace(member, copies=member.copies & old) for member in members[:cut]], CLAIM)
    second = assign(members, CLAIM, first.new)

    assert second.splits.items() >= first.splits.items()
    assert Split.TRAIN in second.splits.values()
    assert {*second.splits, *second.bridging} == {member.name for member in members}
    tied = [
        (m.name, other)
        for m in members
        for other in (*m.relatives, *m.copies)
        if {m.name, other} <= second.splits.keys()
    ]
    assert all(second.splits[one] == second.splits[other] for one, other in tied)
    kept = [member for member in members if member.name in second.splits]
    checks = GATES.judge(leakage_context(kept, second.splits, CLAIM, left_out=second.bridging))
    assert "quarantine" not in {check.disposition for check in checks}
    for key in ("contributor", "session"):
        pairs = {(m.keys[key], second.splits[m.name]) for m in members if key in m.keys and m.name in second.splits}
        assert len(pairs) == len({value for value, _ in pairs})


@given(MEMBERS, st.randoms())
def test_the_order_of_arrival_does_not_matter_and_a_rebuild_agrees(members, chance):
    first = assign(members, CLAIM)
    assert assign(chance.sample(members, len(members)), CLAIM).splits == first.splits
    assert assign(members, CLAIM, first.new).splits == first.splits


def test_splits_come_close_to_their_shares_and_follow_the_seed():
    members = [Member(f"c{n}", {}, 10) for n in range(100)]
    assert Counter(assign(members, CLAIM).splits.values()) == {"train": 80, "validation": 10, "test": 10}
    assert assign(members, CLAIM).splits != assign(members, SplitClaim(seed=1)).splits


def test_a_version_of_one_group_that_was_held_out_before_is_refused():
    members = [Member("a", {}, 90), Member("b", {}, 10)]
    first = assign(members, CLAIM)
    assert first.splits == {"a": "train", "b": "test"}
    assert assign(members[:1], CLAIM, first.new).splits == {"a": "train"}
    with pytest.raises(EgodataError, match=r"All of this version \(b\) was held out"):
        assign(members[1:], CLAIM, first.new)


def test_a_new_encoding_of_a_held_out_take_stays_held_out_after_that_take_is_replaced(platform, tmp_path):
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96})
    platform.ingest(make.video(tmp_path / "1.mp4", 120), id="a")
    platform.ingest(make.video(tmp_path / "2.mp4", first=1000), id="b")
    assert {e.capture: e.split for e in platform.export().result.plan.episodes} == {"a": "train", "b": "test"}
    platform.ingest(make.video(tmp_path / "3.mp4", first=2000), id="b")
    platform.ingest(make.video(tmp_path / "4.mp4", first=1000, options={"crf": "28"}), id="c")
    plan = platform.export(version="2").result.plan
    assert {e.capture: e.split for e in plan.episodes} == {"a": "train", "b": "test", "c": "test"}


def test_a_capture_that_ties_two_splits_together_is_left_out(platform, tmp_path):
    platform.ingest(make.video(tmp_path / "a.mp4", 20), id="a", contributor="x", session="1")
    platform.ingest(make.video(tmp_path / "b.mp4", 5, first=1000), id="b", contributor="y", session="2")
    platform.build()
    platform.ingest(make.video(tmp_path / "c.mp4", 6, first=2000), id="0", contributor="x", session="2")
    plan = platform.build(version="2").result.plan
    assert {e.capture: e.split for e in plan.episodes} == {"a": "train", "b": "test"}
    assert [(each.capture, each.code) for each in plan.excluded] == [("0", "bridges_splits")]


def test_the_leakage_gates_fire_on_a_leak_and_do_not_vouch_for_what_is_unknown():
    def judged(split_of_b, unsearchable=0, **b):
        members = [
            Member("a", {"contributor": ["X"], "device": ["1"]}, 5, [("session", "s")]),
            Member("b", frames=5, **b),
        ]
        claim = SplitClaim(hold_out=("contributor", "device"))
        return [
            c.disposition
            for c in GATES.judge(leakage_context(members, {"a": Split.TRAIN, "b": split_of_b}, claim, unsearchable))
        ]

    other = {"contributor": ["y"], "device": ["2"]}
    assert judged(Split.TEST, keys={"contributor": ["x"]}) == ["quarantine", "unverified", "accept"]
    assert (
        judged(Split.TRAIN, keys={"contributor": ["x"]}, relatives=["a"])
        == judged(Split.TEST, keys=other)
        == ["accept"] * 3
    )
    assert judged(Split.TEST, keys=other, relatives=["a"])[2] == "quarantine"
    assert judged(Split.TEST, keys=other, shared_values=[("session", "s")])[2] == "quarantine"
    assert judged(Split.TEST, 1, keys=other)[2] == "unverified"


def test_the_same_footage_with_other_logs_stays_in_one_split_and_the_release_says_why_none_is_held_out():
    assignment = assign([Member(name, {}, 5, [("footage", "f")]) for name in "ab"], CLAIM)
    assert assignment.splits == {"a": "train", "b": "train"}
    assert "No capture is held out" in assignment.notes[0]


@pytest.fixture
def ingest(platform, tmp_path):
    def program(**split):
        platform.program(privacy={"redact": []}, export={"width": 128, "height": 96}, split=split)
        platform.judge_all(ingest.names)

    def ingest(name, frames=6, **keys):
        ingest.names.append(name)
        path = make.video(tmp_path / f"v{len(ingest.names)}.mp4", frames, first=256 * len(ingest.names))
        return platform.ingest(path, id=name, **keys)

    ingest.names, ingest.program = [], program
    program()
    return ingest


def groups_of(plan):
    groups = {}
    for episode in plan.episodes:
        groups.setdefault(episode.group, set()).add(episode.capture)
    return sorted("".join(sorted(each)) for each in groups.values())


def test_sessions_retries_parents_seeds_objects_and_combinations_tie_captures(platform, ingest):
    ingest.program(hold_out=["objects", "task+environment"])
    keys = {
        "a": {"session": "s1"}, "b": {"session": "S1"},
        "c": {}, "d": {"episodes": "[{start_s: 0, end_s: 0.2, retries: c.000}]"},
        "e": {"parent": "gone"}, "f": {"crop_of": "gone"},
        "g": {"replay_seed": "7"}, "h": {"replay_seed": "7"},
        "i": {"objects": "cup, lid"}, "j": {"objects": "lid"},
        "k": {"task": "Pour", "environment": "x"}, "l": {"task": "Pour", "environment": "x"}, "m": {"task": "Pour"},
    }  # fmt: skip
    for name, own in keys.items():
        ingest(name, **{"objects": name, "task": name, "environment": "lab"} | own)
    plan = platform.build().result.plan
    assert groups_of(plan) == ["ab", "cd", "ef", "gh", "ij", "kl", "m"]
    assert plan.claim == "Held out by objects and task+environment."


def test_a_missing_key_is_never_held_out_and_narrows_excludes_or_refuses(platform, ingest):
    ingest("a", contributor="x"), ingest("b", contributor="y"), ingest("c", 2)
    plan = platform.build().result.plan
    assert {each.capture: each.split for each in plan.episodes}["c"] == "train"
    assert "Since no contributor is stated for 1 capture" in plan.claim
    ingest.program(unsupported="exclude")
    plan = platform.build(version="2").result.plan
    assert ([(each.capture, each.code) for each in plan.excluded], plan.claim) == (
        [("c", "no_key")],
        "Held out by contributor and session.",
    )
    ingest.program(unsupported="refuse")
    with pytest.raises(EgodataError, match="c has no contributor"):
        platform.build(version="3")


def test_one_session_can_be_split_by_episode_and_is_called_in_distribution(platform, ingest):
    episodes = [{"start_s": n / 10, "end_s": (n + 1) / 10} for n in range(10)]
    episodes[1] |= {"retries": "000"}
    episodes[3]["start_s"] = 0.25
    ingest("a", 30, contributor="x", session="s", episodes=json.dumps(episodes))
    ingest.program(by="episode")
    release = platform.build()
    plan = release.result.plan
    by_id = sorted(plan.episodes, key=lambda each: each.id)
    assert (by_id[0].group, by_id[2].group) == (by_id[1].group, by_id[3].group)
    assert (len({each.group for each in by_id}), len(plan.by_split())) == (8, 3)
    assert "**In-distribution" in (platform.folder(release) / "README.md").read_text()
    (held_out,) = plan.by_split()["test"]
    assert make.read_stamp(platform.load(release, "test")[0]["observation.images.head"]) == 256 + held_out.first_step

    ingest("b", contributor="y")
    ingest.program()
    assert [(e.capture, e.code) for e in platform.build(version="2").result.plan.excluded] == [("a", "bridges_splits")]


def test_a_frozen_set_and_its_scenes_are_never_trained_on_whatever_the_claim_becomes(egodata, platform, ingest, proven):
    ingest.program(hold_out=["scene"])
    ingest("a", 20, scene="dock", build="1.4"), ingest("b", 3, scene="cave", build="1.4")
    proven("1")
    freeze = ("release", "freeze", "ego", "1", "caves", "--seed", "7", "--json", "--metric")
    frozen = egodata(*freeze, "success rate").json
    assert (frozen["episodes"], frozen["build"], frozen["seed"]) == (["b.000"], "1.4", 7)
    assert egodata(*freeze, "success rate").json == frozen
    assert "already exists with different contents" in egodata(*freeze, "reward", status=1).err

    ingest.program(hold_out=["contributor"], shares={"train": 1, "validation": 0, "test": 0})
    ingest("c", scene="Cave"), ingest("d", scene="cave", parent="a"), ingest("e", view_of="b")
    release = platform.build(version="2").result
    assert {e.capture: e.split for e in release.plan.episodes} == {"a": "train", "b": "test", "c": "test", "e": "test"}
    assert ([each.capture for each in release.plan.excluded], release.leakage[-1].disposition) == (["d"], "accept")
    with pytest.raises(EgodataError, match="none can be trained on"):
        platform.build(version="3", id="b")
    leaked = leakage_context(
        [Member("z", {"scene": ["cave"]}, 5)], {"z": Split.TRAIN}, CLAIM, 0, evaluation_sets(platform.lake)
    )
    assert GATES.judge(leaked)[-1].disposition == "quarantine"


def test_uneven_groups_come_close_to_their_shares_whatever_the_seed():
    members = [Member(f"c{n}", {}, frames) for n, frames in enumerate([300, 300, 200, 50, 50, 40, 30, 20, 10])]
    for seed in range(20):
        splits = assign(members, SplitClaim(seed=seed)).splits
        filled = [sum(each.frames for each in members if splits[each.name] == name) for name in Split]
        assert filled == pytest.approx([800, 100, 100], abs=10)


def test_a_version_of_several_held_out_groups_is_refused_and_none_is_trained_on():
    members = [Member("a", {}, 80), Member("b", {}, 10), Member("c", {}, 10)]
    with pytest.raises(EgodataError, match="held out by earlier versions"):
        assign(members[1:], CLAIM, assign(members, CLAIM).new)


def split_of(platform, *chosen):
    """Plans those captures alone, and exports nothing."""
    planned = build.make_plan(platform.lake, user_programs(), "ego", "1", {}, {}, among=chosen)
    record_assignments(platform.lake, "ego", "1", planned.assignment)
    return planned.plan


def grouped(plan):
    return sorted(plan.captures.table.group_by("group").agg("id")["id"].list.join(""))


def splits_in(plan):
    return {episode.id: episode.split for episode in plan.episodes}


def test_a_chain_holds_through_a_capture_that_the_version_lacks(platform, ingest):
    ingest("a"), ingest("b", crop_of="a"), ingest("c", parent="b")
    ingest("d", contributor="x"), ingest("e", contributor="x"), ingest("f", view_of="e")
    ingest("g")
    for name, retried in ("hg", "ih"):
        ingest(name, episodes=f"[{{start_s: 0, end_s: 0.2, retries: {retried}.000}}]")
    assert grouped(split_of(platform, *"acdfgi")) == ["ac", "df", "gi"]


def test_a_seed_with_no_environment_may_be_of_any_and_lists_and_numbers_are_keys(platform, ingest, tmp_path):
    ingest("a", replay_seed="7", environment="dock"), ingest("b", replay_seed="7")
    ingest("c", replay_seed="8", environment="dock"), ingest("d", replay_seed="8", environment="cave")
    for number, (name, keys) in enumerate({"e": {"parent": ["c", "gone"]}, "f": {"replay_seed": 7}}.items()):
        folder = make.capture_folder(tmp_path / name, frames=6, first=9000 + 512 * number)
        (folder / "capture.yaml").unlink()
        (folder / "capture.json").write_text(json.dumps({"id": name} | keys))
        platform.ingest(folder)
    assert grouped(split_of(platform, *"abcdef")) == ["abf", "ce", "d"]


def test_a_capture_lacks_a_key_that_one_of_its_episodes_lacks(platform, ingest):
    ingest.program(hold_out=["task"], unsupported="exclude")
    ingest("a", episodes="[{start_s: 0, end_s: 0.1, task: Pour}, {start_s: 0.1, end_s: 0.2}]"), ingest("b", task="Stir")
    assert [(each.capture, each.code) for each in split_of(platform, "a", "b").excluded] == [("a", "no_key")]


def test_a_late_parent_follows_its_child_in_a_split_by_episode(platform, ingest):
    ingest.program(by="episode")
    ingest("a", 40), ingest("child", 4, parent="late")
    assert splits_in(split_of(platform, "a", "child")) == {"a.000": "train", "child.000": "test"}
    ingest("late", 20)
    ingest.program(by="episode", shares={"train": 1, "validation": 0, "test": 0})
    assert splits_in(split_of(platform, "a", "late"))["late.000"] == "test"


def test_what_a_frozen_set_was_made_from_is_frozen_too(platform, ingest):
    ingest("a", 20), ingest("crop", 3, crop_of="whole")
    freeze(platform.lake, platform.build().result.plan, [], "set", metric="reward", seed=0, build="1", by="Lee")
    ingest("whole")
    ingest.program(shares={"train": 1, "validation": 0, "test": 0})
    platform.lake.purge("decisions/splits")  # as in another program, which has recorded none
    assert splits_in(split_of(platform, "a", "whole")) == {"a.000": "train", "whole.000": "test"}


def test_another_spelling_of_a_held_out_contributor_is_held_out_too():
    members = [Member("a", {"contributor": ["c-010"]}, 90), Member("b", {"contributor": ["c-011"]}, 10)]
    later = assign([*members, Member("c", {"contributor": ["C11"]}, 500)], CLAIM, assign(members, CLAIM).new)
    assert later.splits == {"a": "train", "b": "test", "c": "test"}
