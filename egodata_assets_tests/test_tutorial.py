import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from egodata_assets_tests.servers import ROOT


def run_process(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, command[-1] + done.stdout + done.stderr
    return done.stdout


def in_new_processes(language, text, egodata, capfd):
    return run_process(*{"sh": ["bash", "-euc"], "python": [sys.executable, "-c"]}[language], text)


def in_this_process(language, text, egodata, capfd):
    """Only what is neither egodata nor Python goes to a shell, so that Dagster and PyTorch are imported once."""
    if language == "python":
        exec(text, {})
        return capfd.readouterr().out
    parts = re.split(r"(?m)^(egodata .*)\n", text)
    return "".join(
        egodata(*shlex.split(part)[1:]).out if part.startswith("egodata ") else run_process("bash", "-euc", part)
        for part in parts
        if part
    )


@pytest.mark.parametrize("run", [in_this_process, pytest.param(in_new_processes, marks=pytest.mark.slow)])
def test_the_tutorial_runs_as_written_on_a_phone_video(
    samples, tmp_path, with_models, monkeypatch, egodata, capfd, run
):
    monkeypatch.delenv("EGODATA_HOME")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(samples / "phone/variable_rate.mov", "take.mov")
    printed = []

    for language, text in re.findall(
        r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorials/tutorial.md").read_text(), re.DOTALL
    ):
        if language == "text":
            assert printed[-1] == text
        else:
            printed.append(run(language, text, egodata, capfd))

    assert "repair" in printed[0]
    assert "take.mov, SHA-256" in printed[-1]
    stages = json.loads((tmp_path / "egodata-report/report.json").read_text())["funnel"]["stages"]
    assert (stages[5]["stage"], stages[5]["episodes"]) == ("released", 1)
