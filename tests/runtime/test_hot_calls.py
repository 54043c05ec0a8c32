"""A call that has been made often is staged or replayed, and gives what the first gave."""

import gc
import importlib
import os
import re
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import BuiltinFunctionType

import numpy as np
import pytest
from libraries import build

import opwright as ow
from opwright.runtime.core import registry, runners
from opwright.runtime.core.dtypes import is_inexact
from opwright.runtime.core.library import forget_plans, ops_of
from opwright.runtime.core.staging import STAGED_AFTER
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.verify.draw import draw

OPS = {
    name: op
    for name, op in ops_of().items()
    if not (op.forward or op.twin_of or name.startswith("empty"))
}
SPECIAL = [0.0, -0.0, 0.5, 2.0, -1.0, np.inf, -np.inf, np.nan]
EVERY = int(os.environ.get("HOT_CASES_EVERY", "12"))  # 1 takes minutes
HOT = STAGED_AFTER + 3


@pytest.fixture(autouse=True)
def eagerly_replayed(monkeypatch):
    monkeypatch.setattr(runners, "repaid_after", 2)
    monkeypatch.setattr(runners, "until_loaded", 0)
    forget_plans()
    yield
    forget_plans()


def heated(call):
    for _ in range(HOT):
        result = call()
    return result


def is_replayed(op):
    plans = [plan for plan in op.plans.values() if plan.runner]
    return any(type(plan.runner.replay) is BuiltinFunctionType for plan in plans)


def bits(tensor):
    array = tensor.numpy()
    if array.dtype.kind in "fc":
        array = np.where(np.isnan(array), np.nan, array)
    return array.dtype, array.shape, array.tobytes()


def outcome(case, is_tracked):
    tensors = case.tensors()
    leaves = [t for t in flatten(tensors) if is_tracked and is_inexact(t.dtype)]
    for leaf in leaves:
        leaf.requires_grad = True
    try:
        outputs = flatten(case.apply(tensors))
        ends = [out for out in outputs if out.requires_grad]
        grads = (
            ow.gradients(ends, leaves, [end.detach() for end in ends]) if ends else []
        )
    except ow.OpError as error:
        return type(error)
    return list(map(bits, outputs + grads))


def with_other_values(case, rng):
    def changed(array):
        array = rng.permutation(array.ravel()).reshape(array.shape)
        if not is_inexact(array.dtype):
            return array
        array = np.array(array * rng.uniform(0.9, 1, array.shape), array.dtype)
        np.copyto(
            array,
            rng.choice(SPECIAL, array.shape),
            "unsafe",
            rng.random(array.shape) < share,
        )
        return array

    share = rng.choice([0, 0, 0.3])
    return case.but(inputs=map_tensors(changed, case.inputs))


@pytest.mark.parametrize("name", OPS)
def test_every_op_gives_the_same_bits_when_hot(name, monkeypatch):
    rng = np.random.default_rng(0)
    for case in draw(OPS[name], "cpu", 0, ordinary=EVERY > 1).cases[::EVERY]:
        other = with_other_values(case, rng)
        is_tracked = not OPS[name].updates and rng.random() < 0.6
        monkeypatch.setattr(runners, "repaid_after", 0)
        forget_plans()
        first = outcome(other, is_tracked)
        monkeypatch.setattr(runners, "repaid_after", 2)
        forget_plans()
        for _ in range(HOT):
            outcome(case, is_tracked)
        assert outcome(other, is_tracked) == first, (case.metas, case.attrs)


@pytest.mark.parametrize(
    "name", ["add", "softmax", "where", "logsumexp", "tanh_shrink"]
)
def test_common_ops_are_replayed(name):
    x = ow.tensor(np.ones((3, 4), "float32"))
    arguments = {"add": (x, x), "where": (x > 0, x, x)}.get(name, (x,))
    heated(lambda: getattr(ow, name)(*arguments))
    assert is_replayed(OPS[name])


def test_a_replay_takes_other_layouts_and_numbers():
    data = np.random.default_rng(0).normal(size=(20, 20))
    odd = np.frombuffer(b"0" + data[:10, :10].tobytes(), offset=1).reshape(10, 10)
    layouts = data[:10, :10], data[::2, ::2], data[9::-1, :10].T, data.T[:10, :10], odd
    for array in (*layouts, np.broadcast_to(data[0, :10], (10, 10)), *layouts):
        x = ow.asarray(array)
        assert np.array_equal(heated(lambda x=x: ow.sum(x, 1)), array.sum(1))
        for factor in 0.0, -0.0, 2.5:
            assert bits(heated(lambda x=x, f=factor: ow.scale(x, f))) == bits(
                x * factor
            )


def test_a_hot_call_still_refuses_a_bad_index():
    table = ow.tensor(np.ones((3, 2), "float32"))
    heated(lambda: ow.embedding(ow.tensor([0, 2]), table))
    for wrong in 3, -1:
        with pytest.raises(ow.IndexingError, match=f"index {wrong}"):
            ow.embedding(ow.tensor([0, wrong]), table)


def test_hot_calls_hold_no_references():
    x = np.ones(3)
    tensor = ow.asarray(x)
    heated(lambda: ow.exp(tensor))
    before = sys.getrefcount(tensor._data), sys.getrefcount(x.dtype)
    heated(lambda: ow.exp(tensor) is None)
    assert (sys.getrefcount(tensor._data), sys.getrefcount(x.dtype)) == before


SPEC = """
    - op: scaled
      args: (Tensor x)
      output: Tensor(out)
      infer_meta: {shape: "x[...] -> out[...]", dtype: x}
      kernel:
        expr: kernels.times_setting(x)
      backward: scaled_grad
    - backward_op: scaled_grad
      forward: scaled
      formula: scaled(out_grad)
    - op: around
      args: (Tensor x)
      output: Tensor(out)
      formula: scaled(x) + x
    - op: beside
      args: (Tensor x)
      output: Tensor(out)
      formula: scaled(x) + scaled(1.0)
    - op: gate
      args: (Tensor x, Tensor y)
      output: Tensor(out), Tensor(mask)
      formula:
        out: x * tanh(x) * y + x
        mask: cast(x > 0, x.dtype)
    - op: apart
      args: (Tensor x, Tensor y)
      output: Tensor(a), Tensor(b)
      formula: {a: exp(x) + sin(y), b: cos(y)}
    - op: similar
      args: (Tensor x, Tensor y)
      output: Tensor(out)
      formula: sin(matmul(x, y))
    - op: chained
      args: (Tensor x)
      output: Tensor(a), Tensor(b)
      formula: {a: exp(x), b: sin(a)}
    - op: nested
      args: (Tensor x, Tensor y)
      output: Tensor(out)
      formula:
        a, b: chained(x * y)
        out: reshape(exp(a * b + reshape(x, [-1, 1])[:, 0] * y), [-1])
    - op: shifted
      args: (Tensor x)
      output: Tensor(out)
      formula: x + sin(full([1], 1.0)) + tanh_shrink(full([1], 2.0))
    - op: noisy
      args: (Tensor x, Tensor y)
      output: Tensor(a), Tensor(b)
      random: true
      formula:
        b: uniform(x.shape, x.dtype)
        a: sin(x * b) * y + gaussian(x.shape, dtype=x.dtype) * x
    - op: tuned
      args: (Tensor x)
      output: Tensor(out)
      formula: rules.tuned(sin(x))
    - op: around_tuned
      args: (Tensor x)
      output: Tensor(out)
      formula: tuned(x) + reversed_gradient(x)
    - op: reversed_gradient
      args: (Tensor x)
      output: Tensor(out)
      formula: assign(x)
      backward: reversed_gradient_grad
    - backward_op: reversed_gradient_grad
      forward: reversed_gradient
      formula: -rules.tuned(out_grad) * 2 + out_grad
    - op: around_reversed
      args: (Tensor x)
      output: Tensor(out)
      formula: sin(reversed_gradient(x))
    - op: joined
      args: (Tensor x, Tensor y)
      output: Tensor(out)
      formula: x + y
      backward: joined_grad
    - backward_op: joined_grad
      forward: joined
      formula:
        x_grad: reshape(reshape(out_grad, [-1]), x.shape)
        y_grad: reshape(reshape(x_grad, [-1]), x.shape)
    - op: recounted
      args: (Tensor x)
      output: Tensor(out)
      formula: rules.recounted(x)
    - op: picked
      args: (Tensor x, Tensor at)
      output: Tensor(out)
      dtypes: {at: int}
      formula: exp(index_get(x, [at]))
"""
KERNELS = """
    setting = 2.0

    def times_setting(x):
        return x * setting
"""
RULES = """
    import opwright as ow

    setting = 2.0

    def recounted(x):
        count = ow.full([1], 1.0)
        first = x + count
        count += 1
        return first + count

    def tuned(x):
        return x * setting
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    built = build(tmp_path_factory.mktemp("hot"), SPEC, kernels=KERNELS, rules=RULES)
    for part in "kernels", "rules":  # or only an op's first call would load them
        importlib.import_module(f"{built.__name__}.{part}")
    return built


def test_a_helper_is_replayed_only_if_it_says_it_is_pure(library, monkeypatch):
    x = ow.tensor([1.0])
    heated(lambda: (library.around(x), library.beside(x)))
    monkeypatch.setattr(library.kernels, "setting", 5.0)
    assert library.scaled(x).item() == 5 and library.around(x).item() == 6
    assert library.beside(x).item() == 10
    monkeypatch.setattr(library.kernels, "PURE", True, raising=False)
    forget_plans()
    heated(lambda: library.scaled(x))
    assert is_replayed(ops_of(library.__name__)["scaled"])


def test_a_staged_gradient_is_the_first_one(library):
    data = np.random.default_rng(0).normal(size=(2, 50)).astype("float32")

    def step():
        x, y = (ow.tensor(each, requires_grad=True) for each in data)
        out, mask = library.gate(x, y)
        assert not mask.requires_grad
        (library.gate(out, out)[0] * x).sum().backward()
        return bits(x.grad), bits(y.grad)

    assert step() == heated(step)


def test_a_staged_formula_has_higher_derivatives(library):
    x = ow.tensor(np.linspace(-1, 1, 5), requires_grad=True)

    def curvature():
        [slope] = ow.gradients(library.gate(x, x)[0].sum(), x, create_graph=True)
        return ow.gradients(slope.sum(), x)[0].numpy()

    v, t = x.numpy(), np.tanh(x.numpy())
    expected = 2 * t + (4 * v - 2 * v * v * t) * (1 - t * t)
    np.testing.assert_allclose(heated(curvature), expected, atol=1e-14)


def test_a_registered_kernel_with_state_is_not_taken_for_a_constant(
    library, monkeypatch
):
    monkeypatch.setattr(registry, "_registered", {})
    state = [0.0]
    for name in "sin", "tanh":
        ow.register_kernel(name, override=True)(lambda xp, x: x * 0 + state[0])
    x = ow.tensor([0.0], requires_grad=True)
    heated(lambda: ow.tanh_shrink(ow.full([1], 2.0)))
    heated(lambda: (library.shifted(x), library.shifted(x.detach())))
    state[0] = 10.0
    expected = (10 + ow.tanh_shrink(ow.full([1], 2.0))).item()
    assert library.shifted(x).item() == library.shifted(x.detach()).item() == expected


@pytest.mark.parametrize(
    "name", ["tuned", "around_tuned", "reversed_gradient", "around_reversed"]
)
@pytest.mark.parametrize("size", [1, 2**17])
def test_a_rule_with_state_is_not_staged_or_fused(library, monkeypatch, name, size):
    def result():
        x = ow.tensor(np.full(size, 0.5), requires_grad=True)
        out, plain = map(getattr(library, name), (x, x.detach()))
        return bits(out), bits(plain), bits(ow.gradients(out.sum(), x)[0])

    before = heated(result)
    monkeypatch.setattr(library.rules, "setting", 5.0)
    after = result()
    forget_plans()
    assert before != after == result()


def test_a_formula_may_change_a_constant_after_using_it(library, monkeypatch):
    monkeypatch.setattr(library.rules, "PURE", True, raising=False)
    assert heated(lambda: library.recounted(ow.tensor([0.0]))).item() == 3


def test_a_staged_declared_gradient_shares_no_memory(library):
    def step():
        x, y = (ow.tensor([[1.0, 2.0]], requires_grad=True) for _ in "xy")
        seed = ow.tensor([[3.0, 4.0]])
        library.joined(x, y).backward(seed)
        x.grad += 1
        y.grad += 2
        return seed.tolist(), x.grad.tolist(), y.grad.tolist()

    assert heated(step) == ([[3, 4]], [[4, 5]], [[5, 6]])


def test_a_staged_gradient_follows_a_number_that_changes():
    x = ow.tensor([[1.0]], requires_grad=True)
    for alpha in [2.0] * HOT + [3.0, 0.0] + [-0.0] * HOT + [0.0]:
        [grad] = ow.gradients(ow.addmm(x.detach(), x, x, 1.0, alpha), x)
        assert grad.item() == 2 * alpha


WRITES = [
    "y += 1",
    "y[3] = 7",
    "y[2:].exp_()",
    "y.multiply_(x)",
    "y.reshape_([2, -1])",
    "np.from_dlpack(y)[:] = 0",
    "ow.jit(lambda t: t.add_(t))(y)",
    "with ow.no_grad(): x -= 1; out *= 2",
]


@pytest.mark.parametrize("size", [50, 2**13, 2**17])
@pytest.mark.parametrize("write", WRITES)
def test_a_formula_keeps_the_values_that_it_saved(library, write, size):
    data = np.random.default_rng(0).uniform(-1, 0, (2, size))

    def gradient(write):
        x, y = ow.tensor(data[0], requires_grad=True), ow.tensor(data[1])
        out = library.nested(x, y)
        total = out.sum()
        exec(write, {"np": np, "ow": ow, "x": x, "y": y, "out": out})
        return bits(ow.gradients(total, x)[0])

    expected = gradient("")
    assert gradient(write) == expected
    if size == 50:
        heated(lambda: gradient(""))
        assert gradient(write) == expected


TWICE = "ow.gradients(a, x, x); [got] = ow.gradients(a, y, x)"
SECOND = (
    "[g] = ow.gradients(a, x, y, create_graph=True); "
    "[got] = ow.gradients(g * g + a * a + a, x, y)"
)


@pytest.mark.parametrize(
    "call",
    [
        "a, b = library.apart(x, y)",
        "a, b = library.gate(x, y)",
        "a, b = library.chained(x)",
        "ow.seed(1); a, noise = library.noisy(x, y); noise += 1; b = a",
        "a = b = library.nested(x, y)",
        "a = b = library.nested(x, x)",
        "m = x.reshape([2, 25]); a = b = library.similar(m, m.T).sum() * y",
    ],
)
@pytest.mark.parametrize(
    "step",
    [
        "a.backward(x); b.backward(x); got = x.grad",
        "a.backward(x); a.backward(x)",
        "a.backward(x, retain_graph=True); a.backward(x); got = x.grad",
        "[got] = ow.gradients(b, a, x)",
        "a.multiply_(y); a.backward(x); got = x.grad",
        TWICE,
        SECOND,
        "ow.gradients(a, y, x); " + SECOND,
        "[g] = ow.gradients(a, x, y, create_graph=True); y.detach().add_(1); "
        "[got] = ow.gradients(g, x, y)",
        "[g] = ow.gradients(a, x, a, create_graph=True); "
        "[h] = ow.gradients(g * a, x, g, create_graph=True); (h * a).backward(x); "
        "got = x.grad",
    ],
)
def test_a_hot_formula_takes_any_backward_pass_as_the_first_does(library, call, step):
    def result(step):
        data = np.random.default_rng(0).uniform(-1, 1, (2, 50))
        x, y = (ow.tensor(each, requires_grad=True) for each in data)
        names = {"library": library, "ow": ow, "x": x, "y": y}
        try:
            exec(f"{call}; {step}", names)
        except ow.GradientError as error:
            return str(error)
        return bits(names["got"])

    first = result(step)
    forget_plans()
    heated(lambda: result("[got] = ow.gradients(a, x, y)"))
    assert result(step) == first


@pytest.mark.parametrize("is_tracked", [False, True])
def test_a_hot_formula_names_the_op_that_fails(library, is_tracked):
    x = ow.tensor([1.0, 2.0], requires_grad=is_tracked)
    with pytest.raises(ow.IndexingError, match="picked.*index_get") as first:
        library.picked(x, ow.tensor([2]))
    heated(lambda: library.picked(x, ow.tensor([1])))
    with pytest.raises(ow.IndexingError, match=re.escape(str(first.value))):
        library.picked(x, ow.tensor([2]))


def test_a_pass_for_an_input_that_an_output_ignores_frees_the_same_when_hot():
    x, y = (ow.tensor([1.0, 2.0], requires_grad=True) for _ in range(2))
    for _ in range(HOT):
        loss = ow.exp(ow.broadcast_tensors([x, y])[0]).sum()
        assert ow.gradients(loss, y)[0].tolist() == [0, 0]
        with pytest.raises(ow.GradientError, match="freed what exp had saved"):
            loss.backward()


def test_a_number_that_keeps_changing_is_not_recorded():
    for value in range(HOT):
        assert ow.full([], value / 2).item() == value / 2
    assert not is_replayed(OPS["full"])


def test_the_gradients_of_slices_add_up_to_the_same_zeros():
    x = ow.tensor([0.0, 0.0], requires_grad=True)

    def gradient():
        return bits(ow.gradients(ow.swiglu(x, None), x, ow.tensor([-1.0]))[0])

    assert gradient() == heated(gradient)


def test_a_hot_call_tells_the_zeros_apart():
    heated(lambda: ow.full([2], 0.0))
    assert is_replayed(OPS["full"])
    assert np.signbit(ow.full([2], -0.0).numpy()).all()


@pytest.mark.parametrize("obstacle", ["big-endian", "no executable memory"])
def test_a_machine_that_cannot_replay_still_computes(obstacle, monkeypatch):
    def refuse():
        raise OSError(obstacle)

    if obstacle == "big-endian":
        monkeypatch.setattr(sys, "byteorder", "big")
    else:
        monkeypatch.setattr("llvmlite.binding.check_jit_execution", refuse)
    monkeypatch.setattr(runners, "_can_replay", runners._can_replay.__wrapped__)
    assert heated(lambda: ow.exp(ow.tensor([0.0]))).item() == 1
    assert not is_replayed(OPS["exp"])


def test_an_interrupted_recording_does_no_harm(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    x = ow.tensor([0.0])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("opwright.runtime.replay.launchers.playing", interrupt)
        heated(lambda: ow.exp(x))
    assert heated(lambda: ow.exp(x)).item() == 1 and is_replayed(OPS["exp"])


def test_forgotten_plans_free_their_replays():
    heated(lambda: ow.exp(ow.tensor([0.0])))
    replay = weakref.ref(next(iter(OPS["exp"].plans.values())).runner.replay)
    forget_plans()
    gc.collect()
    assert replay() is None


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_can_record_although_its_parent_was_compiling():
    script = """if True:
        import os, signal, threading, time, opwright as ow
        from opwright.runtime.native.machine import lock
        started = threading.Event()
        def compile_slowly():
            with lock:
                started.set()
                time.sleep(0.2)
        threading.Thread(target=compile_slowly).start()
        started.wait()
        if os.fork():
            raise SystemExit(os.wait()[1] != 0)
        signal.alarm(60)
        assert [ow.exp(ow.zeros([1])).item() for _ in range(3)] == [1, 1, 1]
    """
    environment = os.environ | {"OPWRIGHT_REPLAY": "always"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_threads_share_hot_calls():
    def work(seed):
        data = np.random.default_rng(seed).normal(size=(4, 4))
        x = ow.tensor(data)
        return all(
            np.array_equal(ow.exp(x) + x, np.exp(data) + data) for _ in range(200)
        )

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


@pytest.mark.parametrize(
    ("mode", "loads"), [("auto", False), ("never", False), ("always", True)]
)
def test_a_short_script_does_not_load_llvm(mode, loads):
    script = (
        "import sys, opwright as ow; x = ow.tensor([1.0]); [x + x for _ in range(1000)]; "
        "print('llvmlite' in sys.modules)"
    )
    environment = os.environ | {"OPWRIGHT_REPLAY": mode}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert printed.strip() == str(loads).encode()


def test_a_formula_may_pass_an_input_on_as_an_attribute():
    x = ow.full([40], 1.0)
    masks = [ow.dropout(x, ow.tensor(at % 2)).tolist() for at in range(2 * HOT)]
    assert masks[0] != masks[1] and masks == masks[:2] * HOT
