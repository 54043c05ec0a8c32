import gc
import threading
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


def test_ties_share_the_gradient():
    x = leaf([1.0, 3.0, 3.0])
    (x.max() + ow.maximum(x, 1).sum()).backward()
    assert x.grad.tolist() == [0.5, 1.5, 1.5]
