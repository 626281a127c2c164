"""One pass over the canonical episodes feeds every format, and fits the statistics."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.release import Export, Plan, Split
from egodata_assets.release.canonical import canonical_episodes
from egodata_assets.release.exports.base import Destination, Format, Selection
from egodata_assets.release.exports.statistics import Statistics, StatisticsAccumulator
from egodata_assets.release.native import write_streams

TABLES = "tables"


def write_exports(
    lake: Lake, plan: Plan, program: Program, formats: Sequence[Format], into: Path
) -> tuple[dict[str, Export], dict[str, Statistics]]:
    """As FORMAT/SPLIT. Gives what each holds, and the statistics of train."""
    layouts = {each: each.takes(plan, program) for each in formats}
    taken: dict[Format, dict[Split, Selection]] = {each: {} for each in formats}
    statistics: dict[str, Statistics] = {}
    with progress.task("Exporting", len(plan.episodes)) as advance, lake.new_folder() as scratch:
        fitter = StatisticsAccumulator(scratch)
        for split, episodes in plan.by_split().items():
            with ExitStack() as stack:
                writers = {}
                for each, layout in layouts.items():
                    (root := into / each.name / split).mkdir(parents=True)
                    writers[each] = stack.enter_context(
                        closing(each.writer(Destination(root, split, plan, program, layout)))
                    )
                    taken[each][split] = Selection(each, layout)
                for canonical in canonical_episodes(lake, plan, episodes):
                    if split is Split.TRAIN:
                        fitter.add(canonical)
                    for each, writer in writers.items():
                        for part in taken[each][split].of(canonical):
                            writer.add(part)
                    asked = canonical.native.rows(canonical.episode, asked_only=True)
                    write_streams(asked, canonical.episode.id, into / TABLES / split)
                    advance(1)
            statistics = fitter.fitted() if split is Split.TRAIN else statistics
            for each, writer in writers.items():
                if not taken[each][split].episodes:
                    raise EgodataError(
                        f"{each.title} has no masks, and no episode of {split} has two valid steps in a row. If its "
                        "actions or its state are slower than the export, set the program's `export.fps` to their rate."
                    )
                writer.finish(statistics)
    written = {
        each.name: Export(
            title=each.title,
            keys=tuple(layout.keys),
            episodes={split: own.episodes for split, own in taken[each].items()},
            frames={split: own.frames for split, own in taken[each].items()},
        )
        for each, layout in layouts.items()
    }
    return written, statistics
