"""Paddle's models, as `paddle_models/save.py` saved them, and edits of those."""

import json
import random
import shutil
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from importers.paddle_models import recorded
from libraries import PADDLE, needs_paddle_specs

import opwright as ow

FOLDER = Path(recorded.__file__).parent
MODELS = sorted([*FOLDER.glob("*.json"), *FOLDER.glob("*.pdmodel")])
SOUND = [each for each in MODELS if "unsupported" not in each.name]
CONVNETS = [FOLDER / "convnet.json", FOLDER / "old_convnet.pdmodel"]
PADDLES_TABLE = PADDLE / "op_compat.yaml"


def each_of(models):
    return pytest.mark.parametrize("model", models, ids=lambda path: path.name)


def copied(model, folder):
    for file in FOLDER.glob(f"{model.stem}.*"):
        shutil.copy(file, folder)
    return folder / model.name


def edited(name, folder, edit):
    """A copy of a `.json` model. `edit` gets the first op of each type, and `all`."""
    path = copied(FOLDER / f"{name}.json", folder)
    document = json.loads(path.read_text())
    ops = document["program"]["regions"][0]["blocks"][0]["ops"]
    edit({op["#"].rpartition(".")[2]: op for op in reversed(ops)} | {"all": ops})
    path.write_text(json.dumps(document))
    return path


def set_attribute(op, name, value):
    op["A"] = [each for each in op["A"] if each["N"] != name]
    op["A"].append({"N": name, "AT": {"#": "0.a_any", "D": value}})


def refusal(path, **options):
    with pytest.raises(ow.ProgramError) as caught:
        ow.from_paddle(path, **options)
    return str(caught.value)


@each_of(SOUND)
def test_results_are_paddles(model):
    recorded.assert_matches(ow.load(model), model)


@each_of(CONVNETS)
def test_the_program_differentiates_batches_compiles_and_saves(model, tmp_path):
    program = ow.load(model)
    [x], [y], gradient = recorded.runs(model)[1]
    recorded.assert_close(recorded.gradient(program)(x), gradient)
    recorded.assert_close(ow.vmap(program)(x[:, None]), [y[:, None]])
    recorded.assert_close(ow.jit(program)(x), [y])
    program.save(tmp_path / "model.owp")
    recorded.assert_close(ow.load(tmp_path / "model.owp")(x), [y])


@each_of([FOLDER / "sizes.json", FOLDER / "old_sizes.pdmodel"])
def test_open_sizes_are_names(model):
    metas = {
        "x0": ow.TensorMeta(("n", "t"), "int64"),
        "x1": ow.TensorMeta(("n", "t", 8)),
    }
    assert ow.load(model).inputs[1].meta == ow.TensorMeta(("x1_0", "x1_1", 8))
    assert ow.from_paddle(model, metas).outputs[2].meta == ow.TensorMeta(("n", "t"))


@each_of(CONVNETS)
def test_a_parameter_can_become_an_argument(model):
    program = ow.from_paddle(model, {"linear_0.w_0": ow.TensorMeta((16, 3))})
    [x], _, _ = recorded.runs(model)[1]
    first, second = program(x, np.zeros((16, 3), "float32")).tolist()
    assert first == second  # only the bias is left
    with pytest.raises(ow.ArgumentError, match="no input or parameter 'w'"):
        ow.from_paddle(model, {"w": ow.TensorMeta((16, 3))})
    with pytest.raises(ow.DTypeError, match="must be float32"):
        ow.from_paddle(model, {"x0": ow.TensorMeta((1, 4, 6, 6), "int32")})


def test_detach_stops_the_gradient():
    program = ow.load(FOLDER / "old_edges.pdmodel")  # its last result is x.detach() * x
    x = np.arange(6, dtype="float32")[None]
    assert ow.grad(lambda x: program(x)[-1].sum())(x).tolist() == x.tolist()


def test_parameters_can_lie_elsewhere(tmp_path):
    path = Path(shutil.copy(CONVNETS[0], tmp_path))
    with pytest.raises(FileNotFoundError, match="convnet.pdiparams"):
        ow.load(path)
    program = ow.from_paddle(path, parameters=FOLDER / "convnet.pdiparams")
    recorded.assert_matches(program, CONVNETS[0])
    message = refusal(path, parameters=FOLDER / "sizes.pdiparams")
    assert "it holds float32[4, 8], where the model has float32[4]" in message


def test_a_json_model_loads_neither_paddle_nor_yaml():
    code = (
        "import sys, opwright; opwright.load(sys.argv[1]); "
        "assert not {'paddle', 'yaml', 'onnx', 'opwright.codegen'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, CONVNETS[0]], check=True)


# --- The table of old names ---


@needs_paddle_specs
@each_of([each for each in SOUND if each.suffix == ".pdmodel"])
def test_paddles_own_table_serves_too(model):
    recorded.assert_matches(ow.from_paddle(model, table=PADDLES_TABLE), model)


def test_a_table_replaces_ours(tmp_path):
    table = tmp_path / "table.yaml"
    table.write_text("- op: add (elementwise_add)\n- op: sum (reduce_sum)")
    message = refusal(FOLDER / "old_by_hand.pdmodel", table=table)
    assert "elementwise_add" not in message
    assert "reduce_sum: dim=[1, -1] is not supported" in message
    assert "the op elementwise_mul is not supported" in message
    assert "the op sum is not supported" in message  # the name now means another op
    with pytest.raises(ow.ArgumentError, match="takes no table"):
        ow.from_paddle(CONVNETS[0], table=table)


@pytest.mark.parametrize(
    "text", ["", "op: add", "- op: a b", "- {op: a, attrs: [b]}", "["]
)
def test_a_bad_table_is_named(tmp_path, text):
    (tmp_path / "table.yaml").write_text(text)
    message = refusal(CONVNETS[1], table=tmp_path / "table.yaml")
    assert "table.yaml is no table of ops" in message


# --- Refusals ---


@each_of([each for each in MODELS if each not in SOUND])
def test_every_refusal_is_listed(model):
    message = refusal(model)
    assert "the op renorm is not supported" in message
    assert "the op rrelu is not supported" in message
    assert "exclusive=False is not supported with uneven padding" in message
    if model.suffix == ".json":
        assert "the op nanmedian is not supported" in message  # within a branch
        assert "if: a condition that depends on data" in message
    else:
        assert "the op conditional_block is not supported" in message


def test_an_attribute_is_dropped_only_if_it_means_nothing(tmp_path):
    def idle(ops):
        set_attribute(ops["conv2d"], "use_cudnn", True)
        set_attribute(ops["conv2d"], "fuse_relu", False)

    def meaningful(ops):
        set_attribute(ops["conv2d"], "fuse_relu", True)
        set_attribute(ops["relu6"], "ceiling", 0)
        set_attribute(ops["pool2d"], "pooling_type", "median")
        set_attribute(ops["batch_norm_"], "is_test", False)
        set_attribute(ops["batch_norm_"], "use_global_stats", False)

    recorded.assert_matches(ow.load(edited("convnet", tmp_path, idle)), CONVNETS[0])
    lines = refusal(edited("convnet", tmp_path, meaningful)).splitlines()[1:]
    wanted = ["fuse_relu=True", "use_global_stats", "ceiling=0", "'median'"]
    assert all(part in line for part, line in zip(wanted, lines, strict=True))


def test_a_result_must_have_its_declared_type(tmp_path):
    def edit(ops):
        ops["pool2d"]["O"][0]["TT"]["D"][1] = [-1, 4, 3, 3]

    message = refusal(edited("convnet", tmp_path, edit))
    assert "pool2d that is float32[-1, 4, 3, 3] in the model, but" in message


def test_a_write_in_place_reaches_later_reads_or_is_refused(tmp_path):
    def read_the_operand(ops):
        ops["set_value_with_tensor_"]["I"][0] = ops["set_value_"]["I"][0]

    def write_the_input(ops):
        ops["set_value_"]["I"][0] = {"%": ops["data"]["O"][0]["%"]}

    program = ow.load(edited("written", tmp_path, read_the_operand))
    recorded.assert_matches(program, FOLDER / "written.json")
    assert "writes to an input" in refusal(edited("written", tmp_path, write_the_input))


def test_a_view_of_a_written_tensor_is_refused(tmp_path):
    def edit(ops):
        base, shape = ops["set_value_"]["I"][0], ops["full_int_array"]
        view = {"%": 1000}
        flatten = {"#": "1.flatten", "A": [], "I": [base], "O": [view]}
        ops["all"].insert(ops["all"].index(shape), flatten)
        ops["add"]["I"][0] = view

    message = refusal(edited("written", tmp_path, edit))
    assert "add: it reads a view of a tensor that set_value" in message


# --- Damaged files ---

FILES = [*CONVNETS, FOLDER / "convnet.pdiparams"]


@each_of(FILES)
def test_a_cut_file_is_refused(model, tmp_path):
    path = copied(CONVNETS["old" in model.name], tmp_path)
    data = model.read_bytes()
    for size in [0, 1, *range(2, len(data), len(data) // 40), len(data) - 1]:
        (tmp_path / model.name).write_bytes(data[:size])
        assert model.name in refusal(path)


@pytest.mark.parametrize(
    ("name", "data", "problem"),
    [
        ("convnet.json", b"{}", "no Paddle model"),
        ("convnet.json", b"[" * 100_000, "nests too deeply"),
        ("convnet.json", b'{"base_code": {"magic": "pir", "version": 9}}', "version 9"),
        ("convnet.pdmodel", bytes(100), "no Paddle file"),
        ("convnet.pdmodel", b"\x0a\xff\xff\xff\xff\x7f", "cut short"),
        ("convnet.pdiparams", bytes(16) + b"\xff" * 4, "corrupt"),
        ("convnet.pdiparams", FILES[2].read_bytes() + b"\0", "1 bytes after"),
    ],
    ids=range(7),
)
def test_a_foreign_file_is_refused(tmp_path, name, data, problem):
    path = copied(CONVNETS[0], tmp_path)
    (tmp_path / name).write_bytes(data)
    assert problem in refusal(path if "params" in name else tmp_path / name)


def damaged(data, rng):
    """JSON has a value replaced, since few random bytes would get past its parser."""
    if data.startswith(b"{"):
        document = json.loads(data)
        places, stack = [], [document]
        while stack:
            node = stack.pop()
            for key in node if isinstance(node, dict) else range(len(node)):
                places.append((node, key))
                stack += [node[key]] if isinstance(node[key], dict | list) else []
        node, key = rng.choice(places)
        node[key] = rng.choice(
            [0, -1, 3, 2**31, 2**62, 1e308, "", "1.add", None, [], {}]
        )
        return json.dumps(document).encode()
    at = rng.randrange(len(data))
    return data[:at] + rng.randbytes(rng.choice([1, 1, 4])) + data[at + 1 :]


@each_of([*FILES, FOLDER / "sizes.json", FOLDER / "old_sizes.pdmodel"])
def test_damage_gives_a_program_or_a_refusal_in_little_memory(model, tmp_path):
    path = copied(CONVNETS[0] if model.suffix == ".pdiparams" else model, tmp_path)
    ow.load(path)
    rng, data = random.Random(0), model.read_bytes()
    tracemalloc.start()
    try:
        for _ in range(25):
            (tmp_path / model.name).write_bytes(damaged(data, rng))
            with suppress(ow.ProgramError):
                ow.load(path).verify()
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()
