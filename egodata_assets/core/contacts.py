"""Finds e-mail addresses, phone numbers and street addresses by their form, sparing dates, versions and amounts."""

import re
from collections.abc import Callable

_AT, _DOT = r"(?:@| ?[(\[]at[)\]] ?)", r"(?:\.| ?[(\[]dot[)\]] ?)"
_EMAIL = re.compile(
    rf"(?i)(?<![\w.%+-])[\w.%+-]{{1,64}}(?:'\w[\w.%+-]*)?(?:{_AT}(?:[\w-]+{_DOT})+(?!(?:png|jpe?g|mp4)\b)[^\W\d_]{{2,}}"
    r"| at [\w-]+ dot (?:com|org|net|edu)\b)"
)
_STREET = re.compile(
    r"\b\d{1,5}[A-Za-z]? (?:[A-Z][a-z]+ ){1,3}(?:Street|St|Avenue|Ave|Road|Rd|Lane|Boulevard|Blvd|Drive)\b"
    r"|\b\d{1,5}[a-z]? [a-z]{3,} (?:street|avenue|boulevard)\b"
)
# A whole run of digits and separators that is not part of a name, a time or a fraction.
_DIGITS = re.compile(
    r"(?<![0-9A-Za-z_+])(?<![0-9A-Za-z]-)(?<!\d[.:,/])"
    r"\(?\+?\d(?:(?:[./-]| ?[()-] ?| )?\d){6,18}(?![0-9A-Za-z_]|[.:,-]\d|-[A-Za-z]+\d)"
)
_NOT_A_PHONE = re.compile(
    r"\+?\d+\.\d+$|\+?\d{1,3}([ .]\d{3}){2}$|(19|20)\d\d([./-])\d\d?\3\d\d?\b|\d\d?([./-])\d\d?\4(19|20)\d\d\b"
)
_PHONE = re.compile(
    r"\(?\+[1-9][\d ()./-]{9,}|\+[1-9]\d{0,2}[ -][\d -]{7,}"  # with a country's code
    r"|(1[ .-]?)?(\(\d{3}\) ?\d{3}[ .-]?|\d{3}([.-])\d{3}\3|[2-9]\d\d [2-9]\d\d[ -])\d{4}|[2-9]\d\d-0\d{3}"  # America
    r"|(?=(\D*\d){9})\(?(0[1-9]\d{0,3}\)?([ ./-]{0,3}\d{2,}){1,5}|00[1-9]\d{0,2}( \d{2,}){2,5})"  # with a trunk prefix
)
_CUE = re.compile(
    r"(?i)\b(call|phone|tel|telephone|mobile|cell|sms|text me|txt|ring me|dial|whatsapp|reach me|contact me|my number)"
    r"\b\D{0,20}$"
)
_MAX_DIGITS = 15


def without_contacts(text: str, stand_in: Callable[[str, str], str]) -> str:
    """Replace each contact in a text with `stand_in(kind, value)`. The kind is `email`, `phone` or `address`."""

    def replace_phone(match: re.Match[str]) -> str:
        candidate, opening = match[0], ""
        if candidate.startswith("(") and ")" not in candidate:
            candidate, opening = candidate[1:], "("
        digits = re.sub(r"\D", "", candidate)
        if _NOT_A_PHONE.match(candidate):
            return match[0]
        is_announced = _CUE.search(match.string, max(match.start() - 40, 0), match.start())
        if len(digits) <= _MAX_DIGITS and (_PHONE.fullmatch(candidate) or is_announced):
            return opening + stand_in("phone", digits)
        first, _, last = candidate.rpartition(" ")  # a count may follow it, as in `415-555-0132 2 times`
        return f"{opening}{stand_in('phone', first)} {last}" if _PHONE.fullmatch(first) else match[0]

    text = _EMAIL.sub(lambda match: stand_in("email", match[0]), text)
    return _STREET.sub(lambda match: stand_in("address", match[0]), _DIGITS.sub(replace_phone, text))
