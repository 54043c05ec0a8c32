import collections
import contextlib
import copy
import hashlib
import json
import os
import random
import runpy
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from libraries import load, opwright

import opwright as ow
from opwright.runtime.graph.saving import VERSION

M = ow.TensorMeta
FILES = Path(__file__).with_name("files")
HEADER = struct.Struct("<8sIQQ32s")


def sample(x, steps):
    """The function in `files/`. It uses every part of the format."""
    steps += 1
    y = ow.relu(x @ ow.tensor([[1.0, -1.0], [0.5, 2.0]]))
    return {"y": y * x.shape[0] ** -0.5, "picked": y[y > 1], "rows": x[1:].shape[0]}


@pytest.fixture
def path(tmp_path):
    program = ow.capture(sample, M(["n", 2]), M([], "int64"))
    program.save(tmp_path / "program")
    return tmp_path / "program"


def edit(path, change):
    """Change the description of a saved program, and leave its checksum right."""
    whole = path.read_bytes()
    magic, version, size, _, _ = HEADER.unpack_from(whole)
    description = json.loads(whole[HEADER.size :][:size])
    change(description)
    text, data = json.dumps(description).encode(), whole[HEADER.size + size :]
    digest = hashlib.sha256(text + data).digest()
    header = HEADER.pack(magic, version, len(text), len(data), digest)
    path.write_bytes(header + text + data)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_each_version_loads(version):
    program = ow.load(FILES / f"version{version}.owp")
    x = ow.tensor([[1.0, 2], [0, 0], [2, 0], [-2, 0]], requires_grad=True)
    steps = ow.tensor(4)
    result = program(x, steps)
    assert result["y"].tolist() == [[1, 1.5], [0, 0], [1, 0], [0, 1]]
    assert (result["picked"].tolist(), result["rows"], steps.item()) == (
        [2, 3, 2, 2],
        3,
        5,
    )
    assert ow.gradients(result["y"].sum(), x)[0][1].tolist() == [0, 0]


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """The names in `files/everything.py`, with its library imported."""
    package = tmp_path_factory.mktemp("saved") / "saved_library"
    assert opwright("generate", FILES / "library.yaml", "--out", package) == 0
    load(package)
    return runpy.run_path(str(FILES / "everything.py"))


def call_everything(program, x):
    Pair = collections.namedtuple("Pair", "first second")
    steps = ow.tensor(1, "int32")
    return program(Pair(x, 3), {"steps": steps, "mode": "train"}), steps


def test_every_part_of_version_1_opens_whole(everything):
    program = ow.load(FILES / "everything1.owp")
    x = ow.tensor([[1.0, -2], [0, 3], [2, 0], [-1, 4]], requires_grad=True)
    result, steps = call_everything(program, x)
    [node] = [each for each in program.nodes if each.op.name == "every_attribute"]
    assert repr(node.attrs) == repr(everything["ATTRIBUTES"])
    assert result["attributes"].tolist() == (-5 * x).tolist() and steps.item() == 2
    for constant, dtype in zip(result["constants"], everything["DTYPES"], strict=True):
        assert constant.meta is M([1, 3], dtype)
        assert constant.tolist() == [[0, 1, True if dtype == "bool" else 2]]
    assert result["sizes"] == (2, 15, 0.5, 2, None, "train")
    picked, counted, square = (each.tolist() for each in result[7])
    assert (picked, counted) == ([3, 2, 4], [0, 1, 2])
    assert square == [[1, -2, 0, 3], [2, 0, -1, 4]]
    low, high = result["halves"].first, result["halves"].second
    assert (low.tolist(), high.tolist()) == ([[1], [0], [2], [0]], [-2, 3, 0, 4])
    [grad] = ow.gradients(low.sum() + high.sum(), x)  # both as they are declared
    assert grad.tolist() == [[1, 3], [0, 3], [1, 3], [0, 3]]
    with pytest.raises(ow.ShapeError, match="the program needs"):
        call_everything(program, x[:3])


N = {"sum": [[1, {"name": "n"}]]}
ODD = [
    *(None, True, 0, 1, -1, 99, 2**63, 1.5, "", "x", [], [[]], {}, N),
    *({"name": "m"}, {"value": 1}, {"dtype": "O"}, {"float": "nan"}, {"sum": []}),
    *({"apply": ["**", N, 10**9]}, {"apply": ["**", -1, 0.5]}, {"apply": ["/", N, 0]}),
]


def places(item):
    for key in range(len(item)) if type(item) is list else item:
        yield item, key
        if type(item[key]) in (list, dict):
            yield from places(item[key])


def test_a_changed_description_gives_a_result_or_a_clear_error(everything, path):
    rng, x = random.Random(0), ow.full([4, 2], 2.0)

    def change(description):
        part = rng.choice(list(description))
        holder, key = rng.choice(
            [(description, part), *places(description[part] if part != "name" else [])]
        )
        holder[key] = copy.deepcopy(rng.choice(ODD))

    ran = 0
    for _ in range(250):
        path.write_bytes((FILES / "everything1.owp").read_bytes())
        edit(path, change)
        with contextlib.suppress(ow.OpError):
            program = ow.load(path)
            assert repr(program)
            ran += bool(call_everything(program, x))
    assert 0 < ran < 125


@pytest.mark.parametrize("dtype", ["bool", "uint8", "bfloat16", "float64", "complex64"])
def test_constants_keep_their_bits(dtype, tmp_path):
    w = ow.tensor([[0.0, -0.0, 1.5], [2, 3, 4]]).cast(dtype).T
    empty = ow.tensor(np.zeros((0, 2)))
    ow.capture(lambda: (w, empty)).save(tmp_path / "p")
    got, nothing = ow.load(tmp_path / "p")()
    assert got.meta is w.meta and got.numpy().tobytes() == w.numpy().tobytes()
    assert nothing.meta is empty.meta


def test_attributes_and_trees(tmp_path):
    Pair = collections.namedtuple("Pair", "a b")
    numbers = [float("nan"), -float("inf"), -0.0, 2**62, 1 - 2j, True]

    def f(pair):
        return Pair([ow.full((), n, None) for n in numbers], {1: pair.a, "b": pair.b})

    ow.capture(f, Pair(M([]), "text")).save(tmp_path / "p")
    result = ow.load(tmp_path / "p")(Pair(1.0, "text"))
    assert repr([each.item() for each in result.a]) == repr(numbers)
    assert result.b["b"] == "text"


def test_every_cut_and_flipped_byte_is_refused(path):
    whole = path.read_bytes()
    for at in [
        *range(HEADER.size),
        *range(HEADER.size, len(whole), 37),
        len(whole) - 1,
    ]:
        path.write_bytes(whole[:at])
        with pytest.raises(ow.ProgramError, match="cut short"):
            ow.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :])
        with pytest.raises(
            ow.ProgramError, match="corrupt|cut short|version|not a saved"
        ):
            ow.load(path)


def test_a_newer_version_is_refused(path):
    whole = path.read_bytes()
    path.write_bytes(whole[:8] + struct.pack("<I", VERSION + 1) + whole[12:])
    with pytest.raises(ow.ProgramError, match=f"version {VERSION + 1}.*upgrade"):
        ow.load(path)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda d: d["ops"][0].__setitem__(0, "nothing"), "has no op 'nothing'"),
        (lambda d: d["ops"][0].__setitem__(0, "this.add"), "import this first"),
        (lambda d: d["ops"][0].__setitem__(0, "json.add"), "json has no ops"),
        (lambda d: d["ops"][0].__setitem__(1, "()"), "signature of assign has changed"),
        (lambda d: d["nodes"].reverse(), "undefined value"),
        (lambda d: d["metas"][0].__setitem__(1, "int8"), "a result must be|is int8"),
        (lambda d: d["metas"][2].__setitem__(0, [10**12]), "malformed"),
        (lambda d: d["updates"][0].__setitem__(1, 0), "input is updated with"),
        (lambda d: d["static_outputs"][0].__setitem__(1, {"name": "m"}), "the size m"),
        (lambda d: d["attrs"].append({"apply": ["**", N, 10**9]}), "multiplied out"),
        (lambda d: d.pop("values"), "malformed"),
        (lambda d: d["outputs"].pop(), "do not fit their structure"),
    ],
)
def test_a_wrong_description_is_refused(path, change, message):
    edit(path, change)
    with pytest.raises(ow.ProgramError, match=message):
        ow.load(path)
    assert "this" not in sys.modules


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full_disk(_):
        raise OSError("no space")

    before = path.read_bytes()
    with pytest.raises(ow.ProgramError, match="cannot hold"):
        ow.capture(lambda x: (x, object()), M([])).save(path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        ow.capture(ow.tanh, M([])).save(path)
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


def test_large_constants_give_the_same_file_on_disk_and_through_a_pipe(tmp_path):
    weights = np.random.default_rng(0).random((700, 400), "float32")
    turned = ow.asarray(weights).T
    program = ow.capture(lambda x: x @ turned, ow.TensorMeta((1, 400)))
    program.save(tmp_path / "file")
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor(1) as reader:
        piped = reader.submit((tmp_path / "pipe").read_bytes)
        program.save(tmp_path / "pipe")
    assert piped.result() == (tmp_path / "file").read_bytes()
    found = ow.load(tmp_path / "file")(np.eye(1, 400, dtype="float32"))
    assert np.array_equal(found.numpy()[0], weights[:, 0])
