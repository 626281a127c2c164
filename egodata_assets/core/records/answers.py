"""Interprets what people write about consent and rights: a yes, a no, a form's reference, or nothing clear."""

import re
from typing import Literal

from egodata_assets.core.errors import nearest
from egodata_assets.core.records.rights import Right

type Consent = Literal["yes", "no", "reference", "unclear"]

CONSENT_KEYS = ("consent", "consent_id", "consent_reference")
_YES = ("yes", "y", "true", "1", "x", "granted", "given", "signed", "ok", "ja", "oui", "sí", "✓", "✔", "✅")
_NO = ("no", "n", "false", "0", "-", "none", "nope", "never", "nein", "non", "não", "✗", "✘", "❌")
_REFUSAL = re.compile(
    r"\b(refus\w*|withdr[ae]w\w*|withheld|declin\w*|den(y|ied)|revo[kc]\w*|rescinded|retracted|reject\w*|"
    r"opt(ed)? ?out|not? consent\w*|not (given|granted|obtained|allowed)|do not use|"
    r"abgelehnt|widerrufen|verweigert|rechazad[oa]|denegad[oa])\b"
)
_NEGATION = re.compile(r"\b(not?|never|without)\b|n['\u2019]t\b")
_HEDGE = re.compile(
    r"\b(pending|tb[acd]|to ?do|unknown|unclear|unsure|unsigned|maybe|(a)?waiting|missing|partial(ly)?|only|except|"
    r"expired|cancell?ed|removed|deleted|void|y n|ask|n a|na|nan|null)\b"
)
# As in `N - 2024-03-01` and `FALSE (form 12)`, and not as in the form's number `NO-2026-17`.
_NO_WITH_DETAIL = re.compile(r"(?i)(no?|false|nein|non|não)([\s(,;:]|-\d+[-./]\d\d?[-./]\d)")
_ERROR_VALUE = re.compile(r"#(N/[ABD]|NV|GETTING_DATA|[¡¿]?[A-ZÀ-ÖØ-Þ][A-ZÀ-ÖØ-Þ/0_ ]+[!?])|Err:\d{3}")


def is_error_value(text: str) -> bool:
    """Return whether text is a spreadsheet's error value, such as #N/A or #REF!."""
    return _ERROR_VALUE.fullmatch(text.strip()) is not None


def is_refusal(text: str) -> bool:
    """Return whether text has an explicit refusal, such as "declined", whatever the question was."""
    return _REFUSAL.search(_words(text)) is not None


def read_answer(value: object) -> bool | None:
    """Return whether a right is given, or None if the value does not say."""
    text = str(value).strip().casefold().rstrip(".!")
    if text in _YES:
        return True
    return False if text in _NO or is_refusal(text) else None


def read_consent(value: object) -> Consent:
    """Classify a consent value. A list or a mapping is unclear if any part is a no or unclear."""
    if isinstance(value, dict | list):
        parts = map(read_consent, filter(lambda part: part is not None, _parts(value)))
        return "unclear" if {"no", "unclear"}.intersection(parts) else "reference"
    text = str(value).strip()
    if (answer := read_answer(text)) is not None:
        return "yes" if answer else "no"
    # The "no" of "Form No. 88" and of NO-2024-17 is part of a number.
    words = _words(re.sub(r"(?i)\bno(\. ?|-)(?=\d+(?!\S*\s+\D))|(?<=form )no (?=\d)", "", text))
    if re.fullmatch(r"(?i)no\s*[,;:(-]\D*", text):
        return "no"
    if _NO_WITH_DETAIL.match(text):
        return "unclear"
    is_unclear = _NEGATION.search(words) or _HEDGE.search(words) or not words or text.endswith("?")
    return "unclear" if is_unclear or is_error_value(text) or text.startswith("=") else "reference"


def right_named(key: str) -> Right | None:
    """Return the right that a key such as `commercial_training` or `may_publish` asks about."""
    name = re.sub(r"^(right_to|right|may|can|allow|ok_to)_|_(allowed|ok|right|consent)$", "", key)
    name = Right.COMMERCIAL_TRAIN if name in ("commercial", "commercial_use") else name
    match = name if name in list(Right) else nearest(name, [Right.COMMERCIAL_TRAIN, Right.VENDOR_ACCESS], cutoff=0.85)
    return Right(match) if match and not re.match("no[nt]?_", name) else None


def _parts(value: dict[str, object] | list[object]) -> list[object]:
    return list(value.values() if isinstance(value, dict) else value)


def _words(text: str) -> str:
    return " ".join(re.findall(r"(?:[^\W_]|['\u2019])+", text.casefold()))
