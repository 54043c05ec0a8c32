"""The elementary functions keep their stated bounds over the whole range."""

import mpmath
import numpy as np
import pytest
import scipy.special
from compiling import awkward

import opwright as ow
from opwright.runtime.compiler.cpu.functions import ULPS

rng = np.random.default_rng(0)
# For each function, the range in which it changes.
RANGES = {
    **dict.fromkeys(["exp", "expm1"], {"float32": 105, "float64": 746}),
    **dict.fromkeys(["log", "log1p", "tanh", "erf"], {"float32": 4, "float64": 6}),
    "erfc": {"float32": 10.2, "float64": 27.4},
    **dict.fromkeys(["sin", "cos"], {"float32": 2e5, "float64": 2e12}),
}


def reference(name):
    return getattr(scipy.special if name.startswith("erf") else np, name)


def anywhere(dtype, count):
    """Floats with random bits."""
    return rng.integers(0, 256, count * np.dtype(dtype).itemsize, "uint8").view(dtype)


def check(got, exact, bound):
    """`exact` is wider. Zeros, infinities and NaN must be the same, sign and all."""
    rounded = exact.astype(got.dtype)
    usual = np.isfinite(rounded) & (exact != 0)
    np.testing.assert_array_equal(got[~usual], rounded[~usual])
    assert (np.signbit(got) == np.signbit(exact))[exact == exact].all()
    unit = np.spacing(np.nextafter(abs(rounded[usual]), 0))
    bound = np.broadcast_to(bound, got.shape)[usual]
    assert (abs(got[usual] - exact[usual]) / unit - bound).max() <= 0


def by_mpmath(name, x):
    with mpmath.workprec(80):
        return np.array([str(getattr(mpmath, name)(each)) for each in x], np.longdouble)


@pytest.fixture(autouse=True)
def quietly():
    with np.errstate(all="ignore"):
        yield


def wider(dtype):
    if dtype == "float64" and np.finfo(np.longdouble).nmant < 63:
        pytest.skip("this platform has no float wider than float64 to compare with")
    return np.float64 if dtype == "float32" else np.longdouble


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", RANGES)
def test_bounds(name, dtype):
    is_slow = name.startswith("erf") and dtype == "float64"
    count, limit = 500 if is_slow else 60_000, RANGES[name][dtype]
    spread = [rng.uniform(-size, size, count) for size in (limit, 1.5)]
    near_zeros = np.arange(count if name in ("sin", "cos") else 0) * (np.pi / 2)
    x = np.concatenate(
        [anywhere(dtype, count), awkward(dtype), *spread, near_zeros], dtype=dtype
    )
    if is_slow:
        exact, inside = reference(name)(x).astype(wider(dtype)), (abs(x) < 30) & (
            x != 0
        )
        exact[inside] = by_mpmath(name, x[inside])
    else:
        exact = reference(name)(x.astype(wider(dtype)))
    bound = 7 if (name, dtype) == ("erfc", "float32") else ULPS[name]
    check(ow.jit(getattr(ow, name))(x).numpy(), exact, bound)


@pytest.mark.parametrize(("dtype", "limit"), [("float32", 12.9), ("float64", 37.5)])
def test_gelu_keeps_the_digits_of_its_tail(dtype, limit):
    x = rng.uniform(-limit, 6, 1000).astype(dtype)
    exact = x * by_mpmath("ncdf", x.tolist()).astype(wider(dtype))
    check(ow.jit(ow.gelu)(x).numpy(), exact, 16 + x * x / 2)


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_slope_of_gelu_is_that_of_its_formula(dtype, approximate):
    x = np.append(rng.uniform(-9, 6, 1000), awkward(dtype)).astype(dtype)
    slope = ow.grad(lambda x: ow.gelu(x, approximate).sum())
    got, wanted = ow.jit(slope)(x).numpy(), slope(x.astype("float64")).numpy()
    # Beside its zero the slope is a difference.
    scale = abs(wanted) + (abs(x.astype("float64") + 0.75) < 0.5)
    info, rounded = np.finfo(dtype), wanted.astype(dtype)
    bound = (1 if dtype == "float16" else 100) * info.eps * scale
    is_near = abs(got - wanted) <= bound + info.smallest_subnormal
    assert (is_near | np.isnan(got) & np.isnan(wanted)).all()
    assert not got[(rounded == 0) & (x < -40)].any()
    mixed = x[:9], np.ones(9), approximate
    assert np.array_equal(ow.jit(ow.backward.gelu_grad)(*mixed), got[:9])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_powers(dtype):
    power, count = ow.jit(lambda x, y: x**y), 40_000
    special = np.append(awkward(dtype), [2, -2, 3, -3, 0.5]).astype(dtype)
    bases = np.append(abs(anywhere(dtype, count)), rng.uniform(0.5, 2, count))
    # Exponents that take each base anywhere in the range of results.
    exponents = rng.uniform(-1, 1, 2 * count) * RANGES["exp"][dtype] / np.log(bases)
    x = np.append(np.repeat(special, special.size), bases).astype(dtype)
    y = np.append(np.tile(special, special.size), exponents).astype(dtype)
    check(power(x, y).numpy(), x.astype(wider(dtype)) ** y, ULPS["pow"])
    whole, small = np.arange(-15, 16, dtype=dtype)[:, None], np.arange(7, dtype=dtype)
    assert (
        power(whole, small).tolist()
        == (whole.astype(int) ** small.astype(int)).tolist()
    )


def test_constant_powers():
    exponents = 0, 1, 2, 3, -1, 0.5, 1.5
    x = np.append(awkward("float32"), anywhere("float32", 5000))
    x = x[x == x]
    results = ow.jit(lambda x: [x**n for n in exponents])(x)
    for exponent, result in zip(exponents, results, strict=True):
        check(result.numpy(), x.astype("float64") ** exponent, ULPS["pow"])


def test_exact_values():
    zero = ow.tensor([0.0])
    found = ow.jit(lambda x: [ow.exp(x), ow.cos(x), ow.erfc(x), ow.log(x + 1)])(zero)
    assert [each.item() for each in found] == [1, 1, 1, 0]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("step", [1, 2, -1, 3])
def test_long_loops_give_the_bits_of_short_ones(dtype, step):
    f = ow.jit(lambda x: ow.where(x > -1, ow.erfc(x), x))
    x = rng.uniform(-3, 9, (2**18 + 63) * abs(step)).astype(dtype)[::step]
    pieces = [f(each).numpy() for each in np.array_split(x, 2)]
    np.testing.assert_array_equal(f(x).numpy(), np.concatenate(pieces))
