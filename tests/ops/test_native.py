"""The kernels in machine code, which take over on large arrays, beside plain NumPy."""

import itertools
import tracemalloc

import numpy as np
import pytest
from ml_dtypes import bfloat16

import opwright as ow
from opwright.runtime.core.library import forget_plans
from opwright.runtime.kernels import native
from opwright.runtime.kernels.native import blends, convolution, triangles
from opwright.runtime.native.machine import Machine, host


@pytest.fixture
def always(monkeypatch):
    """Makes every array count as large."""
    monkeypatch.setattr(native, "LARGE", 1)
    forget_plans()
    yield
    forget_plans()


@pytest.fixture(params=["host", "avx2"])
def processor(request, monkeypatch):
    if request.param == "avx2":
        if not host().has_masks:
            pytest.skip("the host is no wider")
        narrow = Machine(host().triple, "haswell", "+avx2,+fma")
        for module in blends, convolution, triangles:
            monkeypatch.setattr(module, "host", lambda: narrow)


def by_taps(x, filter, y, strides, paddings, dilations, groups):
    """The convolution of x, and the gradients that y gives, one tap at a time."""
    sides = np.reshape(paddings, (-1, 2))
    padded = np.pad(x, [(0, 0), (0, 0), *np.maximum(sides, 0)])
    results = out, x_grad, filter_grad = [np.zeros_like(a) for a in (y, padded, filter)]
    inputs, outputs = filter.shape[1], len(filter) // groups
    for group, *tap in np.ndindex(groups, *filter.shape[2:]):
        starts = np.multiply(tap, dilations) + np.maximum(-sides[:, 0], 0)
        ends = starts + np.multiply(y.shape[2:], strides)
        own = slice(group * outputs, (group + 1) * outputs)
        read = slice(group * inputs, (group + 1) * inputs)
        key = (slice(None), read, *map(slice, starts, ends, strides))
        weights, axes = filter[own, :, *tap], [0, *range(2, x.ndim)]
        out[:, own] += np.einsum("oc,nc...->no...", weights, padded[key])
        x_grad[key] += np.einsum("oc,no...->nc...", weights, y[:, own])
        filter_grad[own, :, *tap] = np.tensordot(y[:, own], padded[key], (axes, axes))
    starts = np.maximum(sides[:, 0], 0)
    results[1] = x_grad[..., *map(slice, starts, starts + x.shape[2:])]
    return results


def check_convolution(rng, x, filter, *attrs):
    """Small integers add up exactly, in any order."""
    out, pullback = ow.vjp(lambda a, b: ow.convolution(a, b, *attrs), x, filter)
    y = rng.integers(-3, 4, out.shape).astype(x.dtype)
    expected = by_taps(x, filter, y, *attrs)
    for got, wanted in zip((out, *pullback(y)), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, f"{x.shape} {filter.shape} {attrs}")


def test_random_convolutions(always, processor):
    rng = np.random.default_rng(0)
    for _ in range(24):
        rank, groups = rng.integers(1, 4, 2).tolist()
        inputs, outputs = rng.choice([1, 3, 9], 2)
        sizes = rng.integers(9, [60, 30, 14][rank - 1], rank)
        window, strides = rng.integers(1, 4, (2, rank))
        x = rng.integers(-3, 4, (3, groups * inputs, *sizes))
        filter = rng.integers(-3, 4, (groups * outputs, inputs, *window))
        geometry = strides, rng.integers(-1, 4, 2 * rank), rng.integers(1, 3, rank)
        arrays = x.astype("float32"), filter.astype("float32")
        check_convolution(rng, *arrays, *[each.tolist() for each in geometry], groups)


@pytest.mark.parametrize(
    ("x", "filter", "stride", "padding"),
    [
        ((7, 5, 200, 200), (4, 5, 1, 1), 1, 0),  # in batches of unequal size
        ((1, 130, 8, 8), (70, 130, 3, 3), 1, 1),
        ((2, 3, 190, 190), (2, 3, 19, 19), 19, 0),
    ],
)
def test_convolutions_of_many_tasks(x, filter, stride, padding):
    rng = np.random.default_rng(0)
    x, filter = [rng.integers(-3, 4, shape).astype("float64") for shape in (x, filter)]
    check_convolution(rng, x, filter, [stride] * 2, [padding] * 4, [1, 1], 1)


def test_an_infinity_reaches_only_the_taps_that_read_it(always, processor):
    x = np.ones((2, 1, 12, 12), "float32")
    x[1, 0, 0, 0] = np.inf
    y = np.ones((2, 1, 10, 10), "float32")
    grad = ow.convolution_filter(x, y, (3, 3)).numpy().ravel()
    assert grad.tolist() == [np.inf] + [200] * 8
    out = ow.convolution(x, np.ones((1, 1, 3, 3), "float32")).numpy()
    assert np.argwhere(out != 9).tolist() == [[1, 0, 0, 0]]


def keys(rng):
    """For an array of shape (5, 6, 37), with repeats."""
    yield [rng.integers(-5, 5, 9)]
    yield [np.array(-2, "int8")]
    yield [rng.integers(0, 5, (7, 1), "uint16"), rng.integers(-6, 6, 4, "int32")]
    yield [*np.indices((5, 6, 1), sparse=True)[:2], rng.integers(-37, 37, (5, 6, 50))]
    yield list(rng.integers(0, 5, (40, 3)).T)


@pytest.mark.parametrize("dtype", ["float32", "int8", "complex128", bfloat16])
def test_reading_storing_and_adding(dtype, always):
    rng = np.random.default_rng(0)
    x = rng.integers(-3, 4, (5, 6, 37)).astype(dtype)
    for key in keys(rng):
        for source in x, x.T.copy().T:
            assert np.array_equal(ow.index_get(source, key).numpy(), x[*key])
        for shape in x[*key].shape, ():
            value = np.asarray(rng.integers(-3, 4, shape)).astype(dtype)
            stored, added = x.copy(), x.copy()
            places = np.broadcast_arrays(*key)
            for at in np.ndindex(places[0].shape):
                own = tuple(place[at] for place in places)
                stored[own] = value[at] if shape else value
                added[own] += value[at] if shape else value
            assert np.array_equal(ow.index_set(x, key, value).numpy(), stored)
            assert np.array_equal(ow.index_set(x, key, value, True).numpy(), added)


@pytest.mark.parametrize("wrong", [512, -513, np.uint64(2**64 - 1)])
def test_a_large_call_refuses_an_index_out_of_range(wrong):
    x = np.ones((512, 512), "float32")
    index = np.zeros((512, 512), np.asarray(wrong).dtype)
    index[-1, -1] = wrong
    for call, axis in itertools.product(
        [
            lambda axis: ow.take_along_axis(x, index, axis),
            lambda axis: ow.put_along_axis(x, index, x, axis),
            lambda axis: ow.index_select(x, index[-1], axis),
            lambda axis: ow.index_add(x, index[-1], x, axis),
        ],
        (0, 1),
    ):
        with pytest.raises(IndexError, match=f"index {wrong} is out of bounds"):
            call(axis)


def test_the_number_of_threads_changes_no_bit():
    rng = np.random.default_rng(0)
    x, rows = rng.normal(size=(2048, 128)), rng.integers(0, 64, 2048)
    images, before, found = x.reshape(4, 16, 64, 64), ow.get_num_threads(), set()
    try:
        for count in 1, 3:
            ow.set_num_threads(count)
            sums = ow.index_add(x, rows, x), ow.convolution_filter(
                images, images, (3, 3), 1, 1
            )
            found.add(b"".join(each.numpy().tobytes() for each in sums))
    finally:
        ow.set_num_threads(before)
    assert len(found) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ow.pool2d(x, 3, 2, 1, True, True, "NCHW", "avg"),
        lambda x: ow.pool2d(x, 2, 1, 1, False, False, "NHWC", "avg"),
        lambda x: ow.pool2d(x, 3, 2, 1),
        lambda x: ow.pad(x, [0, 0, 1, 0, 2, 3, 4, 5], 7.0),
        lambda x: ow.resize(x, [13, 31]),
        lambda x: ow.index_select(x, np.array([[5, -1, 5], [0, 2, 2]]), 2),
        lambda x: ow.index_add(x, np.arange(40) // 2, x, 3),
        lambda x: ow.take_along_axis(x, (abs(x) * 8).to(dtype="int32") % 4, 1),
        lambda x: ow.masked_select(x, x > 0),
    ],
)
def test_a_large_batch_gives_what_its_images_give_alone(function):
    """One image is too small for machine code."""
    x = np.random.default_rng(0).normal(size=(140, 4, 10, 40))

    def results(images):
        images = ow.tensor(images, requires_grad=True)
        with ow.no_grad():
            plain = function(images)
        (function(images) ** 2).sum().backward()
        return plain.numpy(), images.grad.numpy()

    for whole, *each in zip(results(x), *map(results, np.split(x, 140)), strict=True):
        np.testing.assert_allclose(whole, np.concatenate(each), atol=1e-12)


@pytest.mark.parametrize(("channels", "taps"), [(2**15, 1), (2**12, 9), (2, 2**14)])
def test_a_long_sum_of_products_keeps_its_digits(channels, taps, processor):
    """Added one after another, equal terms would all be rounded the same way."""
    x = np.full((1, channels, max(taps * 2, 64)), 0.1, "float32")
    out = ow.convolution(x, np.ones((1, channels, taps), "float32"))
    np.testing.assert_allclose(out, channels * taps * np.float64(x[0, 0, 0]), 1e-5)


@pytest.mark.parametrize(
    ("x", "window", "stride"),
    [((48, 3, 128, 128), (128, 128), 128), ((1, 1, 2**20, 2), (2, 2), 2)],
)
def test_odd_convolutions_take_little_memory(x, window, stride):
    x, filter = np.ones(x, "float32"), np.ones((1, x[1], *window), "float32")
    tracemalloc.start()
    out = ow.convolution(x, filter, [stride])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.all(out.numpy() == filter.size) and peak < 2 * x.nbytes


def test_positions_beyond_64_bits_are_refused():
    x, filter = np.ones((64, 64, 1, 128), "float32"), np.ones((2, 64, 1, 3), "float32")
    with pytest.raises(ow.OpError):
        ow.convolution(x, filter, [2**62, 1], [2**63 - 1, 2**63 - 1, 0, 0])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("mode", ["linear", "nearest"])
@pytest.mark.parametrize("alignment", ["origin", "corners", "centers"])
def test_the_gradient_of_resize_is_its_transpose(
    alignment, mode, dtype, always, processor
):
    rng = np.random.default_rng(0)
    for old, new in ([37], [90]), ([5, 41], [3, 7]), ([1, 4, 3], [6, 4, 19]):
        x = ow.tensor(rng.normal(size=(2, 3, *old)), dtype, requires_grad=True)
        grad = rng.normal(size=(2, 3, *new)).astype(dtype)[:, ::-1]
        ow.resize(x, new, (), mode, alignment).backward(grad)
        basis = np.eye(np.prod(old)).reshape(1, -1, *old)
        matrix = ow.resize(basis, new, (), mode, alignment).numpy()[0]
        wanted = grad.reshape(6, -1) @ matrix.reshape(len(matrix), -1).T
        np.testing.assert_allclose(x.grad.numpy().reshape(6, -1), wanted, 1e-5, 1e-5)


@pytest.mark.parametrize("channels", [1, 2**12])
def test_an_infinite_gradient_reaches_only_what_was_read(channels):
    x = ow.tensor(np.ones((1, channels, 3, 3)), requires_grad=True)
    grad = np.zeros((1, channels, 5, 5))
    grad[..., 0, 2] = np.inf
    ow.resize(x, [5, 5], alignment="corners").backward(grad)
    assert (x.grad.numpy() == [[0, np.inf, 0], [0, 0, 0], [0, 0, 0]]).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((150, 150), (150, 1)),
        ((131, 131), (3, 131, 27)),
        ((2, 1, 65, 65), (3, 65, 20)),
        ((4, 1, 1), (1, 70)),
    ],
)
def test_triangular_systems(left, right, dtype, always, processor):
    rng, identity = np.random.default_rng(0), np.eye(left[-1])
    x = (rng.normal(size=left) / left[-1] + 3 * identity).astype(dtype)
    y = rng.normal(size=right).astype(dtype)[..., ::-1]
    for upper, transpose, unit in itertools.product([False, True], repeat=3):
        is_read = np.triu(1 + identity, unit) != 0
        is_read = is_read if upper else is_read.T
        matrix = np.where(is_read, x, identity)
        wanted = np.linalg.solve(matrix.mT if transpose else matrix, y)
        got = ow.triangular_solve(
            np.where(is_read, x, np.nan), y, upper, transpose, unit
        )
        limit = 20 * np.finfo(dtype).eps * abs(wanted).max()
        np.testing.assert_allclose(got.numpy(), wanted, 0, limit)


def test_a_large_triangle_may_be_singular_or_hold_nan():
    x, y = np.stack([np.eye(100)] * 2), np.zeros((100, 30))
    x[0, 3, 90] = np.nan
    assert np.isnan(ow.triangular_solve(x, y).numpy()).mean((1, 2)).tolist() == [1, 0]
    x[1, 70, 70] = 0
    with pytest.raises(ow.KernelError, match="(?i)singular"):
        ow.triangular_solve(x[1], y)


@pytest.mark.parametrize("dtype", ["bool", bfloat16, "float32", "complex128"])
def test_a_reshape_of_scattered_elements(dtype, always):
    data = np.random.default_rng(0).integers(0, 99, (2, 3, 21, 5)).astype(dtype)
    for order in itertools.permutations(range(4)):
        got = ow.tensor(data).transpose(order).reshape([7, -1])
        assert np.array_equal(got.numpy(), data.transpose(order).reshape(7, -1))
    x = ow.tensor(data)
    x.transpose([3, 1, 0, 2]).flatten(0, -1)[...] = 0
    assert not x.numpy().any()


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float32", "int64"])
@pytest.mark.parametrize("factor", [2, 3, 4, 5])
def test_large_shuffles_are_the_same_once_they_are_fused(factor, dtype):
    x = np.random.default_rng(0).integers(0, 99, (3, 3600, 1, 37)).astype(dtype)
    blocks = x.reshape(3, -1, factor, factor, 37).transpose(0, 1, 2, 4, 3)
    wanted = blocks.reshape(3, -1, factor, 37 * factor)
    for _ in range(50):
        assert np.array_equal(ow.pixel_shuffle(x, factor), wanted)
        assert np.array_equal(ow.pixel_unshuffle(wanted, factor), x)
