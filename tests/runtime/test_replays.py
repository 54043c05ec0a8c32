"""NumPy expressions, recorded on bland data and then replayed on other data."""

import gc
import sys
import warnings
import weakref

import numpy as np
import pytest
import scipy.special

from opwright.runtime.replay import launchers, loops

MISSED = object()


@pytest.fixture(autouse=True)
def as_in_a_kernel(monkeypatch):
    monkeypatch.setattr(launchers, "_TIMED_FROM", np.inf)
    with np.errstate(all="ignore"):
        yield


def recorded(function, *arguments):
    def run(*arguments):
        result = function(*arguments)
        return result if isinstance(result, np.ndarray) else np.array(result)

    return launchers.replay(run, arguments, lambda *_: MISSED)


def stored(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def added(x, key, value):
    np.add.at(x := x.copy(), key, value)
    return x


def doubled_apart(x):
    before = total = x.sum()
    total *= 2
    return total + before


def cleared_row(x):
    x = x.copy()
    x[(x > 0).any().astype(int).sum()][...] = 0
    return x


def peeked(x):
    try:
        return x * float(x[0, 0])
    except Exception:
        return x * 0


def found_or_zero(x):
    try:
        return x.ravel()[(x == 0).sum()] * x
    except IndexError:
        return x * 0


def unless_it_overflows(x):
    try:
        with np.errstate(over="raise"):
            return np.exp(x * 1000)
    except FloatingPointError:
        return x + 1


EXPRESSIONS = [
    "np.add(x, 0.1, dtype='d') * x",
    "np.float_power(x, 0.1)",
    "np.logical_and(x, 1e-50)",
    "scipy.special.xlogy(x, 0.1)",
    "(x.real * 100).astype('i1') < 300",
    "x ** 2.0",
    "x ** 0.5",
    "0.1 ** x.sum()",
    "abs(x[0, 0])",
    "np.square(x[0, 0])",
    "-x[:2, :3]",
    "np.signbit(x[:, :2])",
    "np.cbrt(x)",
    "np.arctan2(x, 2)",
    "np.log10(x, out=np.flip(np.empty_like(x))) + 0",
    "np.fmax.accumulate(x[:2] * 0)",
    "np.cumsum(x.real, 0, out=np.empty_like(x, 'd'))",
    "(x.real > 0).T @ x[:, :1]",
    "x.view(x.dtype.newbyteorder()).astype(x.dtype)",
    "x.base.ravel()[:1] + 1",
    "stored(x[0], (x.real > 0).astype(int), x)",
    "added((x[0].real * 9).astype(int), [0, 1], 0.5)",
    "np.ldexp(*np.frexp(x.real * 3)) + np.frexp(x.real)[1]",
    "np.round(x.real).argmax(1) + np.sqrt(x.real).argmin(1)",
    "np.log(x.real + 1.5).argmax(0, keepdims=True) + (x.real > 0).argmin(0)",
    "(x.real * 2).astype('i1').argmin(keepdims=True) + x.real.argmax()",
    "doubled_apart(x)",
    "cleared_row(x.real)",
    "peeked(x.real)",
    "found_or_zero(x)",
    "unless_it_overflows(x)",
]
LAYOUTS = [
    lambda a: a[:4].reshape(-1)[:68].reshape(4, 17),
    lambda a: a.reshape(-1)[:68].reshape(17, 4).T,
    lambda a: a[:4, :17],
    lambda a: a[:4, ::-2],
    lambda a: a[::-2, :17],
    lambda a: np.broadcast_to(a[::-2, :1], (4, 17)),
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_a_replay_gives_the_bits_of_numpy_or_nothing(expression):
    function, rng = eval(f"lambda x: {expression}"), np.random.default_rng(0)
    for dtype in "fdF":
        for layout in LAYOUTS:
            replay = recorded(function, layout(np.zeros((8, 34), dtype)))
            for _ in range(8 if replay else 0):
                data = rng.normal(size=(8, 34, 2)).view("D")[..., 0]
                x = layout((data if dtype == "F" else data.real).astype(dtype))
                if (got := replay(x)) is not MISSED:
                    wanted = np.nan_to_num(function(x))
                    assert np.nan_to_num(got).tobytes() == wanted.tobytes(), x.strides


@pytest.mark.parametrize(
    "expression",
    [
        "np.float_power(x, 0.1) + x ** 2",
        "np.exp(x.T).sum(0) @ x",
        "x.astype(int, copy=False) < 3",
        "np.where(x > 0, x, 0.1)[[0, 1]]",
        "added(x, [0, 0], x[:2])",
        "np.concatenate([x, x], 1)",
        "np.frexp(x)[1].argmax(1) + x.argmin()",
    ],
)
def test_ordinary_expressions_are_replayed(expression):
    function = eval(f"lambda x: {expression}")
    x = np.random.default_rng(0).normal(size=(4, 17)).astype("f")
    replay = recorded(function, np.zeros_like(x))
    assert replay(x).tobytes() == function(x).tobytes()


def test_a_number_must_have_the_same_bits():
    x = np.ones(2)
    replay = recorded(np.multiply, x, 0.0)
    assert [replay(x, n) is MISSED for n in (0.0, -0.0, 0, False)] == [0, 1, 1, 1]


def test_scipy_reports_no_flag_of_an_earlier_loop():
    replay = recorded(lambda x: scipy.special.expit(np.exp(x)), np.zeros(2))
    with (
        scipy.special.errstate(all="warn"),
        warnings.catch_warnings(record=True) as seen,
    ):
        warnings.simplefilter("always")
        assert replay(np.full(2, 1e4)).tolist() == [1, 1]
    assert not seen


def test_a_replay_keeps_its_loops():
    """Of two threads that make one loop at once, only one leaves it in the cache."""
    loops._compiled.cache_clear()
    replay = recorded(lambda x: x.astype("f"), np.zeros(2))
    code = weakref.ref(loops.converting(np.dtype("d"), np.dtype("f")).owner)
    loops._compiled.cache_clear()
    gc.collect()
    assert code() and replay(np.ones(2)).tolist() == [1, 1]
    del replay
    gc.collect()
    assert not code()


def test_a_failed_replay_leaks_nothing():
    x, bad = np.zeros(2), np.array([5])
    replay = recorded(lambda x, index: x[index], x, np.array([0]))

    def counts():
        assert all(replay(x, bad) is MISSED for _ in range(100))
        return [sys.getrefcount(each) for each in (x, bad, x.dtype, MISSED)]

    assert counts() == counts()


def test_a_replay_that_is_slower_is_dropped(monkeypatch):
    monkeypatch.setattr(launchers, "_TIMED_FROM", 0)
    for seconds, is_kept in ([1, 2], True), ([2, 1], False):
        monkeypatch.setattr(launchers, "seconds", lambda *_, s=seconds: s.pop(0))
        assert bool(recorded(np.exp, np.zeros(2))) == is_kept
