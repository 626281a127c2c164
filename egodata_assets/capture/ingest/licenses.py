"""Says which rights a dataset's licence does not give, so that `--allow all` leaves them out."""

import re
from dataclasses import dataclass

from egodata_assets.core.records.rights import Right

GATED = "gated on the Hub"  # stated beside a licence, as its owner sets terms of their own
_NON_COMMERCIAL = re.compile(
    r"\bnc(?![a-z])|non-?commercial|\b(no|not-for)-commercial|\b(research|academic)-(use-|purposes?-)?only\b|\bc-uda\b"
)
_NO_DERIVATIVES = re.compile(r"\bnd(?![a-z])|no-?deriv")
_OPEN = re.compile(
    r"(apache(-license)?|mit(-license)?|bsd(-[23]-clause(-clear)?)?|cc0|cc-by(-sa)?|odc-by|odbl|pddl|unlicense|isc|zlib"
    r"|cdla-(permissive|sharing)|[al]?gpl|mpl|afl|ecl|epl|eupl|bsl|wtfpl|etalab|creative-commons-attribution)"
    r"(-v?\d(\.\d)?(-only|-or-later|-international)?)?"
)
_SHARING = (Right.VENDOR_ACCESS, Right.DELIVER, Right.PUBLISH)


@dataclass(frozen=True)
class Limit:
    """The rights that a licence does not give, with the reason."""

    rights: frozenset[Right] = frozenset()
    why: str = ""


def limit_of(stated: str | None, *, is_from_hub: bool) -> Limit:
    """Return what a dataset's licences do not give. Of several, each one's limits hold.

    On the Hub, where a dataset is taken to be someone else's, terms that are missing or not known give less too.
    """
    if not stated:
        lacking = frozenset((Right.COMMERCIAL_TRAIN, Right.PUBLISH))
        return Limit(lacking, "it states no licence") if is_from_hub else Limit()
    rights, reasons = set[Right](), []
    for name in (name.strip() for name in stated.split(",")):
        words = re.sub(r"[\s_]+", "-", name.lower())
        terms = [
            ((Right.COMMERCIAL_TRAIN,), "forbids commercial use") if _NON_COMMERCIAL.search(words) else None,
            (_SHARING, "forbids sharing a changed copy") if _NO_DERIVATIVES.search(words) else None,
        ]
        if known := [term for term in terms if term]:
            rights.update(right for withheld, _ in known for right in withheld)
            reasons.append(f"its licence, {name}, {' and '.join(what for _, what in known)}")
        if is_from_hub and not _OPEN.fullmatch(re.sub(r"-(nc|nd)\b", "", words)):
            rights.update((Right.COMMERCIAL_TRAIN, *_SHARING))
            reasons.append(
                "it is gated, with terms of its owner's" if name == GATED else f"its terms ({name}) need reading"
            )
    return Limit(frozenset(rights), "; ".join(reasons))


def strictest(stated: list[str]) -> str | None:
    """Join the first of the licences that a dataset states in several places, and each other that forbids more."""
    kept = stated[:1]
    for other in stated[1:]:
        if limit_of(other, is_from_hub=False).rights - limit_of(", ".join(kept), is_from_hub=False).rights:
            kept.append(other)
    return ", ".join(kept) or None
