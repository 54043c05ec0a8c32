"""What the real CuPy can tell without a GPU."""

import ast
import inspect
import re
from functools import cache
from pathlib import Path

import cupy
import cupyx
import numpy as np
from cupy._core._scalar import CScalar

_NOWHERE = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(4096, 16, None, 0), 0)


@cache
def signature(function):
    try:
        return inspect.signature(function)
    except ValueError:  # Cython writes it at the top of the docstring
        text = re.match(r"[\w.]+\((.*)\)", function.__doc__)[1]
        untyped = re.sub(r"(^|, )\w+ (?=\w)", r"\1", text)
        if inspect.isbuiltin(function):
            untyped = untyped.removeprefix("self, ")
        return inspect.signature(eval(f"lambda {untyped}: None"))


def solve_triangular():
    """Its module cannot be imported without cuBLAS, so it is read instead."""
    folder = Path(cupyx.__file__).parent / "scipy/linalg"
    assert " import solve_triangular" in (folder / "__init__.py").read_text()
    module = ast.parse((folder / "_solve_triangular.py").read_text())
    [found] = [n for n in module.body if getattr(n, "name", "") == "solve_triangular"]
    return eval(f"lambda {ast.unparse(found.args)}: None")


@cache
def _optional_names(function, count, keywords):
    parameters = signature(function)
    parameters.bind(*range(count), **dict.fromkeys(keywords))
    leading = list(parameters.parameters.values())[:count]
    return [
        p.name for p in leading if p.default is not p.empty and p.kind < p.KEYWORD_ONLY
    ]


def as_cupy_reads(function, arguments, options):
    """The arguments, with each optional one under the name that CuPy gives its place."""
    names = _optional_names(function, len(arguments), tuple(options))
    required = len(arguments) - len(names)
    return (
        arguments[:required],
        dict(zip(names, arguments[required:], strict=True)) | options,
    )


@cache
def loop(ufunc, operands, dtype):
    """The dtypes of the inputs and of the results. An operand is a dtype or a number type."""
    examples = [
        (
            cupy.ndarray((1,), each, _NOWHERE)
            if isinstance(each, np.dtype)
            else CScalar(each(1))
        )
        for each in operands
    ]
    op = ufunc._ops.guess_routine(ufunc.name, {}, examples, dtype, ufunc._out_ops)
    return op.in_types, op.out_types
