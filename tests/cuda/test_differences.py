"""Where CuPy by itself would give another result than NumPy, or none."""

import numpy as np
import pytest

import opwright as ow
from opwright.runtime.core.backends import backend_of
from opwright.runtime.core.dtypes import NAMES

NAN, INF = float("nan"), float("inf")


def same_on_both(gpu, function, *arrays):
    ours, wanted = (
        function(*[ow.tensor(array, device=device) for array in arrays]).numpy()
        for device in (gpu, "cpu")
    )
    assert ours.dtype == wanted.dtype
    if ours.dtype.kind == "V":
        ours, wanted = ours.astype("float32"), wanted.astype("float32")
    np.testing.assert_array_equal(ours, wanted)
    if ours.dtype.kind == "f":
        assert (np.signbit(ours) == np.signbit(wanted))[ours == 0].all()


@pytest.mark.parametrize("op", [ow.remainder, ow.floor_divide])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_division_is_exact(gpu, op, dtype):
    values = np.array([0, 0.1, 1, 3, 7.5, 1e5, INF, NAN], dtype)
    values = np.concatenate([values, -values])
    same_on_both(gpu, op, values[:, None], values)


@pytest.mark.parametrize("op", [ow.bitwise_left_shift, ow.bitwise_right_shift])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_a_long_shift_leaves_no_bits(gpu, op, dtype):
    counts = np.array([0, 7, 8, 31, 32, 64, 65, -1]).astype(dtype)
    same_on_both(gpu, op, np.array([[5], [-5]]).astype(dtype), counts)


@pytest.mark.parametrize("op", [ow.argmax, ow.argmin])
def test_the_first_nan_is_found(gpu, op):
    same_on_both(gpu, op, [[1, NAN, 3, NAN], [2, 5, 0, 5]])


def test_zero_keeps_its_sign(gpu):
    same_on_both(gpu, lambda x: ow.copysign(x, -0.0), [1.0])
    same_on_both(gpu, lambda x: ow.full_like(x, -0.0), [1.0])


@pytest.mark.parametrize("adds", [False, True])
@pytest.mark.parametrize("dtype", NAMES)
def test_repeated_indices(gpu, dtype, adds):
    def put(x, at, values):
        return ow.index_put(x, [at], values, adds)

    x, values = ow.tensor([[1, 0, 2], [3, 0, 5]], dtype).numpy()
    same_on_both(gpu, put, x, [1, 1, -1], values)


@pytest.mark.parametrize(
    "total",
    [
        lambda at, values: ow.index_put(values[:5] * 0, [at], values, True),
        lambda at, values: ow.index_add(values[:5] * 0, at, values),
        lambda at, values: ow.bincount(at, values),
        lambda at, values: ow.grad(lambda x: x[at] @ values)(values[:5]),
    ],
)
def test_sums_into_repeated_indices_give_equal_bits(gpu, total):
    rng = np.random.default_rng(0)
    at, values = rng.integers(5, size=300), rng.normal(size=300)
    given = [ow.tensor(each, device=gpu) for each in (at, values)]
    first, second = (total(*given).tolist() for _ in range(2))
    assert first == second
    np.testing.assert_allclose(first, np.bincount(at, values), rtol=1e-12)


@pytest.mark.parametrize("name", ["add", "multiply", "maximum", "minimum"])
def test_at_takes_any_key(gpu, name):
    xp, values = backend_of(gpu).xp, np.array([[2, NAN, -3], [4, 5, 6]])
    table, at = np.arange(8.0).reshape(2, 4), np.array([1, -1, 3])
    given = [xp.asarray(each) for each in (table, at, values)]
    getattr(xp, name).at(given[0], (slice(None), given[1]), given[2])
    with np.errstate(invalid="ignore"):
        getattr(np, name).at(table, (slice(None), at), values)
    np.testing.assert_array_equal(given[0].get(), table)


def test_complex_expm1_of_a_small_number(gpu):
    result = ow.expm1(ow.tensor(1e-20 + 1e-20j, "complex128", gpu)).item()
    assert result == pytest.approx(1e-20 + 1e-20j, rel=1e-12, abs=0)


@pytest.mark.parametrize("index", [[0, 3], [-4], np.array([2**64 - 1], "uint64")])
def test_an_index_does_not_wrap_around(gpu, index):
    x, index = ow.tensor([1.0, 2.0, 3.0], device=gpu), ow.tensor(index, device=gpu)
    ow.topk(x, 2)  # its promise about its own indices must end with it
    for use in x.__getitem__, x.gather, lambda at: x.__setitem__(at, 0.0):
        with pytest.raises(ow.IndexingError, match="out of bounds for size 3"):
            use(index)
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize("size", [2, 40])
def test_a_singular_matrix_is_refused(gpu, size):
    x = ow.zeros([size, size], "float32", gpu)
    for op in ow.inverse, ow.cholesky, x.solve, x.triangular_solve:
        with pytest.raises(ow.OpError, match="LinAlgError"):
            op(x)


def test_the_ways_that_only_large_inputs_take(gpu):
    def agree(function, *shapes):
        rng = np.random.default_rng(0)
        arrays = [rng.normal(size=shape) for shape in shapes]
        results = []
        for device in gpu, "cpu":
            inputs = [ow.tensor(each, None, device, True) for each in arrays]
            out = function(*inputs)
            (out * out).sum().backward()
            results.append([each.numpy() for each in (out, *[t.grad for t in inputs])])
        for ours, wanted in zip(*results, strict=True):
            np.testing.assert_allclose(ours, wanted, rtol=1e-8, atol=1e-9)

    agree(lambda x, w: ow.conv2d(x, w, 1, 1), (3, 8, 64, 64), (8, 8, 3, 3))
    agree(lambda x, w: ow.conv2d(x, w, 2, 1), (3, 8, 64, 64), (8, 8, 3, 3))
    agree(lambda x: ow.pool2d(x, 3, 2, 1), (4, 16, 64, 64))
    agree(lambda x: ow.pool2d(x, 3, 2, 1, pooling_type="avg"), (4, 16, 64, 64))
    agree(lambda x: ow.topk(x, 4)[0] + ow.argsort(x)[0][:, :4], (8, 600))
    agree(lambda x: ow.logcumsumexp(x, 1) + ow.cummax(x, 1)[0], (2, 100))
    agree(lambda x: x[[n % 7 for n in range(3000)]], (9, 64))
    agree(lambda x, y: ow.triangular_solve(x * x + 40, y), (2, 40, 40), (40, 3))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("size", [2.0**100, 2.0**-100])
def test_merged_factors_may_be_beyond_the_dtype(gpu, size, dtype):
    factor = np.array([1, 1, size, size, 0], dtype)
    same_on_both(gpu, ow.recurrence, factor, np.array([0, 1 / size, 0, 0, 1], dtype))
