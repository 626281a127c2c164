"""Runs each guide's own commands, and finds the output that the page shows in what they print."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import boto3
import pytest

from egodata_assets.cli.arguments import build_parser
from egodata_assets_tests import models, prerequisites
from egodata_assets_tests.servers import ROOT, free_ports, running, wait_for

GUIDES = ("curating", "footage", "team")
SERVERS = {"egodata review": 3001, "egodata ui": 3000, "moto_server": 5555}
COMMAND = re.compile(r"^.*<<'END'\n(?s:.*?)^END$|^.+$", re.MULTILINE)


def plain(text):
    """Ids come from the encoder's bytes, and tables are as wide as the terminal."""
    return " ".join(re.sub(r"\b[0-9a-f]{8,}\b", "ID", text).split())


def assert_shows(shown, printed):
    rest = plain(printed)
    for part in filter(None, map(plain, shown.split("…"))):
        _, found, rest = rest.partition(part)
        assert found, f"The guide shows\n{part}\nbut the commands printed\n{printed}"


def follow(guide, reader):
    page, printed = (ROOT / f"docs/tutorials/{guide}.md").read_text(), ""
    for language, text in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "text":
            assert_shows(text, printed)
        elif language == "python":
            printed = reader.python(text)
        else:
            printed = "".join(reader.run(line, int("# exits with 1" in line)) for line in COMMAND.findall(text))


class Terminal:
    """Runs each command in bash, and keeps the variables that it sets."""

    def __init__(self, environment, folder):
        self.environment, self.saved = environment, folder / "environment"

    def shell(self, command, status=0):
        script = f"trap 'env -0 > {self.saved}' EXIT\n{command}"
        done = subprocess.run(
            ["bash", "-c", script], env=self.environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == status, command + done.stdout + done.stderr
        self.environment = dict(pair.split("=", 1) for pair in self.saved.read_text().split("\0") if pair)
        return done.stdout + done.stderr


class NewUser(Terminal):
    """Types every command as it is written, but for the ports, which may be taken."""

    def __init__(self, environment, folder, servers):
        super().__init__(environment, folder)
        self.servers, self.ports = servers, dict(zip((3000, 3001, 3002, 5555), free_ports(4), strict=True))
        self.environment["EGODATA_PAGES_URL"] = f"http://127.0.0.1:{self.ports[3002]}"

    def python(self, code):
        return self.shell(f"python -c {shlex.quote(code)}")

    def run(self, command, status):
        command = command.replace(":5555", f":{self.ports[5555]}")
        port = next((self.ports[port] for name, port in SERVERS.items() if command.startswith(name)), None)
        if port is None:
            return self.shell(command, status)
        with ExitStack() as until_ctrl_c:
            (self.servers if command.startswith("moto_server") else until_ctrl_c).enter_context(
                running(
                    ["bash", "-c", f"exec {command} --port {port}"],
                    self.saved.with_name(f"{port}.log"),
                    signal.SIGINT,
                    env=self.environment,
                )
            )
            for each in (port, *[self.ports[3002]] * (command == "egodata ui")):
                wait_for(lambda each=each: answers(each), 300, command)
        return ""


def answers(port):
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/", timeout=60) as response:
        return response.status == 200


class InThisProcess(Terminal):
    """Installs and serves nothing, and imports Dagster and PyTorch once. The tests' own S3 server stands for moto."""

    def __init__(self, folder, request):
        super().__init__({}, folder)
        self.fixture = request.getfixturevalue

    def python(self, code):
        exec(code, {})
        return self.fixture("capfd").readouterr().out

    def run(self, command, status):
        if command.startswith(("uv ", "source ", "moto_server")):
            return ""
        if not command.startswith(("egodata ", "aws ", "export ")):
            self.environment = dict(os.environ)
            return self.shell(command, status)
        if "AWS_ENDPOINT_URL" in command:
            command = command.replace("http://127.0.0.1:5555", self.fixture("s3_environment")["AWS_ENDPOINT_URL"])
            self.fixture("monkeypatch").setattr(boto3, "DEFAULT_SESSION", None)
        program, *arguments = shlex.split(os.path.expandvars(command), comments=True)
        if command in SERVERS:
            build_parser().parse_args(arguments)
        elif program == "egodata":
            result = self.fixture("egodata")(*arguments, status=status)
            return result.out + result.err
        elif program == "export":
            for pair in arguments:
                self.fixture("monkeypatch").setenv(*pair.split("=", 1))
        else:
            aws(*arguments)
        return ""


def aws(service, action, *paths):
    bucket, _, prefix = paths[-1].removeprefix("s3://").partition("/")
    if action == "mb":
        boto3.client(service).create_bucket(Bucket=bucket)
    else:
        assert action == "cp"
        boto3.client(service).upload_file(paths[0], bucket, prefix + Path(paths[0]).name)


@pytest.fixture
def empty_folder(tmp_path_factory, monkeypatch):
    """It always has the same path, so that each new environment in it finds its modules compiled."""
    shutil.rmtree(folder := tmp_path_factory.getbasetemp() / "reader", ignore_errors=True)
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PWD", str(folder))
    monkeypatch.delenv("EGODATA_HOME")
    return folder


@pytest.mark.parametrize("guide", GUIDES)
def test_a_guide_prints_what_it_shows(guide, empty_folder, tmp_path, without_runs, monkeypatch, request):
    if guide != "curating":
        monkeypatch.setenv("EGODATA_FACE_MODEL", str(prerequisites.model(models.FACES)))

    follow(guide, InThisProcess(tmp_path, request))


@pytest.fixture(scope="module")
def uv():
    return Path(shutil.which("uv") or ROOT / ".tools/uv/bin/uv").resolve()


@pytest.fixture(scope="module", params=["wheel", "git"])
def package(request, uv, tmp_path_factory):
    """The working tree as a wheel, or its last commit as a git URL."""
    if request.param == "git":
        return f"git+{ROOT.as_uri()}@{subprocess.check_output(['git', 'rev-parse', 'HEAD'], cwd=ROOT).decode().strip()}"
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", folder, ROOT], check=True)
    return str(next(folder.glob("*.whl")))


@pytest.mark.slow
@pytest.mark.parametrize("guide", GUIDES)
def test_a_guide_runs_as_written_outside_the_checkout(guide, package, uv, empty_folder, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/uv").symlink_to(uv)
    python = Path(sys.executable).resolve()
    (tmp_path / "bin" / f"python3.{sys.version_info.minor}").symlink_to(python)  # or uv would download one
    elsewhere = [folder for folder in os.get_exec_path() if Path(folder) != Path(sys.executable).parent]
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")} | {
        "PATH": os.pathsep.join([str(tmp_path / "bin"), *elsewhere]),
        "PACKAGE": package,
        "PYTHONPYCACHEPREFIX": str(empty_folder.with_name("compiled")),
        "PYTHONDONTWRITEBYTECODE": "",
        "EGODATA_FACE_MODEL": str(prerequisites.model(models.FACES)),
    }

    with ExitStack() as servers:
        follow(guide, NewUser(environment, tmp_path, servers))


def test_practice_data_replaces_nothing(egodata, empty_folder):
    (empty_folder / "ben").write_text("mine")

    assert "ben exists already" in egodata("record", "practice", "robots", status=1).err

    assert {path.name: path.read_text() for path in empty_folder.iterdir()} == {"ben": "mine"}
