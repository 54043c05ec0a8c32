"""Models to import: ONNX's own node tests, and small ones from text."""

import warnings

import numpy as np
import onnx
import pytest

import opwright as ow

onnxruntime = pytest.importorskip("onnxruntime")


def model(text, opset=21, functions=""):
    """A model from a graph in ONNX's text syntax."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(f"{header} graph {text} {functions}")


def session(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = (
        onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    )
    data = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    runner = onnxruntime.InferenceSession(data, options)
    names = [each.name for each in runner.get_inputs()]
    return lambda *inputs: runner.run(None, dict(zip(names, inputs, strict=True)))


def assert_same(results, expected, tolerance=1e-5):
    results = results if isinstance(results, tuple) else (results,)
    for got, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(
            got.numpy(), wanted, tolerance, tolerance, strict=True
        )


def collect():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        return collect_testcases(None)


def _array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def with_named_sizes(model):
    """The model with a name for each size of its float inputs that is not 0 or 1."""
    named = onnx.ModelProto()
    named.CopyFrom(model)
    for each in named.graph.input:
        if each.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            for dim in each.type.tensor_type.shape.dim:
                if dim.dim_value > 1:
                    dim.dim_param = f"n{dim.dim_value}"
    return named


def outcome(case, model=None, prepare=lambda program: program):
    """`passed`, `refused` or `wrong`, and why. Any other error is a fault, and raised."""
    try:
        program = prepare(ow.from_onnx(model or case.model))
        runs = [program(*map(_array, inputs)) for inputs, _ in case.data_sets]
    except ow.OpError as error:
        return "refused", str(error)
    for results, (_, expected) in zip(runs, case.data_sets, strict=True):
        results = results if isinstance(results, tuple) else (results,)
        for result, wanted in zip(results, map(_array, expected), strict=True):
            got = result.numpy()
            if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
                return (
                    "wrong",
                    f"{got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}",
                )
            if not _close(got, wanted, case):
                return "wrong", f"{got.ravel()[:8]}, not {wanted.ravel()[:8]}"
    return "passed", ""


def _close(got, wanted, case):
    if got.dtype.kind in "biu":
        return np.array_equal(got, wanted)
    # As in ONNX's own runner, bfloat16 may be off by two of its steps.
    rtol = max(case.rtol, 2**-6) if got.dtype.name == "bfloat16" else case.rtol
    got, wanted = got.astype("float64"), wanted.astype("float64")
    return np.allclose(got, wanted, rtol, case.atol, equal_nan=True)
