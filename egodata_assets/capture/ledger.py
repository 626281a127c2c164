"""The lake keys of a capture's uploads, decisions and states, and the marker that makes it stale."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import batched

from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record, digest_of, is_name
from egodata_assets.core.records.custody import IdentityClaim
from egodata_assets.core.records.manifest import person_key
from egodata_assets.core.records.state import CaptureState

ERASURES = "state/_erasing"  # erasures in progress
BUILD_OPTIONS = "state/_build_options"  # of commands, so that Dagster can repeat their runs without storing names
REVIEW_REQUESTS = "decisions/review_requests"  # one log for the lake, so that the queue need not read every capture's
REVIEWING = "state/_reviewing"  # who is at which item of the review queue
_KEYS_PER_PAGE, _LOOKUPS_PER_PAGE = 1000, 50  # a page of a listing costs about as much as that many lookups


def revisions(capture: str) -> str:
    """Return the key of the log of a capture's uploads."""
    return f"raw/captures/{capture}"


def identity_claims(identity: str) -> str:
    """Return the key of the log of captures that have claimed these recordings."""
    return f"raw/identities/{identity}"


def amendments(capture: str) -> str:
    """Return the key of the log of amendments to a capture's manifest."""
    return f"decisions/captures/{capture}/amendments"


def capture_rights(capture: str) -> str:
    """Return the key of the log of rights decisions about one capture."""
    return f"decisions/captures/{capture}/rights"


def contributor_rights(contributor: str) -> str:
    """Return the key of a contributor's rights log. It holds a hash, and not the name."""
    return f"decisions/contributors/{digest_of(person_key(contributor))[:32]}/rights"


def authorization_rights(authorization: str) -> str:
    """Return the key of an authorization's rights log. It holds a hash, and not the name."""
    return f"decisions/authorizations/{digest_of(person_key(authorization))[:32]}/rights"


RIGHTS_OF = {"contributor": contributor_rights, "authorization": authorization_rights}


def privacy_decisions(capture: str) -> str:
    """Return the key of the log of a capture's privacy marks and reviews."""
    return f"decisions/captures/{capture}/privacy"


def ties(capture: str) -> str:
    """Return the key of the log of restrictions that a capture inherits from copies of its footage."""
    return f"decisions/captures/{capture}/ties"


def labels(capture: str) -> str:
    """Return the key of the log of labels submitted for a capture."""
    return f"decisions/captures/{capture}/labels"


def reviews(capture: str) -> str:
    """Return the key of the log of reviewers' decisions about a capture."""
    return f"decisions/captures/{capture}/reviews"


def edits(capture: str) -> str:
    """Return the key of the log of a capture's trims, drops and new wordings."""
    return f"decisions/captures/{capture}/edits"


def handed_off(capture: str) -> str:
    """Return the key of the log of a capture's videos that were handed to annotators."""
    return f"decisions/captures/{capture}/videos"


def guidelines(program: str) -> str:
    """Return the key of the log of a program's annotation guidelines."""
    return f"decisions/guidelines/{program}"


def states(capture: str) -> str:
    """Return the key of the log of a capture's verdicts."""
    return f"state/{capture}"


def exists(lake: Lake, capture: str) -> bool:
    """Return whether the lake has a capture with this id."""
    return lake.store.entry(lake.numbered(revisions(capture), 1)) is not None


def existing(lake: Lake, captures: Iterable[str]) -> set[str]:
    """Return those of many captures that the lake has. On S3, neighbours are found together, by listing them."""
    ids = sorted(captures, key=lambda capture: f"{capture}/")
    groups = () if lake.is_local else batched(ids, _KEYS_PER_PAGE)
    listed = set[str]().union(*lake.map(partial(_listed, lake), groups))
    others = [capture for capture in ids if capture not in listed]
    answers = lake.map(partial(exists, lake), others)
    return listed | {capture for capture, is_there in zip(others, answers, strict=True) if is_there}


def _listed(lake: Lake, ids: Sequence[str]) -> set[str]:
    """List the captures from the first of these on, for as long as that finds enough of them to be worth it."""
    wanted, listed = {lake.numbered(revisions(capture), 1): capture for capture in ids}, set[str]()
    after: str | None = f"{revisions(ids[0])}/0"
    while after and len(wanted) > _LOOKUPS_PER_PAGE:
        entries, after = lake.store.page("raw/captures", after, _KEYS_PER_PAGE)
        listed.update(found := [wanted.pop(entry.key) for entry in entries if entry.key in wanted])
        if len(found) < _LOOKUPS_PER_PAGE:
            break
    return listed


def finished_erasures(lake: Lake) -> int | None:
    """Return a number that grows with each erasure, or None while one is under way."""
    tombstones = len(lake.tombstones())  # first, since an erasure writes its journal before them
    return None if lake.store.list(ERASURES) else tombstones


def public_name(public_id: str) -> str:
    """Return the key that maps a public id back to its capture. Erasure removes it with the identity claims."""
    return Lake.numbered(identity_claims(f"public-{public_id}"), 1)


def stems_of(written: str) -> list[str]:
    """Return the capture ids that a capture's or an episode's id could refer to, longest first."""
    return [written, *(written[: dot.start()] for dot in reversed([*re.finditer(r"\.", written)]))]


def owner_of(lake: Lake, written: str) -> str | None:
    """Return the capture that a capture's or an episode's id refers to. Public ids from exports work too."""
    for stem in filter(is_name, stems_of(written)):
        if exists(lake, stem):
            return stem
        if (claim := lake.read(public_name(stem), IdentityClaim)) and exists(lake, claim.capture):
            return claim.capture
    return None


def current_state(lake: Lake, capture: str) -> tuple[int, CaptureState | None]:
    """Return the number and record of a capture's latest state, or (0, None) if it has none."""
    number = lake.last_number(states(capture))
    return number, lake.require(lake.numbered(states(capture), number), CaptureState) if number else None


def current_states(lake: Lake, captures: Iterable[str]) -> dict[str, CaptureState | None]:
    """Return the latest state of each of many captures, or None for one that has none."""
    return lake.map_by(lambda capture: current_state(lake, capture)[1], captures)


def append_each(lake: Lake, entries: Iterable[tuple[str, Record]]) -> None:
    """Append records to their logs, several logs at once. Those of one log keep their order."""
    by_log: dict[str, list[Record]] = {}
    for log, record in entries:
        by_log.setdefault(log, []).append(record)
    if by_log:
        lake.prepare_to_write()
    lake.map(lambda log: [lake.append(log, record) for record in by_log[log]], by_log)


@contextmanager
def changing(lake: Lake, *captures: str) -> Iterator[None]:
    """Mark captures as pending before and after a change to their inputs. Wrap every such change in it.

    The first marker survives a crash half way. The second survives a run that starts half way.
    """
    lake.mark_each("pending", captures)
    yield
    lake.mark_each("pending", captures)
