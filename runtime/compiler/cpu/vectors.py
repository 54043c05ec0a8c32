"""Scalar expressions as instructions on vectors."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from functools import partial
from typing import Final

from opwright.runtime.compiler.basic import in_basic_ops
from opwright.runtime.compiler.cpu import functions
from opwright.runtime.compiler.scalars import (
    FLOATS,
    HALVES,
    Expr,
    apply,
    bits_of,
    cast,
    const,
    is_signed,
    node,
    pattern_of,
    select,
    walk,
)
from opwright.runtime.native.assembler import Assembler, Typed, suffix
from opwright.runtime.native.machine import Machine

# The instruction for floats, for signed integers and for the rest.
_BINARY: Final = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "rem": ("", "srem", "urem"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
}
_INTRINSICS: Final = {
    **{name: name for name in ("sqrt", "floor", "rint", "fma", "copysign")},
    "abs": "fabs",
}


def scalar_type(dtype: str) -> str:
    """Half types are held as their bits."""
    special = {"float32": "float", "float64": "double", "bool": "i1"}
    return special.get(dtype) or f"i{bits_of(dtype)}"


def _literal(constant: Expr) -> str:
    if constant.dtype in ("float32", "float64"):
        return "0x" + struct.pack(">d", constant.value).hex()
    return str(pattern_of(constant))


class Vectors:
    """The values that are at hand at one place in a function, each `lanes` wide."""

    def __init__(
        self,
        out: Assembler,
        machine: Machine,
        lanes: int,
        read: Callable[[Vectors, Expr], str],
    ) -> None:
        self.out, self.machine, self.lanes = out, machine, lanes
        self.read = read  # gives what only the loops know: loads and table entries
        self.known: dict[Expr, str] = {}
        self.shuffle = out.shuffle

    def nested(self, read: Callable[[Vectors, Expr], str]) -> Vectors:
        inside = Vectors(self.out, self.machine, self.lanes, read)
        inside.known = dict(self.known)
        return inside

    def vector(self, element: str, lanes: int = 0) -> str:
        return f"<{lanes or self.lanes} x {element}>"

    def suffix(self, element: str) -> str:
        return suffix(self.vector(element))

    def splat(self, scalar: Typed) -> Typed:
        return self.out.repeated(scalar, self.lanes)

    def first_lane(self, vector: Typed) -> str:
        return self.out.emit(f"extractelement {vector}, i64 0")

    def __call__(self, root: Expr) -> Typed:
        for expr in walk([root], self.known.__contains__):
            if expr not in self.known:
                self.known[expr] = self._instruction(expr)
        return Typed(self.vector(scalar_type(root.dtype)), self.known[root])

    def combined(self, kind: str, vector: Typed, dtype: str) -> Typed:
        """Every lane's value reduced to one, in every lane."""
        a, b = halves = [node("held", dtype, (), at) for at in range(2)]
        step, is_nan = apply(kind, a, b), None
        if kind in ("max", "min") and dtype in FLOATS:
            # NaN is looked for once, so that each step is one instruction deep.
            step = select(a > b if kind == "max" else a < b, a, b)
            lanes_nan = self.out.emit(f"fcmp uno {vector}, {vector.name}")
            is_nan = self._any(Typed(self.vector("i1"), lanes_nan))
        lanes = self.lanes
        while lanes := lanes // 2:
            narrow = Vectors(self.out, self.machine, lanes, self.read)
            for at, half in enumerate(halves):
                part = self.shuffle(vector, range(at * lanes, (at + 1) * lanes))
                narrow.known[half] = part.name
            vector = narrow(step)
        total = self.shuffle(vector, [0] * self.lanes)
        if is_nan is None:
            return total
        nan = self(const(math.nan, dtype))
        return Typed(total.type, self.out.emit(f"select i1 {is_nan}, {nan}, {total}"))

    def _any(self, mask: Typed) -> str:
        """Whether some lane is set, which is seldom so."""
        out = self.out
        is_any = out.call("i1", f"llvm.vector.reduce.or.{self.suffix('i1')}", mask)
        return out.call("i1", "llvm.expect.i1", Typed("i1", is_any), Typed("i1", "0"))

    def _instruction(self, expr: Expr) -> str:
        op, element, emit = expr.op, scalar_type(expr.dtype), self.out.emit
        if op == "const":
            return f"splat ({element} {_literal(expr)})"
        if op in ("load", "index", "entry"):
            return self.read(self, expr)
        if op == "pow":
            return self._power(*expr.args)
        if simpler := self._in_simpler_terms(expr):
            return self(simpler).name
        args = [
            Typed(self.vector(scalar_type(x.dtype)), self.known[x]) for x in expr.args
        ]
        source, kind = expr.args[0].dtype, self.vector(element)
        if op in _BINARY:
            name = _BINARY[op][0 if source in FLOATS else 1 if is_signed(source) else 2]
            return emit(f"{name} {args[0]}, {args[1].name}")
        if op in _INTRINSICS:
            name = f"llvm.{_INTRINSICS[op]}.{self.suffix(element)}"
            return self.out.call(kind, name, *args)
        if op in ("cast", "truncate"):
            return self._cast(args[0], source, expr.dtype)
        if op == "libm":
            return self._lane_by_lane(expr, *args)
        if op == "ldexp":
            return self._scale(expr.dtype, *args).name
        if op == "bitcast":
            return emit(f"bitcast {args[0]} to {kind}")
        name = {"select": "select", "neg": "fneg"}[op]
        return emit(f"{name} {', '.join(map(str, args))}")

    def _in_simpler_terms(self, expr: Expr) -> Expr | None:
        op, dtype = expr.op, expr.dtype
        x, y = expr.args[0], expr.args[-1]
        if op == "ldexp" and self.machine.has_masks:
            if self.lanes * bits_of(dtype) >= 512:
                return None
        if op in functions.EXPANSIONS:
            return functions.EXPANSIONS[op](*expr.args)
        if op == "rem" and dtype in FLOATS:
            return functions.fmod(x, y)
        return in_basic_ops(expr) or (
            self._to_integer(x, dtype) if op == "cast" else None
        )

    def _power(self, x: Expr, y: Expr) -> str:
        """The long way is taken only if some lane needs it."""
        is_small, product = functions.small_power(x, y)
        either = select(is_small, product, functions.power(x, y))
        is_needed, inside = self._any(self(~is_small)), partial(self.nested, self.read)
        [power] = self.out.when(is_needed, [self(product)], lambda: [inside()(either)])
        return power.name

    def _to_integer(self, x: Expr, dtype: str) -> Expr | None:
        if x.dtype not in FLOATS or dtype in FLOATS:
            return None
        # What is out of range becomes what the processor, and so NumPy, makes of it.
        if bits_of(dtype) < 32:
            return cast(cast(x, "int32"), dtype)
        if not self.machine.is_x86:
            return None
        limit = 2 ** (bits_of(dtype) - 1)
        return select(abs(x) < float(limit), node("truncate", dtype, (x,)), -limit)

    def _cast(self, x: Typed, source: str, dtype: str) -> str:
        emit, element = self.out.emit, scalar_type(dtype)
        kind, half = self.vector(element), self.vector("half")
        if source in HALVES:
            return emit(f"fpext {half} {emit(f'bitcast {x} to {half}')} to {kind}")
        if dtype in HALVES:
            return emit(f"bitcast {half} {emit(f'fptrunc {x} to {half}')} to {kind}")
        old, new = 1 if source == "bool" else bits_of(source), bits_of(dtype)
        if source in FLOATS and dtype in FLOATS:
            name = "fpext" if new > old else "fptrunc"
        elif source in FLOATS:
            name = "fptosi" if is_signed(dtype) else "fptoui"
            if not self.machine.is_x86:
                types = f"{self.suffix(element)}.{self.suffix(scalar_type(source))}"
                return self.out.call(kind, f"llvm.{name}.sat.{types}", x)
        elif dtype in FLOATS:
            name = "sitofp" if is_signed(source) else "uitofp"
        elif new == old:
            return x.name
        else:
            name = "trunc" if new < old else "sext" if is_signed(source) else "zext"
        return emit(f"{name} {x} to {kind}")

    def _scale(self, dtype: str, x: Typed, power: Typed) -> Typed:
        """AVX-512's `x * 2**power`, on one register at a time."""
        lanes = int(x.type[1:].partition(" ")[0])
        if lanes * bits_of(dtype) == 512:
            name = f"llvm.x86.avx512.mask.scalef.p{'s' if lanes == 16 else 'd'}.512"
            every, rounding = Typed(f"i{lanes}", "-1"), Typed("i32", "4")
            return Typed(
                x.type, self.out.call(x.type, name, x, power, x, every, rounding)
            )
        low, high = (
            self._scale(dtype, self.shuffle(x, half), self.shuffle(power, half))
            for half in (range(lanes // 2), range(lanes // 2, lanes))
        )
        return self.shuffle(low, range(lanes), high)

    def _lane_by_lane(
        self, expr: Expr, needed: Typed, rest: Typed, *args: Typed
    ) -> str:
        out, element = self.out, scalar_type(expr.dtype)
        function = expr.value + "f" * (element == "float")

        def one_lane(lane: str, held: list[Typed]) -> list[Typed]:
            scalars = [out.emit(f"extractelement {x}, i64 {lane}") for x in args]
            result = out.call(element, function, *[Typed(element, x) for x in scalars])
            text = f"insertelement {held[0]}, {element} {result}, i64 {lane}"
            return [Typed(rest.type, out.emit(text))]

        def every_lane() -> list[Typed]:
            [exact] = out.loop("0", str(self.lanes), 1, [rest], one_lane)
            return [Typed(rest.type, out.emit(f"select {needed}, {exact}, {rest}"))]

        return out.when(self._any(needed), [rest], every_lane)[0].name
