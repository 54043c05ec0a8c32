"""Libraries with both framework targets, each generated once."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

from libraries import ROOT, load, opwright

ACME = ROOT / "examples" / "acme"
SPEC = Path(__file__).with_name("ops.yaml")
TARGETS = "--target", "torch", "--target", "jax"


def _generated(spec, name, source=None):
    """The library's name. PyTorch takes each only once in a process."""
    package = Path(tempfile.mkdtemp()) / name
    atexit.register(shutil.rmtree, package.parent)
    if source:
        shutil.copytree(source, package, ignore=shutil.ignore_patterns("generated"))
    assert opwright("generate", spec, "--out", package, *TARGETS) == 0
    return load(package).__name__


@cache
def library():
    return _generated(SPEC, "portable")


@cache
def acme():
    return _generated(ACME / "ops.yaml", "acme", ACME / "src" / "acme")
