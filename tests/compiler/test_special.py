"""Fused special functions against mpmath, and at their ends against the kernels."""

from functools import partial

import mpmath as mp
import numpy as np
import pytest
from compiling import awkward

import opwright as ow

rng = np.random.default_rng(0)
POSITIVE = [*10 ** rng.uniform(-9, 6, 12), *rng.uniform(0, 12, 20)]
ZEROS = [1 + 2**-20, 2 - 2**-20, 1.4616321]
NEGATIVE = [*-(10 ** rng.uniform(-9, 2, 8)), -0.5, -7.5]
BOTH = [*rng.uniform(-80, 80, 10), *rng.uniform(-9, 9, 20), 1e-30, -1e-5]
INSIDE = [
    *rng.uniform(-1, 1, 20),
    *(1 - 2.0 ** -np.arange(1, 54, 4)),
    1 - 2**-24,
    1e-30,
]


def scaled(order):
    return lambda x: mp.besseli(order, x) * mp.exp(-abs(x))


CASES = {
    "lgamma": (ow.lgamma, lambda x: mp.loggamma(x).real, POSITIVE + ZEROS + NEGATIVE),
    "digamma": (ow.digamma, mp.digamma, POSITIVE + ZEROS + NEGATIVE[:-1]),
    **{
        f"polygamma{n}": (
            partial(ow.polygamma, n=n),
            partial(mp.psi, n),
            [x for x in POSITIVE[::2] + NEGATIVE if abs(x) > 1e-3],
        )
        for n in (1, 2, 7)
    },
    "erfinv": (ow.erfinv, mp.erfinv, INSIDE),
    "i0": (ow.i0, partial(mp.besseli, 0), BOTH),
    "i1": (ow.i1, partial(mp.besseli, 1), BOTH),
    "i0e": (ow.i0e, scaled(0), BOTH + POSITIVE),
    "i1e": (ow.i1e, scaled(1), BOTH + POSITIVE),
}


def fused(function, *arrays):
    compiled = ow.jit(lambda *tensors: function(*tensors))
    result = compiled(*arrays).numpy()
    assert "0 left out" in compiled.explain(*arrays)
    return result


@pytest.mark.parametrize(("dtype", "units"), [("float32", 1), ("float64", 16)])
@pytest.mark.parametrize("name", CASES)
def test_keeps_its_digits(name, dtype, units):
    function, exact, points = CASES[name]
    ends = [0, -0.0, 1, 2, -1, -2, 1e30, -1e30, np.inf, -np.inf, np.nan]
    x = np.array([*ends, *points], dtype)
    at_ends, got = np.split(fused(function, x), [len(ends)])
    with mp.workdps(30):
        wanted = [float(exact(mp.mpf(each))) for each in x[len(ends) :].tolist()]
    rtol = units * np.finfo(dtype).eps
    np.testing.assert_allclose(got, wanted, rtol)
    np.testing.assert_allclose(at_ends, function(x[: len(ends)]).numpy(), rtol)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["nextafter", "remainder", "floor_divide"])
def test_has_the_bits_of_numpy(name, dtype):
    sizes = rng.normal(size=150) * 2.0 ** rng.integers(-30, 30, 150)
    x = np.concatenate([awkward(dtype), sizes, np.arange(-50, 50) / 10], dtype=dtype)
    got = fused(getattr(ow, name), x[:, None], x)
    with np.errstate(all="ignore"):
        wanted = getattr(np, name)(x[:, None], x)
    np.testing.assert_array_equal(got, wanted)
    assert (np.signbit(got) == np.signbit(wanted))[wanted == wanted].all()
