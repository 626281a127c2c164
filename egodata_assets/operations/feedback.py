"""Acts on the collection plan that follows from reported training runs."""

from dataclasses import dataclass
from pathlib import Path

from egodata_assets.core.lake import Lake
from egodata_assets.core.records.feedback import ProgramChange
from egodata_assets.pipeline.run import user_programs
from egodata_assets.reports.feedback import plan
from egodata_assets.reports.funnel import Funnel


@dataclass(frozen=True)
class AcceptedProposal:
    """A program's new version."""

    change: ProgramChange
    file: Path
    makes_captures_stale: bool


def accept_proposal(
    lake: Lake, program: str, proposal: str, by: str, why: str | None = None, run: str | None = None
) -> AcceptedProposal:
    """Make a change that the collection plan proposes, as the program's next version."""
    funnel = Funnel(lake, user_programs())
    digest_before = funnel.programs.get(program).digest
    change = plan.accept(funnel, program, proposal, by, why, run)
    programs = user_programs()
    return AcceptedProposal(change, programs.files()[program], programs.get(program).digest != digest_before)
