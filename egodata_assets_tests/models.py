"""The models that tests and benchmarks run. `make models` fetches them."""

import hashlib
from pathlib import Path

FOLDER = Path(__file__).parents[1] / ".tools/models"
FACES, OBJECTS, SPEECH = FOLDER / "deface/deface/centerface.onnx", FOLDER / "detr", FOLDER / "whisper-tiny"

if __name__ == "__main__":
    from huggingface_hub import snapshot_download

    from egodata_assets.core.detectors.models import find_model

    assert (
        hashlib.sha256(FACES.read_bytes()).hexdigest()
        == "09189deaaf8646c5c51a68447e3c744ea1e211798155d4728c20507b9f5aefbc"
    )
    OBJECTS.unlink(missing_ok=True)
    OBJECTS.symlink_to(find_model("screens").path.parent)
    revision, files = "169d4a4341b33bc18d8881c4b69c2e104e1cc0af", ["*.json", "model.safetensors"]
    SPEECH.unlink(missing_ok=True)
    SPEECH.symlink_to(snapshot_download("openai/whisper-tiny", revision=revision, allow_patterns=files))
