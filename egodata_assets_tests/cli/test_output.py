"""What `show` leads with, and the width of tables."""

import io

import pytest

from egodata_assets.cli.output import Output
from egodata_assets_tests import factories as make

PROSE = "Check the card's write speed, and record the take again. " * 3


@pytest.mark.parametrize(
    "row",
    [
        ["k1", "accept", PROSE],
        ["k" * 60, "quarantine", PROSE],
        ["k" * 120, "quarantine", PROSE],
        ["k1", PROSE, PROSE],
        ["k" * 40, "accept", "f" * 64],
        ["k1", "/folder" * 30],
        ["撮影" * 20, "撮影 " * 40],
        [f"value-{number}" for number in range(20)],
        [PROSE],
        ["two\nlines", "k" * 70, PROSE],
    ],
)
def test_a_table_fits_100_columns_and_loses_nothing(row):
    Output(stdout := io.StringIO(), as_json=False).table([f"column {n}" for n in range(len(row))], [row, row])

    assert max(len(line) + line.count("撮") + line.count("影") for line in stdout.getvalue().splitlines()) <= 100
    assert all("".join(stdout.getvalue().split()).count("".join(cell.split())) >= 2 for cell in row)


def test_show_leads_with_what_needs_attention_and_keeps_the_passes_behind_all(platform, egodata, tmp_path):
    state = platform.ingest(make.truncate(make.video(tmp_path / f"{'long-name-' * 4}.mp4")))
    passed = {check.name for check in state.checks if check.disposition == "accept"}

    summary, everything = (egodata("show", state.id, *options).out for options in ([], ["--all"]))

    assert summary.startswith(f"{state.id}: repeat (program ego)\n{state.reason}\n")
    assert summary.partition("Needs attention\n")[2].splitlines()[2].split()[:2] == ["complete_decoding", "repeat"]
    assert passed & {line.partition(" ")[0] for line in summary.splitlines()} == set()
    assert passed <= {line.partition(" ")[0] for line in everything.splitlines()}
    tables = [shown.partition("\n\n")[2] for shown in (summary, everything, egodata("status").out)]
    assert max(len(line) for table in tables for line in table.splitlines()) <= 100
