"""Finds known names in text, however they are spelt, and never as a piece of another word or number."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # scripts with no space after a name
_TOKEN = re.compile(rf"[{_UNSPACED}]|\d+|[A-Z]*[a-z]+(?=[A-Z])|(?:[^\W\d_{_UNSPACED}]|[\u0300-\u036f])+")
_WORD_CHARACTER = re.compile(rf"[^\W_{_UNSPACED}]")
_MAX_GAP = 3  # characters between two words of one name
_MIN_DISTINCTIVE_LENGTH = 4  # characters
# Placeholders that are written in place of a name.
_PLACEHOLDER = re.compile(
    r"unknown|none|null|nan|na|nobody|anon(ymous)?|default|test(er)?|demo|me|you|self|all|any|other|own|yes|no|true"
    r"|false|on|off|ok|human|ai|bot|cpu|npc|system|server|host|local|admin|guest|user|player|operator|enemy|ally|team"
    r"|worker|contributor|participant|subject|person|annotator|collector|vendor|wearer|agent"
    r"|red|blue|left|right|one|two|[a-z]|\d{1,3}"
)
# Technical terms, rooms, equipment, and common words that are also names.
_ORDINARY = frozenset(
    """
    a an and are as at be but by can da de del der di do el for from he her his i if in is it la le mr mrs ms my not of
    or our she so the to up us van von was we who with
    action actions annotations audio bad cam camera capture clip copy data depth episode events file first force frame
    frames good gyro hand head image imu inbox info labels last log lut main manifest meta new notes obs old pose readme
    recording robot run session sim state step take task train upload video wrist
    apartment bar bath bathroom bed bedroom bench cafe city desk dining factory farm floor garage garden gym hall home
    house indoor indoors kitchen lab laundry living office outdoor outdoors outside pantry park room school shop store
    street studio table warehouse workshop yard
    aria arm chest glasses gopro gripper headset iphone laptop pc phone rig tablet webcam
    ace amber angel april archer art ash august baker bear bell berry big bill bird black blade boss brown buck
    bush captain cat chase chip cliff cook cool crystal dark dawn dead death dog doom dragon drew duke eagle evil faith
    fast fire flash fox frank frost ghost gold grace grant gray green guy hawk hero hill holly hope hunter ice iron jack
    joy june killer king knight lady lane light lily lion little long lord lucky mad man mark master max may miles moon
    night ninja noob page pat pepper price pro queen ray rich river rob rock rocket rose ruby sage shadow silent
    silver sky slayer small snake sniper snow star steel stone storm sue summer sun super tank thunder tiger wall war
    warrior white wild will winter wolf wood young zero
    """.split()  # noqa: SIM905, as a list would take a line for each
)


@lru_cache(maxsize=2**16)
def _folded(token: str) -> str:
    return "".join(
        character
        for character in unicodedata.normalize("NFKD", token).casefold()
        if not unicodedata.combining(character)
    )


def words_of(text: str) -> list[str]:
    """Split text into words and numbers, in lower case and without accents."""
    return [_folded(token) for token in _TOKEN.findall(text)]


def is_placeholder(name: str) -> bool:
    """Return whether a name is a placeholder or a small number, such as `unknown`, `bot` or `2`."""
    spelling = "".join(words_of(name))
    return not spelling or _PLACEHOLDER.fullmatch(spelling) is not None


def is_ordinary(name: str) -> bool:
    """Return whether a name consists of words that text often has by chance, such as `living room`."""
    return all(word in _ORDINARY or (word.isalpha() and is_placeholder(word)) for word in words_of(name))


def parts_of(name: str) -> list[str]:
    """Return the words by which a person is mentioned too: both of `Mara Lopez`, and the first of `mara-014`."""
    parts = re.split(r"[\s,._-]+", name.strip())
    if len(parts) == 2 and parts[1].isdecimal():
        parts[1] = ""
    if len(parts) < 2 or not all(part.replace("'", "").isalpha() for part in parts if part):
        return []
    return [part for part in parts if len(part) > 2 and not is_ordinary(part)]


@dataclass(frozen=True)
class _Name:
    written: str
    words: tuple[str, ...]
    is_spared: bool

    def is_mentioned_at(self, text: str, start: int, end: int, as_written: bool, in_chat: bool) -> bool:
        matched, before, after = text[start:end], text[max(start - 2, 0) : start], text[end : end + 2]
        length, is_one_word = sum(map(len, self.words)), len(self.words) == 1
        is_short = length < _MIN_DISTINCTIVE_LENGTH
        if is_short and " " in matched and " " not in self.written:  # `a 1 kg box` does not name a1
            return False
        is_number = self.words[-1].isdecimal() and (is_one_word or is_short)
        if is_number and (re.match(r"[.,:]\d", after) or re.search(r"\d[.,:]$", before)):
            return False
        if is_one_word and not in_chat and matched not in (self.written, matched.capitalize(), matched.upper()):
            is_a_term = as_written and self.words[0].isalpha()
            if is_a_term or is_ordinary(matched):
                return False
        neighbours = [character for character in (before[-1:], after[:1]) if _WORD_CHARACTER.match(character)]
        if not neighbours or not _WORD_CHARACTER.match(matched):
            return True
        # With more joined to it, as in `Anna99` or `xZed_77Xx`, match only what a hex digest cannot spell.
        is_distinctive = not is_short and any(len(word) > 2 and re.search("[^0-9a-f]", word) for word in self.words)
        return is_distinctive and (not is_one_word or all(map(str.isdecimal, neighbours)))


class Mentions:
    """A matcher for a set of names.

    The longest match wins, so a name in `spared`, such as `rig-1-spare`, is never taken for `rig-1`.
    """

    def __init__(self, names: Iterable[str], spared: Iterable[str] = ()) -> None:
        self._names: dict[str, _Name] = {}
        self._prefixes: set[str] = set()
        for written, is_spared in (*((name, False) for name in names), *((name, True) for name in spared)):
            if not is_placeholder(written):
                words = tuple(words_of(written))
                self._names.setdefault("".join(words), _Name(written, words, is_spared))
                self._prefixes.update(accumulate(words))
        self._is_empty = all(name.is_spared for name in self._names.values())
        self._longest = max(map(len, self._names), default=0)

    @property
    def clues(self) -> list[str]:
        """Return lower-case ASCII fragments for a quick first test: text with a mention contains one of them."""
        clues = set[str]()
        for name in (name for name in self._names.values() if not name.is_spared):
            pieces = [piece for token in _TOKEN.findall(name.written) for piece in re.findall("[a-zA-Z0-9]+", token)]
            clues.add(max(pieces, key=len, default="").lower())
        return sorted(clues)

    def is_in(self, text: str) -> bool:
        """Return whether the text mentions any of the names."""
        return next(self._spans(text, False, False), None) is not None

    def replaced(
        self, text: str, stand_in: Callable[[str], str], *, as_written: bool = False, in_chat: bool = False
    ) -> str:
        """Return the text with each mention replaced by `stand_in(name)`.

        `as_written` is for a program's own terms, where the weapon `rocket` is not the player `Rocket`. `in_chat` is
        for what players type, where `hunter` does mean the player `Hunter`.
        """
        pieces, done = [], 0
        for start, end, name in self._spans(text, as_written, in_chat):
            pieces += [text[done:start], stand_in(name)]
            done = end
        return "".join(pieces) + text[done:]

    def _spans(self, text: str, as_written: bool, in_chat: bool) -> Iterator[tuple[int, int, str]]:
        tokens, done = [] if self._is_empty else list(_TOKEN.finditer(text)), 0
        for first, token in enumerate(tokens):
            if token.start() < done:
                continue
            spelling, end, longest = "", token.start(), None
            for following in map(tokens.__getitem__, range(first, len(tokens))):
                gap = text[end : following.start()]
                if gap and (spelling not in self._prefixes or len(gap) > _MAX_GAP or "\n" in gap):
                    break
                spelling, end = spelling + _folded(following[0]), following.end()
                if len(spelling) > self._longest:
                    break
                if (name := self._names.get(spelling)) and name.is_mentioned_at(
                    text, token.start(), end, as_written, in_chat
                ):
                    longest, done = name, end
            if longest and not longest.is_spared:
                yield token.start(), done, longest.written
