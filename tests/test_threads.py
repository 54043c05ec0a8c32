"""Eight threads at once, switching as often as Python can."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opwright as ow
from opwright.runtime.compiler import jit
from opwright.runtime.core import plans

THREADS = 8
W = np.linspace(-1, 1, 12, dtype="float32").reshape(3, 4)


def together(work):
    """What `work` gives for the number of each thread."""
    barrier, usual = threading.Barrier(THREADS), sys.getswitchinterval()

    def start(number):
        barrier.wait()
        return work(number)

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(start, range(THREADS)))
    finally:
        sys.setswitchinterval(usual)


def loss(w, x):
    return ow.sum(ow.silu(x @ w))


def by_hand(x):
    z = x.astype("float64") @ W
    s = 1 / (1 + np.exp(-z))
    return x.T @ (s + z * s * (1 - s))


def test_gradients_while_the_caches_overflow(monkeypatch):
    monkeypatch.setattr(plans, "PLANS_KEPT", 3)
    monkeypatch.setattr(jit, "ENTRIES_KEPT", 2)
    shared, compiled = ow.tensor(W, requires_grad=True), ow.jit(loss)
    program = ow.capture(ow.grad(loss), W, ow.TensorMeta(("n", 3)))

    def own(x):
        w = ow.tensor(W, requires_grad=True)
        loss(w, x).backward()
        return w.grad

    ways = [
        own,
        lambda x: ow.gradients(loss(shared.T.T, x), shared)[0],
        lambda x: ow.gradients(compiled(shared, x), shared)[0],
        lambda x: ow.vmap(ow.grad(loss), (None, 0))(W, x[:, None]).sum(0),
        lambda x: ow.capture(ow.grad(loss), W, x).decompose()(W, x),
        lambda x: program(W, x),
    ]

    def work(number):
        rng = np.random.default_rng(number)
        for at in rng.integers(len(ways), size=30):
            x = rng.normal(size=(rng.integers(2, 6), 3)).astype("float32")
            found = ways[at](ow.tensor(x)).numpy()
            np.testing.assert_allclose(found, by_hand(x), rtol=1e-5, atol=1e-5)

    together(work)


@pytest.mark.parametrize("wrap", [lambda f: f, ow.jit])
def test_no_gradient_of_a_shared_leaf_is_lost(wrap):
    w, f = ow.tensor([1.0, 2.0], requires_grad=True), wrap(lambda w: (w * w).sum())
    together(lambda _: [f(w).backward() for _ in range(100)])
    assert w.grad.tolist() == [200 * THREADS, 400 * THREADS]


@pytest.mark.parametrize("tensors, views", [(1, 3000), (1000, 1)])
def test_every_view_sees_a_later_write(tensors, views):
    bases = [ow.tensor(W) for _ in range(tensors)]
    # These have to be copies, so only the bookkeeping can carry the write.
    made = together(lambda _: [x.T.reshape([-1]) for x in bases * views])
    for x in bases:
        x += 1
    assert {view.numpy()[0] for some in made for view in some} == {0}
