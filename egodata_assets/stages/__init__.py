"""The stages of a capture, in the order that their inputs give them."""

from typing import Any

from egodata_assets.core.gates import Gate
from egodata_assets.stages import episodes, timelines
from egodata_assets.stages.base import Stage

# The stages that nothing depends on. All others are reached through their inputs.
_LAST: tuple[Stage[Any], ...] = (episodes.episodes, timelines.fingerprints)
STAGES = tuple(dict.fromkeys(stage for last in _LAST for stage in (*last.upstream, last)))


def all_gates() -> list[Gate[Any]]:
    """Return every gate that judges a capture, those of plug-ins too."""
    return [gate for stage in STAGES for gate in stage.gates]
