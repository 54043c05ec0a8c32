"""`--only`, `--watch`, `show`, `status`, `dump`, `lint` and the settings."""

import json
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import jsonschema
import pytest
import yaml
from libraries import PADDLE, ROOT, load, needs_paddle_specs

import opwright as ow
from opwright.codegen.diagnostics import CODES
from opwright.codegen.parse.keys import ENTRY
from opwright.codegen.project import Project
from opwright.codegen.tools.schema import schema

SPEC = """\
- {op: top, args: (Tensor x), output: Tensor, formula: cube(x) + rules.helped(x)}
- op: cube
  args: (Tensor x)
  output: Tensor
  kernel: {expr: x * x * x}
  backward: cube_grad
- {backward_op: cube_grad, forward: cube, formula: 3 * twice(x) / 2 * x * out_grad}
- {op: twice, args: (Tensor x), output: Tensor, formula: x + x}
- {op: helper, args: (Tensor x), output: Tensor, formula: -x}
- {op: unused, args: "(Tensor x, float far = inf)", output: Tensor, formula: x * far}
- {op: later, args: (Tensor x), output: Tensor, infer_meta: {func: UnchangedInferMeta}}
"""


@pytest.fixture
def name(cli, write, request):
    """A project's library. Each test has its own, as modules stay loaded."""
    name = re.sub(r"\W", "_", request.node.name)[:60]
    write("ops.yaml", SPEC)
    write("pyproject.toml", f'[tool.opwright]\nspecs = ["ops.yaml"]\nout = "{name}"\n')
    write(f"{name}/rules.py", f"import {name}\ndef helped(x): return {name}.helper(x)")
    return name


def test_only_keeps_what_an_op_needs(cli, name, tmp_path):
    assert cli("generate", "--only", "top").status == 0
    library = load(tmp_path / name)
    assert set(library.generated.ops.__all__) == {"top", "cube", "twice", "helper"}
    assert ow.grad(ow.grad(library.top))(ow.tensor(2.0)).item() == 12
    wrong = cli("generate", "--only", "top,cub")
    assert wrong.status == 2 and "did you mean cube?" in wrong.err


def test_diff_sees_the_projects_rules_and_what_only_leaves_out(cli, name, write):
    write("pyproject.toml", Path("pyproject.toml").read_text() + 'only = ["top"]')
    done = cli("diff", "ops.yaml", ".")
    assert done.status == 1 and "unused: removed [breaks callers]" in done.out


def test_the_standard_library_can_be_cut_down(shell, tmp_path):
    ignored = shutil.ignore_patterns("generated", "__pycache__")
    shutil.copytree(ROOT / "src/opwright", tmp_path / "src/opwright", ignore=ignored)
    for path in [*ROOT.glob("*.yaml"), ROOT / "pyproject.toml"]:
        (tmp_path / path.relative_to(ROOT)).parent.mkdir(exist_ok=True)
        shutil.copy(path, tmp_path / path.relative_to(ROOT))
    code = """import opwright as ow
x = ow.tensor([[0.0, 0.0]], requires_grad=True)
ow.softmax(x)[0, 0].backward()
print(x.grad.tolist(), hasattr(ow, 'log_softmax'))"""
    script = f'opwright generate --only softmax; python -c "{code}"'
    assert "[[0.25, -0.25]] False" in shell(script, tmp_path, tmp_path / "src")


def test_watch_follows_edits_and_survives_mistakes(name, write):
    command = [sys.executable, "-m", "opwright", "generate", "--watch"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as watcher:
        deadline = threading.Timer(60, watcher.kill)
        deadline.start()

        def says(text):
            return any(text in line for line in watcher.stdout)

        try:
            assert says("7 ops")
            write("ops.yaml", "- {op: f, args: (Tensor x), output: Tensor, formula: y}")
            assert says("unknown name y")
            settings = Path("pyproject.toml").read_text()
            write("pyproject.toml", settings + "wrong = 1")
            assert says("unknown setting wrong")
            write("pyproject.toml", settings)
            write(
                "ops.yaml", "- {op: f, args: (Tensor x), output: Tensor, formula: -x}"
            )
            assert says("1 op;")
            watcher.send_signal(signal.SIGINT)
            assert watcher.wait() == 0
        finally:
            deadline.cancel()
            watcher.kill()
    assert "def f(" in Path(name, "generated/ops.py").read_text()


def test_show(cli, name):
    assert "unknown until `opwright generate`" in cli("show", "cube").out
    del sys.modules[name]  # each command would have a process of its own
    cli("generate")
    out = cli("show", "cube").out
    assert out.startswith(f"{name}.cube(Tensor x) -> Tensor(out)\n")
    assert re.search(r"Spec +ops.yaml:2:7\n", out) and "cube: x * x * x" in out
    assert re.search(r"Gradient +cube_grad, at ops.yaml:7:\d+\n +3 \* twice", out)
    tree = re.search(r"Decomposition +(.*)\nBackends", cli("show", "top").out, re.S)[1]
    assert tree.replace(f"{name}.", "").split() == ["cube", "helper", "neg", "add"]
    assert cli("show", "tanh_").out.startswith("opwright.tanh(")
    wrong = cli("show", "twise")
    assert wrong.status == 2 and "did you mean twice?" in wrong.err
    assert cli("show", "absent.op").status == 2


def test_a_package_without_a_project_can_be_asked_about(cli, shell, write, tmp_path):
    write("loose.yaml", "- {op: f, args: (Tensor x), output: Tensor, formula: -x}")
    cli("generate", "loose.yaml", "--out", "loose")
    out = shell("opwright show loose.f; opwright status --package loose", tmp_path)
    assert "loose.yaml:1:8" in out and "cpu: 1 derived" in out
    write("loose/generated/ops.py", "(")
    assert "generate it first" in shell("opwright status loose.f", tmp_path, status=2)


def test_status_follows_formulas_and_gradients(cli, name):
    cli("generate")
    ow.register_backend(ow.Backend("bare", None, list, None, None), override=True)

    def survey(*arguments):
        done = cli("status", *arguments, "--backend", "bare,cpu", "--format", "json")
        return json.loads(done.out)

    try:
        assert survey("later")["cpu"]["needed"] == {f"{name}.later": [f"{name}.later"]}
        assert list(survey("later")["cpu"]["ops"][f"{name}.later"]) == ["stub"]
        exact = survey("top", "--dtype", "int32")["bare"]
        assert set(exact["needed"]) == {f"{name}.cube", "neg", "add"}
        real = set(survey("top", "--dtype", "float32")["bare"]["needed"])
        assert {"multiply", "divide", "sum"} < real and not real & {"conj", "tanh"}
        assert "conj" in survey("top", "--dtype", "complex64")["bare"]["needed"]
        for kernel in exact["needed"]:
            ow.register_kernel(kernel, backend="bare", dtypes="int32")(lambda xp: 0)
        states = survey("top", "--dtype", "int32,int8")["bare"]["ops"][f"{name}.top"]
        assert states == {"derived": ["int32"], "missing": ["int8"]}
        text = cli("status", "top", "--backend", "bare").out
        assert "derived (int32), else missing" in text
    finally:
        del sys.modules[ow.Backend.__module__].BACKENDS["bare"]
    for wrong in ["nothing"], ["--dtype", "x"], ["--backend", "x"], ["--package", ".x"]:
        assert cli("status", *wrong).status == 2


def test_dump_is_strict_json(cli, name, write):
    model = json.loads(cli("dump").out, parse_constant=pytest.fail)
    ops = {op["name"]: op for op in model["ops"]}
    assert (model["version"], model["library"]) == (1, name)
    assert ops["unused"]["attrs"][0]["default"] == "inf"
    assert ops["cube_grad"]["signature"].startswith(
        "cube_grad(Tensor x, Tensor out_grad)"
    )
    assert (ops["cube"]["line"], ops["cube"]["gradients"]) == (2, ["x"])
    write("ops.yaml", "- op: broken")
    assert cli("dump")[:2] == (1, "")


def test_lint_annotates_for_github(cli, write):
    write("a,b.yaml", "- op: f\n  args: (Tensor x)\n  output: Tensor\n  formula: x % y")
    done = cli("lint", "a,b.yaml", "--format", "github")
    assert done.status == 1 and done.out.count("\n") == 1
    assert done.out.startswith(
        "::error file=a%2Cb.yaml,line=4,col=16,title=E403::unknown"
    )


@pytest.mark.parametrize(
    "line",
    [
        'targets = "x"',
        "only = [1]",
        'templates = "absent"',
        'kernels = "../x"',
        "x = [",
    ],
)
def test_wrong_settings_are_wrong_usage(cli, name, write, line):
    write("pyproject.toml", Path("pyproject.toml").read_text() + line)
    assert cli("generate").status == 2


def test_the_manual_lists_each_setting_and_code():
    page = (ROOT / "docs/commands.md").read_text()
    assert [name for name in Project._fields if f"| `{name}` |" not in page] == []
    table = (ROOT / "generated/schema/codes.md").read_text()
    assert "schema/codes.md" in page and all(code in table for code in CODES)


def test_the_committed_schema_and_keys_are_fresh():
    """If not, `make generate` mends them."""
    committed = json.loads((ROOT / "generated/schema/spec.schema.json").read_text())
    assert committed == schema() | {"$comment": committed["$comment"]}
    table = (ROOT / "generated/schema/keys.md").read_text()
    assert all(f"| `{name}` | {key.doc} |" in table for name, key in ENTRY.items())


def mistakes(text):
    jsonschema.Draft7Validator.check_schema(schema())
    document = yaml.load(text, yaml.CSafeLoader)  # as editors do, it applies merge keys
    return [
        e.message for e in jsonschema.Draft7Validator(schema()).iter_errors(document)
    ]


@pytest.mark.parametrize(
    "path",
    [
        *ROOT.glob("*.yaml"),
        pytest.param(PADDLE / "fused_ops.yaml", marks=needs_paddle_specs),
    ],
    ids=lambda path: path.name,
)
def test_the_schema_accepts_real_specs(path):
    assert mistakes(path.read_text()) == []


@pytest.mark.parametrize(
    "keys",
    [
        "formla: x",
        "kernel: {exp: x}",
        "kernel: {variants: {host: {tensor: a}}}",
        "dtypes: [flot]",
        "accumulate: maybe",
        "doc: [a]",
    ],
)
def test_the_schema_refuses_what_the_parser_does(cli, write, keys):
    text = f"- {{op: f, args: (Tensor x), output: Tensor, {keys}}}"
    write("ops.yaml", text)
    assert mistakes(text) and cli("lint", "ops.yaml").status == 1


@pytest.mark.parametrize(
    "settings", ['dtypes = ["float32"]', 'mappers = "a.b"\ntargets = ["schema"]']
)
def test_a_setting_that_would_have_no_effect_is_refused(cli, write, settings):
    write("ops.yaml", "")
    head = '[tool.opwright]\nspecs = ["ops.yaml"]\nout = "lib"\n'
    write("pyproject.toml", head + settings)
    done = cli("generate")
    assert done.status == 2 and settings.split("\n")[-1].split()[0] in done.err


def test_the_setting_mappers_takes_a_dotted_name(cli, write):
    write("ops.yaml", "- {op: Twice, args: (Tensor x), output: Tensor, formula: 2 * x}")
    write(
        "pyproject.toml",
        '[tool.opwright]\nspecs = ["ops.yaml"]\nout = "b"\nmappers = "a.b"',
    )
    assert cli("generate").out.startswith("a.b: 1 op")
