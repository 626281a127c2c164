"""Decides what the buyer's report may show of text that people wrote."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from egodata_assets import catalog
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.manifest import is_identifying
from egodata_assets.release.pseudonyms import NameReplacer, Pseudonyms

_MAX_LENGTH = 160
_FILE_SUFFIXES = "mp4|mov|mkv|avi|webm|vrs|mcap|bag|db3|h5|hdf5|parquet|csv|xlsx|jsonl?|ya?ml|wav|pdf|docx?|txt|zip"
_PATH = re.compile(
    rf"(?i)\w{{1,12}}://\S+|\bwww\.\S+|(?<![\w)<])(?:~|\.\.?)?/\w\S*|(?:\b[a-z]:|\\)\\\S+|(?<!\S)\S*\.(?:{_FILE_SUFFIXES})\b"
)
_CURRENCY = "USD|EUR|GBP|INR|CNY|JPY|dollars?|euros?|rupees?"
_AMOUNT = re.compile(rf"(?i)(?:[$€£¥₹]|\b(?:{_CURRENCY})) ?\d[\d,.]*|\b\d[\d,.]* ?(?:[$€£¥₹]|(?:{_CURRENCY})\b)")
_PSEUDONYM = re.compile("[0-9a-f]{16}")
_SYSTEM_LOGINS = {"root", "egodata", "inbox"}
# A stream may be named after its file, and a file after anyone. So a name is shown only if it has just these words.
_TECHNICAL_WORDS = frozenset(
    """
    observation images image state action actions next reward done success ticks present hands hand pixels joints joint
    wrist confidence source left right head chest top bottom front back rear side high low up down over overhead base
    main cam camera rgb depth mono stereo fisheye ego view exterior external gripper arm laptop phone webcam scene agent
    eye gaze imu gyro accel accelerometer gyroscope pose position velocity effort force torque tactile ee eef end
    effector cartesian environment slam et audio game screen robot target command commands
    """.split()  # noqa: SIM905, as a list would take a line for each
)
_LICENCE_WORDS = frozenset(
    """
    cc by sa nc nd mit apache bsd clause odc odbl pddl cdla permissive sharing gpl lgpl agpl mpl openrail unlicense
    creative commons attribution international license licence version v proprietary commercial non research only or
    later all rights reserved public domain other
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class SafeText:
    """A filter for tasks and other text. It takes out everyone whom the lake knows, not only a capture's own people."""

    _replacer: NameReplacer

    @classmethod
    def of(cls, lake: Lake, people: Collection[str]) -> Self:
        """Return the filter for these people, and for all that the lake's captures name, released or not."""
        identifiers: set[tuple[str, str]] = set()
        for capture, *texts in catalog.read(lake, ("id", "keys", "facts")).iter_rows():
            pairs = (pair for text in texts for pair in json.loads(text).items())
            identifiers.update(pair for pair in pairs if is_identifying(pair[0]))
            if not capture.isalpha():  # an id of one word, such as `towels`, is likely to be a word of the task too
                identifiers.add(("file", capture))
        numbered = {f"{key} {number}": value for number, (key, value) in enumerate(sorted(identifiers))}
        return cls(NameReplacer(Pseudonyms(b""), numbered, {*people} - _SYSTEM_LOGINS))

    def __call__(self, text: str) -> str:
        """Return text with a placeholder for each name, id, contact, path and amount of money."""
        text = _AMOUNT.sub("[amount]", _PATH.sub("[path]", " ".join(text.split())))
        text = _PSEUDONYM.sub("[name]", self._replacer.text(text))
        return text if len(text) <= _MAX_LENGTH else text[: _MAX_LENGTH - 1] + "…"


def is_technical(name: str) -> bool:
    """Return whether the name of a camera or a signal has only words that cannot be a person's."""
    return _has_only(name, _TECHNICAL_WORDS)


def is_known_licence(text: str) -> bool:
    """Return whether a text is only the name of a licence, with no terms and no owner."""
    return _has_only(text, _LICENCE_WORDS)


def _has_only(text: str, words: Collection[str]) -> bool:
    return all(
        word in words or (word.isdecimal() and len(word) < 3) for word in re.findall(r"\d+|[^\W\d_]+", text.lower())
    )
