"""What stands for people, places and devices in an export. Without the lake's key, none can be traced or guessed."""

import hmac
import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from egodata_assets.capture.ledger import person_key
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record

KEY = "decisions/pseudonym-key.json"
COLUMNS = ("contributor", "session", "environment", "device")
LEAST_TELLING = 4  # characters; a shorter name counts only as a word of its own
_NAMES_A_PERSON = re.compile(
    r"(?i)(contributor|operator|participant|player|user|account|steam)_?(id|name)$|^contributor$|e_?mail$|serial(_?number)?$"
)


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

    def in_json(self, text: str, identifiers: Mapping[str, str]) -> str:
        """Every value under a key that names a person, and the capture's own identifiers in any other text."""
        telling = {key: value for key, value in identifiers.items() if len(value) >= LEAST_TELLING}

        def replaced(value: Any, key: str) -> Any:
            if isinstance(value, dict):
                return {self.within(inner, telling): replaced(each, inner) for inner, each in value.items()}
            if isinstance(value, list):
                return [replaced(each, key) for each in value]
            # A small number under `player_id` is a seat, and not an account.
            if _NAMES_A_PERSON.search(key) and (
                (isinstance(value, str) and value) or (type(value) is int and value > 999)
            ):
                own = (name for name, each in identifiers.items() if person_key(each) == person_key(str(value)))
                return self.name(next(own, "person"), str(value))
            return self.within(value, telling) if isinstance(value, str) else value

        row = json.loads(text)
        return (
            text
            if json.dumps(changed := replaced(row, "")) == json.dumps(row)
            else json.dumps(changed, ensure_ascii=False)
        )


def mention_of(value: str) -> str:
    """A pattern for it in any letter case, and with any marks between its words."""
    words = r"[\W_]?".join(map(re.escape, re.findall(r"[^\W_]+", value) or [value]))
    return f"(?i:{words})" if len(value) >= LEAST_TELLING else rf"(?i:(?<![^\W_]){words}(?![^\W_]))"
