import math

import numpy as np
import pytest

import opwright as ow

M = ow.TensorMeta


def filled_with_first(x):
    x = x.clone()
    x[:] = x[:1]
    return x


@pytest.mark.parametrize(
    "function, shape",
    [
        (lambda x: x.reshape([-1, 2]), "2*n, 2"),
        (lambda x: x.reshape([x.shape[0], 2, -1]), "n, 2, 2"),
        (lambda x: ow.concat([x, x, ow.full([1, 4], 0.0)]), "2*n + 1, 4"),
        (lambda x: x[::2], "((n + 1) // 2), 4"),
        (lambda x: x[:1], "1, 4"),
        (lambda x: x.tile([3, 1]).T, "4, 3*n"),
    ],
)
def test_arithmetic_is_carried(function, shape):
    assert str(ow.infer(function, M(["n", 4]))) == f"float32[{shape}]"


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x / x.shape[0],
        lambda x: x * x.shape[0] ** -0.5,
        lambda x: x * (1.0 / x.shape[0]) + (x.shape[0] - 0.5) * 2,
        lambda x: x * (x.shape[0] / (x.shape[0] + 1)) - x.shape[0] ** 2,
        lambda x: ow.scale(x * 1.0, 0.5 ** x.shape[0]),
        lambda x: ow.full([x.shape[0] % 2], x.shape[0] / 3, None),
        lambda x: x - x[:1] + x[-1:],
        lambda x: x[1:] - x[:-1],
        filled_with_first,
    ],
)
@pytest.mark.parametrize("dtype", ["int32", "float16", "float64"])
def test_sizes_as_numbers(function, dtype, tmp_path):
    ow.capture(function, M(["n"], dtype)).decompose().save(tmp_path / "p")
    for program in ow.capture(function, M(["n"], dtype)), ow.load(tmp_path / "p"):
        for n in 1, 3:
            x = ow.tensor(np.arange(1, n + 1), dtype)
            np.testing.assert_array_equal(program(x), function(x), strict=True)


@pytest.mark.parametrize("use", [math.sqrt, range, float, lambda n: 2**n])
def test_python_cannot_read_a_size(use):
    with pytest.raises(ow.TraceError, match="the size n has no value"):
        ow.capture(lambda x: use(x.shape[0]), M(["n"]))


def test_a_fraction_is_no_size():
    with pytest.raises(ow.ArgumentError, match="shape must be integers"):
        ow.capture(lambda x: x.reshape([x.shape[0] / 2, 2]), M(["n"]))


def test_conditions_are_checked_at_the_call():
    def f(x):
        pairs = x.reshape([-1, 2])
        return pairs if x.shape[0] > 2 else -pairs

    program = ow.capture(f, M(["n"], "float64"))
    assert program(np.ones(4)).shape == (2, 2)
    with pytest.raises(ow.ShapeError, match=r"and n is 5\n.*reshape"):
        program(np.ones(5))
    with pytest.raises(
        ow.ShapeError, match=r"needs n >= 3, and n is 2\n.*return pairs"
    ):
        program(np.ones(2))
    with pytest.raises(ow.ShapeError, match="needs n >= 3"):
        program.specialize(n=2)


def test_a_named_size_does_not_broadcast():
    program = ow.capture(ow.multiply, M(["n"], "float64"), M(["m"], "float64"))
    assert program(np.ones(1), np.ones(1)).shape == (1,)
    with pytest.raises(ow.ShapeError, match="needs n == m, and m is 3, and n is 1"):
        program(np.ones(1), np.ones(3))
    with pytest.raises(ow.ShapeError, match="input 1 must be .*, and n is 1"):
        ow.capture(ow.add, M(["n"], "float64"), M(["n"], "float64"))(
            np.ones(1), np.ones(2)
        )


@pytest.mark.parametrize(
    "function",
    [
        ow.softmax,
        ow.log_softmax,
        ow.logsumexp,
        ow.frobenius_norm,
        lambda x: ow.p_norm(x, 3),
        lambda x: ow.p_norm(x, math.inf),
        lambda x: ow.clip_by_norm(x, 1.0),
        lambda x: ow.scaled_dot_product_attention(x, x, x),
    ],
)
def test_decomposed_ops_take_a_named_axis_that_is_empty(function):
    program = ow.capture(function, M(["n", "m"], "float64")).decompose()
    for shape in (0, 2), (2, 0), (1, 1), (2, 3):
        x = ow.tensor(np.random.default_rng(0).normal(size=shape) - 3)
        np.testing.assert_allclose(program(x), function(x), 1e-12, 1e-14, strict=True)
        gradients = [ow.grad(lambda x, f=f: f(x).sum())(x) for f in (program, function)]
        np.testing.assert_allclose(*gradients, atol=1e-12, strict=True)


def test_a_size_that_depends_on_data():
    def f(x):
        picked = x[x > 1].cast("float32")
        return picked / picked.shape[0], picked.max()

    program = ow.capture(f, M(["n"], "int64"))
    for form in program, program.decompose().optimize(), program.specialize(n=3):
        assert form(ow.tensor([3, 1, 4]))[0].tolist() == [1.5, 2]
        with pytest.raises(ow.ShapeError, match=">= 1"):
            form(ow.tensor([0, 0, 0]))


def test_specialize():
    program = ow.capture(lambda x: (x.mean(0) * x.size, x.size), M(["n", "m"]))
    partly = program.specialize(n=2)
    assert partly.inputs[0].meta is M([2, "m"])
    fixed = partly.specialize(m=3)
    fixed.verify()
    assert not any(node.outputs[0].meta.symbolic for node in fixed.nodes)
    result, size = fixed(np.ones((2, 3), "float32"))
    assert (result.tolist(), size) == ([6, 6, 6], 6)
    with pytest.raises(ow.ArgumentError, match="no size named batch"):
        program.specialize(batch=1)


@pytest.mark.parametrize(
    "ask",
    [lambda s: s[0] in {1, 2}, lambda s: {(1,): 1}.get(s), lambda s: len({*s, 1})],
)
def test_a_named_size_is_not_looked_up_by_its_name(ask):
    with pytest.raises(ow.TraceError, match="set or dict"):
        ow.capture(lambda x: x * bool(ask(x.shape)), ow.TensorMeta(("n",)))


@pytest.mark.parametrize(
    "ask", [lambda m: m in {ow.TensorMeta([2])}, lambda m: {(2,): 1}.get(m.shape)]
)
def test_a_meta_with_a_named_size_is_not_looked_up_either(ask):
    with pytest.raises(ow.TraceError, match="set or dict"):
        ow.capture(lambda x: x * bool(ask(x.meta)), ow.TensorMeta(("n",)))


def test_repeated_elements_of_a_named_size_cannot_be_written():
    def f(x, y):
        x = x.clone()
        x.T.expand([y.shape[0], *x.shape[::-1]]).add_(y[:, None, None])
        return x.reshape([-1]).reshape(x.shape).add_(1)

    x, one, two = ow.full([2, 3], 1.0), ow.full([1], 1.0), ow.full([2], 1.0)
    for form in f, ow.capture(f, M(["n", 3]), M(["m"])):
        assert form(x, one).tolist() == [[3, 3, 3]] * 2
        assert form(x[:0], two).shape == (0, 3)
        with pytest.raises(ow.OpError, match="share memory|needs"):
            form(x, two)


@pytest.mark.parametrize("other", [("m", 3), (2, 3)])
@pytest.mark.parametrize(
    "is_alike",
    [lambda a, b: a == b, lambda a, b: (b != a) is False, lambda a, b: a in [None, b]],
)
def test_metas_compare_as_their_sizes_do(other, is_alike):
    def f(x, y):
        return x * (1 if is_alike(x.meta, y.meta) else 2)

    x, y = ow.full([2, 3], 1.0), ow.full([4, 3], 1.0)
    meta = ow.TensorMeta(("n", 3))
    assert ow.capture(f, meta, meta)(x, x).sum().item() == 6
    program = ow.capture(f, meta, ow.TensorMeta(other))
    assert program(y, x).sum().item() == 24
    with pytest.raises(ow.ShapeError, match="needs . != ."):
        program(x, x)
    for unlike in ow.TensorMeta(("m", 4)), ow.TensorMeta(("m", 3), "int8"):
        assert not ow.capture(f, meta, unlike).conditions
