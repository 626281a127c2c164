"""The units of checks' values and limits."""

from egodata_assets.core.records.checks import Check

# Only checks whose every numeric value and limit is in that one unit. Counts and shares have none.
CHECKS_BY_UNIT = {
    "s": (
        "longest_gap",
        "frozen_picture",
        "covered_lens",
        "stuck_channels",
        "streams_overlap",
        "episode_bounds",
        "sync_coverage",
    ),
    "ms": (
        "robot_video_lag",
        "camera_lag",
        "header_clocks",
        "sync_residual",
        "clock_steps",
        "one_clock",
        "command_latency",
        "capture_delay",
    ),
    "Hz": ("true_rate", "effective_rate"),
    "px": ("reprojection",),
}


def unit_of(check: Check) -> str | None:
    """Return the unit of a check's value and limit, or None if it has none or that is not known."""
    if check.name == "duration":  # too few frames are counted in frames, and the rest in seconds
        return "s" if check.message.endswith(" s.") else None
    return next((unit for unit, names in CHECKS_BY_UNIT.items() if check.name in names), None)
