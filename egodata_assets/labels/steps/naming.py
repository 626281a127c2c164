"""What every model that names steps has in common: the question, the check of its answer, and the stored name."""

import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, JsonValue

from egodata_assets.core.errors import EgodataError
from egodata_assets.core.records.base import Record

type Pictures = Sequence[NDArray[np.uint8]]

METHOD, VERSION = "step_name", 1  # of a stored answer
FRAME_SHARES = (0.1, 0.5, 0.9)  # how far through a step each of its pictures is
MAX_CHARS = 120
UNCLEAR = "unclear"
_PUNCTUATION = " ,.'-()"
_CONFIDENCES: list[JsonValue] = [0.1, 0.3, 0.5, 0.7, 0.9]  # servers enforce a list, and not a range of fractions


class StepName(Record):
    """What a model called a step. The text is empty if the model was unsure."""

    text: str
    confidence: Annotated[float, Field(ge=0, le=1)]
    model: str


class NoAnswerError(EgodataError):
    """A model gave no usable name for one step. Other steps may fare better."""


class CannotAskError(EgodataError):
    """A model that will name no step until a person has changed something."""


class Namer(Protocol):
    """A model that names a step from its pictures."""

    @property
    def title(self) -> str:
        """Return what messages call it."""

    @property
    def identity(self) -> JsonValue:
        """Return all that its answer depends on, besides the pictures and the terms. Only a digest is stored."""

    def name(self, pictures: Pictures, terms: Sequence[str]) -> StepName:
        """Return one of the terms, or free text if there are none. Raise NoAnswerError or CannotAskError."""


@dataclass(frozen=True)
class Question:
    """What a vision-language model is asked about a step's pictures."""

    terms: Sequence[str]

    @property
    def prompt(self) -> str:
        """Return the question in words."""
        how = (
            f"Choose one of {json.dumps(list(self.terms), ensure_ascii=False)}."
            if self.terms
            else "Answer with a verb and its object, in at most ten plain words. Left and right are as in the picture."
        )
        return (
            "These frames show the start, the middle and the end of one step of a task. "
            f'What do the hands or the robot do in this step? {how} Say "{UNCLEAR}" if you cannot tell. '
            'Reply with JSON alone, as {"step": TEXT, "confidence": NUMBER FROM 0 TO 1}.'
        )

    @property
    def schema(self) -> dict[str, JsonValue]:
        """Return the JSON Schema of the answer."""
        step: dict[str, JsonValue] = {"enum": [*self.terms, UNCLEAR]} if self.terms else {"maxLength": MAX_CHARS}
        return {
            "type": "object",
            "properties": {"step": {"type": "string", **step}, "confidence": {"type": "number", "enum": _CONFIDENCES}},
            "required": ["step", "confidence"],
            "additionalProperties": False,
        }

    def read(self, reply: str, model: str) -> StepName:
        """Return the name in a reply, which may have a code fence or thoughts around its JSON."""
        visible = reply.rpartition("</think>")[2]
        try:
            answer = json.loads(visible[visible.index("{") : visible.rindex("}") + 1])
            text, confidence = answer["step"], answer["confidence"]
        except (ValueError, KeyError, RecursionError):
            raise NoAnswerError("its answer is not JSON with a `step` and a `confidence`") from None
        if not isinstance(text, str) or type(confidence) not in (int, float) or not 0 <= confidence <= 1:
            raise NoAnswerError("its `step` is not text, or its `confidence` is not from 0 to 1")
        return StepName(text=self.checked(text), confidence=confidence, model=model)

    def checked(self, text: str) -> str:
        """Return a term as the ontology spells it, or plain words, or nothing for `unclear`. Refuse all else.

        Plain words begin with a letter, and have no character of a path, a formula, markup or a terminal's codes.
        """
        words = _normal(text)
        if term := next((term for term in self.terms if _normal(term).casefold() == words.casefold()), None):
            return term
        if words.casefold() == UNCLEAR:
            return ""
        if self.terms:
            raise NoAnswerError("its answer is not one of the terms")
        is_plain = all(unicodedata.category(char)[0] in "LMN" or char in _PUNCTUATION for char in words)
        if not (is_plain and words[:1].isalpha() and len(words) <= MAX_CHARS) or re.search(r"\.[^\d ]", words):
            raise NoAnswerError(f"its answer is not up to {MAX_CHARS} characters of plain words")
        return words


def _normal(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).replace("\u2019", "'").split()).removesuffix(".")
