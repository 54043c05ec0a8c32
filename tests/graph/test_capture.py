import collections
import gc
import threading
from xml.etree import ElementTree

import numpy as np
import pytest

import opwright as ow

M = ow.TensorMeta


def names(program):
    return [node.op.name for node in program.nodes]


def test_trees_and_static_arguments():
    Pair = collections.namedtuple("Pair", "a b")

    def f(pair, options):
        return {
            "sum": pair.a + pair.b * options["by"],
            "n": pair.a.shape[0],
            "no": None,
        }

    program = ow.capture(f, Pair(M(["n"]), M([])), {"by": 2})
    result = program(Pair(ow.tensor([1.0, 2.0]), 3.0), {"by": 2})
    assert (result["sum"].tolist(), result["n"], result["no"]) == ([7, 8], 2, None)
    with pytest.raises(ow.ArgumentError, match="captured for the argument 2, not 3"):
        program(Pair(ow.tensor([1.0]), 3.0), {"by": 3})
    with pytest.raises(ow.ArgumentError, match="the program takes"):
        program(ow.tensor([1.0]))


@pytest.mark.parametrize(
    "given, error",
    [
        (np.zeros((2, 3)), ow.DTypeError),
        (np.zeros((2, 4), "float32"), ow.ShapeError),
        (np.zeros(3, "float32"), ow.ShapeError),
    ],
)
def test_arguments_must_fit(given, error):
    with pytest.raises(error, match=r"input 0 must be float32\[n, 3\]"):
        ow.capture(ow.tanh, M(["n", 3]))(given)


def test_backward_ops_and_lists():
    def f(a, b, grad):
        return ow.backward.concat_grad([a, b], grad, 0)

    program = ow.capture(f, M(["n"]), M([2]), M(["m"]))
    assert names(program) == ["concat_grad"]
    parts = program(ow.tensor([0.0]), ow.tensor([0.0, 0]), ow.tensor([1.0, 2, 3]))
    assert [part.tolist() for part in parts] == [[1], [2, 3]]


def test_repeated_calls_tell_equal_attributes_apart():
    def f():
        return [ow.full((), value, None) for value in (0.0, -0.0, 0, False) * 2]

    got = [repr(each.item()) for each in ow.capture(f).optimize()()]
    assert got == ["0.0", "-0.0", "0", "False"] * 2


@pytest.mark.parametrize("op", [ow.sum, ow.mean, ow.flip, ow.transpose, ow.unsqueeze])
def test_lists_of_axes_given_as_tensors(op):
    x = ow.tensor(np.arange(24.0).reshape(2, 3, 4))
    count = 3 if op is ow.transpose else 2
    program = ow.capture(op, x, M([count], "int64"))
    for axes in [0, -1, 1][:count], [2, 1, 0][:count]:
        for form in program, program.decompose().optimize():
            assert form(x, ow.tensor(axes)).tolist() == op(x, axes).tolist()


def test_attributes_given_as_tensors():
    def f(x, shape, by, axis, start):
        return ow.scale(x.reshape(shape), by), ow.concat([x, x], axis), x[start:]

    x = ow.tensor(np.arange(6.0).reshape(2, 3))
    with pytest.raises(ow.TraceError, match="rank of the result depends"):
        ow.capture(ow.squeeze, x[:1], M([], "int64"))
    program = ow.capture(f, x, M([2], "int64"), M([]), M([], "int64"), M([], "int64"))
    for rest in ([3, 2], 2.0, 0, 1), ([-1, 6], -1.0, -1, -2):
        arguments = x, *map(ow.tensor, rest)
        for form in program, program.decompose().optimize():
            form.verify()
            for got, wanted in zip(form(*arguments), f(*arguments), strict=True):
                assert got.tolist() == wanted.tolist()


def test_branching_on_a_value_is_refused():
    with pytest.raises(ow.TraceError, match="branch on it; use where"):
        ow.capture(lambda x: x if x.sum() > 0 else -x, M([2]))


def test_errors_at_a_call_show_the_line():
    def f(x, at):
        return x[at]  # the line to show

    program = ow.capture(f, M([2]), M([1], "int64"))
    for form in program, program.decompose():
        with pytest.raises(IndexError, match=r"test_capture.py:\d+: .*line to show"):
            form(ow.tensor([1.0, 2.0]), ow.tensor([5]))


def test_an_escaped_tensor_is_refused():
    kept = []
    ow.capture(lambda x: kept.append(x + 1), M([2]))
    uses = ow.tanh, ow.Tensor.numpy, lambda t: ow.capture(lambda x: x + t, M([2]))
    for use in uses:
        with pytest.raises(ow.TraceError, match="escaped from a capture"):
            use(kept[0])


def test_closed_over_tensors_are_snapshots_that_can_be_followed():
    w = ow.tensor([1.0, 2.0], requires_grad=True)
    array = np.ones(2, "float32")
    for _ in range(3):  # by now these calls have eager shortcuts
        w * 2, w[[0, 1]]
    program = ow.capture(lambda x: x * (w * 2) + w.detach()[[0, 1]] * array, M([2]))
    closed = {id(each.tensor): each for each in program.closure.values()}
    assert closed[id(w)].requires_grad and not closed[id(w)].changed
    assert not any(each.changed for each in closed.values())
    with ow.no_grad():
        w += 1
    array[:] = 0
    assert sum(each.changed for each in closed.values()) == 2

    x = ow.tensor([1.0, 1.0])
    assert program(x).tolist() == [3, 6] and not program(x).requires_grad
    lifted = program.decompose().optimize()
    result = lifted.lifted()(x, *[each.tensor for each in lifted.closure.values()])
    assert result.tolist() == [4, 6]
    assert ow.gradients(result.sum(), w)[0].tolist() == [2, 2]


def test_a_result_never_shares_memory_with_a_constant():
    w = ow.tensor([1.0, 2.0])
    program = ow.capture(lambda: (w, w[:1], ow.full([1], 3.0) + 1)).optimize()
    for each in program():
        each += 1
    assert [each.tolist() for each in program()] == [[1, 2], [1], [4]]


def test_arguments_change_in_place():
    def f(x, y):
        row = x[0]
        x *= y
        row += 1
        return x, x.sum()

    program = ow.capture(f, M(["n", 2]), M([]))
    for form in f, program, program.decompose().optimize():
        y = ow.tensor(2.0, requires_grad=True)
        base = ow.tensor([[1.0, 2], [3, 4], [5, 6]])
        x = base[1:]
        same, total = form(x, y)
        assert same is x and base.tolist() == [[1, 2], [7, 9], [10, 12]]
        assert ow.gradients(total + base.sum(), y)[0].item() == 36
    x = ow.tensor([[1.0, 2]])
    with pytest.raises(ow.ArgumentError, match="cannot share memory"):
        program(x, x[0, 0])
    with pytest.raises(ow.ArgumentError, match="must be a Tensor"):
        program(x.numpy(), 1.0)
    with pytest.raises(ow.TraceError, match="changes the shape or dtype"):
        ow.capture(lambda x: x.transpose_([1, 0]), M([2, 2]))


def test_a_step_under_no_grad_updates_a_leaf():
    def step(w):
        with ow.no_grad():
            w -= 0.5 * w
        return (w * w).sum()

    for form in step, ow.capture(step, M([2])), ow.capture(step, M([2])).decompose():
        w = ow.tensor([2.0, 4.0], requires_grad=True)
        form(w).backward()
        assert (w.tolist(), w.grad.tolist(), w.is_leaf) == ([1, 2], [2, 4], True)


def test_a_function_may_write_into_its_own_tensors():
    def f(x):
        made, given = ow.full([3], 0.0), ow.tensor([1.0, 1.0, 1.0])
        before = given * 1
        made[1:] = x
        given[: x.shape[0]] = 5.0
        given += made
        return given, before

    program = ow.capture(f, M(["n"]))
    for _ in range(2):
        got = program(ow.tensor([1.0, 2.0]))
        assert [each.tolist() for each in got] == [[5, 6, 3], [1, 1, 1]]


@pytest.mark.parametrize(
    "write",
    [
        lambda w, x: w.add_(x),
        lambda w, x: w.add_(1),
        lambda w, x: ow.no_grad()(w.detach().add_)(x),
        lambda w, x: w.__setitem__(0, 1.5),
        lambda w, x: w[:1].multiply_(x[0]),
        lambda w, x: w.reshape_([2, 1]),
    ],
)
@pytest.mark.parametrize("trace", [ow.capture, ow.infer])
def test_a_tensor_from_outside_is_never_changed(write, trace):
    w = ow.tensor([1.0, 2.0])
    write(w.clone(), w)
    view = w[1:]
    with pytest.raises(ow.TraceError, match="pass that tensor as an argument"):
        trace(lambda x: write(w, x), M([2]))
    assert (w.tolist(), view.tolist()) == ([1, 2], [2])


def test_a_write_through_a_detached_tensor_is_refused():
    with pytest.raises(ow.TraceError, match="detached tensor cannot be changed"):
        ow.capture(lambda x: x.detach().add_(1), M([1]))


def test_a_failed_capture_leaves_outside_tensors_alone():
    w = ow.tensor([1.0])
    with pytest.raises(ZeroDivisionError):
        ow.capture(lambda x: (w.add_(x), 1 / 0), M([1]))
    assert (w + 1).tolist() == [2]


def test_backward_inside_a_capture_is_refused():
    w = ow.tensor(1.0, requires_grad=True)
    for f in lambda x: (x * w).backward(), lambda x: ow.gradients(x * w, w):
        with pytest.raises(ow.GradientError, match="differentiate with grad"):
            ow.capture(f, M([]))


def test_other_threads_compute_during_a_capture():
    seen = []

    def f(x):
        thread = threading.Thread(target=lambda: seen.append((ow.tensor(1) + 1).item()))
        thread.start()
        thread.join()
        return x + (ow.tensor(1) + 1)

    assert names(ow.capture(f, M([]))) == ["add", "add"] and seen == [2]


def test_programs_nest_with_captures_and_transforms():
    inner = ow.capture(lambda x: ow.relu(x).sum() * x.shape[0], M(["n"])).decompose()
    x = ow.tensor([[0.0, 1.0], [2.0, -1.0]])
    per_row = ow.vmap(ow.grad(inner))
    for form in per_row, ow.capture(per_row, M(["n", "m"])).decompose():
        assert form(x).tolist() == [[0, 2], [2, 0]]

    def scaled(w):
        return ow.capture(lambda x: (x * (w * w)).sum(), M([2]))(x[0])

    assert ow.grad(scaled)(ow.tensor(3.0)).item() == 6
    assert ow.capture(ow.grad(scaled), M([]))(3.0).item() == 6


@pytest.mark.parametrize(
    "transform",
    [
        ow.hessian,
        lambda f: ow.jacobian(ow.grad(f)),
        lambda f: ow.vmap(ow.grad(f)),
        lambda f: lambda x: ow.jvp(ow.grad(f), (x,), (x,))[1],
    ],
)
def test_transforms_under_a_capture(transform):
    w = ow.tensor(np.linspace(-1, 1, 6).reshape(3, 2))

    def loss(x):
        return ow.log_softmax(ow.tanh(x @ (w * 2)))[..., 0].mean()

    x = ow.tensor(np.linspace(-2, 1, 6).reshape(2, 3))
    program = ow.capture(transform(loss), x)
    for form in program, program.decompose().optimize():
        np.testing.assert_allclose(form(x + 1), transform(loss)(x + 1), atol=1e-14)


def test_infer():
    assert ow.infer(ow.add, M(["n", 1], "int32"), M([3])) is M(["n", 3])
    assert ow.infer(lambda x: 2 * ow.tanh(x / 2), M([2], "int32")) is M([2])
    for _ in range(2):
        assert ow.infer(ow.mean, M([2, 0, 4]), -1) is M([2, 0])
        assert ow.infer(ow.add, M([], "int8"), 1).dtype == "int8"
        assert ow.infer(ow.add, M([], "int8"), 1.0).dtype == "float32"
    assert ow.infer(lambda: ow.full([2**20, 2**20], 0.0)) is M([2**20, 2**20])
    assert ow.infer(ow.nonzero, M([2])) is not ow.infer(ow.nonzero, M([2]))
    with pytest.raises(ow.ShapeError, match="does not broadcast"):
        ow.infer(ow.add, M([2]), M([3]))


def test_text_and_picture():
    def layer(x, w):
        return {"y": ow.softmax(x @ w + 1, 0)}

    program = ow.capture(layer, M(["n", "k"]), M([2, 3]))
    line = f"  # test_capture.py:{layer.__code__.co_firstlineno + 1}"
    assert str(program).replace(line, "").split("\n  ") == [
        "layer(%in0: float32[n, k], %in1: float32[2, 3]):",
        "require k == 2",
        "%c0: float32[] = 1.",
        "%0: float32[n, 3] = matmul(%in0, %in1)",
        "%1: float32[n, 3] = add(%0, %c0)",
        "%2: float32[n, 3] = softmax(%1, axis=0)",
        "return {'y': %2}",
    ]
    assert str(program).count(line) == 3
    picture = ElementTree.fromstring(program._repr_svg_())
    assert {"matmul", "add", "softmax"} < set(picture.itertext())
    assert sum(each.tag.endswith("path") for each in picture) == 6


def test_the_cycle_collector_is_left_as_it_was():
    usual, inside = gc.get_threshold(), []

    def f(x):
        ow.capture(ow.exp, x.meta)
        inside.append(gc.get_threshold())
        return x.item()

    with pytest.raises(ow.TraceError):
        ow.capture(f, ow.TensorMeta(()))
    assert inside[0][:2] == usual[:2] and inside[0][2] > usual[2]
    assert gc.get_threshold() == usual


@pytest.mark.parametrize("read", ["requires_grad", "is_leaf"])
def test_python_cannot_read_the_history_of_a_lazy_tensor(read):
    with pytest.raises(ow.TraceError, match="depends on the call"):
        ow.capture(lambda x: getattr(x * 2, read), M([]))


@pytest.mark.parametrize(
    "form", [lambda p: p, lambda p: p.decompose().optimize(), ow.jit]
)
def test_a_returned_view_of_a_changed_argument_aliases_it(form):
    def f(x):
        early = x[1]
        x += 1
        x[0, 0] = 0
        return early, x.T[0], x, x + 0

    x = ow.tensor([[1.0, 2.0], [3.0, 4.0]])
    row, column, whole, apart = form(ow.capture(f, x))(x)
    row[1] = 9
    x[1, 0] = 7
    assert whole is x and x.tolist() == [[0, 3], [7, 9]]
    assert (row.tolist(), column.tolist()) == ([7, 9], [0, 7])
    assert apart.tolist() == [[0, 3], [4, 5]]


def only_one(a, b):
    assert a is b
    return a * 2


@pytest.mark.parametrize("make", [ow.tensor, lambda data: np.array(data, "float32")])
@pytest.mark.parametrize(
    "f",
    [
        lambda a, b: a * 2 if a is b else a - b,
        lambda a, b: a * len({id(a), id(b)}) + b,
        lambda a, b: a + ow.tensor([1.0 if a is b else 5.0] * 8)[:2] * b,
        only_one,
    ],
)
def test_a_function_sees_one_example_given_twice_as_one(make, f, tmp_path):
    x = make([1.0, 2.0])
    program = ow.capture(f, x, x)
    program.decompose().optimize().save(tmp_path / "program")
    for form in program, ow.load(tmp_path / "program"), ow.jit(program):
        assert form(x, x).tolist() == [2, 4]
        with pytest.raises(ow.ArgumentError, match="must be the same tensor"):
            form(x, make([3.0, 4.0]))
    with pytest.raises(ow.OpError, match="one tensor twice"):
        ow.to_onnx(program)


def test_repeated_examples_bind_no_other_function():
    w, x, y = ow.full([9], 1.0), ow.tensor([1.0, 2.0]), ow.tensor([3.0, 4.0])
    program = ow.capture(lambda a, b: a[a > 0] - b.sum() + w.sum(), x, x)
    assert (program(x, y).tolist(), program(x, x).tolist()) == ([3, 4], [7, 8])
    update = ow.capture(lambda a, b: a.add_(b), x, x)
    assert update(y, x).tolist() == [4, 6]
    with pytest.raises(ow.ArgumentError, match="cannot share memory"):
        update(x, x)
    assert ow.infer(lambda a, b: a if a is b else a.sum(), x, x) is x.meta
