"""Running statistics, and the accuracy of normalisation."""

import numpy as np
import pytest

import opwright as ow

BATCH = np.array([[1.0, 10.0], [3.0, 30.0]])


def statistics():
    return ow.tensor(np.zeros(2)), ow.tensor(np.ones(2))


def train(x, mean, variance):
    return ow.batch_norm(x, mean, variance, momentum=0.75)[0]


@pytest.mark.parametrize("is_captured", [False, True])
def test_training_updates_the_running_statistics(is_captured):
    mean, variance = statistics()
    x = ow.tensor(BATCH, requires_grad=True)
    step = ow.capture(train, x.meta, mean.meta, mean.meta) if is_captured else train
    (step(x, mean, variance) + step(x, mean, variance)).sum().backward()
    assert mean.tolist() == [0.875, 8.75]
    assert variance.tolist() == [1, 44.3125]
    assert not mean.requires_grad and not variance.requires_grad


def test_inference_writes_nothing_and_can_be_captured():
    mean, variance = statistics()

    def infer(x):
        return ow.batch_norm(x, mean, variance, is_test=True, epsilon=3.0)[0]

    program = ow.capture(infer, ow.TensorMeta(("batch", 2), "float64"))
    assert program(BATCH).tolist() == infer(BATCH).tolist() == (BATCH / 2).tolist()
    assert (mean.tolist(), variance.tolist()) == ([0, 0], [1, 1])


def test_an_empty_batch_leaves_the_statistics_alone():
    mean, variance = statistics()
    assert train(BATCH[:0], mean, variance).shape == (0, 2)
    assert (mean.tolist(), variance.tolist()) == ([0, 0], [1, 1])


def test_a_large_offset_does_not_cancel_the_variance():
    x = np.float32([[10_000, 10_002]])
    assert ow.layer_norm(x, epsilon=0.0).tolist() == [[-1, 1]]


@pytest.mark.parametrize("normalize", [ow.layer_norm, ow.rms_normalize])
def test_half_inputs_take_wide_weights_and_do_not_overflow(normalize):
    out = normalize(np.float16([[-600, 600]]), np.float32([2, 3]))
    assert (out.dtype, out.tolist()) == (np.float16, [[-2, 3]])
