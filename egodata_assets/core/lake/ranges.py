"""Lists a large folder of a bucket in several ranges at once. One after another, a million keys are 1,000 requests.

Nobody knows where the keys lie, so ranges begin at guesses. A range goes on until it reaches a key that another has
listed. So a bad guess costs a request and loses no key, in whatever order the server lists them.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple
from xml.etree import ElementTree

from egodata_assets.core.lake.store import REQUESTS_AT_ONCE

_PAGES_BEFORE_GUESSING = 2
_FEWEST_PAGES_TO_SPLIT = 4
_LETTERS_COMPARED = 128


class Start(NamedTuple):
    """Where a page begins: at the server's token, or else after a guessed name. For a guess, one name is enough."""

    after: str = ""
    token: Any = None


type Answer[T] = tuple[dict[str, T], Any]  # the items by name in the server's order, and a token if there are more


@dataclass
class _Range:
    start: Start
    end: str | None  # the guess at which the next range began
    page: tuple[str, str]  # the names between which its latest full page lay
    reached: str


class _Scale:
    """Maps names to numbers in the same order, as if they were made of the letters of a sample."""

    def __init__(self, letters: set[str]) -> None:
        self._letters = sorted(letters | {"0", "z"})

    def left_of(self, part: _Range) -> tuple[int, int]:
        """Return how many pages like its latest would fit into the rest of a range, and the width of one."""
        end = len(self._letters) ** _LETTERS_COMPARED if part.end is None else self.number(part.end)
        width = max(1, self.number(part.page[1]) - self.number(part.page[0]))
        return (end - self.number(part.reached)) // width, width

    def number(self, name: str) -> int:
        base, number = len(self._letters), 0
        for letter in name[:_LETTERS_COMPARED].ljust(_LETTERS_COMPARED, "\0"):
            number = number * base + min(bisect_left(self._letters, letter), base - 1)
        return number

    def name(self, number: int) -> str:
        base = len(self._letters)
        name = "".join(self._letters[number // base**place % base] for place in reversed(range(_LETTERS_COMPARED)))
        return re.sub(r"(?<![^/])[/.]|/$", "0", name)  # some servers keep keys as paths, and refuse `//` or `/../`


def list_in_ranges[T](fetch: Callable[[Start], Answer[T]]) -> list[T]:
    """Return the items of every page, in no order. `fetch` makes one request."""
    found: dict[str, T] = {}
    page, token = dict[str, T](), None
    for _ in range(_PAGES_BEFORE_GUESSING):
        page, token = fetch(Start(token=token))
        found |= page
        if not token:
            return list(found.values())
    letters, names = set("".join(found)), ["", *found]
    ranges = [_Range(Start(token=token), None, (names[-len(page) - 1], names[-1]), names[-1])]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        while ranges:
            _split(ranges, _Scale(letters))
            answers, going_on = list(threads.map(fetch, [part.start for part in ranges])), []
            for part, (page, token) in zip(ranges, answers, strict=True):
                names = list(page)
                if token and not (names and names[-1] in found):
                    part.page = (part.reached, names[-1]) if len(names) > 1 else part.page
                    part.start, part.reached = Start(token=token), names[-1] if names else part.reached
                    letters.update(part.reached)
                    going_on.append(part)
                found |= page
            ranges = going_on
    return list(found.values())


def _split(ranges: list[_Range], scale: _Scale) -> None:
    """Split the longest ranges until enough are under way.

    Names often share a long beginning, so the guess is at the geometric mean of one page and all that is left.
    """
    listed = ranges.copy()
    while len(ranges) < REQUESTS_AT_ONCE:
        longest = max(listed, key=scale.left_of)
        pages, width = scale.left_of(longest)
        if pages < _FEWEST_PAGES_TO_SPLIT:
            return
        guess = scale.name(scale.number(longest.reached) + width * math.isqrt(pages))
        ranges.append(_Range(Start(after=guess), longest.end, longest.page, guess))
        longest.end = guess


def parse_contents(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any) -> None:
    """Take the objects out of a listing's XML before botocore parses it, since that costs it ten times as much."""
    if response_dict["status_code"] != 200 or b"<Contents>" not in response_dict["body"]:
        return
    try:
        root = ElementTree.fromstring(response_dict["body"])
    except ElementTree.ParseError:
        return  # botocore says so
    namespace = root.tag[: root.tag.find("}") + 1]
    contents, key, size, etag, changed = (
        namespace + name for name in ("Contents", "Key", "Size", "ETag", "LastModified")
    )
    customized_response_dict["Contents"] = [
        {
            "Key": item.findtext(key),
            "Size": int(item.findtext(size, "0")),
            "ETag": item.findtext(etag),
            "LastModified": datetime.fromisoformat(item.findtext(changed, "")),
        }
        for item in root.findall(contents)
    ]
    root[:] = [child for child in root if child.tag != contents]
    response_dict["body"] = ElementTree.tostring(root)
