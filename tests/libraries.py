"""Generating a library from spec text, for the tests."""

import importlib
import itertools
import sys
import textwrap
from pathlib import Path

import pytest

from opwright.codegen.cli.main import main

ROOT = Path(__file__).resolve().parent.parent
PADDLE = ROOT.parent / "shared" / "paddle-yaml"
PADDLE_CORE = [
    PADDLE / f"{prefix}{kind}.yaml"
    for prefix in ("", "fused_", "inconsistent/dygraph_")
    for kind in ("ops", "backward")
]
needs_paddle_specs = pytest.mark.skipif(
    not PADDLE.is_dir(), reason="Paddle's specs are not in ../shared/paddle-yaml"
)
_numbers = itertools.count()


def opwright(*arguments):
    """The exit status of a command."""
    return main([str(each) for each in arguments])


def load(package):
    sys.path.insert(0, str(package.parent))
    importlib.invalidate_caches()
    try:
        return importlib.import_module(package.name)
    finally:
        sys.path.remove(str(package.parent))


def build(folder, spec, **modules):
    """Generate and import a library. `modules` are its `kernels` and `rules`."""
    package = folder / f"library{next(_numbers)}"
    for name, code in modules.items():
        (package / name).mkdir(parents=True)
        (package / name / "__init__.py").write_text(textwrap.dedent(code))
    (folder / "ops.yaml").write_text(textwrap.dedent(spec), encoding="utf-8")
    assert opwright("generate", folder / "ops.yaml", "--out", package) == 0
    return load(package)


def contents(folder):
    """The bytes of each file below `folder`."""
    files = (
        p for p in folder.rglob("*") if p.is_file() and "__pycache__" not in p.parts
    )
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
