"""Eager ops on large tensors use fused kernels, and nothing else about them changes."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.special
from compiling import awkward, same_bits
from libraries import build

import opwright as ow
from opwright.runtime.compiler import eager, executable
from opwright.runtime.compiler.cpu import backend
from opwright.runtime.core import runners
from opwright.runtime.core.library import find_op, forget_plans, ops_of
from opwright.runtime.core.tracing import flatten
from opwright.runtime.native import memory
from opwright.runtime.verify.draw import draw

rng = np.random.default_rng(0)


@pytest.fixture
def large(monkeypatch):
    """Sets the size from which a tensor counts as large. One call repays compiling."""
    monkeypatch.setattr(eager, "REPAID_AFTER", 0)
    monkeypatch.setattr(eager, "LEAST_CALLS", 1)

    def set_size(size):
        monkeypatch.setattr(eager, "FUSED_FROM", size)
        monkeypatch.setattr(runners, "MOST_ELEMENTS", min(size - 1, 2**12))
        forget_plans()

    yield set_size
    forget_plans()


def kernels_asked_for():
    info = backend.compiled.cache_info()
    return info.hits + info.misses


CASES = {
    "softmax": lambda x, w: ow.softmax(x * w),
    "gelu": lambda x, w: ow.gelu(x) + w,
    "layer_norm": lambda x, w: ow.layer_norm(x.T.T, w, None),
    "rms_normalize": lambda x, w: ow.rms_normalize(x, w),
    "swiglu": lambda x, w: ow.swiglu(x, x + w),
    "cross_entropy": lambda x, w: ow.cross_entropy_with_softmax(
        x + w, np.arange(9)[:, None]
    )[1],
    "scale": lambda x, w: ow.scale(x, 2.0) + ow.scale(x, 3.0, 1.0) * w,
    "reductions": lambda x, w: x.sum(0) * w + x.max(0) + x.mean(),
    "in place": lambda x, w: (x * w).relu_().exp_(),
    "unfusable": lambda x, w: ow.cumsum(x, 1) * ow.pow(x.cast("int32"), 5)
    + ow.exp(w * x),
}


@pytest.mark.parametrize("case", CASES)
def test_values_and_two_orders_of_gradients(case, large):
    x, w = (ow.tensor(rng.normal(size=s), requires_grad=True) for s in ((9, 20), 20))
    found = []
    for size in 10**9, 100:
        large(size)
        before = kernels_asked_for()
        out = CASES[case](x, w)
        plain = ow.gradients((out * out).sum(), [x, w], retain_graph=True)
        first = ow.gradients((out * out).sum(), [x, w], create_graph=True)
        found.append([out, *plain, *ow.gradients((first[0] * x).sum(), [x, w])])
        assert (kernels_asked_for() > before) == (size == 100)
        found[-1].append(
            ow.grad(lambda x: CASES[case](x, w.detach()).sum())(x.detach())
        )
    for a, b in zip(*found, strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), 1e-9, 1e-11, strict=True)


def test_the_gradient_is_fused_too(large):
    large(100)
    for op in ow.softmax, lambda x: ow.rms_normalize(x, None):
        out = op(ow.tensor(rng.normal(size=(9, 20)), requires_grad=True))
        before = kernels_asked_for()
        out.backward(np.ones((9, 20)))
        assert kernels_asked_for() > before


def test_equal_calls_give_equal_bits(large):
    large(100)
    x, w = (
        ow.tensor(rng.normal(size=s), "float32", None, True) for s in ((90, 20), 20)
    )

    def step():
        out = ow.where(x > 0, ow.maximum(x / w, 0.5), ow.sign(x) * ow.tanh(x))
        return [out, out.sum(), *ow.gradients(out.sum(), [x, w])]

    first, before = step(), kernels_asked_for()
    for _ in range(4):
        same_bits(step(), first)
    assert kernels_asked_for() > before


ROW_WISE = {
    "gelu": lambda x, w: ow.gelu(x),
    "swiglu": lambda x, w: ow.swiglu(x, x),
    "softmax": lambda x, w: ow.softmax(x),
    "layer_norm": lambda x, w: ow.layer_norm(x, w, w, 1e-5, x.ndim - 1),
    "rms_normalize": lambda x, w: ow.rms_normalize(x, w),
    "max": lambda x, w: x.max(-1),
    "sum": lambda x, w: x.sum(),
    "sum of rows": lambda x, w: x.sum(list(range(x.ndim - 1))),
}


def with_gradients(function, x, w):
    x, w = (ow.asarray(each).detach() for each in (x, w))
    x.requires_grad = w.requires_grad = True
    out = function(x, w)
    seed = np.cos(np.arange(out.size)).reshape(out.shape)
    return [out, *filter(lambda g: g is not None, ow.gradients(out, [x, w], seed))]


@pytest.mark.parametrize("case", ROW_WISE)
def test_other_numbers_of_rows_are_not_lowered_again(case, large, monkeypatch):
    monkeypatch.setattr(eager, "LEAST_CALLS", 99)  # exact ops are left to NumPy
    w = rng.normal(size=120)
    xs = [rng.normal(size=(a, b, 120)) for a, b in [(3, 300), (2, 410), (5, 111)]]
    large(10**9)
    wanted = [with_gradients(ROW_WISE[case], x, w) for x in xs]
    large(100)
    alone = with_gradients(ROW_WISE[case], xs[-1], w)
    large(100)
    found = [with_gradients(ROW_WISE[case], xs[0], w)]
    monkeypatch.setattr(executable, "lower", None)
    found += [with_gradients(ROW_WISE[case], x, w) for x in xs[1:]]
    same_bits(found[-1], alone)
    for a, b in zip(flatten(found), flatten(wanted), strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), 1e-9, 1e-11, strict=True)


@pytest.mark.parametrize("case", ["gelu", "layer_norm", "sum of rows"])
def test_rows_in_any_layout_and_as_many_as_the_columns(case, large):
    x, w = rng.normal(size=(8, 9, 34)), rng.normal(size=17)
    square = rng.normal(size=(17, 17))
    views = [x[..., :17], x[:, :5, 17:], x[::-1, :, ::2], x[:1, :, :17], square]
    views += [square[:16], square.T[:9], np.broadcast_to(w, (70, 17))]
    found = []
    for size in 10**9, 100:
        large(size)
        found.append([with_gradients(ROW_WISE[case], each, w) for each in views])
    for a, b in zip(*map(flatten, found), strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), 1e-9, 1e-11, strict=True)


def test_an_op_that_reads_its_rows_gets_the_real_ones(large, tmp_path):
    formulas = {
        "scaled": "exp(x) / x.shape[0]",
        "branching": "exp(x) if x.shape[0] > 25 else tanh(x)",
        "flipped": "exp(flip(x, [0]))",
        "first": "exp(x) - x[:1]",
        "mapped": "exp(counted(x))",
        "by_rule": "exp(x) * rules.digits(x.shape[0])",
    }
    header = "- op: {}\n  args: (Tensor x)\n  output: Tensor(out)\n"
    spec = [f"{header.format(n)}  formula: {f}\n" for n, f in formulas.items()]
    counted = "  infer_meta:\n    shape: x[n, d] -> out[n, d]\n    dtype: x\n"
    counted += "  kernel:\n    expr: x * len(x)\n  mapper:\n    loops: x * x.shape[0]\n"
    spec += [header.format("counted"), counted]
    rules = "def digits(n):\n    return n.bit_count()\n"
    library = build(tmp_path, "".join(spec), rules=rules)
    calls = [(name, rng.normal(size=(n, 10))) for name in formulas for n in (20, 30)]
    found = []
    for size in 10**9, 100:
        large(size)
        found.append([getattr(library, name)(x).numpy() for name, x in calls])
    for a, b in zip(*found, strict=True):
        np.testing.assert_allclose(a, b, 1e-12, 1e-12, strict=True)


def test_a_users_kernel_is_fused_if_its_spec_says_so(large, tmp_path):
    entry = """
    - op: {}
      args: (Tensor x)
      output: Tensor(out)
      kernel:
        expr: xp.hypot(x, 1)
      mapper:
        loops: sqrt(x * x + 1)"""
    spec = entry.format("plain") + entry.format("fused") + "\n      fusion: rounded\n"
    library, x = build(tmp_path, spec), rng.normal(size=200)
    large(100)
    for op in library.plain, library.fused:
        before = kernels_asked_for()
        np.testing.assert_allclose(op(x).numpy(), np.hypot(x, 1), 1e-15)
        assert (kernels_asked_for() > before) == (op is library.fused)


def on_every_pair(case):
    """With each awkward value of the first input beside each of the second."""
    values = np.append(awkward(case.dtype.name), np.array([3, 1], case.dtype))
    grids = np.meshgrid(*[values] * len(case.inputs))
    return case.but(inputs=tuple(map(np.astype, grids, [a.dtype for a in case.inputs])))


EXACT = [name for name, op in ops_of().items() if op.is_exact]


@pytest.mark.parametrize("name", EXACT)
def test_an_exact_op_keeps_its_bits_and_its_layout(name, large):
    op = find_op(f"opwright.{name}")
    cases = [c for c in draw(op, "cpu", 0, ordinary=True).cases if not c.error]
    cases = [c for c in cases if all(y.dtype.kind != "c" for y in flatten(c.outputs))]
    case = max(cases[:8], key=lambda c: sum(out.size for out in flatten(c.outputs)))
    with np.errstate(all="ignore"):
        case = on_every_pair(case) if op.elementwise else case
    large(1)
    before = kernels_asked_for()
    for each in case.but(strided=False), case.but(strided=True):
        forget_plans()
        first, later = (flatten(each.apply(each.tensors())) for _ in range(2))
        same_bits(later, first)
        layouts = [[np.asarray(t).squeeze().strides for t in x] for x in (first, later)]
        assert layouts[0] == layouts[1]
    assert kernels_asked_for() > before


def test_a_wrapper_that_runs_the_kernel_itself_meets_other_layouts(large):
    large(100)
    x = rng.normal(size=(40, 40))
    for view in [x] * 3 + [x.T, x[::-1], x] * 2:
        assert np.array_equal(ow.scale(ow.asarray(view), 3.0), view * 3)


def test_an_update_is_made_once_by_the_call_that_first_fuses_it(large):
    large(100)
    weights, before = ow.zeros([200]), kernels_asked_for()
    for step in range(1, 5):
        ow.sgd_(weights, ow.tensor([0.5]), ow.ones([200]))
        assert weights.tolist() == [-0.5 * step] * 200
    assert kernels_asked_for() > before


def test_an_op_in_place_gives_equal_bits_each_time(large):
    large(100)
    x = rng.normal(size=5000).astype("float32")
    same_bits([ow.tensor(x).exp_() for _ in range(3)], [ow.exp(x)] * 3)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    "text",
    [
        "x.add_(y)",
        "x.multiply_(y[0])",
        "x.T.subtract_(y.T)",
        "x.add_(x)",
        "x[1:].add_(x[:-1])",
        "x.multiply_(x[0])",
        "x.add_(x.T)",
        "x[:, ::2].tanh_()",
        "x[5:].sigmoid_()",
        "x.scale_(3.0, 1.0)",
        "ow.sgd_(x, rate, y)",
        "ow.sgd_(x, rate, x)",
        "ow.momentum_(x, y, z, rate, None, 0.9)",
        "ow.adam_(x, x.T, rate, y, z, None, *powers)",
        "ow.adamw_(x, x * 2, rate, y, z, None, *powers)",
    ],
)
def test_a_kernel_that_overwrites_gives_what_the_first_call_did(text, dtype, large):
    large(100)
    values, found = rng.uniform(0.5, 2, (3, 300, 300)), []
    for _ in range(4):
        x, y, z = (ow.tensor(each, dtype) for each in values)
        rate, *powers = (ow.tensor([each]) for each in (0.1, 0.9, 0.8))
        eval(text)
        found.append([x, y, z, *powers])
    assert not np.array_equal(found[0][0], values[0].astype(dtype))
    for later in found[1:]:
        same_bits(later, found[0])


def test_a_kernel_that_overwrites_needs_no_memory_and_is_seen_by_gradients(large):
    large(100)
    x, y = ow.ones([2**17]), ow.ones([2**17])
    w = ow.tensor(1.0, requires_grad=True)
    for _ in range(3):
        ow.sgd_(x, ow.tensor([0.5]), y)
    out = (w * x).sum()
    memory.release()
    tracemalloc.start()
    ow.sgd_(x, ow.tensor([0.5]), y)
    assert tracemalloc.get_traced_memory()[1] < x.size
    tracemalloc.stop()
    assert x[-1].item() == -1
    with pytest.raises(ow.GradientError, match="sgd_"):
        out.backward()


@pytest.mark.parametrize(
    ("dtype", "row", "is_fused"),
    [("float32", 100, False), ("bfloat16", 100, True), ("float32", 4, True)],
)
def test_half_types_and_short_rows_are_fused_sooner(dtype, row, is_fused, large):
    large(2**15)
    x, before = ow.full([5000 // row, row], 1.5, dtype), kernels_asked_for()
    for _ in range(3):
        assert np.array_equal(x * x[0], np.full(x.shape, 2.25))
    assert (kernels_asked_for() > before) == is_fused


@pytest.mark.parametrize(
    "call",
    [
        *[lambda x, y=y: x**y for y in (0.5, 2, 3, -1, -0.5)],
        lambda x: ow.pow(x, 0.5),
        lambda x: x ** ow.tensor([[0.5], [2.0]]),
        *[ow.softplus, ow.mish, ow.gelu, ow.erfinv, ow.i1, ow.i1e],
    ],
)
def test_special_values_do_not_depend_on_the_size(call, large):
    x = np.array([0, np.inf, np.nan, 1, 900], "float32")
    x = ow.tensor(np.tile([x, -x], 2000))
    usual = call(x[:, :5])
    large(10**9)
    results = [call(x)]
    large(100)
    for result in *results, call(x):
        got, wanted = result[:, :5].numpy(), usual.numpy()
        np.testing.assert_allclose(got, wanted, 1e-6)
        assert (np.signbit(got) == np.signbit(wanted))[wanted == wanted].all()


def test_a_large_result_of_an_empty_input(large):
    large(100)
    assert ow.sum(np.ones((0, 0, 0, 200)), [0, 1, 2]).tolist() == [0] * 200


def test_refusals_are_the_same(large):
    large(100)
    with pytest.raises(ow.IndexingError):
        ow.cross_entropy_with_softmax(np.ones((9, 20)), np.full((9, 1), 20))
    with pytest.raises(ow.DTypeError):
        ow.relu(np.ones(200, "complex64"))
    x = ow.tensor(np.ones((9, 20)), requires_grad=True)
    out = ow.softmax(x)
    out.add_(1)
    with pytest.raises(ow.GradientError, match="softmax"):
        out.sum().backward()


def test_at_the_real_size():
    x = rng.normal(size=(600, 500)).astype("float32")
    before = kernels_asked_for()
    np.testing.assert_allclose(ow.softmax(x).numpy(), scipy.special.softmax(x, 1), 3e-6)
    assert kernels_asked_for() > before


def test_llvm_loads_only_when_it_pays():
    script = """if True:
        import sys, numpy as np, opwright as ow
        ow.softmax(np.ones(1000)), ow.get_num_threads()
        ow.relu(ow.tensor(np.ones(10**6)) + 1), ow.full([10**6], 2), ow.exp(np.ones(30000))
        assert "llvmlite" not in sys.modules
        ow.softmax(np.ones(10**6))
        assert "llvmlite" in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=100)


PASSES = [
    (outputs, inputs, retain)
    for outputs in ([0], [1], [2], [0, 1, 2])
    for inputs in ([0], [1], [0, 1])
    for retain in (False, False, True)
]


def test_the_backward_passes_allowed_do_not_depend_on_the_size(large, tmp_path):
    spec = """
    - op: three
      args: (Tensor x, Tensor y)
      output: Tensor(a), Tensor(b), Tensor(c)
      formula:
        a: exp(x) + y
        b: tanh(y) * 2 - x
        c: softmax(x * y) + sin(y).sum(0)
    """
    three, x, y = build(tmp_path, spec).three, *rng.normal(size=(2, 9, 20))

    def outcomes(passes):
        leaves = [ow.tensor(each, requires_grad=True) for each in (x, y)]
        results = three(*leaves)
        for outputs, inputs, retain in passes:
            ends, starts = [results[n] for n in outputs], [leaves[n] for n in inputs]
            try:
                grads = ow.gradients(ends, starts, [y] * len(ends), retain_graph=retain)
            except ow.GradientError as error:
                assert "an earlier backward pass freed" in str(error)
                return
            yield np.stack([each.numpy() for each in grads])

    orders = [[PASSES[n] for n in row] for row in rng.integers(0, 36, (60, 4))]
    found = []
    for size in 10**9, 100:
        large(size)
        before = kernels_asked_for()
        found.append([list(outcomes(passes)) for passes in orders])
        assert (kernels_asked_for() > before) == (size == 100)
    small, fused = ([len(each) for each in runs] for runs in found)
    assert small == fused and {1, 2, 3, 4} == set(small)
    for a, b in zip(*map(flatten, found), strict=True):
        np.testing.assert_allclose(a, b, 1e-9, 1e-11)


def test_the_bits_do_not_depend_on_the_numbers_of_earlier_calls(large, tmp_path):
    spec = """
    - op: warmed
      args: (Tensor x, float heat)
      output: Tensor(out)
      infer_meta:
        shape: x[...] -> out[...]
        dtype: x
      kernel:
        expr: xp.hypot(x, heat)
      formula: sqrt(x * x + heat * heat)
    """
    warmed, x = build(tmp_path, spec).warmed, rng.normal(size=200)
    found = []
    for count in 0, 12:
        large(100)
        for at in range(count):
            warmed(x, 2.0 + at)
        found.append([warmed(x, 0.7)])
    same_bits(*found)
