"""Progress on a terminal, and in a log."""

import io
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from rich.console import Console

from egodata_assets.cli import progress_display
from egodata_assets.cli.launcher import launcher
from egodata_assets.cli.output import Output
from egodata_assets.cli.progress_display import ProgressDisplay
from egodata_assets.core import progress
from egodata_assets_tests import factories as make


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(s=0)
    monkeypatch.setattr(progress_display, "time", SimpleNamespace(monotonic=lambda: now.s))
    monkeypatch.setattr(progress_display, "FIRST_LINE_AFTER_S", 0.01)
    monkeypatch.setattr(progress_display, "LINE_EVERY_S", 0.01)
    return now


def wait_for(text, stream):
    for _ in range(3000):
        if text in stream.getvalue():
            return
        time.sleep(0.01)
    pytest.fail(f"{text!r} is not in {stream.getvalue()[-300:]!r}")


def test_a_log_gets_plain_lines_with_the_time_left(clock):
    display = ProgressDisplay(Console(file=(log := io.StringIO()), force_terminal=False))

    with display("Judging 10 captures", 10) as advance:
        clock.s = 120
        advance(2)
        with display("Proving \x1b[2J", None):
            clock.s = 160
            wait_for("Judging 10 captures: 20%, about 7 min left. Proving ?[2J: 40 s so far.\n", log)

    assert log.getvalue().endswith("Judging 10 captures: took 3 min.\n")
    assert "\x1b" not in log.getvalue() and "\r" not in log.getvalue()


def test_quick_work_logs_nothing():
    with ProgressDisplay(Console(file=(log := io.StringIO()), force_terminal=False))("Copying", 1) as advance:
        advance(1)
    assert log.getvalue() == ""


def test_a_terminal_gets_a_bar_with_the_time_left(clock):
    console = Console(file=(screen := io.StringIO()), force_terminal=True, force_interactive=True, _environ={})
    with ProgressDisplay(console)("Publishing", 4) as advance:
        clock.s = 10
        advance(1)
        wait_for("about 30 s left", screen)


def test_judging_advances_with_each_capture_of_a_run(platform, egodata, tmp_path):
    captures = [platform.receive(make.video(tmp_path / f"{n}.mp4", 3, first=9 * n)) for n in range(3)]
    advances = {}

    @contextmanager
    def watcher(label, total):
        yield advances.setdefault((label, total), []).append

    with progress.watched_by(watcher), launcher(Output(io.StringIO(), as_json=False)) as launch:
        launch.process(captures, updates_catalog=False)

    assert {key: steps for key, steps in advances.items() if "Judging" in key[0]} == {
        ("Judging 3 captures", 3): [1] * 3
    }
