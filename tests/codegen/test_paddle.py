"""Paddle's own spec files, unchanged."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from libraries import (
    PADDLE,
    PADDLE_CORE,
    ROOT,
    load,
    needs_paddle_specs,
    opwright,
)

import opwright as ow
from opwright.runtime.core.library import find_op
from opwright.runtime.core.tracing import flatten
from opwright.runtime.verify.draw import draw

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


def test_a_second_run_takes_no_stub_for_a_kernel(core, capsys):
    opwright("generate", *PADDLE_CORE, "--out", core[0], "--keep-going", "--check")
    assert capsys.readouterr().out.endswith("is fresh\n")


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


def _results(function, case, count):
    """What `function` gives for a case, with the gradients of its first result."""
    tensors = case.tensors()
    leaves = [each for each in flatten(tensors) if each.dtype.kind == "f"]
    for leaf in leaves:
        leaf.requires_grad = not case.op.updates and not case.op.name.endswith("_")
    case.rewind()
    result = function(*(tensors + case.attrs)[:count])
    results = flatten(result if isinstance(result, tuple) else [result])
    if results[0].requires_grad:
        results[0].backward(ow.ones_like(results[0]))
    results += [leaf.grad for leaf in leaves if leaf.grad is not None]
    if case.op.name.startswith("empty"):
        return [str(each.meta) for each in results]
    return [
        (str(each.meta), each.detach().numpy()) for each in results + flatten(tensors)
    ]


def test_every_standard_op_runs_and_gives_our_results(core):
    paddle = load(core[0])
    names = re.sub("#.*", "", (PADDLE.parent / "standard-ops.txt").read_text()).split()
    stubs = []
    for name in names:
        op = find_op(name)
        if not hasattr(paddle, name):
            stubs.append(name)
            continue
        count = len(find_op(f"{paddle.__name__}.{name}").arguments)
        cases = draw(op, "cpu", 0, ordinary=True).cases
        useful = (c for c in cases if not (c.error or c.is_empty))
        for case in [next(useful), next(useful)]:
            try:
                theirs = _results(getattr(paddle, name), case, count)
            except NotImplementedError:
                stubs.append(name)
                break
            ours = _results(op.function, case, count)
            np.testing.assert_equal(theirs, ours, err_msg=str(case))
    # The gradient that the entry of add_n names is not in the core files.
    assert stubs == ["add_n"] and len(names) - len(stubs) >= 270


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
