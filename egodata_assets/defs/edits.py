"""The job that brings edited captures up to date in one run."""

import dagster as dg

from egodata_assets.capture import ledger
from egodata_assets.core.errors import counted
from egodata_assets.defs.captures import EDITS, process_in_run
from egodata_assets.defs.resources import LakeResource
from egodata_assets.pipeline import staleness


@dg.op
def judge_edited_captures(context: dg.OpExecutionContext, lake: LakeResource) -> None:
    """Judge the captures with a trim, a drop or a new wording that their verdict has not seen."""
    with lake.open_in_run() as opened:

        def is_edited(capture: str) -> bool:
            edits = opened.last_number(ledger.edits(capture))
            return bool(edits and (state := ledger.current_state(opened, capture)[1]) and state.edits < edits)

        edited = [capture for capture, is_so in opened.map_by(is_edited, staleness.pending(opened)).items() if is_so]
        process_in_run(context, lake, opened, EDITS)(edited)
    context.log.info(f"Judged {counted(len(edited), 'capture')}.")


# A run of `process_capture` reports every asset, and costs far more than an edit does.
@dg.job(description="Judges the captures that were trimmed, dropped or reworded. No video is decoded.")
def apply_edits() -> None:
    """Judge every edited capture."""
    judge_edited_captures()
