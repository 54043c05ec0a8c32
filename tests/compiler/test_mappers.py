"""Mappers that specs and users bring."""

import numpy as np
import pytest
from libraries import build

import opwright as ow

SPEC = """
- op: hypot
  args: (Tensor x, Tensor y, float by = 1.0)
  output: Tensor(out)
  dtypes: [float]
  accumulate: true
  kernel:
    expr: xp.hypot(x, y) * by
  mapper:
    loops: sqrt(x * x + y * y) * by
    other: Hypot

- op: spread
  args: (Tensor x)
  output: Tensor(out)
  infer_meta:
    shape: x[n, d] -> out[n]
    dtype: x
  kernel:
    expr: xp.ptp(x, 1)

- op: twice_spread
  args: (Tensor x)
  output: Tensor(out)
  formula: 2 * spread(x)

- op: misspelt
  args: (Tensor x)
  output: Tensor(out)
  kernel:
    expr: xp.sqrt(x)
  mapper:
    loops: root(x)
"""
X = np.arange(6.0).reshape(2, 3) ** 2


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build(tmp_path_factory.mktemp("mappers"), SPEC)


def register(library, mapper):
    ow.register_mapper(f"{library.__name__}.spread", override=True)(mapper)


def test_a_line_of_yaml_broadcasts_promotes_and_accumulates(library):
    f = ow.jit(lambda x, y: library.hypot(x, y, 2.0) + 1)
    x, y = np.array([[300], [0]], "float16"), np.array([400, 0], "float16")
    assert f(x, y).tolist() == [[1001, 601], [801, 1]] and f(x, y).dtype == "float16"
    assert f(x, y.astype("float64")).dtype == "float64"
    assert "1 fused, 0 left out" in f.explain()


def test_a_registered_mapper_takes_effect_at_once_and_inside_formulas(library):
    f = ow.jit(library.twice_spread)
    assert (
        f(X).tolist() == [8, 32] and "spread(float64[2, 3]): it has no" in f.explain()
    )
    register(library, lambda b, x: b.max(x, 1) - b.min(x, 1))
    assert f(X).tolist() == [8, 32] and "1 fused, 0 left out" in f.explain()
    with pytest.raises(ow.ArgumentError, match="override=True"):
        ow.register_mapper(f"{library.__name__}.spread")(print)


def test_a_mapper_may_decline(library):
    def declining(b, x):
        b.decline("it is shy")

    register(library, declining)
    f = ow.jit(library.spread)
    assert f(X).tolist() == [4, 16] and "it is shy" in f.explain()


@pytest.mark.parametrize(
    ("mapper", "message"),
    [
        (lambda b, x: x, r"gave float64\[2, 3\], but the spec says float64\[2\]"),
        (lambda b, x: b.cast(b.max(x, 1), "int32"), "gave int32"),
        (lambda b, x: None, "must return"),
        (lambda b, x: x + b.iota([3]), "must have one dtype"),
        (lambda b, x: b.iota([2]) / 0, "div does not take int64"),
        (lambda b, x: x if x > 0 else -x, "cannot branch"),
        (lambda b, x: b.slice(x, 1, 2, 2), "outside axis 1"),
        (lambda b, x: b.reshape(x, [7]), "cannot take the shape"),
    ],
)
def test_a_wrong_mapper_is_refused(library, mapper, message):
    register(library, mapper)
    with pytest.raises(ow.KernelError, match=f"in the mapper of .*spread: .*{message}"):
        ow.jit(library.spread)(X)


def test_unknown_names(library):
    with pytest.raises(ow.KernelError, match="misspelt: root.x.: name 'root'"):
        ow.jit(library.misspelt)(X)
    for name in "nothing", "nowhere.nothing":
        with pytest.raises(ow.ArgumentError, match="op '.*nothing'"):
            ow.register_mapper(name)


def test_a_kernel_for_another_backend_leaves_the_cpu_fused():
    ow.register_kernel("sqrt", backend="elsewhere")(lambda xp, x: x)
    compiled = ow.jit(lambda x: ow.sqrt(x) + 1)
    assert compiled(ow.tensor([4.0])).item() == 3
    assert "0 left out" in compiled.explain()
