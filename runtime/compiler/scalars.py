"""Scalar expressions: what a kernel computes for one element.

Equal expressions are one object, so common subexpressions are shared for nothing and
a kernel can be looked up by its body. Dtypes are names.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final
from weakref import WeakValueDictionary

import numpy as np

from opwright.runtime.core.backends import quiet
from opwright.runtime.core.dtypes import KINDS, as_dtype
from opwright.runtime.core.keys import signed_repr

FLOATS: Final = frozenset(KINDS["float"])
HALVES: Final = frozenset(["float16", "bfloat16"])
COMPARISONS: Final = frozenset(["lt", "le", "eq", "ne"])
# Each target brings its own way to compute these. `ndtr` is the normal distribution's,
# and `gelu_slope` is the derivative of `x * ndtr(x)`.
FUNCTIONS: Final = frozenset(
    "exp expm1 log log1p tanh erf erfc ndtr gelu_slope sin cos pow".split()
)
# Worth storing rather than computing twice.
COSTLY: Final = FUNCTIONS | {"div", "rem", "sqrt"}

_FOLDS: Final[dict[str, Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "abs": np.absolute,
    "sqrt": np.sqrt,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "not": np.invert,
}

_interned: WeakValueDictionary[Any, Expr] = WeakValueDictionary()
_interning = threading.Lock()


class Unfusable(Exception):
    """Raised by a mapper to leave its op to the ordinary kernel. It says why."""


def _operator(op: str, reflected: bool = False) -> Callable[[Expr, Any], Expr]:
    if reflected:
        return lambda self, other: apply(op, other, self)
    return lambda self, other: apply(op, self, other)


class Expr:
    """An operation on `args`. `value` is a constant, or where a load reads."""

    __slots__ = ("__weakref__", "args", "dtype", "op", "value")

    def __init__(self, op: str, dtype: str, args: tuple[Expr, ...], value: Any) -> None:
        self.op, self.dtype, self.args, self.value = op, dtype, args, value

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __gt__ = _operator("lt"), _operator("lt", True)
    __le__, __ge__ = _operator("le"), _operator("le", True)

    def __neg__(self) -> Expr:
        return apply("neg", self)

    def __abs__(self) -> Expr:
        return apply("abs", self)

    def __invert__(self) -> Expr:
        return apply("not", self)

    def is_constant(self, value: Any) -> bool:
        return self.op == "const" and self.value == value


def node(op: str, dtype: str, args: tuple[Expr, ...] = (), value: Any = None) -> Expr:
    # As numbers, 0.0 and -0.0 are equal, and NaN is not equal to itself.
    key = op, dtype, args, signed_repr(value) if op == "const" else value
    found = _interned.get(key)
    if found is None:
        with _interning:
            found = _interned.setdefault(key, Expr(op, dtype, args, value))
    return found


def bits_of(dtype: str) -> int:
    return 8 * as_dtype(dtype).itemsize


def is_signed(dtype: str) -> bool:
    return dtype.startswith("int")


def const(value: Any, dtype: str) -> Expr:
    """A number, rounded to `dtype`."""
    held = quiet().run(np.asarray(value).astype, as_dtype(dtype))
    return node("const", dtype, (), float(held) if dtype in FLOATS else held.item())


def pattern_of(constant: Expr) -> int:
    """The bits of a constant, as a signed integer."""
    held = np.array(constant.value, as_dtype(constant.dtype))
    return int(held.view(f"i{held.itemsize}"))


def _alike(operands: Iterable[Any]) -> tuple[Expr, ...]:
    """The operands, with each number made a constant of the dtype of the others."""
    dtype = next(each.dtype for each in operands if type(each) is Expr)
    return tuple([x if type(x) is Expr else const(x, dtype) for x in operands])


def apply(op: str, *operands: Any) -> Expr:
    """`op` on operands of one dtype. Half types round after each op, as NumPy's do."""
    args = _alike(operands)
    first, last, dtype = args[0], args[-1], args[0].dtype
    if dtype in HALVES:
        result = apply(op, *[cast(each, "float32") for each in args])
        return result if op in COMPARISONS else cast(result, dtype)
    if dtype == "bool":
        op = {"add": "or", "max": "or", "mul": "and", "min": "and"}.get(op, op)
    kind = "bool" if op in COMPARISONS else dtype
    fold: Any = np.divide if op == "div" and dtype in FLOATS else _FOLDS.get(op)
    if fold and all(each.op == "const" for each in args):
        values = [np.array(each.value, dtype) for each in args]
        return const(quiet().run(fold, *values), kind)
    if op in ("mul", "div") and last.is_constant(1):
        return first
    if op == "mul" and first.is_constant(1) or op == "and" and last.is_constant(0):
        return last
    return node(op, kind, args)


def select(condition: Expr, chosen: Any, otherwise: Any) -> Expr:
    a, b = _alike((chosen, otherwise))
    if condition.op == "const" or a is b:
        return a if condition.value else b
    return node("select", a.dtype, (condition, a, b))


def cast(x: Expr, dtype: str) -> Expr:
    """`x` as `dtype`. Half types convert only to and from `float32` in a kernel."""
    if x.dtype == dtype:
        return x
    if x.op == "const":
        return const(np.array(x.value, as_dtype(x.dtype)), dtype)
    if x.op == "cast" and x.args[0].dtype == dtype in HALVES:
        return x.args[0]
    if dtype == "bool":
        return apply("ne", x, 0)
    if x.dtype == "float64" and dtype == "float16":
        x = _rounded_to_odd(x)
    if {x.dtype, dtype} & HALVES and "float32" not in (x.dtype, dtype):
        return cast(cast(x, "float32"), dtype)
    return node("cast", dtype, (x,))


def _rounded_to_odd(x: Expr) -> Expr:
    """`x` as a `float32` that rounds to the same half as `x` itself does."""
    near = cast(x, "float32")
    back = cast(near, "float64")
    pattern = bitcast(near, "int32") - cast(abs(back) > abs(x), "int32")
    return bitcast(pattern | cast(apply("ne", back, x), "int32"), "float32")


def bitcast(x: Expr, dtype: str) -> Expr:
    return node("bitcast", dtype, (x,))


def fma(a: Any, b: Any, c: Any) -> Expr:
    """`a * b + c`, rounded once."""
    return apply("fma", a, b, c)


def polynomial(x: Expr, terms: Sequence[float]) -> Expr:
    """The constant term comes first."""
    total = const(terms[-1], x.dtype)
    for term in terms[-2::-1]:
        total = x + term if total.is_constant(1) else fma(total, x, term)
    return total


def is_nan(x: Expr) -> Expr:
    return apply("ne", x, x)


def walk(
    roots: Iterable[Expr], known: Callable[[Expr], Any] | None = None
) -> list[Expr]:
    """Each expression once, after its arguments. `known` ones are left out, whole."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack = [(root, False) for root in roots][::-1]
    while stack:
        expr, is_ready = stack.pop()
        if is_ready:
            order.append(expr)
        elif expr not in seen and not (known and known(expr)):
            seen.add(expr)
            stack.append((expr, True))
            stack += [(each, False) for each in expr.args[::-1]]
    return order


def rewrite(
    root: Expr,
    change: Callable[[Expr, tuple[Expr, ...]], Expr | None],
    done: dict[Expr, Expr] | None = None,
) -> Expr:
    """`root` rebuilt from the leaves up. `change` gets a node and its new arguments."""
    done = {} if done is None else done
    for expr in walk([root], done.__contains__):
        args = tuple([done[each] for each in expr.args])
        done[expr] = change(expr, args) or (
            expr if args == expr.args else node(expr.op, expr.dtype, args, expr.value)
        )
    return done[root]
