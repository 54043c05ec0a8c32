"""A kernel of the loop IR as CUDA C. A block does one task, and a thread is a lane."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from opwright.runtime.compiler.basic import in_basic_ops
from opwright.runtime.compiler.loops import (
    ROWS,
    ROWS_PER_TASK,
    Kernel,
    Pass,
    Passes,
    Place,
    Store,
)
from opwright.runtime.compiler.reductions import Accumulator, identity
from opwright.runtime.compiler.scalars import (
    FLOATS,
    FUNCTIONS,
    Expr,
    apply,
    bits_of,
    node,
    pattern_of,
    walk,
)

NAME: Final = "fused"
OPTIONS: Final = ("--fmad=false",)  # each op rounds, as it does eagerly

# No header is included, since NVRTC may find none. Half types are held as their bits.
PRELUDE: Final = """\
template <class To, class From> __device__ To as(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}
__device__ inline float from_half(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
__device__ inline unsigned short to_half(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
"""

_SIGNED: Final = {8: "signed char", 16: "short", 32: "int", 64: "long long"}
_OPERATORS: Final = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%"},
    **{"and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>"},
    **{"lt": "<", "le": "<=", "eq": "==", "ne": "!="},
}
_LIBRARY: Final = {
    **{name: name for name in (*FUNCTIONS, "sqrt", "floor", "rint", "fma", "copysign")},
    **{"abs": "fabs", "rem": "fmod"},
}


def _type(dtype: str) -> str:
    if dtype in ("float32", "float64", "bool"):
        return {"float32": "float", "float64": "double", "bool": "bool"}[dtype]
    signed = _SIGNED[bits_of(dtype)]
    return signed if dtype[0] == "i" else f"unsigned {signed.removeprefix('signed ')}"


def _from_bits(bits: str, dtype: str) -> str:
    if dtype in ("float32", "float64"):
        return f"as<{_type(dtype)}>(({_SIGNED[bits_of(dtype)]}){bits})"
    return f"({_type(dtype)}){bits}"


def emit(kernel: Kernel, name: str = NAME) -> str:
    """The function, which needs `PRELUDE` before it."""
    return _Emitter(kernel).function(name)


class _Emitter:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.plan = kernel, Passes(kernel, 0)
        self.is_column = kernel.lane < kernel.outer
        self.lines: list[str] = []
        self.depth = 1
        self.known: dict[Expr, str] = {}
        self.begun: list[int] = []  # the loops that have an index
        self.numbers = itertools.count()

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        known, begun = dict(self.known), list(self.begun)
        self.line(header + " {")
        self.depth += 1
        yield
        self.depth -= 1
        self.line("}")
        self.known, self.begun = known, begun

    def variable(self, dtype: str, text: str) -> str:
        name = f"v{next(self.numbers)}"
        self.line(f"{_type(dtype)} {name} = {text};")
        return name

    def scalar(self, expr: Expr) -> str:
        return str(expr.value) if expr.op == "const" else f"t{expr.value}"

    def function(self, name: str) -> str:
        kernel, lanes = self.kernel, self.kernel.lanes
        accesses = [
            (x.value, x.dtype) for x in self.plan.nodes if type(x.value) is Place
        ]
        accesses += [(store.place, store.value.dtype) for store in kernel.stores]
        arrays = {p.array: dtype for p, dtype in accesses if p.array is not None}
        scalars = [each for p, _ in accesses for each in (p.offset, *p.strides)]
        scalars += [*kernel.sizes, *(kernel.tiles or ())[1:], *self.plan.nodes]
        scalars += [store.task_stride for store in kernel.stores if store.task_stride]
        for at in sorted({each.value for each in scalars if each.op == "entry"}):
            self.line(f"const long long t{at} = table[{at}];")
        self.line(f"const long long first = blockIdx.x * table[{ROWS_PER_TASK}];")
        self.line(
            f"const long long stop = min(first + table[{ROWS_PER_TASK}], table[{ROWS}]);"
        )
        with self.block("for (long long row = first; row < stop; ++row)"):
            self._row()
        params = [f"{_type(arrays[at])}* a{at}" for at in sorted(arrays)]
        header = (
            f'extern "C" __global__ void __launch_bounds__({lanes}) {name}('
            f"{', '.join(['const long long* table', *params])}) {{"
        )
        return "\n".join([header, *self.lines, "}", ""])

    def _row(self) -> None:
        kernel, lanes = self.kernel, self.kernel.lanes
        length = self.scalar(kernel.sizes[kernel.lane])
        self.line("long long rest = row;")
        for loop in reversed(range(kernel.outer)):
            size, step = self.scalar(kernel.sizes[loop]), ""
            if loop == kernel.lane:
                size, step = (
                    f"(({size} + {lanes - 1}) / {lanes})",
                    f" * {lanes} + threadIdx.x",
                )
            self.line(f"const long long i{loop} = rest % {size}{step};")
            self.line(f"rest /= {size};")
            self.begun.append(loop)
        if self.is_column:
            self.line(f"if (i{kernel.lane} >= {length}) continue;")
        elif kernel.tiles:
            loop, whole = kernel.tiles
            length = f"min({length}, {self.scalar(whole)} - i{loop} * {length})"
        self.line(f"const long long length = {length};")
        for each in self.plan.passes:
            self._pass(each)
        if self.plan.row_stores:
            with self.block("" if self.is_column else "if (threadIdx.x == 0)"):
                self._write(self.plan.row_stores)

    def _pass(self, each: Pass) -> None:
        for expr in self.plan.invariants(each):
            self.value(expr)
        accumulators = [Accumulator(expr) for expr in each.reductions]
        for accumulator in accumulators:
            for held in accumulator.held:
                self.known[held] = self.variable(
                    held.dtype, self.value(accumulator.initial)
                )
        self._loops(list(self.kernel.inner), each, accumulators)
        for expr, accumulator in zip(each.reductions, accumulators, strict=True):
            total = self.value(accumulator.total)
            is_done = self.is_column
            self.known[expr] = total if is_done else self._combined(accumulator, total)

    def _loops(
        self, loops: list[int], each: Pass, accumulators: list[Accumulator]
    ) -> None:
        if loops:
            i, size = f"i{loops[0]}", self.scalar(self.kernel.sizes[loops[0]])
            steps = f"0; {i} < {size}; ++{i}"
            if loops[0] == self.kernel.lane:
                steps = f"threadIdx.x; {i} < length; {i} += {self.kernel.lanes}"
            with self.block(f"for (long long {i} = {steps})"):
                self.begun.append(loops[0])
                self._loops(loops[1:], each, accumulators)
            return
        pairs = [
            pair for a in accumulators for pair in zip(a.held, a.updated, strict=True)
        ]
        updates = [f"{self.known[old]} = {self.value(new)};" for old, new in pairs]
        self._write(each.stores)
        for update in updates:
            self.line(update)

    def _combined(self, accumulator: Accumulator, total: str) -> str:
        """The reduction of every thread's total, by a tree in shared memory."""
        dtype, lanes = accumulator.total.dtype, self.kernel.lanes
        shared = f"s{next(self.numbers)}"
        self.line(f"__shared__ {_type(dtype)} {shared}[{lanes}];")
        self.line(f"{shared}[threadIdx.x] = {total};")
        self.line("__syncthreads();")
        with self.block(f"for (int half = {lanes // 2}; half; half /= 2)"):
            with self.block("if (threadIdx.x < half)"):
                own, other = (node("held", dtype, (), at) for at in range(2))
                self.known[own] = f"{shared}[threadIdx.x]"
                self.known[other] = f"{shared}[threadIdx.x + half]"
                both = self.value(apply(accumulator.kind, own, other))
                self.line(f"{self.known[own]} = {both};")
            self.line("__syncthreads();")
        result = self.variable(dtype, f"{shared}[0]")
        self.line("__syncthreads();")
        return result

    def _write(self, stores: list[Store]) -> None:
        for store in stores:  # every load comes before any store
            self.value(store.value)
        for place, value, combine, task_stride in stores:
            own = [f"blockIdx.x * {self.scalar(task_stride)}"] if task_stride else []
            element = f"a{place.array}[{self._offset(place, own)}]"
            if combine:
                earlier = node("held", value.dtype, (), place)
                nothing = self.value(identity(combine, value.dtype))
                self.known[earlier] = self.variable(
                    value.dtype, f"row == first ? {nothing} : {element}"
                )
                value = apply(combine, earlier, value)
            self.line(f"{element} = {self.value(value)};")

    def _offset(self, place: Place, extra: list[str]) -> str:
        terms = [] if place.offset.is_constant(0) else [self.scalar(place.offset)]
        for loop in self.begun:
            step = self.scalar(place.strides[loop])
            terms += [] if step == "0" else [f"i{loop}" + f" * {step}" * (step != "1")]
        return " + ".join(terms + extra) or "0"

    def value(self, root: Expr) -> str:
        for expr in walk([root], self.known.__contains__):
            if expr not in self.known:
                basic = in_basic_ops(expr) if expr.args else None
                name = self.value(basic) if basic else None
                self.known[expr] = name or self.variable(expr.dtype, self._text(expr))
        return self.known[root]

    def _text(self, expr: Expr) -> str:
        op, dtype, args = expr.op, expr.dtype, [self.known[x] for x in expr.args]
        if op == "const":
            return _from_bits(f"{pattern_of(expr) % 2**64:#x}ULL", dtype)
        if op == "entry":
            return _from_bits(self.scalar(expr), dtype)
        if op in ("load", "index"):
            offset = self._offset(expr.value, args)
            return offset if op == "index" else f"a{expr.value.array}[{offset}]"
        source = expr.args[0].dtype
        if op == "cast" and "float16" in (source, dtype):
            return f"{'to' if dtype == 'float16' else 'from'}_half({args[0]})"
        if op in ("cast", "bitcast"):
            return f"{'as' if op == 'bitcast' else 'static_cast'}<{_type(dtype)}>({args[0]})"
        if op in ("select", "neg"):
            return ("{} ? {} : {}" if op == "select" else "-{}").format(*args)
        if source in FLOATS and op in _LIBRARY:
            return f"{_LIBRARY[op]}{'f' * (dtype == 'float32')}({', '.join(args)})"
        if source not in FLOATS and op in ("add", "sub", "mul", "shl"):
            # In C, only unsigned integers are sure to wrap around.
            args = [f"({_type(f'uint{max(bits_of(dtype), 32)}')}){x}" for x in args]
        return f" {_OPERATORS[op]} ".join(args)
