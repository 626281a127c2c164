from fractions import Fraction

import pytest
from pydantic import ValidationError

from egodata_assets.batches import VLA, Augmentation, Ontology, Recipe, Resize, Window, WorldModel
from egodata_assets.batches.windows import Stepper
from egodata_assets.core.errors import UsageError

NTSC = Fraction(30000, 1001)


def test_a_recipe_is_frozen_survives_json_and_has_a_digest_of_every_setting():
    def recipe(classes, **keys):
        objective = WorldModel(future=Window(seconds="1001/1000", every_s=1001 / 30000))
        return Recipe(**{"version": "1", "objective": objective, "ontology": Ontology(subtasks=classes)} | keys)

    first = recipe({"a": 0, "b": 1})

    assert Recipe.model_validate_json(first.model_dump_json()) == first
    assert recipe({"b": 1, "a": 0}).digest == first.digest
    changes = [{"version": "2"}, {"resize": Resize(width=8, height=8)}, {"augmentation": Augmentation()}]
    assert len({first.digest, recipe({"a": 1}).digest, *(recipe({"a": 0, "b": 1}, **c).digest for c in changes)}) == 5
    with pytest.raises(ValidationError):
        first.version = "2"
    with pytest.raises(TypeError):
        first.ontology.subtasks["c"] = 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: VLA(chunk_s=0), "`chunk_s` is 0, not a time"),
        (lambda: VLA(chunk_s=float("nan")), "not a time"),
        (lambda: Window(seconds=1, every_s=0.3), "no multiple of 0.3 s"),
        (lambda: Augmentation(flip=True), "`flip` is not a known key"),
        (lambda: Recipe(objective=VLA(chunk_s=1)), "`version` is missing"),
        (lambda: Recipe.model_validate_json('{"version": "1", "rules": 2, "objective": {"kind": "vla"}}'), "chunk_s"),
    ],
)
def test_a_wrong_setting_is_named(make, message):
    with pytest.raises(UsageError, match=message):
        make()


@pytest.mark.parametrize(
    ("rate", "seconds", "steps"), [(NTSC, 1.001, 30), (NTSC, 1001, 30000), (NTSC, 1001 / 30000, 1), (30, 1 / 30, 1)]
)
def test_seconds_become_steps_exactly(rate, seconds, steps):
    assert Stepper(Fraction(rate), "refuse", []).steps("chunk_s", VLA(chunk_s=seconds).chunk_s) == steps


def test_part_of_a_step_is_refused_or_rounded_by_the_recipes_rule_and_noted():
    with pytest.raises(UsageError, match=r"1 s is 29.97 steps at 30000/1001 fps.*`rounding`"):
        Stepper(NTSC, "refuse", []).steps("chunk_s", Fraction(1))
    notes = []
    assert [Stepper(NTSC, rule, notes).steps("x", Fraction(1)) for rule in ("nearest", "up", "down")] == [30, 30, 29]
    assert "30 steps, or 1.001 s" in notes[0]


def test_rounding_does_not_add_up_along_a_window_or_take_a_step_twice():
    stepper = Stepper(Fraction(25), "nearest", [])
    assert stepper.future("future", Window(seconds=0.4, every_s=0.1)) == (3, 5, 8, 10)
    assert stepper.past("history", Window(seconds=0.4, every_s=0.1)) == (-8, -5, -3, 0)
    with pytest.raises(UsageError, match="less than one"):
        stepper.future("future", Window(seconds=0.3, every_s=0.03))
