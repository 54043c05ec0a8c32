"""Paddle's own spec files, unchanged."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from libraries import PADDLE, PADDLE_CORE, ROOT, load, needs_paddle_specs, opwright

import opwright as ow

pytestmark = [needs_paddle_specs, pytest.mark.xdist_group("paddle")]


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    package = tmp_path_factory.mktemp("paddle") / "paddle_core"
    command = ["generate", *PADDLE_CORE, "--out", package, "--keep-going"]
    run = subprocess.run(
        [sys.executable, "-m", "opwright", *command], capture_output=True, text=True
    )
    return package, run


def test_only_irregular_entries_are_left_out(core):
    _, run = core
    assert run.returncode == 1 and "971 ops" in run.stdout
    # One names a gradient that core lacks; the others' forward ops are not in it.
    irregular = ["add_n", "pull_sparse_v2_grad", "push_gpups_sparse"]
    assert sorted(re.findall(r"left out (\w+)", run.stderr)) == irregular


@pytest.mark.parametrize(
    "tool",
    [["black", "--check", "--fast", "-q"], ["mypy", "--strict"]],
    ids=lambda t: t[0],
)
def test_the_package_passes(core, tool):
    package, _ = core
    environment = os.environ | {"MYPYPATH": str(ROOT / "src")}
    command = [sys.executable, "-m", *tool, package.name]
    run = subprocess.run(
        command, cwd=package.parent, env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr


def test_ops_that_match_ours_run(core):
    paddle = load(core[0])
    x = ow.tensor([[1.0, 2.0]], requires_grad=True)
    out = paddle.sum(paddle.tanh(paddle.concat([x, paddle.scale(x, 2)], 0)))
    out.backward()
    slope = 1 - np.tanh([[1, 2], [2, 4]]) ** 2
    np.testing.assert_allclose(x.grad[0], slope[0] + 2 * slope[1], rtol=1e-5)
    assert paddle.backward.add_grad(x, [1.0], x)[1].tolist() == [3]
    assert paddle.transpose_(paddle.ones([1, 2]), [1, 0]).shape == (2, 1)
    with pytest.raises(NotImplementedError, match="accuracy.*AccuracyInferMeta.py"):
        paddle.accuracy(x, x, x)


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        ("sparse_", []),
        ("strings_", []),
        ("legacy/static_", []),
        ("inconsistent/static_", ["E106"]),  # `interfaces` is given twice
    ],
)
def test_the_other_files_parse(prefix, expected, capsys):
    opwright("lint", *PADDLE.glob(f"{prefix}*.yaml"), "--format", "json")
    codes = [each["code"] for each in json.loads(capsys.readouterr().out)]
    assert [code for code in codes if code < "E3" or code == "E401"] == expected
