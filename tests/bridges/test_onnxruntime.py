import pickle

import numpy as np
import pytest
from libraries import build

import opwright as ow

pytest.importorskip("onnxruntime")

OPAQUE = """
- op: median_rows
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {shape: "x[n, d] -> out[n, d]", dtype: x}
  kernel:
    expr: x - xp.median(x, -1, keepdims=True)
"""
rng = np.random.default_rng(0)


def normal(*shape, **options):
    return ow.tensor(rng.normal(size=shape), "float32", **options)


def bridged(function, **options):
    return ow.jit(function, target="onnxruntime", threads=1, **options)


def same(got, wanted):
    np.testing.assert_allclose(got.numpy(), wanted.numpy(), 1e-4, 1e-5, strict=True)


def test_an_opaque_op_lies_between_two_subgraphs(tmp_path):
    library = build(tmp_path, OPAQUE)
    first, bias, second = normal(40, 50), normal(50), normal(50, 3)

    def model(x):
        return ow.softmax(library.median_rows(ow.relu(x @ first + bias)) @ second)

    compiled = bridged(model)
    for rows in 4, 7, 1:
        x = normal(rows, 40)
        same(compiled(x), model(x))
        lines = compiled.explain().splitlines()
        assert lines[0] == "onnxruntime: 2 subgraphs, and 1 op left to Opwright", lines
        assert lines[1].startswith(f"subgraph 1: (float32[{rows}, 40]) -> ")
        assert lines[2].strip() == "matmul, add, relu"
        assert "median_rows at " in lines[3] and "no mapping to ONNX" in lines[3]
        assert lines[5].strip() == "matmul, softmax"
        assert lines[6].startswith("2 builds so far")  # they serve every size


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: ow.pool2d(x, [2, 2], adaptive=True, pooling_type="avg") + y.sum(),
        lambda x, y: ow.layer_norm(x + y, None, None, begin_norm_axis=2),
        lambda x, y: ow.cumprod(ow.flip(x, [-1])[..., ::2], -1) * y.mean(),
        lambda x, y: ow.argsort(x * y, -1)[1].sum(2),
        lambda x, y: ow.where(x > y, x, y).max(-1),
    ],
)
def test_a_subgraph_serves_another_shape_only_if_it_is_right_for_it(function):
    compiled = bridged(function)
    for x, y in [((2, 3, 4, 4), 4), ((1, 3, 6, 8), 1), ((2, 1, 2, 1), 1)]:
        arguments = normal(*x), normal(y)
        same(compiled(*arguments), function(*arguments))


def test_a_float64_factor_near_one_is_applied():
    compiled = bridged(lambda x: abs(abs(x) * (1 + 2**-30)) - 1)
    assert compiled(np.ones(2)).tolist() == [2**-30] * 2


def test_a_missing_provider_is_an_error():
    with pytest.raises(ow.DeviceError, match="no provider 'Absent'.*CPUExecution"):
        bridged(ow.tanh, provider="Absent")


def test_provider_options_are_a_dict():
    with pytest.raises(ow.ArgumentError, match="provider_options must be a dict"):
        bridged(ow.relu, provider_options=3)


def test_options_survive_pickling():
    compiled = pickle.loads(pickle.dumps(bridged(ow.tanh, cache_size=3)))
    assert "at most 3" in compiled.explain(ow.TensorMeta((2,)))


@pytest.mark.parametrize(
    ("dtype", "reason"), [("complex64", "complex numbers"), ("bfloat16", "no bfloat16")]
)
def test_a_dtype_that_it_lacks_falls_back(dtype, reason):
    x, compiled = ow.tensor([1, 2], dtype), bridged(ow.exp)
    assert compiled(x).tolist() == ow.exp(x).tolist()
    assert reason in compiled.explain()


def test_an_index_out_of_range_is_refused_as_eagerly():
    compiled = bridged(lambda x, at: ow.index_select(x * 2, at))
    assert compiled(ow.tensor([1, 2]), ow.tensor([-1])).tolist() == [4]
    with pytest.raises(ow.IndexingError):
        compiled(ow.tensor([1, 2]), ow.tensor([2]))


def test_any_layout_and_no_elements():
    compiled, x = bridged(lambda x: ow.tanh(x).sum(0)), normal(6, 4)
    for view in x, x.T, x[::-2, 1:], x[0, :1].expand([3, 5]), x[:0], x[0]:
        same(compiled(view), ow.tanh(view).sum(0))


def test_each_result_has_memory_of_its_own():
    compiled = bridged(lambda x: (ow.assign(x), ow.full([2000], 1.0) * 2, x * 1))
    x = normal(3)
    before = x.tolist()
    for result in compiled(x):
        result.add_(1)
    assert x.tolist() == before
    assert [each.tolist() for each in compiled(x)] == [before, [2] * 2000, before]


def test_training_follows_the_weights():
    w, x = normal(40, 30, requires_grad=True), normal(5, 40)

    def loss(x):
        return ow.gelu(x @ w).mean()

    compiled = bridged(loss)
    for _ in range(3):
        same(ow.gradients(compiled(x), [w])[0], ow.gradients(loss(x), [w])[0])
        with ow.no_grad():
            same(compiled(x), loss(x))
            w *= 0.5


def test_a_write_to_an_argument_is_made():
    x = ow.tensor([1.0, 2.0])
    assert bridged(lambda x: x.add_(1) * 2)(x).tolist() == [4, 6]
    assert x.tolist() == [2, 3]


def test_a_program_in_primitives_is_bridged_whole():
    w = normal(3, 2)
    program = ow.capture(lambda x: ow.softmax(x @ w), ow.TensorMeta(("n", 3)))
    compiled, x = bridged(program.decompose()), normal(4, 3)
    same(compiled(x), program(x))
    assert "1 subgraph, and 0 ops left" in compiled.explain()


def test_a_factor_stays_on_its_side_of_a_product():
    def scaled(x):
        return (x * 1e-30) @ x

    x = ow.full([2, 2], 1e30)
    assert bridged(scaled)(x).tolist() == scaled(x).tolist()
