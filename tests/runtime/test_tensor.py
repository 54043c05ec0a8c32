import copy
import pickle
import subprocess
import sys

import hypothesis.extra.numpy as hnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import opwright as ow

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, "float32"),
        ([1, 2], "int64"),
        ([[1, 2.5]], "float32"),
        ([True], "bool"),
        (1j, "complex64"),
        ([], "float32"),
        (np.ones(2), "float64"),
        ([np.ones(2)], "float64"),
        (np.ones(2, ">i2"), "int16"),
    ],
)
def test_dtype_of_data(data, dtype):
    assert ow.tensor(data).dtype == dtype


@pytest.mark.parametrize(
    "data", ["text", None, [[1], [1, 2]], {1}, np.ma.masked_all(2), 2**70]
)
def test_what_is_not_a_tensor_is_refused(data):
    with pytest.raises(ow.OpError):
        ow.tensor(data)


def test_values_that_do_not_fit_are_refused():
    with pytest.raises(ow.OpError, match="300"):
        ow.tensor([300], "uint8")
    with pytest.raises(ow.OpError, match="imaginary"):
        ow.tensor([1j], "float32")


def test_tensor_copies_and_the_others_share():
    array = np.zeros(2)
    copied, shared, lent = ow.tensor(array), ow.asarray(array), ow.from_dlpack(array)
    array[0] = 1
    assert [t[0].item() for t in (copied, shared, lent)] == [0, 1, 1]
    np.from_dlpack(copied)[1] = 2
    assert copied[1].item() == 2


def test_numpy_cannot_change_a_tensor_unseen():
    x = ow.tensor([1.0])
    for array in x.numpy(), np.asarray(x):
        assert not array.flags.writeable
    np.array(x)[0] = 5
    assert x.item() == 1


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex128"])
@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_pickle(dtype, clone):
    x = ow.tensor([[1, 2], [3, 4]], dtype, requires_grad=True)
    y = clone(x.T)
    assert y.meta == x.meta and y.requires_grad and y.tolist() == [[1, 3], [2, 4]]


def test_a_pickle_opens_in_a_process_that_has_not_imported_opwright():
    code = "import pickle, sys; print((pickle.load(sys.stdin.buffer) + 1).tolist())"
    data = pickle.dumps(ow.tensor([1], "bfloat16"))
    run = subprocess.run([sys.executable, "-c", code], input=data, capture_output=True)
    assert run.stdout.strip() == b"[2.0]"


def test_running_an_op_loads_no_generator_and_no_heavy_library():
    code = "import sys, opwright as ow; ow.tanh(ow.tensor(1.0)); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    heavy = {"yaml", "jinja2", "black", "scipy", "ml_dtypes", "opwright.codegen"}
    assert "numpy" in run.stdout.split() and not heavy & set(run.stdout.split())


def test_repr():
    x = ow.tensor([1.0, 2.0], requires_grad=True)
    assert repr(x) == "Tensor([1., 2.], dtype=float32, requires_grad=True)"
    assert repr(x * 2) == "Tensor([2., 4.], dtype=float32, op=multiply)"
    assert f"{x.sum():.2f}" == "3.00"


def test_operators_with_numbers_and_arrays_on_either_side():
    x = ow.tensor([2.0], requires_grad=True)
    results = [1 - x, np.array([6.0]) / x, 3**x, np.float64(2) * x, -x, abs(-x), x @ x]
    assert all(r.requires_grad for r in results)
    assert [r.item() for r in results] == [-1, 3, 9, 4, -2, 2, 4]
    assert (~(x > 1) | (x <= 2)).item() is True
    assert x != None  # noqa: E711
    assert 2.0 in x and {x: 1}[x] == 1


@pytest.mark.parametrize(
    ("x", "y", "dtype"),
    [
        ("int32", "float32", "float32"),
        ("int64", "float16", "float16"),
        ("uint8", "int8", "int16"),
        ("float16", "bfloat16", "float32"),
        ("float64", "complex64", "complex128"),
        ("bool", "bool", "bool"),
        ("float16", 1.5, "float16"),
        ("bfloat16", 1.5, "bfloat16"),
        ("int8", 1, "int8"),
        ("int8", 1.5, "float32"),
        ("bool", 1, "int64"),
        ("float64", 1j, "complex128"),
    ],
)
def test_promotion(x, y, dtype):
    x, y = ow.tensor([1], x), ow.tensor(1, y) if isinstance(y, str) else y
    for _ in range(2):  # the second call runs the plan
        for result in x + y, y * x:
            assert result.dtype.name == result.numpy().dtype.name == dtype


def test_integer_division_gives_float32():
    assert (ow.tensor([1], "int8") / 1000).tolist() == [np.float32(0.001)]


def test_signed_zero_is_not_lost_to_a_cache():
    x = ow.tensor([1.0])
    assert [(1 / (x * zero)).item() for zero in (0.0, -0.0)] == [np.inf, -np.inf]
    assert [(1 / ow.scale(x, zero)).item() for zero in (0.0, -0.0)] == [np.inf, -np.inf]


def test_results_follow_ieee_and_leave_errstate_alone():
    with np.errstate(all="raise"):
        for _ in range(2):
            assert ow.log(ow.tensor([0.0])).item() == -np.inf
        assert np.geterr()["divide"] == "raise"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_types_accumulate_in_float32(dtype):
    ones = ow.full([4096, 2], 1, dtype)
    for _ in range(2):
        assert ones.sum(0).tolist() == [4096, 4096]
        assert (ones.T @ ones).tolist() == [[4096, 4096]] * 2
        assert ow.full([70000], 2, dtype).mean().item() == 2


def test_axis_aligns_y_within_x():
    x = ow.tensor(np.ones((2, 3, 4)), requires_grad=True)
    y = ow.tensor([1.0, 2.0, 4.0], "float64", requires_grad=True)
    out = ow.divide(x, y, axis=1)
    assert out[1, :, 2].tolist() == [1, 0.5, 0.25]
    out.sum().backward()
    assert y.grad.tolist() == [-8, -2, -0.5]
    assert ow.backward.divide_grad(x, y, out, x, axis=1)[1].tolist() == [-8, -2, -0.5]
    assert ow.backward.add_grad(x, y, x, 1)[1].tolist() == [8, 8, 8]
    assert ow.add(x, np.ones((2, 1)), 0).shape == ow.add(y, x, 1).shape == (2, 3, 4)


def test_scalar_and_int_array_arguments_accept_tensors():
    x = ow.tensor(np.arange(6.0))
    assert ow.reshape(x, ow.tensor([2, 3])).shape == (2, 3)
    assert ow.reshape(x, [ow.tensor(3), -1]).shape == (3, 2)
    factor = ow.tensor(2.0)
    for expected in 10, 15:
        assert ow.scale(x, factor)[5].item() == expected
        factor += 1
    assert ow.concat([x, x], ow.tensor(0)).shape == (12,)


def test_edge_shapes():
    assert ow.mean(ow.full([2, 0, 4], 1), -1).shape == (2, 0)
    assert ow.max(ow.tensor(3.0)).numpy().shape == ()
    assert ow.reshape(ow.full([2, 3], 1), [0, 3, 1]).shape == (2, 3, 1)
    assert ow.reshape(ow.full([3, 0], 1), [0, 3]).shape == (0, 3)
    assert ow.unsqueeze(ow.full([2], 1), [0, -1, 1]).shape == (1, 1, 2, 1)


X = ow.tensor(np.ones((2, 3), "float32"))


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: X + X.T, r"add\(x=float32\[2, 3\], y=float32\[3, 2\]\).*in x.*in y"),
        (lambda: X @ X, r"matmul\(.*3 in x, 2 in y"),
        (lambda: X.sum(2), r"sum\(.*axis: axis 2 is out of range"),
        (lambda: X.sum([0, -2]), "twice"),
        (lambda: X.sum(0.5), "sum: axis must be integers"),
        (lambda: X.reshape([4, -1]), "reshape.*6 elements"),
        (lambda: X.cast("float33"), "cast: dtype: 'float33'"),
        (lambda: ow.where(X, X, X), "where.*condition is float32, but must be bool"),
        (lambda: ow.relu(X * 1j), "relu.*x is complex64"),
        (lambda: ow.add(X, "a"), "add: y must be a tensor"),
        (lambda: ow.concat(X), "concat: x must be a list"),
        (lambda: ow.concat([]), "concat.*at least one"),
        (lambda: ow.concat([X, X.T]), r"x\[1\] is float32\[3, 2\]"),
        (lambda: ow.max(X[:0]), "max.*must hold"),
        (lambda: ow.scale(X.cast("int32"), 0.5), "scale.*must hold"),
        (lambda: ow.full([1], 1, place="tpu"), "full: place: unknown device"),
        (lambda: X.cast("uint8") + 300, "add: y: .*300"),
        (lambda: X[2], "index 2 is out of range"),
        (lambda: X[0, 0, 0], "too many"),
        (lambda: X[ow.tensor([True])], "mask"),
        (lambda: ow.prim.div_p(X, X), "div_p.*use divide"),
    ],
)
def test_errors_name_the_op_the_argument_and_the_metas(act, message):
    with pytest.raises(ow.OpError, match=message):
        act()


@st.composite
def arrays_and_keys(draw):
    shape = draw(hnp.array_shapes(min_dims=0, max_dims=4, min_side=1, max_side=3))
    key = draw(hnp.basic_indices(shape, allow_newaxis=True))
    key = list(key) if isinstance(key, tuple) else [key]
    axis = 0
    for at, item in enumerate(key):
        if item is ...:
            axis += len(shape) - sum(k is not None and k is not ... for k in key)
        elif item is not None:
            size = shape[axis]
            axis += 1
            key[at] = draw(
                st.sampled_from(
                    [
                        item,
                        item,
                        [-1],
                        np.array([[0], [-1]])[:size],
                        np.arange(size) == 0,
                    ]
                )
            )
    return np.arange(np.prod(shape), dtype="float64").reshape(shape), tuple(key)


@seeded
@given(arrays_and_keys())
def test_indexing_is_numpys(case):
    array, key = case
    x = ow.tensor(array, requires_grad=True)
    assert_array_equal(x[key].numpy(), array[key], strict=True)
    x[key].sum().backward()
    counts = np.bincount(np.ravel(array[key]).astype(int), minlength=array.size)
    assert_array_equal(x.grad, counts.reshape(array.shape))


@seeded
@given(arrays_and_keys(), st.booleans())
def test_assignment_is_numpys(case, tracked):
    array, key = case
    value = -1 - np.asarray(array[key])
    x = ow.tensor(array, requires_grad=tracked) + 0
    x[key] = ow.tensor(value, requires_grad=tracked)
    array[key] = value
    assert_array_equal(x, array)


@pytest.mark.parametrize(
    "text",
    [
        "x[i]",
        "x[i:, -i]",
        "x[[0, 2]]",
        "x[:, rows]",
        "x[rows > 0, 1:]",
        "x[i][i]",
        "x * f - i",
        "x * -zero, x * zero",
        "x.sum(i), x.sum(i - i), x.reshape([i, -1]), x.reshape([-1, i])",
        "x.__setitem__(i, f)",
        "x.__setitem__([2, 0], 1)",
        "x[i].__setitem__(rows, x[0])",
    ],
)
def test_numpys_numbers_and_arrays_mean_the_same_on_every_call(text):
    names = {"i": np.int64(1), "f": np.float32(0.5), "zero": np.float64(0)}
    names["rows"] = np.array([2, 0, 1])
    for _ in range(3):
        found = []
        for make in np.array, ow.tensor:
            x = make(np.arange(9.0).reshape(3, 3))
            results = eval(f"[x, {text}]", names | {"x": x})
            arrays = [np.asarray(each) for each in results if each is not None]
            found.append([(each.shape, each.tobytes()) for each in arrays])
        assert found[0] == found[1]


def test_an_array_of_indices_is_not_read_again():
    x, rows = ow.tensor([1.0, 2.0, 3.0]), np.array([2, 0])
    picked = x[rows]
    rows[0], x[2] = 1, 9.0
    assert picked.tolist() == [3, 1]


def test_lists_and_numpy_scalars_are_not_rounded_on_their_way_to_float64():
    x = ow.tensor([0.1], "float64")
    assert (x == [0.1]).item() and (x + (0.2,)).item() == 0.1 + 0.2
    assert ow.concat([x, [0.2]]).tolist() == [0.1, 0.2]
    assert (x * [0.1j]).item() == 0.1 * 0.1j
    assert ow.sqrt(np.float64(2)).item() == 2**0.5
    narrow = ow.tensor([0.1])
    assert (narrow + [0.2]).dtype == (narrow + np.float64(0.2)).dtype == "float32"


def test_large_integers_never_become_floats():
    assert ow.tensor([[1], [2**63 + 1]]).tolist() == [[1], [2**63 + 1]]
    assert ow.tensor([1, 1e19]).dtype == "float32"
    with pytest.raises(ow.ArgumentError, match="-1 out of bounds"):
        ow.tensor([-1, 2**63])


@pytest.mark.parametrize("cut", [ow.unbind, lambda x: ow.split_with_num(x, 10**8)])
def test_too_many_parts_are_refused_at_once(cut):
    with pytest.raises(ow.OpError, match=r"2 ?\*\* ?20"):
        ow.infer(cut, ow.TensorMeta((10**8,), "float32"))


@pytest.mark.parametrize("dtype", ["float64", np.float64, np.dtype("float64")])
def test_to_takes_a_dtype_alone(dtype):
    assert ow.tensor([1]).to(dtype).dtype == "float64"


@pytest.mark.parametrize("op", [ow.floor_divide, ow.atan2, ow.remainder, ow.divide])
def test_an_integer_is_promoted_to_a_half_type_on_every_path(op):
    x, y = ow.tensor([100_000, 2049], "int32"), ow.tensor([1000, 1], "float16")
    expected = op(x.to(dtype="float16"), y).numpy()
    np.testing.assert_array_equal(op(x, y).numpy(), expected)
    np.testing.assert_array_equal(ow.jit(op)(x, y).numpy(), expected)


def test_an_empty_mask_must_fit_too():
    x, mask = ow.full([3], 1.0), ow.tensor([], "bool")
    with pytest.raises(ow.IndexingError, match="does not match"):
        x[mask]
    with pytest.raises(ow.IndexingError, match="does not match"):
        x[mask] = 0
