"""An op may refuse some values, but one that refuses everything is not fine."""

import pytest
from libraries import build

from opwright.runtime.verify import Status, assert_verified, verify
from opwright.runtime.verify.checks import INFERENCE

pytestmark = pytest.mark.xdist_group("verify")

RAISING = """
    import opwright as ow

    def refuse({}):
        raise ow.ArgumentError("broken")
"""
SAME = "infer_meta: {shape: 'x[...] -> out[...]', dtype: x}"
ROOT = "infer_meta: {shape: 'x[n, n] -> out[n, n]', dtype: x}, check: n > 3 or n == 0"
FACTOR = "kernel: {expr: 'xp.linalg.cholesky(x) if flag else x + 0'}"
SAMPLE = "samples: [{x: np.eye(6)}]"
ELSEWHERE = "formula: 'x + full([1], 1.0, x.dtype, \"absent\")'"
BRANCH = "formula: rules.refuse(x) if flag else x + 1"
NEVER = "no call that was tried runs"
# The keys of an op, and what its `inference` check comes to.
OPS = [
    ("formula: rules.refuse(x)", "FAIL", f"{NEVER}, as with ArgumentError"),
    (f"formula: rules.refuse(x), {SAME}", "FAIL", f"{NEVER}, as with ArgumentError"),
    (f"kernel: {{func: refuse}}, {SAME}", "FAIL", f"{NEVER}, as with ArgumentError"),
    (ELSEWHERE, "FAIL", "DeviceError"),
    (f"{ELSEWHERE}, {SAME}", "FAIL", "DeviceError"),
    ("formula: 'reshape(x, [1009])'", "FAIL", "add `samples`"),
    (BRANCH, "FAIL", "no call with flag=True runs"),
    (f"{BRANCH}, {SAME}", "FAIL", "no call with flag=True runs"),
    ("formula: x + 1 if y is None else rules.refuse(y)", "FAIL", "with y given"),
    (f"{BRANCH}, check: not flag", "ok", ""),
    (f"formula: rules.refuse(x) if x.ndim > 2 else x + 1, {SAME}", "ok", "no values"),
    (f"kernel: {{expr: xp.linalg.cholesky(x)}}, {ROOT}", "FAIL", "add `samples`"),
    (f"kernel: {{expr: xp.linalg.cholesky(x)}}, {ROOT}, {SAMPLE}", "ok", ""),
    (f"{FACTOR}, {ROOT}", "?", "flag=True"),
    (f"{FACTOR}, {ROOT}, {SAMPLE}", "ok", ""),
]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    head = "args: '(Tensor x, Tensor y, bool flag = false)', output: Tensor(out)"
    spec = "".join(
        f"- {{op: f{at}, {head}, optional: y, dtypes: [float64], {keys}}}\n"
        for at, (keys, _, _) in enumerate(OPS)
    )
    modules = {
        "rules": RAISING.format("x"),
        "kernels": RAISING.format("xp, x, y, flag"),
    }
    return build(tmp_path_factory.mktemp("refusals"), spec, **modules).__name__


@pytest.mark.parametrize("at", range(len(OPS)))
def test_what_refusals_come_to(library, at):
    _, status, text = OPS[at]
    [outcome] = verify(f"{library}.f{at}", checks=[INFERENCE])
    assert outcome.status is Status(status) and text in outcome.detail, outcome


def test_the_generated_test_of_a_broken_op_fails(library):
    with pytest.raises(AssertionError, match=r"ops.yaml:1: .* fails the inference"):
        assert_verified(f"{library}.f0")
