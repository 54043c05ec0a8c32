"""A compiled function behaves as the function does."""

import functools
import os
import pickle
import subprocess
import sys
import tracemalloc
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compiling import same_bits

import opwright as ow
from opwright.runtime.compiler import jit as jit_module
from opwright.runtime.compiler import targets
from opwright.runtime.compiler.cpu import backend
from opwright.runtime.native import memory

rng = np.random.default_rng(0)


def normal(*shape, **options):
    return ow.tensor(rng.normal(size=shape), **options)


def close(got, wanted):
    for a, b in zip(got, wanted, strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), 1e-10, 1e-12, strict=True)


def counted(f):
    @functools.wraps(f)
    def counting(*args, **kwargs):
        calls.append(args)
        return f(*args, **kwargs)

    calls = []
    return ow.jit(counting), calls


def test_trees_keywords_and_static_arguments():
    f, calls = counted(lambda d, by, sign=1.0: {"y": [d["x"] * by * sign], "n": by})
    x = np.array([1.0, 2.0])
    assert f({"x": x}, 2)["y"][0].tolist() == [2, 4] and f({"x": x + 1}, 2)["n"] == 2
    assert len(calls) == 1
    assert f({"x": x}, 3)["y"][0].tolist() == [3, 6]
    for zero in 0.0, -0.0:
        assert np.signbit(f({"x": x}, 1, sign=zero)["y"][0].numpy()[0]) == np.signbit(
            zero
        )
    double = ow.jit(lambda x, by=2: x * by)
    assert [double(ow.tensor(1), **k).item() for k in ({}, {"by": 3}, {})] == [2, 3, 2]
    assert type(ow.jit(lambda x: x * 1)(ow.tensor(1)).item()) is int


def test_repeated_calls_tell_similar_arguments_apart():
    f, x = ow.jit(lambda *args: args[0]["a"] - args[0]["a b"] * args[-1]), np.arange(
        4.0
    )
    swapped = x.astype(x.dtype.newbyteorder())
    for _ in range(2):
        assert f({"a": x, "a b": x + 1}, 1).tolist() == [-1] * 4
        assert f({"a b": x, "a": x + 1}, 1).tolist() == [1] * 4
        assert f({"a": x[::-1], "a b": swapped}, 1).tolist() == [3, 1, -1, -3]
        whole = {"a": np.arange(2), "a b": np.arange(2)}
        assert [f(whole, one).dtype for one in (1, 1.0)] == ["int64", "float32"]


def test_bad_input_is_refused():
    with pytest.raises(ow.ArgumentError, match="hashable"):
        ow.jit(lambda x, options: x)(normal(2), set())
    with pytest.raises(ow.ArgumentError, match="unknown target 'tpu'"):
        ow.jit(ow.exp, target="tpu")
    with pytest.raises(ow.ArgumentError, match="needs a function"):
        ow.jit(3)
    with pytest.raises(ow.ShapeError):
        ow.jit(ow.add)(normal(2), normal(3))
    with pytest.raises(ow.TraceError, match="cannot read it or branch"):
        ow.jit(lambda x: x if x.sum() > 0 else -x)(normal(2))
    with pytest.raises(ow.ArgumentError, match="must be a Tensor"):
        ow.jit(lambda x: x.add_(1))(np.ones(2))
    with pytest.raises(ow.ArgumentError, match="from 1 to"):
        ow.set_num_threads(0)


def test_programs_methods_and_pickles():
    x = normal(4, 3)
    program = ow.capture(ow.softmax, ow.TensorMeta(("batch", 3), "float64"))

    class Layer:
        @ow.jit
        def __call__(self, x):
            return ow.softmax(x)

    for f in ow.jit(program), Layer(), pickle.loads(pickle.dumps(ow.jit(ow.softmax))):
        close([f(x), f(x[:2])], [ow.softmax(x), ow.softmax(x[:2])])
    with pytest.raises(ow.ShapeError):
        ow.jit(program)(normal(4, 2))


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(jit_module, "ENTRIES_KEPT", 3)
    f, calls = counted(lambda x: x + 1)
    for size in 2, 3, 4, 2, 5, 6, 7, 2:
        f(normal(size))
    assert [args[0].shape[0] for args in calls] == [2, 3, 4, 5, 6, 7, 2]


def test_a_new_batch_size_reuses_kernels():
    f = ow.jit(ow.grad(lambda x, w: ow.gelu(ow.softmax(x * w)).mean()))
    f(normal(40, 50), normal(50))
    compiles = backend.compiled.cache_info().misses
    for batch in 41, 64, 77:
        f(normal(batch, 50), normal(50))
    assert backend.compiled.cache_info().misses == compiles


def test_a_result_is_never_overwritten_but_dropped_memory_is_reused():
    f, x = ow.jit(lambda x: x + 1), np.zeros(50_000)
    held = [f(x), f(x + 1).numpy(), f(x + 2)[5:], np.from_dlpack(f(x + 3))]
    tracemalloc.start()
    try:
        f(x)
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        assert all(f(x)[0].item() == 1 for _ in range(5))
        assert tracemalloc.get_traced_memory()[1] - before < x.nbytes / 4
    finally:
        tracemalloc.stop()
    assert [float(each[-1]) for each in held] == [1, 2, 3, 4]


def test_results_share_memory_just_where_they_do_eagerly():
    def f(x):
        y = x * 2
        return x, x[1], x.clone(), x * 1, y, y.T, x * 2, ow.full([2], 1.0)

    compiled = ow.jit(f)
    for changed in range(8):
        found = []
        for function in f, compiled:
            x = ow.tensor(np.arange(6.0).reshape(2, 3))
            results = function(x)
            results[changed].add_(100)
            found.append([x, *results])
        same_bits(*found)


def update(p, q, g):
    old = p.sum()
    p.subtract_(g * q)
    q[0] = q[1] + old
    return p, q.sum()


@pytest.mark.parametrize(
    "arguments",
    [
        lambda a: (a[0].clone(), a[1].clone(), a[2].clone()),
        lambda a: (a[0].clone().T, a[1].clone(), a[2].clone()),
        lambda a: (a[0], a[1], a[2]),
        lambda a: (a[0], a[0], a[0].T),
        lambda a: (ow.asarray(m := np.ones((4, 4))), ow.asarray(m.T), a[2]),
    ],
)
def test_arguments_changed_in_place(arguments):
    found = []
    for f in update, ow.jit(update):
        base = ow.tensor(np.arange(48.0).reshape(3, 4, 4))
        given = arguments(base)
        f(*given)
        results = f(*given)
        assert results[0] is given[0]
        found.append([base, *given, *results])
    same_bits(*found)


def test_updates_that_read_other_positions_and_each_other():
    def f(a, b, c):
        old = a.clone()
        a[...] = b
        b[...] = old
        c.add_(c.T * c[0])

    x, y = (
        [ow.tensor(np.arange(1600.0).reshape(40, 40) * n) for n in (1, 2, 3)]
        for _ in "xy"
    )
    f(*x), ow.jit(f)(*y)
    same_bits(x, y)


def test_an_index_out_of_range_leaves_the_arguments_alone():
    def step(x, table, at):
        x.add_(table[at])

    x = ow.tensor(np.zeros(3))
    with pytest.raises(ow.IndexingError):
        ow.jit(step)(x, np.ones(2), np.array([0, 1, 2]))
    assert x.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    "failing", [ow.cholesky, lambda y: ow.index_set(y, [np.array([0, 2])], y, True)]
)
def test_an_op_that_was_left_out_fails_before_any_update(failing):
    def step(x, y):
        change = ow.exp(x @ x)
        other = failing(y)
        x.add_(change)
        y.add_(other.sum())

    x, y = ow.tensor(np.zeros((3, 3))), ow.tensor(np.zeros((2, 2)))
    for f in step, ow.jit(step):
        with pytest.raises(ow.OpError):
            f(x, y)
        assert not (x.numpy().any() or y.numpy().any())


def test_a_write_by_a_compiled_function_is_seen_by_autodiff():
    x, w = normal(3), normal(3, requires_grad=True)
    loss = (x * w).sum()
    ow.jit(lambda x: x.add_(1))(x)
    with pytest.raises(ow.GradientError, match="changed in place"):
        loss.backward()
    with pytest.raises(ow.GradientError, match="leaf"):
        ow.jit(lambda x: x.add_(1))(w)
    frozen = np.ones(3)
    frozen.flags.writeable = False
    with pytest.raises(ow.ArgumentError, match="read-only"):
        ow.jit(lambda x: x.add_(1))(ow.asarray(frozen))


def test_an_optimiser_step_on_parameters_is_compiled():
    def step(w, x):
        with ow.no_grad():
            return w.subtract_(x * 0.5)

    w, (f, calls) = ow.tensor([1.0], requires_grad=True), counted(step)
    assert f(w, ow.tensor([4.0])) is w is f(w, ow.tensor([4.0]))
    assert w.item() == -3 and w.requires_grad and w.is_leaf and len(calls) == 1


@pytest.mark.parametrize(
    "use",
    [
        lambda x, w: x * w.item(),
        lambda x, w: x * w.numpy().sum(),
        lambda x, w: ow.scale(x, w),
        lambda x, w: x * w.detach(),
        lambda x, w: x * ow.tensor(w),
    ],
)
def test_a_closed_over_tensor_that_python_reads_is_not_stale(use):
    w, x = ow.tensor(2.0), ow.tensor([1.0])
    f = ow.jit(lambda x: use(x, w))
    assert f(x).item() == 2
    w.add_(1)
    assert f(x).item() == 3
    w = ow.tensor(5.0)
    assert f(x).item() == 5


def test_closed_over_tensors_are_never_stale():
    w, array, x = ow.tensor([1.0]), np.ones(1, "float32"), ow.tensor([0.0])
    model = types.SimpleNamespace(layers=[{"w": ow.tensor([1.0])}])
    f, calls = counted(
        lambda x: x + w * 2 + ow.neg(array) * 10 + model.layers[0]["w"] * 100
    )
    assert f(x).item() == 92
    w.add_(1)
    array += 1
    assert f(x).item() == 84 and len(calls) == 1
    w = ow.tensor([3.0])
    assert f(x).item() == 86
    array = array + 1
    assert f(x).item() == 76
    model.layers[0]["w"] = ow.tensor([2.0])
    assert f(x).item() == 176
    w.reshape_([1, 1])
    assert f(x).shape == (1, 1)


def test_scratch_memory_of_the_function_keeps_each_of_its_values():
    def f(x):
        mask = np.zeros(2)
        first = x + mask
        mask[0] = 1
        return first + mask * 2 + mask

    assert ow.jit(f)(np.zeros(2)).tolist() == [3, 0]


def network(x, w):
    return ow.log_softmax(ow.tanh(x @ w) * x.sum()), x > 0, ow.exp(w)[0]


@pytest.mark.parametrize("used", [(0,), (2,), (0, 2)])
def test_backward_through_a_compiled_call(used):
    x, w = normal(4, 3, requires_grad=True), normal(3, 5, requires_grad=True)
    found = []
    for f in network, ow.jit(network), ow.jit(lambda x, _: network(x, w)):
        results = f(x, w)
        assert [each.requires_grad for each in results] == [True, False, True]
        loss = sum((results[at] ** 2).sum() for at in used)
        plain = ow.gradients(loss, [x, w], retain_graph=True)
        first = ow.gradients(loss, [x, w], create_graph=True)
        found.append([*plain, *first, *ow.gradients((first[1] ** 2).sum(), [x, w])])
        close(found[-1], found[0])
        with ow.no_grad():
            assert not f(x, w)[0].requires_grad


def test_a_tensor_that_comes_to_require_a_gradient_gets_one():
    w, x = normal(3), normal(3)
    f = ow.jit(lambda x: (x * w).sum())
    f(x)
    w.requires_grad = True
    f(x).backward()
    close([w.grad], [x])
    loss = f(x)
    x.add_(1)
    with pytest.raises(ow.GradientError, match="add_ has since changed"):
        loss.backward()


def test_transforms_nest_both_ways():
    def f(x):
        return (ow.softmax(x) * ow.sin(x)).sum()

    x = normal(4, 3)
    for transform in ow.grad, ow.vmap, lambda f: ow.vmap(ow.grad(f)), ow.jit:
        close([ow.jit(transform(f))(x), transform(ow.jit(f))(x)], [transform(f)(x)] * 2)
    # The compiled function closes over the transform's tensor.
    inner = ow.grad(lambda w: ow.jit(lambda x: (x * w).sum())(x))
    close([inner(normal(4, 3))], [x])


def test_random_ops_draw_what_they_draw_eagerly():
    def f(x):
        ow.uniform([2])
        return ow.dropout(x + ow.gaussian([50], dtype="float64"), None, 0.5)

    found = []
    for function in f, ow.jit(f):
        x = ow.tensor(np.ones(50), requires_grad=True)
        ow.seed(1)
        found.append([function(x.detach()), function(x.detach()), function(x)])
        found[-1] += ow.gradients(found[-1][2].sum(), x)
    same_bits(*found)
    assert found[1][0].tolist() != found[1][1].tolist()


def test_sizes_that_depend_on_data():
    f = ow.jit(lambda x: (ow.unique(x)[0].cast("float32"), (x[x > 1] * 2).sum() + x))
    assert [y.tolist() for y in f(np.array([3, 1, 3]))] == [[1, 3], [15, 13, 15]]
    assert [y.tolist() for y in f(np.array([0, 0, 0]))] == [[0], [0, 0, 0]]
    assert ow.jit(lambda x: x[x > 1].shape[0])(np.array([3, 1, 3])) == 2
    with pytest.raises(ow.ShapeError):
        ow.jit(lambda x: x[x > 1] + x[x > 0])(np.array([3, 1, 3]))


def test_a_size_that_constants_decide_is_no_obstacle():
    f = ow.jit(lambda x: x * ow.arange(0, 3, 1) + 1)
    assert f(np.ones(3)).tolist() == [1, 2, 3] and "1 fused, 0 left out" in f.explain()


def test_temporaries_share_memory():
    def chain(x, w):
        for _ in range(6):
            x = ow.tanh(x @ w)
        return x

    f, x, w = ow.jit(chain), normal(4000, 30), normal(30, 30)
    close([f(x, w)], [chain(x, w)])
    memory.release()
    tracemalloc.start()
    try:
        f(x, w)
        assert tracemalloc.get_traced_memory()[1] < 3.1 * x.numpy().nbytes
    finally:
        tracemalloc.stop()


def test_explain_says_what_was_left_out_and_why():
    f = ow.jit(lambda x: ow.exp(ow.det(x @ x)) + 1)
    text = f.explain(ow.TensorMeta((4, 4)), code="source")
    assert (
        "matmul(float32[4, 4], float32[4, 4]): matrix products stay with BLAS" in text
    )
    assert "det(float32[4, 4]): it has no mapper" in text
    assert "exp" in text and "fadd" in text
    assert "have no complex64" in ow.jit(ow.exp).explain(ow.tensor([1j]))


def test_a_target_can_be_added(monkeypatch):
    def build(program, strides, donated):
        def run(*arrays):
            return [each.numpy() + 1 for each in program(*arrays)]

        return types.SimpleNamespace(run=run)

    monkeypatch.setitem(targets.TARGETS, "off_by_one", build)
    assert ow.jit(lambda x: x * 2, "off_by_one")(np.ones(1)).tolist() == [3]


def test_calls_from_several_threads(threads):
    threads(3)
    f = ow.jit(lambda x: (x * 2 + 1, (x * 2).sum(1)))

    def work(number):
        x = np.full((400 + number % 3, 700), number, "float32")
        y, total = f(x)
        return (y.numpy() == 2 * number + 1).all() and (
            total.numpy() == 1400 * number
        ).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(60)))


@pytest.mark.skipif(
    not os.path.isdir("/proc/self/task"), reason="it counts threads in /proc"
)
def test_threads_honour_the_setting_and_survive_fork():
    script = """if True:
        import os, numpy as np, opwright as ow
        f, x = ow.jit(lambda x: (x + 1).sum()), np.ones(2_000_000)
        def started():
            before = len(os.listdir("/proc/self/task"))
            assert f(x).item() == 4_000_000
            return len(os.listdir("/proc/self/task")) - before
        assert started() == 2 and started() == 0
        if not os.fork():
            os._exit(10 + started())
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 12
    """
    env = os.environ | {"OPWRIGHT_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", script], env=env, check=True, timeout=100)
