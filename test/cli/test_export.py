import numpy as np
import pytest


def test_the_exported_graph_agrees_with_torch(evcolor, tmp_path):
    pytest.importorskip("onnxscript")
    from onnx.reference import ReferenceEvaluator

    evcolor("export", "--width", 40, "--height", 30, "--out", tmp_path / "step.onnx")
    runtime, check = ReferenceEvaluator(str(tmp_path / "step.onnx")), np.load(tmp_path / "step.check.npz")
    outputs = runtime.run(None, {name: check[name] for name in runtime.input_names})
    assert runtime.output_names == ["rgb", "log_error", "next_flow", "next_hidden", "next_cell"]
    for name, output in zip(runtime.output_names, outputs, strict=True):
        assert output == pytest.approx(check[name], abs=2e-3)
