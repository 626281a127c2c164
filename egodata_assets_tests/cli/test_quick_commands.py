"""The commands that only read start without the code that judges, and still see that it has changed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import egodata_assets
from egodata_assets.core import settings
from egodata_assets_tests import factories as make

HEAVY = {"av", "cv2", "h5py", "pyarrow", "PIL", "google.protobuf", "ruamel.yaml", "dagster", "egodata_assets.stages"}
HEAVY |= {"numpy", "rich.console", "huggingface_hub.file_download", "egodata_assets.core.programs.spec"}
RUN = """
import json, sys
from egodata_assets.cli.main import main
assert not any(main(command) for command in json.loads(sys.argv[1]))
print(*sys.modules, file=sys.stderr)
"""
INGEST = """
import json, psutil, sys
from egodata_assets.cli.main import main
assert not main()
copies = [child.cmdline() == psutil.Process().cmdline() for child in psutil.Process().children()]
json.dump([copies, list(sys.modules)], sys.stderr)
"""


def test_an_ingest_reads_in_one_copy_of_itself_and_loads_nothing_that_it_does_not_use(home, tmp_path):
    command = [sys.executable, "-P", "-c", INGEST, "ingest", make.video(tmp_path / "take.mp4"), "--json"]

    done = subprocess.run(command, capture_output=True, text=True, check=True)

    copies, modules = json.loads(done.stderr.splitlines()[-1])
    assert json.loads(done.stdout)[0]["disposition"] == "accept"
    assert copies == [True]  # one that hung or died would have been replaced by a new process
    assert not {"pandas", "google.protobuf.descriptor_pool", "egodata_assets.defs.releases"} & {*modules}


def test_reading_commands_load_no_decoder_until_the_code_changes(egodata, lake, decode_here, without_runs, tmp_path):
    make.capture_folder(upload := Path(lake.store.url("inbox/take")), {"id": "take", "rights": "all"})
    for path in upload.iterdir():
        os.utime(path, (0, 0))
    egodata("run")
    package = shutil.copytree(Path(egodata_assets.__file__).parent, tmp_path / "site/egodata_assets")

    def run(*commands):
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "PYTHONPATH": str(package.parent)}
        command = [sys.executable, "-P", "-c", RUN, json.dumps(commands)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout, HEAVY & {*done.stderr.split()}

    commands = (["status"], ["show", "take"], ["release", "list"], ["query", "SELECT id, stale FROM captures"])
    from_modules, loaded = run(*commands)
    assert "egodata_assets.stages" in loaded
    assert "new version" not in from_modules
    assert run(*commands)[0] == from_modules  # this one asks the programs
    assert run(*commands) == (from_modules, set())

    (program := settings.programs_folder() / "ego.yaml").parent.mkdir(exist_ok=True)
    program.write_text("extends: ego\nthresholds: {gap_s: 0.2}")
    assert "after a change to its program" in run(["status"])[0]
    program.unlink()

    stage = package / "stages/streams.py"
    stage.write_text(stage.read_text().replace("version=", "version=1 + ", 1))
    assert "after a new version of egodata" in run(["status"])[0]
