"""Losses where they saturate, and labels that are ignored or wrong."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright as ow

INF = math.inf


def derivatives(loss, points):
    """The summed loss, by its kernel, and its first two derivatives."""
    x = ow.tensor(points, "float64")
    first = ow.grad(lambda t: loss(t).sum())
    second = ow.grad(lambda t: first(t).sum())
    return loss(x).sum().item(), first(x).numpy(), second(x).numpy()


@pytest.mark.parametrize("sign", [1, -1])
def test_logit_loss_keeps_its_digits_when_confidently_right(sign):
    label = np.array([float(sign > 0)])
    found = derivatives(
        lambda x: ow.sigmoid_cross_entropy_with_logits(x, label, None), [40 * sign]
    )
    assert_allclose(np.hstack(found), np.array([1, -sign, 1]) * math.exp(-40), 1e-14)


def test_bce_loss_is_finite_at_certainty():
    label = np.array([0.0, 1, 1, 0])
    value, first, second = derivatives(lambda p: ow.bce_loss(p, label), [0, 1, 0, 1])
    assert (value, first.tolist(), second.tolist()) == (
        200,
        [1, -1, 0, 0],
        [1, 1, 0, 0],
    )


def test_huber_loss_is_smooth_at_zero_and_at_delta():
    found = derivatives(lambda x: ow.huber_loss(x, np.zeros(3), 1), [0, 1, 1e200])
    assert_allclose(np.hstack(found), [1e200, 0, 1, 1, 1, 1, 0])


def test_a_class_that_cannot_occur_adds_nothing():
    label = np.array([[0.0, 1]])
    for loss, points in [
        (lambda x: ow.kldiv_loss(x, label, "sum"), [[-INF, 0]]),
        (lambda x: ow.cross_entropy_with_softmax(x, label, True)[1], [[-INF, 0]]),
        (lambda x: ow.cross_entropy_with_softmax(x, label, True, False)[1], [[0, 1]]),
    ]:
        value, first, second = derivatives(loss, points)
        assert (value, first[0, 0], second[0, 0]) == (0, 0, 0)


def test_cross_entropy_is_not_capped():
    value, first, _ = derivatives(
        lambda x: ow.cross_entropy_with_softmax(x, [[0]])[1], [[0, 1000]]
    )
    assert (value, first.tolist()) == (1000, [[-1, 1]])


def test_ignored_labels_cost_nothing_whatever_their_scores():
    value, first, _ = derivatives(
        lambda x: ow.nll_loss(x, [-100], np.ones(2))[0], [[-INF, math.nan]]
    )
    assert (value, first.tolist()) == (0, [[0, 0]])


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_out_of_range_is_an_error(label, requires_grad):
    x = ow.tensor(np.zeros((1, 3)), requires_grad=requires_grad)
    with pytest.raises(IndexError):
        ow.nll_loss(x, [label], None)
    with pytest.raises(IndexError):
        ow.cross_entropy_with_softmax(x, [[label]])


def test_labels_must_fit_the_scores():
    x = np.zeros((2, 3))
    with pytest.raises(ow.OpError, match=r"label has shape \[2\]"):
        ow.cross_entropy_with_softmax(x, [0, 1])
    with pytest.raises(ow.OpError, match="soft_label"):
        ow.cross_entropy_with_softmax(x, x)


@pytest.mark.parametrize(
    "loss",
    [
        lambda x, label: ow.nll_loss(x, label, None)[0],
        lambda x, label: ow.cross_entropy_with_softmax(x, label[:, None])[1],
        lambda x, _: ow.kldiv_loss(x, ow.label_smooth(x, None, 0.1), "batchmean"),
        lambda x, _: ow.sigmoid_cross_entropy_with_logits(x, x, None, True),
    ],
)
def test_one_program_serves_every_size(loss):
    metas = ow.TensorMeta(("n", "c"), "float64"), ow.TensorMeta(("n",), "int64")
    program = ow.capture(loss, *metas).decompose()
    rng = np.random.default_rng(0)
    for n, c in (1, 2), (4, 3):
        x, label = ow.tensor(rng.random((n, c))), ow.tensor(rng.integers(0, c, n))
        assert_allclose(program(x, label).numpy(), loss(x, label).numpy(), 1e-13)
