"""The gates that judge a whole take on its master clock, built in and from other packages."""

from functools import cache

from egodata_assets.analyzers.registry import installed_analyzers
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.gates import Gates
from egodata_assets.core.plugins import load_plugins
from egodata_assets.gates import (
    arrival_times,
    clocks,
    expectations,
    game,
    game_lag,
    geometry,
    joints,
    picture,
    replay,
    sensors,
    timing,
    topics,
    video_lag,
)
from egodata_assets.gates.subjects import AlignedTake


@cache
def plugin_gates() -> list[Gates[AlignedTake]]:
    """Return the gates that other packages add."""
    return load_plugins("egodata.gates", Gates)


def timeline_gates() -> list[Gates[AlignedTake]]:
    """Return the gates that judge the whole take on its master clock. Those of plug-ins come last."""
    modules = (
        picture,
        sensors,
        joints,
        topics,
        expectations,
        clocks,
        arrival_times,
        game_lag,
        video_lag,
        timing,
        geometry,
        game,
        replay,
    )
    return [*(module.GATES for module in modules), *plugin_gates()]


def analyzers_read_by_gates() -> set[str]:
    """Return the names of the analyzers whose tables some gate reads."""
    names = {name for gates in timeline_gates() for name in gates.reads}
    if unknown := names - installed_analyzers().keys():
        raise EgodataError(f"A gate reads the analyzer `{min(unknown)}`. Install the package that has it.")
    return names
