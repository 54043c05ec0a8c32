"""Scans, sorts and searches that take another way on large arrays, beside plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
from opwright.runtime.core.library import forget_plans
from opwright.runtime.kernels import native

DTYPES = ["float32", "float64", "int64", "uint8", "bool"]
SHAPES = [((37,), 0), ((1, 5), 0), ((3, 70), 1), ((9, 20, 2), 1), ((66, 7), 0)]


@pytest.fixture(autouse=True)
def always(monkeypatch):
    monkeypatch.setattr(native, "LARGE", 1)
    forget_plans()
    yield
    forget_plans()


def tied(shape, dtype, seed=0):
    """Few distinct values, among them the ends of the dtype, in reversed memory."""
    if "float" in dtype:
        pool = [*range(-9, 9), -0.0, 0.5, np.inf, -np.inf, np.nan, -np.nan]
    else:
        ends = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        pool = [*range(9), *ends[: seed + 1]]
    return np.random.default_rng(seed).choice(np.array(pool, dtype), shape)[::-1]


def stable_order(x, axis, descending):
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return (
        x.shape[axis] - 1 - np.flip(stable_order(np.flip(x, axis), axis, False), axis)
    )


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool"])
@pytest.mark.parametrize(("shape", "axis"), [*SHAPES, ((130, 600), 1)])
def test_sums_and_products(shape, axis, dtype):
    x = np.random.default_rng(0).choice([1, 1, -1, 3, 0], shape).astype(dtype)
    signs = np.sign(x + 0.5).astype(dtype)
    assert_array_equal(ow.cumsum(x, axis), np.cumsum(x, axis))
    assert_array_equal(ow.cumsum(x, flatten=True), np.cumsum(x))
    assert_array_equal(ow.cumprod(signs, axis), np.cumprod(signs, axis))
    backwards = np.flip(np.cumsum(np.flip(x, axis), axis), axis)
    assert_array_equal(ow.cumsum(x, axis, False, True, True), backwards - x)


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_recurrence(shape, axis):
    factor, term = tied(shape, "float64"), np.random.default_rng(1).normal(size=shape)
    factor = np.where(np.isnan(factor), 0, factor)
    wanted = np.moveaxis(term, axis, 0).copy()
    with np.errstate(all="ignore"):
        for at, each in list(enumerate(np.moveaxis(factor, axis, 0)))[1:]:
            wanted[at] += np.where(each == 0, 0, each * wanted[at - 1])
    assert_allclose(ow.recurrence(factor, term, axis), np.moveaxis(wanted, 0, axis))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("op", "best"), [("cummax", "maximum"), ("cummin", "minimum")])
def test_records(op, best, dtype):
    for shape, axis in SHAPES:
        x = tied(shape, dtype, 1)
        values, places = getattr(ow, op)(x, axis)
        wanted = getattr(np, best).accumulate(x, axis)
        steps = np.indices(shape)[axis] * ((x == wanted) | (x != x))
        assert_array_equal(values, wanted)
        assert_array_equal(places, np.maximum.accumulate(steps, axis))


@pytest.mark.parametrize("dtype", [*DTYPES, "int32", "uint64"])
@pytest.mark.parametrize("descending", [False, True])
def test_orders_are_stable(descending, dtype):
    for seed, (shape, axis) in enumerate([((3, 300), 1), ((260, 2), 0)]):
        x = tied(shape, dtype, seed)
        order = stable_order(x, axis, descending)
        assert_array_equal(ow.argsort(x, axis, descending)[1], order)
        for k in 1, 2, 16, 30:
            found = ow.topk(x, k, axis, descending)[1]
            assert_array_equal(found, order.take(range(k), axis))


def test_values_that_differ_only_in_their_last_bits_are_sorted():
    steps = np.random.default_rng(0).integers(-50, 50, (2, 3, 400))
    for x in (
        np.sign(steps) + steps * 2.0**-52,
        (np.sign(steps) << 62) + steps[..., ::-1],
    ):
        assert_array_equal(ow.argsort(x)[1], stable_order(x, -1, False))


@pytest.mark.parametrize("dtype", DTYPES[:-1])
@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(side, dtype):
    for length, count in (1, 3), (2, 9), (7, 1), (8, 8), (100, 5000):
        lines, values = np.sort(tied((2, length), dtype)), tied((2, count), dtype, 1)
        wanted = [
            np.searchsorted(*pair, side) for pair in zip(lines, values, strict=True)
        ]
        assert_array_equal(
            ow.searchsorted(lines, values, right=side == "right"), wanted
        )
        got = ow.searchsorted(lines[0], values, right=side == "right")
        assert_array_equal(got, np.searchsorted(lines[0], values, side))


@pytest.mark.parametrize("shape", [shape for shape, _ in SHAPES])
def test_nonzero(shape):
    for x in tied(shape, "float32").T, np.zeros(shape), np.ones(shape, bool):
        assert_array_equal(ow.nonzero(x), np.argwhere(x))


def test_unique_of_a_long_line():
    x = tied((999,), "int64")
    wanted = np.unique(x, True, True, True)
    for got, each in zip(ow.unique(x, True, True, True), wanted, strict=True):
        assert_array_equal(got, each)


@pytest.mark.parametrize("offset", [-500, -3, 0, 40, 500])
def test_large_triangles(offset):
    assert_array_equal(
        ow.tril_indices(200, 150, offset), np.tril_indices(200, offset, 150)
    )
    assert_array_equal(
        ow.triu_indices(200, 150, offset), np.triu_indices(200, offset, 150)
    )


def test_a_triangle_costs_only_what_it_holds():
    assert ow.tril_indices(10**12, 1, 1 - 10**12).tolist() == [[10**12 - 1], [0]]
    assert ow.triu_indices(10**12, 1).tolist() == [[0], [0]]
    assert ow.tril_indices(1, 2, 2**63 - 1).tolist() == [[0, 0], [0, 1]]
    assert ow.triu_indices(5, 7, 2**63 - 1).shape == (2, 0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(67, 523), (35, 3, 320)])
def test_large_fourier_transforms_on_any_number_of_threads(dtype, shape):
    x = np.random.default_rng(0).normal(size=shape).astype(dtype)
    whole = np.fft.fftn(x.astype("complex128"), axes=[0, -1])
    half = whole[..., : shape[-1] // 2 + 1]
    before, found = ow.get_num_threads(), []
    for count in 1, 2, 3:
        ow.set_num_threads(count)
        spectrum = ow.fft_r2c(x, [0, -1])
        back = ow.fft_c2r(spectrum, [0, -1], last_dim_size=shape[-1])
        found.append([spectrum, back, ow.fft_c2c(ow.complex(x, 0 * x), [0, -1])])
    ow.set_num_threads(before)
    for wanted, first, *others in zip([half, x, whole], *found, strict=True):
        limit = 10 * np.finfo(dtype).eps * abs(wanted).max()
        np.testing.assert_allclose(first.numpy(), wanted, 0, limit)
        assert all(np.array_equal(first, each) for each in others)
