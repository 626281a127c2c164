import numpy as np
import onnx
import onnxruntime

from egodata_assets.core.models.devices import onnx_session


def negating_model():
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Neg", ["x"], ["y"])], "negate", [x], [y])
    return onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 13)])


def test_a_model_runs_on_this_machines_device():
    assert onnx_session(negating_model().SerializeToString()).run(None, {"x": np.float32([2])})[0] == -2


def test_cuda_is_asked_for_first_where_onnx_runtime_has_it(monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda model, options, providers: providers)

    (gpu, _), cpu = onnx_session(b"")

    assert (gpu, cpu) == ("CUDAExecutionProvider", "CPUExecutionProvider")
