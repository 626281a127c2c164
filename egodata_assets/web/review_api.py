"""Answers what the review page asks for."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from egodata_assets import catalog
from egodata_assets.capture.privacy.viewing import sound_to_play, video_to_show
from egodata_assets.core.errors import UsageError
from egodata_assets.operations.review import ReviewSession
from egodata_assets.pipeline import selection, staleness
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.review.queue import Kind, narrowed, queue
from egodata_assets.web.api.episode_details import details_of


class ReviewApi(ReviewSession):
    """A reviewer's session, with the queue, the details and the media that the page shows."""

    def queue(self, capture: str | None) -> dict[str, Any]:
        """Return what waits for a reviewer, or all that there is to see of one capture."""
        table = catalog.read(self.lake)
        items = queue(table, user_programs(), capture and selection.resolve(self.lake, capture))
        items = items if capture or self.chosen is None else narrowed(items, table, self.chosen)
        return {"by": self.by, "role": self.role, "items": [asdict(item) for item in items]}

    def item(self, kind: Kind, capture: str, episode: str | None) -> dict[str, Any]:
        """Return all that the page shows of one item, with why it may not be seen or labelled, if so."""
        capture = self._up_to_date(capture)
        number, state = self._current(capture)
        unseen, unlabelled = self._refusals(state, staleness.backlog(self.lake, user_programs()))
        run = CaptureRun(self.lake, user_programs(), capture)
        details = details_of(run, state, episode, self.by, may_see=not unseen)
        refusal = unseen or (unlabelled if kind in ("episode", "labels") else None)
        return details | {"state": number, "refusal": refusal and f"{capture}: {refusal}"}

    def video(self, capture: str, camera: str) -> Path:
        """Return a camera's redacted clip, as the latest verdict has it."""
        state = self._cleared(capture)
        if not state.layout or camera not in state.layout.cameras:
            raise UsageError(f"{capture} exports no such camera.")
        return video_to_show(self.lake, state, camera)

    def sound(self, capture: str) -> Path:
        """Return the redacted sound, as the latest verdict has it."""
        if not (path := sound_to_play(self.lake, self._cleared(capture))):
            raise UsageError(f"{capture} exports no sound.")
        return path
