"""Takes the names of erased captures and people out of the records that stay. What was decided in them stays too."""

import io
import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import inbox
from egodata_assets.core import settings
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.lake.checksums import (
    has_own_checksum,
    json_with_checksum,
    json_without_checksum,
    parquet_with_checksum,
)
from egodata_assets.core.mentions import Mentions
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.release import Contents
from egodata_assets.maintenance.erasure.traces import Traces
from egodata_assets.release import versions
from egodata_assets.sources import labels

ERASED = "(erased)"
# Only these fields are changed, since any other may be an id, a key or a term that something else goes by.
_MESSAGES = {"message", "advice", "observed", "reason", "privacy_reason", "blockers", "doubt", "limitations", "notes"}
_OWN_WORDS = {"why", "reference", "note", "source", "inbox"}
_OF_A_LABEL = {"text", "task", "later_tasks", "objects", "terminal_state", "attributes"}
_OF_A_LABEL |= {"terms", "stages", "failure_modes", "recoveries", "by", "annotator", "value", "retries"}
_AS_UPLOADED = {"manifest", "values", "files", "inputs", "settings", "spec"}
_FOLDERS = ("decisions", "approved", "raw/captures", "state", "working")


@dataclass(frozen=True)
class _Cleaner:
    traces: Traces
    digests: Mapping[str, str] = field(default_factory=dict)  # of label files, before and after they were rewritten
    is_sealed: bool = False  # a release's record must go on saying what its files do

    def cleaned(self, value: Any, key: str = "", mentions: Mentions | None = None) -> Any:
        if key in _AS_UPLOADED or (self.is_sealed and key in ("episodes", "captures")):
            return value
        if isinstance(value, dict):
            inherited = mentions if key in (*_OF_A_LABEL, *_MESSAGES) else None
            return {
                inner: self.cleaned(each, inner, inherited or self._mentions_under(key, inner))
                for inner, each in value.items()
            }
        if isinstance(value, list):
            return [self.cleaned(each, key, mentions) for each in value]
        if not isinstance(value, str):
            return value
        return mentions.replaced(value, self.traces.stand_in) if mentions else self.digests.get(value, value)

    def _mentions_under(self, outer: str, key: str) -> Mentions | None:
        if key in (*_OF_A_LABEL, "episodes") or (key == "reason" and outer in ("label", "labels", "moments")):
            return self.traces.certain
        if key in _MESSAGES:
            return self.traces.named
        return self.traces.personal if key in _OWN_WORDS or (outer, key) == ("source", "name") else None


def out_of_records(lake: Lake, traces: Traces, digests: Mapping[str, str], contributor: str | None) -> None:
    """In the log of a person who is gone, a withdrawal's words go whole. For `contributor`, a grant's do too."""
    own_logs = tuple(f"{ledger.contributor_rights(name)}/" for name in traces.contributors)
    clues = [clue.encode() for clue in (*traces.named.clues, *traces.personal.clues, *traces.certain.clues, *digests)]
    if not (clues or own_logs):
        return
    keys = [entry.key for folder in _FOLDERS for entry in lake.store.list(folder) if _is_record(entry.key)]
    for key in (*keys, *(name.record for name in versions.names(lake))):
        data, is_own_log = lake.store.read(key) or b"", key.startswith(own_logs)
        if not (is_own_log or any(map(data.lower().__contains__, clues))) or not has_own_checksum([data]):
            continue  # a damaged one gets no new checksum, so that it is still not believed
        record = json.loads(json_without_checksum(data))
        cleaned = _Cleaner(traces, digests, key.startswith("export/") or key.endswith("/outline.json")).cleaned(record)
        is_named = contributor and key.startswith(f"{ledger.contributor_rights(contributor)}/")
        if is_named or (is_own_log and record.get("action") == "withdraw"):
            cleaned |= {name: ERASED for name in ("why", "reference") if record.get(name) not in (None, "erasure")}
        if cleaned != record:
            text = json.dumps(cleaned, ensure_ascii=False, separators=(",", ":"))
            lake.store.rewrite(key, json_with_checksum(text.encode()), lake.scratch)


def _is_record(key: str) -> bool:
    return key.endswith(".json") and not key.startswith("state/_")


def out_of_the_catalog(lake: Lake, captures: Collection[str], traces: Traces) -> None:
    for entry in lake.store.list(catalog.SNAPSHOTS):
        try:
            table = pl.read_parquet(read := lake.store.read(entry.key) or b"")
            kept, data = table.filter(~pl.col("id").is_in(list(captures))), io.BytesIO()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            lake.store.purge(entry.key)
            continue
        if not (kept := _cleaned_rows(kept, traces)).equals(table):
            kept.write_parquet(data)
            # A damaged one gets no new checksum, so that it is still not believed.
            written = parquet_with_checksum(data.getvalue()) if has_own_checksum([read]) else data.getvalue()
            lake.store.rewrite(entry.key, written, lake.scratch)
    for version in lake.store.earlier(catalog.SNAPSHOTS):  # of tables that a newer one took the place of
        lake.store.purge_version(version)


def _cleaned_rows(table: pl.DataFrame, traces: Traces) -> pl.DataFrame:
    columns = [name for name in table.columns if name in (*_MESSAGES, "terms", "episode_rows", "left_out")]
    if not columns or not (clues := [*traces.named.clues, *traces.personal.clues, *traces.certain.clues]):
        return table
    has_clue = pl.struct(columns).struct.json_encode().str.contains_any(clues, ascii_case_insensitive=True)
    numbered = table.with_row_index("position")
    doubtful = numbered.filter(has_clue)
    cleaned = pl.DataFrame(_Cleaner(traces).cleaned(doubtful.to_dicts()), schema=numbered.schema)
    return pl.concat([numbered.filter(~has_clue), cleaned]).sort("position").drop("position")


def out_of_other_releases(lake: Lake, captures: Collection[str]) -> None:
    """The lake's record of a release says which captures it left out. Its sealed folder does not."""
    for name in versions.names(lake):
        record: Derived[Contents] = versions.load(lake, name).record
        plan = record.result.plan
        excluded = tuple(each for each in plan.excluded if each.capture not in captures)
        copies = tuple(each for each in plan.copies if not any(one in captures for one in each.captures))
        if (excluded, copies) != (plan.excluded, plan.copies):
            plan = plan.model_copy(update={"excluded": excluded, "copies": copies})
            contents = record.result.model_copy(update={"plan": plan})
            lake.rewrite(name.record, record.model_copy(update={"result": contents}))


def still_naming(lake: Lake, traces: Traces) -> Iterator[str]:
    """Say what still names an erased person, and is not erasure's to change: it is somebody else's, or sealed."""
    if not traces.people:
        return
    people = Mentions(traces.people, traces.spared)

    def names_them(data: bytes | None) -> bool:
        text = (data or b"").decode(errors="replace")
        return any(map(text.lower().__contains__, people.clues)) and people.is_in(text)

    for path in sorted(settings.programs_folder().glob("*")):
        if path.is_file() and names_them(path.read_bytes()):
            yield f"the program {path}. Edit it"
    for entry in lake.store.list(inbox.INBOX):
        if entry.key.lower().endswith(labels.SUFFIXES) and names_them(lake.store.read(entry.key)):
            yield f"{entry.key}, in part, which is another's. If that is more than a word, edit it"
    for capture in lake.store.folders("raw/captures"):
        revisions = lake.history(ledger.revisions(capture), Revision)
        keys = {lake.original_key(each.files[name].sha256) for each in revisions for name in each.manifests}
        keys |= {entry.key for entry in lake.store.list(ledger.amendments(capture))}
        if any(names_them(lake.store.read(key)) for key in keys):
            yield f"the manifest of {capture}, which is another's. `egodata erase --capture {capture}` removes that"
        if any(names_them(lake.store.read(entry.key)) for entry in lake.store.list(ledger.labels(capture))):
            yield f"the labels of {capture}, in part. If that is more than a word, run `egodata labels retract`"
    for name in versions.names(lake):
        record = versions.load(lake, name).record
        paths = (lake.payload(record, file) for file in record.files if re.fullmatch(r"labels/.*\.parquet", file))
        tables = (pl.read_parquet(path, glob=False).write_json().encode() for path in paths)
        if names_them(lake.store.read(name.record)) or any(map(names_them, tables)):
            yield f"the release {name}, in another's task or label or in its program. Its files are sealed: recall it"
