"""Kernels that branch on values, or sort, once their calls are replayed."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow
from opwright.runtime.core import runners
from opwright.runtime.core.library import forget_plans
from opwright.runtime.replay import launchers


@pytest.fixture
def hot(monkeypatch):
    """Calls a function until it is replayed."""
    made, replay = [], launchers.replay
    monkeypatch.setattr(
        launchers, "replay", lambda *a: made.append(replay(*a)) or made[-1]
    )
    monkeypatch.setattr(runners, "repaid_after", 2)
    monkeypatch.setattr(runners, "until_loaded", 0)

    def heat(function, *arrays):
        made.clear()
        for _ in range(4):
            function(*map(ow.tensor, arrays))
        assert any(made)

    forget_plans()
    yield heat
    forget_plans()


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint8", "bool"])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_sort_stays_stable(hot, axis, dtype):
    rng = np.random.default_rng(0)
    odd = [np.nan, -np.nan, np.inf, -0.0] if "float" in dtype else []
    pool = np.array([0, 1, -1, 100, *odd]).astype(dtype)
    hot(lambda x: ow.sort_order(x, axis), np.zeros((5, 9), dtype))
    for x in rng.choice(pool, (20, 5, 9)):
        wanted = np.argsort(x, axis, kind="stable")
        assert_array_equal(ow.sort_order(ow.tensor(x), axis), wanted)


@pytest.mark.parametrize(
    "op", [ow.inverse, ow.cholesky, lambda x: ow.triangular_solve(x, x)]
)
def test_a_singular_matrix_stays_an_error(hot, op):
    hot(op, np.eye(3))
    with pytest.raises(RuntimeError, match="(?i)singular|positive definite"):
        op(ow.zeros([3, 3], "float64"))


@pytest.mark.parametrize("op", [ow.svdvals, ow.det])
def test_an_infinity_still_gives_nan(hot, op):
    hot(op, np.eye(3))
    assert np.isnan(op(ow.tensor(np.diag([np.inf, 1, 1]))).numpy()).all()


def test_a_label_is_still_ignored(hot):
    scores = np.array([[1.0, 2.0], [3.0, 4.0]])
    hot(lambda x, label: ow.nll_loss(x, label, None), scores, [0, 1])
    loss, count = ow.nll_loss(ow.tensor(scores), ow.tensor([1, -100]), None)
    assert (loss.item(), count.item()) == (-2, 1)
