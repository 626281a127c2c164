"""Chooses the device on which models run: a GPU where their library has one, and else the CPU."""

from pathlib import Path
from typing import Any

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def torch_device() -> str:
    """Return the name of the best device that PyTorch has on this machine."""
    import torch

    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def onnx_has_gpu() -> bool:
    """Return whether ONNX Runtime was built for CUDA, as the package `onnxruntime-gpu` is."""
    import onnxruntime

    return _CUDA in onnxruntime.get_available_providers()


def onnx_session(model: Path | bytes, threads: int = 1) -> Any:
    """Load an ONNX model. ONNX Runtime itself goes on with the CPU if it cannot open the GPU."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads  # by default it counts the host's cores, and not the container's
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # By default CUDA rounds to fewer bits than the CPU does, and times every algorithm for each new size of picture.
    gpu = [(_CUDA, {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"})] if onnx_has_gpu() else []
    return onnxruntime.InferenceSession(model, options, [*gpu, _CPU])
