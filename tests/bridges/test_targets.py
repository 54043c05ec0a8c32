"""Bridges in general, through the example target and one that records what it gets."""

import itertools
import random
import runpy

import numpy as np
import pytest
from libraries import ROOT, build, load, opwright

import opwright as ow

npu = load(ROOT / "examples/target/src/opwright_npu")
BUILT = []  # the kinds of layers of each network


@pytest.fixture(autouse=True)
def recorded(monkeypatch):
    compile_network = npu.sdk.Network.compile

    def recording(network, outputs):
        BUILT.append([kind for kind, *_ in network.layers])
        return compile_network(network, outputs)

    BUILT.clear()
    monkeypatch.setattr(npu.sdk.Network, "compile", recording)


def normal(*shape, seed=0):
    return ow.tensor(np.random.default_rng(seed).normal(size=shape), "float32")


def same(got, wanted):
    pairs = zip(got, wanted, strict=True) if type(got) is tuple else [(got, wanted)]
    for mine, theirs in pairs:
        np.testing.assert_allclose(
            mine.numpy(), theirs.numpy(), 1e-5, 1e-6, strict=True
        )


def bridged(function, *arguments, **options):
    compiled = ow.jit(function, target="npu", **options)
    same(compiled(*arguments), function(*arguments))
    return compiled


def test_the_example():
    tests = runpy.run_path(str(ROOT / "examples/target/tests/test_npu.py"))
    tests["test_a_model_runs_around_what_the_npu_lacks"]()


def test_a_path_around_an_unsupported_op_makes_no_cycle():
    def diamond(x):
        left = ow.tanh(x)
        return left * ow.sin(left) + ow.relu(x)

    text = bridged(diamond, normal(3)).explain()
    assert BUILT == [["input", "tanh", "relu"], ["input"] * 3 + ["multiply", "add"]]
    assert "sin at " in text and "falls back: it has no bridge" in text


@pytest.mark.parametrize("seed", range(20))
def test_random_programs_get_as_few_subgraphs_as_their_paths_allow(seed):
    rng = random.Random(seed)
    ops = [ow.tanh, ow.sin, ow.subtract, ow.maximum, ow.multiply]
    steps = [
        (rng.choice(ops), *rng.choices(range(at + 1)[-4:], k=2)) for at in range(25)
    ]
    unary = (ow.tanh, ow.sin)

    def function(x):
        values = [x]
        for op, a, b in steps:
            values.append(op(values[a]) if op in unary else op(values[a], values[b]))
        return tuple(values[1:])

    # For each value, the most runs of supported ops on a path to it.
    runs, is_supported = [0], [False]
    for op, a, b in steps:
        is_supported.append(op not in (ow.sin, ow.maximum))
        parents = [a] if op in unary else [a, b]
        runs.append(
            max(runs[p] + (is_supported[-1] > is_supported[p]) for p in parents)
        )
    assert f"npu: {max(runs)} subgraph" in bridged(function, normal(4)).explain()


def test_a_converter_that_declines_halfway_leaves_nothing():
    w = normal(3, 4)
    # It binds the matrix, and then finds that x has a lower rank.
    compiled = bridged(lambda x: ow.tanh(w * x), normal(4))
    assert BUILT == [["input", "tanh"]]
    assert "only a constant can have a lower rank" in compiled.explain()


def test_an_aligned_constant_is_reshaped_at_build_time():
    bias = normal(3)
    compiled = bridged(lambda x: ow.add(x, bias, axis=1), normal(2, 3, 4, 5))
    assert BUILT == [["input", "weights", "add"]]
    assert "0 ops left" in compiled.explain()


def test_a_constant_is_bound_once():
    w = normal(3)
    compiled = bridged(lambda x: x * w - w, normal(3))
    compiled(normal(3, seed=1))
    assert BUILT == [["input", "weights", "multiply", "subtract"]]


def test_add_and_an_activation_are_fused():
    bias = normal(3)
    bridged(lambda x, y: ow.tanh(ow.relu(x + bias) + y), normal(2, 3), normal(2, 3))
    assert [kind for kind in BUILT[0] if "add" in kind] == ["add+relu", "add+tanh"]


@pytest.mark.parametrize(
    "other_use", [lambda total: total, lambda total: total * total, ow.sin]
)
def test_a_sum_with_another_user_is_not_fused(other_use):
    def function(x, y):
        total = x + y
        return ow.relu(total), other_use(total)

    bridged(function, normal(3), normal(3, seed=1))
    assert BUILT[0][2:4] == ["add", "relu"]


def test_a_fusion_that_the_target_declines_is_not_made():
    text = bridged(lambda x: ow.sigmoid(x + x), normal(3)).explain()
    assert BUILT == [["input", "add"]] and "sigmoid at " in text


SPEC = """
- op: residual
  args: (Tensor x)
  output: Tensor(out)
  formula: sin(relu(x + tanh(x)))

- op: square_less
  args: (Tensor a, Tensor b)
  output: Tensor(out)
  formula: a * a - b
  pattern: subtract(multiply(a, a), b)
"""


def test_a_library_declares_patterns_and_its_formulas_are_split(tmp_path):
    library = build(tmp_path, SPEC)
    bridged(library.residual, normal(3))
    assert BUILT.pop() == ["input", "tanh", "add+relu"]

    @ow.register_bridge(f"{library.__name__}.square_less", "npu")
    def convert(graph, call):
        a, b = (operand.handle for operand in call.inputs)
        square = graph.network.eltwise("multiply", a, a)
        return ow.Done(graph.network.eltwise("subtract", square, b))

    x, y = normal(3), normal(3, seed=1)
    assert "square_less" in bridged(lambda x, y: x * x - y, x, y).explain()
    assert "square_less" not in bridged(lambda x, y: x * y - y, x, y).explain()


@pytest.mark.parametrize(
    ("line", "place", "message"),
    [
        ("pattern: relu(addd(x, y))", "5:17", "did you mean add?"),
        ("pattern: relu(x + y)", "5:17", "only calls of ops"),
        ("pattern: relu(add(x, z))", "5:24", "no argument 'z'"),
        ("pattern: relu(x, y)", "5:12", "not the arguments of relu"),
        ("pattern: relu(x)", "5:12", "does not use y"),
        ("mapper: {onnx: 'Relu(Addd(x, y))'}", "5:24", "did you mean Add?"),
        ("mapper: {onnx: 'Add(x, z)'}", "5:26", "'z' is no argument"),
    ],
)
def test_lint_places_mistakes(tmp_path, capsys, line, place, message):
    entry = "- op: f\n  args: (Tensor x, Tensor y)\n  output: Tensor(out)\n"
    (tmp_path / "ops.yaml").write_text(f"{entry}  formula: x + y\n  {line}\n")
    assert opwright("lint", tmp_path / "ops.yaml") == 1
    printed = "".join(capsys.readouterr())
    assert f"ops.yaml:{place}:" in printed and message in printed


def test_a_subgraph_is_rebuilt_only_if_a_converter_asks():
    def function(x):
        y = ow.sin(ow.tanh(x))
        return y - y.mean(-1, keepdim=True)

    compiled = ow.jit(function, target="npu")
    for x in normal(2, 3), normal(2, 5), normal(2, 3):
        same(compiled(x), function(x))
    assert [layers[1] for layers in BUILT] == ["tanh", "row_mean", "row_mean"]


def test_the_cache_drops_what_was_used_longest_ago():
    def function(x):
        return x.mean(-1, keepdim=True)

    compiled, builds = ow.jit(function, target="npu", cache_size=2), []
    for length in 1, 2, 1, 3, 1, 2:
        same(compiled(normal(length)), function(normal(length)))
        builds.append(len(BUILT))
    assert builds == [1, 2, 2, 3, 3, 4]
    assert "2 kept, of at most 2" in compiled.explain()


def test_subgraphs_with_other_constants_are_not_confused():
    bridged(lambda x: ow.sin(ow.sin(x * 2) * 3) * 2, normal(3))
    assert len(BUILT) == 2


def test_changed_weights_are_followed():
    held = {"w": normal(3)}
    array = np.ones(3, "float32")

    def function(x):
        return x * held["w"] + array

    x = normal(3, seed=1)
    compiled = bridged(function, x)
    for change in range(6):
        if change < 3:
            held["w"].add_(1)
        elif change == 3:
            assert len(BUILT) == 2  # not once for each step
            array += 1
        elif change == 4:
            held["w"] = normal(3, seed=2)
        else:
            np.from_dlpack(held["w"])[0] = 7
        same(compiled(x), function(x))
    assert "2 closed-over tensors passed at each call" in compiled.explain()


def test_results_share_no_memory_that_eager_ones_do_not():
    w = normal(3)

    def function(x):
        return ow.assign(x), w * 2, ow.tanh(x), ow.tanh(x)

    x = normal(3, seed=1)
    compiled = bridged(function, x)
    arrays = [each.numpy() for each in (x, *compiled(x), *compiled(x))]
    assert not any(
        itertools.starmap(np.shares_memory, itertools.combinations(arrays, 2))
    )


def test_random_ops_draw_in_their_order():
    def function(x):
        late = ow.bernoulli(ow.sigmoid(ow.tanh(x)))
        return late + ow.uniform([50])

    x, compiled = normal(50), ow.jit(function, target="npu")
    ow.seed(3)
    wanted = function(x), function(x)
    ow.seed(3)
    same((compiled(x), compiled(x)), wanted)


def test_sizes_that_depend_on_data_fall_back():
    def function(x):
        kept = ow.masked_select(x, ow.tanh(x) > 0)
        return ow.tanh(ow.full([kept.shape[0]], 2.0).sum() * x), ow.relu(kept)

    compiled = bridged(function, normal(9))
    same(compiled(normal(9, seed=1)), function(normal(9, seed=1)))
    assert "a size depends on data" in compiled.explain()


class Faulty(npu.NpuGraph):
    def __init__(self, fault=None):
        super().__init__()
        self.fault = fault

    def convert(self, call):
        handle = call.inputs[0].handle
        return {"bare": handle, "count": ow.Done()}.get(self.fault, ow.Done(handle))

    def build(self, outputs):
        return lambda x: [x[:1]] if self.fault == "shape" else 1 / 0


ow.register_target("faulty", Faulty)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("bare", "bridge of tanh to faulty must answer Done or Unsupported"),
        ("count", "must give 1 outputs"),
        ("shape", "must give .*, but gives"),
        ("run", "failed: division by zero"),
    ],
)
def test_a_faulty_target_is_named(fault, message):
    with pytest.raises(ow.KernelError, match=message):
        ow.jit(ow.tanh, target="faulty", fault=fault)(normal(3))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ow.register_target("npu", Faulty), "already a target"),
        (lambda: ow.register_target("other", dict), "subclass of Subgraph"),
        (lambda: ow.register_bridge("tanh", "npu")(print), "override=True"),
        (lambda: ow.register_bridge("tan_h", "npu"), "no op 'tan_h'"),
        (lambda: ow.jit(ow.tanh, target="npu", speed=3), "speed"),
        (lambda: ow.jit(ow.tanh, provider="x"), "no option 'provider'"),
        (lambda: ow.jit(ow.tanh, target="npu", cache_size=0), "1 or more"),
    ],
)
def test_mistakes_are_refused(mistake, message):
    with pytest.raises(ow.ArgumentError, match=message):
        mistake()
