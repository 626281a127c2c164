"""Pseudonyms for the people, places and devices in an export. None can be traced or guessed without the lake's key."""

import hmac
import json
import re
import secrets
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from egodata_assets.core.contacts import without_contacts
from egodata_assets.core.lake import Lake
from egodata_assets.core.mentions import Mentions, is_ordinary, is_placeholder, parts_of
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.manifest import person_key

KEY = "decisions/pseudonym-key.json"
COLUMNS = ("contributor", "session", "environment", "device")
_MIN_SUBSTRING_LENGTH = 4  # a shorter name matches only as a whole word
_PEOPLE = "contributor|operator|participant|wearer|annotator|player|user|account|steam|sender|recipient|author|speaker"
PERSON_KEY_HINT = rf"(?i){_PEOPLE}|name|nick|from|gamer_?tag|e_?mail|serial|phone"
_PERSON_KEY = re.compile(  # the end of a dotted key
    rf"(?i)(({_PEOPLE})s?([._ ]?(id|name|handle)s?)?|(display|nick|real|full|first|last|screen)[_ ]?name|gamer_?tag"
    r"|(?<![a-z])nick|e_?mail(_?address)?|(?<![a-z])phone(_?number)?|serial(_?number)?)$"
)
_PLACE_OR_DEVICE_KEY = re.compile("environment|device|site|location|city|file")
_SEAT = re.compile(r"(?i)(p|player|seat|slot|bot|agent)?[ _-]?\d{1,2}|\d{1,3}")
_CHAT_KEY = re.compile(r"(?i)(chat|text|message|msg|say|said|comment|note|body|content|transcript)s?$")
_MIN_ACCOUNT_NUMBER = 100_000  # a smaller number is a seat or a count


class Secret(Record):
    """The lake's secret key for pseudonyms."""

    hex: str


@dataclass(frozen=True)
class Pseudonyms:
    """A keyed source of pseudonyms."""

    secret: bytes

    @classmethod
    def of(cls, lake: Lake) -> "Pseudonyms":
        """Load the lake's key, creating it on first use."""
        return cls(
            bytes.fromhex((lake.read(KEY, Secret) or lake.get_or_create(KEY, Secret(hex=secrets.token_hex(32)))).hex)
        )

    def name(self, key: str, value: str) -> str:
        """Return a value's pseudonym. It is the same in every release of a lake, so a buyer can act on a recall."""
        return hmac.new(self.secret, f"{key}:{person_key(value)}".encode(), "sha256").hexdigest()[:16]

    def scrub_text(self, text: str, identifiers: Mapping[str, str]) -> str:
        """Return the text with pseudonyms in place of these identifiers and of contact details."""
        return _replacer(self, tuple(identifiers.items()), ()).text(text)

    def scrub_json(self, text: str, identifiers: Mapping[str, str], people: Collection[str]) -> str:
        """Return the JSON text with pseudonyms in place of these identifiers, people and contact details."""
        return _replacer(self, tuple(identifiers.items()), tuple(people)).json(text)


class NameReplacer:
    """A replacer of one capture's identifiers and people, and of anyone's contact details, with pseudonyms."""

    def __init__(
        self,
        pseudonyms: Pseudonyms,
        identifiers: Mapping[str, str],
        people: Collection[str] = (),
        annotators: Collection[str] = (),
    ) -> None:
        self._pseudonyms, self._people = pseudonyms, frozenset(people)
        # Places that are ordinary words stay: `kitchen` identifies nothing in `wipe the kitchen table`.
        places = {(key, value) for key, value in identifiers.items() if _PLACE_OR_DEVICE_KEY.search(key)}
        persons = [pair for pair in identifiers.items() if pair not in places]
        persons += [
            *(("person", name) for name in sorted(people)),
            *(("annotator", name) for name in sorted(annotators)),
        ]
        self._identities: dict[str, tuple[str, str]] = {}
        for key, value in (*persons, *(pair for pair in sorted(places) if not is_ordinary(pair[1]))):
            self._identities.setdefault(person_key(value), (key, value))
        written = [value for _, value in self._identities.values()]
        for key, value in persons:
            for part in parts_of(value):
                self._identities.setdefault(person_key(part), self._identities.get(person_key(value), (key, value)))
                written.append(part)
        self._mentions = Mentions(written)
        self._replace_cached = lru_cache(maxsize=2**14)(self._replace)  # most rows of a log repeat

    def text(self, text: str) -> str:
        """Return the text with pseudonyms in it."""
        return self._replace_cached(text, False, False)

    def value(self, value: Any, key: str = "") -> Any:
        """Return a table cell or a JSON value with pseudonyms in it, at any depth."""
        if isinstance(value, dict):
            return {self.value(inner): self.value(item, inner) for inner, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, key) for item in value]
        if type(value) in (str, int) and str(value) in self._people:
            return self._name_pseudonym(str(value))
        if not isinstance(value, str):
            return value
        is_chat = _CHAT_KEY.search(key) is not None
        return self._replace_cached(value, " " not in value and not is_chat, is_chat)

    def json(self, text: str) -> str:
        """Return the JSON text with pseudonyms in it. Text with nothing to replace keeps its formatting."""
        changed = self.value(row := json.loads(text))
        return text if changed == row else json.dumps(changed, ensure_ascii=False)

    def _name_pseudonym(self, name: str) -> str:
        return self._pseudonyms.name(*self._identities[person_key(name)])

    def _contact_pseudonym(self, kind: str, value: str) -> str:
        return (
            self._name_pseudonym(value) if person_key(value) in self._identities else self._pseudonyms.name(kind, value)
        )

    def _replace(self, text: str, is_a_term: bool, is_chat: bool) -> str:
        # Contacts first, or a name within an address would leave the rest of that address behind.
        text = without_contacts(text, self._contact_pseudonym)
        return self._mentions.replaced(text, self._name_pseudonym, as_written=is_a_term, in_chat=is_chat)


@lru_cache(maxsize=16)
def _replacer(
    pseudonyms: Pseudonyms, identifiers: tuple[tuple[str, str], ...], people: tuple[str, ...]
) -> NameReplacer:
    return NameReplacer(pseudonyms, dict(identifiers), people)


def find_people(value: Any, key: str = "") -> Iterator[str]:
    """Yield the names and account ids in a row, recognized by the keys that they are under."""
    if isinstance(value, dict):
        for inner, item in value.items():
            if key.lower().endswith(("players", "users")) and not re.fullmatch("[a-z_]+([A-Z][a-z]+)*", inner):
                yield from find_people(inner, key)  # a scoreboard keyed by name, not a record of fields
            is_a_sender = inner.lower() == "from" and any(map(_CHAT_KEY.search, value))  # else it may be a place
            yield from find_people(item, "sender" if is_a_sender else f"{key}.{inner}")
    elif isinstance(value, list):
        for item in value:
            yield from find_people(item, key)
    elif _PERSON_KEY.search(key):
        is_account = type(value) is int and value >= _MIN_ACCOUNT_NUMBER
        is_name = isinstance(value, str) and not (is_placeholder(value) or _SEAT.fullmatch(value))
        yield from [str(value)] * (is_account or is_name)


def mention_pattern(value: str) -> str:
    """Return a regular expression for the value in any letter case, with optional separators between its words."""
    words = r"[\W_]?".join(map(re.escape, re.findall(r"[^\W_]+", value) or [value]))
    return f"(?i:{words})" if len(value) >= _MIN_SUBSTRING_LENGTH else rf"(?i:(?<![^\W_]){words}(?![^\W_]))"
