"""Searches footage by a text or by an example, and saves what was found under a name."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import polars as pl
import pyarrow as pa

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.core import progress
from egodata_assets.core.decisions import require_author
from egodata_assets.core.errors import CannotStoreError, EgodataError, StorageError, UsageError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.models.builtin import SIGLIP
from egodata_assets.core.models.image_text import image_text_model
from egodata_assets.core.models.registry import NoModelError, find_model
from egodata_assets.core.records.base import NAME_RULE, is_name, now
from egodata_assets.core.records.privacy import Status
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.search import SavedMoment, SavedSearch
from egodata_assets.core.records.state import CaptureState
from egodata_assets.curation.search import entries, ranking, words
from egodata_assets.curation.search.embeddings import CaptureEmbeddings
from egodata_assets.curation.search.index import CAPTURE_VERSION, SCHEMA, Index, forget
from egodata_assets.curation.search.ranking import Moment
from egodata_assets.operations.edit_targets import choose
from egodata_assets.pipeline import saved_searches, selection, staleness
from egodata_assets.pipeline.handoff import RefusedError
from egodata_assets.pipeline.run import user_programs
from egodata_assets.pipeline.where import Matches
from egodata_assets.release import withdrawals

DEFAULT_TOP = 10
WAITING, RIGHTS, HELD, PRIVACY, NO_EPISODES = "waiting", "rights", "held", "privacy", "no_episodes"
NOT_EMBEDDED, FAILED = "not_embedded", "failed"
# Why a capture was not searched, by its code.
REASONS = {
    WAITING: "waiting for a run, which `egodata run` makes",
    RIGHTS: "a right is missing, withdrawn or expired, as `egodata show CAPTURE` explains",
    HELD: "held, as `egodata status` explains",
    PRIVACY: "privacy is not settled, as `egodata privacy queue` explains",
    NO_EPISODES: "every episode is dropped or left out",
    NOT_EMBEDDED: "not embedded yet",
}
_COLUMNS = (*saved_searches.RIGHTS_COLUMNS, "judged_at", "reason", "privacy", "episodes", "footage")


class NotEmbeddedError(EgodataError):
    """A search by an example that has no vectors yet."""


@dataclass(frozen=True)
class Workload:
    """What has to be embedded before a search can answer."""

    captures: int
    frames: int  # at most, since those that barely change are skipped


@dataclass(frozen=True)
class Unsearched:
    """A capture that fits the filter and could not be searched."""

    capture: str
    code: str
    reason: str


@dataclass(frozen=True)
class SearchResult:
    """The moments that a search found, best first, and what it did and did not cover."""

    text: str | None
    model: str  # the hash of its weights
    moments: list[Moment]
    footage: dict[str, str | None]  # of each capture that has a moment
    episodes: int  # that were searched
    without_pictures: int  # of those, with no camera, so that only their tasks and labels were searched
    unsearched: list[Unsearched]


def search(
    lake: Lake,
    text: str | None = None,
    *,
    like: str | None = None,
    where: Mapping[str, str] | None = None,
    among: Matches | None = None,
    top: int = DEFAULT_TOP,
    per_capture: int | None = None,
    embeds: bool = True,
    announce: Callable[[Workload], None] = lambda _: None,
) -> SearchResult:
    """Find the moments that fit a text, or that are like an episode, in the episodes that fit `where` or are `among`.

    Frames that have no vector are embedded first, after `announce` has been told how many. Without `embeds`, their
    captures are reported as unsearched instead.
    """
    text = None if text is None else " ".join(text.encode(errors="replace").decode().split())
    if (text is None) == (like is None) or not (text or (like or "").strip()):
        raise UsageError('Give either a text, as in `egodata search "opens a drawer"`, or --like EPISODE.')
    if top < 1 or (per_capture is not None and per_capture < 1):
        raise UsageError("--top and --per-capture are whole numbers above 0.")
    with suppress(CannotStoreError, PermissionError):  # someone who may only read can still search
        withdrawals.propagate_restrictions(lake)
    example, chosen = choose(lake, [like]) if like else {}, selection.select_episodes(lake, where) if where else among
    with _naming_the_model():
        scope = _Scope(lake, chosen, example)
        if scope.update_index(embeds, announce):
            scope.read_catalog()  # embedding may take hours, and a withdrawal meanwhile counts
        rows, unsearched = scope.searchable_rows(), scope.unsearched()
        candidates = rows.filter(_is_among(chosen), ~_is_among(example))
        if like:
            query = _query_like(like, scope.index, rows.filter(_is_among(example)), example, unsearched)
        else:
            has_pictures = any(shard.offsets[-1] for shard in scope.index.shards) and not candidates.is_empty()
            vector = image_text_model().embed_texts([text or ""])[0] if has_pictures else None
            query = ranking.Query(vector, words.stems_of(text or ""))
    shards = scope.index.shards
    moments = ranking.best_moments(shards, candidates, query, top, per_capture or -(-top // 4))
    found = scope.table.filter(pl.col("id").is_in([moment.capture for moment in moments]))
    without_pictures = sum(
        int((shards[number].offsets[own + 1] == shards[number].offsets[own]).sum())
        for (number,), part in candidates.group_by("shard")
        for own in [part["row"].to_numpy()]
    )
    footage = dict(found.select("id", "footage").iter_rows())
    return SearchResult(text, scope.model, moments, footage, len(candidates), without_pictures, unsearched)


def check_name(lake: Lake, name: str, by: str, *, replaces: bool = False) -> None:
    """Raise unless a search can be saved under this name. Call it before a search that may take long."""
    require_author("Saving a search", by, "egodata search --save")
    if not is_name(name):
        raise UsageError(f"A search cannot be saved as {name!r}. {NAME_RULE}")
    if not replaces and (earlier := saved_searches.latest(lake, name)):
        raise EgodataError(
            f"{earlier[1].by} saved a search as {name} on {earlier[1].at:%Y-%m-%d}. Give another name, or --replace."
        )


def save(lake: Lake, result: SearchResult, name: str, by: str, *, replaces: bool = False) -> SavedSearch:
    """Keep a result's moments under a name, so that `--where search=NAME` selects their episodes."""
    check_name(lake, name, by, replaces=replaces)
    existing = ledger.existing(lake, {moment.capture for moment in result.moments})
    if not (moments := [moment for moment in result.moments if moment.capture in existing]):
        raise EgodataError(f"The search found nothing, so nothing is saved as {name}.")
    saved = SavedSearch(
        name=name,
        text=result.text,
        model=result.model,
        episodes=len({moment.episode for moment in moments}),
        moments=tuple(
            SavedMoment(
                capture=moment.capture,
                footage=result.footage[moment.capture],
                start_ns=moment.start_ns,
                end_ns=moment.end_ns,
                score=round(moment.score, 4),
            )
            for moment in moments
        ),
        by=by.strip(),
        at=now(),
    )
    lake.append(saved_searches.log_of(name), saved)
    return saved


def saved(lake: Lake) -> list[SavedSearch]:
    """Return the search in force under each name."""
    return [entry[1] for name in saved_searches.names(lake) if (entry := saved_searches.latest(lake, name))]


def forget_withdrawn(lake: Lake, captures: Sequence[str], withdrawn: Collection[Right]) -> None:
    """Delete the vectors of those of the captures that the loss of these rights keeps out of searches."""
    with suppress(StorageError, OSError):  # a withdrawal must never fail, and no search returns them
        table = catalog.read(lake, ("id", "program")).filter(pl.col("id").is_in(list(captures)))
        needed = {name: saved_searches.rights_of(user_programs(), name) for name in table["program"].unique()}
        forget(lake, [capture for capture, program in table.iter_rows() if needed[program] & {*withdrawn}])


class _Scope:
    """The captures that a search covers, and the index once it is current for them."""

    def __init__(self, lake: Lake, chosen: Matches | None, example: Matches) -> None:
        self._lake, self._programs, self._failures = lake, user_programs(), dict[str, str]()
        self._is_chosen = pl.lit(True) if chosen is None else pl.col("id").is_in([*chosen, *example])
        self._chosen = None if chosen is None else {*chosen, *example}
        self.read_catalog()
        if self.table.is_empty() and not self._backlog.stale:
            raise EgodataError("No capture is in the lake. `egodata ingest` adds some.")
        self.model = find_model(SIGLIP.name).model.sha256
        self.index = Index.of_model(lake, self.model)
        self._prune()

    def read_catalog(self) -> None:
        """Read each capture's verdict, and give those that may not be searched the `code` that says why."""
        self._backlog = staleness.backlog(self._lake, self._programs, columns=_COLUMNS)
        is_barred = saved_searches.lacks_rights(self._backlog.table, self._programs)
        codes = {
            RIGHTS: is_barred,
            WAITING: pl.col("id").is_in(list(self._backlog.stale)),
            HELD: pl.col("reason").is_not_null(),
            NO_EPISODES: pl.col("episodes") == 0,
            PRIVACY: pl.col("privacy").is_in([Status.UNVERIFIED, Status.NEEDS_REVIEW]),
        }
        code = pl.coalesce(pl.when(applies).then(pl.lit(code)) for code, applies in codes.items())
        self.table = self._backlog.table.select(*CAPTURE_VERSION, "footage", code=code)

    def update_index(self, embeds: bool, announce: Callable[[Workload], None]) -> bool:
        """Index the captures that the index lacks, embedding what has no vector. Return whether there were any."""
        absent = self._absent().select("id", "state").rows()
        frames = {}
        with progress.task("Counting frames", len(absent)) as advance:
            for capture, number in absent:
                with self._noting_failure(capture):
                    embeddings = self._embeddings(capture, number)
                    with suppress(StorageError, OSError):
                        embeddings.delete_outdated()
                    if count := sum(len(chunk.steps) for chunk in embeddings.missing()):
                        frames[capture, number] = count
                    else:
                        self._add(embeddings, number)
                advance(1)
        self.index.flush()
        if frames and embeds:
            announce(Workload(len(frames), sum(frames.values())))
            self._embed(frames)
        return bool(absent)

    def searchable_rows(self) -> pl.DataFrame:
        """Return the index's rows that may answer now."""
        return self.index.episodes.join(self.table.filter(pl.col("code").is_null()), CAPTURE_VERSION, how="semi")

    def unsearched(self) -> list[Unsearched]:
        """Return the chosen captures that have no row that may answer."""
        codes = dict(self.table.filter(self._is_chosen).drop_nulls("code").select("id", "code").iter_rows())
        codes |= dict.fromkeys(self._absent()["id"], NOT_EMBEDDED)
        for capture in self._backlog.stale:  # some have no verdict yet
            if self._chosen is None or capture in self._chosen:
                codes.setdefault(capture, WAITING)
        return [
            Unsearched(capture, FAILED, self._failures[capture])
            if code == NOT_EMBEDDED and capture in self._failures
            else Unsearched(capture, code, REASONS[code])
            for capture, code in sorted(codes.items())
        ]

    def _prune(self) -> None:
        barred = self.index.episodes.join(self.table.filter(code=RIGHTS), "id", how="semi")["id"].unique().to_list()
        if barred:  # by an expiry, which no command announces
            forget(self._lake, barred)
            self.index = Index.of_model(self._lake, self.model)
        self.index.keep_only(self.table.filter(pl.col("code").ne_missing(RIGHTS)))

    def _absent(self) -> pl.DataFrame:
        wanted = self.table.filter(self._is_chosen, pl.col("code").is_null())
        return wanted.join(self.index.episodes, CAPTURE_VERSION, how="anti").sort("id")

    def _embeddings(self, capture: str, number: int) -> CaptureEmbeddings:
        state = self._lake.require(self._lake.numbered(ledger.states(capture), number), CaptureState)
        return CaptureEmbeddings(self._lake, state, self.model)

    def _add(self, embeddings: CaptureEmbeddings, number: int) -> None:
        self.index.add(pa.RecordBatch.from_pylist(entries.rows_of(embeddings, number), SCHEMA))

    def _embed(self, frames: Mapping[tuple[str, int], int]) -> None:
        self._lake.prepare_to_write()
        total = sum(frames.values())
        with progress.task(f"Embedding {counted(total, 'frame')} on {image_text_model().device}", total) as advance:
            for capture, number in frames:
                with self._noting_failure(capture):
                    embeddings = self._embeddings(capture, number)
                    for chunk in embeddings.missing():
                        embeddings.embed(chunk, self._programs, self._backlog, advance)
                    self._add(embeddings, number)
        self.index.flush()

    @contextmanager
    def _noting_failure(self, capture: str) -> Iterator[None]:
        """Go on past a capture that is refused or damaged."""
        try:
            yield
        except CannotStoreError:
            raise
        except RefusedError as error:
            self._failures[capture] = str(error)
        except StorageError as error:
            self._failures[capture] = f"{error} `egodata fsck --repair` may mend it."


@contextmanager
def _naming_the_model() -> Iterator[None]:
    try:
        yield
    except NoModelError as error:
        raise EgodataError(f"Search needs the model `{SIGLIP.name}`: {error}.") from None


def _is_among(matches: Matches | None) -> pl.Expr:
    if matches is None:
        return pl.lit(True)
    whole = [capture for capture, episodes in matches.items() if episodes is None]
    single = [episode for episodes in matches.values() for episode in episodes or ()]
    return pl.col("id").is_in(whole) | (pl.col("id").is_in(list(matches)) & pl.col("episode").is_in(single))


def _query_like(
    name: str, index: Index, rows: pl.DataFrame, example: Matches, unsearched: Sequence[Unsearched]
) -> ranking.Query:
    if rows.is_empty():
        why = next((item.reason for item in unsearched if item.capture in example), "it is dropped or left out")
        error = NotEmbeddedError if why == REASONS[NOT_EMBEDDED] else EgodataError
        raise error(f"{name} cannot be the example: {why.rstrip('.')}.")
    query = ranking.query_like([(index.shards[shard], row) for shard, row in rows.select("shard", "row").iter_rows()])
    if query.vector is None and not query.stems:
        raise EgodataError(f"{name} has no camera and no task to compare by. Name another episode, or give a text.")
    return query
