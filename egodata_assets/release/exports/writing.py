"""Writes every format, and computes the statistics, in one pass over the canonical episodes."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import polars as pl

from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.release import Export, Plan, Split
from egodata_assets.core.records.timeline import Layout
from egodata_assets.release.canonical import CanonicalEpisode, canonical_episodes
from egodata_assets.release.exports.base import Destination, ExportedEpisodes, Format, Writer
from egodata_assets.release.exports.statistics import Statistics, StatisticsAccumulator
from egodata_assets.release.native import write_streams
from egodata_assets.release.shards.dividing import Shard

TABLES, SEGMENTATION = "tables", "segmentation"
_SEGMENT_SCHEMA = {"episode": pl.String(), "episode_index": pl.Int64(), "key": pl.String(), "id": pl.Int64()}
_SEGMENT_SCHEMA |= {"name": pl.String(), "object": pl.String(), "first_frame": pl.Int64(), "end_frame": pl.Int64()}


def write_exports(
    lake: Lake, plan: Plan, program: Program, formats: Sequence[Format], into: Path
) -> tuple[dict[str, Export], dict[str, Statistics]]:
    """Write each format as FORMAT/SPLIT. Return what each one contains, and the statistics of train."""
    layouts = {export_format: export_format.takes(plan, program) for export_format in formats}
    exported: dict[Format, dict[Split, ExportedEpisodes]] = {export_format: {} for export_format in formats}
    statistics: dict[str, Statistics] = {}
    with progress.task("Exporting", len(plan.episodes)) as advance, lake.new_folder() as scratch:
        fitter = StatisticsAccumulator(scratch)
        for split in plan.by_split():
            writers = write_split(lake, plan, program, layouts, split, fitter, into, advance)
            statistics = fitter.fitted() if split is Split.TRAIN else statistics
            for export_format, (writer, counts) in writers.items():
                exported[export_format][split] = counts
                if not counts.episodes:
                    raise EgodataError(
                        f"{export_format.title} has no masks, and no episode of {split} has two valid steps in a row. "
                        "If its actions or its state are slower than the export, "
                        "set the program's `export.fps` to their rate."
                    )
                writer.finish(statistics)
    written = {
        export_format.name: Export(
            title=export_format.title,
            keys=tuple(layout.keys),
            episodes={split: counts.episodes for split, counts in exported[export_format].items()},
            frames={split: counts.frames for split, counts in exported[export_format].items()},
        )
        for export_format, layout in layouts.items()
    }
    return written, statistics


def write_split(
    lake: Lake,
    plan: Plan,
    program: Program,
    layouts: Mapping[Format, Layout],
    split: Split,
    fitter: StatisticsAccumulator,
    into: Path,
    advance: progress.Advance = lambda _: None,
    shard: Shard | None = None,
) -> dict[Format, tuple[Writer, ExportedEpisodes]]:
    """Write a split's episodes in each format. Return the writers, closed but not finished, with their counts."""
    writers, segments = {}, []
    with ExitStack() as stack:
        for export_format, layout in layouts.items():
            (root := into / export_format.name / split).mkdir(parents=True)
            writer = export_format.writer(Destination(root, split, plan, program, layout, shard))
            writers[export_format] = stack.enter_context(closing(writer)), ExportedEpisodes(export_format, layout)
        for canonical in canonical_episodes(lake, plan, plan.by_split()[split], shard.stand_ins if shard else None):
            if split is Split.TRAIN:
                fitter.add(canonical)
            for writer, exported in writers.values():
                for part in exported.of(canonical):
                    writer.add(part)
            tables = canonical.native.rows(canonical.episode, requested_only=True)
            write_streams(tables, canonical.episode.id, into / TABLES / split)
            segments += [_segments(canonical)] if plan.layout.segmentations else []
            advance(1)
    if segments:
        pl.concat(segments).write_parquet(into / SEGMENTATION / f"{split}.parquet", mkdir=True)
    return writers


def _segments(canonical: CanonicalEpisode) -> pl.DataFrame:
    """Return an episode's rows of the table that names the ids of segmentation."""
    episode = {"episode": canonical.episode.id, "episode_index": canonical.episode.index}
    rows = canonical.segment_names(range(canonical.episode.frames))
    return pl.DataFrame([episode | row for row in rows], _SEGMENT_SCHEMA)
