"""Runs a few steps of `lerobot-train`. That shows that training starts, not how well it would go."""

import math
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from importlib.util import find_spec

from egodata_assets.capture.streams.take import STATE
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.timeline import Layout
from egodata_assets.release.proofs.loader_checks import ADVICE, ValidationContext
from egodata_assets.release.training import NEEDS_EXTRA, input_features, layout_obstacle

STEPS = 3
_SMALL_ACT = {
    "type": "act",
    "device": "cpu",
    "push_to_hub": "false",
    "pretrained_backbone_weights": "null",
    "dim_model": 32,
    "dim_feedforward": 32,
    "n_heads": 2,
    "n_encoder_layers": 1,
    "n_vae_encoder_layers": 1,
    "chunk_size": 4,
    "n_action_steps": 4,
}
_RUN = {
    "steps": STEPS,
    "batch_size": 2,
    "num_workers": 0,
    "log_freq": 1,
    "save_checkpoint": "false",
    "trackio.enable": "false",
}

GATES = Gates[ValidationContext](Family.LOADER)


def refuse_if_it_cannot_run(layout: Layout) -> None:
    """Raise if ACT cannot be trained on this layout, or if LeRobot's trainer is not installed."""
    # Refuse here, since a failed run would reject a good release for a limit of LeRobot.
    if obstacle := layout_obstacle(layout):
        raise EgodataError(f"Leave out --train-smoke, which cannot run. {obstacle}")
    if not find_spec("accelerate"):
        raise EgodataError(f"--train-smoke cannot run. {NEEDS_EXTRA}")


def run_proof(context: ValidationContext) -> list[Check]:
    """Return the check of a short training run."""
    return GATES.judge(context)


@GATES.gate(Disposition.REJECT, ADVICE)
def train_smoke(context: ValidationContext) -> Iterator[Finding]:
    """With `--train-smoke`, `lerobot-train` takes a small ACT through 3 steps on train, with a finite loss."""
    layout = context.contents.plan.layout
    camera = next(iter(layout.cameras))
    policy = _SMALL_ACT | {"input_features": input_features(layout, [camera])}
    with tempfile.TemporaryDirectory(dir=context.output.parent) as scratch:
        options = _RUN | {f"policy.{name}": value for name, value in policy.items()}
        options |= {
            "dataset.repo_id": "local/proof",
            "dataset.root": context.folder / "lerobot/train",
            "output_dir": f"{scratch}/run",
        }
        command = [
            sys.executable,
            "-m",
            "lerobot.scripts.lerobot_train",
            *(f"--{n}={value}" for n, value in options.items()),
        ]
        done = subprocess.run(command, cwd=scratch, capture_output=True, errors="replace", check=False)
    errors = re.findall(r"(?m)^[\w.]*(?:Error|Exception)\b.*", done.stderr)  # the last line is only its progress bar
    last = errors[-1][:300] if errors else f"exit status {done.returncode}"
    if done.returncode < 0 or re.match("ImportError|ModuleNotFoundError|MemoryError|OSError", last):
        raise EgodataError(f"lerobot-train failed because of this machine, not the data ({last})")
    losses = [float(loss) for loss in re.findall(r" loss:(\S+)", done.stderr + done.stdout)]
    passed = not done.returncode and len(losses) == STEPS and all(map(math.isfinite, losses))
    passed_message = f"ACT ran {STEPS} steps, which shows neither that the data suits it nor how good a policy would be"
    message = (
        passed_message
        if passed
        else f"lerobot-train failed: {last if done.returncode else f'its losses were {losses}'}"
    )
    population = f"{STEPS} batches of 2, from {camera} and {STATE}; lerobot {version('lerobot')}"
    yield Finding(
        passed, f"lerobot/train: {message}.", list(map(str, losses)), stream="lerobot/train", population=population
    )
