import tracemalloc

import numpy as np
import pytest
from libraries import build
from numpy.testing import assert_array_equal

import opwright as ow


def leaf(data):
    return ow.tensor(data, "float64", requires_grad=True)


@pytest.mark.parametrize(
    ("change", "writer"),
    [
        (lambda y: y.add_(1), "add_"),
        (lambda y: y[:1].multiply_(2), "multiply_"),
        (lambda y: y.reshape([2, 1]).T.add_(1), "add_"),
        (lambda y: y.detach().add_(1), "add_"),
        (lambda y: y.__setitem__(0, 5), "assignment"),
        (lambda y: y.__setitem__([1], 5), "assignment"),
        (lambda y: y.unsqueeze_(0), "unsqueeze_"),
    ],
)
@pytest.mark.parametrize("saved", ["input", "output"])
def test_changing_a_saved_tensor_is_an_error_naming_both_ops(change, writer, saved):
    x = leaf([1.0, 2.0]) * 1
    y = ow.exp(x) if saved == "output" else ow.log(x)
    loss = y.sum()
    change(y if saved == "output" else x)
    with pytest.raises(ow.GradientError, match=f"(exp|log).*{writer}"):
        loss.backward()


def test_the_edge_case_row():
    y = ow.exp(leaf([1.0]))
    y.add_(1)
    with pytest.raises(ow.GradientError, match="exp.*add_"):
        y.sum().backward()


def test_in_place_ops_have_the_gradients_of_the_plain_ones():
    x, w = leaf([1.0, 2.0]), leaf([3.0, 4.0])
    y = x * 1
    y *= w
    y *= y
    y.sum().backward()
    assert x.grad.tolist() == [18, 64]
    assert w.grad.tolist() == [6, 32]


def test_a_write_through_a_view_reaches_the_base_and_its_other_views():
    w = leaf([2.0, 3.0])
    base = ow.full([2, 2], 1, "float64")
    column = base[:, 0]
    base[0].add_(w)
    assert column.tolist() == [3, 1]
    (column.sum() + 10 * base.sum()).backward()
    assert w.grad.tolist() == [11, 10]


def test_overwritten_elements_get_no_gradient():
    x, v = leaf([1.0, 2.0, 3.0]), leaf([5.0, 6.0])
    y = x * 2
    y[[0, 0]] = v
    y[2] = 0
    y.sum().backward()
    assert y.tolist() == [6, 4, 0]
    assert x.grad.tolist() == [0, 2, 0]
    assert v.grad.tolist() == [0, 1]


def test_a_reshape_is_a_view_even_where_it_has_to_copy():
    x = ow.tensor([[1, 2], [3, 4]])
    flat = x.T.reshape([4])
    flat[1] = 0
    assert x.tolist() == [[1, 2], [0, 4]]
    x += 1
    assert flat.tolist() == [2, 1, 3, 5]


def test_a_leaf_changes_only_under_no_grad():
    x = leaf([1.0])
    for target in x, x[:]:
        with pytest.raises(ow.GradientError, match="add_.*no_grad"):
            target.add_(1)
    with ow.no_grad():
        x -= 3
    assert x.item() == -2 and x.is_leaf and x.requires_grad


def test_twins_that_change_shape_or_dtype():
    x = ow.tensor([1.5, 2.5])
    tail = x[1:]
    assert x.reshape_([2, 1]) is x and x.shape == (2, 1)
    x += 1
    assert tail.tolist() == [3.5]
    assert x.cast_("int32").tolist() == [[2], [3]]


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda x: x.add_(0.5), "float32.*int64"),
        (lambda x: x.add_(ow.tensor([[1], [2]])), r"\[2, 2\].*\[2\]"),
        (lambda x: x.expand([3, 2]).add_(1), "expand"),
        (lambda x: ow.add_(np.ones(2), x), "must be a Tensor"),
        (lambda x: x.__setitem__(slice(None), [1, 2, 3]), "cannot expand"),
        (lambda x: x.__setitem__([0, 2], 7), "out of bounds"),
    ],
)
def test_a_refused_write_changes_nothing(act, message):
    x = ow.tensor([1, 2])
    with pytest.raises(ow.OpError, match=message):
        act(x)
    assert x.tolist() == [1, 2]


def test_overlapping_assignment():
    x = ow.tensor([1, 2, 3, 4])
    x[1:] = x[:-1]
    assert_array_equal(x, [1, 1, 2, 3])


@pytest.mark.parametrize("is_view", [False, True])
@pytest.mark.parametrize(
    ("key", "source"),
    [
        (np.s_[::2], np.s_[:4]),
        (np.s_[1:5], np.s_[::2]),
        (np.s_[::2], np.s_[None, 1:5]),
        (np.arange(8) > 0, np.s_[:7]),
    ],
)
def test_assignment_reads_an_overlapping_value_before_it_writes(key, source, is_view):
    expected = np.arange(8.0)
    x = ow.tensor(expected)
    expected[key] = expected[source].copy()
    target = x[:] if is_view else x
    target[key if type(key) is slice else ow.tensor(key)] = x[source]
    assert_array_equal(x, expected)


def test_assignment_reads_an_overlapping_mask_before_it_writes():
    x = ow.tensor([True, False, False, True])
    x[x[::-1]] = 0
    assert x.tolist() == [False] * 4


def test_a_write_to_the_view_of_a_number_does_not_change_that_number(tmp_path):
    spec = """
    - op: first
      args: (Tensor x, Tensor y)
      output: Tensor(out)
      infer_meta:
        shape: x[...], y[] -> out[...]
        dtype: x
      kernel:
        expr: x[...]
      view: (x -> out)
    """
    first, other = build(tmp_path, spec).first, ow.tensor(0.0)
    for number in [1.0, 2.0] * 3:
        assert first(number, other).add_(1).item() == number + 1


def test_assignment_to_a_view_reads_its_base_before_it_writes():
    x, mask = ow.tensor([1.0, 2.0, 3.0, 4.0]), ow.tensor([True, False, False, True])
    x[::-1][ow.ones([4], "bool")] = x
    mask[::-1][mask] = 0
    assert x.tolist() == [4, 3, 2, 1] and mask.tolist() == [False] * 4


def test_a_view_changes_shape_after_a_recorded_write_to_its_base():
    w = leaf([1.0, 2.0])
    base = w * 1
    tail = base[1:]
    base *= w
    tail.unsqueeze_(0).sum().backward()
    assert (tail.tolist(), w.grad.tolist()) == ([[4]], [0, 4])


def test_detaching_a_view_that_had_to_copy_keeps_it_joined_to_its_base():
    x = leaf([[1, 2], [3, 4]])
    flat = x.T.reshape([4]).detach()
    flat[1] = 0
    assert x.tolist() == [[1, 2], [0, 4]] and not flat.requires_grad
    with ow.no_grad():
        x += 1
    assert flat.tolist() == [2, 1, 3, 5]


def test_a_write_through_our_own_dlpack_import_is_seen():
    y = ow.exp(leaf([1.0]))
    ow.from_dlpack(y).add_(1)
    with pytest.raises(ow.GradientError, match="exp.*add_"):
        y.sum().backward()


def test_none_of_many_results_shares_memory():
    x = ow.full([200], 1)
    parts = ow.split(x, [1] * 200, 0)
    for part in parts:
        part += 1
    assert x.tolist() == [1] * 200 and ow.concat(parts).tolist() == [2] * 200


def test_a_view_made_under_no_grad_changes_only_there():
    base = leaf([1.0, 2.0]) * 1
    with ow.no_grad():
        view = base[:]
        view *= 2
    with pytest.raises(ow.GradientError, match="multiply_.*made under no_grad"):
        view *= 2
    assert base.tolist() == [2, 4]


def test_expanded_elements_are_never_written_as_if_they_were_apart():
    row = ow.tensor([1.0, 2.0])
    step = ow.tensor([[1.0, 1.0], [2.0, 2.0]])
    with pytest.raises(ow.ArgumentError, match="expand"):
        row.expand([2, 2]).detach().add_(step)
    weights = row.expand([2, 2])
    weights.requires_grad = True
    with ow.no_grad():
        weights -= step
    assert weights.tolist() == [[0, 1], [-1, 0]] and row.tolist() == [1, 2]


@pytest.mark.parametrize("form", [lambda f: f, ow.jit])
@pytest.mark.parametrize("part", [lambda t: t, lambda t: t[1:].detach()])
def test_a_write_through_an_export_of_a_saved_tensor_is_seen(form, part):
    w, x = leaf([1.0, 1.0]), ow.tensor([2.0, 3.0], "float64")
    loss = form(lambda w, x: (w * x).sum())(w, x)
    outside = np.from_dlpack(part(x))
    assert ow.gradients(loss, w, retain_graph=True)[0].tolist() == [2, 3]
    outside[-1] = 0
    with pytest.raises(ow.GradientError, match="DLPack export has since changed"):
        loss.backward()


def test_a_write_through_an_export_of_a_saved_result_is_seen():
    y = ow.exp(leaf(1.0))
    np.from_dlpack(y)[...] = 0
    with pytest.raises(ow.GradientError, match="exp.*DLPack"):
        y.backward()


def test_the_export_of_a_copying_reshape_follows_writes_and_loses_none():
    x = ow.tensor([[1, 2], [3, 4]])
    flat = x.T.reshape([4])
    outside = np.from_dlpack(flat[1:])
    x[1, 0] = 30
    flat[3] += 36
    assert outside.tolist() == [30, 2, 40] and x.tolist() == [[1, 2], [30, 40]]
    outside[1] = 20
    for target in x, flat:
        with pytest.raises(ow.ArgumentError, match="would undo a write through DLPack"):
            target[0] = 0
    assert flat.tolist() == [1, 30, 20, 40]


def test_the_export_of_a_copying_reshape_follows_writes_although_its_tensor_is_gone():
    x = ow.tensor([[1, 2], [3, 4]])
    export = np.from_dlpack(x.T.reshape([4]))
    x += 1
    assert export.tolist() == [2, 4, 3, 5]


def test_a_write_through_the_export_of_a_saved_copying_reshape_is_seen():
    flat = ow.tensor([[1.0, 2.0], [3.0, 4.0]], "float64").T.reshape([4])
    loss = (leaf([1.0] * 4) * flat).sum()
    np.from_dlpack(flat)[0] = 0
    with pytest.raises(ow.GradientError, match="DLPack export has since changed"):
        loss.backward()


@pytest.mark.parametrize(
    "change", [lambda t, by: t.add_(by), lambda t, by: t.scale_(1.0, 1.0)]
)
def test_a_repeated_change_in_place_is_checked_as_the_first_is(change):
    one = ow.tensor([1.0, 1.0], "float64")
    for _ in range(3):
        total = one.clone()
        assert change(total, one) is total and total.tolist() == [2, 2]
    saved = ow.exp(leaf([0.0, 0.0]))
    with ow.no_grad():
        change(saved, one)
    with pytest.raises(ow.GradientError, match="exp.*(add|scale)_"):
        saved.sum().backward()
    with pytest.raises(ow.GradientError, match="cannot change a leaf"):
        change(leaf([0.0, 0.0]), one)
    with pytest.raises(ow.ArgumentError, match="read-only"):
        change(ow.asarray(one.numpy()), one)
    with pytest.raises(ow.ArgumentError, match="share memory"):
        change(one[:1].expand([2]), one)


def test_a_repeated_change_in_place_records_its_operand():
    w = leaf([1.0, 2.0])
    for _ in range(3):
        ow.tensor([0.0, 0.0], "float64").add_(w.detach())
        ow.tensor([0.0, 0.0], "float64").add_(w).sum().backward()
    assert w.grad.tolist() == [3, 3]
    with pytest.raises(ow.ArgumentError, match="must be a Tensor"):
        ow.add_(np.zeros(2), w.detach())


def test_keeping_a_column_that_is_overwritten_copies_only_that_column():
    values = np.random.default_rng(0).uniform(size=(256, 256))
    table, w = ow.tensor(values), leaf(np.ones(256))
    tracemalloc.start()
    total = 0
    for at in range(256):
        total = total + ow.dot(table[::-1, at], w)
        table[:, at] = 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    total.backward()
    np.testing.assert_allclose(w.grad, values.sum(1)[::-1])
    assert peak < 16 * values.nbytes


@pytest.mark.parametrize(
    "unwritable",
    [
        lambda: ow.tensor([1.0], "float64").expand([2]),
        lambda: ow.asarray(ow.tensor([1.0, 1.0], "float64").numpy()),
    ],
)
def test_an_op_that_is_refused_one_target_changes_no_other(unwritable):
    first, one = ow.tensor([5.0, 5.0], "float64"), ow.tensor([1.0, 1.0], "float64")
    with pytest.raises(ow.ArgumentError, match="momentum_ cannot change"):
        ow.momentum_(first, one, unwritable(), one[:1], None, 0.5)
    batch, attrs = ow.stack([one, one * 3]), (False, 0.5, 1e-5, "NCHW", False, False)
    with pytest.raises(ow.ArgumentError, match="batch_norm cannot change"):
        ow.batch_norm(batch, first, unwritable(), one, one, *attrs)
    assert first.tolist() == [5, 5]


@pytest.mark.parametrize("change", [ow.exp_, ow.log_, ow.tan_, ow.cosh_])
def test_a_repeated_change_of_reversed_memory_rounds_as_the_first_does(change):
    values = np.random.default_rng(0).uniform(0, 3, 5003)
    first, second = (change(ow.tensor(values)[::-1].detach()) for _ in range(2))
    assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ([1], [[[7.0, 8.0, 9.0]]]),
        (([0, 1], 2), [[7.0, 8.0]]),
        ((slice(None), [0]), [[[7.0], [8.0]]]),
        ([True, False], [[[7.0]]]),
        (0, 2**53 + 2**29 + 1),
    ],
)
def test_a_view_takes_an_assignment_as_its_base_does(key, value):
    expected = np.zeros((2, 3), "float32")
    expected[key] = np.array(value).astype("float32")
    key = ow.tensor(key) if type(key) is list else key
    for target in ow.zeros([2, 3], "float32"), ow.zeros([2, 3], "float32")[:]:
        target[key] = value if type(value) is int else ow.tensor(value)
        assert_array_equal(target, expected)
