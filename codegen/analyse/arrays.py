"""What can be told about a `kernel.expr` from its text alone."""

from __future__ import annotations

import ast
from collections.abc import Collection

from opwright.codegen.analyse.scope import META_FIELDS

# NumPy's elementwise functions, each of which returns new memory.
_UFUNCS = frozenset(
    """abs absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and
    bitwise_not bitwise_or bitwise_xor cbrt ceil clip conj conjugate copysign cos cosh
    deg2rad divide equal exp exp2 expm1 fabs floor floor_divide fmax fmin fmod gcd greater
    greater_equal heaviside hypot invert isfinite isinf isnan lcm ldexp left_shift less
    less_equal log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not
    logical_or logical_xor maximum minimum mod multiply negative nextafter not_equal
    positive power rad2deg reciprocal remainder right_shift rint sign signbit sin sinh
    sqrt square subtract tan tanh true_divide trunc where angle""".split()
)
_PREDICATES = frozenset(
    """equal greater greater_equal isfinite isinf isnan less less_equal logical_and
    logical_not logical_or logical_xor not_equal signbit""".split()
)
# Those that give floats for integers.
_INEXACT = frozenset(
    """angle arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt copysign cos cosh
    deg2rad divide exp exp2 expm1 fabs heaviside hypot log log10 log1p log2 logaddexp
    logaddexp2 nextafter rad2deg rint sin sinh sqrt tan tanh true_divide""".split()
)
_ALLOCATING = frozenset(
    """arange argmax argmin concatenate copy cumprod cumsum dot empty full matmul ones
    reduce accumulate stack sum take tile zeros repeat""".split()
)
_SILENT = frozenset(
    """bitwise_and bitwise_or bitwise_xor concatenate equal invert isfinite isinf isnan
    logical_and logical_not logical_or logical_xor maximum minimum negative not_equal
    less less_equal greater greater_equal sign stack where""".split()
)
# Functions whose arguments' values decide the shape of the result.
_VALUE_SIZED = frozenset(
    """argwhere bincount compress extract flatnonzero intersect1d nonzero setdiff1d
    setxor1d trim_zeros union1d unique""".split()
)
_WHOLE_AXIS = ("softmax", "log_softmax", "logsumexp")  # in scipy.special


def _path(node: ast.expr) -> list[str]:
    """`xp.add.reduce` as its names; the first is empty if it is no plain name."""
    if isinstance(node, ast.Attribute):
        return [*_path(node.value), node.attr]
    return [node.id if isinstance(node, ast.Name) else ""]


def _is_ufunc(path: list[str]) -> bool:
    if path[:2] == ["xsp", "special"]:
        return len(path) == 3 and path[2] not in _WHOLE_AXIS
    # `np` is reported as an unknown name, and should not bring a second error.
    return len(path) == 2 and path[0] in ("xp", "np") and path[1] in _UFUNCS


def is_elementwise(node: ast.expr) -> bool:
    """Whether each element of the result surely depends on its own position only."""

    def each(*nodes: ast.expr) -> bool:
        return all(map(is_elementwise, nodes))

    match node:
        case ast.Name() | ast.Constant():
            return True
        case ast.Attribute(value, attr):
            path = _path(node)
            if "dtype" in path or path[0] in ("math", "xp"):
                return True
            return attr in ("real", "imag") and each(value)
        case ast.BinOp(left, op, right):
            return not isinstance(op, ast.MatMult) and each(left, right)
        case ast.UnaryOp(operand=operand):
            return each(operand)
        case ast.Compare(left, _, others):
            return each(left, *others)
        case ast.BoolOp(values=values):
            return each(*values)
        case ast.IfExp(test, body, otherwise):
            return each(test, body, otherwise)
        case ast.Call(func, args, keywords):
            path = _path(func)
            operands = [*args, *(keyword.value for keyword in keywords)]
            if isinstance(func, ast.Attribute) and path[-1] in ("astype", "copy"):
                return each(func.value, *operands)
            is_scalar = path[0] == "math" or path[-2:] == ["dtype", "type"]
            return (_is_ufunc(path) or is_scalar) and each(*operands)
    return False


def is_boolean(node: ast.expr) -> bool:
    """Whether the result is surely of `bool`, whatever the inputs are."""
    match node:
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr() | ast.BitXor(), right):
            return is_boolean(left) and is_boolean(right)
        case ast.UnaryOp(ast.Invert(), operand):
            return is_boolean(operand)
        case ast.Call(func):
            return _is_ufunc(path := _path(func)) and path[-1] in _PREDICATES
    return isinstance(node, ast.Compare)


def is_inexact(node: ast.expr) -> bool:
    """Whether the result is surely floating, even for integers."""
    match node:
        case ast.Constant(value):
            return isinstance(value, float)
        case ast.BinOp(left, op, right):
            return isinstance(op, ast.Div) or is_inexact(left) or is_inexact(right)
        case ast.UnaryOp(operand=operand):
            return is_inexact(operand)
        case ast.Call(func, args) if _is_ufunc(path := _path(func)):
            if path[0] == "xsp" or path[-1] in _INEXACT:
                return True
            return path[-1] not in _PREDICATES and any(map(is_inexact, args))
    return False


def is_fresh(node: ast.expr) -> bool:
    """Whether the result is surely new memory."""
    match node:
        case ast.IfExp(_, body, otherwise):
            return is_fresh(body) and is_fresh(otherwise)
        case ast.BinOp() | ast.Compare() | ast.UnaryOp():
            return True
        case ast.Call(func, _, keywords):
            path = _path(func)
            if any(keyword.arg in ("out", "copy") for keyword in keywords):
                return False
            if path[0] in ("kernels", "rules"):
                return False
            return _is_ufunc(path) or path[-1] in _ALLOCATING or path[-1] == "astype"
    return False


def is_steady(
    tree: ast.expr, tensors: Collection[str], numbers: Collection[str]
) -> bool:
    """Whether no value of a tensor or number can change the result's shape or dtype."""

    def reads(node: ast.AST, names: Collection[str] = (*tensors, *numbers)) -> bool:
        match node:
            case ast.Name(name):
                return name in names
            case ast.Attribute(attr=attr) if attr in META_FIELDS:
                return False
            case ast.Compare(ops=[ast.Is() | ast.IsNot()]):
                return False
        return any(reads(child, names) for child in ast.iter_child_nodes(node))

    def varies(node: ast.AST) -> bool:
        match node:
            case ast.IfExp(test=part) | ast.Subscript(slice=part):
                return reads(part)
            case ast.BinOp(op=ast.Pow()):  # 2 ** -1 is a float, (-1) ** 0.5 complex
                return reads(node) and not reads(node, tensors)
            case ast.Call(func, args):
                name = _path(func)[-1]
                if name in ("arange", "repeat"):
                    return any(map(reads, args if name == "arange" else args[-1:]))
                return name in _VALUE_SIZED or (name == "where" and len(args) == 1)
        return False

    return not any(map(varies, ast.walk(tree)))


def is_silent(node: ast.expr) -> bool:
    """Whether it is one call of a function that only compares or moves numbers."""
    if not isinstance(node, ast.Call) or node.keywords:
        return False
    path = _path(node.func)
    is_plain = all(isinstance(arg, ast.Name | ast.Constant) for arg in node.args)
    return is_plain and path[0] == "xp" and len(path) > 1 and path[1] in _SILENT


def alias_of(
    node: ast.expr, arguments: list[str], staged: Collection[str]
) -> str | None:
    """`xp.add`, if the expression is `xp.add(x, y)` with just these arguments."""
    if not isinstance(node, ast.Call) or node.keywords:
        return None
    path = _path(node.func)
    passed = [arg.id if isinstance(arg, ast.Name) else None for arg in node.args]
    is_named = path[0] in ("xp", "xsp") or (len(path) == 1 and path[0] in staged)
    return ".".join(path) if is_named and passed == arguments else None
