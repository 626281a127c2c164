import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from egodata_assets_tests.servers import ROOT


def test_the_tutorial_runs_as_written_on_a_phone_video(samples, tmp_path, with_models, monkeypatch):
    monkeypatch.delenv("EGODATA_HOME")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    shutil.copyfile(samples / "phone/variable_rate.mov", tmp_path / "take.mov")
    runners, printed = {"sh": ["bash", "-euc"], "python": [sys.executable, "-c"]}, []

    for language, text in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL):
        if language == "text":
            assert printed[-1] == text
            continue
        done = subprocess.run([*runners[language], text], cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, text + done.stdout + done.stderr
        printed.append(done.stdout)

    assert "repair" in printed[0]
    assert "take.mov, SHA-256" in printed[-1]
    stages = json.loads((tmp_path / "egodata-report/report.json").read_text())["funnel"]["stages"]
    assert (stages[5]["stage"], stages[5]["episodes"]) == ("released", 1)
