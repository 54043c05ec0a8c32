"""Optimisers update their state in place, in the precision that it has."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright as ow


def adam_state(param):
    moments = [ow.zeros_like(param, "float32") for _ in range(2)]
    return [*moments, None, ow.tensor([0.9]), ow.tensor([0.999])]


@pytest.mark.parametrize("captured", [False, True])
def test_adam_follows_a_steady_gradient_at_the_learning_rate(captured):
    def step(param, first, second, power1, power2):
        grad = ow.tensor([300.0, -0.02])
        ow.adam_(param, grad, 0.1, first, second, None, power1, power2, None, None)
        return param

    param = ow.tensor([0.0, 0.0])
    state = [param, *[each for each in adam_state(param) if each is not None]]
    if captured:
        step = ow.capture(step, *[ow.TensorMeta(t.shape, t.dtype) for t in state])
    for _ in range(5):
        step(*state)
    assert_allclose(param.numpy(), [-0.5, 0.5], rtol=1e-4)
    assert_allclose(state[3].numpy(), [0.9**6], rtol=1e-6)


def test_a_master_copy_collects_steps_too_small_for_the_parameter():
    param, master = ow.tensor([1.0], "float16"), ow.tensor([1.0])
    for _ in range(8):
        ow.sgd_(param, ow.tensor(2**-13), ow.ones_like(param), master, True)
    assert param.dtype == "float16"
    assert param.item() == master.item() == 1 - 2**-10


def test_a_skipped_step_changes_nothing_even_if_the_gradient_overflowed():
    param = ow.tensor([1.0])
    state = adam_state(param)
    ow.adamw_(param, [np.inf], 0.1, *state, None, [True], with_decay=True)
    assert [t.item() for t in (param, *state[:2])] == [1, 0, 0]
    assert state[3].item() == np.float32(0.9)


@pytest.mark.parametrize(
    ("grad", "options", "cause"),
    [
        (np.ones(1, "float32"), {}, "grad has shape"),
        (np.ones(2), {}, "grad is float64"),
        ([1.0, 1.0], {"lazy_mode": True}, "lazy_mode"),
        ([1.0, 1.0], {"amsgrad": True}, "moment2_max"),
        ([1.0, 1.0], {"multi_precision": True}, "master_param"),
    ],
)
def test_a_refused_step_changes_nothing(grad, options, cause):
    param = ow.tensor([1.0, 2.0])
    with pytest.raises(ow.OpError, match=cause):
        ow.adam_(param, grad, 0.1, *adam_state(param), None, None, **options)
    assert param.tolist() == [1, 2]


def test_clip_by_norm_at_the_ends_of_the_range():
    assert_allclose(ow.clip_by_norm([3e30, 4e30], 1).numpy(), [0.6, 0.8], rtol=1e-6)
    slope = ow.grad(lambda x: ow.clip_by_norm(x, 1).sum())
    assert slope(ow.tensor([0.0, 0.0])).tolist() == [1, 1]
