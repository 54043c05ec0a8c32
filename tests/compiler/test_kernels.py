"""Fused kernels give NumPy's values: every dtype, layout, tail and way to reduce."""

import itertools

import numpy as np
import pytest
from compiling import DTYPES, awkward, kernels, same_bits, wide

import opwright as ow

rng = np.random.default_rng(0)


def arithmetic(x, y):
    found = [x + y, x * y, ow.maximum(x, y), ow.minimum(x, y), x < y, x <= y, x != y]
    found.append(ow.where(x == y, x, y))
    if x.dtype != bool:
        found += [x - y, -x, abs(x), ow.sign(x), x // y, x % y, ow.relu(x)]
    if x.meta.inexact:
        found += [x / y, ow.sqrt(x), ow.floor(x), ow.ceil(x), ow.copysign(x, y)]
        return [*found, x * y + x]
    found += [x & y, x | y, x ^ y, ~x]
    if x.dtype != bool:
        found += [x << y, x >> y, ow.bitwise_right_shift(x, y, False), x**3]
    return found


@pytest.mark.parametrize("dtype", DTYPES)
def test_arithmetic_is_exact_on_awkward_values(dtype):
    values = awkward(dtype)
    x, y = np.repeat(values, len(values)), np.tile(values, len(values))
    x, y, compiled = ow.asarray(x), ow.asarray(y), ow.jit(arithmetic)
    same_bits(compiled(x, y), arithmetic(x, y))
    assert "0 left out" in compiled.explain()


@pytest.mark.parametrize("dtype", DTYPES)
def test_casts_are_exact(dtype):
    def casts(x):
        return [ow.cast(x, each) for each in DTYPES]

    # Halfway between two halves, and just past it, which rounding twice gets wrong.
    extra = np.array(
        [1 + 2.0**-11, 1 + 2.0**-11 + 2.0**-40, 1 + 2.0**-8, 65519.9, 300.7]
    )
    with np.errstate(all="ignore"):
        x = ow.asarray(np.append(awkward(dtype), extra.astype(awkward(dtype).dtype)))
    same_bits(ow.jit(casts)(x), casts(x))


def test_tails_touch_nothing_beyond_the_array():
    compiled = ow.jit(lambda x: x.add_(1))
    for size in 1, 2, 15, 31, 32, 33, 100, 16385:
        memory = np.zeros(size + 128, "float32")
        compiled(ow.asarray(memory[64:-64]))
        assert memory.sum() == size == memory[64:-64].sum()


LAYOUTS = {
    "transposed": lambda a: a.T.copy().T,
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "every other": lambda a: np.repeat(a, 2, 1)[:, ::2],
    "every third": lambda a: np.repeat(a, 3, 1)[:, ::3],
    "broadcast": lambda a: np.broadcast_to(a[0], a.shape),
    "field": lambda a: np.rec.fromarrays([a > 0, a]).f1.view(np.ndarray),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(5, 7), (75, 261)])
def test_layouts(layout, shape):
    x, y = rng.integers(-9, 9, (2, *shape)).astype("float32")
    x = LAYOUTS[layout](x)
    got = ow.jit(lambda x, y: (x * y + 1, x.max(1), x.sum(0)))(x, y)
    for a, b in zip(got, (x * y + 1, x.max(1), x.sum(0)), strict=True):
        np.testing.assert_array_equal(a.numpy(), b)


@pytest.mark.parametrize("dtype", ["float64", "int8", "bool"])
def test_transposed_operands_of_other_widths(dtype):
    x = rng.integers(0, 2, (3, 33, 1030)).astype(dtype)
    y = rng.integers(0, 2, (3, 1030, 33)).astype(dtype)
    got = ow.jit(lambda x, y: x * y.mT)(x, y)
    np.testing.assert_array_equal(got.numpy(), x * y.mT, strict=True)


@pytest.mark.parametrize(
    "shape", [(3, 5, 4), (70, 3, 37), (2, 3, 66000), (66000, 2, 1), (300, 1, 230)]
)
def test_reductions_over_any_axes(shape):
    x = rng.integers(-99, 99, shape).astype("float32")
    scale = rng.integers(1, 3, shape[-1]).astype("float32")
    every = [a for n in (1, 2, 3) for a in itertools.combinations(range(3), n)]
    compiled = ow.jit(lambda x, s: [((x * s).sum(a), x.max(a)) for a in every])
    for axes, (total, peak) in zip(every, compiled(x, scale), strict=True):
        np.testing.assert_array_equal(total.numpy(), (x * scale).sum(axes))
        np.testing.assert_array_equal(peak.numpy(), x.max(axes))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float64"])
def test_reductions_of_other_dtypes(dtype):
    def reductions(x):
        return x.sum(1), x.sum(0), x.min(1), x.max(0), ow.argmax(x, 1), x[:, :3].prod(1)

    x = ow.asarray(rng.integers(0, 5, (70, 45)).astype(dtype))
    same_bits(ow.jit(reductions)(x), reductions(x))


def test_reductions_keep_nan_and_infinity():
    def reductions(x):
        return x.max(1), x.min(1), x.sum(1), ow.argmax(x, 1), x.max(0), x.sum(0)

    for dtype in "float32", "float64":
        x = np.ones((70, 70), dtype)
        x[range(60), range(60)] = [np.nan, np.inf, -np.inf] * 20
        x[69] = -0.0
        same_bits(ow.jit(reductions)(x), reductions(ow.asarray(x)))
    assert ow.jit(ow.argmax)(np.array([np.nan, 4.6])).item() == 0
    assert ow.jit(ow.max)(ow.tensor(3.0)).numpy() == np.array(3.0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_long_sums_are_accurate_and_ignore_the_thread_count(dtype, threads):
    x = np.full(3_000_001, 0.1, dtype)
    exact = np.longdouble(x[0]) * x.size
    noise = rng.normal(size=(3000, 700)).astype(dtype)
    compiled, results = ow.jit(lambda x, y: (x.sum(), y.sum(), y.sum(0), y.sum(1))), []
    for count in 1, 2, 5:
        threads(count)
        results.append(compiled(x, noise))
        same_bits(results[-1], results[0])
    total, _, columns, _ = results[0]
    assert abs(total.item() - exact) <= np.spacing(total.numpy())
    wanted = noise.sum(0, np.longdouble)
    assert abs(columns.numpy() - wanted).max() <= abs(noise.sum(0) - wanted).max()


def test_indices_are_64_bits():
    seven = np.broadcast_to(np.array(7, "uint8"), 2**33)
    picked = ow.jit(lambda x: (x + ow.iota(x.shape))[2**32 + 5 :: 2**31])(seven)
    assert picked.tolist() == [2**32 + 12, 2**32 + 2**31 + 12]


def gradient_of(f):
    def gradient(grad, *args):
        return ow.vjp(f, *args)[1](grad)

    return gradient


@pytest.mark.parametrize(
    ("f", "extra", "forward", "backward"),
    [
        (ow.softmax, [], 1, 1),
        (lambda x: ow.softmax(x, 1), [], 1, 1),
        (ow.gelu, [], 1, 1),
        (lambda x, w, b: ow.layer_norm(x, w, b, 1e-5, 2), [(66,), (66,)], 1, 2),
        (ow.rms_normalize, [(66,)], 1, 2),
        (lambda x: ow.concat([-x[..., 33:], x[..., :33]], -1) * x, [], 1, 1),
    ],
)
def test_layers_and_their_gradients_fuse(f, extra, forward, backward):
    shapes = [(3, 70, 66), (3, 70, 66), *extra]
    args = [ow.tensor(rng.normal(size=shape), "float32") for shape in shapes]
    for function, given, most in (f, args[1:], forward), (
        gradient_of(f),
        args,
        backward,
    ):
        compiled = ow.jit(function)
        got, wanted = compiled(*given), function(*map(wide, given))
        assert kernels(compiled) <= most
        for a, b in zip(
            *[x if type(x) is tuple else [x] for x in (got, wanted)], strict=True
        ):
            np.testing.assert_allclose(a.numpy(), b.numpy(), rtol=2e-5, atol=2e-5)


def test_slices_joins_and_their_gradients():
    def f(x):
        y = x.clone()
        y[1:4:2, ::-3] = x[0, :3] * 2
        z = ow.concat([y[:, 2:], ow.flip(x, [1])[:, :2]], 1) * ow.concat([x[2:], y[:2]])
        return ow.stack([z, -z], -1).reshape([5, -1])[::2, 1:] ** 2

    x = ow.tensor(rng.integers(-4, 4, (5, 8)), "float64")
    both = ow.value_and_grad(lambda x: f(x).sum())
    np.testing.assert_array_equal(ow.jit(f)(x).numpy(), f(x).numpy())
    np.testing.assert_array_equal(ow.jit(both)(x)[1].numpy(), both(x)[1].numpy())


def test_gathers_fuse_and_check_their_indices():
    def loss(x, labels):
        return ow.cross_entropy_with_softmax(x, labels)[1].mean()

    x, labels = ow.tensor(rng.normal(size=(9, 40))), rng.integers(0, 40, (9, 1))
    both = ow.value_and_grad(loss)
    compiled = ow.jit(both)
    for a, b in zip(compiled(x, labels), both(x, labels), strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), rtol=1e-12)
    assert "0 left out" in compiled.explain()
    pick = ow.jit(lambda x, at: (x * 2)[at] + 1)
    assert pick(x, np.array([-9, 8])).tolist() == (x.numpy()[[-9, 8]] * 2 + 1).tolist()
    for wrong in 9, -10, 2**40:
        with pytest.raises(ow.IndexingError, match=f"index {wrong} is out of bounds"):
            pick(x, np.array([0, wrong]))


def test_many_axes_of_two_take_one_kernel():
    x = rng.normal(size=[2] * 14)
    compiled = ow.jit(lambda x: x + x.T)
    np.testing.assert_array_equal(compiled(x).numpy(), x + x.T)
    assert kernels(compiled) == 1


def test_a_long_chain_is_split_and_right():
    def chain(x):
        for step in range(400):
            x = x * 0.5 + step
        return x

    x = ow.tensor(rng.normal(size=50))
    same_bits([ow.jit(chain)(x)], [chain(x)])


@pytest.mark.parametrize("shape", [(33, 129), (150, 271), (70, 4099), (515, 4227)])
def test_transposed_tiles_with_ragged_edges(shape):
    x, y = np.random.default_rng(0).random((2, *shape), "float32")
    found = ow.jit(lambda a, b: a * b.T + 1)(x, np.ascontiguousarray(y.T))
    np.testing.assert_array_equal(found.numpy(), x * y + 1)
