"""Runs the command line of this checkout, or of the baseline commit, on a lake of its own."""

import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed.measuring import run

CHECKOUT = Path(__file__).parents[2]
BASELINE = "84b2970"


@dataclass(frozen=True)
class Home:
    folder: Path
    tree: Path = CHECKOUT

    def __post_init__(self):
        self.folder.mkdir(parents=True, exist_ok=True)

    def with_program(self, name, *lines):
        """Change keys of a built-in program."""
        (self.folder / "programs").mkdir(exist_ok=True)
        (self.folder / f"programs/{name}.yaml").write_text("\n".join([f"extends: {name}", *lines]))
        return self

    def copy(self, name):
        return Home(shutil.copytree(self.folder, self.folder.with_name(f"{self.folder.name}-{name}")), self.tree)

    def command(self, *arguments):
        return self._run(Path(sys.executable).with_name("egodata"), *arguments)

    def json(self, *arguments):
        """Return a command's cost, and what it prints with `--json`."""
        ran = self.command(*arguments, "--json")
        return ran.whole, json.loads(ran.printed)

    def ingest(self, *arguments, captures):
        """Every capture must have episodes, and must have been searched for what its program hides."""
        cost, reports = self.json("ingest", *arguments, "--allow", "all")
        assert len(reports) == captures, f"{len(reports)} captures of {captures}"
        assert all(report["episodes"] for report in reports), [report["reason"] for report in reports]
        assert self.tree != CHECKOUT or all(report["privacy"] != "unverified" for report in reports), reports[0]
        return cost, reports

    def build(self, program, version):
        """Return the cost of a version that passed its proofs, and its LeRobot datasets."""
        cost, release = self.json("release", "build", program, version)
        assert release["state"] == "candidate", release["checks"]
        return cost, [Path(folder) for folder in release["exports"]["lerobot"].values()]

    def stage(self, *arguments):
        """Run a function of `ours.py`. Return the cost of its work, and the folder that it exported."""
        ran = self._run(sys.executable, "-m", "benchmarks.speed.ours", *arguments)
        return ran.work, Path(ran.printed.splitlines()[0])

    def _run(self, *command):
        return run(command, self.folder, EGODATA_HOME=self.folder, PYTHONPATH=self.tree)
