"""Each case marks the place of its mistake with a `§`."""

import json
import textwrap

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from libraries import ROOT, build, opwright

import opwright as ow

F = "- op: f\n  args: (Tensor x, int axis = 0)\n  output: Tensor(out)\n"
GRAD = F + "  formula: x\n  backward: f_grad\n- backward_op: f_grad\n"


def with_args(args):
    return f"- op: f\n  args: {args}\n  output: Tensor\n"


CASES = {
    "misspelt key": ("E107", "kernel", F + "  §kernal:\n    func: f\n"),
    "misspelt nested key": ("E107", "func", F + "  kernel:\n    §fnuc: f\n"),
    "method of a slice": ("E403", "clip", F + "  formula: §x[::2].clamp(0, 1)\n"),
    "method of a result": ("E403", "clip", F + "  formula: §(exp(x) + 1).clamp(0)\n"),
    "several values as one": ("E407", "`_`", F + "  formula:\n    out: §topk(x)\n"),
    "reading what is unused": (
        "E403",
        "x",
        F + "  formula:\n    a, _: topk(x)\n    out: a + §_\n",
    ),
    "data of a meta": (
        "E308",
        "remove",
        F + "  formula: x * x\n  no_need_buffer: §x\n",
    ),
    "steps in a kernel": ("E108", "func", F + "  kernel:\n    expr:\n      §out: x\n"),
    "output misspelt in a reference": (
        "E407",
        "out",
        F + "  formula: x\n  reference:\n    §otu: x\n",
    ),
    "unknown type": ("E202", "Tensor", with_args("(§Tensr x)")),
    "op twice": ("E301", "rename", F + F.replace("op: f", "op: §f")),
    "key twice": ("E106", "remove", F + "  §args: (Tensor y)\n"),
    "forward differs in type": (
        "E305",
        "forward: f",
        GRAD
        + "  forward: f (Tensor x, float §axis) -> Tensor(out)\n  formula: out_grad\n",
    ),
    "forward differs in count": (
        "E305",
        "forward: f",
        GRAD + "  forward: §f (Tensor x) -> Tensor(out)\n  formula: out_grad\n",
    ),
    "forward differs in default": (
        "E305",
        "forward: f",
        GRAD
        + "  forward: f (Tensor x, int §axis = 1) -> Tensor(out)\n  formula: out_grad\n",
    ),
    "no forward": ("E304", "f", GRAD + "  forward: §g\n  formula: out_grad\n"),
    "wrong default": ("E203", "-1", with_args('(Tensor x, int axis = §"abc")')),
    "fraction for int": ("E203", "-1", with_args("(Tensor x, int n = §1.5)")),
    "wrong dtype default": ("E203", "float32", with_args("(DataType d = §FLOT32)")),
    "no backward": ("E303", "backward_op", F + "  backward: §f_grad\n"),
    "unknown in kernel.param": (
        "E302",
        "axis",
        F + "  kernel:\n    param: [x, §axes]\n",
    ),
    "unknown in infer_meta.param": (
        "E302",
        "x",
        F + "  infer_meta:\n    func: UnchangedInferMeta\n    param: [§y]\n",
    ),
    "unknown backward input": (
        "E306",
        "out_grad",
        GRAD + "  forward: f\n  args: (Tensor §out_grd)\n  output: Tensor(x_grad)\n",
    ),
    "unknown backward output": (
        "E307",
        "x_grad",
        GRAD + "  forward: f\n  args: (Tensor out_grad)\n  output: Tensor(§y_grad)\n",
    ),
    "gradient of no input": (
        "E307",
        "x_grad",
        GRAD + "  forward: f\n  formula:\n    §z_grad: out_grad\n",
    ),
    "let that reads as a builtin": (
        "E204",
        "another name",
        F
        + "  dtypes: [float32]\n  infer_meta: {func: UnchangedInferMeta, param: [x]}\n  kernel:\n    let: {summed: xp.exp}\n    expr: §summed(x)\n",
    ),
    "unknown in inplace": ("E302", "out", F + "  inplace: (x -> §ot)\n"),
    "unknown in optional": ("E302", "x", F + "  optional: out, §y\n"),
    "argument that reads as a builtin": (
        "E403",
        "float_",
        with_args("(Tensor float)") + "  formula: 2 * §float\n",
    ),
    "Python's sum of a list": (
        "E404",
        "join",
        with_args("(Tensor[] xs)") + "  formula: sum(§xs)\n",
    ),
    "Python's sum of a loop": (
        "E404",
        "join",
        F + "  formula: sum(§[x * n for n in range(3)])\n",
    ),
    "a later step hides a module": (
        "E403",
        "rename",
        F + "  formula:\n    t: x * §math.pi\n    math: t * 2\n    out: math\n",
    ),
    "argument twice": ("E204", "rename", with_args("(Tensor x, Tensor §x)")),
    "missing comma": ("E201", "commas", with_args("(Tensor x §Tensor y)")),
    "missing comma after default": (
        "E201",
        "commas",
        with_args("(int a = 1 §int b = 2)"),
    ),
    "missing bracket": ("E201", "write", with_args("(Tensor §x")),
    "tensor after attribute": ("E206", "first", with_args("(int n, Tensor §x)")),
    "required after default": ("E206", "give", with_args("(int a = 1,\n    int §b)")),
    "unknown op": ("E403", "tanh", F + "  formula: 1 + §tnah(x)\n"),
    "unknown name": ("E403", "axis", F + '  formula: "sum(x,\n    §axs)"\n'),
    "size of a hidden input": (
        "E403",
        "another name",
        F + '  infer_meta: {shape: "x[n] -> out[n]"}\n'
        "  formula: add_n([x * §n for x in [x, x]])\n",
    ),
    "unknown method": ("E403", "shape", F + "  formula: §x.shap\n"),
    "unknown name in kernel": ("E403", "xp", F + "  kernel:\n    expr: §np.exp(x)\n"),
    "too many arguments": ("E404", "tanh(Tensor x)", F + "  formula: tanh(x, §x)\n"),
    "too few arguments": ("E404", "Tensor y", F + "  formula: §add(x)\n"),
    "unknown keyword": ("E404", "keepdim", F + "  formula: sum(x, §keepdims=True)\n"),
    "wrong literal": ("E404", "int axis", F + "  formula: softmax(x, §'a')\n"),
    "circle": ("E405", "kernel", F + "  formula: §f(x)\n"),
    "tab": ("E103", "spaces", F + "§\tformula: x\n"),
    "no-break space": ("E102", "plain spaces", F + "  formula:§\xa0x\n  doc: a\n"),
    "unquoted colon": ("E104", "quotes", F + "  formula: x[0§: 1]\n"),
    "unclosed quote": ("E102", "quote", F + '  formula: §"x\n'),
    "syntax": ("E401", "Python", F + "  formula: x +§* 2\n"),
    "private name": ("E402", "operators", F + "  formula: §x.__class__\n"),
    "no output": ("E109", "output", "- §op: f\n  args: (Tensor x)\n"),
    "not a list": ("E108", "- op", "§op: f\n"),
    "bad name": ("E205", "letters", F.replace("op: f", "op: §'f\"g'")),
    "unknown dtype": ("E202", "float32", F + "  dtypes: [§float3]\n"),
    "unused step": ("E407", "out", F + "  formula:\n    §ot: x\n"),
    "unbound size": (
        "E403",
        "n",
        F + "  infer_meta:\n    shape: x[n] -> out[§m]\n  kernel:\n    expr: x\n",
    ),
    "check on values": ("E403", ".shape", F + "  formula: x\n  check: §x > 0\n"),
    "no shape rule": ("E109", "shape", F + "  kernel:\n    §expr: x.sum(axis)\n"),
}


def lint(tmp_path, capsys, text):
    path = tmp_path / "ops.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode(errors="replace"))
    status = opwright("lint", path, "--format", "json")
    return status, json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("name", CASES)
def test_a_mistake_has_a_place_a_code_and_a_way_out(name, tmp_path, capsys):
    code, hint, text = CASES[name]
    before = text[: text.index("§")].split("\n")
    status, [found] = lint(tmp_path, capsys, text.replace("§", ""))
    assert status == 1
    place = len(before), len(before[-1]) + 1
    # A quoted value is pointed to at its first character.
    assert (found["line"], found["column"] - (name == "bad name")) == place
    assert found["code"] == code and hint in found["hint"]


@pytest.mark.parametrize(
    ("key", "hint"),
    [
        ("infer_meta: {func: UnchangedInferMta}", "UnchangedInferMeta"),
        ("infer_meta: {param: [x]}", "remove"),
        ("mapper: {onxx: x}", "onnx"),
    ],
)
def test_a_key_with_no_effect_is_reported(key, hint, tmp_path, capsys):
    status, [found] = lint(tmp_path, capsys, f"{F}  formula: x\n  {key}\n")
    assert (status, found["code"]) == (0, "W503") and hint in found["hint"]


def test_one_run_reports_every_mistake(tmp_path, capsys):
    names = [name for name in CASES if name not in ("not a list", "no forward")]
    texts = []
    for number, name in enumerate(names):
        text = CASES[name][2].replace("§", "")
        for old in "op: f", "forward: f", "backward: f", "formula: f":
            text = text.replace(old, f"{old}{number}")
        texts.append(text)
    _, found = lint(tmp_path, capsys, "".join(texts))
    assert [each["code"] for each in found] == [CASES[name][0] for name in names]


def test_several_mistakes_in_one_entry(tmp_path, capsys):
    text = """
    - op: f
      args: (Tensr x, int n = "a" float m = 1)
      output: Tensor
      formula: tnah(x) + k
      inplace: (y -> out)
      dco: text
    """
    _, found = lint(tmp_path, capsys, textwrap.dedent(text))
    codes = ["E202", "E203", "E201", "E403", "E403", "E302", "E107"]
    assert [each["code"] for each in found] == codes


def test_the_text_shows_the_line_and_a_caret(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ops.yaml").write_text(F + "  formula: 2 * tnah(x)\n")
    assert opwright("lint", "ops.yaml") == 1
    assert capsys.readouterr().out.splitlines() == [
        "ops.yaml:4:16: error E403: unknown op tnah",
        " 4 |   formula: 2 * tnah(x)",
        "   |                ^",
        "   = did you mean tanh?",
        "",
        "1 error",
    ]


LAUGHS = "- x-0: &a0 [x, x]\n" + "".join(
    f"- x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)
)


@pytest.mark.parametrize(
    "text",
    [
        "#" * (17 << 20),
        "[" * 100_000,
        LAUGHS,
        F + "  formula: " + "x + " * 5000 + "x",
        F + "  formula: " + "-" * 5000 + "x",
        F + "  formula: " + "tanh(" * 100 + "x" + ")" * 100,
        F + "  formula: x * " + "9" * 400,
        with_args("(int n = 1 << 99999999999)"),
        with_args("(" + "int n, " * 5000 + ")"),
    ],
    ids=range(9),
)
def test_past_a_limit_a_spec_is_refused(text, tmp_path, capsys):
    status, found = lint(tmp_path, capsys, text)
    assert status == 1 and [each["code"] for each in found] == ["E105"]


@pytest.mark.parametrize(
    ("data", "code"),
    [(F.encode() + b"  doc: caf\xe9\n", "E101"), (b"- op: f\x01", "E102")],
)
def test_bytes_that_are_not_text(data, code, tmp_path, capsys):
    assert [each["code"] for each in lint(tmp_path, capsys, data)[1]] == [code]


def test_a_missing_file_and_wrong_usage(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert opwright("lint", "nowhere.yaml") == 1
    assert opwright("generate", "ops.yaml") == 2
    assert opwright("generate", "ops.yaml", "--out", "my-ops") == 2
    assert "cannot name a package" in capsys.readouterr().err


SAMPLE = (ROOT / "tests/codegen/specs/features.yaml").read_text()
PIECES = [*"()[]{},:-*&!|>'\"#\n\t =.x0", "->", "...", ": ", "\n- ", "Tensor", "None"]


@settings(
    derandomize=True,
    deadline=None,
    max_examples=120,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.randoms(use_true_random=True))
def test_no_edit_gives_a_traceback_or_broken_code(tmp_path_factory, random):
    text = SAMPLE
    for _ in range(random.randint(1, 12)):
        at = random.randrange(len(text))
        text = (
            text[:at] + random.choice(["", *PIECES]) + text[at + random.randint(0, 4) :]
        )
    folder = tmp_path_factory.mktemp("edited")
    (folder / "ops.yaml").write_text(text)
    status = opwright(
        "generate", folder / "ops.yaml", "--out", folder / "a", "--keep-going"
    )
    assert status in (0, 1)
    for path in folder.rglob("*.py"):
        compile(path.read_text(), path.name, "exec")


@pytest.mark.parametrize("use", ["formula: rules.twin(x)", "infer_meta: {func: twin}"])
def test_a_function_that_two_modules_define_is_refused(use, tmp_path, capsys):
    (tmp_path / "acme/rules").mkdir(parents=True)
    for name in "ab":
        (tmp_path / f"acme/rules/{name}.py").write_text("def twin(x): ...")
    (tmp_path / "ops.yaml").write_text(f"{F}  {use}\n")
    assert opwright("lint", tmp_path / "ops.yaml", "--out", tmp_path / "acme") == 1
    assert "twin is defined in acme.rules.a and acme.rules.b" in capsys.readouterr().out


def calling(pairs):
    """A spec in which the first op of each pair calls the second."""
    return "".join(
        f"- {{op: {op}, args: (Tensor x), output: Tensor, formula: {callee}(x)}}\n"
        for op, callee in pairs
    )


def chain(length):
    return calling((f"f{at + 1}", f"f{at}" if at else "tanh") for at in range(length))


def test_the_longest_chain_of_formulas_runs_under_transforms(tmp_path):
    slope = ow.jit(ow.vmap(ow.grad(build(tmp_path, chain(50)).f50)))
    assert slope(ow.tensor([0.0, 0.0])).tolist() == [1, 1]


def test_a_longer_chain_is_refused_once(tmp_path, capsys):
    _, [found] = lint(tmp_path, capsys, chain(1500))
    assert (found["code"], found["entry"]) == ("E105", "f51")


def test_each_circle_is_reported_and_not_those_who_call_it(tmp_path, capsys):
    text = calling(["ab", "bc", "cd", "db", "ee", "fe"])
    _, found = lint(tmp_path, capsys, text)
    circles = {each["entry"]: each["message"].partition(": ")[2] for each in found}
    assert circles == dict.fromkeys("bcd", "b -> c -> d -> b") | {"e": "e -> e"}


def test_among_a_thousand_mistakes_the_first_have_a_suggestion(tmp_path, capsys):
    text = calling((f"func_{at}", f"fnuc_{at}") for at in range(1000))
    _, found = lint(tmp_path, capsys, text)
    assert len(found) == 1000 and found[-1]["hint"].startswith("define it")
    assert found[73]["hint"] == "did you mean func_73?"


def test_a_markdown_fence_is_named(tmp_path, capsys):
    _, found = lint(tmp_path, capsys, f"```yaml\n{F}```\n")
    assert {each["message"] for each in found} == {"this is a Markdown fence"}


def test_patterns_that_match_no_spec_are_refused(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = '[tool.opwright]\nout = "acme"\nspecs = ["spces/*.yaml"]'
    (tmp_path / "pyproject.toml").write_text(settings)
    assert opwright("generate") == 2
    assert "no file matches spces/*.yaml" in capsys.readouterr().err
