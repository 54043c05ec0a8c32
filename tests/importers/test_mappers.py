"""`opwright generate --mappers`."""

import runpy
import subprocess
import sys

import pytest

import opwright as ow


def generate(folder, body):
    spec = (
        f"- op: Twice\n  args: (Tensor x, int times = 2)\n  output: Tensor(out)\n{body}"
    )
    (folder / "ops.yaml").write_text(spec)
    arguments = "generate ops.yaml --out other --mappers acme.other".split()
    command = [sys.executable, "-m", "opwright", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_mapper_is_a_plain_function(tmp_path):
    run = generate(tmp_path, "  check: times > 0\n  formula: exp(x) * times")
    assert run.returncode == 0, run.stderr
    module = runpy.run_path(str(tmp_path / "other/generated/mappers.py"))
    formula, params = module["MAPPERS"]["Twice"]
    assert [(each.name, each.default) for each in params] == [("x", None), ("times", 2)]
    program = ow.capture(formula, ow.TensorMeta((1,)), 3)
    assert [node.op.name for node in program.nodes] == ["exp", "multiply"]
    with pytest.raises(ow.OpError, match="only where times > 0"):
        formula(ow.ones([1]), 0)


def test_keys_that_would_be_ignored_are_refused(tmp_path):
    run = generate(tmp_path, "  dtypes: [float]\n  formula: x * times")
    assert run.returncode == 2 and "Twice" in run.stderr
