"""The distributions of the random ops, and how they are seeded."""

import itertools
import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import opwright as ow

N = 20_000
UNLIKELY = 1e-4
DRAWS = {
    "uniform": lambda x: ow.uniform(x.shape),
    "gaussian": lambda x: ow.gaussian(x.shape),
    "randint": lambda x: ow.randint(0, 9, x.shape),
    "randperm": lambda x: ow.randperm(x.size),
    "poisson": ow.poisson,
    "bernoulli": ow.bernoulli,
    "multinomial": lambda x: ow.multinomial(x, 9),
    "dropout": lambda x: ow.dropout(x, None),
    "gumbel_softmax": ow.gumbel_softmax,
}


@pytest.fixture(autouse=True)
def seeded():
    ow.seed(0)


def assert_frequencies(draws, chances):
    counts = np.bincount(np.ravel(draws).astype(int), minlength=len(chances))
    expected = np.divide(chances, np.sum(chances)) * counts.sum()
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0])[1] > UNLIKELY


@pytest.mark.parametrize("name", DRAWS)
def test_every_path_draws_afresh_and_repeats_after_the_same_seed(name):
    x, f = ow.full([64], 0.5), DRAWS[name]
    program = ow.capture(f, ow.TensorMeta((64,), "float32"))
    expected = [f(x).numpy() for _ in range(12)]
    assert len({each.tobytes() for each in expected}) == 12
    for run in f, program, program.decompose():
        ow.seed(0)
        assert_allclose([run(x).numpy() for _ in range(12)], expected, 1e-5)
    ow.seed(1)
    assert f(x).tolist() != expected[0].tolist()


def test_an_ops_own_seed_repeats_and_leaves_the_stream_alone():
    expected, x = ow.uniform([4]).tolist(), ow.ones([64])
    ow.seed(0)
    for f in [
        lambda n: ow.uniform([4], seed=n + 1),
        lambda n: ow.gaussian([4], seed=n + 1),
        lambda n: ow.dropout(x, None, seed=n, fix_seed=True),
        lambda n: ow.dropout(x, ow.tensor([n])),
    ]:
        assert f(0).tolist() == f(0).tolist() != f(1).tolist()
    assert ow.uniform([4]).tolist() == expected


def test_threads_share_out_one_stream():
    def draw(_):
        return ow.uniform([50], "float64").tolist()

    expected = sorted(map(draw, range(200)))
    ow.seed(0)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(draw, range(200))) == expected


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_forked_workers_draw_their_own_numbers():
    script = """if True:
        import os, opwright as ow
        ow.seed(0)
        ow.uniform([])
        for _ in range(2):
            if not os.fork():
                break
            os.wait()
        print(ow.uniform([], "float64").item())
    """
    assert (
        len(set(subprocess.check_output([sys.executable, "-c", script]).split())) == 3
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_continuous_distributions(dtype):
    flat = ow.uniform([N], dtype, -2, 3).numpy()
    bell = ow.gaussian([N], 1, 2, 0, dtype).numpy()
    assert stats.kstest(flat, stats.uniform(-2, 5).cdf).pvalue > UNLIKELY
    assert stats.kstest(bell, stats.norm(1, 2).cdf).pvalue > UNLIKELY


@pytest.mark.parametrize(
    "dtype, low, high",
    [
        ("float16", 0, 1),
        ("bfloat16", 0, 1),
        ("float32", 2**24 - 2, 2**24),
        ("float32", -3e38, 3e38),
    ],
)
def test_uniform_never_rounds_to_its_upper_bound(dtype, low, high):
    values = ow.uniform([N], dtype, low, high).numpy().astype(float)
    assert low <= values.min() < (low + high) / 2 <= values.max() < high


def test_discrete_distributions():
    weights = [1.0, 0.0, 3.0, 2.0]
    rows = ow.tile(weights, [N, 1])
    assert_frequencies(ow.randint(-2, 3, [N]).numpy() + 2, [1] * 5)
    assert_frequencies(ow.bernoulli(ow.full([N], 0.3)).numpy(), [7, 3])
    assert_frequencies(ow.multinomial(weights, N, True).numpy(), weights)
    hard = ow.gumbel_softmax(ow.log(rows), 0.5, True).numpy()
    assert_frequencies(hard.nonzero()[1], weights)
    counts = np.minimum(ow.poisson(ow.full([N], 2.0)).numpy(), 6)
    assert_frequencies(counts, np.diff([*stats.poisson(2).cdf(range(-1, 6)), 1]))


def test_multinomial_draws_each_from_what_is_left():
    weights = [1.0, 0.0, 3.0, 2.0]
    pairs = ow.multinomial(ow.tile(weights, [N, 1]), 2).numpy()
    chances = [
        (i != j) * a * b / (6 - a)
        for (i, a), (j, b) in itertools.product(enumerate(weights), repeat=2)
    ]
    assert_frequencies(pairs @ [4, 1], chances)


def test_every_permutation_is_as_likely():
    orders = list(itertools.permutations(range(3)))
    draws = [orders.index(tuple(ow.randperm(3).tolist())) for _ in range(1200)]
    assert_frequencies(draws, [1] * 6)


def test_dropout_sends_the_gradient_where_it_sent_the_value():
    x = ow.tensor(np.ones(N), requires_grad=True)
    out = ow.dropout(x, None, 0.75)
    out.sum().backward()
    assert_array_equal(x.grad.numpy(), out.detach().numpy())
    assert_frequencies(x.grad.numpy(), [3, 0, 0, 0, 1])


def test_a_hard_gumbel_softmax_has_the_gradient_of_the_soft_one():
    def gradient(hard):
        ow.seed(0)
        first = ow.grad(lambda x: ow.gumbel_softmax(x, 0.5, hard)[0])
        return first(ow.zeros([3])).numpy()

    assert gradient(True).all()
    assert_array_equal(gradient(True), gradient(False))


REFUSALS = {
    "seed must be": lambda: ow.seed(-1),
    "between 0 and 1": lambda: ow.bernoulli([0.5, math.nan]),
    "rate": lambda: ow.poisson([-1.0]),
    "negative": lambda: ow.multinomial([1.0, -1.0]),
    "too few": lambda: ow.multinomial([1.0, 0.0], 2),
    "real float": lambda: ow.gaussian([1], dtype="int32"),
    "cannot hold 0 to 199": lambda: ow.randint(0, 200, [1], "int8"),
    "cannot count": lambda: ow.randperm(5000, "float16"),
    "fix_seed": lambda: ow.dropout([1.0], None, seed=3),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause(cause):
    with pytest.raises(ow.ArgumentError, match=cause):
        REFUSALS[cause]()
