import asyncio
import gc
import pickle
import threading
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow


def leaf(data, dtype="float64"):
    return ow.tensor(data, dtype, requires_grad=True)


def test_gradients_add_up_over_uses_and_calls():
    x = leaf([1.0, 2.0])
    (x * x + x).sum().backward()
    assert x.grad.tolist() == [3, 5]
    x.sum().backward()
    assert x.grad.tolist() == [4, 6]


def test_broadcasting_and_promotion_are_undone():
    x, y = leaf(np.ones((2, 1, 3)), "float16"), leaf(np.full((4, 1), 2.0))
    (x * y).sum().backward()
    assert x.grad.meta == x.meta and y.grad.meta == y.meta
    assert_array_equal(x.grad, np.full((2, 1, 3), 8))
    assert_array_equal(y.grad, np.full((4, 1), 6))


def test_any_order():
    x = leaf(0.5)
    y = ow.exp(2 * x)
    for order in range(1, 6):
        [y] = ow.gradients(y, x, create_graph=True)
        assert y.item() == pytest.approx(2**order * np.e)


def test_a_gradient_can_be_differentiated_through_grad():
    x = leaf([0.3, -1.0])
    ow.tanh(x).sum().backward(create_graph=True)
    first, x.grad = x.grad, None
    first.sum().backward()
    t = np.tanh([0.3, -1.0])
    assert_allclose(x.grad, -2 * t * (1 - t * t))


def test_complex_gradients_are_conjugate():
    z = leaf([1 + 2j], "complex128")
    ow.real(z * z).sum().backward()
    assert z.grad.tolist() == [2 - 4j]
    x = leaf([3.0])
    ow.abs(x * 4j).sum().backward()
    assert x.grad.tolist() == [4.0]


def test_several_outputs_of_which_some_are_unused():
    x = leaf(np.arange(5.0))
    a, _, c = ow.split(x, [1, 2, -1])
    (ow.concat([a, c, c, ow.tensor([1.0])]) ** 2).sum().backward()
    assert x.grad.tolist() == [0, 0, 0, 12, 16]


@pytest.mark.parametrize("backward", [True, False])
def test_a_long_chain_works_and_is_freed(backward):
    x = leaf(1.0)
    gc.disable()
    try:
        y = first = x * 1.0
        alive = weakref.ref(first)
        for _ in range(100_000):
            y = y * x
        if backward:
            y.backward()
            assert x.grad.item() == 100_001
        del y, first
        assert alive() is None
    finally:
        gc.enable()


def test_a_saved_output_does_not_keep_itself_alive():
    gc.disable()
    try:
        alive = weakref.ref(ow.tanh(leaf([1.0])))
        assert alive() is None
    finally:
        gc.enable()


def test_only_what_the_gradient_reads_is_saved():
    x = leaf([1.0]) + 1
    alive = weakref.ref(x)
    y = (x * 3).sum() + ow.tanh(x).sum()
    del x
    assert alive() is None
    y.backward()


def test_a_second_pass_needs_retain_graph():
    x = leaf([1.0])
    y = ow.exp(x).sum()
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.item() == pytest.approx(2 * np.e)
    with pytest.raises(ow.GradientError, match="exp.*retain_graph"):
        y.backward()


def test_no_grad_is_per_thread():
    x, seen = leaf([1.0]), []
    with ow.no_grad():
        thread = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        thread.start()
        thread.join()
        assert not (x * 2).requires_grad
        with ow.enable_grad():
            assert (x * 2).requires_grad
    assert seen == [True]
    assert not ow.no_grad()(lambda: x * 2)().requires_grad


def test_gradients_share_no_memory():
    x, y, seed = leaf([1.0]), leaf([1.0]), ow.tensor([1.0], "float64")
    (x + y).backward(seed)
    x.grad.multiply_(5)
    assert y.grad.item() == seed.item() == 1


def test_an_array_changed_after_the_call_does_not_change_the_gradient():
    x, batch = leaf([1.0, 1.0]), np.array([2.0, 3.0])
    y = (x * batch).sum()
    batch[:] = 0
    y.backward()
    assert x.grad.tolist() == [2, 3]


def test_an_attribute_that_requires_a_gradient_is_refused():
    with pytest.raises(ow.GradientError, match="scale.*attribute"):
        ow.scale(leaf([1.0]), leaf(2.0))


def test_a_list_of_tensors_does_not_lose_gradients():
    with pytest.raises(ow.GradientError, match="stack"):
        ow.add([leaf(1.0), leaf(2.0)], 1)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: ow.tensor(1.0).backward(), "does not require"),
        (lambda: (leaf([1.0, 2.0]) * 2).backward(), "scalar"),
        (lambda: (leaf([1.0, 2.0]) * 2).backward([1.0]), r"float64\[1\].*float64\[2\]"),
        (lambda: ow.tensor([1], requires_grad=True), "int64"),
    ],
)
def test_misuse_is_explained(act, message):
    with pytest.raises(ow.OpError, match=message):
        act()


def test_power_at_a_zero_base():
    x, y = leaf([0.0, 0.0, 0.0]), leaf([0.0, 1.0, 2.0])
    (x**y).sum().backward()
    assert x.grad.tolist() == [0, 1, 0]
    assert y.grad.tolist() == [0, 0, 0]


def test_power_has_its_mixed_derivative_at_a_zero_exponent():
    slope = ow.grad(lambda x, y: (x**y).sum())
    x = ow.tensor([2.0, 4.0])
    assert ow.jacobian(slope, 1)(x, 0.0).tolist() == [0.5, 0.25]
    assert ow.hessian(lambda x: (x**2 + x**1 + x**0).sum())(x * 0)[0, 0] == 2


def test_ties_share_the_gradient():
    x = leaf([1.0, 3.0, 3.0])
    (x.max() + ow.maximum(x, 1).sum()).backward()
    assert x.grad.tolist() == [0.5, 1.5, 1.5]


def test_freezing_a_leaf_for_a_while_keeps_its_gradients():
    x = leaf([1.0, 2.0])
    x.sum().backward()
    loss, late = (x * x).sum(), x.sum()
    x.requires_grad = False
    late.backward()
    assert x.grad.tolist() == pickle.loads(pickle.dumps(x)).grad.tolist() == [1, 1]
    x.requires_grad = True
    loss.backward()
    assert x.grad.tolist() == [3, 5]


@pytest.mark.parametrize("frozen", [False, True])
def test_a_leaf_that_changes_shape_or_dtype_takes_its_gradients_along(frozen):
    x = leaf(np.zeros(4))
    weights = ow.tensor([1.0, 2.0, 3.0, 4.0])
    (x * weights).sum().backward()
    loss = (x * weights * 10).sum()
    x.requires_grad = not frozen
    with ow.no_grad():
        x.reshape_([2, 2]).transpose_([1, 0]).cast_("float32")
    assert x.requires_grad != frozen
    x.requires_grad = True
    assert ow.gradients(loss, x, retain_graph=True)[0].tolist() == [[10, 30], [20, 40]]
    (loss + x.sum()).backward()
    assert x.grad.meta is x.meta and x.grad.tolist() == [[12, 34], [23, 45]]


def is_recording():
    return (leaf(1.0) * 2).requires_grad


def test_no_grad_covers_a_generator_and_not_its_caller():
    @ow.no_grad()
    def steps():
        sent = yield is_recording()
        with ow.enable_grad():
            yield sent
            yield is_recording()
        try:
            yield is_recording()
        except KeyError:
            return is_recording()

    running = steps()
    assert next(running) is False and is_recording()
    with ow.no_grad():
        assert running.send("sent") == "sent" and not is_recording()
        assert next(running) is True
    assert next(running) is False and is_recording()
    with pytest.raises(StopIteration, match="False"):
        running.throw(KeyError())
    assert is_recording()


def test_no_grad_covers_coroutines_and_asynchronous_generators():
    closed = []

    @ow.no_grad()
    async def once():
        await asyncio.sleep(0)
        return is_recording()

    @ow.no_grad()
    async def twice():
        try:
            for _ in range(2):
                await asyncio.sleep(0)
                yield is_recording()
        finally:
            closed.append(is_recording())

    async def main():
        early = twice()
        await anext(early)
        await early.aclose()
        return await once(), [(each, is_recording()) async for each in twice()]

    assert asyncio.run(main()) == (False, [(False, True)] * 2)
    assert closed == [False, False]


def test_requires_grad_is_true_for_what_a_transform_differentiates():
    seen = []

    def note(x):
        seen.append((x.requires_grad, x.detach().requires_grad))
        return x.sum()

    ow.grad(note)(np.ones(2))
    ow.vmap(note)(leaf([1.0]))
    ow.vmap(note)(np.ones(2))
    assert seen == [(True, False), (True, False), (False, False)]


def by_rows(x):
    out = x * 0.5
    for at, row in enumerate(x):
        out[at] = row * out[at - 1].clone()
        out[at, ::2] += x[-1, 1]
    out.T.reshape([-1])[1:3] = x[0, :2]
    out[1:] = out[:-1]
    out[0, 0] = 7
    return (out * out).sum() + x[1:].sum() + out[2].sum()


def test_loops_over_rows_have_the_gradients_of_differences():
    data, step = np.random.default_rng(0).normal(size=(4, 3)), 1e-6

    def differences(f):
        steps = np.eye(12).reshape(12, 4, 3) * step
        rises = [f(ow.tensor(data + h)) - f(ow.tensor(data - h)) for h in steps]
        return np.reshape([each.item() / (2 * step) for each in rises], (4, 3))

    x = leaf(data)
    loss = by_rows(x)
    for _ in range(2):
        [first] = ow.gradients(loss, x, retain_graph=True)
        assert_allclose(first, differences(by_rows), rtol=1e-6)
    [first] = ow.gradients(loss, x, create_graph=True)
    [second] = ow.gradients(first.sum(), x)
    expected = differences(lambda x: ow.grad(by_rows)(x).sum())
    assert_allclose(second, expected, rtol=1e-6)


def test_a_write_to_a_row_keeps_nothing_as_large_as_the_whole():
    x = leaf(np.ones((50, 200)))
    out = ow.full(x.shape, 0, "float64")
    out[0] = x[0] * 0
    tracemalloc.start()
    for at, row in enumerate(x):
        out[at] = row * at
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    out.sum().backward()
    assert x.grad[:, 0].tolist() == list(range(50))
    assert held < 10 * x.size * 8


def test_parts_of_a_gradient_are_never_changed_where_others_see_it():
    x, w = leaf([1.0, 2.0]), leaf([5.0])
    y = x * 1
    y[:1] = w
    seed = ow.tensor([3.0, 4.0], "float64")
    found = ow.gradients(y, [y, x, w], seed, retain_graph=True)
    assert [each.tolist() for each in found] == [[3, 4], [0, 4], [3]]
    found = ow.gradients(y * 2, [y, x], seed)
    assert [each.tolist() for each in found] == [[6, 8], [0, 8]]
    assert seed.tolist() == [3, 4]


@pytest.mark.parametrize("scale", [None, 1])
def test_gradients_that_came_through_views_share_no_memory(scale):
    x, y, z = leaf([[1.0]]), leaf([[[1.0]]]), leaf([1.0])
    seed = ow.tensor([1.0], "float64")
    total = x.reshape([1]) + y.reshape([1]) + z
    (total if scale is None else total * scale).backward(seed)
    for each in x.grad, y.grad, z.grad, seed:
        each += 1
    assert [each.item() for each in (x.grad, y.grad, z.grad, seed)] == [2] * 4


def test_threads_may_share_one_no_grad():
    mode, x = ow.no_grad(), ow.tensor(1.0, requires_grad=True)
    entered, may_leave = threading.Event(), threading.Event()

    def inside():
        with mode:
            entered.set()
            may_leave.wait()

    thread = threading.Thread(target=inside, daemon=True)
    with mode:
        thread.start()
        entered.wait()
    is_recorded = (x * 2).requires_grad
    may_leave.set()
    thread.join()
    assert is_recorded
