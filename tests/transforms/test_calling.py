"""Calling conventions, refusals, and how transforms meet state and the eager tape."""

import cmath
import copy
import math
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opwright as ow

Point = namedtuple("Point", "x y")


def slope(f):
    return lambda x: ow.jvp(f, (x,), (1.0,))[1]


derivatives = pytest.mark.parametrize("derivative", [ow.grad, slope])
every_transform = pytest.mark.parametrize(
    "transformed",
    [
        lambda f: ow.grad(f)(2.0),
        lambda f: slope(f)(2.0),
        lambda f: ow.vmap(f)(ow.tensor([2.0, 3.0])),
    ],
)


def test_arguments_and_results_may_be_nested():
    def f(scale, params, *, shift):
        value = scale * params["at"].x * params["at"].y + shift
        return value, {"double": 2 * value, "name": "f"}

    params = {"at": Point(2.0, 3.0), "unused": [np.ones(2), None]}
    both = ow.value_and_grad(f, (-1, 0), has_aux=True)
    (value, aux), (by_params, by_scale) = both(10.0, params, shift=1)
    assert (value, aux["double"], aux["name"], by_scale) == (61, 122, "f", 6)
    assert by_params["at"] == Point(30, 20)
    assert by_params["unused"][0].tolist() == [0, 0] and by_params["unused"][1] is None


def test_a_pullback_can_be_called_again():
    result, pullback, aux = ow.vjp(
        lambda x, y: ([x * y, x > y], x), 2.0, 3.0, has_aux=True
    )
    assert (result, aux) == ([6, False], 2)
    assert pullback([1.0, False]) == (3, 2)
    assert pullback([2.0, False]) == (6, 4)


@pytest.mark.parametrize("forward", [False, True])
def test_a_jacobian_is_nested_as_the_result_and_then_the_argument(forward):
    def f(x, y):
        return {"a": x * y, "b": y}, "aux"

    x = ow.tensor([[1.0, 2.0]])
    blocks, aux = ow.jacobian(f, (0, 1), True, forward=forward)(x, 3.0)
    assert aux == "aux"
    assert blocks["a"][0].tolist() == [[[[3, 0]], [[0, 3]]]]
    assert blocks["a"][1].tolist() == [[1, 2]]
    assert [each.tolist() for each in blocks["b"]] == [[[0, 0]], 1]


def test_axes_are_prefixes_of_the_arguments_and_results():
    def f(pair, name, *, z):
        return {"sum": pair["x"] + pair["y"] + z, "same": (pair["y"], name)}, 7.0

    x, y = np.arange(6.0).reshape(2, 3), np.array([10.0, 20.0])
    mapped = ow.vmap(f, [{"x": -1, "y": None}, None], ({"sum": 1, "same": None}, 0))
    found, sevens = mapped({"x": x, "y": y}, "name", z=np.ones(3))
    assert found["sum"].tolist() == (x + y[:, None] + 1).tolist()
    assert (found["same"][0].tolist(), found["same"][1]) == ([10, 20], "name")
    assert sevens.add_(ow.tensor([0, 1, 2])).tolist() == [7, 8, 9]


X = np.ones((2, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ow.grad(3), "takes a function"),
        (lambda: ow.grad(ow.exp, "x"), "argnums must be"),
        (lambda: ow.grad(ow.exp, 1)(1.0), "1 positional"),
        (lambda: ow.grad(ow.exp, (0, -1))(1.0), "twice"),
        (lambda: ow.grad(ow.exp)(1), "respect to int64"),
        (lambda: ow.grad(ow.exp)("one"), "an argument of grad"),
        (lambda: ow.grad(ow.exp)(X), r"0-d tensor, not float64\[2, 3\]"),
        (lambda: ow.grad(ow.exp)(1j), "real 0-d"),
        (lambda: ow.grad(lambda x: (x, x))(1.0), "not tuple"),
        (lambda: ow.grad(ow.exp, has_aux=True)(1.0), "returns a pair"),
        (lambda: ow.grad(lambda x: ow.tensor([x, x]).sum())(1.0), "use stack"),
        (lambda: ow.jvp(ow.exp, X, X), "tuples or lists"),
        (lambda: ow.jvp(ow.exp, (X,), ([X],)), "nested as the primals"),
        (lambda: ow.jvp(ow.exp, (X,), (X.T,)), r"tangent is float64\[3, 2\]"),
        (lambda: ow.vjp(ow.exp, X)[1](X.astype("float32")), "cotangent is float32"),
        (lambda: ow.jacobian(ow.exp)(1j), "real and floating"),
        (lambda: ow.vmap(ow.add)(X, X.T), "sizes 2 and 3"),
        (lambda: ow.vmap(ow.exp, axis_size=5)(X), "sizes 5 and 2"),
        (lambda: ow.vmap(ow.exp, 2)(X), "no such axis"),
        (lambda: ow.vmap(ow.exp, 0, 2)(X), "out_axes holds 2"),
        (lambda: ow.vmap(ow.exp, (0, 0))(X), "does not match"),
        (lambda: ow.vmap(ow.exp, None)(X), "argument to map"),
        (lambda: ow.vmap(ow.exp, 0.0), "integers and None"),
        (lambda: ow.vmap(ow.exp, 0, None)(X), "depends on the batch"),
        (lambda: ow.vmap(lambda x: x if x[0] else -x)(X), "branch on it"),
        (lambda: ow.vmap(ow.nonzero)(np.tri(2)), "results of one shape"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ow.OpError, match=message):
        call()


@derivatives
def test_python_can_branch_on_values(derivative):
    def f(x):
        while x < 10:
            x = x * x
        return x

    assert derivative(f)(2.0) == 32
    assert derivative(derivative(f))(4.0) == 2


@derivatives
def test_a_closure_is_a_constant_to_an_inner_derivative(derivative):
    assert derivative(lambda x: x * derivative(lambda y: x + y)(1.0))(1.0) == 1


@derivatives
def test_no_grad_and_detach_make_constants(derivative):
    def f(x):
        with ow.no_grad():
            square = x * x
        return square * x + x.detach() * x

    assert derivative(f)(3.0) == 12
    assert derivative(derivative(f))(3.0) == 0


@derivatives
def test_transforms_compose_with_the_eager_tape(derivative):
    w, x = ow.tensor(2.0, requires_grad=True), ow.tensor(3.0, requires_grad=True)
    derivative(lambda x: w * x**3)(x).backward()
    assert (w.grad, x.grad) == (27, 36)
    with ow.no_grad():
        found = derivative(lambda x: (w * w) * x)(x)
    assert found == 4 and not found.requires_grad


def straight_through(x):
    y = x * ow.tensor([1.0, 2.0])
    with ow.no_grad():
        y[0] = 5
    return (y * y).sum()


@derivatives
def test_a_write_under_no_grad_keeps_history_as_it_does_eagerly(derivative):
    x = ow.tensor([3.0, 4.0], requires_grad=True)
    [wanted] = ow.gradients(straight_through(x[0]) + straight_through(x[1]), x)
    assert wanted.tolist() == [34, 42]
    assert derivative(straight_through)(3.0) == 34
    assert ow.gradients(ow.vmap(straight_through)(x).sum(), x)[0].tolist() == [34, 42]
    total = ow.grad(lambda x: ow.vmap(straight_through)(x).sum())
    assert total(x).tolist() == ow.vmap(derivative(straight_through))(x).tolist()


@every_transform
def test_a_write_to_a_detached_tensor_is_refused(transformed):
    with pytest.raises(ow.TraceError, match="detached"):
        transformed(lambda x: x.detach().add_(x))


@every_transform
@pytest.mark.parametrize("written", [0, 1])
def test_a_write_cannot_miss_a_detached_constant(transformed, written):
    def f(x, keep):
        state = ow.full([2], 1.0, x.dtype)
        pair = [state, state[:].detach()]
        del state
        target, other = pair.pop(written), pair.pop()
        other = other if keep else other.clone()
        target += x
        return (target + other).sum()

    transformed(lambda x: f(x, False))
    with pytest.raises(ow.TraceError, match="detach"):
        transformed(lambda x: f(x, True))


@pytest.mark.parametrize("forward", [False, True])
def test_numpy_cannot_drop_a_derivative(forward):
    def derivative(f):
        return ow.jacobian(f, forward=forward)(2.0).item()

    with pytest.raises(ow.GradientError, match="NumPy would lose"):
        derivative(lambda x: np.sin(x) * x)
    with pytest.raises(ow.GradientError, match="NumPy would lose"):
        derivative(lambda x: ow.grad(lambda y: y * np.sin(x[None])[0])(1.0))
    assert derivative(lambda x: np.square(x.detach()) * x) == 4
    assert derivative(lambda x: np.square(x.numpy()) * x) == 4


def test_the_callers_arguments_are_not_changed():
    def f(x):
        x *= x
        x[0] = 0
        return x.sum()

    x = ow.tensor([[2.0], [3.0]])
    assert ow.grad(f)(x).tolist() == [[0], [6]]
    assert ow.vmap(f)(x).tolist() == [0, 0]
    assert x.tolist() == [[2], [3]]


@pytest.mark.parametrize("part", [lambda x: x, lambda x: x[..., 1:]])
@pytest.mark.parametrize(
    "through",
    [
        lambda f, x: ow.vmap(f)(x),
        lambda f, x: ow.vmap(lambda column: column, 1, 1)(f(x)),
        lambda f, x: ow.vjp(f, x)[0],
        lambda f, x: ow.jvp(f, (x,), (x,))[0],
        lambda f, x: ow.grad(lambda x: (x.sum(), f(x)), has_aux=True)(x)[1],
    ],
)
def test_a_returned_argument_stays_tied_to_the_callers(through, part):
    def plain(x, through=lambda f, x: f(x)):
        x = x * 1
        result = through(part, x)
        result *= 3
        x *= x
        return (x + result.sum()).sum()

    def f(x):
        return plain(x, through)

    x = ow.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    wanted = ow.gradients(plain(x), x)[0].tolist()
    for form in f, ow.capture(f, x):
        assert form(x) == plain(x)
        assert ow.gradients(form(x), x)[0].tolist() == wanted
    assert ow.grad(f)(x).tolist() == wanted


@pytest.mark.parametrize("transform", [ow.vmap, ow.grad])
def test_a_recorded_write_to_the_callers_argument_is_refused(transform):
    def f(x):
        x = x * 1
        return transform(lambda given: (x.multiply_(x), given.sum())[1])(x)

    x = ow.tensor([2.0], requires_grad=True)
    for call in f, lambda x: ow.capture(f, x):
        with pytest.raises(ow.TraceError, match="also its argument"):
            call(x)


@derivatives
@pytest.mark.parametrize("convert", [math.sin, cmath.sin, float, copy.deepcopy])
def test_no_conversion_drops_a_derivative_unasked(derivative, convert):
    with pytest.raises(ow.GradientError, match="would lose the derivative"):
        derivative(lambda x: x * convert(x))(2.0)
    assert derivative(lambda x: x * abs(convert(x.detach())))(0.0) == 0


def test_derivatives_share_no_memory():
    seed = ow.tensor([1.0])
    a, b = ow.vjp(ow.add, seed, seed)[1](seed)
    tangent = ow.jvp(lambda x: x, (seed,), (seed,))[1]
    for each in a, b, tangent:
        each += 1
    assert (a, b, tangent, seed) == (2, 2, 2, 1)


def test_a_pullback_notices_a_changed_input():
    x = ow.tensor(2.0)
    pullback = ow.vjp(lambda x: x * x, x)[1]
    x += 1
    with pytest.raises(ow.GradientError, match="changed in place"):
        pullback(1.0)


@derivatives
def test_a_tensor_from_outside_gets_what_was_written(derivative):
    memory = np.zeros(2, "float32")
    state = ow.asarray(memory)
    last = state[1]

    def f(x):
        state[1] = x * x
        return last * x

    assert derivative(derivative(f))(3.0) == 18
    assert state.tolist() == memory.tolist() == [0, 9] and last == 9


def test_vmap_leaves_a_tensor_from_outside_as_it_was():
    state = ow.tensor([1.0, 2.0])
    first = state[0]
    with pytest.raises(ow.TraceError, match="outlives"):
        ow.vmap(lambda x: first.add_(x))(ow.tensor([3.0, 4.0]))
    with pytest.raises(ow.TraceError, match="outlives"):
        ow.capture(ow.vmap(lambda x: first.add_(x)), ow.tensor([3.0, 4.0]))
    assert state.tolist() == [1, 2] and first == 1


def test_a_local_buffer_may_be_read_before_it_is_written():
    def f(w, x):
        state = ow.tensor([1.0, 1.0])
        before = state + w
        state[0] = x
        return (before * state).sum()

    def total(w, xs):
        return ow.vmap(f, (None, 0))(w, xs).sum()

    w, xs = ow.tensor([0.0, 0.0]), ow.tensor([2.0, 3.0])
    assert ow.capture(ow.grad(total), w, xs)(w, xs).tolist() == [5, 2]
    assert ow.capture(total, w, xs)(w, xs) == 7


@every_transform
def test_a_failure_leaves_nothing_behind(transformed):
    state = ow.tensor(1.0)

    def f(x):
        state.add_(x)
        raise KeyError

    with ow.no_grad():
        with pytest.raises(KeyError):
            transformed(f)
        assert not (ow.tensor(1.0, requires_grad=True) * 2).requires_grad
    assert state == 1


@every_transform
def test_an_escaped_tensor_says_so(transformed):
    kept = []
    transformed(lambda x: kept.append(x * 2) or x)
    for use in ow.exp, float, lambda x: x.add_(1), ow.grad(ow.exp):
        with pytest.raises(ow.TraceError, match="escaped"):
            use(kept[0])


def test_threads_do_not_disturb_one_another():
    f = ow.vmap(slope(ow.grad(lambda x: ow.expand(x, [2]).sum() ** 3)))

    def work(n):
        with ow.no_grad() if n % 2 else ow.enable_grad():
            return f(ow.full([n % 5], n, "float32")).tolist()

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(work, range(100)))
    assert found == [[48 * n] * (n % 5) for n in range(100)]
