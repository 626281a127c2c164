"""Where a capture's uploads, decisions and states are kept, and how a change makes it stale."""

from collections.abc import Iterator
from contextlib import contextmanager

from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.manifest import person_key
from egodata_assets.core.records.state import CaptureState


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
