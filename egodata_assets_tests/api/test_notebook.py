"""The example notebook, in a real kernel."""

import os
import re
import sys
from pathlib import Path

import dagster as dg
import nbformat
from nbclient import NotebookClient

from egodata_assets.defs.instance import open_instance
from egodata_assets_tests.servers import ROOT

NOTEBOOK = ROOT / "docs/how-to/python.ipynb"
# The loader's proof runs in the kernel, which imports PyTorch anyway. The tables' proof still gets its own process.
THRIFT = """
from egodata_assets.core.runtime import collect_garbage_less_often
from egodata_assets.release import proofs
from egodata_assets.release.proofs.__main__ import main

collect_garbage_less_often()
apart = proofs.run_in_subprocess
proofs.run_in_subprocess = lambda words, env: main(words) if "format-lerobot" in words else apart(words, env)
"""


def test_the_notebook_is_stored_without_outputs():
    nbformat.validate(notebook := nbformat.read(NOTEBOOK, 4))
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_the_notebook_runs_and_its_work_shows_in_dagster_and_on_the_command_line(tmp_path, monkeypatch, egodata):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # so that no kernel or start-up file of this machine is used
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    open_instance().dispose()
    notebook = nbformat.read(NOTEBOOK, 4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(THRIFT))

    NotebookClient(notebook, timeout=900, startup_timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    release = egodata("release", "show", "teleop", "1.0.0", "--json").json
    frames = sum(episode["frames"] for episode in release["episodes"] if episode["split"] == "train")
    assert f"{frames} frames, with actions of shape (4,)\n" in [output.get("text") for output in outputs]
    assert set(re.findall(r"\w+Warning", "".join(output.get("text", "") for output in outputs))) <= {"EgodataWarning"}
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert (release["state"], len(release["episodes"]), release["labels"]) == ("candidate", 5, {"event": 1})
    with open_instance() as instance:
        runs = instance.get_runs()
    assert {run.job_name for run in runs} >= {"process_capture", "apply_edits", "materialize_release"}
    assert {run.status for run in runs} == {dg.DagsterRunStatus.SUCCESS}
