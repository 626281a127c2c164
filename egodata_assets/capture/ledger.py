"""Where a capture's uploads, decisions and states are kept, and how a change makes it stale."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import digest_of, is_name
from egodata_assets.core.records.custody import IdentityClaim
from egodata_assets.core.records.manifest import person_key
from egodata_assets.core.records.state import CaptureState

ERASURES = "state/_erasing"  # those that are under way


def revisions(capture: str) -> str:
    return f"raw/captures/{capture}"


def identity_claims(identity: str) -> str:
    return f"raw/identities/{identity}"


def amendments(capture: str) -> str:
    return f"decisions/captures/{capture}/amendments"


def capture_rights(capture: str) -> str:
    return f"decisions/captures/{capture}/rights"


def contributor_rights(contributor: str) -> str:
    return f"decisions/contributors/{digest_of(person_key(contributor))[:32]}/rights"


def authorization_rights(authorization: str) -> str:
    return f"decisions/authorizations/{digest_of(person_key(authorization))[:32]}/rights"


RIGHTS_OF = {"contributor": contributor_rights, "authorization": authorization_rights}


def privacy_decisions(capture: str) -> str:
    return f"decisions/captures/{capture}/privacy"


def ties(capture: str) -> str:
    return f"decisions/captures/{capture}/ties"


def labels(capture: str) -> str:
    return f"decisions/captures/{capture}/labels"


def reviews(capture: str) -> str:
    return f"decisions/captures/{capture}/reviews"


def handed_off(capture: str) -> str:
    return f"decisions/captures/{capture}/videos"


def guidelines(program: str) -> str:
    return f"decisions/guidelines/{program}"


def states(capture: str) -> str:
    return f"state/{capture}"


def exists(lake: Lake, capture: str) -> bool:
    return lake.store.entry(lake.numbered(revisions(capture), 1)) is not None


def public_name(public_id: str) -> str:
    """Where a capture that exports call otherwise can be found by that name. Erasure removes it as it does a claim."""
    return Lake.numbered(identity_claims(f"public-{public_id}"), 1)


def stems_of(written: str) -> list[str]:
    """The ids that the capture may have, longest first, where this is its own or one of its episodes'."""
    return [written, *(written[: dot.start()] for dot in reversed([*re.finditer(r"\.", written)]))]


def owner_of(lake: Lake, written: str) -> str | None:
    """The capture that a capture's or an episode's id stands for, as the lake or an export has it."""
    for stem in filter(is_name, stems_of(written)):
        if exists(lake, stem):
            return stem
        if (claim := lake.read(public_name(stem), IdentityClaim)) and exists(lake, claim.capture):
            return claim.capture
    return None


def current_state(lake: Lake, capture: str) -> tuple[int, CaptureState | None]:
    number = lake.last_number(states(capture))
    return number, lake.require(lake.numbered(states(capture), number), CaptureState) if number else None


@contextmanager
def changing(lake: Lake, *captures: str) -> Iterator[None]:
    """Wraps every change to a capture's inputs.

    The marker before it survives a crash half way. The one after it survives a run that starts half way.
    """
    for capture in captures:
        lake.mark("pending", capture)
    yield
    for capture in captures:
        lake.mark("pending", capture)
