"""Keeps people's names, file names and people's own words out of Dagster's database. The pages and commands have them.

A capture's id is the exception, since it is how anyone finds a run. Erasure removes that.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from operator import ior
from pathlib import PurePosixPath
from typing import Any, Self

import dagster as dg
import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.core.contacts import without_contacts
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.mentions import Mentions, is_ordinary, parts_of
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.manifest import Manifest, is_identifying
from egodata_assets.core.records.state import StreamSummary
from egodata_assets.defs.advice import for_dagster
from egodata_assets.pipeline.run import CaptureRun
from egodata_assets.stages.streams import streams as streams_stage

_MOST_LOOKED_UP = 200  # captures that one text names
_FILE = re.compile(
    r"(?i)[^\s`'\"(),;]*\.(mp4|mov|mkv|avi|webm|wav|csv|tsv|xlsx|jsonl|parquet|srt|vtt|xml|zip|mcap|bag|vrs|hdf5|h5)\b"
)
# Gates quote what a file or a person says, and put egodata's own terms between backticks.
_QUOTED = re.compile(r"""(?<!\w)(?:'[^'\n]*[^\W\d][^'\n]*'|"[^"\n]*[^\W\d][^"\n]*"|“[^”\n]*”)(?!\w)""")


class Mask:
    """A function that puts marks such as `[contributor]` in place of names, files and quotations.

    It also rewrites advice for Dagster's users.
    """

    def __init__(self, stand_ins: Mapping[str, str] | None = None, ids: Iterable[str] = ()) -> None:
        self._stand_ins, self._ids = dict(stand_ins or {}), set(ids)
        self._mentions = Mentions(self._stand_ins.keys() - self._ids, self._ids)
        self._masked: dict[str, str] = {}  # most cells of a table are the same few words

    @classmethod
    def of(
        cls, lake: Lake, captures: Iterable[str], more: Mapping[str, str] | None = None, other_ids: Iterable[str] = ()
    ) -> Self:
        """Return the mask of these captures, from their last uploads and verdicts. It leaves `other_ids` whole too."""

        def names_in(capture: str) -> dict[str, str]:
            stand_ins = dict[str, str]()
            for revision in lake.history(ledger.revisions(capture), Revision)[-1:]:
                names = revision.files.keys() - {*revision.manifests}
                stand_ins |= {name: "[file]" for path in names for name in (path, PurePosixPath(path).name)}
            if state := ledger.current_state(lake, capture)[1]:
                tasks = [task for episode in state.episodes for task in (episode.task, *episode.later_tasks.values())]
                stand_ins |= _stand_ins(state.manifest, state.device, state.streams, tasks)
            return stand_ins

        stand_ins = reduce(ior, lake.map(names_in, ids := list(captures)), dict(more or {}))
        return cls({name: stand_in for name, stand_in in stand_ins.items() if _is_telling(name)}, [*ids, *other_ids])

    @classmethod
    def of_run(cls, run: CaptureRun) -> Self:
        """Return the mask of a run's capture, which may have no verdict yet."""
        manifest, measured = run.custody.manifest, run.capture.result_of(streams_stage)
        streams = [signal.summary() for signal in measured.take.signals.values()] if measured else []
        known = _stand_ins(manifest, measured.take.device if measured else {}, streams, [manifest.task])
        return cls.of(run.lake, [run.id], known)

    @classmethod
    def of_catalog(cls, rows: pl.DataFrame, ids: Iterable[str]) -> Self:
        """Return the mask of many captures, from what their rows say and without reading their records."""
        stand_ins, shown = dict[str, str](), list(ids)
        for keys, files in rows.filter(pl.col("id").is_in(shown)).select("keys", "files").iter_rows():
            stand_ins |= dict.fromkeys(files, "[file]")
            stand_ins |= {value: f"[{key}]" for key, value in json.loads(keys).items() if is_identifying(key)}
        return cls({name: stand_in for name, stand_in in stand_ins.items() if _is_telling(name)}, shown)

    @classmethod
    def for_text(cls, lake: Lake, text: str) -> Self:
        """Return the mask of the captures that a text names."""
        words = {word.rstrip(".") for word in re.findall(r"[\w.-]+", text)}
        ids = {*catalog.read(lake, ("id",))["id"], *lake.markers("pending")}
        return cls.of(lake, sorted(words & ids)[:_MOST_LOOKED_UP])

    def __call__(self, text: str) -> str:
        """Mask names and quotations, and rewrite advice."""
        if text not in self._masked:
            unquoted = _QUOTED.sub(
                lambda quote: quote[0] if quote[0][1:-1] in self._ids else "[quote]", for_dagster(text)
            )
            self._masked[text] = self.of_names(unquoted)
        return self._masked[text]

    def of_names(self, text: str) -> str:
        """Mask names, contact details and files, and leave quotations."""
        text = without_contacts(text, lambda kind, _: f"[{kind}]")
        text = self._mentions.replaced(text, self._stand_ins.__getitem__)
        return _FILE.sub(lambda match: match[0] if match[0] in self._ids else "[file]", text)

    def metadata(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """Mask every text and table cell of an event's metadata."""
        return {key: self._value(value) for key, value in metadata.items()}

    def _value(self, value: Any) -> Any:
        if isinstance(value, dg.TextMetadataValue):
            return dg.MetadataValue.text(self(value.text or ""))
        if isinstance(value, dg.TableMetadataValue):
            rows = [{key: self._cell(key, cell) for key, cell in row.data.items()} for row in value.records]
            return dg.MetadataValue.table(list(map(dg.TableRecord, rows)), value.schema)
        return self(value) if isinstance(value, str) else value

    def _cell(self, key: str, cell: Any) -> Any:
        """A list of a feature's names is JSON, and no quotation."""
        return cell if not isinstance(cell, str) else self.of_names(cell) if key == "names" else self(cell)


def _stand_ins(
    manifest: Manifest, device: Mapping[str, str], streams: Sequence[StreamSummary], tasks: Iterable[str | None]
) -> dict[str, str]:
    stand_ins = {task: "[task]" for task in tasks if task and " " in task}
    for stream in reversed(streams):
        path = PurePosixPath(stream.file)
        is_named_after_it = stream.name not in manifest.streams and Mentions([path.stem]).is_in(stream.name)
        stand_ins |= dict.fromkeys((stream.file, path.name), f"[{stream.kind} file]")
        stand_ins |= {stream.name: f"[{stream.kind}]"} if is_named_after_it and stream.name != stream.kind else {}
    for key, value in manifest.identifiers(device).items():
        stand_ins |= dict.fromkeys((value, *(parts_of(value) if key == "contributor" else ())), f"[{key}]")
    return stand_ins


def _is_telling(name: str) -> bool:
    return not is_ordinary(name) or "." in name


class MaskedError(EgodataError):
    """The part of an error that a run's log keeps. A command shows the `whole` one."""

    def __init__(self, whole: EgodataError, lake: Lake | None) -> None:
        names = (name for name in getattr(whole, "__notes__", ()) if name and _is_telling(name))
        text = Mask(dict.fromkeys(names, "[name]")).of_names(for_dagster(str(whole)))
        with suppress(EgodataError, OSError):  # the lake itself may be what failed
            text = Mask.for_text(lake, text).of_names(text) if lake else text
        super().__init__(text)
        self.whole = whole


@contextmanager
def naming(*names: str) -> Iterator[None]:
    """Say which names an error in this block may have, where no capture has them yet."""
    try:
        yield
    except EgodataError as error:
        for name in names:
            error.add_note(name)
        raise
