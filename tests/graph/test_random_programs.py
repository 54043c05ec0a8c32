"""Random programs mean the same eagerly, captured, decomposed, optimised and reloaded."""

import pickle
import random

import numpy as np
import pytest

import opwright as ow

SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0]


def assigned(x, y, key):
    x = x.clone()
    x[key] = y.sum()
    return x


def through_view(x, y):
    x = x.clone()
    view = x.T
    view *= y.sum()
    return x + view.T


def unrecorded(x):
    x = x * 2
    with ow.no_grad():
        x += 1
        factor = x * 0.5
    return x * factor


def positives(x, y, axis, c):
    return x[x > 0]


def gradient(x, y):
    return ow.grad(lambda a: (ow.relu(a) * ow.tanh(a * y)).sum())(x)


# Each takes two tensors, an axis of the first, and a number.
STEPS = [
    lambda x, y, axis, c: x + y,
    lambda x, y, axis, c: x * y - c,
    lambda x, y, axis, c: (x + y) * (x + y),
    lambda x, y, axis, c: x / (y * y + 1),
    lambda x, y, axis, c: ow.maximum(x, y),
    lambda x, y, axis, c: ow.where(x > y, x, c),
    lambda x, y, axis, c: ow.relu(x),
    lambda x, y, axis, c: ow.relu(x) + ow.maximum(x, 0),
    lambda x, y, axis, c: ow.tanh(-x),
    lambda x, y, axis, c: abs(x) ** 2,
    lambda x, y, axis, c: ow.scale(x, c, 1.0),
    lambda x, y, axis, c: x * (ow.full((), c) * ow.full((), 2.0)),
    lambda x, y, axis, c: x.cast("float64"),
    lambda x, y, axis, c: x + (y > 0).cast("int32"),
    lambda x, y, axis, c: ow.softmax(x, axis),
    lambda x, y, axis, c: ow.log_softmax(x, axis),
    lambda x, y, axis, c: x.sum(axis, keepdim=c > 0),
    lambda x, y, axis, c: x.mean(axis),
    lambda x, y, axis, c: x.max(axis),
    lambda x, y, axis, c: x / (x.size + 1) ** 0.5,
    lambda x, y, axis, c: x.T,
    lambda x, y, axis, c: x.reshape([-1]),
    lambda x, y, axis, c: x.unsqueeze(axis),
    lambda x, y, axis, c: x.expand([2, *x.shape]),
    lambda x, y, axis, c: x.tile([2]),
    lambda x, y, axis, c: ow.concat([x, y, x], axis),
    lambda x, y, axis, c: ow.split(x, [1, -1], axis)[c > 0],
    lambda x, y, axis, c: x[1:],
    lambda x, y, axis, c: x[..., ::-2],
    lambda x, y, axis, c: x[-1],
    lambda x, y, axis, c: x[[0, 0]],
    positives,
    lambda x, y, axis, c: ow.tanh(x[x > 0]).sum() * y,
    lambda x, y, axis, c: x @ y.T,
    lambda x, y, axis, c: x.detach() * y,
    lambda x, y, axis, c: assigned(x, y, slice(None, None, 2)),
    lambda x, y, axis, c: assigned(x, y, x > 0),
    lambda x, y, axis, c: through_view(x, y),
    lambda x, y, axis, c: unrecorded(x),
    lambda x, y, axis, c: gradient(x, y),
    lambda x, y, axis, c: ow.backward.multiply_grad(x, y, x * y)[c > 0],
    lambda x, y, axis, c: ow.backward.concat_grad([x, y], ow.concat([x, y]))[1],
]


def draw(rng, shapes, special=False):
    """Small integers, so that kinks and ties occur. Every array is strided."""
    arrays = []
    for shape in shapes:
        pool = [-2.0, -1.0, 0.0, 1.0, 2.0] + SPECIAL * special
        wide = np.array(rng.choices(pool, k=2 * int(np.prod(shape))))
        arrays.append(wide.reshape(*shape[::-1], 2).T[0, ...])
    return arrays


def random_function(rng, arrays):
    """A function of steps that these arrays allow."""
    values, steps = [ow.asarray(array) for array in arrays], []
    ragged = set()  # a size that data decides does not broadcast, so these stay apart
    while len(steps) < 7:
        x, y = rng.randrange(len(values)), rng.randrange(len(values))
        if ragged & {x, y}:
            x = y = max(ragged & {x, y})
        axis = rng.randrange(values[x].ndim or 1)
        step = rng.choice(STEPS), x, y, axis, rng.choice([-0.0, 0.0, 1.0, -1.5])
        try:
            result = step[0](values[x], values[y], *step[3:])
        except ow.OpError:
            continue
        if result.size <= 500:
            if step[0] is positives or x in ragged:
                ragged.add(len(values))
            values.append(result)
            steps.append(step)

    def function(*values):
        values = list(values)
        for step, x, y, axis, number in steps:
            values.append(step(values[x], values[y], axis, number))
        return values[-4:]

    return function


def values_and_gradients(function, arrays):
    values = [out.numpy() for out in function(*map(ow.asarray, arrays))]
    inputs = [ow.tensor(array, requires_grad=True) for array in arrays]
    total = sum((out * out + out).sum() for out in function(*inputs))
    return values + [each.numpy() for each in ow.gradients(total, inputs)]


def assert_close(got, wanted):
    for a, b in zip(got, wanted, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-9, strict=True)


def assert_identical(got, wanted):
    for a, b in zip(got, wanted, strict=True):
        np.testing.assert_array_equal(a.numpy(), b.numpy(), strict=True)
        zeros = a.numpy() == 0
        assert (np.signbit(a.numpy()) == np.signbit(b.numpy()))[zeros].all()


def forms(program, folder):
    decomposed = program.decompose()
    optimised = decomposed.optimize()
    optimised.save(folder / "program")
    found = [program, program.optimize(), decomposed, optimised]
    found += [ow.load(folder / "program"), pickle.loads(pickle.dumps(optimised))]
    for each in found:
        each.verify()
    assert all(node.op.twin_of for node in decomposed.nodes)
    return found


def assert_all_agree(found, arrays, wanted):
    for form in found:
        assert_close(values_and_gradients(form, arrays), wanted)


@pytest.mark.parametrize("seed", range(80))
def test_fixed_shapes(seed, tmp_path):
    rng = random.Random(seed)
    shapes = rng.choices([(), (3,), (1, 3), (2, 3), (3, 3), (2, 0, 3), (0,)], k=3)
    arrays = draw(rng, shapes)
    function = random_function(rng, arrays)
    wanted = values_and_gradients(function, arrays)
    for meta, array in zip(ow.infer(function, *arrays), wanted, strict=False):
        assert (meta.dtype, meta.ndim) == (array.dtype, array.ndim)
        assert meta.symbolic or meta.shape == array.shape
    assert_all_agree(forms(ow.capture(function, *arrays), tmp_path), arrays, wanted)


@pytest.mark.parametrize("seed", range(100, 160))
def test_one_capture_serves_every_batch_size(seed, tmp_path):
    rng = random.Random(seed)
    shapes = rng.choices([(), (3,), ("n", 3), ("n", 1), (2, "n", 3)], k=3)

    def arrays(n):
        return draw(rng, [[n if size == "n" else size for size in s] for s in shapes])

    function = random_function(rng, arrays(37))
    metas = [ow.TensorMeta(shape, "float64") for shape in shapes]
    found = forms(ow.capture(function, *metas), tmp_path)
    for n in 0, 1, 4, 37:
        given = arrays(n)
        try:
            wanted = values_and_gradients(function, given)
        except ow.OpError:
            with pytest.raises(ow.OpError):
                found[0](*given)
            continue
        assert_all_agree(found, given, wanted)


@pytest.mark.parametrize("seed", range(200, 240))
def test_passes_change_no_bit(seed):
    rng = random.Random(seed)
    arrays = draw(rng, [(3, 3), (3,), ()], special=True)
    program = ow.capture(random_function(rng, arrays), *arrays)
    for each in program, program.decompose():
        assert_identical(each.optimize()(*arrays), each(*arrays))


@pytest.mark.parametrize("seed", range(300, 330))
def test_compiled(seed):
    rng = random.Random(seed)
    n = rng.choice([3, 3, 37, 70])
    arrays = draw(rng, rng.choices([(), (n,), (1, n), (2, n), (n, n), (n, 1)], k=3))
    function = random_function(rng, arrays)
    wanted = values_and_gradients(function, arrays)
    assert_close(values_and_gradients(ow.jit(function), arrays), wanted)
