"""Removes the names of erased captures and people from the records that remain, keeping their decisions."""

import io
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, compress
from typing import Any

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import inbox, taken
from egodata_assets.core import settings
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.lake.checksums import (
    has_own_checksum,
    json_with_checksum,
    json_without_checksum,
)
from egodata_assets.core.lake.tables import UNREADABLE, as_parquet
from egodata_assets.core.mentions import Mentions
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.release import Contents, Excluded
from egodata_assets.core.records.rows import Rows
from egodata_assets.maintenance.erasure.traces import Traces
from egodata_assets.release import plan_tables, versions
from egodata_assets.release.facts import table as facts
from egodata_assets.release.facts.schema import FREE_TEXTS
from egodata_assets.sources import labels

ERASED = "(erased)"
# Only these fields are scrubbed. Any other may be an id, a key or a term that something else refers to.
_MESSAGE_FIELDS = {
    "message",
    "advice",
    "observed",
    "reason",
    "privacy_reason",
    "blockers",
    "doubt",
    "limitations",
    "notes",
}
_FREE_TEXT_FIELDS = {"why", "reference", "note", "source", "inbox"}
_LABEL_FIELDS = {"text", "task", "later_tasks", "objects", "terminal_state", "attributes"}
_LABEL_FIELDS |= {"terms", "stages", "failure_modes", "recoveries", "by", "annotator", "value", "retries"}
_LABEL_FIELDS |= {"wordings", "replaces"}
_UNTOUCHED_FIELDS = {"manifest", "values", "files", "inputs", "settings", "spec"}
_FOLDERS = ("decisions", "approved", "raw/captures", "state", "working")


@dataclass(frozen=True)
class _Scrubber:
    traces: Traces
    digests: Mapping[str, str] = field(default_factory=dict)  # old to new, for label files that were rewritten
    is_sealed: bool = False  # a release's record must keep matching its files

    def scrub(self, value: Any, key: str = "", mentions: Mentions | None = None) -> Any:
        if key in _UNTOUCHED_FIELDS or (self.is_sealed and key in ("episodes", "captures")):
            return value
        if isinstance(value, dict):
            inherited = mentions if key in (*_LABEL_FIELDS, *_MESSAGE_FIELDS) else None
            return {
                child_key: self.scrub(child, child_key, inherited or self._mentions_under(key, child_key))
                for child_key, child in value.items()
            }
        if isinstance(value, list):
            return [self.scrub(item, key, mentions) for item in value]
        if not isinstance(value, str):
            return value
        return mentions.replaced(value, self.traces.stand_in) if mentions else self.digests.get(value, value)

    def _mentions_under(self, outer: str, key: str) -> Mentions | None:
        if key in (*_LABEL_FIELDS, "episodes") or (key == "reason" and outer in ("label", "labels", "moments")):
            return self.traces.certain
        if key in _MESSAGE_FIELDS:
            return self.traces.named
        return self.traces.personal if key in _FREE_TEXT_FIELDS or (outer, key) == ("source", "name") else None


def scrub_records(lake: Lake, traces: Traces, digests: Mapping[str, str], contributor: str | None) -> None:
    """Replace the erased names in every JSON record, and update the digests of rewritten label files.

    In an erased person's rights log, a withdrawal's reason and reference are blanked entirely. For `contributor`, so
    are a grant's.
    """
    rights_logs = tuple(f"{ledger.contributor_rights(name)}/" for name in traces.contributors)
    clues = [clue.encode() for clue in (*traces.named.clues, *traces.personal.clues, *traces.certain.clues, *digests)]
    if not (clues or rights_logs):
        return
    keys = [entry.key for folder in _FOLDERS for entry in lake.store.list(folder) if _is_record(entry.key)]

    def scrub(key: str) -> None:
        data, is_rights_log = lake.store.read(key) or b"", key.startswith(rights_logs)
        if not (is_rights_log or any(map(data.lower().__contains__, clues))) or not has_own_checksum([data]):
            return  # a damaged record must not get a fresh checksum
        record = json.loads(json_without_checksum(data))
        scrubbed = _Scrubber(traces, digests, key.startswith("export/") or key.endswith("/outline.json")).scrub(record)
        is_contributors_log = contributor and key.startswith(f"{ledger.contributor_rights(contributor)}/")
        if is_contributors_log or (is_rights_log and record.get("action") == "withdraw"):
            scrubbed |= {name: ERASED for name in ("why", "reference") if record.get(name) not in (None, "erasure")}
        if scrubbed != record:
            text = json.dumps(scrubbed, ensure_ascii=False, separators=(",", ":"))
            lake.store.rewrite(key, json_with_checksum(text.encode()), lake.scratch)

    lake.map(scrub, dict.fromkeys((*keys, *(name.record for name in versions.names(lake)))))


def _is_record(key: str) -> bool:
    return key.endswith(".json") and not key.startswith("state/_")


def scrub_catalog(lake: Lake, captures: Collection[str], traces: Traces) -> None:
    """Remove the captures' rows, and the erased names in other rows, from every snapshot of the catalog."""
    _rewrite_tables(
        lake, catalog.SNAPSHOTS, lambda table: _scrub_rows(table.filter(~pl.col("id").is_in(list(captures))), traces)
    )


def scrub_facts(lake: Lake, captures: Collection[str], traces: Traces) -> None:
    """Remove the captures' facts. Rows that rest on them, or may have an erased name, go too, and are made again."""
    clues = pl.lit([*traces.named.clues, *traces.personal.clues, *traces.certain.clues], pl.List(pl.String))
    has_clue = pl.any_horizontal(text.str.contains_any(clues, ascii_case_insensitive=True) for text in FREE_TEXTS)
    rests_on_them = pl.col("logs").list.eval(pl.element().is_in([*map(ledger.states, captures)])).list.any()
    is_outdated, gone = (has_clue | rests_on_them).fill_null(False), set(captures)
    # A row that leaves a part leaves the snapshot too, or a plan under way would take the outdated one there.
    for entry in lake.store.list(f"{facts.STORED.folder}/parts"):
        with suppress(*UNREADABLE):
            gone.update(pl.read_parquet(lake.store.read(entry.key) or b"").filter(is_outdated)["id"])
    is_outdated |= pl.col("id").is_in(list(gone))
    _rewrite_tables(lake, facts.STORED.folder, lambda table: table.filter(~is_outdated))


def _rewrite_tables(lake: Lake, folder: str, change: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
    for entry in lake.store.list(folder):
        try:
            kept = change(table := pl.read_parquet(original := lake.store.read(entry.key) or b""))
        except UNREADABLE:
            lake.store.purge(entry.key)
            continue
        if not kept.equals(table):
            if has_own_checksum([original]):
                lake.store.rewrite(entry.key, as_parquet(kept), lake.scratch)
            else:  # a damaged table must not get a fresh checksum
                kept.write_parquet(data := io.BytesIO())
                lake.store.rewrite(entry.key, data.getvalue(), lake.scratch)
    for version in lake.store.earlier(folder):  # superseded snapshots that a bucket still keeps
        lake.store.purge_version(version)


def _scrub_rows(table: pl.DataFrame, traces: Traces) -> pl.DataFrame:
    columns = [
        name
        for name in table.columns
        if name in (*_MESSAGE_FIELDS, "terms", "episode_rows", "left_out", "dropped", "faults")
    ]
    if not columns or not (clues := [*traces.named.clues, *traces.personal.clues, *traces.certain.clues]):
        return table
    has_clue = pl.struct(columns).struct.json_encode().str.contains_any(clues, ascii_case_insensitive=True)
    numbered = table.with_row_index("position")
    candidates = numbered.filter(has_clue)
    scrubbed = pl.DataFrame(_Scrubber(traces).scrub(candidates.to_dicts()), schema=numbered.schema)
    return pl.concat([numbered.filter(~has_clue), scrubbed]).sort("position").drop("position")


def scrub_other_releases(lake: Lake, captures: Collection[str], traces: Traces) -> None:
    """Remove the captures from other releases' lists of exclusions and copies. Sealed folders have no such lists."""
    for name in versions.names(lake):
        record: Derived[Contents] = versions.load(lake, name).record
        plan = record.result.plan
        excluded = _scrub_rows(plan.excluded.table.filter(~pl.col("capture").is_in(list(captures))), traces)
        copies = tuple(copy for copy in plan.copies if not any(capture in captures for capture in copy.captures))
        if copies != plan.copies or not excluded.equals(plan.excluded.table):
            update = {"excluded": Rows.in_table(Excluded, excluded), "copies": copies}
            scrubbed = plan_tables.stored(lake, plan.model_copy(update=update))
            contents = record.result.model_copy(update={"plan": scrubbed})
            lake.rewrite(name.record, record.model_copy(update={"result": contents}))
            for key in plan_tables.keys_of(plan) - plan_tables.keys_of(scrubbed):
                lake.purge(key)


def remaining_mentions(lake: Lake, traces: Traces) -> Iterator[str]:
    """Describe each place that still names an erased person, because it is someone else's data or is sealed."""
    if not traces.people:
        return
    people = Mentions(traces.people, traces.spared)

    def names_them(data: bytes | None) -> bool:
        text = (data or b"").decode(errors="replace")
        return any(map(text.lower().__contains__, people.clues)) and people.is_in(text)

    for path in sorted(settings.programs_folder().glob("*")):
        if path.is_file() and names_them(path.read_bytes()):
            yield f"the program {path}. Edit it"
    uploads = (entry.key for root in (inbox.INBOX, taken.TAKEN) for entry in lake.store.list(root))
    files = [key for key in uploads if key.lower().endswith(labels.suffixes())]
    for key in compress(files, lake.map(lambda key: names_them(lake.store.read(key)), files)):
        yield f"part of {key}, which is someone else's. Edit it if that is really the name"

    def mentions_in(capture: str) -> Iterator[str]:
        revisions = lake.history(ledger.revisions(capture), Revision)
        keys = {lake.original_key(revision.files[name].sha256) for revision in revisions for name in revision.manifests}
        keys |= {entry.key for entry in lake.store.list(ledger.amendments(capture))}
        if any(names_them(lake.store.read(key)) for key in keys):
            yield f"the manifest of {capture}, which is someone else's. `egodata erase --capture {capture}` removes it"
        if any(names_them(lake.store.read(entry.key)) for entry in lake.store.list(ledger.labels(capture))):
            yield f"some labels of {capture}. If that is really the name, run `egodata labels retract`"

    yield from chain(*lake.map(lambda capture: list(mentions_in(capture)), lake.store.folders("raw/captures")))
    for name in versions.names(lake):
        record = versions.load(lake, name).record
        paths = (lake.payload(record, file) for file in record.files if re.fullmatch(r"labels/.*\.parquet", file))
        tables = (pl.read_parquet(path, glob=False).write_json().encode() for path in paths)
        plan = (getattr(record.result.plan, table).table.write_json().encode() for table in plan_tables.TABLES)
        if names_them(lake.store.read(name.record)) or any(map(names_them, chain(plan, tables))):
            yield f"the release {name}, in a task, a label or its program. Its files are sealed: recall it"
