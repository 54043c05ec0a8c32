"""What the node tests leave out, against ONNX Runtime: old opsets and dynamic sizes."""

import itertools

import numpy as np
import pytest
from importers.onnx_cases import assert_same, model, session

import opwright as ow

rng = np.random.default_rng(0)
IMAGES = [(2, 4, 7, 6), (1, 4, 5, 9), (3, 4, 8, 8)]


def ints(name, *values):
    return f"{name} = Constant<value = int64[{len(values)}] {{{str(list(values))[1:-1]}}}>()"


def floats(name, *shape, values=None):
    values = values or rng.normal(size=shape).round(3).ravel().tolist()
    sizes = str(list(shape)) if shape else ""
    return f"{name} = Constant<value = float{sizes} {{{str(values)[1:-1]}}}>()"


def check_on_images(opset, *nodes, output="float", is_program=True):
    text = f"(float[n, 4, h, w] x) => ({output}[] y) {{ {' '.join(nodes)} }}"
    proto = model(text, opset)
    program, expected = ow.from_onnx(proto), session(proto)
    assert (type(program) is ow.Program) == is_program
    for shape in IMAGES:
        x = rng.normal(size=shape).astype("float32")
        assert_same(program(x), expected(x), 2e-5)


@pytest.mark.parametrize(
    "opset, nodes",
    [
        (9, ["y = Softmax(x)"]),
        (11, ["y = Softmax<axis = -1>(x)"]),
        (11, ["y = LogSoftmax<axis = 2>(x)"]),
        (12, ["y = Hardmax<axis = 2>(x)"]),
        (9, ["y = Clip<min = -0.5>(x)"]),
        (9, ["y = Slice<starts = [1, -3], ends = [1000, -1], axes = [2, 3]>(x)"]),
        (9, ["y = Pad<pads = [0, 0, 1, 2, 0, 0, -1, 1], value = 2.0>(x)"]),
        (9, ['y = Pad<pads = [0, 0, 1, 2, 0, 0, 3, 1], mode = "reflect">(x)']),
        (9, ["a = Unsqueeze<axes = [4, 0]>(x) y = Squeeze<axes = [4]>(a)"]),
        (9, ["y, i = TopK<k = 2>(x)"]),
        (9, ["a, y = Split<axis = 1, split = [1, 3]>(x)"]),
        (9, ["y, mask = Dropout(x)"]),
        (9, ["y = ReduceL2<axes = [-1, 1], keepdims = 0>(x)"]),
        (11, ["y = ReduceLogSumExp(x)"]),
        (9, ["y = Flatten<axis = 2>(x)"]),
        (9, ["y = LRN<size = 3, alpha = 0.5>(x)"]),
        (9, ["y = DepthToSpace<blocksize = 2>(x)"]),
        (9, [floats("s", 4), "v = Abs(s) y = BatchNormalization(x, s, v, s, v)"]),
        (9, [floats("s", 4, values=[1, 1, 2, 1.5]), "y = Upsample(x, s)"]),
        (9, [floats("s", 4, values=[1, 1, 2, 3]), 'y = Upsample<mode = "linear">(x, s)']),
        (10, [floats("s", 4, values=[1, 1, 0.75, 2.5]), "y = Resize(x, s)"]),
        (13, ["e = Exp(x) s = ReduceSum<keepdims = 0>(e) y = Log(s)"]),
    ],
)  # fmt: skip
def test_older_opsets(opset, nodes):
    check_on_images(opset, *nodes)


WINDOWS = [
    "strides = [2, 3]",
    "pads = [1, 0, 2, 1], strides = [2, 2]",
    'auto_pad = "SAME_UPPER", strides = [2, 2]',
    'auto_pad = "SAME_LOWER", strides = [2, 1]',
    'auto_pad = "VALID"',
    "dilations = [2, 3], pads = [1, 1, 0, 1]",
]


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_convolution(op, window):
    weights = floats("k", 4, 2, 3, 2), floats("b", 4)
    check_on_images(19, *weights, f"y = {op}<group = 2, {window}>(x, k, b)")


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_pooling(op, window):
    for more in "ceil_mode = 0", "ceil_mode = 1", "count_include_pad = 1":
        if ("count" not in more or op == "AveragePool") and not (
            "auto" in window and more == "ceil_mode = 1"
        ):
            check_on_images(22, f"y = {op}<kernel_shape = [3, 2], {window}, {more}>(x)")


@pytest.mark.parametrize("order", [0, 1])
def test_positions_of_maxima(order):
    attributes = f"kernel_shape = [2, 2], pads = [1, 0, 0, 1], storage_order = {order}"
    check_on_images(19, f"v, y = MaxPool<{attributes}>(x)", output="int64")


@pytest.mark.parametrize(
    "mode, alignment",
    list(
        itertools.product(
            ["nearest", "linear", "cubic"],
            ["half_pixel", "pytorch_half_pixel", "asymmetric", "half_pixel_symmetric"],
        )
    ),
)
def test_resize(mode, alignment):
    op = f'Resize<mode = "{mode}", coordinate_transformation_mode = "{alignment}">'
    scales = floats("s", 4, values=[1, 1, 2, 0.75])
    check_on_images(19, scales, f'y = {op}(x, "", s)')
    sizes = ints("by", 1, 1, 2, 4), "old = Shape(x) new = Mul(old, by)"
    check_on_images(19, *sizes, f'y = {op}(x, "", "", new)')


def test_shape_arithmetic_stays_symbolic():
    nodes = [
        *(ints("zero", 0), ints("two", 2), ints("rest", -1), ints("last", 3)),
        "at = Constant<value_int = 1>()",
        """s = Shape(x) n = Gather(s, zero) c = Slice(s, two, last)
        small = Cast<to = 6>(c) again = Cast<to = 7>(small)
        twice = Mul(again, two) half = Div(twice, two)
        all = Concat<axis = 0>(n, rest) lone = Gather(all, at) free = Unsqueeze(lone, zero)
        target = Concat<axis = 0>(n, half, free) flat = Reshape(x, target)
        marks = Equal(target, rest) ones = Div(rest, rest) wide = Where(marks, ones, target)
        count = Squeeze(half) start = Squeeze(zero) step = Squeeze(ones)
        steps = Range(start, count, step) column = Unsqueeze(steps, ones)
        real = Cast<to = 1>(column) grown = Expand(real, wide) y = Add(flat, grown)""",
    ]
    check_on_images(13, *nodes)
    text = f"(float[n, 4, h, w] x) => (float[] y) {{ {' '.join(nodes)} }}"
    program = ow.from_onnx(model(text, 13))
    assert str(program.outputs[0].meta) == "float32[n, h, 4*w]"
    assert not {"concat", "full_int_array"} & {node.op.name for node in program.nodes}


def test_sizes_from_float_arithmetic_wait_for_the_call():
    nodes = "s = Shape(x) f = Cast<to = 1>(s) g = Mul(f, by) t = Cast<to = 7>(g)"
    by = floats("by", 4, values=[1, 1, 1.5, 2])
    resize = 'y = Resize<mode = "linear">(x, "", "", t)'
    check_on_images(13, by, nodes, resize, is_program=False)


def test_sizes_from_data():
    nodes = """positive = Greater(x, zero) ones = Cast<to = 7>(positive)
        total = ReduceSum<keepdims = 0>(ones) count = Reshape(total, one)
        flat = Reshape(x, rest) y, where = TopK(flat, count)"""
    constants = floats("zero", values=[0]), ints("one", 1), ints("rest", -1)
    check_on_images(13, *constants, nodes)


def test_integers_stay_exact():
    proto = model("""(int64[n] a, int64[n] b) => (int64[] q, int64[] r, int64[] m) {
        q = Div(a, b) r = Mod(a, b) m = ReduceMean(b) }""")
    a = np.array([7, -7, 7, -7, -(2**63), 2**62 + 1])
    b = np.array([2, 2, -2, -2, 3, -(2**40) - 9])
    for got, wanted in zip(
        ow.from_onnx(proto)(a, b), session(proto)(a, b), strict=True
    ):
        assert got.tolist() == wanted.tolist()


@pytest.mark.parametrize("direction", ["reverse", "bidirectional"])
@pytest.mark.parametrize(
    "op, gates, more",
    [("RNN", 1, ""), ("GRU", 3, ""), ("GRU", 3, "linear_before_reset = 1,"), ("LSTM", 4, "")],
)  # fmt: skip
def test_recurrent_layers(op, gates, more, direction):
    count = 1 + (direction == "bidirectional")
    shapes = {"w": (3 * gates, 2), "r": (3 * gates, 3), "b": (6 * gates,), "h": (3, 3)}
    weights = " ".join(floats(name, count, *shape) for name, shape in shapes.items())
    attributes = f'{more} hidden_size = 3, clip = 1.5, direction = "{direction}"'
    proto = model(f"""(float[t, 3, 2] x, int32[3] n) => (float[] y, float[] last) {{
        {weights} y, last = {op}<{attributes}>(x, w, r, b, n, h) }}""")
    program, expected = ow.from_onnx(proto), session(proto)
    for lengths in [4, 1, 2], [2, 2, 1]:
        x = rng.normal(size=(lengths[0], 3, 2)).astype("float32")
        assert_same(program(x, np.int32(lengths)), expected(x, np.int32(lengths)))


def test_branches_and_loops():
    branch = """one = Constant<value_int = 1>() s = Shape<end = 1>(x) many = Greater(s, one)
        z = If(many) <then_branch = a () => (float[] p) { p = Neg(x) },
                      else_branch = b () => (float[] q) { q = Exp(x) }>"""
    loop = """count = Squeeze(s) t, y = Loop(count, "", z) <body =
        c (int64 i, bool go, float[] sum) => (bool on, float[] more, float[] row) {
            on = Identity(go) more = Add(sum, x) row = Gather(more, i) }>"""
    check_on_images(18, branch, loop, is_program=False)


def test_a_slice_back_from_before_the_start():
    bounds = ints("s", -99), ints("e", -999), ints("a", 2), ints("t", -2)
    check_on_images(13, *bounds, "y = Slice(x, s, e, a, t)", is_program=False)


def test_sequences():
    nodes = """one = Constant<value_int = 1>() three = Constant<value_int = 3>()
        planes = SplitToSequence<axis = 1, keepdims = 0>(x) second = SequenceAt(planes, one)
        fewer = SequenceErase(planes) more = SequenceInsert(fewer, second, one)
        again = ConcatFromSequence<axis = 1, new_axis = 1>(more)
        parts = SplitToSequence<axis = 1>(again, three) count = SequenceLength(parts)
        none = SequenceEmpty() found = Loop(count, "", none) <body =
            b (int64 i, bool go, seq(float[]) old) => (bool on, seq(float[]) new) {
                on = Identity(go) part = SequenceAt(parts, i)
                shares = Softmax<axis = 1>(part) new = SequenceInsert(old, shares) }>
        y = ConcatFromSequence<axis = 1>(found)"""
    check_on_images(17, nodes)


def test_local_functions():
    functions = """<domain: "local", opset_import: ["": 18]>
        leaky <slope: float = 0.5> (a, low) => (b) {
            c = LeakyRelu<alpha: float = @slope>(a) b = Clip(c, low) }"""
    text = """(float[3] x, float low) => (float[3] y, float[3] z) {
        y = local.leaky<slope = 0.25>(x) z = local.leaky(x, low) }"""
    y, z = ow.from_onnx(model(text, 18, functions))(np.float32([-8, -1, 2]), -3)
    assert (y.tolist(), z.tolist()) == ([-2, -0.25, 2], [-3, -0.5, 2])


def test_random_ops_draw_anew():
    program = ow.from_onnx(model("(float[n] p) => (float[n] y) { y = Bernoulli(p) }"))
    ow.seed(0)
    first, second = [program(ow.full([4000], 0.25)).numpy() for _ in range(2)]
    assert set(first) == {0, 1} and (first != second).any()
    assert abs(first.mean() - 0.25) < 0.03


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize(
    ("kind", "dtype"), [("float", "float32"), ("float16", "float16")]
)
def test_shares_of_an_open_size_that_is_zero(op, kind, dtype):
    text = f"({kind}[n, 3] x) => ({kind}[n, 3] y) {{ y = {op}<axis = 0>(x) }}"
    program, expected = ow.from_onnx(model(text)), session(model(text))
    for rows in 0, 1, 4:
        x = rng.normal(size=(rows, 3)).astype(dtype)
        assert_same(program(x), expected(x), 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("opset", [23, 24])
def test_a_wholly_masked_row_of_attention_adds_nothing_to_a_gradient(opset):
    tensors = "float[1, 1, n, 2] q, float[1, 1, 3, 2] k, bool[n, 3] mask"
    text = f"({tensors}) => (float[] y) {{ y = Attention(q, k, k, mask) }}"
    program = ow.from_onnx(model(text, opset))
    gradients = ow.grad(lambda *given: (program(*given) ** 2).sum(), (0, 1))
    q, k = (rng.normal(size=(1, 1, n, 2)).astype("float32") for n in (2, 3))
    mask = np.array([[True, False, True], [False] * 3])
    q_grad, k_grad = gradients(q, k, mask)
    alone = gradients(q[:, :, :1], k, mask[:1])
    assert program(q, k, mask)[0, 0, 1].tolist() == q_grad[0, 0, 1].tolist() == [0, 0]
    assert ow.allclose(q_grad[:, :, :1], alone[0]) and ow.allclose(k_grad, alone[1])
