"""Builds a take's timeline, with every sync measurement that its signals allow."""

from dataclasses import replace

from egodata_assets.capture.streams.take import Take
from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.capture.timeline.sync.comparison import Comparer
from egodata_assets.capture.timeline.sync.games import GameSync
from egodata_assets.capture.timeline.sync.latency import measure_latency
from egodata_assets.capture.timeline.sync.links import link_clocks
from egodata_assets.capture.timeline.sync.stated_lag import without_stated_lag
from egodata_assets.capture.timeline.ticks import align_by_ticks, without_delay
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.manifest import Architecture
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sync.fits import offsets_at


def build_timeline(lake: Lake, capture: str, take: Take) -> Timeline:
    """Align a take's streams: by linking clocks, or for a game by ticks, with any capture card's delay removed."""
    comparer, engine = Comparer(lake, capture), take.manifest.engine
    if not engine:
        timeline = without_stated_lag(link_clocks(comparer, take))
        return replace(timeline, comparisons=(*timeline.comparisons, *measure_latency(comparer, timeline)))
    timeline = without_stated_lag(align_by_ticks(take, engine.tick_hz))
    if take.manifest.architecture is not Architecture.CAPTURE_CARD:
        return replace(timeline, comparisons=tuple(GameSync(comparer, timeline).test_claim()))
    tried = tuple(GameSync(comparer, timeline).measure_delay())
    if timeline.camera and (delay := next((comparison for comparison in tried if comparison.is_known), None)):
        delays_s = delay.expected_s - offsets_at(delay.fit, timeline.camera.sampled_ns)
        timeline = without_delay(timeline, engine.tick_hz, delays_s * NS_PER_S, delay.fit.method)
    elif timeline.camera and engine.delay_ms is not None:
        timeline = without_delay(timeline, engine.tick_hz, engine.delay_ms * 10**6, "delay, as stated")
    return replace(timeline, comparisons=tried)
