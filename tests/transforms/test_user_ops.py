"""Ops of another library, transformed from their specs alone."""

import pickle

import numpy as np
import pytest
from libraries import build

import opwright as ow

SPEC = """
- op: soft_clip
  args: (Tensor x, float limit = 1.0)
  output: Tensor(out)
  formula: limit * tanh(x / limit)

- op: sq
  args: (Tensor x)
  output: Tensor(out)
  kernel: {expr: x * x}
  backward: sq_grad
- backward_op: sq_grad
  forward: sq
  formula: {x_grad: 2 * x * out_grad}

- op: running
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {shape: "x[n] -> out[n]", dtype: x}
  kernel: {expr: xp.cumsum(x * x)}
  backward: running_grad
- backward_op: running_grad
  forward: running
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  kernel: {expr: "2 * x.conj() * xp.cumsum(out_grad[::-1])[::-1]"}

- op: share
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {shape: "x[...] -> out[...]", dtype: x}
  kernel: {expr: x / x.sum()}

- op: scan
  args: (Tensor x, int axis = 0)
  output: Tensor(out)
  infer_meta: {shape: "x[...] -> out[...]", dtype: x}
  kernel: {expr: "xp.cumsum(x, axis)"}

- op: turn
  args: (Tensor x, IntArray axis = {})
  output: Tensor(out)
  roles: {axis: axes_of(x)}
  infer_meta: {shape: "x[*s] -> out[*s]", dtype: x}
  kernel: {expr: "xp.roll(x, 1, axis or None)"}

- op: swap
  args: (Tensor x, int axis = 0, int other_axis = 1)
  output: Tensor(out)
  roles: {axis: axis_of(x)}
  infer_meta: {shape: "x[*s] -> out[*s]", dtype: x}
  kernel: {expr: "x.swapaxes(axis, other_axis).copy()"}

- op: norm
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {shape: "x[..., n] -> out[...]", dtype: x}
  kernel: {expr: "xp.linalg.vector_norm(x, axis=-1)"}
  batch: norm(x)

- op: leaning
  args: (Tensor x, Tensor w, float power = 2.0)
  output: Tensor(out)
  infer_meta: {shape: "x[..., n, n], w[..., n] -> out[..., n]", dtype: x}
  kernel: {expr: "(xp.linalg.inv(x) * w[..., None, :]).sum(-1) / xp.sum(w**power, axis=-1, keepdims=True)"}

- op: misaligned
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {shape: "x[..., n] -> out[..., n]", dtype: x}
  kernel: {expr: x / x.sum(-1)}

- op: by_size
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {shape: "x[..., n] -> out[...]", dtype: x}
  kernel: {expr: x.sum(-1) / x.size}

- op: draw
  args: (IntArray shape)
  output: Tensor(out)
  random: true
  infer_meta: {shape: "-> out[*shape]", dtype: float64}
  kernel: {func: draw}
  batch: draw([batch_size, *shape])

- op: misbatched
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {shape: "x[*s] -> out[]", dtype: x}
  kernel: {expr: x.sum()}
  batch: misbatched(x)

- op: clipped
  doc: The gradient of x is scaled to length one, which no formula would derive.
  args: (Tensor x, Tensor w)
  output: Tensor(out)
  formula: x * w
  backward: clipped_grad
- backward_op: clipped_grad
  forward: clipped
  formula:
    x_grad: out_grad / sqrt(sum(out_grad * out_grad))
    w_grad: out_grad * x

- op: pair
  args: (Tensor[] xs)
  output: Tensor(total), Tensor(cubes)
  formula:
    total: sum(xs[0]) + sum(xs[1])
    cubes: xs[0] ** 3
  backward: pair_grad
- backward_op: pair_grad
  forward: pair
  formula:
    xs_grad: "[10 * total_grad + 3 * xs[0] ** 2 * cubes_grad, expand(total_grad, xs[1].shape)]"

- op: centred
  args: (Tensor x)
  output: Tensor(out), Tensor(middle)
  infer_meta: {shape: "x[n] -> out[n], middle[]", dtype: x}
  kernel: {expr: "(x - x.mean(), x.mean())"}
  backward: centred_grad
- backward_op: centred_grad
  forward: centred
  formula: {x_grad: out_grad - mean(out_grad)}

- op: noise
  args: (Tensor x)
  output: Tensor(out)
  random: true
  infer_meta: {shape: "x[*s] -> out[*s]", dtype: x}
  kernel: {func: noise}
  backward: noise_grad
- backward_op: noise_grad
  forward: noise
  formula: {x_grad: out_grad}

- op: counted
  args: (Tensor x, Tensor total)
  output: Tensor(out), Tensor(total_out)
  formula: {out: x * 2, total_out: total + sum(x)}
  view: (total -> total_out)
"""
KERNELS = """
import numpy as np

rng = np.random.default_rng(0)

def draw(xp, *, shape):
    return rng.normal(size=shape)

def noise(xp, x):
    return x + rng.normal(size=x.shape).astype(x.dtype)
"""


@pytest.fixture(scope="module")
def lib(tmp_path_factory):
    return build(tmp_path_factory.mktemp("user"), SPEC, kernels=KERNELS)


def drawn(*shape):
    return ow.tensor(np.random.default_rng(len(shape)).normal(size=shape))


def close(got, wanted):
    np.testing.assert_allclose(got, wanted, 1e-6, 1e-9)


def slope(f):
    return lambda x: ow.jvp(f, (x,), (ow.full_like(x, 1),))[1]


def test_forward_mode_follows_a_formula(lib):
    x = ow.tensor([0.0, 1.0, 2.0])
    got = slope(lambda x: lib.soft_clip(x, 2))(x)
    np.testing.assert_allclose(got, [1, 0.786448, 0.419974], atol=1e-6)


@pytest.mark.parametrize("outer", [slope, ow.grad])
@pytest.mark.parametrize("inner", [slope, ow.grad])
def test_nested_derivatives_of_a_kernel_lose_no_term(lib, outer, inner):
    assert outer(inner(lambda x: lib.sq(lib.sq(x))))(ow.tensor(3.0)) == 108


@pytest.mark.parametrize("factor", [1, 1 - 2j])
def test_forward_mode_through_an_opaque_gradient(lib, factor):
    x, t = drawn(4) * factor, drawn(2, 4)[0] * factor
    close(ow.jvp(lib.running, (x,), (t,))[1], np.cumsum((2 * x * t).numpy()))


def test_what_an_opaque_gradient_cannot_give_is_refused(lib):
    with pytest.raises(ow.GradientError, match="running_grad has no gradient"):
        slope(slope(lib.running))(drawn(3))
    with pytest.raises(ow.GradientError, match="at most 4096"):
        slope(lib.running)(drawn(5000))


@pytest.mark.parametrize("derivative", [slope, ow.jacobian])
def test_a_missing_gradient_matters_only_if_it_is_needed(lib, derivative):
    x = drawn(3)
    with pytest.raises(ow.GradientError, match="share has no gradient"):
        derivative(lambda x: lib.share(x) * 2)(x)
    with pytest.raises(ow.GradientError, match="through its output middle"):
        derivative(lambda x: lib.centred(x)[1])(x)
    close(derivative(lambda x: lib.centred(x)[0] + lib.share(x).detach())(x).sum(), 0)


@pytest.mark.parametrize(
    "name", ["share", "scan", "turn", "swap", "norm", "misaligned", "by_size"]
)
@pytest.mark.parametrize("size", [1, 3])
def test_a_loose_spec_does_not_mix_the_elements(lib, name, size):
    op, x = getattr(lib, name), drawn(size, 3, 3)
    close(ow.vmap(op)(x), [op(each).numpy() for each in x])
    assert ow.vmap(op)(x[:0]).shape == (0, *op(x[0]).shape)


def test_roles_and_the_batch_key_spare_the_loop(lib):
    meta, x = ow.TensorMeta(("batch", 2, 3), "float64"), drawn(4, 2, 3)
    program = ow.capture(ow.vmap(lambda x: lib.norm(lib.turn(x, 0))), meta)
    close(program(x), np.linalg.norm(np.roll(x.numpy(), 1, 1), axis=2))
    with pytest.raises(ow.TraceError, match="share.*fixed size"):
        ow.capture(ow.vmap(lib.share), meta)


def test_a_kernel_that_plainly_keeps_leading_axes_apart_needs_no_loop(lib):
    x, w = drawn(3, 3, 3), drawn(3, 3, 3) + 1
    meta = ow.TensorMeta(("batch", 3, 3), "float64")
    program = ow.capture(ow.vmap(lib.leaning), meta, meta)
    close(program(x, w), [lib.leaning(x[i], w[i]).numpy() for i in range(3)])
    shared = ow.vmap(lib.leaning, (0, None))(x, w[0])
    close(shared, [lib.leaning(each, w[0]).numpy() for each in x])


def test_a_batch_formula_can_draw_for_the_whole_batch(lib):
    meta = ow.TensorMeta(("batch",), "float64")
    program = ow.capture(ow.vmap(lambda x: x + lib.draw([2])), meta)
    assert len(np.unique(program(np.zeros(3)))) == 6


def test_a_batch_formula_is_held_to_the_spec(lib):
    with pytest.raises(ow.KernelError, match="`batch` gave"):
        ow.vmap(lib.misbatched)(drawn(2, 3))


def test_a_declared_gradient_stays_in_force_under_vmap(lib):
    x, w, seed = drawn(2, 4, 3), drawn(3), drawn(2, 4, 3) + 1
    unit = seed.numpy() / np.linalg.norm(seed, axis=-1, keepdims=True)
    mapped = ow.vmap(ow.vmap(lib.clipped, (0, None)), (0, None))
    captured = ow.capture(mapped, ow.TensorMeta(("batch", 4, 3), x.dtype), w)
    for f in (
        mapped,
        captured,
        captured.decompose(),
        pickle.loads(pickle.dumps(captured)),
    ):
        leaves = [ow.tensor(each, requires_grad=True) for each in (x, w)]
        by_tape = ow.gradients(f(*leaves), leaves, seed)
        for x_grad, w_grad in ow.vjp(f, x, w)[1](seed), by_tape:
            close(x_grad, unit)
            close(w_grad, (seed * x).sum([0, 1]))


def test_a_declared_gradient_with_lists_and_several_outputs(lib):
    def f(x, y):
        total, cubes = lib.pair([x, y])
        return total * cubes.sum()

    def mapped(x, y):
        return ow.vmap(f, (0, None))(x, y).sum()

    def looped(x, y):
        return f(x[0], y) + f(x[1], y)

    x, y = drawn(2, 3), drawn(2)
    for argnums in 0, 1:
        for transform in ow.grad, ow.hessian:
            close(transform(mapped, argnums)(x, y), transform(looped, argnums)(x, y))
    close(*[ow.jvp(each, (x, y), (x, y))[1] for each in (mapped, looped)])


def test_every_element_draws_its_own_numbers(lib):
    def distinct(values):
        return len(np.unique(values)) == values.size

    def draw(x):
        return ow.vmap(ow.vmap(lambda: lib.noise(x), axis_size=2), axis_size=3)()

    zero = ow.tensor([0.0, 0.0])
    assert distinct(ow.vmap(lib.noise)(zero))
    assert distinct(draw(zero))
    assert distinct(ow.capture(draw, zero)(zero))
    values, tangents = ow.jvp(draw, (zero,), (zero + 1,))
    assert distinct(values) and (tangents.numpy() == 1).all()
    assert distinct(ow.vmap(ow.grad(lambda x: lib.noise(x) ** 2))(zero))


def test_an_op_that_updates_an_input_does_so_once(lib):
    total, x = ow.tensor(0.0), ow.tensor([1.0, 2.0])
    close(ow.grad(lambda x: lib.counted(x, total)[0].sum())(x), [2, 2])
    assert total == 3
    with pytest.raises(ow.TraceError, match="outlives"):
        ow.vmap(lambda x: lib.counted(x, total)[0])(x)
    assert total == 3


def test_an_attribute_is_never_differentiated_in_silence(lib):
    def f(x, limit):
        return lib.soft_clip(x, limit)

    for derivative in ow.grad, slope:
        with pytest.raises(ow.GradientError, match="limit is an attribute"):
            derivative(lambda limit: f(1.0, limit))(ow.tensor(2.0))
    with pytest.raises(ow.GradientError, match="limit is an attribute"):
        ow.grad(lambda limit: ow.grad(f)(1.0, limit))(2.0)
    with pytest.raises(ow.GradientError, match="limit is an attribute"):
        ow.grad(lambda limits: ow.vmap(f)(limits, limits).sum())(drawn(2))
    close(ow.grad(lambda x: f(x, x.detach()))(2.0), 1 - np.tanh(1) ** 2)


def test_an_attribute_can_be_mapped(lib):
    x, limits = drawn(3), ow.tensor([1.0, 2.0, 4.0], "float64")
    close(ow.vmap(lib.soft_clip)(x, limits), limits * ow.tanh(x / limits))
    close(ow.vmap(ow.grad(lib.soft_clip))(x, limits), 1 - ow.tanh(x / limits) ** 2)
    close(ow.vmap(ow.grad(ow.scale))(x, limits), limits)
