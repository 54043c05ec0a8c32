"""Python numbers that are beyond the range of the tensors that they meet."""

import numpy as np
import pytest
from libraries import build

import opwright as ow

SPEC = """
- op: ratio
  args: (Tensor x, Tensor by)
  output: Tensor(out), Tensor(total)
  formula:
    out: x / by
    total: sum(out, dtype=float32)

- op: narrow
  args: (Tensor x, Tensor by)
  output: Tensor(out)
  dtypes: [float16]
  formula: x / by

- op: times
  args: (Tensor x, float by)
  output: Tensor(out)
  dtypes: [float]
  kernel:
    expr: x * by
  mapper:
    loops: x * by
    onnx: x * by

- op: both_ways
  args: (Tensor x, float by)
  output: Tensor(up), Tensor(down)
  dtypes: [float]
  infer_meta:
    shape: x[...] -> up[...], down[...]
    dtype: x
  kernel:
    let:
      factor: xp.asarray(by, x.dtype)
    expr: x * factor, x / factor

- op: narrow_times
  args: (Tensor x, float by)
  output: Tensor(out)
  dtypes: [float32]
  kernel:
    expr: x * by
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build(tmp_path_factory.mktemp("widening"), SPEC)


@pytest.mark.parametrize(
    ("dtype", "function"),
    [
        ("float16", lambda x: x / 65536),
        ("float16", lambda x: 1e5 / x),
        ("float16", lambda x: x * 1e-7),
        ("float16", lambda x: ow.add_n([x, -70000])),
        ("float16", lambda x: ow.prelu(-x, 1e-8)),
        ("float16", lambda x: ow.kron(x, 1e-8)),
        ("float16", lambda x: ow.hardshrink(x, 1e5)),
        ("float16", lambda x: x < 1e5),
        ("float16", lambda x: x >= 1e-9),
        ("float16", lambda x: ow.logical_and(x, 1e-9)),
        ("bfloat16", lambda x: x / 1e40),
        ("float32", lambda x: x / 10**40),
        ("float32", lambda x: x == 1e-50),
        ("float32", lambda x: ow.scale(x, 1e-46)),
        ("complex64", lambda x: x[:3] / 1e40j),
    ],
)
def test_a_number_beyond_the_dtype_keeps_its_value(dtype, function):
    x = ow.tensor([0, 256, 49152, np.inf], dtype)
    exact = function(x.to(dtype="complex128" if dtype == "complex64" else "float64"))
    wanted = exact if exact.dtype == bool else exact.to(dtype=dtype)
    assert ow.infer(function, x.meta) is wanted.meta
    program = ow.capture(function, x.meta)
    for run in *[function] * 12, program, program.decompose(), ow.jit(function):
        assert run(x).meta is wanted.meta
        np.testing.assert_equal(run(x).tolist(), wanted.tolist())


def test_so_it_does_in_a_formula_whose_outputs_keep_their_dtypes(library):
    x = ow.tensor([[256, 512]], "float16")
    for run in library.ratio, ow.vmap(lambda x, _: library.ratio(x, 2**17), (0, None)):
        out, total = run(x, 2**17)
        assert (out.dtype, total.dtype) == ("float16", "float32")
        assert (out.tolist(), total.item()) == ([[2**-9, 2**-8]], 3 * 2**-9)


def test_an_op_with_no_wider_dtype_refuses_a_number_that_would_be_lost(library):
    x = ow.tensor([2**-10], "float16")
    assert library.narrow(x, 2**-20).item() == 2**10
    with pytest.raises(ow.ArgumentError, match="by is beyond the range of float16"):
        library.narrow(x, 1e5)


def test_a_named_size_may_be_beyond_float16():
    program = ow.capture(lambda x: x[0] / x.shape[0], ow.TensorMeta(("n",), "float16"))
    assert program(np.full(2**16, 64, "float16")).item() == 2**-10


def test_a_tiny_learning_rate_takes_its_step():
    param = ow.zeros([1], "float16")
    ow.sgd_(param, 2**-26, ow.full([1], 2**15, "float16"))
    assert param.item() == -(2**-11)


def test_numbers_alone_give_what_fits_float32():
    assert ow.sqrt(2.0**200).item() == 2.0**100 and ow.sqrt(1e60).dtype == "float32"


@pytest.mark.parametrize(("number", "dtype"), [(1e-6, "float16"), (1e-40, "float32")])
def test_a_tensor_equals_the_subnormal_number_that_it_was_made_from(number, dtype):
    x = ow.tensor(number, dtype)
    assert x == number and x >= number and x <= number and ow.equal_all(x, number)


@pytest.mark.parametrize("target", [1e5, -1e5, 1e-7])
def test_a_float16_step_towards_a_number_beyond_its_range_is_taken(target):
    data = np.array([1, -2, 0], "float16")
    with np.errstate(over="ignore"):
        expected = np.nextafter(data, np.float16(target))
    assert ow.nextafter(ow.tensor(data), target).tolist() == expected.tolist()


def test_a_float16_loss_scale_keeps_its_gradient():
    x = ow.tensor([1024], "float16", requires_grad=True)
    y = x * 1
    y /= 65536
    y.backward([4096])
    assert (y.item(), x.grad.item()) == (1 / 64, 1 / 16)


@pytest.mark.parametrize(
    ("dtype", "size", "power"),
    [("float16", -10, 17), ("float32", -100, 160), ("float32", 100, -160)],
)
def test_a_kernel_and_its_mappers_get_a_dtype_that_holds_an_attribute(
    library, dtype, size, power
):
    x, by = ow.tensor([0, 2.0**size], dtype), 2.0**power
    wanted = [0, 2.0 ** (size + power)]
    for _ in range(3):  # the two values share a plan
        assert library.times(x, 2.0).tolist() == [0, 2.0 ** (size + 1)]
        assert library.times(x, by).tolist() == wanted
    compiled = ow.jit(lambda x: library.times(x, by))
    assert compiled(x).tolist() == wanted and "0 left out" in compiled.explain()
    up, down = library.both_ways(x, by)[0], library.both_ways(x, 1 / by)[1]
    assert up.meta is down.meta is x.meta and up.tolist() == down.tolist() == wanted
    pytest.importorskip("onnxruntime")
    bridged = ow.jit(lambda x: library.times(x, by), target="onnxruntime")
    assert bridged(x).tolist() == wanted


def test_a_kernel_with_no_wider_dtype_refuses_an_attribute_that_would_be_lost(library):
    x = ow.tensor([2.0**100])
    assert library.narrow_times(x, 2.0**-140).item() == 2.0**-40
    with pytest.raises(ow.ArgumentError, match="by is beyond the range of float32"):
        library.narrow_times(x, 1e-50)


def test_the_factors_of_addmm_may_be_beyond_float32():
    small, large = ow.full([1, 1], 2.0**-50), ow.full([1, 1], 2.0**50)
    assert ow.addmm(large, small, small, 1, 1).item() == 2.0**50
    for run in ow.addmm, ow.jit(ow.addmm):
        assert run(large, small, small, 0, 2.0**160).item() == 2.0**60
        assert run(large, small, small, 2.0**-160, 0).item() == 2.0**-110


def test_a_deviation_beyond_float32_leaves_the_small_draws_finite():
    drawn = ow.gaussian([1000], std=1e39, seed=1)
    assert 200 < ow.isfinite(drawn).sum().item() < 330  # within 0.34 deviations
