"""Proving that a `kernel.expr` treats the leading axes of its inputs independently.

`...` in a shape signature promises that, but `x / x.sum()` fits `x[...]` too.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any

from opwright.codegen.analyse.arrays import is_elementwise

_REDUCING = frozenset("all any argmax argmin max mean min prod std sum var".split())
_SCANNING = frozenset("argsort cumprod cumsum flip sort".split())
# How many of the two axes of a matrix each one leaves.
_OF_MATRICES = {"cholesky": 2, "det": 0, "eigvalsh": 1, "inv": 2, "pinv": 2}
_WITH_AXES = _REDUCING | _SCANNING | {"norm", *_OF_MATRICES}


class _Unproven(Exception):
    pass


def is_stackable(node: ast.expr, pattern: Mapping[str, tuple[Any, ...]]) -> bool:
    """Whether the result for stacked inputs is surely the stack of their results."""
    if not pattern or any(items[:1] != ("...",) for items in pattern.values()):
        return False
    ranks = {name: len(items) - 1 for name, items in pattern.items()}
    try:
        parts = node.elts if isinstance(node, ast.Tuple) else [node]
        return all(_rank(part, ranks) is not None for part in parts)
    except (_Unproven, ValueError, TypeError):
        return False


def _rank(node: ast.expr, ranks: Mapping[str, int]) -> int | None:
    """The number of axes after the leading ones; None for a plain number."""
    match node:
        case ast.Name(name):
            return ranks.get(name)
        case ast.BinOp(left, ast.MatMult(), right):
            if _rank(left, ranks) == _rank(right, ranks) == 2:
                return 2
        case ast.Subscript(value, ast.Tuple([ast.Constant(first), *items])):
            rank = _rank(value, ranks)
            added = [
                i for i in items if isinstance(i, ast.Constant) and i.value is None
            ]
            slices = [i for i in items if isinstance(i, ast.Slice)]
            if first is ... and rank is not None and len(slices) <= rank:
                if len(added) + len(slices) == len(items) and not any(
                    _reads(item, ranks) for item in slices
                ):
                    return rank + len(added)
        case ast.Call(ast.Attribute(owner, name), args, keywords) if name in _WITH_AXES:
            home = ast.unparse(owner)
            operand, *rest = args if home in ("xp", "xp.linalg") else [owner, *args]
            return _along_axes(name, _rank(operand, ranks), rest, keywords)
        case _:
            return _broadcast(node, ranks)
    raise _Unproven


def _along_axes(
    name: str, rank: int | None, args: list[ast.expr], keywords: list[ast.keyword]
) -> int:
    options = {each.arg: ast.literal_eval(each.value) for each in keywords}
    if rank is None or len(args) > (name != "norm"):
        raise _Unproven
    if name in _OF_MATRICES and rank >= 2 and not args:
        return rank - 2 + _OF_MATRICES[name]
    axis = ast.literal_eval(args[0]) if args else options.get("axis")
    axes = axis if isinstance(axis, tuple) else (axis,)
    if name in _OF_MATRICES or not all(-rank <= each < 0 for each in axes):
        raise _Unproven
    return rank if name in _SCANNING or options.get("keepdims") else rank - len(axes)


def _broadcast(node: ast.expr, ranks: Mapping[str, int]) -> int | None:
    """An elementwise step, whose operands line up only if they have equal ranks."""
    match node:
        case ast.BinOp(left, _, right):
            operands = [left, right]
        case ast.UnaryOp(operand=operand):
            operands = [operand]
        case ast.Compare(left, _, others):
            operands = [left, *others]
        case ast.Call(ast.Attribute(owner) as func, args, []):
            if _reads(owner, ranks) or not is_elementwise(ast.Call(func, [], [])):
                raise _Unproven
            operands = args
        case ast.Constant() | ast.Attribute():
            if _reads(node, ranks) or not is_elementwise(node):
                raise _Unproven
            operands = []
        case _:
            raise _Unproven
    found = {_rank(each, ranks) for each in operands} - {None}
    if len(found) > 1:
        raise _Unproven
    return found.pop() if found else None


def _reads(node: ast.expr, ranks: Mapping[str, int]) -> bool:
    return any(isinstance(n, ast.Name) and n.id in ranks for n in ast.walk(node))
