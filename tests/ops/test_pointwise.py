"""Kinks, cuts, integer corners and refusals of the elementwise ops."""

import math

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow

INF, NAN = math.inf, math.nan


@pytest.fixture(params=["eager", "decomposed"])
def run(request):
    """Applies a function to arrays, by its kernels or by its primitives."""

    def apply(function, *arrays):
        tensors = [ow.tensor(np.asarray(array)) for array in arrays]
        if request.param == "decomposed":
            metas = [ow.TensorMeta(t.shape, t.dtype) for t in tensors]
            return (
                ow.capture(lambda *xs: function(*xs), *metas)
                .decompose()(*tensors)
                .numpy()
            )
        return function(*tensors).numpy()

    return apply


def slope(function, points):
    return ow.grad(lambda x: function(x).sum())(ow.tensor(points, "float64"))


def test_integer_division_rounds_down_and_never_traps(run):
    least = np.iinfo("int32").min
    x, y = np.int32([-5, 5, 7, least]), np.int32([3, -3, 0, -1])
    assert run(lambda a, b: a // b, x, y).tolist() == [-2, -2, 0, least]
    assert run(lambda a, b: a % b, x, y).tolist() == [1, -1, 0, 0]


def test_operators_take_a_number_on_either_side():
    x = ow.tensor([2, 3])
    assert [(7 // x).tolist(), (7 % x).tolist()] == [[3, 2], [1, 1]]
    assert [(1 << x).tolist(), (16 >> x).tolist()] == [[4, 8], [4, 2]]
    x <<= 2
    x //= 3
    assert x.tolist() == [2, 4]


def test_shifts_past_the_width_leave_only_the_fill(run):
    x, y = np.int8([-8, -8, -8, 8]), np.int8([1, 8, -1, 8])
    assert run(ow.bitwise_left_shift, x, y).tolist() == [-16, 0, 0, 0]
    assert run(ow.bitwise_right_shift, x, y).tolist() == [-4, -1, -1, 0]
    logical = run(lambda a, b: ow.bitwise_right_shift(a, b, False), x, y)
    assert logical.tolist() == [124, 0, 0, 0]


@pytest.mark.parametrize(
    ("x", "decimals", "expected"),
    [
        ([0.5, 1.5, 2.5, -2.5], 0, [0, 2, 2, -2]),
        ([0.125, 0.375, 1e308, -INF], 2, [0.12, 0.38, 1e308, -INF]),
        ([15, 25, -25, -26, 2**62 + 1], -1, [20, 20, -20, -30, 2**62 - 4]),
        ([15, 2**62 + 1], 30, [15, 2**62 + 1]),
        ([0.25 + 0.75j], 1, [0.2 + 0.8j]),
    ],
)
def test_round_sends_ties_to_even(run, x, decimals, expected):
    assert run(lambda t: ow.round(t, decimals), x).tolist() == expected


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_logarithms_are_exact_at_powers(run, dtype):
    powers = np.arange(-100, 100)
    assert_array_equal(run(ow.log2, (2.0**powers).astype(dtype)), powers)
    assert_array_equal(run(ow.log10, (10 ** np.arange(11)).astype(dtype)), range(11))


@pytest.mark.parametrize("name", ["asin", "acos", "atan", "asinh", "acosh", "atanh"])
def test_the_sign_of_zero_picks_the_side_of_a_cut(run, name):
    sides = [(a, b) for a in (2, -2) for b in (0.0, -0.0)]
    if name in ("atan", "asinh"):
        sides = [pair[::-1] for pair in sides]
    z = [complex(*pair) for pair in sides]
    beside = [mp.mpc(*[p or math.copysign(1e-13, p) for p in pair]) for pair in sides]
    expected = [complex(getattr(mp, name)(each)) for each in beside]
    assert_allclose(run(getattr(ow, name), z), expected, rtol=1e-12)


def test_log1p_keeps_the_real_part_of_a_small_complex_number(run):
    assert_allclose(run(ow.log1p, [1e-20 + 1e-20j]), [1e-20 + 1e-20j], rtol=1e-15)


def test_complex_keeps_an_infinite_part_to_itself(run):
    assert run(ow.complex, [1.0], [INF]).tolist() == [complex(1, INF)]


@pytest.mark.parametrize("y", [-3, -2, 3, 4, 5.0])
def test_whole_powers_of_negative_numbers(run, y):
    x = np.array([-2.0, -INF, 0.5])
    assert run(lambda t: ow.pow(t, y), x).tolist() == [each**y for each in x.tolist()]


def test_lerp_is_exact_at_both_ends(run):
    assert run(ow.lerp, 1e20, 1.0, [0.0, 1.0]).tolist() == [1e20, 1]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_nextafter_takes_one_step_in_the_dtype(dtype):
    x = ow.tensor([1.5, 1.5, INF], dtype)
    moved = ow.nextafter(x, ow.tensor([2, 0, 0], dtype)).numpy()
    bits = f"i{moved.itemsize}"
    assert (moved.view(bits) - x.numpy().view(bits)).tolist() == [1, -1, -1]


def test_clip_is_exact_for_integers(run):
    assert run(lambda x: ow.clip(x, max=2**60 + 1), [2**61]).tolist() == [2**60 + 1]
    assert run(lambda x: ow.clip(x, -5, 300), np.uint8([0, 255])).tolist() == [0, 255]


def test_polygamma_far_left_of_zero():
    x = -1e12 + 0.25
    expected = (mp.pi / mp.sin(mp.pi / 4)) ** 2 - mp.psi(1, 1 - x)
    assert_allclose(ow.polygamma(np.array(x), 1).item(), float(expected), rtol=1e-14)


def test_closeness(run):
    x, y = [INF, INF, 5, NAN], [INF, -INF, INF, NAN]
    assert run(ow.isclose, x, y).tolist() == [True, False, False, False]
    assert run(lambda a, b: ow.isclose(a, b, 0, 1), np.uint8(1), np.uint8(2))
    assert not run(ow.equal_all, np.ones(2), np.ones((1, 2)))


@pytest.mark.parametrize(
    ("function", "points", "expected"),
    [
        (lambda x: ow.clip(x, 0, 1), [-1, 0, 1, 2], [0, 1, 1, 0]),
        (lambda x: ow.hardtanh(x, 0, 1), [0, 0.5, 1], [0, 1, 0]),
        (ow.relu6, [0, 1, 6], [0, 1, 0]),
        (ow.hardswish, [-INF, -3, 3, INF], [0, 0, 1, 1]),
        (ow.hardshrink, [-0.5, 0.5, 1], [0, 0, 1]),
        (ow.softshrink, [-0.5, 0.5, 1], [0, 0, 1]),
        (lambda x: ow.leaky_relu(x, 0.25), [0], [0.25]),
        (lambda x: ow.elu(x, 2), [-INF, 0, INF], [0, 2, 1]),
        (ow.gelu, [-INF, 0, INF], [0, 0.5, 1]),
        (lambda x: ow.gelu(x, True), [-1e200, 0, 1e200], [0, 0.5, 1]),
        (ow.softplus, [-INF, 0, INF], [0, 0.5, 1]),
        (ow.logit, [-1, 0, 0.5, 1, 2], [0, 0, 4, 0, 0]),
        (lambda x: ow.pow(x, 0), [0], [0]),
        (lambda x: ow.atan2(x, x), [0], [0]),
        (lambda x: ow.fmax(x, NAN), [1], [1]),
        (ow.angle, [-1, 0, 1], [0, 0, 0]),
        (ow.i0e, [0], [0]),
        (ow.i1e, [0], [0.5]),
        (lambda a: ow.gammaincc(a, 0), [2], [0]),
        (lambda a: ow.gammaincc(a, INF), [2], [0]),
        (lambda y: ow.gammaincc(1, y), [0], [-1]),
        (lambda y: ow.gammaincc(2, y), [0], [0]),
    ],
)
def test_slopes_at_kinks_and_ends(function, points, expected):
    assert slope(function, points).tolist() == expected
    assert np.isfinite(
        slope(lambda x: ow.grad(lambda t: function(t).sum())(x), points).numpy()
    ).all()


def test_second_derivative_of_logsigmoid_in_its_tail():
    bend = ow.grad(ow.grad(ow.logsigmoid))(ow.tensor(40.0, "float64"))
    assert bend.item() == pytest.approx(-4.248354255e-18, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ow.clip([1.0], 2, 1), "min <= max"),
        (lambda: ow.clip([1], 0.5, 1), "whole"),
        (lambda: ow.clip(np.uint8([1]), 300), "no uint8"),
        (lambda: ow.round(np.int8([1]), -3), "decimals"),
        (lambda: ow.round(np.float32([1]), 40), "decimals"),
        (lambda: ow.polygamma([1.0], -1), "n"),
        (lambda: ow.as_complex(np.ones(3)), "2"),
        (lambda: ow.add_n([]), "inputs"),
        (lambda: ow.maxout(np.ones((1, 3)), 2), "groups"),
        (lambda: ow.swiglu(np.ones(3), None), "% 2"),
        (lambda: ow.prelu(np.ones((2, 3)), np.ones(2), mode="channel"), "3 slopes"),
        (lambda: ow.pow(np.uint8([1]), -1), "in_range"),
    ],
)
def test_refusals_name_their_cause(call, cause):
    with pytest.raises(ow.OpError, match=cause):
        call()


def test_the_angle_of_a_real_number_passes_no_gradient_at_nan():
    x = np.array([np.nan, -np.inf, 2.0])
    assert ow.grad(lambda x: ow.angle(x).sum())(x).tolist() == [0, 0, 0]
