"""Proves a large release in shards, each of which reads the delivered files and not the export's shards.

LeRobot's loader, which every release needs, reads a range of episodes in each shard. Any other proof is one shard.
"""

import io
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr
from dataclasses import asdict
from functools import partial
from importlib import import_module
from pathlib import Path

import polars as pl

from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.release import Contents, Findings, History, PinnedCapture, ReleasedEpisode, Split
from egodata_assets.core.records.rows import Rows
from egodata_assets.release import proofs
from egodata_assets.release.exports.lerobot import DATA_PATH, EPISODES_PATH, VIDEO_PATH
from egodata_assets.release.proofs import loaders
from egodata_assets.release.proofs.imports import import_sparingly
from egodata_assets.release.proofs.loader_checks import ValidationContext
from egodata_assets.release.shards.dividing import Shard, divide, plan_with
from egodata_assets.release.shards.running import Done, Order, Workers, run_orders

_FORMAT = "lerobot"
_PROOF = proofs.FORMAT_PREFIX + _FORMAT
_READINGS = "readings.json"


class LoadOrder(Order):
    """The order to read some captures' episodes back in LeRobot's loader."""

    kind = "load"

    shard: Shard
    release: Derived[Contents]  # with no episodes, and only the files that this shard loads or verifies

    def carry_out(self, lake: Lake, into: Path) -> None:
        """Write what the loader returned, for the join to judge."""
        with lake.new_folder() as scratch, redirect_stderr(io.StringIO()):  # the loader's warnings are not the build's
            import_sparingly([_PROOF])
            vars(import_module("datasets.config"))["HF_DATASETS_CACHE"] = scratch / "cache"  # to go with this shard
            folder = proofs.link_locally(lake, self.release, self.release.files, scratch / "release")
            contents = self.release.result.model_copy(update={"plan": self.shard.plan})
            readings = loaders.read_back(ValidationContext(lake, contents, folder, into), _FORMAT, shard=self.shard)
        (into / _READINGS).write_text(json.dumps({split: asdict(reading) for split, reading in readings.items()}))


class ProofOrder(Order):
    """The order to run one proof on all of a release."""

    kind = "proof"

    release: str  # the key of its record
    folder: str
    name: str

    def carry_out(self, lake: Lake, into: Path) -> None:
        """Write the proof's findings and evidence."""
        release = lake.pinned(self.release, Contents)
        files = [file for file in release.files if _is_read_by(self.name, file)]
        with lake.new_folder() as scratch:
            for name in proofs.run_side_by_side(lake, release, [self.name], files, scratch):
                shutil.copytree(scratch / name, into, dirs_exist_ok=True)


def run_proofs(lake: Lake, release: Derived[Contents], names: Sequence[str], workers: Workers) -> None:
    """Run these proofs in shards, and store their findings."""
    plan, whole = release.result.plan, [name for name in names if name != _PROOF]

    def orders() -> Iterator[Order]:
        yield from (ProofOrder(release=release.location, folder=release.folder, name=name) for name in whole)
        yield from _load_orders(lake, release) if _PROOF in names else ()

    def collect(shard: Derived[Done], into: Path) -> Findings:
        return proofs.collect_output(proofs.link_locally(lake, shard, shard.files, scratch / shard.key), into)

    done = run_orders(lake, plan.program, "Proving", orders(), workers)
    with lake.new_folder() as scratch:
        for name, shard in zip(whole, done, strict=False):
            proofs.store_findings(lake, release, name, partial(collect, shard))
    if _PROOF in names:
        stored = lake.map(lambda shard: json.loads(lake.payload(shard, _READINGS).read_bytes()), done[len(whole) :])
        readings = [{Split(split): loaders.Reading(**values) for split, values in read.items()} for read in stored]
        checks = loaders.judge_readings(release.result, _FORMAT, plan.layout, readings)
        proofs.store_findings(lake, release, _PROOF, lambda _: Findings(checks=tuple(checks)))


def _is_read_by(proof: str, file: str) -> bool:
    if proof in (proofs.TABLES, proofs.CROISSANT):
        return "/" not in file or (file.startswith(f"{_FORMAT}/") and not file.endswith(".mp4"))
    folder = {proofs.ISAAC: "groot", proofs.TRAINING: _FORMAT}.get(proof, proof.removeprefix(proofs.FORMAT_PREFIX))
    return file.startswith(f"{folder}/")


def _load_orders(lake: Lake, release: Derived[Contents]) -> Iterator[LoadOrder]:
    """Each shard gets the files that the delivered metadata names for its episodes.

    The files that no loader opens are dealt out among the shards, so that every checksum is still verified.
    """
    contents, plan = release.result, release.result.plan
    shards = list(divide(plan, Program.model_validate(contents.spec)))
    loaded: list[set[str]] = [set() for _ in shards]
    for split, root in contents.exports[_FORMAT].items():
        metadata = {file for file in release.files if file.startswith(f"{root}/meta/")}
        table = pl.read_parquet(
            lake.payload(release, f"{root}/{EPISODES_PATH}"),
            columns=[f"{part}/{index}" for part in _patterns(contents) for index in ("chunk_index", "file_index")],
            glob=False,
        )
        for shard, files in zip(shards, loaded, strict=True):
            if episodes := shard.plan.by_split().get(split):
                named = _files_named_in(table.slice(episodes[0].index, len(episodes)), contents)
                files.update(metadata, (name for file in named if (name := f"{root}/{file}") in release.files))
    other_formats = tuple(f"{name}/" for name in contents.written if name != _FORMAT)
    unopened = sorted(
        file for file in release.files.keys() - set().union(*loaded) if not file.startswith(other_formats)
    )
    bare = contents.model_copy(
        update={
            "plan": plan_with(plan, Rows.of(PinnedCapture), Rows.of(ReleasedEpisode)),
            "history": History(),
            "leakage": (),
        }
    )
    for shard, files in zip(shards, loaded, strict=True):
        checksums = {file: release.files[file] for file in (*sorted(files), *unopened[shard.number :: len(shards)])}
        yield LoadOrder(shard=shard, release=release.model_copy(update={"result": bare, "files": checksums}))


def _patterns(contents: Contents) -> dict[str, str]:
    """Return the pattern of each kind of file, by how its columns begin in the table of episodes."""
    return {"data": DATA_PATH} | {f"videos/{key}": VIDEO_PATH for key in contents.plan.layout.cameras}


def _files_named_in(episodes: pl.DataFrame, contents: Contents) -> Iterator[str]:
    for part, pattern in _patterns(contents).items():
        for chunk, file in episodes.select(f"{part}/chunk_index", f"{part}/file_index").unique().rows():
            yield pattern.format(video_key=part.removeprefix("videos/"), chunk_index=chunk, file_index=file)
