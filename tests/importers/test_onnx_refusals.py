"""Models that cannot be imported: unsupported, malformed, or with misplaced data."""

import random

import numpy as np
import onnx
import pytest
from importers.onnx_cases import model

import opwright as ow

NET = """(float[n, 1, 4, 4] x) => (float[n, 3] y)
    <float[1, 1, 2, 2] k = {1, 2, 3, 4}, int64[2] s = {0, -1},
     float[3, 4] w = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}> {
    c = Conv<pads = [0, 0, 1, 1]>(x, k) p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(c)
    f = Reshape(p, s) g = Gemm<transB = 1>(f, w) y = Swish(g) }"""


def refusal(*arguments, **options):
    with pytest.raises(ow.ProgramError) as caught:
        ow.from_onnx(*arguments, **options)
    return str(caught.value)


def test_everything_unsupported_is_listed_at_once():
    text = """(float[1, 1, 2, 2] x, string[1] words, bool c) => (float[] y) {
        [first] a = local.Mystery(x) b = local.Mystery(a)
        d = Resize<mode = "lanczos", nearest_mode = "up">(b, "", a)
        e = Cast<to = 17>(d) f = RandomNormalLike<seed = 1.0>(x)
        y = If(c) <then_branch = t () => (float[] p) { p = local.Hidden(x) },
                   else_branch = u () => (float[] q) { q = Neg(x) }> }"""
    assert refusal(model(text)).splitlines()[1:] == [
        "  input 'words': the type STRING is not supported",
        "  the op local.Mystery is not supported in opset 1 (at node 'first' and 1 more)",
        "  Resize: mode='lanczos' is not supported (at node 2)",
        "  Resize: nearest_mode='up' is not supported (at node 2)",
        "  Cast: to: the type FLOAT8E4M3FN is not supported (at node 3)",
        "  RandomNormalLike: seed=1.0 is not supported (at node 4)",
        "  the op local.Hidden is not supported in opset 1 (at node 0)",
    ]


@pytest.mark.parametrize(
    "nodes, opset, message",
    [
        ("y = Add(x, z)", 13, "no earlier node defines its input 'z'"),
        ("z = Neg(x)", 13, "nothing defines the output 'y'"),
        ("y = Neg(x) y = Neg(x)", 13, "'y' is defined twice"),
        ("y = Add(x)", 13, "cannot have 1 inputs"),
        ("y = Concat(x, x)", 13, "attribute axis is missing"),
        ("y = Concat<axis = 0.5>(x, x)", 13, "attribute axis must be INT"),
        ("y = Neg<alpha = 1.0>(x)", 13, "no attribute 'alpha'"),
        ("i = Cast<to = 7>(x) y = Add(x, i)", 13, "mixes float32 and int64"),
        ("i = Cast<to = 7>(x) j = Sqrt(i) y = Neg(x)", 13, "cannot be int64"),
        ("y = Cast<to = 7>(x)", 13, "declared float32, but is int64"),
        ("y = Squeeze<axes = [0]>(x)", 11, "has size 100, not 1"),
        ("y = Add(x, x)", 6, "Add is not supported in opset 6"),
        ("y = Neg(x)", 999, "opset 999"),
        (
            """s = ReduceMax(x) c = Cast<to = 9>(s) y = If(c)
            <then_branch = a () => (float[] p) { p = Neg(x) },
             else_branch = b () => (float[] q) { q = Exp(x) }>""",
            13,
            "a condition that depends on data is not supported",
        ),
    ],
)
def test_malformed_graphs(nodes, opset, message):
    assert message in refusal(
        model(f"(float[100] x) => (float[] y) {{ {nodes} }}", opset)
    )


def test_endless_expansion_is_refused():
    functions = """<domain: "local", opset_import: ["local": 1]>
        again (a) => (b) { c = local.again(a) b = local.again(c) }"""
    text = "(float[1] x) => (float[1] y) { y = local.again(x) }"
    assert "nest more than" in refusal(model(text, 18, functions))
    loop = """(float[1] x) => (float[1] y) { n = Constant<value_int = 1000000000000>()
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) {
            d = Identity(c) w = Neg(v) }> }"""
    assert "expand to over" in refusal(model(loop))


def test_a_cut_file(tmp_path):
    proto = model(NET, 24)
    del proto.opset_import[1:]
    data, path = proto.SerializeToString(), tmp_path / "cut.onnx"
    for length in range(len(data)):
        path.write_bytes(data[:length])
        with pytest.raises(ow.ProgramError, match="cut.onnx: it is cut short"):
            ow.load(path)


def test_changed_bytes_give_a_program_or_a_clear_error():
    data, rng, refused = model(NET, 24).SerializeToString(), random.Random(0), 0
    for _ in range(600):
        changed = bytearray(data)
        changed[rng.randrange(len(data))] = rng.randrange(256)
        try:
            program = ow.from_onnx(changed)
        except ow.ProgramError:
            refused += 1
        else:
            assert isinstance(program, ow.Program)
    assert refused > 300


@pytest.fixture
def external(tmp_path):
    """Saves a model whose weights are said to lie at some location."""
    folder = tmp_path / "model"
    (folder / "data").mkdir(parents=True)
    for path in folder / "data/w.bin", tmp_path / "other.bin":
        np.float32([9, 1, 2]).tofile(path)

    def save(location, **fields):
        proto = model("() => (float[2] y) <float[2] w = {0, 0}> { y = Neg(w) }")
        [weights] = proto.graph.initializer
        weights.ClearField("float_data")
        weights.data_location = onnx.TensorProto.EXTERNAL
        for key, value in ({"location": location, "offset": 4} | fields).items():
            weights.external_data.add(key=key, value=str(value))
        (folder / "m.onnx").write_bytes(proto.SerializeToString())
        return folder / "m.onnx"

    return save


def test_external_data(external):
    path = external("data/w.bin", length=8)
    assert ow.load(path)().tolist() == [-1, -2]
    assert ow.from_onnx(path.read_bytes(), folder=path.parent)().tolist() == [-1, -2]
    assert "has no folder" in refusal(path.read_bytes())
    assert "cut short" in refusal(external("data/w.bin", offset=8))
    assert "does not fit" in refusal(external("data/w.bin", length=4))
    assert "missing" in refusal(external("data"))


def test_external_data_stays_in_the_folder(external, tmp_path):
    (tmp_path / "model/link.bin").symlink_to(tmp_path / "other.bin")
    for location in "../other.bin", tmp_path / "other.bin", "link.bin":
        assert "outside the model's folder" in refusal(external(location))


def test_a_model_of_links_as_in_a_download_cache(external, tmp_path):
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    (snapshot / "m.onnx").symlink_to(external("weights"))
    (snapshot / "weights").symlink_to(tmp_path / "model/data/w.bin")
    assert ow.load(snapshot / "m.onnx")().tolist() == [-1, -2]
