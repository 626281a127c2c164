"""Judges a capture by a program that draws on it: the same files, with that program's thresholds and export profile."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.history import guidelines_of
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.models.registry import local_model_digest
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState
from egodata_assets.pipeline import versions

if TYPE_CHECKING:
    from egodata_assets.core.programs import Program


@dataclass(frozen=True)
class ProgramVerdict:
    """A capture's state as judged by one program."""

    location: str  # of the state, in the lake
    state: CaptureState


def verdict(lake: Lake, programs: Programs, capture: str, name: str | None = None) -> ProgramVerdict:
    """Return a capture's verdict under the program `name`, which is its own or one that draws on its own.

    The capture's own verdict must be up to date.
    """
    found = _stored_verdict(lake, programs, capture, name)
    if isinstance(found, ProgramVerdict):
        return found
    from egodata_assets.pipeline.run import CaptureRun

    location, program = found
    state = CaptureRun(lake, programs, capture, program).judged_state()
    state = state.model_copy(update={"program": name, "program_digest": program.digest})
    return ProgramVerdict(location, lake.get_or_create(location, state))


def verdict_keys(lake: Lake, programs: Programs, captures: Sequence[str], name: str) -> dict[str, str]:
    """Return the key of each capture's verdict under a program. Those that are stored are looked up together."""

    def stored(capture: str) -> str | None:
        found = _stored_verdict(lake, programs, capture, name)
        return found.location if isinstance(found, ProgramVerdict) else None

    keys = zip(captures, lake.map(stored, captures), strict=True)
    return {capture: key or verdict(lake, programs, capture, name).location for capture, key in keys}


def _stored_verdict(
    lake: Lake, programs: Programs, capture: str, name: str | None
) -> ProgramVerdict | tuple[str, "Program"]:
    """Return the verdict if a current one is stored, or else the key for it and the program to judge by."""
    number, home_verdict = ledger.current_state(lake, capture)
    if home_verdict is None:
        raise EgodataError(f"{capture} has not been judged yet. Run `egodata run`.")
    if name in (None, home_verdict.program):
        return ProgramVerdict(lake.numbered(ledger.states(capture), number), home_verdict)
    assert name
    if home_verdict.program not in programs.get(name).draws_on:
        raise EgodataError(
            f"{capture} belongs to `{home_verdict.program}`. "
            f"Give the program `{name}` `draws_on: [{home_verdict.program}]`."
        )
    program = with_terms_of(programs.get(name), programs.get(home_verdict.program))
    decisions = [entry.key for entry in lake.store.list(f"decisions/captures/{capture}")]
    folder = f"working/{capture}/verdicts/{name}/" + digest_of(
        number, home_verdict.identity, program, decisions, len(guidelines_of(lake, home_verdict.program))
    )
    if last := lake.last_number(folder):
        state = lake.require(lake.numbered(folder, last), CaptureState)
        models = state.all_models
        is_current = state.pipeline_digest == versions.code_digest(state.uses)
        if is_current and all(local_model_digest(kind) in (None, used_digest) for kind, used_digest in models.items()):
            return ProgramVerdict(lake.numbered(folder, last), state)
    return lake.numbered(folder, last + 1), program


def with_terms_of(program: "Program", home: "Program") -> "Program":
    """Return `program` with privacy, rights and retention at least as strict as those of the capture's own program.

    People agreed to be recorded on the terms of `home`, so no other program may hide less or keep data longer.
    """
    policy, home_policy = program.privacy, home.privacy
    privacy = {
        "redact": tuple(dict.fromkeys((*home_policy.redact, *policy.redact))),
        "speech": "cut" if "cut" in (policy.speech, home_policy.speech) else policy.speech or home_policy.speech,
    }
    if home_policy.redact:
        privacy |= {key: max(getattr(policy, key), getattr(home_policy, key)) for key in ("padding", "hold_s")}
        privacy |= {
            key: min(getattr(policy, key), getattr(home_policy, key)) for key in ("face_every_s", "others_every_s")
        }
    return program.model_copy(
        update={
            "privacy": policy.model_copy(update=privacy),
            "rights": tuple(right for right in Right if right in (*program.rights, *home.rights)),
            "retention_days": home.retention_days,
        }
    )
