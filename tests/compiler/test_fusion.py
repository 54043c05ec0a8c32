"""Random chains of views, joins and reductions on integers, where every order is exact."""

import random

import numpy as np
import pytest
from compiling import same_bits

import opwright as ow


def step(rng, x, y):
    """One op on x, and perhaps on y, whose shape has as many elements or is another."""
    axis = rng.randrange(x.ndim)
    size, before = x.shape[axis], (slice(None),) * axis
    axes = rng.sample(range(x.ndim), rng.randint(1, x.ndim))
    cut = rng.randrange(size)
    part = (*before, slice(cut, None, rng.choice([1, 1, 2, -1])))
    other = y.reshape(x.shape) if y.size == x.size else y.max()

    def assigned():
        copy = x.clone()
        copy[part] = (x + other)[part] * 2
        return copy

    def added_in_place():
        copy = x * 3
        copy += other
        return copy

    return rng.choice(
        [
            lambda: x + other,
            lambda: x * other // 7,
            lambda: ow.where(x > other, x, -other),
            lambda: x - x.max(axes, True),
            lambda: x + (x * other).sum(axes, keepdim=True) // 5,
            lambda: x.sum(axes, keepdim=len(axes) == x.ndim),
            lambda: ow.transpose(x, rng.sample(range(x.ndim), x.ndim)),
            lambda: x.reshape(
                rng.choice([(-1,), (size, -1), (-1, size), (1, -1, size)])
            ),
            lambda: x.reshape((-1, 2) if x.size % 2 == 0 else x.shape),
            lambda: x[part],
            lambda: ow.roll(x, [cut], [axis]),
            lambda: ow.concat([x[part] + 1, -x], axis),
            lambda: ow.stack([x, x + other], -1) if x.size < 50_000 else x,
            lambda: x + ow.iota(x.shape[axis:]),
            lambda: ow.take_along_axis(x, x.min([axis], True) % size, axis),
            assigned,
            added_in_place,
        ]
    )()


def program(seed):
    def run(*values):
        rng, values = random.Random(seed), list(values)
        for _ in range(12):
            values.append(step(rng, rng.choice(values[-3:]), rng.choice(values)))
        results = [values[-1], *rng.sample(values, 2)]
        if values[0].size == values[-2].size:
            values[0].add_(values[-2].reshape(values[0].shape))
        return results

    return run


@pytest.mark.parametrize("seed", range(40))
def test_random_programs(seed, threads):
    threads(2)
    shapes = [(4, 6, 5), (70, 34), (2, 66, 40), (3, 1, 2), (130, 540), (36, 2, 3, 33)]
    shape = shapes[seed % len(shapes)]
    x, y = np.random.default_rng(seed).integers(-9, 9, (2, *shape))
    found = []
    for f in program(seed), ow.jit(program(seed)):
        given = ow.tensor(x), ow.tensor(y.T.copy()).T if seed % 5 == 0 else ow.tensor(y)
        found.append([*f(*given), *given])
    same_bits(*found)
