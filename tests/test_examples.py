import runpy

from libraries import ROOT


def test_digits():
    assert runpy.run_path(str(ROOT / "examples/digits.py"))["main"]() > 0.95
