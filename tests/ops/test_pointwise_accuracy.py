"""Values and two derivatives against mpmath, from the far tails to near zero."""

from functools import cache, partial

import mpmath as mp
import numpy as np
import pytest
import scipy.special

import opwright as ow


def both(*sizes):
    return [sign * size for size in sizes for sign in (1, -1)]


def logistic(x):
    return 1 / (1 + mp.exp(-x))


def ramp(x):
    return mp.log1p(mp.exp(x))


def tanh_gelu(x):
    return x * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (x + 0.044715 * x**3))) / 2


def scaled_bessel(order):
    return lambda x: mp.besseli(order, x) * mp.exp(-abs(x))


SMALL = both(1e-9, 0.4)
TAILS = both(0.4, 5, 40)
ONE = both(1 - 2**-20)

CASES = {
    "sin": (ow.sin, mp.sin, SMALL + both(1e6)),
    "cos": (ow.cos, mp.cos, SMALL + both(1e6)),
    "tan": (ow.tan, mp.tan, SMALL + both(1.5707)),
    "sinh": (ow.sinh, mp.sinh, SMALL + both(89)),
    "cosh": (ow.cosh, mp.cosh, SMALL + both(89)),
    "asin": (ow.asin, mp.asin, SMALL + ONE),
    "acos": (ow.acos, mp.acos, SMALL + ONE),
    "atan": (ow.atan, mp.atan, SMALL + both(1e9)),
    "asinh": (ow.asinh, mp.asinh, SMALL + both(1e8, 1e30)),
    "acosh": (ow.acosh, mp.acosh, [1 + 2**-20, 3, 1e30]),
    "atanh": (ow.atanh, mp.atanh, SMALL + ONE),
    "expm1": (ow.expm1, mp.expm1, SMALL + TAILS),
    "log1p": (ow.log1p, mp.log1p, [*SMALL, -1 + 2**-20, 1e15]),
    "log2": (ow.log2, lambda x: mp.log(x, 2), [1e-15, 1 + 2**-20, 8]),
    "log10": (ow.log10, mp.log10, [1e-15, 1 + 2**-20, 1000]),
    "rsqrt": (ow.rsqrt, lambda x: x**-0.5, [1e-12, 3, 1e12]),
    "reciprocal": (ow.reciprocal, lambda x: 1 / x, both(1e-12, 3, 1e12)),
    "pow": (partial(ow.pow, y=3), lambda x: x**3, [0, *TAILS]),
    "atan2": (partial(ow.atan2, 1e25), partial(mp.atan2, 1e25), both(1e24, 1e30)),
    "logit": (
        partial(ow.logit, eps=0),
        lambda x: mp.log(x / (1 - x)),
        [1e-15, 0.25, 0.5 + 2**-10, 1 - 2**-20],
    ),
    "erf": (ow.erf, mp.erf, SMALL + both(6)),
    "erfc": (ow.erfc, mp.erfc, SMALL + both(6)),
    "erfinv": (ow.erfinv, mp.erfinv, SMALL + ONE),
    "lgamma": (ow.lgamma, lambda x: mp.loggamma(x).real, [1e-9, 0.4, -3.3, 1e6]),
    "digamma": (ow.digamma, mp.digamma, [1e-9, 0.4, -3.3, 1e6]),
    "i0": (ow.i0, partial(mp.besseli, 0), [0, *SMALL, *TAILS]),
    "i1": (ow.i1, partial(mp.besseli, 1), [0, *SMALL, *TAILS]),
    "i0e": (ow.i0e, scaled_bessel(0), SMALL + both(3, 20.5, 1e7)),
    "i1e": (ow.i1e, scaled_bessel(1), SMALL + both(3, 20.5, 1e7)),
    "gammaincc": (
        partial(ow.gammaincc, 2.5),
        lambda y: mp.gammainc(2.5, y, regularized=True),
        [1e-9, 0.4, 5, 60],
    ),
    "sigmoid": (ow.sigmoid, logistic, [0, *TAILS]),
    "logsigmoid": (ow.logsigmoid, lambda x: -ramp(-x), [0, *TAILS, *both(1e4)]),
    "softplus": (partial(ow.softplus, threshold=1e9), ramp, [0, *TAILS, -1e4]),
    "silu": (ow.silu, lambda x: x * logistic(x), [0, *SMALL, *TAILS, -1e4]),
    "mish": (ow.mish, lambda x: x * mp.tanh(ramp(x)), [0, *SMALL, 5, 19, -40]),
    "gelu": (ow.gelu, lambda x: x * mp.ncdf(x), [0, *SMALL, *both(6)]),
    "tanh_gelu": (partial(ow.gelu, approximate=True), tanh_gelu, SMALL + both(6)),
    "elu": (ow.elu, lambda x: x if x > 0 else mp.expm1(x), [*SMALL, -40, 1e3]),
    "celu": (ow.celu, lambda x: x if x > 0 else mp.expm1(x), [*SMALL, -40, 1e3]),
    "softsign": (ow.softsign, lambda x: x / (1 + abs(x)), SMALL + both(1e9)),
    "stanh": (
        partial(ow.stanh, scale_a=0.5, scale_b=1),
        lambda x: mp.tanh(x / 2),
        TAILS,
    ),
    "tanh_shrink": (ow.tanh_shrink, lambda x: x - mp.tanh(x), SMALL + both(0.99, 30)),
}


@cache
def exact(name, point):
    """The value and two derivatives, by differences that are taken in many digits."""
    function = CASES[name][1]
    with mp.workdps(90 if point else 800):
        x = mp.mpf(point)
        step = abs(x) * mp.mpf(10) ** -20 or mp.mpf(2) ** -600
        left, middle, right = (function(x + at * step) for at in (-1, 0, 1))
        slope, bend = (right - left) / (2 * step), (right - 2 * middle + left) / step**2
        return float(middle), float(slope), float(bend)


def decomposed(function, x):
    return ow.capture(function, ow.TensorMeta(("n",), x.dtype)).decompose()(x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", CASES)
def test_keeps_its_digits(name, dtype):
    function, _, points = CASES[name]
    x = ow.tensor(np.array(points, "float32"), dtype)
    value, slope, bend = np.array([exact(name, at) for at in x.tolist()]).T
    first = ow.grad(lambda x: function(x).sum())
    second = ow.grad(lambda x: first(x).sum())
    limits = np.finfo(dtype)
    check = partial(np.testing.assert_allclose, atol=float(limits.tiny))
    # A tail like exp(-u) multiplies the rounding of u by u, which here reaches 40.
    check(function(x).numpy(), value, rtol=64 * limits.eps)
    check(decomposed(lambda x: function(x), x).numpy(), value, rtol=64 * limits.eps)
    check(first(x).numpy(), slope, rtol=64 * limits.eps)
    check(second(x).numpy(), bend, rtol=128 * limits.eps)


@pytest.mark.parametrize("size", [1000, 2**17])
def test_the_slope_of_tanh_is_within_twice_epsilon(size):
    x = np.linspace(-25, 25, size, dtype="float32")
    slope = ow.grad(lambda x: ow.tanh(x).sum())(x)
    assert abs(slope.numpy() - np.cosh(x, dtype="float64") ** -2).max() <= 2 * 2**-23


def smaller_tail(a, end):
    """`gammaincc` as a function of its shape, less one where it is near one."""
    if end < a:
        return lambda shape: -mp.gammainc(shape, 0, end, regularized=True)
    return lambda shape: mp.gammainc(shape, end, regularized=True)


@pytest.mark.parametrize("a", [0.01, 0.5, 3, 1000])
def test_gammaincc_has_derivatives_by_its_shape(a):
    ends = [1e-300, 1e-3, 0.7, 30, 400] if a < 100 else [500, 990, 1000, 1050, 1600]
    x, y = ow.full([5], a, "float64"), ow.tensor(ends, "float64")
    first = ow.grad(lambda x: ow.gammaincc(x, y).sum())
    second = ow.grad(lambda x: first(x).sum())
    for order, found in enumerate([first(x), second(x)], 1):
        with mp.workdps(30):
            expected, nudged = np.array(
                [
                    [float(mp.diff(smaller_tail(a, end), a, order)) for end in each]
                    for each in (ends, np.nextafter(ends, np.inf))
                ]
            )
        # The second derivative crosses zero near y = a, where the last bit of y matters.
        allowed = 1e-10 * abs(expected) + abs(nudged - expected)
        assert (abs(found.numpy() - expected) <= allowed).all()


def test_gammaincc_of_many_singles_is_right_to_its_last_place():
    odd = [0, -1, np.inf, np.nan, 1]
    a = np.append(np.geomspace(1e-12, 60, 150), odd).astype("float32")[:, None]
    x = np.append(np.geomspace(1e-20, 90, 150), odd).astype("float32")
    wanted = scipy.special.gammaincc(a.astype("float64"), x.astype("float64"))
    got = ow.gammaincc(a, x).numpy()
    np.testing.assert_allclose(got, wanted, np.finfo("float32").eps, 2e-45)
