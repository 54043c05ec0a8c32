"""Generating the framework targets, which needs neither framework."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
from frameworks.library import SPEC, TARGETS, library
from libraries import opwright


@pytest.fixture(scope="module")
def package():
    return Path(sys.modules[library()].__file__).parent


def signatures(package, target):
    tree = ast.parse((package / "generated" / target / "__init__.py").read_text())
    functions = [each for each in tree.body if isinstance(each, ast.FunctionDef)]
    return {
        f.name: f"{ast.unparse(f.args)} -> {ast.unparse(f.returns)}" for f in functions
    }


def test_the_wrappers_are_typed(package):
    found = signatures(package, "torch")
    assert found["soft_clip"] == "x: Operand, limit: float=1.0 -> Tensor"
    assert found["spread"] == (
        "x: Sequence[Operand], bias: Operand | None=None -> tuple[Tensor, Tensor]"
    )
    assert "squared_grad" not in found
    keyed = {"noisy": "x: Operand, *, key: Tensor -> Tensor"}
    assert signatures(package, "jax") == found | keyed


def test_the_output_is_clean_and_fresh(package):
    files = [package / "generated" / name for name in ("torch", "jax")]
    files += [package / "torch.py", package / "jax.py"]
    subprocess.run([sys.executable, "-m", "black", "-q", "--check", *files], check=True)
    assert opwright("generate", SPEC, "--out", package, *TARGETS, "--check") == 0


def test_verify_names_the_targets_that_it_knows(capsys):
    assert opwright("verify", "--package", "opwright", "--target", "schema") == 2
    assert "use jax or torch" in capsys.readouterr().err
