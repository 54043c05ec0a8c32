"""What a thread does for a captured or mapped function is followed, or refused."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import numpy as np
import pytest

import opwright as ow

M = ow.TensorMeta
doubled = ow.jit(lambda w: 2 * w)
noise = ow.jit(lambda w: w + ow.uniform([2]))
captures = pytest.mark.parametrize("trace", [lambda f, x: ow.jit(f)(x), ow.capture])


def elsewhere(work, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


def refusal():
    return pytest.raises(ow.TraceError, match="another thread.*copy_context")


def warm(work):
    """Call it until it has a shortcut, or is staged."""
    for _ in range(20):
        work(ow.tensor([1.0, 2.0]))


def stored(w, value):
    w[:] = value
    return w


@captures
@pytest.mark.parametrize(
    "work",
    [
        lambda w: ow.uniform([2])[:] * 2,
        lambda w: 2 * w,
        ow.silu,
        doubled,
        lambda w: w[ow.tensor([1, 0])],
        ow.grad(lambda w: ow.silu(w).sum()),
    ],
)
def test_what_another_thread_computes_does_not_become_a_constant(trace, work):
    warm(work)
    w = ow.tensor([1.0, 2.0])
    with refusal():
        trace(lambda x: x + elsewhere(work, w), w.clone())


@captures
@pytest.mark.parametrize("use", [lambda w: w, lambda w: w.tolist()[0]])
@pytest.mark.parametrize("is_used_first", [False, True])
@pytest.mark.parametrize(
    "write",
    [
        lambda w: w.add_(1),
        lambda w: stored(w, 5),
        lambda w: w[:1].exp_(),
        ow.jit(lambda w: w.add_(1)),
    ],
)
def test_another_threads_write_is_not_left_out(trace, use, is_used_first, write):
    warm(write)
    w = ow.tensor([1.0, 2.0])

    def f(x):
        early = x + use(w) if is_used_first else None
        elsewhere(write, w)
        return early if is_used_first else x + use(w)

    with refusal():
        trace(f, w.clone())


def test_another_thread_may_work_on_lazy_tensors_and_load_data():
    def f(x):
        elsewhere(lambda: x.add_(ow.tensor([1.0, 2.0])))
        return elsewhere(lambda: doubled(x) * 3 + ow.asarray(np.float32(1)))

    x = ow.tensor([0.0, 1.0])
    assert ow.capture(f, x)(x).tolist() == [7, 19] and x.tolist() == [1, 3]


def test_a_branch_on_a_size_in_another_thread_is_a_condition():
    def f(x):
        elsewhere(lambda: M(["unrelated"]).shape[0] > 5 and None)
        elsewhere(lambda: pickle.loads(other))
        return elsewhere(lambda: x * 2 if x.shape[0] > 2 else x)

    other = pickle.dumps(ow.capture(lambda x: x[1:][5] / x.size, M(["n"])))
    program = ow.capture(f, M(["n"]))
    assert program(ow.full([3], 1.0)).tolist() == [2, 2, 2]
    with pytest.raises(ow.ShapeError, match="needs n >= 3"):
        program(ow.full([2], 1.0))
    with pytest.raises(ow.TraceError, match="set or dict"):
        ow.capture(lambda x: elsewhere(lambda: x.shape[0] in {1, 2}), M(["n"]))


def test_a_thread_that_runs_in_the_functions_context_is_followed():
    def f(*_):
        return elsewhere(copy_context().run, lambda: 2 * ow.uniform([4]))

    program = ow.capture(f)
    assert program().tolist() != program().tolist()
    assert len(np.unique(ow.vmap(f)(ow.full([3], 0.0)).numpy())) == 12


@pytest.mark.parametrize(
    "draw",
    [
        lambda w: ow.uniform([2]),
        lambda w: (ow.gaussian([2]) * 2)[:],
        ow.dropout,
        noise,
        lambda w: doubled(ow.uniform([2])),
        lambda w: stored(w, ow.uniform([2])),
        lambda w: ow.vmap(lambda each: each + ow.uniform([]))(w),
    ],
)
@pytest.mark.parametrize(
    "use",
    [
        lambda x, r: r,
        lambda x, r: x + r,
        lambda x, r: x + r * 2,
        lambda x, r: x + r[ow.tensor([1, 0])],
        lambda x, r: x[elsewhere(lambda: r > -9)],
        lambda x, r: x + r.tolist()[0],
        lambda x, r: x + doubled(r),
        lambda x, r: x + ow.capture(lambda: r * 2)(),
        lambda x, r: x + stored(ow.full([2], 0.0), r),
        lambda x, r: x + ow.full([2], 0.0).add_(r),
        lambda x, r: elsewhere(lambda: x + r),
        lambda x, r: x + elsewhere(lambda: r * 2),
        lambda x, r: x + elsewhere(doubled, r),
    ],
)
def test_elements_do_not_share_what_another_thread_draws(draw, use):
    warm(lambda w: use(w, draw(w)) if draw is ow.dropout else draw(w))
    w = ow.tensor([1.0, 2.0])
    with refusal():
        ow.vmap(lambda x: use(x, elsewhere(draw, w)))(ow.full([3, 2], 0.0))


@pytest.mark.parametrize("around", [lambda f: f, ow.vmap])
def test_a_thread_that_is_given_the_batch_draws_for_each_element(around):
    mapped = around(ow.vmap(lambda x: elsewhere(ow.dropout, x)))
    masks = mapped(ow.full([3, 3, 64], 1.0)).numpy().reshape(9, 64)
    assert len(np.unique(masks, axis=0)) == 9


@pytest.mark.parametrize(
    "trace", [lambda f, x: ow.capture(f, x)(x), lambda f, x: ow.vmap(f)(x)]
)
def test_unrelated_threads_carry_on(trace):
    def train():
        ow.seed(1)
        w = ow.tensor([1.0, 2.0], requires_grad=True)
        for _ in range(12):
            ow.silu(ow.dropout(doubled(w)) + noise(w)[[1, 0]]).sum().backward()
            with ow.no_grad():
                w -= 0.1 * w.grad
            w.grad = None
        return w.tolist()

    def f(x):
        thread = threading.Thread(target=lambda: found.append(train()))
        thread.start()
        thread.join()
        return ow.silu(x * 0) + doubled(x) + 0.1

    found, x = [], ow.tensor([1.0, 2.0])
    np.testing.assert_allclose(trace(f, x).numpy(), [2.1, 4.1], rtol=1e-6)
    assert found == [train()]


def test_a_loader_that_draws_does_not_stop_a_pool_from_serving_vmap():
    w = ow.tensor([1.0, 2.0])

    def f(x):
        elsewhere(ow.uniform, [2])
        return x + elsewhere(lambda: 2 * w)

    assert ow.vmap(f)(w).tolist() == [[3, 5], [4, 6]]
