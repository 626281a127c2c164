"""Merges robot datasets: writes a program that puts them on one layout, and ingests them under it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from egodata_assets.capture.ingest import custody
from egodata_assets.capture.ingest.amend import Overrides, amend
from egodata_assets.core import decisions
from egodata_assets.core.errors import EgodataError, UsageError, counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import NAME_RULE, is_name
from egodata_assets.curation.merging.answers import Option, parse_answers
from egodata_assets.curation.merging.joints import spread_over
from egodata_assets.curation.merging.proposal import Proposal, propose
from egodata_assets.curation.merging.survey import SAMPLED_EPISODES, EpisodeFiles, Survey, survey_of_source
from egodata_assets.curation.merging.views import view_of
from egodata_assets.operations.dataset_names import StoredEpisode, Upload, dataset_of, stored_episodes
from egodata_assets.operations.ingest import Ingested, Ingestion, overrides_for
from egodata_assets.operations.licenses import LicenseGuard
from egodata_assets.operations.processing import Process, Reporter, process_later
from egodata_assets.pipeline import selection
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import recall

BASE_PROGRAM = "teleop"


@dataclass(frozen=True)
class Merged:
    """The outcome of a merge."""

    path: Path  # of the program
    ingested: Ingested
    is_complete: bool


class Merge:
    """One merge. Nothing is written until `apply`, so every clip is encoded once, at its final size and rate."""

    def __init__(
        self,
        lake: Lake,
        reporter: Reporter,
        program: str,
        sources: Sequence[str],
        *,
        allow: Sequence[str],
        by: str,
        downloads: Path,
        episodes: range | None = None,
    ) -> None:
        """Read a sample of each dataset. A source is a path, a URL, or the name of a dataset in the lake.

        `downloads` is a folder for the files that are read from a bucket or a zip. `episodes` takes only those of
        each dataset that is not in the lake yet.
        """
        if not is_name(program):
            raise UsageError(f"--program {program!r} cannot be a program's name. {NAME_RULE}")
        if not decisions.is_person(by):
            raise UsageError("A merge records who answered its questions. Give --by NAME.")
        self._lake, self._name, self._by = lake, program, by.strip()
        self._program = user_programs().find(program) or user_programs().get(BASE_PROGRAM)
        self._overrides = overrides_for({}, allow) | Overrides({"program": program})
        self._ingestion = Ingestion(lake, self._by, reporter)
        self._stored: dict[str, list[StoredEpisode]] = {}
        for episode in stored_episodes(lake):
            self._stored.setdefault(episode.dataset, []).append(episode)
        self._uploads: dict[str, list[Upload]] = {}
        self._is_partial = episodes is not None
        self._named = self._find(sources, episodes)
        own = (program, *self._program.draws_on)
        in_program = [name for name, episodes in self._stored.items() if any(e.program in own for e in episodes)]
        mapped = [name for name in self._program.export.datasets if name in (*self._stored, *self._uploads)]
        if self._program.export.datasets and not mapped:
            raise EgodataError(
                f"The program `{program}` maps {some_of(self._program.export.datasets)}, and none of those is in the "
                "lake to compare with. Name one of them as a source too, or use another program."
            )
        earlier = [name for name in in_program if name not in self._named]
        names = dict.fromkeys((*mapped, *earlier, *self._named))
        self.surveys = {name: self._survey(name, downloads) for name in names}
        self._look = cache(lambda dataset, camera: view_of(self.surveys[dataset], camera))
        for survey in (survey for survey in self.surveys.values() if survey.faults):
            reporter.warn(f"{survey.name}: {counted(len(survey.faults), 'episode')} not compared: {survey.faults[0]}")

    def _find(self, sources: Sequence[str], chosen: range | None) -> list[str]:
        """Find the sources' episodes, and return their datasets' names in the order given."""
        in_lake = [source for source in sources if source in self._stored and not Path(source).expanduser().exists()]
        if chosen and in_lake:
            raise UsageError(
                f"--episodes chooses what is ingested, and {in_lake[0]} is in the lake. Merge that one by itself."
            )
        arriving = [source for source in sources if source not in in_lake]
        uploads = self._ingestion.find(arriving, self._overrides, episodes=chosen)
        if not self._ingestion.is_complete:
            known = f" The lake's datasets are {some_of(self._stored, 10)}." * bool(self._stored)
            raise EgodataError(f"Nothing was merged, since a source cannot be read.{known}")
        for upload in uploads:
            if not (name := dataset_of(upload)):
                raise EgodataError(
                    f"{upload[0].source} is no episode of a LeRobot, RLDS, HDF5 or Zarr dataset, so nothing was "
                    "merged. Name only the datasets, and give other recordings to `egodata ingest`."
                )
            self._uploads.setdefault(name, []).append(upload)
        return list(dict.fromkeys((*in_lake, *self._uploads)))

    def _survey(self, name: str, downloads: Path) -> Survey:
        if name in self._uploads:
            return survey_of_source(name, [arrival for arrival, _ in self._uploads[name]], downloads)
        sampled = (custody.load(self._lake, e.capture) for e in spread_over(self._stored[name], SAMPLED_EPISODES))
        return Survey.of(name, len(self._stored[name]), [EpisodeFiles.in_lake(self._lake, each) for each in sampled])

    def propose(self, answers: Iterable[tuple[Option, str]] = ()) -> Proposal:
        """Return the mapping that the evidence and these options give, and its open questions."""
        parsed = parse_answers(answers, self.surveys)
        return propose(self._program, list(self.surveys.values()), self._look, parsed, self._by)

    def apply(self, proposal: Proposal, process: Process) -> Merged:
        """Write the program, ingest the datasets under it, and process all of its captures that need a run."""
        if proposal.questions:
            raise EgodataError(f"Nothing was merged: {counted(len(proposal.questions), 'question')} to answer first.")
        path = user_programs().save_settings(self._name, proposal.settings, BASE_PROGRAM)
        own, lake = (self._name, *self._program.draws_on), self._lake
        stored = [episode for name in self._named if name not in self._uploads for episode in self._stored[name]]
        rights, guard = replace(self._overrides, values={}), LicenseGuard(self._ingestion.reporter)
        changes = {
            e.capture: guard.for_capture(e.keys, rights if e.program in own else self._overrides) for e in stored
        }
        for name in (name for name in self._named if any(e.program not in own for e in self._stored.get(name, ()))):
            self._ingestion.reporter.warn(f"{name} moves from another program to `{self._name}`.")
        amended = amend(lake, {c: change for c, change in changes.items() if change}, self._by, "Given at a merge.")
        affected = recall.enforce(lake, user_programs()) if amended else {}
        ingested = self._ingestion.ingest([upload for its in self._uploads.values() for upload in its], process_later)
        read = {*ingested.captures, *ingested.replaced}
        for name in () if self._is_partial else self._uploads:
            if earlier := [e.capture for e in self._stored.get(name, ()) if e.capture not in read]:
                self._ingestion.reporter.warn(
                    f"{name} still has {counted(len(earlier), 'capture')} from files that have since changed or gone: "
                    f"{some_of(earlier, 3)}. Releases take those too, unless you `egodata drop` them."
                )
        process(selection.stale_in(lake, user_programs(), self._name))
        captures, changed = [*changes, *ingested.captures], {*amended, *ingested.changed}
        whole = replace(ingested, captures=captures, changed=changed, affected=affected | ingested.affected)
        return Merged(path, whole, self._ingestion.is_complete)
