"""Every planted fault is found, and correct ops raise no alarm."""

import re
import textwrap
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import yaml

from opwright.runtime.verify import Status, reproduce, verify
from opwright.runtime.verify.checks import CHECKS
from opwright.runtime.verify.outcomes import Unchecked

pytestmark = pytest.mark.xdist_group("verify")


def entries(name):
    listed = yaml.safe_load(Path(__file__).with_name(name).read_text())
    return {entry.get("op") or entry["backward_op"]: entry for entry in listed}


FAULTS = [
    (name, check)
    for name, entry in entries("planted.yaml").items()
    for check in entry.get("x-caught", "").split()
]


def outcome(op, name, **options):
    [found] = verify(op, checks=[c for c in CHECKS if c.name == name], **options)
    return found


def rerun(report):
    exec(textwrap.dedent(report[report.index("    import numpy") :]), {})


@pytest.mark.parametrize(("name", "check"), FAULTS)
def test_a_fault_is_found_and_its_snippet_shows_it_again(planted, name, check):
    if check == "exported":
        pytest.importorskip("onnxruntime")
    found = outcome(f"{planted}.{name}", check)
    assert found.status is Status.FAILED, found
    if name != "sample_is_refused":
        with pytest.raises(AssertionError):
            rerun(found.detail)


@pytest.mark.parametrize("name", entries("sound.yaml"))
def test_a_correct_op_raises_no_alarm(sound, name):
    outcomes = verify(f"{sound}.{name}")
    assert [o.detail for o in outcomes if o.status is Status.FAILED] == []
    unchecked = [o.check for o in outcomes if o.status is Status.UNCHECKED]
    assert unchecked == ["reference"] * (name == "soft_clip")


@pytest.mark.parametrize(
    ("check", "x"),
    [
        ("gradient", [-101, 42]),
        ("reference", [-110, 4000]),
        ("reference", [-200, np.inf]),
    ],
)
def test_a_factor_may_underflow(sound, check, x):
    with suppress(Unchecked):
        reproduce(f"{sound}.split_gate", check, {"x": np.array(x, "float32")})


def test_rounding_may_hide_that_a_matrix_is_singular():
    x = [[0, -5, -2, 5], [-1, 0, -1, 4], [0, 1, 0, 0], [3, 4, -3, 3]]
    arguments = {"x": np.array(x, "float32"), "y": np.ones((4, 1), "float32")}
    with suppress(Unchecked):  # some builds of LAPACK do refuse it
        reproduce("solve_columns", "reference", arguments)


def test_a_modest_value_does_not_pass_at_a_pole(planted):
    x = np.array([1.0, 2.0, -3.0], "float32")
    with pytest.raises(AssertionError, match="the reference gives inf"):
        reproduce(f"{planted}.zero_at_a_pole", "reference", {"x": x})


def test_a_report_has_the_spec_line_and_a_small_input(planted):
    report = outcome(f"{planted}.gradient_of_negatives", "gradient").detail
    path, line = re.match(r"(.*):(\d+): ", report).groups()
    lines = Path(path).read_text().splitlines()
    assert lines[int(line) - 1] == "- op: gradient_of_negatives"
    assert re.search(r'"x": np.array\(\[-\d\.0\], "float64"\)', report), report


def test_an_input_shrinks_to_the_row_that_fails(planted):
    for seed in range(3):
        report = outcome(f"{planted}.ranks_nan_first", "reference", seed=seed).detail
        assert re.search(r"\(x=float\d+\[2\]\)", report), report


def test_a_run_is_seeded(planted):
    op = f"{planted}.gradient_sign_grad"
    first, other, again = (outcome(op, "backward", seed=n) for n in (1, 2, 1))
    assert first == again != other


def test_each_check_has_a_fault_to_find():
    assert {check for _, check in FAULTS} == {check.name for check in CHECKS}
