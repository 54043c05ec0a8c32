import math
import tracemalloc

import numpy as np
import pytest
from libraries import build

import opwright as ow
from opwright.codegen.analyse.targets import ONNX_OPERATORS
from opwright.runtime.bridges.onnx import exporting, operators
from opwright.runtime.verify import Status, verify
from opwright.runtime.verify.checks import CHECKS

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

nan, inf, Meta = math.nan, math.inf, ow.TensorMeta
INTEGERS = "int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.normal(size=shape).astype("float32")


def runner(model):
    """Runs a model or a file with ONNX Runtime as it comes."""
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model if isinstance(model, str) else model.SerializeToString()
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def exported(function, *arrays):
    return runner(ow.to_onnx(ow.capture(function, *arrays)))(*arrays)


def eager(function, *arrays):
    results = function(*map(ow.tensor, arrays))
    return [each.numpy() for each in (results if type(results) is tuple else [results])]


def close(got, wanted, **tolerances):
    tolerances = tolerances or {"rtol": 1e-4, "atol": 1e-5}
    for mine, theirs in zip(got, wanted, strict=True):
        np.testing.assert_allclose(mine, theirs, **tolerances, strict=True)


def identical(function, *arrays):
    pairs = zip(exported(function, *arrays), eager(function, *arrays), strict=True)
    for mine, theirs in pairs:
        np.testing.assert_array_equal(mine, theirs, strict=True)
        numbers = theirs == theirs
        assert np.array_equal(np.signbit(mine[numbers]), np.signbit(theirs[numbers]))


def test_floor_divide_rounds_down():
    assert exported(ow.floor_divide, np.array([-5]), np.array([3]))[0].tolist() == [-2]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_exact_at_their_limits(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [low, low + 1, -5, -1, 0, 1, 2, 3, 7, 8, 39, 64, high // 2 + 1, high]
    column = np.array([n for n in values if n >= low], dtype)

    def function(x, y):
        table = x * y + x
        return (
            *(x // y, x % y, x**y, x**5, x // 3, x << y, x >> y, -x, abs(x), ~x),
            *(ow.maximum(x, y), ow.minimum(x, y), ow.sign(x), ow.where(x < y, x, y)),
            *(table.sum(0), table.sum(), ow.prod(table + 1, 1), ow.cumsum(table, 0)),
            *(table.max(1), table.min(1), ow.argmax(table, 1), ow.sort_order(table, 1)),
            *(table @ table, ow.cumprod(table, 1), *ow.cummax(table, 1)),
        )

    identical(function, column[:, None], column)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_special_floats_and_the_sign_of_zero(dtype):
    column = np.array([-inf, -7.5, -2, -0.0, 0.0, 0.5, 3, inf, nan], dtype)

    def function(x, y):
        magnitudes = ow.where(y == y, y, 1)
        return (
            *(x // y, x % y, ow.copysign(x, magnitudes), ow.trunc(x / 4), ow.round(x)),
            *(ow.where(x < y, x, y), ow.where(x < 1, x, 2), ow.where(x < 1, -0.0, x)),
            *(ow.argmax(x - y, 1), ow.argmin(x * y, 0), (x + y + 1).max(0)),
            *(ow.sort_order(x * y, 1), ow.sort_order(x * y, 1, descending=True)),
            *(x + 0, x - 0, 0 - x, x * 1, ow.cast(x, "bool")),
        )

    identical(function, column[:, None], column)


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 1e-5), ("float64", 2e-13)])
def test_functions_that_onnx_lacks_keep_their_digits(dtype, rtol):
    small = np.geomspace(1e-30, 1, 200)
    x = np.concatenate([np.linspace(-9, 9, 2000), small, -small]).astype(dtype)

    def function(x):
        turned = ow.atan2(x, ow.flip(x, [0]))
        return (
            ow.erf(x),
            ow.erfc(x),
            ow.expm1(x),
            ow.log1p(x),
            ow.sigmoid(9 * x),
            turned,
        )

    close(exported(function, x), eager(function, x), rtol=rtol)


def test_gelu_keeps_its_tail():
    x = np.linspace(-12, 4, 4000, dtype="float32")
    close(exported(ow.gelu, x), eager(ow.gelu, x), rtol=5e-4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("length", [1, 3, 17, 70])
def test_nan_and_infinities_count_wherever_they_lie(dtype, length):
    def function(x):
        return (
            *(ow.softmax(x), ow.log_softmax(x), ow.log_softmax(x, 1), x.max(-1)),
            *(ow.layer_norm(x, None, None, begin_norm_axis=2), x.min(1), x.mean(-1)),
            *(ow.relu(x), ow.leaky_relu(x), ow.gelu(x), ow.clip(x, -1, 1), ow.tanh(x)),
            *(ow.maximum(x, x[0]), ow.minimum(x[0, 0], x), ow.argmax(x), ow.sign(x)),
        )

    special = np.array([nan, inf, -inf])[:, None, None]
    x = np.where(np.eye(length), special, normal(length)).astype(dtype)
    close(exported(function, x), eager(function, x))


def test_pooling_keeps_nan_and_infinities():
    x = np.array([1, nan, nan, 2, -inf, -inf, inf, 3, -4, -5], "float32")
    images = np.tile(x, (1, 16, 2, 1))
    identical(lambda x: ow.pool2d(x, [2, 2], [2, 2]), images)


@pytest.mark.parametrize("kind", ["max", "avg"])
def test_zeros_that_were_padded_are_pooled(kind):
    def function(x):
        padded = ow.pad(x, [0, 0, 0, 0, 1, 1, 1, 1])
        return ow.pool2d(padded, [3, 3], paddings=[1, 1], pooling_type=kind)

    x = -np.abs(normal(1, 2, 4, 4))
    close(exported(function, x), eager(function, x))


@pytest.mark.parametrize("shape", [(4, 4), (4, 4, 4)])
def test_a_transposed_matrix_times_a_vector(shape):
    def function(x, y, z, v):
        turned = ow.transpose(z, [*range(z.ndim - 2), -1, -2])
        return ow.matmul(x, v, True), ow.matmul(v, y, False, True), turned @ v, v @ v

    arrays = normal(*shape), normal(*shape), normal(*shape), normal(4)
    close(exported(function, *arrays), eager(function, *arrays))


def test_repeated_indices():
    def function(x, at, value):
        return ow.index_set(x, [at], value), ow.index_set(x, [at], value, True)

    at = rng.integers(-3, 3, 20000)
    identical(function, np.zeros((3, 2), "int64"), at, rng.integers(9, size=(20000, 2)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, at: x[at],
        lambda x, at: x[at * 0, at],  # as a flat position it would be in range
        lambda x, at: ow.index_set(x, [at * 0, at], x[0, 0]),
        lambda x, at: ow.embedding(1 - at, x),
        lambda x, at: ow.one_hot(at, 3),
        lambda x, at: ow.arange(0.0, 3, 3 - at),
    ],
)
def test_values_that_are_refused_eagerly_fail_the_run(function):
    x = normal(3, 3)
    run = runner(ow.to_onnx(ow.capture(function, x, Meta((1,), "int64"))))
    close(run(x, np.array([1])), eager(function, x, np.array([1])))
    with pytest.raises(ow.OpError):
        eager(function, x, np.array([3]))
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run(x, np.array([3]))


def test_named_sizes_stay():
    def function(x):
        rows = ow.concat([x, x[::-2]]).reshape([-1, 2]) * x.shape[0] ** -0.5
        return rows, ow.unique(ow.cast(x, "int32"))[0] + x.shape[0] // 2, x.mean(0)

    program = ow.capture(function, Meta(("batch", 4)))
    model = ow.to_onnx(program, input_names=["x"], output_names=["a", "b", "c"])
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    assert [each.name for each in model.graph.output] == ["a", "b", "c"]
    run = runner(model)
    for x in normal(1, 4), 3 * normal(5, 4), normal(8, 4):
        close(run(x), eager(function, x))


def test_an_empty_slice_of_a_named_size_comes_back():
    program = ow.capture(lambda x: x[2:0:2][None], Meta(("n",)))
    assert ow.from_onnx(ow.to_onnx(program))(normal(2)).shape == (1, 0)


def test_the_runtimes_optimiser_keeps_tiny_terms():
    identical(lambda x: ((x + 1e-60) * 2, (x - 1e-60) * 2), np.array([3e-60]))
    identical(lambda x: 1 / (x - -0.0), np.array([-0.0], "float16"))


@pytest.mark.parametrize("near", [1 + 2**-30, 1 - 2**-30])
def test_the_runtimes_optimiser_keeps_factors_near_one(near):
    def function(x):
        x = abs(x)
        return tuple(map(abs, (x * near, near * x, x / near, ow.scale(x, near))))

    identical(function, np.array([3.0, np.inf, 5e-324]))


def test_a_product_with_a_reciprocal_loads():
    def function(x):
        return ow.grad(lambda t: (ow.logsigmoid(t) * x.exp()).sum())(x)

    x = np.array(0.5, "float32")
    close(exported(function, x), eager(function, x))
    identical(lambda x: 1 / x * x, np.array([1e-39], "float32"))


def test_a_root_is_the_eager_one():
    identical(lambda x: x**0.5, np.array([-inf, -0.0, 4], "float32"))


def test_reductions_over_a_named_size_that_is_zero():
    def function(x):
        return x.sum(0), x.mean(0), ow.prod(x, 0), x.T @ x, ow.cast(x, "int32").sum(0)

    run, x = runner(ow.to_onnx(ow.capture(function, Meta(("n", 2))))), normal(0, 2)
    close(run(x), eager(function, x))


@pytest.mark.parametrize("axis", [0, 1])
def test_scans_of_no_elements(axis):
    def function(x):
        whole = ow.cast(x * 3, "int64")
        slope = ow.grad(lambda x: ow.prod(x, axis).sum())(x)
        scans = ow.logcumsumexp(x, axis), *ow.cummax(x, axis)
        return slope, *scans, ow.prod(whole, axis), ow.prod(whole)

    run = runner(ow.to_onnx(ow.capture(function, Meta(("n", 3)))))
    for x in normal(0, 3), normal(1, 3), normal(4, 3):
        close(run(x), eager(function, x))
    close(exported(function, x[:0]), eager(function, x[:0]))


def test_a_zero_cuts_a_recurrence():
    factor = np.array([[1, 0, 2], [1, inf, 2], [1, nan, 0]], "float32")
    term = np.array([[inf, 1, 1], [0, 1, 1], [0, 1, 1]], "float32")
    identical(ow.recurrence, factor, term)


def test_numbers_beyond_the_dtype():
    x = np.array([0, 256, inf], "float16")
    identical(lambda x: (ow.add_n([x, -65600]), x < 1e5, x / 1e-50), x)


def test_a_matrix_that_is_not_finite_has_no_determinant():
    x = np.array([[[1, np.inf], [0, 1]], [[0, 1], [np.inf, 1]], [[2, 0], [0, 3]]], "f")
    x = np.concatenate([x, x.mT])
    expected = np.array([np.nan, np.nan, 6] * 2, "float32")
    close(exported(ow.det, x), [expected])
    close([np.array([ow.det(each).item() for each in x], "float32")], [expected])
    close([np.exp(ow.slogdet(x)[1].numpy())], [expected])


def test_determinants_of_no_elements():
    run = runner(ow.to_onnx(ow.capture(ow.det, Meta(("n", "k", "k")))))
    for x in normal(0, 2, 2), normal(2, 0, 0), normal(1, 2, 2):
        close(run(x), [np.linalg.det(x)])
        close(exported(ow.det, x), [np.linalg.det(x)])


def test_a_condition_on_sizes_is_checked_by_the_model():
    program = ow.capture(lambda x: x * 2 if x.shape[0] > 2 else -x, Meta(("n",)))
    run = runner(ow.to_onnx(program))
    assert run(np.ones(3, "float32"))[0].tolist() == [2, 2, 2]
    with pytest.raises(Exception, match="needs n >= 3"):
        run(np.ones(2, "float32"))


def test_one_name_cannot_have_two_sizes():
    run = runner(ow.to_onnx(ow.capture(ow.add, Meta(("n",)), Meta(("n",)))))
    assert run(normal(3), normal(3))[0].shape == (3,)
    with pytest.raises(Exception, match="needs axis 0 of input 1 to be n"):
        run(normal(3), normal(1))  # Add itself would broadcast


def network(x, w, b):
    y = ow.conv2d(x, w, [2, 2], [1, 1])
    y = ow.batch_norm(y, b * 0.1, b * b + 1, b, b, is_test=True)[0]
    y = ow.pool2d(ow.relu(y), [2, 2]) + ow.pool2d(y, [2, 2], pooling_type="avg")
    y = ow.layer_norm(y.mean([2, 3]), b, b)
    return ow.softmax(ow.gelu(ow.dropout(y, None, 0.5, is_test=True)))


def test_layers_become_their_operators():
    arrays = normal(2, 3, 9, 8), normal(4, 3, 3, 3), normal(4)
    model = ow.to_onnx(ow.capture(network, Meta(("n", 3, "h", "w")), *arrays[1:]))
    close(runner(model)(*arrays), eager(network, *arrays))
    wanted = (
        "Conv BatchNormalization MaxPool AveragePool LayerNormalization Gelu Softmax"
    )
    assert set(wanted.split()) <= {node.op_type for node in model.graph.node}


def test_weights_are_not_copied_to_be_tried():
    weight = ow.ones([1000, 1000])
    program = ow.capture(lambda x: ow.lgamma(x @ weight), Meta((1, 1000)))
    exported(ow.relu, normal(2))  # so that loading modules does not count
    tracemalloc.start()
    with pytest.raises(ow.ExportError, match="lgamma"):
        ow.to_onnx(program)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weight.numpy().nbytes / 2


def test_a_gradient_program():
    gradient = ow.grad(lambda *xs: ow.log(network(*xs))[:, 0].sum(), argnums=(0, 1))
    arrays = normal(2, 3, 9, 8), normal(4, 3, 3, 3), normal(4)
    close(exported(gradient, *arrays), eager(gradient, *arrays))


def test_outputs_that_are_inputs_constants_repeats_and_updates():
    def function(x, y):
        doubled = x * 2
        y += 1
        return x, ow.tensor([5]), doubled, doubled

    results = exported(function, np.array([1]), np.array([7]))
    assert [each.tolist() for each in results] == [[1], [5], [2], [2], [8]]


LIBRARY = """
- op: soft_clip
  args: (Tensor x, float limit = 1.0)
  output: Tensor(out)
  formula: limit * tanh(x / limit)

- op: opaque
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32]
  kernel: {expr: xp.cbrt(x)}

- op: norms
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32, float64]
  infer_meta: {shape: "x[n, d] -> out[n]", dtype: x}
  kernel: {expr: "xp.linalg.norm(x, axis=-1)"}
  mapper: {onnx: "ReduceL2(x, [-1], keepdims=0)"}

- op: wrong
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32]
  kernel: {expr: xp.floor(x)}
  mapper: {onnx: Ceil(x)}

- op: misspelt
  args: (Tensor x)
  output: Tensor(out)
  formula: x
  mapper: {onnx: "Softmax(x, axes=0)"}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build(tmp_path_factory.mktemp("export"), LIBRARY)


def test_ops_of_a_library_export_by_formula_or_by_mapping(library):
    def function(x):
        slopes = ow.grad(lambda x: library.soft_clip(x, 2).sum())(x)
        return library.norms(library.soft_clip(x, 2)), slopes

    x = normal(3, 4)
    close(exported(function, x), eager(function, x))


def test_a_mapping_may_be_a_function(tmp_path):
    library = build(tmp_path, LIBRARY)

    @ow.register_mapper(f"{library.__name__}.opaque", "onnx")
    def cube_root(graph, x):
        return graph.Sign(x) * graph.Pow(graph.Abs(x), 1 / 3)

    close(exported(library.opaque, np.float32([-8, 27])), [np.float32([-2, 3])])


def test_every_op_that_cannot_be_exported_is_named(library):
    def function(x):
        return ow.solve(library.opaque(x), x) + ow.dropout(x, None) + ow.lgamma(x)

    with pytest.raises(ow.ExportError, match=r"lgamma at .*test_export.py:\d+") as info:
        ow.to_onnx(ow.capture(function, Meta((2, 2))))
    names = [f"{library.__name__}.opaque", "solve", "dropout", "lgamma"]
    assert list(info.value.reasons) == names
    assert "needs uniform" in info.value.reasons["dropout"]


def test_a_faulty_mapping_is_named(library):
    with pytest.raises(ow.KernelError, match="misspelt.*Softmax has no attribute axes"):
        ow.to_onnx(ow.capture(library.misspelt, Meta((2,))))


def test_verify_compares_exported_runs(library):
    row = [check for check in CHECKS if check.name == "exported"]
    right, wrong, absent = (
        verify(f"{library.__name__}.{name}", checks=row)[0]
        for name in ("norms", "wrong", "opaque")
    )
    assert (right.status, wrong.status) == (Status.PASSED, Status.FAILED)
    assert absent.status is Status.INAPPLICABLE
    assert absent.detail.startswith("not exportable: it has no mapping to ONNX")


@pytest.mark.parametrize("width", [1, 40, 20_000])  # lengths of one to four bytes
def test_a_file_holds_the_model_that_is_returned(tmp_path, width):
    first, second, x = normal(30, width), normal(50, width).T, normal(2, 30)
    path, program = tmp_path / "model.onnx", ow.capture(lambda x: x @ first @ second, x)
    model = ow.to_onnx(program, path)
    assert onnx.load(path) == model == ow.to_onnx(program)
    assert path.stat().st_size == model.ByteSize()
    close(runner(str(path))(x), [x @ first @ second], rtol=1e-3, atol=0.01)


def test_weights_beyond_the_limit_go_to_a_second_file(tmp_path, monkeypatch):
    first, second, x = normal(30, 70), normal(50, 70).T, normal(2, 30)
    program = ow.capture(lambda x: x @ first @ second, x)
    monkeypatch.setattr(exporting, "PROTOBUF_LIMIT", 20_000)
    with pytest.raises(ow.ArgumentError, match="give a path"):
        ow.to_onnx(program)
    ow.to_onnx(program, tmp_path / "model.onnx")
    sizes = {path.name: path.stat().st_size for path in tmp_path.iterdir()}
    assert sizes.pop("model.onnx") < 1000 and list(sizes) == ["model.onnx.data"]
    close(runner(str(tmp_path / "model.onnx"))(x), [x @ first @ second], rtol=1e-3)


@pytest.mark.parametrize(
    ("function", "meta", "options", "message"),
    [
        (ow.tanh, Meta((2,)), {"input_names": ["a", "b"]}, "must list 1 names"),
        (ow.tanh, Meta((2,)), {"output_names": ["input0"]}, "a name of its own"),
        (ow.tanh, Meta((2,)), {"external_data": True}, "needs a path"),
        (lambda x: x, Meta((2,), "complex64"), {}, "complex"),
        (lambda x: (x, x.shape[0]), Meta(("n",)), {}, "returns a size"),
    ],
)
def test_refusals(function, meta, options, message):
    with pytest.raises(ow.OpError, match=message):
        ow.to_onnx(ow.capture(function, meta), **options)


def test_lint_knows_the_operators_of_the_opset():
    names = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    schemas = [
        onnx.defs.get_schema(n, operators.OPSET) for n in names if operators.operator(n)
    ]
    assert {each.name for each in schemas if not each.deprecated} == set(ONNX_OPERATORS)
