"""Exports a large release in shards, and joins them. The join reads only tables, and has the store copy the rest."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import batched
from pathlib import Path
from typing import cast

import polars as pl
import pyarrow as pa
from pydantic import JsonValue

from egodata_assets.core.documents import write_json
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import Checksum
from egodata_assets.core.records.release import Export, Plan, Split
from egodata_assets.core.records.timeline import Layout
from egodata_assets.release import exports, labels
from egodata_assets.release.delivery import evidence
from egodata_assets.release.delivery.describe import describe_captures
from egodata_assets.release.exports.base import Destination, Format, Part, ShardWriter
from egodata_assets.release.exports.statistics import Statistics, StatisticsAccumulator
from egodata_assets.release.exports.writing import SEGMENTATION, write_exports, write_split
from egodata_assets.release.shards.dividing import Shard, divide, plan_with
from egodata_assets.release.shards.running import Done, Order, Workers, run_orders

_PARTS = "_parts"  # in a shard, what is for the join and not for the release
_VALUES, _WRITTEN = f"{_PARTS}/values.npz", f"{_PARTS}/written.json"
_CONCATENATED = (f"{evidence.FOLDER}/", f"{labels.FOLDER}/", f"{SEGMENTATION}/")
_FETCHED_AT_ONCE = 20

type Copies = dict[str, tuple[str, Checksum]]  # by a file's name in the release, the key of a shard's payload


class ExportOrder(Order):
    """The order to write some captures in the formats that can be sharded, with their evidence and labels."""

    kind = "export"

    shard: Shard
    spec: dict[str, JsonValue]
    layouts: dict[str, Layout]  # by format

    def carry_out(self, lake: Lake, into: Path) -> None:
        """Write the shard's files as the release has them, and beside them what the join needs."""
        plan, program = self.shard.plan, Program.model_validate(self.spec)
        layouts = {exports.format_named(name): layout for name, layout in self.layouts.items()}
        with lake.new_folder() as scratch:
            fitter = StatisticsAccumulator(scratch)
            for split in plan.by_split():
                writers = write_split(lake, plan, program, layouts, split, fitter, into, shard=self.shard)
                for export_format, (writer, _) in writers.items():
                    (folder := into / _PARTS / export_format.name / split).mkdir(parents=True)
                    for name, table in cast("ShardWriter", writer).tables().items():
                        options = pa.ipc.IpcWriteOptions(compression="zstd")
                        with pa.ipc.new_file(str(folder / name), table.schema, options=options) as file:
                            file.write_table(table)
            fitter.save(into / _VALUES)
        describe_captures(lake, plan, into)


class FormatOrder(Order):
    """The order to write all of a release in one format that cannot be sharded."""

    kind = "format"

    plan: Plan
    spec: dict[str, JsonValue]
    name: str

    def carry_out(self, lake: Lake, into: Path) -> None:
        """Write the format's folder, and how much it holds."""
        program, formats = Program.model_validate(self.spec), [exports.format_named(self.name)]
        with lake.new_folder() as scratch:
            written, _ = write_exports(lake, self.plan, program, formats, scratch)
            (scratch / self.name).rename(into / self.name)
        write_json(into / _WRITTEN, written[self.name])


class ShardedExport:
    """The export of a release that has several shards. They are all written when this is created."""

    def __init__(self, lake: Lake, plan: Plan, program: Program, formats: Sequence[Format], workers: Workers) -> None:
        self._lake, self._plan, self._program = lake, plan, program
        self._layouts = {export_format: export_format.takes(plan, program) for export_format in formats}
        whole = [export_format for export_format in formats if not export_format.has_shards]
        done = run_orders(lake, plan.program, "Exporting", self._orders(whole), workers)
        self._whole, self._shards = dict(zip(whole, done, strict=False)), done[len(whole) :]

    def _orders(self, whole: Sequence[Format]) -> Iterator[Order]:
        plan, spec = self._plan, self._program.model_dump(mode="json")
        for export_format in whole:  # first, since they take the longest
            yield FormatOrder(plan=plan_with(plan, plan.captures, plan.episodes), spec=spec, name=export_format.name)
        layouts = {wanted.name: layout for wanted, layout in self._layouts.items() if wanted.has_shards}
        # A shard's files do not depend on these, so without them it serves any version with the same episodes there.
        unread: dict[str, object] = {
            "version": "",
            "digest": "",
            "claim": "",
            "credits": (),
            "mixture": (),
            "labels": {},
        }
        for shard in divide(plan, self._program):
            own = shard.plan.model_copy(update=unread | {"curation": None, "search": None, "is_selection": False})
            yield ExportOrder(
                shard=shard.model_copy(update={"plan": own, "split_frames": {}}), spec=spec, layouts=layouts
            )

    def join(self, into: Path, copies: Copies) -> tuple[dict[str, Export], dict[str, Statistics]]:
        """Do as `write_exports` and `describe_captures` do. The files that stay as they are go into `copies`."""
        self._verify_edited_files()
        statistics, written = self._statistics(), dict[str, Export]()
        names = [{name: name for name in shard.files if not name.startswith(_PARTS)} for shard in self._shards]
        by_split = self._plan.by_split()
        for export_format, layout in self._layouts.items():
            if whole := self._whole.get(export_format):
                written[export_format.name] = Export(**json.loads(self._lake.payload(whole, _WRITTEN).read_bytes()))
                copies |= {name: _source(whole, name) for name in whole.files if name != _WRITTEN}
                continue
            for split in by_split:
                self._join_split(export_format, split, statistics, into, names)
            written[export_format.name] = Export(
                title=export_format.title,
                keys=tuple(layout.keys),
                episodes={split: len(episodes) for split, episodes in by_split.items()},
                frames={split: int(episodes.table["frames"].sum()) for split, episodes in by_split.items()},
            )
        concatenated = defaultdict[str, list[Derived[Done]]](list)
        for shard, final_names in zip(self._shards, names, strict=True):
            for name, final in final_names.items():
                if name.startswith(_CONCATENATED):
                    concatenated[name].append(shard)
                else:
                    assert final not in copies, f"two shards wrote {final}"
                    copies[final] = _source(shard, name)
        for name, shards in concatenated.items():
            self._concatenate(shards, name, into / name)
        return written, statistics

    def _verify_edited_files(self) -> None:
        """A local shard shares its files with earlier versions' folders, where someone may have written to them."""
        for shard in (*self._whole.values(), *self._shards) if self._lake.is_local else ():
            for entry in self._lake.store.list(shard.folder):
                if entry.changed_s > shard.at.timestamp():
                    self._lake.payload(shard, entry.key.removeprefix(f"{shard.folder}/"))

    def _statistics(self) -> dict[str, Statistics]:
        with self._lake.new_folder() as scratch:
            fitter = StatisticsAccumulator(scratch)
            for path in self._fetched(self._shards, _VALUES):
                fitter.add_saved(path)
            return fitter.fitted()

    def _join_split(
        self,
        export_format: Format,
        split: Split,
        statistics: Mapping[str, Statistics],
        into: Path,
        names: Sequence[dict[str, str]],
    ) -> None:
        """Write a split's metadata, and give the shards' files their final `names`."""
        root = f"{export_format.name}/{split}/"

        def part_of(shard: Derived[Done]) -> Part:
            names = [name for name in shard.files if name.startswith(f"{_PARTS}/{root}")]
            paths = {name.rpartition("/")[2]: self._lake.payload(shard, name) for name in names}
            return Part({name: pa.ipc.open_file(path.read_bytes()).read_all() for name, path in paths.items()})

        parts = self._lake.map(part_of, self._shards)
        (into / root).mkdir(parents=True)
        destination = Destination(into / root, split, self._plan, self._program, self._layouts[export_format])
        with closing(cast("ShardWriter", export_format.writer(destination))) as writer:
            writer.join([part for part in parts if part.tables], statistics)
        for part, final_names in zip(parts, names, strict=True):
            final_names.update({root + old: root + new for old, new in part.renamed.items()})

    def _concatenate(self, shards: Sequence[Derived[Done]], name: str, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.suffix == ".parquet":
            pl.concat(pl.read_parquet(path, glob=False) for path in self._fetched(shards, name)).write_parquet(target)
            return
        with target.open("wb") as joined:
            for path in self._fetched(shards, name):
                with path.open("rb") as piece:
                    shutil.copyfileobj(piece, joined)

    def _fetched(self, shards: Sequence[Derived[Done]], name: str) -> Iterator[Path]:
        """Yield each shard's file of this name. Several are downloaded at once, and removed after use."""
        for batch in batched(shards, _FETCHED_AT_ONCE):
            yield from self._lake.map(lambda shard: self._lake.payload(shard, name), batch)
            for shard in batch:
                self._lake.store.uncache(f"{shard.folder}/{name}", self._lake.scratch)


def _source(shard: Derived[Done], name: str) -> tuple[str, Checksum]:
    return f"{shard.folder}/{name}", shard.files[name]
