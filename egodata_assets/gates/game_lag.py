"""Gates on whether a game's actions, camera and picture are stamped with the right ticks."""

from collections.abc import Iterator
from fractions import Fraction

from egodata_assets.capture.streams.take import ACTION
from egodata_assets.capture.timeline.clocks import steady_rate_hz
from egodata_assets.capture.timeline.sync.comparison import Comparison, Purpose
from egodata_assets.capture.timeline.sync.maps import median_lag_s
from egodata_assets.capture.timeline.sync.tolerance import flagged_stretches
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.manifest import Architecture
from egodata_assets.gates.subjects import AlignedTake
from egodata_assets.sources.readers.game_session import ACTIONS

GATES = Gates[AlignedTake](Family.SYNC, reads=["quality", "motion"])
_TOO_COARSE = "the match is too coarse to tell one tick from the next"


def _is_capture_card(aligned: AlignedTake) -> bool:
    return aligned.timeline.take.manifest.architecture is Architecture.CAPTURE_CARD


def _lags(comparison: Comparison, rate_hz: Fraction) -> list[int]:
    """Return how late the stream is stamped in each window, in whole ticks or frames."""
    return [round((window.best_offset_s - comparison.expected_s) * rate_hz) for window in comparison.fit.windows]


def _is_precise(comparison: Comparison, rate_hz: Fraction) -> bool:
    return comparison.is_known and all(2 * piece.sigma_s * rate_hz < 0.5 for piece in comparison.fit.pieces)


def _why_not(tried: list[Comparison]) -> str:
    return some_of(
        (
            dict.fromkeys(
                f"Tried {comparison.fit.method}: {comparison.fit.why_not or _TOO_COARSE}." for comparison in tried
            )
        ),
        3,
        " ",
    )


def _finding(
    aligned: AlignedTake, comparison: Comparison, lags: list[int], limit: int, about: tuple[str, str]
) -> Finding:
    """Return the finding for measured lags. `about` is the lagging stream's name, and the unit."""
    (stream, unit), past, worst = about, [abs(lag) > limit for lag in lags], max(lags, key=abs)
    stretches = flagged_stretches(aligned.timeline, comparison.fit.windows, past)
    lag = f"lags by {worst:+d}: it is {counted(abs(worst), unit)} {'late' if worst > 0 else 'early'}"
    where = f", from {some_of(map(str, stretches), 3)}" if stretches else ""
    path = aligned.timeline.take.signals[stream].file.path
    message = f"{path} {lag if worst else f'is on its {unit}'}{where}, by {comparison.fit.method}."
    return Finding(
        not any(past), message, worst, limit, stream, counted(len(lags), "window"), comparison.evidence, stretches
    )


@GATES.gate(
    Disposition.QUARANTINE,
    "Fix the recorder's timestamps. If this game does not respond on the very next tick, set `game.response_ticks` "
    "or `game.animation_ticks` in the program.",
)
def action_lag(aligned: AlignedTake) -> Iterator[Finding]:
    """A game's camera turns, or its picture changes, on the tick after the input, to within `action_lag_ticks`."""
    if not (game := aligned.game()) or _is_capture_card(aligned):
        return
    tried, program = aligned.timeline.compared(Purpose.ACTIONS, Purpose.ANIMATION), aligned.measured.program
    if not (comparison := next((candidate for candidate in tried if _is_precise(candidate, game[2])), None)):
        yield Finding(None, f"The actions' lag was not measured. {_why_not(tried)}".strip())
        return
    lags = _lags(comparison, game[2])
    if comparison.purpose is Purpose.ANIMATION and program.game.animation_ticks is None:
        # An animation may take its time to start. It cannot start before its input.
        after = [program.game.response_ticks - lag for lag in lags]
        if min(after) >= 0 and any(lags):
            message = (
                f"Animations start {counted(max(after, key=lambda n: n != program.game.response_ticks), 'tick')} after "
                "their input. If that is the game's own delay, state it as `game.animation_ticks`. If not, it is a lag."
            )
            yield Finding(None, message, max(lags, key=abs), stream=ACTIONS, evidence=comparison.evidence)
            return
    yield _finding(aligned, comparison, lags, program.thresholds.action_lag_ticks, (ACTIONS, "tick"))


@GATES.gate(Disposition.QUARANTINE, "Fix the recorder's timestamps, or the look-up table.")
def video_lag(aligned: AlignedTake) -> Iterator[Finding]:
    """A game's picture pans when its camera's yaw turns, to within `video_lag_frames`."""
    if not (game := aligned.game()) or _is_capture_card(aligned):
        return
    tried, camera = aligned.timeline.compared(Purpose.VIDEO), game[0].signal
    rate_hz = steady_rate_hz(aligned.timeline.take, camera)
    if tried and rate_hz and _is_precise(tried[0], rate_hz):
        limit = aligned.measured.program.thresholds.video_lag_frames
        yield _finding(aligned, tried[0], [-lag for lag in _lags(tried[0], rate_hz)], limit, (camera.name, "frame"))
    else:
        why = _why_not(tried) or "No camera or state row has a yaw."
        yield Finding(None, f"The video's lag was not measured. {why}", stream=camera.name)


@GATES.gate(
    Disposition.REPAIR,
    "Record a flash on some button presses, or give the delay from such a test with "
    "`egodata amend {id} --set engine.delay_ms=MS --why TEXT`.",
)
def capture_delay(aligned: AlignedTake) -> Iterator[Finding]:
    """Video has no delay. A capture card's is measured and removed; until then its actions cannot be exported."""
    take, tried = aligned.timeline.take, aligned.timeline.compared(Purpose.DELAY)
    if not (game := aligned.game()) or not take.manifest.engine or not take.manifest.architecture:
        return
    name, stated_ms = game[0].signal.name, take.manifest.engine.delay_ms
    if not _is_capture_card(aligned):
        yield Finding(True, "The video comes from the engine, and not through a capture card.", stream=name)
    elif comparison := next((candidate for candidate in tried if candidate.is_known), None):
        delay_ms = round(median_lag_s(comparison) * 1000, 1)
        message = (
            f"The video is {delay_ms:g} ms behind the controls, by {comparison.fit.method}. That delay is removed."
        )
        message += "" if stated_ms is None else f" The manifest's {stated_ms:g} ms is not used."
        yield Finding(
            False, message, delay_ms, 0, name, counted(len(comparison.fit.windows), "window"), comparison.evidence
        )
    elif stated_ms is not None:
        message = f"The manifest's delay of {stated_ms:g} ms is removed. This take could not confirm it."
        yield Finding(False, message, stated_ms, 0, name)
    else:
        message = f"The capture card's delay was not measured. {_why_not(tried)}".strip()
        yield Finding(None, message, stream=name, is_needed=ACTION in take.features)
