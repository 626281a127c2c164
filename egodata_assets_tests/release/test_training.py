"""The printed `lerobot-train` command, in LeRobot's own parser and in its real trainer."""

import json
import math
import os
import re
import shlex
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from egodata_assets.core.lake import open_store
from egodata_assets.release import folder, training, versions
from egodata_assets.release.training import training_on
from egodata_assets_tests import factories as make
from egodata_assets_tests.release.planted import CHASE, CUTSCENE, SCREEN, STATE

SHORT = " --steps=2 --batch_size=2 --num_workers=0 --log_freq=1"
SMALL = " --policy.dim_model=32 --policy.dim_feedforward=32 --save_checkpoint=false"


def parsed(command):
    import draccus
    import lerobot.policies.act.configuration_act  # noqa: F401  (it registers the policy)
    from lerobot.configs.train import TrainPipelineConfig

    config = draccus.parse(TrainPipelineConfig, args=shlex.split(command.rpartition(" && ")[2])[1:])
    config.validate()
    return config


def trained(command, cwd, home):
    """Run a command in a shell. Returns its losses, and what it asked of a stand-in for the Hub and the web."""
    asked = []

    class Recorder(BaseHTTPRequestHandler):
        def parse_request(self):
            asked.append(self.raw_requestline)
            return False

    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        environment = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "HOME": str(home), "OMP_NUM_THREADS": "1"}
        environment |= dict.fromkeys(("HF_ENDPOINT", "https_proxy", "http_proxy"), url)
        done = subprocess.run(command, shell=True, cwd=cwd, env=environment, capture_output=True, text=True)
        server.shutdown()
    assert done.returncode == 0, done.stderr[-3000:]
    return [float(loss) for loss in re.findall(r" loss:(\S+)", done.stderr + done.stdout)], asked


def test_the_printed_command_trains_from_an_awkward_path_and_calls_nobody(every_format, tmp_path):
    platform, release = every_format
    copy = make.writable_copy(platform.folder(release), tmp_path / "Ann's own: lake #2 é")
    losses, asked = trained(training_on(release.result, str(copy)).command + SHORT + SMALL, tmp_path, tmp_path)
    assert len(losses) == 2 and all(map(math.isfinite, losses))
    assert asked == []


@pytest.mark.slow
def test_the_cards_command_saves_a_whole_policy_outside_the_release(every_format, tmp_path):
    platform, release = every_format
    copy = make.writable_copy(platform.folder(release), tmp_path / "copy")
    (command,) = re.findall(r"(?s)```sh\n(lerobot-train.*?)\n```", (copy / "README.md").read_text())
    losses, asked = trained(command + SHORT, copy, tmp_path)
    assert (len(losses), asked) == (2, [])
    assert any(tmp_path.glob("outputs/train/*/*_game/checkpoints/last/pretrained_model/model.safetensors"))
    assert folder.verify(open_store(str(copy))).problems == []


def test_the_policy_gets_every_camera_and_no_depth_and_masks_are_counted(every_format):
    found = training_on(every_format[1].result, "/lake")
    config = parsed(found.command)
    assert list(config.policy.input_features) == [SCREEN, CHASE, STATE]
    assert (config.policy.push_to_hub, config.trackio.enable) == (False, False)
    assert f"`valid.action` is false on {len(CUTSCENE)} steps" in found.notes[-1]


def test_from_a_bucket_it_first_copies_the_folder_that_it_trains_on(every_format):
    command = training_on(every_format[1].result, "s3://our lake/export/game/1").command
    *copy, target = shlex.split(command.partition(" && ")[0])
    assert copy == ["aws", "s3", "sync", "s3://our lake/export/game/1/lerobot/train"]
    assert parsed(command).dataset.root == target


def test_episodes_without_a_state_and_a_camera_that_some_lack_are_left_out(platform, tmp_path):
    export = {
        "features": {STATE: {"stream": "telemetry", "fields": ["x", "y"]}},
        "cameras": {"screen": "main", "chase": "chase"},
    }
    platform.program("game", export=export | {"optional": [STATE, CHASE]})
    for number, (has_state, has_chase) in enumerate([(True, True), (False, True), (True, False)]):
        keys = {"views": {"chase": "chase.mp4"}} if has_chase else {}
        keys |= {"telemetry": "body.jsonl"} if has_state else {}
        session = make.game_session(tmp_path / f"s{number}", 6, first_tick=(first := 9000 * number), **keys)
        if has_chase:
            make.video(session / "chase.mp4", 6, first=first + 3000)
        if has_state:
            make.write_rows(session / "body.jsonl", [{"tick": first + n, "x": n, "y": -n} for n in range(6)])
        platform.ingest(session, contributor="Ann")
    contents = platform.export("game").result
    found = training_on(contents, "/lake")
    assert found.command, (found.why_not, contents.plan.excluded, contents.masked)
    config = parsed(found.command)
    assert [contents.plan.episodes[n].capture[:2] for n in config.dataset.exclude_episodes] == ["s1"]
    assert list(config.policy.input_features) == [SCREEN, STATE]


def test_no_command_is_given_where_none_can_work(every_format, monkeypatch):
    platform, release = every_format
    contents, layout = release.result, release.result.plan.layout

    def why_not(path="/lake", **changes):
        plan = contents.plan.model_copy(update={"layout": layout.model_copy(update=changes)})
        found = training_on(contents.model_copy(update={"plan": plan}), path)
        assert found.command is None
        return found.why_not

    assert "no `action`" in why_not(features={STATE: layout.features[STATE]})
    assert "without `observation.state`" in why_not(features={"action": layout.features["action"]})
    assert "no camera" in why_not(cameras={})
    assert "a path with `[`" in why_not("/lakes [old]/1")
    report = versions.load(platform.lake, versions.ReleaseName("game", "1")).report()
    assert json.loads(json.dumps(report))["training"]["why_not"] == "This version is unproven."
    monkeypatch.setattr(training, "find_spec", lambda _: None)
    assert "extra `train`" in why_not()
