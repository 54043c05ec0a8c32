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
