"""The models that tests and benchmarks run. `make models` fetches those that are not read in place."""

import hashlib
import os
import sys
from pathlib import Path

from egodata_assets.core.models.builtin import YUNET
from egodata_assets.core.models.registry import NoModelError, find_model

FOLDER = Path(__file__).parents[1] / ".tools/models"
SHARED = Path(os.environ.get("EGODATA_MODELS") or Path(__file__).parents[2] / "shared/models").expanduser().resolve()
FACES = SHARED / YUNET.source.weights if (SHARED / YUNET.source.weights).exists() else FOLDER / YUNET.source.weights
CENTERFACE, OBJECTS, SPEECH = FOLDER / "deface/deface/centerface.onnx", FOLDER / "detr", FOLDER / "whisper-tiny"
IMAGE_TEXT, CAPTIONS = FOLDER / "siglip", FOLDER / "smolvlm"


def fetch(for_slow_tests):
    """Download the models that are on the hub, and link them into `FOLDER`."""
    from huggingface_hub import snapshot_download

    assert (
        hashlib.sha256(CENTERFACE.read_bytes()).hexdigest()
        == "09189deaaf8646c5c51a68447e3c744ea1e211798155d4728c20507b9f5aefbc"
    )
    if not FACES.exists():
        FACES.unlink(missing_ok=True)
        FACES.symlink_to(find_model("faces").path)
    OBJECTS.unlink(missing_ok=True)
    OBJECTS.symlink_to(find_model("screens").path.parent)
    for link in (IMAGE_TEXT, *[CAPTIONS] * for_slow_tests):
        link.unlink(missing_ok=True)
        link.symlink_to(find_model(link.name).path.parent)
    revision, files = "169d4a4341b33bc18d8881c4b69c2e104e1cc0af", ["*.json", "model.safetensors"]
    SPEECH.unlink(missing_ok=True)
    SPEECH.symlink_to(snapshot_download("openai/whisper-tiny", revision=revision, allow_patterns=files))


if __name__ == "__main__":
    try:
        fetch("--all" in sys.argv)
    except (NoModelError, OSError) as error:
        sys.exit(str(error))
