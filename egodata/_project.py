"""A project, and all that can be done in one. Each method checks its arguments, calls an operation and tabulates."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

import polars as pl

from egodata import _tables
from egodata._calls import call, launcher, problems
from egodata._episode import Episode
from egodata._inputs import Episodes, Location, Rows, Values, json_lines, listed, location_of, names_of, texts_of
from egodata._release import Release
from egodata_assets import catalog
from egodata_assets.capture.ingest.episode_ranges import parse_episodes
from egodata_assets.core import decisions, settings
from egodata_assets.core.errors import BadDataError, EgodataError, UsageError, counted, some_of
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.core.lake.lake import FORMAT_KEY
from egodata_assets.core.records.privacy import KINDS, SPEECH
from egodata_assets.labels.drafts import Options
from egodata_assets.labels.importing import Imported
from egodata_assets.operations import drop as drops
from egodata_assets.operations import releases
from egodata_assets.operations.edit_targets import choose
from egodata_assets.operations.episode_data import find_episode
from egodata_assets.operations.ingest import Ingestion, overrides_for, update_lake
from egodata_assets.operations.labels import import_labels
from egodata_assets.operations.scores import rank
from egodata_assets.operations.sheets import read_metadata
from egodata_assets.operations.trim import apply_trims, propose_trims
from egodata_assets.pipeline import selection
from egodata_assets.pipeline.where import Matches
from egodata_assets.release import keeping, recall, versions
from egodata_assets.release.build import waivers_for
from egodata_assets.release.versions import ReleaseName
from egodata_assets.reports import query
from egodata_assets.reports.scores import flattened


def open_project(home: Location | None = None, *, lake: Location | None = None, by: str | None = None) -> "Project":
    """Open a project. Nothing is written until you ingest something.

    With no arguments it is the project that the command line uses here. `home` is a folder as `EGODATA_HOME` would
    name it, or a folder that has `.egodata` in it. Its lake is then the one inside it, whatever `EGODATA_LAKE` says.
    `lake` is another folder or `s3://bucket/prefix` for the lake. `by` is the name in which decisions are recorded,
    and is by default your login.
    """
    folder = settings.home() if home is None else _home_at(location_of(home))
    default = settings.lake_location() if home is None else str(folder / "lake")
    location = default if lake is None else location_of(lake)
    place = settings.Place(folder, location if "://" in location else str(Path(location).resolve()))
    return Project(place, settings.user_name() if by is None else by)


def _home_at(location: str) -> Path:
    folder = Path(location).resolve()
    if "://" in location or (folder / FORMAT_KEY).is_file():
        raise UsageError(f"{location} is a lake, and not a project's folder. Open it with lake={location!r}.")
    if folder.is_file():
        raise UsageError(f"{folder} is a file. Give a project's folder, and pass recordings to `project.ingest`.")
    return folder / ".egodata" if (folder / ".egodata").is_dir() and not (folder / "lake").is_dir() else folder


class Project:
    """A lake with its programs and its run history. Get one from `open_project`.

    It keeps nothing open and caches nothing, so it sees what the command line and the web app do, and needs no closing.
    """

    def __init__(self, place: settings.Place, by: str) -> None:
        self._place, self._by = place, by

    @property
    def home(self) -> Path:
        """The project's folder. Set `EGODATA_HOME` to it to use the command line on this project."""
        return self._place.home

    @property
    def lake(self) -> str:
        """The lake's folder or URL."""
        return self._place.lake

    def __repr__(self) -> str:
        elsewhere = f", lake {self.lake}" * (self.lake != str(self.home / "lake"))
        return f"<Project {self.home}{elsewhere}: {self._summary()}>"

    @call
    def _summary(self) -> str:
        try:
            with open_lake() as lake:
                episodes, built = catalog.read(lake, ("id", "episodes"))["episodes"], versions.names(lake)
        except EgodataError as error:
            return f"cannot be read. {error}"
        counts = {"capture": len(episodes), "episode": int(episodes.sum()), "release": len(built)}
        return ", ".join(counted(count, noun) for noun, count in counts.items())

    @call
    def ingest(
        self,
        sources: Location | Iterable[Location],
        *,
        allow: str | Iterable[str] = (),
        program: Location | None = None,
        manifest: Values | None = None,
        metadata: Location | None = None,
        columns: Mapping[str, str] | None = None,
        episodes: range | str | None = None,
    ) -> pl.DataFrame:
        """Copy recordings into the lake and judge them. Return their rows of `captures`.

        A source is a file, a folder, `s3://bucket/prefix` or `hf://datasets/OWNER/NAME`. `allow` lists the rights that
        were given, or is `"all"`. `program` is a program's name or file. `manifest` gives keys such as `task`,
        `contributor` or `id` to every capture. `metadata` is a sheet with a row for each capture, and `columns` says
        which key each of its headings means. `episodes`, such as `range(20)`, takes only those of each dataset.
        """
        values = texts_of(manifest, "manifest") | ({} if program is None else {"program": os.fspath(program)})
        if isinstance(episodes, range) and episodes.step == 1:
            episodes = f"{episodes.start}:{episodes.stop}"
        if not isinstance(episodes, str | None):
            raise UsageError(f"`episodes` is {episodes!r}. Give a range with no step, such as range(0, 20).")
        chosen, overrides = parse_episodes(episodes), overrides_for(values, listed(allow))
        sheet_location = None if metadata is None else location_of(metadata)
        sheet = read_metadata(sheet_location, [f"{heading}={key}" for heading, key in (columns or {}).items()])
        locations = [*map(location_of, [sources] if isinstance(sources, str | os.PathLike) else sources)]
        with open_lake() as lake:
            ingestion = Ingestion(lake, self._by, problems())
            uploads = ingestion.find(locations, overrides, sheet, sheet_location, chosen)
            with launcher() as launch:
                ingested = ingestion.ingest(uploads, launch.process)
            _warn_of_recalls(ingested.affected, ingested.changed)
            return _judged(lake, ingested.captures)

    @call
    def run(self) -> pl.DataFrame:
        """Take what is in the inbox, and process all that is out of date. Return those rows of `captures`."""
        with open_lake() as lake, launcher() as launch:
            update = update_lake(lake, problems(), launch.process)
            _warn_of_recalls(update.affected, set(update.stale))
            return _judged(lake, [*update.stale, *_report(update.imports)])

    @call
    def captures(self) -> pl.DataFrame:
        """Return a row for each capture, with its verdict, the reason if it is held, and its manifest's keys."""
        with open_lake() as lake:
            return _tables.captures(lake)

    @call
    def episodes(self) -> pl.DataFrame:
        """Return a row for each episode that is neither held nor dropped."""
        with open_lake() as lake:
            return _tables.episodes(lake)

    @call
    def scores(self) -> pl.DataFrame:
        """Return a row for each episode, worst first, with its score from 0 to 1, the reasons and each measure.

        A score is an estimate. An episode that has none, such as one with no actions, says why in `unscored`.
        """
        with open_lake() as lake:
            ranking = rank(lake, {})
        if ranking.waiting:
            waiting = counted(len(ranking.waiting), "capture")
            problems().warn(f"The verdict on {waiting} is out of date, so the scores may change. Run `egodata run`.")
        table = flattened(ranking.table)
        return table.select(first := ["episode", "capture", "score", "main_reason", "at_s"]).hstack(table.drop(first))

    @call
    def labels(self, capture: str | None = None) -> pl.DataFrame:
        """Return a row for each label in force, of one capture or of all."""
        with open_lake() as lake:
            if capture is not None:
                return _tables.labels(lake, selection.select(lake, capture, {}))
            return _tables.labels(lake, catalog.read(lake, ("id", "labels")).filter(pl.col("labels") > 0)["id"])

    @call
    def releases(self) -> pl.DataFrame:
        """Return a row for each version that was built, with its state and its path."""
        return query.table("releases")

    @call
    def sql(self, statement: str) -> pl.DataFrame:
        """Run a read-only query on the tables that `egodata query` has."""
        return query.sql(statement)

    @call
    def episode(self, name: str) -> Episode:
        """Look up an episode by its id or a short name, such as `episode_000013`, or by its capture if it has one."""
        if not isinstance(name, str):
            raise UsageError(f"{name!r} is not the name of an episode. Give its id, as `project.episodes()` lists it.")
        with open_lake() as lake:
            return Episode(self._place, find_episode(lake, name))

    @call
    def add_labels(
        self, labels: Rows | Location, *, capture: str | None = None, annotator: str | None = None
    ) -> pl.DataFrame:
        """Add labels from a table, a list of dicts or a label file. Return all labels of the captures that got any.

        Rows have the columns of a label sheet: `capture`, `start_s`, `end_s`, `text`, `layer` and so on. Times are on
        the capture's master clock. Give `model` in a row that a model made, or it counts as a person's label.
        `capture` and `annotator` are for rows that name none. Adding the same labels again adds nothing.
        """
        with open_lake() as lake, lake.new_folder() as folder:
            if isinstance(labels, str | os.PathLike):
                location = location_of(labels)
            elif data := json_lines(labels):
                Path(location := str(folder / "rows from Python.jsonl")).write_bytes(data)
            else:
                return _tables.labels(lake, ())
            with launcher() as launch:
                options = Options(annotator=annotator)
                imports = import_labels(lake, [location], options, self._by, problems(), launch.process, capture)
            return _tables.labels(lake, _report(imports))

    @call
    def trim(
        self,
        episodes: Episodes | None = None,
        *,
        where: Values | None = None,
        apply: bool = False,
        undo: bool = False,
        why: str | None = None,
    ) -> pl.DataFrame:
        """Return new bounds for episodes with an idle start or end. Only with `apply` are they recorded.

        `episodes` are ids, captures, or a table with the column `episode`, and `where` is as on the command line. With
        neither, it looks at all. `undo` gives trimmed episodes their old bounds back at once.
        """
        with open_lake() as lake:
            proposal = propose_trims(lake, _choose(lake, episodes, where), undo=undo, by_name=episodes is not None)
            if (apply or undo) and proposal.trims:
                with launcher() as launch:
                    apply_trims(lake, launch.process_edited, proposal.trims, by=self._by, why=why)
        for reason, left in proposal.left_alone.items():
            problems().warn(f"Not trimmed: {some_of(dict.fromkeys(capture for capture, _ in left), 3)}. {reason}")
        return _tables.trims(proposal)

    @call
    def drop(self, episodes: Episodes | None = None, *, where: Values | None = None, why: str) -> pl.DataFrame:
        """Leave episodes out of every release, and return them. Give `episodes` or `where`, as for `trim`.

        An empty list or table drops nothing.
        """
        return self._drop_or_restore(drops.propose_drops, episodes, where, why)

    @call
    def restore(self, episodes: Episodes | None = None, *, where: Values | None = None, why: str) -> pl.DataFrame:
        """Put dropped episodes back, and return them."""
        propose = partial(drops.propose_restores, by_name=episodes is not None)
        return self._drop_or_restore(propose, episodes, where, why)

    def _drop_or_restore(
        self,
        propose: Callable[[Lake, Matches], drops.DropProposal],
        episodes: Episodes | None,
        where: Values | None,
        why: str,
    ) -> pl.DataFrame:
        if episodes is None and not where:
            raise UsageError("Say which episodes: give their ids, or `where`.")
        decisions.require_author("A drop or a restore", self._by, why)
        with open_lake() as lake:
            drops.refuse_if_outdated(lake, chosen := _choose(lake, episodes, where))
            proposal, copies = propose(lake, chosen), []
            if proposal.edits:
                with launcher() as launch:
                    copies = drops.apply_drops(lake, launch.process_edited, proposal, by=self._by, why=why)
        for name, released in proposal.releases.items():
            problems().warn(f"{name} has {some_of(released)}, and can no longer be approved or published.")
        for copy in copies:
            problems().warn(f"{copy} has the same footage, and is left out too. `egodata detach` keeps it.")
        return _tables.drops(proposal)

    @call
    def build(
        self,
        program: str,
        version: str,
        *,
        where: Values | None = None,
        keep: float | None = None,
        formats: str | Iterable[str] = (),
        use: str | None = None,
        purpose: str = "main",
        waive: str | Iterable[str] = (),
        why: str | None = None,
    ) -> Release:
        """Split, export and prove a version, and return it. A version that fails its proof raises an error.

        `keep` is the best share of each task to keep in train, and `formats` are written beside LeRobot's. `use` and
        `purpose` are the command's `--use` and `--for`. `waive` lists privacy checks that could not run and that you do
        without, and needs `why`.
        """
        name, kinds = ReleaseName(program, _version(version)), listed(waive)
        if unknown := set(kinds) - {*KINDS, SPEECH}:
            raise UsageError(
                f"`waive` has {some_of(map(repr, unknown))}. The kinds are: {', '.join((*KINDS, SPEECH))}."
            )
        waiver = {"waive": kinds, "by": self._by, "why": why} if waivers_for(kinds, self._by, why) else {}
        given = {"where": texts_of(where, "where"), "formats": listed(formats), "keep": keeping.parse_keep(keep)}
        options = releases.BuildOptions.model_validate(given | waiver | {"use": use, "purpose": purpose})
        with open_lake() as lake, launcher() as launch:
            built = releases.build(lake, name, options, launch.process, launch.build)
            plan, numbering = built.record.result.plan, releases.numbering_warning(lake, built)
        unexpected = sorted({item.capture for item in plan.excluded if item.code not in ("dropped", keeping.LOW_SCORE)})
        unredacted = sorted({kind for capture in plan.captures for kind in capture.privacy.unverified})
        for text in (
            numbering,
            *plan.notes,
            unexpected and f"{name} leaves out all or part of {some_of(unexpected, 3)}. Its `left_out()` says why.",
            unredacted and f"Not redacted: nothing looked for {' or '.join(unredacted)} in some captures of {name}.",
        ):
            if text:
                problems().warn(text)
        if built.failures:
            raise EgodataError(f"{name} failed its proof: {built.failures[0].explanation}")
        return Release(self._place, built)

    @call
    def release(self, program: str, version: str) -> Release:
        """Look up a version that was built. `"latest"` is the approved one that the program points at."""
        with open_lake() as lake:
            return Release(self._place, versions.load(lake, releases.resolve(lake, program, _version(version))))


def _version(given: object) -> str:
    if not isinstance(given, str):  # 1.10 would become 1.1
        raise UsageError(f'The version {given!r} is not text. Write it in quotes, as in "1.0.0".')
    return given


def _choose(lake: Lake, episodes: Episodes | None, where: Values | None) -> Matches:
    """An empty list is what a filter leaves when nothing fits, so it means none, and never all."""
    names = None if episodes is None else names_of(episodes)
    return {} if names == [] else choose(lake, names or (), texts_of(where, "where"))


def _judged(lake: Lake, captures: list[str]) -> pl.DataFrame:
    table = _tables.captures(lake, captures)
    for rows, what, column in (
        (table.filter(pl.col("reason").is_not_null()), "held", "reason"),
        (table.filter(~pl.col("eligible")), "kept out of releases by rights or privacy", "blockers"),
    ):
        if len(rows):
            problems().warn(
                f"{len(rows):,} of {counted(len(table), 'capture')} {what}. The column `{column}` says why."
            )
    return table


def _report(imports: Iterable[Imported]) -> list[str]:
    """Report the remarks and faults of label files, and return the captures that they are about."""
    captures: dict[str, object] = {}
    for imported in imports:
        captures |= imported.captures
        for remark in imported.file.remarks:
            problems().warn(remark)
        for fault in imported.faults:
            problems().error(BadDataError(fault))
    return list(captures)


def _warn_of_recalls(affected: recall.Affected, among: set[str]) -> None:
    for name, (release, lost) in affected.items():
        if captures := sorted(among & lost.keys()):
            copies = f" It was published to {some_of(copy.to for copy in release.copies)}." * bool(release.copies)
            problems().warn(f"{name} is {release.state_if_rights_lost}, as {some_of(captures)} lost a right.{copies}")
