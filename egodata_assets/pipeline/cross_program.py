"""A capture as a program that draws on it judges it: by that program's thresholds and profile, from the same files."""

from dataclasses import dataclass

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.history import guidelines_of
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.models.registry import local_model_digest
from egodata_assets.core.programs import Program, Programs
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState
from egodata_assets.pipeline import versions
from egodata_assets.pipeline.run import CaptureRun


@dataclass(frozen=True)
class ProgramVerdict:
    location: str  # of the state, in the lake
    state: CaptureState


def verdict(lake: Lake, programs: Programs, capture: str, name: str | None = None) -> ProgramVerdict:
    """By the program `name`, which is the capture's own or draws on that. Its own verdict must be up to date."""
    number, own = ledger.current_state(lake, capture)
    if own is None:
        raise EgodataError(f"{capture} has not been judged yet. Run `egodata run`.")
    if name in (None, own.program):
        return ProgramVerdict(lake.numbered(ledger.states(capture), number), own)
    assert name
    if own.program not in programs.get(name).draws_on:
        raise EgodataError(
            f"{capture} belongs to `{own.program}`. Give the program `{name}` `draws_on: [{own.program}]`."
        )
    program = bound_by(programs.get(name), programs.get(own.program))
    decisions = [entry.key for entry in lake.store.list(f"decisions/captures/{capture}")]
    folder = f"working/{capture}/verdicts/{name}/" + digest_of(
        number, own.identity, program, decisions, len(guidelines_of(lake, own.program))
    )
    if last := lake.last_number(folder):
        state = lake.require(lake.numbered(folder, last), CaptureState)
        models = state.all_models
        is_current = state.pipeline_digest == versions.code_digest(state.uses)
        if is_current and all(local_model_digest(kind) in (None, used) for kind, used in models.items()):
            return ProgramVerdict(lake.numbered(folder, last), state)
    state = CaptureRun(lake, programs, capture, program).judged_state()
    state = state.model_copy(update={"program": name, "program_digest": program.digest})
    return ProgramVerdict(lake.numbered(folder, last + 1), lake.get_or_create(lake.numbered(folder, last + 1), state))


def bound_by(program: Program, own: Program) -> Program:
    """People were recorded on the terms of the capture's own program, so no other may hide less or keep longer."""
    ours, theirs = program.privacy, own.privacy
    privacy = {
        "redact": tuple(dict.fromkeys((*theirs.redact, *ours.redact))),
        "speech": "cut" if "cut" in (ours.speech, theirs.speech) else ours.speech or theirs.speech,
    }
    if theirs.redact:
        privacy |= {key: max(getattr(ours, key), getattr(theirs, key)) for key in ("padding", "hold_s")}
        privacy |= {key: min(getattr(ours, key), getattr(theirs, key)) for key in ("face_every_s", "others_every_s")}
    return program.model_copy(
        update={
            "privacy": ours.model_copy(update=privacy),
            "rights": tuple(right for right in Right if right in (*program.rights, *own.rights)),
            "retention_days": own.retention_days,
        }
    )
