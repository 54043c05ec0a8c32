"""ONNX's own node tests: each passes or is refused."""

from collections import defaultdict

import pytest
from importers.onnx_cases import collect, outcome, with_named_sizes

import opwright as ow

pytestmark = pytest.mark.xdist_group("onnx_nodes")

PASSING = 1928  # with onnx 1.24


@pytest.fixture(scope="module")
def outcomes():
    found = defaultdict(list)
    for case in collect():
        # What these expect is one draw of NumPy's generator.
        if not case.name.startswith("test_bernoulli"):
            verdict, why = outcome(case)
            found[verdict].append((case, why))
    return found


def failures(cases, how):
    results = [(case.name, *outcome(case, **how(case))) for case, _ in cases]
    return [each for each in results if each[1] != "passed"]


def test_none_is_wrong(outcomes):
    assert [(case.name, why) for case, why in outcomes["wrong"]] == []
    assert len(outcomes["passed"]) >= PASSING


def test_refusals_name_what_is_unsupported(outcomes):
    vague = [(c.name, why) for c, why in outcomes["refused"] if "support" not in why]
    assert vague == []


def test_with_named_sizes(outcomes):
    cases = [each for each in outcomes["passed"] if "expanded" not in each[0].name]
    assert failures(cases, lambda case: {"model": with_named_sizes(case.model)}) == []


def test_compiled(outcomes):
    """The last case of each op."""

    def compiled(program):
        return ow.jit(program) if type(program) is ow.Program else program

    cases = {
        case.model.graph.node[0].op_type: (case, why)
        for case, why in outcomes["passed"]
        if len(case.model.graph.node) == 1
    }
    assert failures(cases.values(), lambda case: {"prepare": compiled}) == []
