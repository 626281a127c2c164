"""For the processes that are ours from their start."""

import gc


def collect_garbage_less_often() -> None:
    """At Python's default, a quarter of the time that PyTorch or Dagster takes to import goes to the collector."""
    gc.set_threshold(50_000, 20, 20)
