"""Each transform against what it means: a Python loop, differences, the eager tape."""

import itertools

import numpy as np
import pytest

import opwright as ow


def assigned(x, y):
    buffer = ow.full((2, 3), 0.5, x.dtype)
    row = buffer[1]
    buffer[:, 1] = y * y
    row *= x
    buffer[[0, 0], [2, 0]] = y
    return buffer * row


def written_through_views(x, y):
    z = x * 1
    column = z.T[0]
    column += y
    z[1, ::2] = column
    return z.reshape([6]).tanh_()


def product(transpose_x, transpose_y):
    return lambda x, y: ow.matmul(x, y, transpose_x, transpose_y)


PROGRAMS = {
    "broadcast": (lambda x, y: x * y / (2 + ow.tanh(y)), (2, 3), (3,)),
    "scalars": (lambda x, y: (x.sum() + y.mean()) * ow.softmax(x).max(), (), ()),
    "aligned": (lambda x, y: ow.add(x, y, 0) ** 2, (2, 3), (2,)),
    "where": (lambda x, y: ow.where(x > y, ow.exp(x), ow.relu(y)), (3,), (2, 1)),
    "reductions": (lambda x: x.sum(0) * x.mean() + x.max(-1, True), (3, 3)),
    "softmax": (lambda x: ow.softmax(x, 0) * ow.log_softmax(x), (3, 3)),
    "scans": (lambda x: ow.cumprod(x, 0) + ow.cumsum(x, -1), (3, 2)),
    "views": (lambda x: x.T.reshape([-1]).unsqueeze([0, 2]).squeeze(), (2, 3)),
    "nothing to squeeze": (lambda x: x.squeeze()[...], (2, 3)),
    "expand": (lambda x: ow.tile(x.expand([2, -1]), [2, 1, 2]), (3,)),
    "slices": (lambda x: x[1:, ::-2] * x[0, 1] + x[None, -1, :2], (3, 3)),
    "concat": (lambda x, y: ow.concat([x, y, x], -1), (2, 1), (2, 3)),
    "split": (lambda x: ow.split(x, [1, -1], 1)[1] ** 2, (2, 3)),
    "gather": (lambda x, y: x[(y > 0).cast("int64"), [1, 2]], (2, 3), (3, 1)),
    "put": (lambda x, y: ow.index_put(x, [np.array([1, 1, 0])], y), (2, 3), (3,)),
    "put at": (lambda x, y: ow.index_put(x, [(y > 0) * 1], y, True), (2,), (3,)),
    "scatter": (lambda x, y: ow.slice_scatter(x, y, 0, 1, 3, 1), (3, 2), (2,)),
    "empty": (lambda x: x.reshape([0, 2]).sum(0) + x.T.sum(), (2, 0)),
    "assigned": (assigned, (3,), (2,)),
    "written": (written_through_views, (2, 3), (2,)),
    "outer": (product(False, False), (3, 1), (1, 2)),
    "inverse": (lambda x: ow.inverse(x + 4 * np.eye(2)), (2, 2)),
    "stacks": (product(True, False), (2, 1, 3, 2), (3, 3, 1)),
    **{
        f"matmul {x} {y} {flip}": (product(*flip), x, y)
        for x, y in itertools.product([(3,), (3, 3), (2, 3, 3)], repeat=2)
        for flip in [(False, True), (True, False)]
    },
}
programs = pytest.mark.parametrize("name", PROGRAMS)


def drawn(shapes, seed=0):
    rng = np.random.default_rng(seed)
    return [ow.tensor(rng.normal(size=shape)) for shape in shapes]


def close(got, wanted, tolerance=1e-11):
    np.testing.assert_allclose(got, wanted, tolerance, tolerance, strict=True)


def batches(shapes, size):
    """Each choice of mapped arguments: `in_axes`, the arguments, and their elements."""
    for axes in itertools.product([0, None], repeat=len(shapes)):
        if 0 in axes:
            pairs = zip(shapes, axes, strict=True)
            xs = drawn([s if axis is None else (size, *s) for s, axis in pairs])
            elements = [
                [x if axis is None else x[i] for x, axis in zip(xs, axes, strict=True)]
                for i in range(size)
            ]
            yield axes, xs, elements


def squared(f):
    return lambda *xs: (f(*xs) ** 2).sum()


def by_tape(f, xs):
    leaves = [ow.tensor(x, requires_grad=True) for x in xs]
    return ow.gradients(f(*leaves), leaves)


@programs
@pytest.mark.parametrize("size", [0, 1, 3])
def test_vmap_is_a_loop(name, size):
    f, *shapes = PROGRAMS[name]
    shape = f(*drawn(shapes)).shape
    for axes, xs, elements in batches(shapes, size):
        wanted = np.reshape([f(*each).numpy() for each in elements], (size, *shape))
        close(ow.vmap(f, axes)(*xs), wanted)


@programs
def test_grad_and_vmap_nest_either_way(name):
    f, *shapes = PROGRAMS[name]
    loss, argnums = squared(f), tuple(range(len(shapes)))
    for axes, xs, elements in batches(shapes, 2):
        columns = zip(*[by_tape(loss, each) for each in elements], strict=True)
        inside = ow.vmap(ow.grad(loss, argnums), axes)(*xs)
        outside = ow.grad(squared(ow.vmap(f, axes)), argnums)(*xs)
        for axis, column, a, b in zip(axes, columns, inside, outside, strict=True):
            close(a, np.stack(column))
            close(b, np.stack(column) if axis == 0 else np.sum(column, 0))


@programs
def test_jvp_is_a_difference_quotient(name):
    f, *shapes = PROGRAMS[name]
    xs, ts = drawn(shapes), drawn(shapes, 1)

    def along(step):
        return f(*[x + step * t for x, t in zip(xs, ts, strict=True)])

    value, tangent = ow.jvp(f, xs, ts)
    close(value, f(*xs))
    close(tangent, (along(1e-6) - along(-1e-6)) / 2e-6, 1e-7)


@programs
def test_second_derivatives_agree_in_every_mode(name):
    f, *shapes = PROGRAMS[name]
    loss, xs = squared(f), drawn(shapes)
    wanted = ow.jacobian(ow.grad(loss))(*xs)
    close(ow.hessian(loss)(*xs), wanted)
    columns = ow.jacobian(loss, forward=True)
    close(ow.jacobian(columns)(*xs), wanted)
    close(ow.jacobian(columns, forward=True)(*xs), wanted)


@programs
def test_one_capture_of_transforms_serves_every_batch_size(name):
    f, *shapes = PROGRAMS[name]

    def derivatives(*xs):
        return ow.grad(squared(f))(*xs), ow.jvp(f, xs, xs)[1]

    # A named size cannot be looped over, so this also shows that no op here loops.
    metas = [ow.TensorMeta(("batch", *shape), "float64") for shape in shapes]
    program = ow.capture(ow.vmap(derivatives), *metas)
    for size in 0, 1, 2:
        xs = drawn([(size, *shape) for shape in shapes])
        for got, wanted in zip(program(*xs), ow.vmap(derivatives)(*xs), strict=True):
            close(got, wanted)


@pytest.mark.parametrize("name", list(PROGRAMS)[:22])
def test_programs_can_be_transformed(name):
    f, *shapes = PROGRAMS[name]
    program = ow.capture(f, *drawn(shapes))
    xs = drawn([(2, *shape) for shape in shapes])
    wanted = ow.vmap(ow.grad(squared(f)))(*xs)
    for each in program, program.decompose():
        close(ow.vmap(ow.grad(squared(each)))(*xs), wanted)


def test_vmaps_nest_with_different_arguments():
    x, y = drawn([(4, 2, 3), (3, 5)])
    inner = ow.vmap(lambda a, b: ow.softmax(a @ b), (None, 1))
    wanted = ow.softmax((x @ y).mT)
    close(ow.vmap(inner, (0, None))(x, y), wanted)


def test_complex_derivatives_follow_the_eager_convention():
    def f(z, x):
        return ow.conj(z) * z * x + abs(z) + ow.exp(z) @ z

    a, b, c, d, x, t = drawn([(3,)] * 6)
    z, dz = a + 1j * b, c + 1j * d
    wanted = (f(z + 1e-6 * dz, x + 1e-6 * t) - f(z - 1e-6 * dz, x - 1e-6 * t)) / 2e-6
    close(ow.jvp(f, (z, x), (dz, t))[1], wanted, 1e-7)
    close(ow.grad(lambda z: (abs(z) ** 2).sum())(z), 2 * z)
