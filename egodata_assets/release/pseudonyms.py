"""What stands for people, places and devices in an export. Without the lake's key, none can be traced or guessed."""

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
from egodata_assets.core.mentions import Mentions, is_ordinary, names_nobody, parts_of
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.manifest import person_key

KEY = "decisions/pseudonym-key.json"
COLUMNS = ("contributor", "session", "environment", "device")
LEAST_TELLING = 4  # characters; a shorter name counts only as a word of its own
_PEOPLE = "contributor|operator|participant|wearer|annotator|player|user|account|steam|sender|recipient|author|speaker"
MAY_NAME_A_PERSON = rf"(?i){_PEOPLE}|name|nick|from|gamer_?tag|e_?mail|serial|phone"
_NAMES_A_PERSON = re.compile(  # the end of a dotted key
    rf"(?i)(({_PEOPLE})s?([._ ]?(id|name|handle)s?)?|(display|nick|real|full|first|last|screen)[_ ]?name|gamer_?tag"
    r"|(?<![a-z])nick|e_?mail(_?address)?|(?<![a-z])phone(_?number)?|serial(_?number)?)$"
)
_A_PLACE_OR_A_DEVICE = re.compile("environment|device|site|location|city|file")
_SEAT = re.compile(r"(?i)(p|player|seat|slot|bot|agent)?[ _-]?\d{1,2}|\d{1,3}")
_SPEECH = re.compile(r"(?i)(chat|text|message|msg|say|said|comment|note|body|content|transcript)s?$")
_LEAST_ACCOUNT = 100_000  # a smaller number is a seat or a count


class Secret(Record):
    hex: str


@dataclass(frozen=True)
class Pseudonyms:
    secret: bytes

    @classmethod
    def of(cls, lake: Lake) -> "Pseudonyms":
        return cls(
            bytes.fromhex((lake.read(KEY, Secret) or lake.get_or_create(KEY, Secret(hex=secrets.token_hex(32)))).hex)
        )

    def name(self, key: str, value: str) -> str:
        """The same in every release from one lake, so that a buyer can act on a recall."""
        return hmac.new(self.secret, f"{key}:{person_key(value)}".encode(), "sha256").hexdigest()[:16]

    def within(self, text: str, identifiers: Mapping[str, str]) -> str:
        return _replacer(self, tuple(identifiers.items()), ()).text(text)

    def in_json(self, text: str, identifiers: Mapping[str, str], people: Collection[str]) -> str:
        return _replacer(self, tuple(identifiers.items()), tuple(people)).json(text)


class Replacer:
    """Puts pseudonyms in place of one capture's identifiers, of its `people`, and of anyone's contact details."""

    def __init__(
        self,
        pseudonyms: Pseudonyms,
        identifiers: Mapping[str, str],
        people: Collection[str] = (),
        annotators: Collection[str] = (),
    ) -> None:
        self._pseudonyms, self._people = pseudonyms, frozenset(people)
        # The place `kitchen` is only a word in `wipe the kitchen table`.
        places = {(key, value) for key, value in identifiers.items() if _A_PLACE_OR_A_DEVICE.search(key)}
        persons = [pair for pair in identifiers.items() if pair not in places]
        persons += [
            *(("person", name) for name in sorted(people)),
            *(("annotator", name) for name in sorted(annotators)),
        ]
        self._stands_for: dict[str, tuple[str, str]] = {}
        for key, value in (*persons, *(pair for pair in sorted(places) if not is_ordinary(pair[1]))):
            self._stands_for.setdefault(person_key(value), (key, value))
        written = [value for _, value in self._stands_for.values()]
        for key, value in persons:
            for part in parts_of(value):
                self._stands_for.setdefault(person_key(part), self._stands_for.get(person_key(value), (key, value)))
                written.append(part)
        self._mentions = Mentions(written)
        self._replaced = lru_cache(maxsize=2**14)(self._replace)  # a log says the same on most rows

    def text(self, text: str) -> str:
        return self._replaced(text, False, False)

    def value(self, value: Any, key: str = "") -> Any:
        """Return a table's cell or a JSON value, with all that is nested in it replaced too."""
        if isinstance(value, dict):
            return {self.value(inner): self.value(each, inner) for inner, each in value.items()}
        if isinstance(value, list):
            return [self.value(each, key) for each in value]
        if type(value) in (str, int) and str(value) in self._people:
            return self._known(str(value))
        if not isinstance(value, str):
            return value
        is_chat = _SPEECH.search(key) is not None
        return self._replaced(value, " " not in value and not is_chat, is_chat)

    def json(self, text: str) -> str:
        changed = self.value(row := json.loads(text))
        return text if changed == row else json.dumps(changed, ensure_ascii=False)

    def _known(self, name: str) -> str:
        return self._pseudonyms.name(*self._stands_for[person_key(name)])

    def _contact(self, kind: str, value: str) -> str:
        return self._known(value) if person_key(value) in self._stands_for else self._pseudonyms.name(kind, value)

    def _replace(self, text: str, is_a_term: bool, is_chat: bool) -> str:
        # Contacts first, or a name within an address would leave the rest of that address behind.
        text = without_contacts(text, self._contact)
        return self._mentions.replaced(text, self._known, as_written=is_a_term, in_chat=is_chat)


@lru_cache(maxsize=16)
def _replacer(pseudonyms: Pseudonyms, identifiers: tuple[tuple[str, str], ...], people: tuple[str, ...]) -> Replacer:
    return Replacer(pseudonyms, dict(identifiers), people)


def people_in(value: Any, key: str = "") -> Iterator[str]:
    """The ids and names in a row, by the keys that they are under."""
    if isinstance(value, dict):
        for inner, each in value.items():
            if key.lower().endswith(("players", "users")) and not re.fullmatch("[a-z_]+([A-Z][a-z]+)*", inner):
                yield from people_in(inner, key)  # a scoreboard by name, as against a record of fields
            is_a_sender = inner.lower() == "from" and any(map(_SPEECH.search, value))  # and no room that was left
            yield from people_in(each, "sender" if is_a_sender else f"{key}.{inner}")
    elif isinstance(value, list):
        for each in value:
            yield from people_in(each, key)
    elif _NAMES_A_PERSON.search(key):
        is_account = type(value) is int and value >= _LEAST_ACCOUNT
        is_name = isinstance(value, str) and not (names_nobody(value) or _SEAT.fullmatch(value))
        yield from [str(value)] * (is_account or is_name)


def mention_of(value: str) -> str:
    """A pattern for it in any letter case, and with any marks between its words."""
    words = r"[\W_]?".join(map(re.escape, re.findall(r"[^\W_]+", value) or [value]))
    return f"(?i:{words})" if len(value) >= LEAST_TELLING else rf"(?i:(?<![^\W_]){words}(?![^\W_]))"
