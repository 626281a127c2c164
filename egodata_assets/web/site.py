"""What one server shares among its requests, and what each request knows of who made it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from threading import RLock
from typing import Any

from egodata_assets.capture import ledger
from egodata_assets.core.errors import EgodataError, explain
from egodata_assets.core.lake import Lake
from egodata_assets.operations.processing import Reporter, Runner
from egodata_assets.operations.releases import BuildOptions
from egodata_assets.pipeline.live_catalog import LiveCatalog
from egodata_assets.pipeline.staleness import Backlog
from egodata_assets.release import withdrawals
from egodata_assets.release.versions import ReleaseName
from egodata_assets.web.jobs import Job, Jobs, Outcome

type BuildOnWorkers = Callable[[Lake, ReleaseName, BuildOptions], None]
type Work = Callable[[Lake, Runner, Job], Outcome]
type OpenRunner = Callable[[Reporter], AbstractContextManager[Runner]]


@dataclass(frozen=True)
class Options:
    """How a server was started."""

    home: str = "/browse"  # the screen that `/` opens
    user: str | None = None  # the only name that it records. Otherwise the proxy's, or the one typed on the page
    role: str = "reviewer"
    behind_proxy: bool = False
    dagster_url: str | None = None
    build_on_workers: BuildOnWorkers | None = None
    review_where: dict[str, str] = field(default_factory=dict)  # the episodes to review, in place of the queue


class Site:
    """One server's lake, its catalog in memory, and its jobs."""

    def __init__(self, lake: Lake, open_runner: OpenRunner, options: Options) -> None:
        self.lake, self.open_runner, self.options = lake, open_runner, options
        self.catalog, self.jobs = LiveCatalog(lake), Jobs()
        self.upkeep = Jobs()  # work that nobody waits for, and that must not wait for a build
        self.writing = RLock()  # hold it to record a decision and judge again
        self._shared: dict[object, Any] = {}

    def shared[T](self, make: Callable[[], T]) -> T:
        """Return the one object that `make` gives for this server, such as a screen's cache."""
        return self._shared.get(make) or self._shared.setdefault(make, make())  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Call:
    """One request. Whatever it downloads from the lake is removed when it ends, so no copy outlasts an erasure."""

    site: Site
    lake: Lake
    user: str  # the name that the page's header shows

    def backlog(self) -> Backlog:
        """Return the catalog with its stale captures, as of this moment."""
        return self.site.catalog.current()

    def process(self, captures: Sequence[str]) -> None:
        """Judge a few captures again before answering, and raise if that fails."""
        failures, before = _Failures(), self._restrictions(captures)
        with self.site.open_runner(failures) as runner:  # briefly, since the sensors wait for whoever is at work
            runner.process(captures, updates_catalog=False)
        if self._restrictions(captures) != before:  # finding copies can take long, so the answer does not wait
            self.site.upkeep.start("Restrict copies", "", partial(self._run, _restrict_copies))
        if failures.messages:
            raise EgodataError(f"The decision is recorded, but judging again failed. {failures.messages[0]}")

    def start(self, title: str, work: Work) -> dict[str, Any]:
        """Queue long work, and return the job for the page to follow."""
        return self.site.jobs.start(title, self.user, partial(self._run, work)).as_json()

    def _run(self, work: Work, job: Job) -> Outcome:
        with self.site.lake.with_own_scratch() as lake, self.site.open_runner(job) as runner:
            return work(lake, runner, job)

    def _restrictions(self, captures: Sequence[str]) -> list[object]:
        states = ledger.current_states(self.lake, captures).values()
        return [state and (state.restricted, state.eligibility.withdrawn) for state in states]


def _restrict_copies(lake: Lake, runner: Runner, job: Job) -> Outcome:
    """If this fails, the next catalog update or build does it."""
    runner.process(withdrawals.propagate_restrictions(lake), updates_catalog=False)
    return Outcome("")


@contextmanager
def call_by(site: Site, user: str) -> Iterator[Call]:
    """Open a request's view of the site."""
    with site.lake.with_own_scratch() as lake:
        yield Call(site, lake, user)


@dataclass
class _Failures:
    messages: list[str] = field(default_factory=list)

    def warn(self, text: str) -> None:
        """Ignore a warning: judging reports only failures."""

    def error(self, error: BaseException, about: str = "") -> None:
        """Keep a failure's message."""
        self.messages.append(about + explain(error))
