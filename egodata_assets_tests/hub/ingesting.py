"""Ingests without processing, and keeps what the user was told."""

from dataclasses import dataclass, field

from egodata_assets.capture.ingest.episode_ranges import parse_episodes
from egodata_assets.core.errors import explain
from egodata_assets.operations.ingest import Ingestion, overrides_for
from egodata_assets.operations.processing import process_later


@dataclass
class Outcome:
    captures: list = field(default_factory=list)
    said: str = ""

    def warn(self, text):
        self.said += f"{text}\n"

    def error(self, error, about=""):
        self.warn(about + explain(error))


def ingest(lake, source, episodes=None, allow="all", **keys):
    outcome = Outcome()
    ingestion = Ingestion(lake, "tester", outcome)
    uploads = ingestion.find([str(source)], overrides_for(keys, [allow]), episodes=parse_episodes(episodes))
    outcome.captures = ingestion.ingest(uploads, process_later).captures
    return outcome
