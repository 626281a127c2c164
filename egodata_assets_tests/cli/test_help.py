"""The help, its examples, and shell completion."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from egodata_assets.cli.arguments import build_parser
from egodata_assets.cli.help import GROUPS
from egodata_assets_tests import factories as make
from egodata_assets_tests.servers import ROOT


def leaves(parser):
    return [leaf for inner in parser.subcommands.values() for leaf in leaves(inner)] or [parser]


def test_the_overview_has_every_command_once_in_a_screen_or_so(egodata, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    lines = egodata("--help").out.splitlines()

    grouped = [name for names in GROUPS.values() for name in names]
    assert sorted(grouped) == sorted(build_parser().subcommands), "Put each command in a group in cli/help.py."
    assert [line.split()[0] for line in lines if line.startswith("  ") and line[2] != " "] == grouped
    assert len(lines) <= 70
    assert max(map(len, lines)) <= 80


def test_every_command_shows_an_example_that_the_parser_takes():
    parser = build_parser()
    assert [leaf.command for leaf in leaves(parser) if not leaf.examples] == [], "Add one in cli/examples.py."
    for leaf in leaves(parser):
        for example in leaf.examples:
            assert parser.parse_args(shlex.split(example)[1:]).runs == leaf.get_default("runs")
            assert f"\n  {example}\n" in leaf.format_help()


@pytest.mark.parametrize(
    ("typed", "meant"), [("ingets", "ingest"), ("build", "release build"), ("release biuld", "release build")]
)
def test_a_mistyped_command_is_answered_with_the_nearest(egodata, typed, meant):
    assert f"Did you mean `egodata {meant}`?" in egodata(*typed.split(), status=2).err


def test_help_imports_nothing_heavy():
    code = "import sys; from egodata_assets.cli.main import build_parser as b; b().format_help(); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert not {"pydantic", "numpy", "polars", "rich", "dagster", "argcomplete"} & set(imported.split())


def test_bash_completes_commands_options_files_and_names(platform, tmp_path):
    platform.receive(make.video(tmp_path / "take.mp4", frames=2), id="kitchen-7")
    expected = {
        "sco": "score",
        "release pu": "publish",
        "trim --ap": "--apply",
        "ingest tak": "take.mp4",
        "show k": "kitchen-7",
        "release build te": "teleop",
    }
    script = 'eval "$(egodata completion bash)"; function=$(complete -p egodata | sed "s/.*-F //; s/ .*//")\n'
    script += (
        'for line; do COMP_LINE="egodata $line"; COMP_POINT=${#COMP_LINE}; $function egodata; echo $COMPREPLY; done'
    )
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}

    answers = subprocess.run(
        ["bash", "-c", script, "-", *expected], cwd=tmp_path, env=environment, capture_output=True, text=True
    )

    assert answers.stdout.split() == list(expected.values()), answers.stderr
