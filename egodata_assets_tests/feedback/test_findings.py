"""Failures traced to suspects, in tables with a planted truth."""

import numpy as np
import pytest
from scipy.stats import fisher_exact

from benchmarks.feedback import WORLDS
from egodata_assets.reports.feedback.findings import findings_of
from egodata_assets.reports.feedback.statistics import within_strata
from egodata_assets.reports.feedback.suspects import Study, TrialResult


def stated(**keys):
    return {key: (value,) for key, value in keys.items()}


def tried(failures, total, episode=None, **keys):
    return [TrialResult(n < failures, stated(**keys), episode=episode) for n in range(total)]


def claims(trials, training=(), **options):
    return [each for each in findings_of(Study(trials, training), **options) if each.is_claimed]


@pytest.mark.parametrize("cause", ["One device's sync", "One missing condition"])
def test_a_planted_cause_is_ranked_first_in_at_least_18_of_20_seeds(cause):
    assert WORLDS[cause].count(range(20))[0] >= 18


def test_with_no_cause_one_is_claimed_in_at_most_2_of_20_seeds():
    assert WORLDS["No cause"].count(range(20))[1] <= 2


def test_in_one_task_the_test_is_fishers():
    failed, has = np.repeat([1.0, 0, 1, 0], [7, 3, 2, 12]), np.repeat([1.0, 0], [10, 14])
    one = np.zeros(24, int)
    assert within_strata(failed, has, one, 1) == pytest.approx(fisher_exact([[7, 3], [2, 12]], "greater").pvalue)


def test_many_trials_of_a_few_tasks_are_no_evidence_about_the_device_that_recorded_them():
    devices = dict(zip("abcd", ("rig-1", "rig-1", "rig-2", "rig-2"), strict=True))
    training = [stated(task=task, device=device) for task, device in devices.items()] * 10
    trials = [each for task, n in zip("abcd", (350, 200, 150, 50), strict=True) for each in tried(n, 500, task=task)]

    device = next(each for each in findings_of(Study(trials, training)) if each.label == "device=rig-1")

    assert (device.failures, device.trials, device.others_rate, device.units) == (550, 1000, 0.2, 4)
    assert device.high - device.low > 0.4
    assert not claims(trials, training)


def test_a_condition_that_only_comes_with_the_hard_task_is_not_blamed():
    trials = [*tried(64, 80, task="a", light="dim"), *tried(16, 20, task="a", light="bright")]
    trials += [*tried(2, 20, task="b", light="dim"), *tried(8, 80, task="b", light="bright")]
    assert not claims(trials)


def test_trials_from_one_evaluation_episode_count_once_against_its_conditions():
    counts = {"e1": (45, "dim"), "e2": (15, "dim"), "e3": (25, "bright"), "e4": (2, "bright")}
    assert not claims([each for name, (n, light) in counts.items() for each in tried(n, 50, name, light=light)])


def test_a_device_that_trials_state_is_claimed_whatever_its_spelling():
    trials = [*tried(12, 15, device="Rig 1"), *tried(12, 15, device="rig 1"), *tried(6, 30, device="Rig 2")]
    assert [(each.label, each.failures, each.trained) for each in claims(trials)] == [("device=Rig 1", 24, None)]


def test_suspects_that_always_come_together_are_reported_as_alike():
    trials = [*tried(24, 30, environment="shop"), *tried(6, 30, environment="lab")]
    training = [stated(environment="shop", device="rig-1"), stated(environment="lab", device="rig-2")] * 10
    assert [(each.label, each.alike) for each in claims(trials, training)] == [("environment=shop", ("device=rig-1",))]


def test_two_causes_are_both_claimed():
    counts = {("dim", "wet"): 36, ("dim", "dry"): 22, ("bright", "wet"): 18, ("bright", "dry"): 3}
    trials = [each for (light, floor), n in counts.items() for each in tried(n, 40, light=light, floor=floor)]
    assert [each.label for each in claims(trials)] == ["light=dim", "floor=wet"]


def test_tasks_that_training_lacks_are_taken_together():
    counts = dict(zip("abcdefghi", (2, 4, 3, 1, 5, 3, 17, 18, 16), strict=True))
    trials = [each for task, n in counts.items() for each in tried(n, 20, task=task)]
    (claim,) = claims(trials, [stated(task=task) for task in "abcdef"] * 10)
    assert (claim.values, claim.trained, claim.is_scarce) == (("g", "h", "i"), 0, True)


def test_a_pair_that_training_lacks_is_found_though_it_has_each_half():
    pairs = [(task, light) for task in "abcd" for light in ("dim", "bright")]
    lacking = {("a", "dim"), ("b", "bright")}
    trials = [
        e for task, light in pairs for e in tried(16 if (task, light) in lacking else 3, 20, task=task, light=light)
    ]
    training = [stated(task=task, light=light) for task, light in pairs if (task, light) not in lacking] * 10
    assert [each.label for each in claims(trials, training)] == ["task+light=a+dim, b+bright"]


@pytest.mark.parametrize("failures", [0, 10])
def test_trials_that_all_end_alike_claim_nothing(failures):
    trials = [each for task in "abcde" for light in "xy" for each in tried(failures, 10, task=task, light=light)]
    assert not claims(trials, [stated(task=task, device=task) for task in "abcde"])
