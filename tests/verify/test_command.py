"""`opwright verify` and the generated tests, as a user meets them."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from libraries import build, opwright

import opwright as ow
from opwright.runtime.core.backends import BACKENDS
from opwright.runtime.verify import Status, verify

pytestmark = pytest.mark.xdist_group("verify")

SPEC = """
- op: right
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32]
  formula: x + x
  reference: 2 * x

- op: unknown
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32]
  formula: x + x

- op: wrong
  args: (Tensor x)
  output: Tensor(out)
  dtypes: [float32]
  formula: x + x
  reference: 3 * x
"""
UNARY = "{op: f, args: (Tensor x), output: Tensor(out), dtypes: [float64], %s}"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "ops.yaml").write_text(SPEC)
    settings = '[tool.opwright]\nspecs = ["ops.yaml"]\nout = "src/acme"\n'
    (folder / "pyproject.toml").write_text(settings)
    assert opwright("generate", folder / "ops.yaml", "--out", folder / "src/acme") == 0
    return folder


def run(folder, *arguments):
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def cells(out, op):
    [header, row] = re.findall(rf"^(?:op|{op})  .*", out, re.M)
    return dict(zip(header.split()[1:], row[len(op) :].split(), strict=True))


def test_the_project_is_verified_without_being_installed(project):
    done = run(project, "opwright", "verify", "--backend", "cpu")
    assert done.returncode == 1
    assert "[3/3] wrong" in done.stderr
    assert done.stdout.startswith("ops.yaml:15: acme.wrong fails the reference check")
    marks = [
        cells(done.stdout, op)["reference"] for op in ("right", "unknown", "wrong")
    ]
    assert marks == ["ok", "?", "FAIL"]
    assert "? unknown (reference): the spec has no `reference`" in done.stdout
    assert done.stdout.endswith("1 failed, 1 could not be made\n")
    assert "stale" not in done.stderr


def test_a_pass_on_stale_code_says_so(project, tmp_path):
    edited = shutil.copytree(project, tmp_path / "edited")
    (edited / "ops.yaml").write_text(SPEC.replace("x + x", "x - x"))
    done = run(edited, "opwright", "verify", "right", "--backend", "cpu")
    assert "generated is stale" in done.stderr.splitlines()[-1]


def test_the_generated_tests_pass_skip_and_fail_alike(project):
    done = run(
        project, "pytest", "-q", "-p", "no:cacheprovider", "src/acme/generated/tests"
    )
    assert "1 failed, 1 passed, 1 skipped" in done.stdout
    assert "ops.yaml:15: acme.wrong fails the reference check" in done.stdout


def test_strict_counts_a_check_that_could_not_be_made(sound):
    command = "verify", "soft_clip", "--package", sound, "--backend", "cpu"
    assert (opwright(*command), opwright(*command, "--strict")) == (0, 1)


def test_an_op_brings_its_backward_op(sound, capsys):
    assert opwright("verify", "arc", "--package", sound, "--backend", "cpu") == 0
    assert cells(capsys.readouterr().out, "arc_grad")["backward"] == "ok"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tanhh", "--package", "opwright"], "did you mean tanh?"),
        (["--package", "absent"], "cannot import the library absent"),
        (["--package", "json"], "cannot import the library json"),
        (["--package", "opwright", "--backend", "absent"], "unknown device"),
        (["--seed", "-1"], "cannot be negative"),
    ],
)
def test_wrong_usage(arguments, message, capsys):
    assert opwright("verify", *arguments) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keys", "check", "reason"),
    [
        ("formula: x + 1, check: x.size == 1009", "gradient", "no valid input"),
        ("formula: x + 1, reference: np.absent(x)", "reference", "AttributeError"),
        ("formula: x + 1, reference: 'np.add(x[:, :], 1)'", "reference", "left out"),
        ("formula: x + 1, reference: None", "reference", "defines none"),
        ("formula: x + 1, property: x.ndim >= 0", "property", "wrong results"),
        ("formula: x + 1, property: 'close(out, x[:, :] + 1)'", "property", "left out"),
        ("formula: log(x - 99)", "gradient", "give it a `domain`"),
        ("kernel: {expr: xp.sin(x)}", "gradient", "has no gradient"),
    ],
)
def test_a_check_that_cannot_be_made_is_no_pass(keys, check, reason, tmp_path):
    library = build(tmp_path, f"- {UNARY % keys}")
    [outcome] = [o for o in verify(f"{library.__name__}.f") if o.check == check]
    assert outcome.status is Status.UNCHECKED and reason in outcome.detail


def test_awkward_inputs_that_a_reference_refuses_are_shown(tmp_path, capsys):
    keys = "formula: x + 1, reference: np.asarray_chkfinite(x) + 1"
    name = build(tmp_path, f"- {UNARY % keys}").__name__
    assert opwright("verify", "--package", name, "--backend", "cpu") == 0
    out = capsys.readouterr().out
    assert cells(out, "f")["reference"] == "ok*"
    assert re.search(r"\nok\* f \(reference\): 3 of \d+ inputs .*infs or NaNs", out)


def test_an_output_that_the_reference_leaves_out_is_shown(tmp_path):
    keys = "formula: {out: x + 1, rest: x - 1}, reference: '(x + 1, None)'"
    entry = (UNARY % keys).replace("Tensor(out)", "'Tensor(out), Tensor(rest)'")
    outcomes = verify(build(tmp_path, f"- {entry}").__name__ + ".f")
    [found] = [o for o in outcomes if o.check == "reference"]
    assert (found.status, found.detail) == (
        Status.PASSED,
        "the reference leaves out rest",
    )


def test_a_route_is_not_blamed_for_what_the_eager_call_does_too(tmp_path):
    keys = "formula: exp(x), reference: np.exp(np.nan_to_num(x))"
    name = build(tmp_path, f"- {UNARY % keys}".replace("64", "32")).__name__ + ".f"
    assert [o.check for o in verify(name) if o.status is Status.FAILED] == ["reference"]


def test_a_stub_is_named_as_what_holds_up_the_other_checks(tmp_path):
    keys = "kernel: {func: f}, infer_meta: {func: UnchangedInferMeta}, backward: g"
    gradient = "{backward_op: g, forward: f, formula: out_grad}"
    name = build(tmp_path, f"- {UNARY % keys}\n- {gradient}").__name__
    for op in "fg":
        gaps = [o for o in verify(f"{name}.{op}") if o.status is Status.UNCHECKED]
        assert gaps and all("a stub is in the way: f has no" in o.detail for o in gaps)


def test_a_kernel_registered_later_is_the_one_checked(tmp_path):
    keys = "kernel: {expr: -x}, no_gradient: x, reference: 0 - x"
    name = build(tmp_path, f"- {UNARY % keys}").__name__ + ".f"
    assert Status.FAILED not in [outcome.status for outcome in verify(name)]
    ow.register_kernel(name, override=True)(lambda xp, x: x + 0)
    assert [o.check for o in verify(name) if o.status is Status.FAILED] == ["reference"]


def test_the_callers_random_numbers_are_left_alone(sound):
    ow.seed(5)
    wanted = ow.gaussian([3]).numpy()
    ow.seed(5)
    verify(f"{sound}.noise")
    np.testing.assert_array_equal(ow.gaussian([3]).numpy(), wanted)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("domain: {x: [1]}", "expected two bounds"),
        ("domain: {z: [0, 1]}", "z"),
        ("property: close(outt)", "unknown name outt"),
    ],
)
def test_mistakes_in_the_keys_for_verify(keys, message, tmp_path, capsys):
    (tmp_path / "ops.yaml").write_text("- " + UNARY % f"formula: x + 1, {keys}")
    assert opwright("lint", tmp_path / "ops.yaml") == 1
    out, err = capsys.readouterr()
    assert re.search(rf"ops.yaml:1:\d+: error.*{message}", out + err)


class Single(np.ndarray):
    pass


@pytest.mark.parametrize("lacks", [(), ("float64",)])
def test_a_backend_without_doubles_is_checked(lacks, monkeypatch, capsys):
    device = f"single{len(lacks)}"
    transfers = lambda a, _: np.array(a).view(Single), np.array
    backend = ow.Backend(device, np, Single, *transfers, lacks=lacks)
    monkeypatch.setitem(BACKENDS, device, backend)
    register = ow.register_kernel(
        "floor", backend=device, dtypes=["float32"], override=True
    )

    def verified():
        status = opwright(
            "verify", "floor", "--package", "opwright", "--backend", device
        )
        out = capsys.readouterr().out
        assert "add `samples`" not in out
        return status, cells(out, f"floor on {device}")["reference"]

    assert verified() == (1, "?")
    register(lambda xp, x: np.asarray(np.floor(x)).view(Single))
    assert verified() == (0, "ok")
    register(lambda xp, x: np.asarray(np.trunc(x)).view(Single))
    assert verified() == (1, "FAIL")


HANGING = """
import time

def f(xp, x):
    while True:
        try:
            time.sleep(9)
        except Exception:
            pass
"""


def test_a_kernel_that_hangs_is_a_failure(tmp_path):
    spec = "- " + UNARY % "infer_meta: {func: UnchangedInferMeta}, kernel: {func: f}"
    name = build(tmp_path, spec, kernels=HANGING).__name__
    done = run(tmp_path, "opwright", "verify", "--package", name, "--timeout", "2")
    assert done.returncode == 1 and cells(done.stdout, "f")["inference"] == "FAIL"
    assert "not ended after 2 seconds" in done.stdout and "sleep(9)" in done.stdout
