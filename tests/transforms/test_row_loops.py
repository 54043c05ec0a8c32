"""The gradient of a loop over rows does no work in proportion to the base for each."""

import numpy as np
import pytest

import opwright as ow

X = np.random.default_rng(0).normal(size=(70, 256))
KEYS = [
    *range(-20, 30),
    *[slice(at, at + 2) for at in range(5)],
    *[(slice(None, None, -2), at) for at in range(5)],
    slice(1, None),
    slice(0, 0),
    0,
]
COUNTS = np.zeros_like(X)
for key in KEYS:
    COUNTS[key] += 1


def cubes(x):
    return sum((x[key] ** 3).sum() for key in KEYS)


def twice_by_the_tape(f, x):
    x = ow.tensor(x, requires_grad=True)
    [first] = ow.gradients(f(x), x, create_graph=True)
    return ow.gradients(first.sum(), x)[0]


@pytest.mark.parametrize("f", [cubes, lambda x: cubes(x * 1)])
@pytest.mark.parametrize(
    "second",
    [
        twice_by_the_tape,
        lambda f, x: ow.jvp(ow.grad(f), (x,), (np.ones_like(x),))[1],
        lambda f, x: 2 * ow.vmap(ow.grad(f))(x[None])[0] / x,
        lambda f, x: ow.capture(ow.grad(lambda x: ow.grad(f)(x).sum()), x)(x),
    ],
)
def test_slices_that_overlap_or_repeat_all_count(f, second):
    np.testing.assert_allclose(second(f, X).numpy(), 6 * COUNTS * X, atol=1e-12)


@pytest.mark.parametrize("columns", [256, "n"])
def test_a_captured_gradient_holds_few_tensors_of_the_whole_size(columns):
    def count(rows):
        meta = ow.TensorMeta((rows, columns), "float64")
        program = ow.capture(ow.grad(lambda x: sum((r * r).sum() for r in x)), meta)
        x = np.arange(rows * 256.0).reshape(rows, 256)
        assert (program(x).numpy() == 2 * x).all()
        return sum(node.outputs[0].meta is meta for node in program.nodes)

    assert count(70) == count(140)
