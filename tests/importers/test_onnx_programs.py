"""An imported model is a program like any other."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from importers.onnx_cases import assert_same, model, session

import opwright as ow

rng = np.random.default_rng(0)

NET = """(double[batch, 3] x) => (double[batch, 2] y)
    <double[2, 3] w = {0.5, -1, 2, 1, 0.25, -0.5}, double[2] b = {0.125, -0.25}> {
    h = Gemm<transB = 1>(x, w, b) t = Tanh(h) y = LogSoftmax(t) }"""
SUM = "(float[2, 3] x, int64[1] axes) => (float[] y) { y = ReduceSum<keepdims = 0>(x, axes) }"


def test_transforms_and_files(tmp_path):
    onnx.save(model(NET), tmp_path / "net.onnx")
    program, expected = ow.load(tmp_path / "net.onnx"), session(model(NET))
    program.verify()
    program.save(tmp_path / "net.owp")
    xs = rng.normal(size=(4, 5, 3))
    wanted = [expected(x)[0] for x in xs]
    for form in (
        program,
        ow.jit(program),
        program.decompose(),
        ow.load(tmp_path / "net.owp"),
    ):
        assert_same(form(xs[0]), wanted[:1], 1e-12)
    assert_same(ow.vmap(program)(xs), [np.stack(wanted)], 1e-12)
    step = rng.normal(size=(5, 3)) * 1e-6
    change = (expected(xs[0] + step)[0] - expected(xs[0] - step)[0]).sum() / 2
    gradient = ow.grad(lambda x: program(x).sum())(xs[0])
    assert (gradient.numpy() * step).sum() == pytest.approx(change, rel=1e-6)


def test_an_initializer_as_an_argument():
    program = ow.from_onnx(model(NET), {"b": ow.TensorMeta((2,), "float64")})
    x = rng.normal(size=(5, 3))
    assert_same(program(x, np.array([0.125, -0.25])), session(model(NET))(x), 1e-12)
    assert ow.grad(lambda b: program(x, b)[0, 0])(np.zeros(2)).numpy().all()


def test_inputs_that_decide_the_rank_wait_for_the_call():
    program, x = ow.from_onnx(model(SUM)), np.float32([[1, 2, 3], [4, 5, 6]])
    assert isinstance(program, ow.Program)
    assert program(x, [0]).tolist() == [5, 7, 9]
    assert program(x, [1]).tolist() == [6, 15]
    assert ow.jit(lambda x: program(x, np.array([1])))(x).tolist() == [6, 15]
    assert ow.vmap(lambda x: program(x, [1]))(x[None]).tolist() == [[6, 15]]
    assert ow.grad(lambda x: program(x, [1])[0])(x).tolist() == [[1] * 3, [0] * 3]
    with pytest.raises(ow.TraceError, match="input 'axes' decides"):
        ow.jit(program)(x, np.array([1]))
    with pytest.raises(ow.ProgramError, match="value of 'axes'"):
        program.decompose()
    with pytest.raises(ow.ShapeError, match="input 'x' must be"):
        program(x.T, [1])
    fixed = ow.from_onnx(model(SUM), {"axes": [1]})
    assert ow.jit(fixed.decompose())(x).tolist() == [6, 15]


def test_an_input_of_any_rank():
    proto = model("(float[] x) => (float[] y) { y = Transpose(x) }")
    for shape in (2,), (2, 3, 4):
        assert ow.from_onnx(proto)(ow.zeros(shape)).shape == shape[::-1]
    assert (
        ow.from_onnx(proto, {"x": ow.TensorMeta(("a", 2))}).outputs[0].meta.shape[0]
        == 2
    )


def test_an_unused_input_of_any_rank_is_still_an_argument():
    proto = model("(float[] unused, float[1] x) => (float[1] y) { y = Neg(x) }")
    assert ow.from_onnx(proto)(ow.zeros([2, 2]), ow.ones([1])).tolist() == [-1]


def test_sizes_with_no_name_or_an_odd_one_are_independent():
    proto = model("(float[?, a, b] x, float[?] y) => (float[] z) { z = Neg(x) }")
    for dim, name in zip(
        proto.graph.input[0].type.tensor_type.shape.dim[1:], ["a b", "a+b"], strict=True
    ):
        dim.dim_param = name
    assert ow.from_onnx(proto)(ow.zeros([1, 2, 3]), ow.zeros([4])).shape == (1, 2, 3)


def test_results_do_not_share_the_weights():
    text = "() => (float[2] y) <float[2] w = {1, 2}> { y = Identity(w) }"
    proto = model(text)
    for program in ow.from_onnx(proto), ow.from_onnx(proto.SerializeToString()):
        program().add_(1)
        assert program().tolist() == [1, 2]


def test_an_error_at_a_call_names_the_node():
    text = "(float[3] x, int64[n] i) => (float[n] y) { [pick] y = Gather(x, i) }"
    with pytest.raises(ow.IndexingError, match="Gather 'pick'"):
        ow.from_onnx(model(text))(ow.zeros([3]), np.array([3]))


def test_onnx_loads_on_first_use():
    code = """import sys, opwright as ow
ow.load, ow.from_onnx
assert not [name for name in sys.modules if "onnx" in name]
assert "Conv" not in dir(ow)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_graph_without_a_name():
    nameless = model(NET)
    nameless.graph.name = ""
    assert ow.from_onnx(nameless).name == "model"
