"""Zeros, infinities, NaN and extremes give one result, however an op is run."""

import mpmath as mp
import numpy as np
import pytest
from compiling import awkward

import opwright as ow
from opwright.generated import definitions
from opwright.runtime.compiler.eager import FUSED_FROM
from opwright.runtime.core.dtypes import expand_kinds
from opwright.runtime.core.op import Op

ELEMENTWISE = {
    name: op
    for name, op in vars(definitions).items()
    if isinstance(op, Op)
    and op.elementwise
    and not op.random
    and "float32" in expand_kinds(op.dtype.accepts or ("float",))
    and name not in ("where", "complex", "cast", "fill")
}
CALLS = [(name, ()) for name in ELEMENTWISE if name != "polygamma"] + [
    ("polygamma", (2,)),
    *[(name, (-2.0,)) for name in ("elu", "celu", "leaky_relu", "softplus", "scale")],
    *[(name, (0.0,)) for name in ("elu", "leaky_relu", "clip", "softshrink")],
    *[("pow", (power,)) for power in (-3, -0.5, 0.5, 3)],
]


def assert_alike(found, wanted, inputs):
    """Signs must agree, and values but for rounding."""
    found, wanted = (np.asarray(each, "float64") for each in (found, wanted))
    with np.errstate(all="ignore"):
        tiny = float(np.finfo(inputs[0].dtype).tiny)
        alike = np.isclose(found, wanted, 1e-4, tiny, equal_nan=True)
    alike &= (np.signbit(found) == np.signbit(wanted)) | np.isnan(wanted)
    assert alike.all(), np.stack([*inputs, found, wanted], 1)[~alike]


@pytest.mark.parametrize(("name", "attrs"), CALLS, ids=str)
def test_every_size_and_jit_agree(name, attrs):
    op = ELEMENTWISE[name]
    rng = np.random.default_rng(CALLS.index((name, attrs)))
    grids = np.meshgrid(*[awkward(rng.choice(["float32", "float64"]))] * len(op.inputs))
    order = rng.permutation(grids[0].size)
    inputs = [grid.ravel()[order] for grid in grids]

    def run(*tensors):
        return op.function(*tensors, *attrs)

    wanted = run(*inputs).numpy()
    # NumPy has other loops for strides, and for what is left after whole vectors.
    assert_alike(run(*[x[::-1] for x in inputs])[::-1], wanted, inputs)
    assert_alike(ow.jit(run)(*inputs), wanted, inputs)
    size = FUSED_FROM if name != "gammaincc" else len(order)  # which is never fused
    large = run(*[np.resize(x, size) for x in inputs])
    assert_alike(large[: len(order)], wanted, inputs)


def test_lerp_starts_from_the_nearer_end():
    y = ow.tensor(2.0**127)
    for run in ow.lerp, ow.jit(ow.lerp):
        assert run(y * 0, y, ow.tensor(-1.0)).item() == -(2.0**127)


def logistic(z):
    return 1 / (1 + mp.exp(-z))


@pytest.mark.parametrize(
    ("function", "exact", "points"),
    [
        (ow.lgamma, lambda x: mp.loggamma(x).real, [5e-324, -5e-324, 1e-310, 1e305]),
        (ow.i0, lambda x: mp.besseli(0, x), [710.0, -713.5, 714.5, 1e4]),
        (ow.i1, lambda x: mp.besseli(1, x), [710.0, -713.5, 714.5, -1e4]),
        (lambda x: ow.polygamma(x, 170), lambda x: mp.psi(170, x), [9.0, 80.0, 3e3]),
        (lambda x: ow.polygamma(x, 41), lambda x: mp.psi(41, x), [1e8, 2e8]),
        (ow.sigmoid, logistic, [-800 + 1j, -700 - 2j, 800 + 1j]),
        (ow.silu, lambda z: z * logistic(z), [-800 + 1j, -700 - 2j, 800 + 1j]),
    ],
)
def test_no_step_leaves_the_range_before_the_result_does(function, exact, points):
    wanted = [type(x)(exact(x)) for x in points]
    for run in function, ow.jit(function):
        np.testing.assert_allclose(run(np.array(points)), wanted, rtol=1e-12)


@pytest.mark.parametrize(
    ("function", "dtype", "x", "seed", "wanted"),
    [
        (ow.reciprocal, "float16", 2**-10, 2**-10, -(2**10)),
        (lambda y: 2**-14 / y, "float16", 2**-7, 2**10, -(2**10)),
        (lambda x: x**-1.0, "float16", 2**-10, 2**-10, -(2**10)),
        (lambda y: 1024 % y, "float16", 2**-10, 2**-10, -(2**10)),
        (ow.rsqrt, "float32", 2.0**-100, 2.0**-50, -(2.0**99)),
        (ow.mish, "float64", -711, 1, float(-710 * mp.exp(-711))),
    ],
)
def test_nor_does_a_factor_of_a_gradient(function, dtype, x, seed, wanted):
    _, pull_back = ow.vjp(function, ow.tensor(x, dtype))
    [found] = pull_back(ow.tensor(seed, dtype))
    assert found.item() == pytest.approx(wanted, rel=1e-12, abs=0)


@pytest.mark.parametrize(("dtype", "x"), [("float32", -90), ("float64", -713)])
def test_silu_and_its_slope_last_until_they_are_subnormal(dtype, x):
    def run(t):
        return ow.silu(t), ow.grad(lambda t: ow.silu(t).sum())(t)

    for each, size in (run, 2), (run, 1000), (run, FUSED_FROM), (ow.jit(run), 2):
        value, slope = each(ow.tensor(np.resize([x, 1000], size), dtype))
        np.testing.assert_allclose(value[:2], [float(x * logistic(x)), 1000], 1e-5)
        np.testing.assert_allclose(slope[:2], [float((1 + x) * logistic(x)), 1], 1e-5)


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (ow.atan, lambda z: 1 / (1 + z * z)),
        (ow.atanh, lambda z: 1 / (1 - z * z)),
        (ow.asinh, lambda z: 1 / mp.sqrt(1 + z * z)),
    ],
)
def test_complex_slopes_hold_far_away_and_near_a_pole(function, slope):
    parts = np.array([1e-20, 1.001, -1.001, 1e25, -1e25], "float32")
    points = (parts[:, None] + 1j * parts).ravel()
    wanted = [complex(1e30 * mp.conj(slope(mp.mpc(complex(z))))) for z in points]
    [found] = ow.vjp(function, ow.tensor(points))[1](ow.full([25], 1e30, "complex64"))
    np.testing.assert_allclose(found, wanted, 2e-6)


@pytest.mark.parametrize(
    ("order", "row", "seed"),
    [
        (2, [3e30, -4e30], 1e20),
        (2, [3e-30, -4e-30], 1e-20),
        (3, [3e38, -2e38], 1e5),
        (0.5, [1e30, -1e-30], 1),
        (0.125, [1e-31, -1e12], 1e-10),
        (-1.5, [1e25, -2e25], 1e20),
    ],
)
def test_a_norm_and_its_gradient_do_not_depend_on_the_scale(order, row, seed):
    x = ow.tensor(row)
    exact = x.numpy().astype("float64")
    norm = np.linalg.norm(exact, order)
    out, pull_back = ow.vjp(lambda x: ow.p_norm(x, order), x)
    wanted = seed * np.sign(exact) * (abs(exact) / norm) ** (order - 1)
    np.testing.assert_allclose(out, norm, 1e-5)
    np.testing.assert_allclose(pull_back(ow.tensor(float(seed)))[0], wanted, 1e-5)


def test_an_epsilon_that_would_guard_nothing_is_refused():
    zeros = ow.zeros([1])
    with pytest.raises(ow.ArgumentError, match="epsilon is beyond the range"):
        ow.adagrad_(ow.ones([1]), zeros, ow.zeros([1]), 0.1, None, 1e-50)
    with pytest.raises(ow.ArgumentError, match="epsilon is beyond the range"):
        ow.log_loss(zeros, zeros, 1e-50)
