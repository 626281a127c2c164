"""What stands for people, places and devices in an export. Without the lake's key, none can be traced or guessed."""

import hmac
import json
import re
import secrets
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.manifest import person_key

KEY = "decisions/pseudonym-key.json"
COLUMNS = ("contributor", "session", "environment", "device")
LEAST_TELLING = 4  # characters; a shorter name counts only as a word of its own
_PEOPLE = "contributor|operator|participant|player|user|account|steam"
MAY_NAME_A_PERSON = rf"(?i){_PEOPLE}|display_?name|nick_?name|gamer_?tag|e_?mail|serial"
_NAMES_A_PERSON = re.compile(  # the end of a dotted key
    rf"(?i)(({_PEOPLE})s?([._]?(id|name)s?)?|display_?name|nick_?name|gamer_?tag|e_?mail|serial(_?number)?)$"
)
_LEAST_ACCOUNT = 100_000  # a smaller number is a seat or a count


class Secret(Record):
    hex: str


@dataclass(frozen=True)
class Pseudonyms:
    secret: bytes

    @classmethod
    def of(cls, lake: Lake) -> "Pseudonyms":
        return cls(bytes.fromhex((lake.read(KEY, Secret) or lake.settle(KEY, Secret(hex=secrets.token_hex(32)))).hex))

    def name(self, key: str, value: str) -> str:
        """The same in every release from one lake, so that a buyer can act on a recall."""
        return hmac.new(self.secret, f"{key}:{person_key(value)}".encode(), "sha256").hexdigest()[:16]

    def within(self, text: str, identifiers: Mapping[str, str]) -> str:
        if not identifiers:
            return text
        longest_first = sorted(identifiers.items(), key=lambda pair: -len(pair[1]))
        pattern = "|".join(f"({mention_of(value)})" for _, value in longest_first)
        return re.sub(pattern, lambda found: self.name(*longest_first[(found.lastindex or 1) - 1]), text)

    def in_json(self, text: str, identifiers: Mapping[str, str], people: Collection[str]) -> str:
        """`people` are replaced where they are a whole value or key, and the identifiers wherever they are."""
        known = {person_key(value): key for key, value in identifiers.items()}

        def replaced(value: Any) -> Any:
            if isinstance(value, dict):
                return {replaced(key): replaced(each) for key, each in value.items()}
            if isinstance(value, list):
                return [replaced(each) for each in value]
            if type(value) in (str, int) and str(value) in people:
                return self.name(known.get(person_key(str(value)), "person"), str(value))
            return self.within(value, identifiers) if isinstance(value, str) else value

        changed = json.dumps(replaced(row := json.loads(text)), ensure_ascii=False)
        return text if changed == json.dumps(row, ensure_ascii=False) else changed


def people_in(value: Any, key: str = "") -> Iterator[str]:
    """The ids and names in a row of a game's log, by the keys that they are under."""
    if isinstance(value, dict):
        for inner, each in value.items():
            yield from people_in(each, f"{key}.{inner}")
    elif isinstance(value, list):
        for each in value:
            yield from people_in(each, key)
    elif _NAMES_A_PERSON.search(key):
        is_account = type(value) is int and value >= _LEAST_ACCOUNT
        yield from [str(value)] * (is_account or (isinstance(value, str) and len(value) >= LEAST_TELLING))


def mention_of(value: str) -> str:
    """A pattern for it in any letter case, and with any marks between its words."""
    words = r"[\W_]?".join(map(re.escape, re.findall(r"[^\W_]+", value) or [value]))
    return f"(?i:{words})" if len(value) >= LEAST_TELLING else rf"(?i:(?<![^\W_]){words}(?![^\W_]))"
