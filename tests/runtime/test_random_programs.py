"""Random programs of views, writes and gradients do the same however they are run."""

import gc
import os
import random
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opwright as ow
from opwright.runtime.core import runners
from opwright.runtime.core.library import forget_plans
from opwright.runtime.core.staging import STAGED_AFTER

SEEDS = range(int(os.environ.get("RANDOM_PROGRAMS", "24")))
STATISTICS = False, 0.5, 1e-5, "NCHW", False, False


class Program:
    """Draws its steps as it runs. Each takes two tensors of one shape."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.dtype = self.rng.choice(["float64", "float32", "float32", "float16"])
        self.tensors = [self.new((2, 3)) for _ in range(3)]
        self.tensors[0].requires_grad = self.tensors[1].requires_grad = True
        self.exports = []

    def new(self, shape):
        values = [self.rng.uniform(-1, 1) for _ in range(int(np.prod(shape)))]
        make = self.rng.choice([ow.tensor, ow.tensor, ow.asarray])
        return make(np.array(values, self.dtype).reshape(shape))

    def key(self, x):
        slices = slice(None), slice(None, None, -1), slice(None, None, 2)
        sizes = x.shape[: self.rng.randint(0, x.ndim)]
        key = [self.rng.choice([self.rng.randrange(size), *slices]) for size in sizes]
        if key and self.rng.random() < 0.3:
            key[0] = ow.tensor([0, -1])
        return tuple(key)

    def compute(self, x, y):
        return self.rng.choice(
            [
                lambda: x * y,
                lambda: x / 1e5 + y,
                lambda: ow.tanh(x),
                lambda: ow.mish(x),
                lambda: ow.lerp(x, y, x),
                lambda: ow.swish(x),
                lambda: ow.swiglu(x, y),
                lambda: ow.prod(x),
                lambda: ow.add_n([x, y, x]),
                lambda: ow.huber_loss(x, y, 0.5),
                lambda: ow.dot(x.reshape([-1]), y.reshape([-1])),
                lambda: ow.unbind(ow.stack([x, y]), 0),
                lambda: ow.broadcast_tensors([x, y.sum()]),
            ]
        )()

    def view(self, x, y):
        return self.rng.choice(
            [
                lambda: x[self.key(x)],
                lambda: x.T,
                lambda: x.T.reshape([-1]),
                lambda: x.expand([self.rng.randint(1, 2), *x.shape]),
                lambda: x.detach(),
            ]
        )()

    def change(self, x, y):
        rate, part = self.new([1]), self.key(x)
        self.rng.choice(
            [
                lambda: x.add_(y),
                lambda: x.multiply_(0.5),
                lambda: x.divide_(1e5),
                lambda: x.tanh_(),
                lambda: x.lerp_(y, y),
                lambda: x.reshape_(x.shape[::-1]),
                lambda: x.__setitem__(part, 0.25),
                lambda: x.__setitem__(part, y[part]),
                lambda: ow.sgd_(x, rate, y),
                lambda: ow.momentum_(x, self.new(x.shape), y, rate, None, 0.5),
                lambda: ow.batch_norm(
                    self.new([2, *x.shape]), x, y, None, None, *STATISTICS
                ),
            ]
        )()

    def export(self, x, y):
        self.exports.append(array := np.from_dlpack(x))
        if array.flags.writeable and self.rng.random() < 0.5:
            array[...] = 0.75

    def backward(self, x, y):
        x.backward(self.new(x.shape), retain_graph=self.rng.random() < 0.6)

    def gradients(self, x, y):
        retain, again = self.rng.random() < 0.6, self.rng.random() < 0.5
        wanted, seed = self.rng.choice([*self.tensors[:2], y]), self.new(x.shape)
        return ow.gradients(x, wanted, seed, retain_graph=retain, create_graph=again)

    def outcome(self, recorded_changes=0.5):
        steps = [self.compute] * 5 + [self.view, self.change] * 3
        steps += [self.export, self.backward, self.gradients]
        errors = []
        for step in self.rng.choices(steps, k=20) + [self.backward] * 3:
            x = self.rng.choice(self.tensors + self.tensors[-3:] * 2)
            y = self.rng.choice([t for t in self.tensors if t.shape == x.shape])
            share = recorded_changes if step == self.change else 0.95
            is_recorded = self.rng.random() < share
            try:
                with ow.enable_grad() if is_recorded else ow.no_grad():
                    made = step(x, y)
            except ow.OpError as error:
                errors.append(str(error))
            else:
                self.tensors += (
                    made if type(made) is list else [made] * (made is not None)
                )
        grads = [t.grad for t in self.tensors if t.grad is not None]
        arrays = map(np.asarray, self.tensors + grads + self.exports)
        bits = [np.where(np.isnan(each), np.nan, each).tobytes() for each in arrays]
        return errors, bits, [t.requires_grad for t in self.tensors]


@pytest.fixture(autouse=True)
def eagerly_replayed(monkeypatch):
    monkeypatch.setattr(runners, "repaid_after", 2)
    monkeypatch.setattr(runners, "until_loaded", 0)
    yield
    forget_plans()


def first_outcome(seed):
    forget_plans()
    return Program(seed).outcome()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_hot_program_does_what_it_first_did(seed):
    first = first_outcome(seed)
    for _ in range(STAGED_AFTER + 3):
        assert Program(seed).outcome() == first


def test_threads_do_the_same_while_another_captures_and_maps():
    def traced():
        x = ow.tensor(np.ones((2, 3)))
        for _ in range(10):
            ow.capture(ow.grad(lambda x: ow.swish(x).sum()), x)
            ow.vmap(ow.swish)(x)

    expected = list(map(first_outcome, SEEDS))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(2e-5)
    try:
        with ThreadPoolExecutor(9) as pool:
            tracing = pool.submit(traced)
            found = list(pool.map(lambda seed: Program(seed).outcome(), [*SEEDS] * 8))
            tracing.result()
    finally:
        sys.setswitchinterval(interval)
    assert found == expected * 8


def test_no_tensor_waits_for_the_garbage_collector():
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        for seed in SEEDS:
            # After `x += x * y`, the history of x holds x, for a gradient that must fail.
            Program(seed).outcome(recorded_changes=0)
        gc.collect()
        held = [each for each in gc.garbage if isinstance(each, ow.Tensor)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert not held


def test_a_chain_of_products_lets_go_of_its_factors_at_once():
    factors = [ow.tensor(np.ones((3, 3))) for _ in range(3)]
    ow.multi_dot(factors)
    last = weakref.ref(factors[-1])
    factors.clear()
    assert last() is None
