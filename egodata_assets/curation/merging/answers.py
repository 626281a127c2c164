"""The questions of a merge, and the options of `egodata merge` that answer them."""

import math
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.core.errors import UsageError, some_of

type Option = Literal["camera", "order", "unit", "convert", "agree", "rate", "fps"]

FORMS: dict[Option, str] = {
    "camera": "DATASET:CAMERA=NAME",
    "order": "DATASET=COLUMN,COLUMN,...",
    "unit": "DATASET=UNIT",
    "convert": "DATASET:JOINT=SCALE,OFFSET",
    "agree": "DATASET",
    "rate": "DATASET=HZ",
    "fps": "HZ",
}
FEATURE_WORDS = {"state": STATE, "action": ACTION}
ABOUT_VALUES: tuple[Option, ...] = ("order", "unit", "convert", "agree")


@dataclass(frozen=True)
class Answer:
    """One option of the command, such as `--convert bob:action:elbow=-1`."""

    option: Option
    dataset: str = ""
    value: str = ""
    subject: str = ""  # a camera, a joint, `arm` or `gripper`
    feature: str = ""  # `state` or `action`, if it is not about both

    def __str__(self) -> str:
        about = ":".join(filter(None, (self.dataset, self.feature, self.subject)))
        text = "=".join(filter(None, (about, self.value)))
        return f"--{self.option}{'=' if text.startswith('-') else ' '}{shlex.quote(text)}"

    def is_about(self, key: str) -> bool:
        """Return whether it applies to the feature with this key."""
        return FEATURE_WORDS.get(self.feature, key) == key

    @property
    def numbers(self) -> tuple[float, float]:
        """Return the scale and the offset of a `--convert`."""
        scale, _, offset = self.value.partition(",")
        try:
            numbers = float(scale), float(offset or 0)
        except ValueError:
            numbers = (0, 0)
        if not numbers[0] or not all(map(math.isfinite, numbers)):
            raise UsageError(f"{self}: give a scale other than 0, and if need be an offset, as in -1 or 57.2958,-90.")
        return numbers


@dataclass(frozen=True)
class Choice:
    """One way to settle a question."""

    meaning: str
    answers: tuple[Answer, ...]

    @property
    def flags(self) -> str:
        """Return the options that make this choice, ready to be pasted."""
        return " ".join(map(str, self.answers))


@dataclass(frozen=True)
class Question:
    """Something that the evidence does not settle. The likeliest choice is first."""

    dataset: str
    text: str
    choices: tuple[Choice, ...]


def conversion_text(scale: float, offset: float) -> str:
    """Return a conversion as `--convert` takes it."""
    return f"{scale:.8g}" + f",{offset:.6g}" * bool(offset)


def parse_answers(given: Iterable[tuple[Option, str]], datasets: Collection[str]) -> list[Answer]:
    """Parse the options' texts. A dataset's name may hold any character, so the longest name that fits is taken."""
    answers = []
    for option, text in given:
        if option == "fps":
            answers.append(Answer(option, value=text))
            continue
        fitting = [name for name in datasets if text == name or text.startswith((f"{name}:", f"{name}="))]
        if not fitting:
            listed = some_of(datasets, 20)
            raise UsageError(f"--{option} {text!r} must be {FORMS[option]}. The datasets are {listed}.")
        dataset = max(fitting, key=len)
        about, _, value = text.removeprefix(dataset).partition("=")
        feature, _, subject = about[1:].partition(":")
        if option == "camera" or feature not in FEATURE_WORDS:
            feature, subject = "", about[1:]
        takes_subject = {"camera": [True], "convert": [True], "unit": [True, False]}.get(option, [False])
        if bool(value.strip()) == (option == "agree") or bool(subject) not in takes_subject:
            raise UsageError(f"--{option} {text!r} must be {FORMS[option]}.")
        answers.append(Answer(option, dataset, value.strip(), subject, feature))
    return answers


def answers_of(answers: Sequence[Answer], dataset: str, *options: Option) -> list[Answer]:
    """Return the answers about one dataset that were given with one of these options."""
    return [answer for answer in answers if answer.dataset == dataset and answer.option in options]
