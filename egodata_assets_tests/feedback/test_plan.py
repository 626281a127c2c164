"""From a lake and its trials to a plan, a new version of the program, and what erasure leaves of those."""

import dagster as dg
import pytest
import yaml

from egodata_assets.core.errors import EgodataError
from egodata_assets.core.records.checks import Check
from egodata_assets.defs import feedback
from egodata_assets.defs.resources import LakeResource
from egodata_assets.maintenance.erasure import removal
from egodata_assets.maintenance.erasure.scope import scope_of
from egodata_assets.pipeline.run import user_programs
from egodata_assets.reports.feedback import proposals
from egodata_assets.reports.feedback.proposals import Edit, Proposal
from egodata_assets.reports.feedback.sync import SyncEvidence
from egodata_assets_tests.feedback.conftest import trials

DIM_FAILS = [*trials(27, 3, task="Walk", lighting="bright"), *trials(6, 24, task="Walk", lighting="dim")]


def own_program(home, text):
    (home / "programs").mkdir(parents=True, exist_ok=True)
    (home / "programs/game.yaml").write_text(text)
    return home / "programs/game.yaml"


def test_a_missing_condition_comes_before_coverage_and_accepting_it_makes_a_new_version(
    frozen, report, egodata, home, lake
):
    old = "# Ours.\nextends: game\ncoverage:\n  Lighting: {bright: 50}  # for the buyer\n"
    path = own_program(home, old)
    before = egodata("feedback", "plan", "game", "--json").json
    report(episodes="train", trials=[*DIM_FAILS, {"outcome": "unknown", "lighting": "dim"}])

    plan = egodata("feedback", "plan", "game", "--json").json
    proposal = plan["steps"][0]["proposal_id"]

    assert (before["trials"], [each["value"] for each in before["steps"]]) == (0, ["bright"])
    assert (plan["trials"], [each["value"] for each in plan["steps"]]) == (60, ["dim", "bright"])
    assert [plan["findings"][0][key] for key in ("failures", "trials", "others_rate", "trained")] == [24, 30, 0.1, 0]
    assert f"accept game {proposal}" in egodata("feedback", "plan", "game").out
    assert proposal in egodata("feedback", "accept", "game", "1", "--by", "Lee", status=1).err

    egodata("feedback", "accept", "game", proposal, "--by", "Lee")

    (change,) = proposals.accepted_changes(lake, "game")
    assert yaml.safe_load(change.new)["coverage"] == {"Lighting": {"bright": 50, "dim": 10}}
    assert (change.old, change.new, change.by, user_programs().get("game").version) == (old, path.read_text(), "Lee", 2)
    assert "# Ours." in change.new
    assert "# for the buyer" in change.new
    assert "as version 2" in egodata("feedback", "accept", "game", proposal, "--by", "Lee", status=1).err

    report("later", episodes="train", trials=[*trials(18, 2, task="Walk"), *trials(0, 20, task="Swim")])
    later = egodata("feedback", "plan", "game", "--json").json
    assert [each["value"] for each in later["steps"]] == ["bright", "dim", "Swim"]
    assert not any(each["is_claimed"] for each in later["findings"])


def test_the_device_whose_tasks_fail_is_first_with_its_sync_evidence(session, platform, proven, report, egodata):
    platform.program("game", split={"shares": {"train": 1, "validation": 0, "test": 0}})
    failures = dict(zip("abcdef", (16, 18, 15, 3, 2, 4), strict=True))
    for task in failures:
        no_lookup = {"video": {"path": "obs.mp4", "fps": 30}}
        session(task, task=task, **({"device": "rig-1"} | no_lookup if task in "abc" else {"device": "rig-2"}))
    proven("1", "game")
    report(episodes="train", trials=[each for task, n in failures.items() for each in trials(20 - n, n, task=task)])

    (step,) = egodata("feedback", "plan", "game", "--json").json["steps"]
    egodata("feedback", "accept", "game", step["proposal_id"], "--by", "Lee")

    assert (step["key"], step["value"]) == ("device", "rig-1")
    assert "`tick_lookup` is unverified in 3 of its 3 captures, and 0 of 3" in step["why"]
    assert [platform.judge(each).disposition.holds for each in "ad"] == [True, False]


def test_a_larger_residual_proposes_a_tolerance_between_the_devices():
    def residual(ms):
        return [
            Check(name="sync_residual", family="sync", disposition="accept", observed=ms, message="", rule_version=1)
        ]

    evidence = SyncEvidence(None, user_programs().get("ego"))
    vars(evidence)["_checks"] = [("a", residual(15)), ("a", residual(17)), ("b", residual(1)), ("b", residual(3))]

    assert [each.proposal.edits for each in evidence.anomalies("a")] == [
        (Edit(path=("thresholds", "sync_ms"), value=9),)
    ]
    assert not evidence.anomalies("b")


def test_a_built_in_program_is_written_out_and_an_invalid_change_leaves_all_as_it_was(lake, home):
    def change(value):
        edits = (Edit(path=("thresholds", "sync_ms"), value=value),)
        return proposals.apply(lake, user_programs(), "ego", Proposal(words="", edits=edits), "Lee", "a test")

    built_in = user_programs().files()["ego"].read_text()
    with pytest.raises(EgodataError, match="would not be valid"):
        change(-1)
    assert not (home / "programs").exists()
    assert not proposals.accepted_changes(lake, "ego")

    change(9)

    lines = (home / "programs/ego.yaml").read_text().splitlines()
    assert [each for each in lines if each not in built_in.splitlines()] == ["  sync_ms: 9", "version: 2"]
    assert len(lines) == len(built_in.splitlines()) + 2


def test_erasure_takes_a_contributor_out_of_the_logs_and_breaks_no_command(frozen, report, egodata, home, lake):
    (episode,) = frozen.by_split()["train"]
    gone, kept = ("Ana Ruiz", "Bo Chen")[:: 1 if episode.capture == "one" else -1]
    own_program(home, f"extends: game\ncoverage: {{contributor: {{{gone}: 5}}}}\n")
    theirs = trials(1, 1, contributor=gone.upper(), notes=f"As in {episode.id}, by {gone}")
    for name in ("a", "b"):
        report(
            name, episodes="train", evaluation="caves", trials=[*DIM_FAILS, *theirs, *trials(1, 1, contributor=kept)]
        )
    proposal = egodata("feedback", "plan", "game", "--json").json["steps"][0]["proposal_id"]
    egodata("feedback", "accept", "game", proposal, "--by", "Lee")

    removal.erase(lake, scope_of(lake, [episode.capture], gone, "ask", "Lee", "asked"))

    entries = [*lake.store.list("decisions/feedback"), *lake.store.list("decisions/programs")]
    logs = b"".join(lake.store.read(each.key) for each in entries).decode().lower()
    assert (gone.lower() in logs, episode.id in logs, kept.lower() in logs) == (False, False, True)
    plan = egodata("feedback", "plan", "game", "--json").json
    assert (plan["trials"], plan["steps"][0]["value"]) == (64, "dim")
    assert "erased" in plan["notes"][0]
    assert "was erased" in egodata("feedback", "compare", "a", "b").out
    assert "was erased" in report(release=frozen.digest, status=1)
    assert "erased" in egodata("trace", frozen.by_split()["test"][0].capture).out
    egodata("feedback", "list")


def test_the_launchpad_imports_and_accepts_and_its_log_quotes_no_file(frozen, egodata, tmp_path):
    def launch(job, op, **config):
        return job.execute_in_process(
            {"ops": {op: {"config": config | {"by": "Lee"}}}},
            instance,
            resources={"lake": LakeResource()},
            raise_on_error=False,
        ).success

    path = tmp_path / "run.yaml"
    with dg.DagsterInstance.ephemeral() as instance:
        for rows, is_good in (([{"outcome": "Ana Ruiz"}], False), (DIM_FAILS, True)):
            path.write_text(yaml.safe_dump({"release": "game@1", "trials": rows}))
            assert launch(feedback.import_feedback, "take_feedback", file=str(path)) is is_good
        proposal = egodata("feedback", "plan", "game", "--json").json["steps"][0]["proposal_id"]
        assert launch(feedback.accept_proposal, "change_program", program="game", proposal=proposal)
        assert "Ana Ruiz" not in repr([instance.all_logs(run.run_id) for run in instance.get_runs()])
    assert user_programs().get("game").version == 2
