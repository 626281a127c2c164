"""Who is at which item of the queue, among processes that share only the lake.

A page holds its item with a claim, which is a small file that lapses unless it is renewed. A claim only steers who is
dealt what. No decision needs one, so nothing is lost with it.
"""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from egodata_assets.capture import ledger
from egodata_assets.core.errors import StorageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.manifest import person_key

LAPSES_AFTER_S = 90
_RENEWED_AFTER_S = 25
_TRIES = 5


@dataclass(frozen=True)
class Claim:
    """One page's hold on one item."""

    key: str
    item: str
    number: int
    seat: str  # tells one page from another
    by: str
    age_s: float


def item_key(kind: str, capture: str, episode: str | None) -> str:
    """Return the name of an item in claims. It is a hash, since a capture's id may spell out a person's name."""
    return digest_of(kind, capture, episode)[:16]


@dataclass(frozen=True)
class Seat:
    """One reviewer's page."""

    lake: Lake
    id: str
    by: str

    def others(self, claims: Sequence[Claim] | None = None) -> dict[str, list[str]]:
        """Return the names of the other people who are at each item."""
        names: dict[str, dict[str, None]] = {}
        for claim in self._claims() if claims is None else claims:
            is_own = claim.seat == self.id or person_key(claim.by) == person_key(self.by)
            if claim.age_s < LAPSES_AFTER_S and not is_own:
                names.setdefault(claim.item, {})[claim.by] = None
        return {item: list(people) for item, people in names.items()}

    def take_first_free(self, items: Iterable[str]) -> str | None:
        """Claim the first of the items at which nobody else is, and return it. Of two who try at once, one gets it."""
        claims = self._claims()
        taken = self.others(claims)
        return next((item for item in items if item not in taken and self._claim(item, claims)), None)

    def stay(self, item: str) -> None:
        """Claim an item or renew the claim, whoever else is at it."""
        for _ in range(_TRIES):
            claims = self._claims()
            own = [(c.item, c.by, c.age_s < _RENEWED_AFTER_S) for c in claims if c.seat == self.id]
            if (item, self.by, True) in own or self._claim(item, claims):
                return

    def leave(self) -> None:
        """Give up this page's item."""
        self._remove(self._claims())

    def _claim(self, item: str, claims: Sequence[Claim]) -> bool:
        number = max((claim.number for claim in claims if claim.item == item), default=0) + 1
        if is_ours := self.lake.create(f"{ledger.REVIEWING}/{item}-{number}", f"{self.id}\n{self.by}".encode()):
            self._remove(claims)
        return is_ours

    def _remove(self, claims: Iterable[Claim]) -> None:
        """Remove this page's claims, and anybody's that have lapsed."""
        with suppress(StorageError):  # where the role may not delete them, they lapse, and `gc` removes them
            for claim in claims:
                if claim.seat == self.id or claim.age_s >= LAPSES_AFTER_S:
                    self.lake.store.delete(claim.key)

    def _claims(self) -> list[Claim]:
        claims = []
        for entry in self.lake.store.list(ledger.REVIEWING, hidden=False):
            item, _, number = entry.key.rpartition("/")[2].partition("-")
            age_s = time.time() - entry.changed_s
            data = self.lake.store.read(entry.key) if age_s < LAPSES_AFTER_S else b""
            if data is not None and number.isdecimal():
                seat, _, by = data.decode(errors="replace").partition("\n")
                claims.append(Claim(entry.key, item, int(number), seat, by, age_s))
        return claims
