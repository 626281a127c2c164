"""The pretrained models that egodata itself uses, each pinned."""

from egodata_assets.core.models.spec import HubFiles, ModelSpec, PackageFiles, WebFile
from egodata_assets.core.records.privacy import SPEECH

FACE_MODEL, OBJECT_MODEL, SPEECH_MODEL = "EGODATA_FACE_MODEL", "EGODATA_OBJECT_MODEL", "EGODATA_SPEECH_MODEL"
NARRATION = "narration"

YUNET = ModelSpec(
    "yunet",
    "OpenCV",
    "MIT",
    HubFiles(
        "opencv/face_detection_yunet",
        "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
        "face_detection_yunet_2023mar.onnx",
        "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
        variable=FACE_MODEL,
    ),
    kinds=("faces",),
)
DETR = ModelSpec(
    "detr",
    "Meta",
    "Apache-2.0",
    HubFiles(
        "facebook/detr-resnet-50",
        "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
        "model.safetensors",
        "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
        ("config.json",),
        OBJECT_MODEL,
    ),
    kinds=("screens", "people"),
    extra="privacy",
    module="transformers",
)
RAPIDOCR = ModelSpec(
    "rapidocr",
    "RapidAI",
    "Apache-2.0",
    PackageFiles("rapidocr", "models/*.onnx", "179909d5d99f92cbc498b9798503e69c33515f8a4049b97de755de957208ebba"),
    kinds=("text",),
    extra="privacy",
)
SILERO = ModelSpec(
    "silero",
    "Silero",
    "MIT",
    PackageFiles(
        "silero_vad", "data/silero_vad.onnx", "f6f4407b41e05e277e7f5cfd9b9ae957b1dfe763c6076a934734c0b448e09b31"
    ),
    kinds=(SPEECH,),
    extra="privacy",
)
WHISPER = ModelSpec(
    "whisper",
    "OpenAI",
    "Apache-2.0",
    HubFiles(
        "openai/whisper-small",
        "973afd24965f72e36ca33b3055d56a652f456b4d",
        "model.safetensors",
        "1d7734884874f1a1513ed9aa760a4f8e97aaa02fd6d93a3a85d27b2ae9ca596b",
        tuple(
            f"{name}.json"
            for name in ("config", "generation_config", "preprocessor_config", "tokenizer", "tokenizer_config")
        ),
        SPEECH_MODEL,
    ),
    kinds=(NARRATION,),
    extra="privacy",
    module="transformers",
)
_MEDIAPIPE = "https://storage.googleapis.com/mediapipe-assets"
PALMS = ModelSpec(
    "palms",
    "Google",
    "Apache-2.0",
    WebFile(
        f"{_MEDIAPIPE}/palm_detection_full.tflite",
        "1b14e9422c6ad006cde6581a46c8b90dd573c07ab7f3934b5589e7cea3f89a54",
        2_339_846,
    ),
)
HAND_LANDMARKS = ModelSpec(
    "hand_landmarks",
    "Google",
    "Apache-2.0",
    WebFile(
        f"{_MEDIAPIPE}/hand_landmark_full.tflite",
        "11c272b891e1a99ab034208e23937a8008388cf11ed2a9d776ed3d01d0ba00e3",
        5_478_917,
    ),
)
SIGLIP = ModelSpec(
    "siglip",
    "Google",
    "Apache-2.0",
    HubFiles(
        "google/siglip-base-patch16-224",
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        "model.safetensors",
        "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
        ("config.json", "tokenizer.json"),
        "EGODATA_IMAGE_TEXT_MODEL",
    ),
    extra="language",
    module="transformers",
)
SMOLVLM = ModelSpec(
    "smolvlm",
    "Hugging Face",
    "Apache-2.0",
    HubFiles(
        "HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
        "9cda5c165b28c68a52e9bb542d2b89f0f6963709",
        "model.safetensors",
        "dcc8f4c00d30d70bb3028a1bfc373e1b1972e25919f8788183cae4ae72431ce2",
        tuple(
            f"{name}.json"
            for name in (
                "chat_template",
                "config",
                "generation_config",
                "preprocessor_config",
                "processor_config",
                "tokenizer",
                "tokenizer_config",
            )
        ),
    ),
    extra="language",
    module="transformers",
)
BUILT_IN = (YUNET, DETR, RAPIDOCR, SILERO, WHISPER, PALMS, HAND_LANDMARKS, SIGLIP, SMOLVLM)
