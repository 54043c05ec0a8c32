"""From the metas of an op's inputs to those of its outputs.

Every path, eager or not, accepts and refuses arguments through `resolve` and `infer`.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from itertools import repeat
from typing import Any, ClassVar, NamedTuple

from opwright.runtime.core.dtypes import DType, expand_kinds, floating, name_of, promote
from opwright.runtime.core.errors import (
    ArgumentError,
    DeviceError,
    DTypeError,
    KernelError,
    ShapeError,
)
from opwright.runtime.core.memo import remember
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.roles import ROLES, Role
from opwright.runtime.core.shapes import Pattern
from opwright.runtime.core.sizes import Condition, assume
from opwright.runtime.core.tracing import flatten, map_tensors


class ShapeRule:
    """Base of the generated shape classes.

    `check` and `infer` take the op's arguments, with a meta for each tensor. `infer`
    returns a shape for each output; without it, shapes follow from the formula.
    """

    pattern: ClassVar[Pattern] = {}
    results: ClassVar[Pattern] = {}  # the outputs' patterns, where they are that simple
    check: ClassVar[Callable[..., None] | None] = None
    update_if: ClassVar[Callable[..., Any] | None] = None  # takes what `check` does
    infer: ClassVar[Callable[..., Values] | None] = None


class DtypeRule:
    """Base of the generated dtype classes. `infer` is as in `ShapeRule`."""

    accepts: ClassVar[tuple[str, ...]] = ()  # names and kinds; empty means any
    common: ClassVar[tuple[str, ...]] = ()  # the inputs that have one dtype
    # How they come to have it: `promote`, `floating`, or `equal` if they must already.
    unify: ClassVar[str] = "equal"
    is_boolean: ClassVar[bool] = False  # its one output always is
    infer: ClassVar[Callable[..., Values] | None] = None


class Resolved(NamedTuple):
    """Arguments that an op accepts, in the form that its implementation sees."""

    inputs: Values  # metas, after promotion
    attrs: Values
    device: str


class _Accepted(NamedTuple):
    """What follows from the dtypes and devices of the inputs, whatever their shapes."""

    device: str
    common: DType | None  # the dtype to cast to, if any input must be cast
    roles: list[tuple[int, Role, int]]  # an attribute's position, and its input's


_accepted: dict[Any, _Accepted] = {}


def resolve(op: Op, inputs: Values, attrs: Values) -> Resolved:
    """Check the metas and attributes of a call, and put them in canonical form."""
    forms = [
        (
            tuple([meta.dtype_and_device for meta in each])
            if type(each) is list
            else each and each.dtype_and_device
        )
        for each in inputs
    ]
    key = op, *forms
    device, common, roles = _accepted.get(key) or remember(
        _accepted, key, _accept(op, inputs)
    )
    if op.takes_place:
        device = _place(op, attrs) or device
    if common is not None:
        inputs = _promoted(op, inputs, common)
    for at, role, owner in roles:
        value = _in_role(op, at, role, attrs[at], inputs[owner])
        attrs = (*attrs[:at], value, *attrs[at + 1 :])
    if op.shape.check:
        op.shape.check(*inputs, *attrs)
    return Resolved(inputs, attrs, device)


def apply_rules(op: Op, call: Resolved) -> Values:
    """The metas of the outputs of an op that has a shape rule and a dtype rule."""
    assert op.shape.infer and op.dtype.infer
    inputs, attrs, device = call
    shapes = op.shape.infer(*inputs, *attrs)
    dtypes = op.dtype.infer(*inputs, *attrs)
    if len(shapes) != len(op.outputs):
        raise KernelError(
            f"the rule gave {len(shapes)} results for {len(op.outputs)} outputs"
        )
    return tuple(map(_combined, shapes, dtypes, repeat(device)))


def _combined(shape: Any, dtype: Any, device: str) -> Any:
    if isinstance(shape, list):
        each = dtype if isinstance(dtype, list) else repeat(dtype)
        return list(map(_combined, shape, each, repeat(device)))
    return None if shape is None else TensorMeta(shape, dtype, device)


def check(condition: Any, text: str) -> None:
    """Enforce one condition of an op's `check`."""
    if isinstance(condition, Condition):
        assume(condition)
    elif not condition:
        raise ArgumentError(f"{text} must hold")


def run_rule(module: str, name: str, *arguments: Any) -> Values:
    """The metas that a hand-written rule gives, one item for each output."""
    result = getattr(import_module(module), name)(*arguments)
    return result if isinstance(result, tuple) else (result,)


def shapes_of(*metas: Any) -> Values:
    return map_tensors(lambda meta: meta.shape, metas)


def dtypes_of(*metas: Any) -> Values:
    return map_tensors(lambda meta: meta.dtype, metas)


def shape_of(meta: Any) -> Any:
    return shapes_of(meta)[0]


def dtype_of(meta: Any) -> Any:
    """What an input's name stands for in `infer_meta.dtype`."""
    return dtypes_of(meta)[0]


def common_dtype(op: Op, operands: list[Any]) -> DType:
    """The dtype in which `op` combines dtypes and numbers."""
    return floating(*operands) if op.dtype.unify == "floating" else promote(*operands)


def _accept(op: Op, inputs: Values) -> _Accepted:
    roles = [
        (at, ROLES[attr.role[0]], op.arguments.index(attr.role[1]))
        for at, attr in enumerate(op.attrs)
        if attr.role
    ]
    return _Accepted(_device(op, inputs), _common_dtype(op, inputs), roles)


def _promoted(op: Op, inputs: Values, common: DType) -> Values:
    cast = map_tensors(lambda meta: meta.replace(dtype=common), inputs)
    return tuple(
        new if p.name in op.dtype.common else old
        for p, old, new in zip(op.inputs, inputs, cast, strict=True)
    )


def _common_dtype(op: Op, inputs: Values) -> DType | None:
    """Check the inputs' dtypes, and give the one to cast to if any must be cast."""
    rule, common = op.dtype, None
    named = {
        p.name: [meta.dtype for meta in flatten([each])]
        for p, each in zip(op.inputs, inputs, strict=True)
    }
    group = [(name, dtype) for name in rule.common for dtype in named[name]]
    if group:
        first, expected = group[0]
        common = (
            expected
            if rule.unify == "equal"
            else common_dtype(op, [d for _, d in group])
        )
        for name, dtype in group if rule.unify == "equal" else ():
            if dtype != expected:
                raise DTypeError(
                    f"the dtypes differ: {expected} in {first}, {dtype} in {name}"
                )
    for p in op.inputs:
        accepts = p.dtypes or rule.accepts
        for dtype in named[p.name] if accepts else ():
            dtype = common if p.name in rule.common else dtype
            if name_of(dtype) not in expand_kinds(accepts):
                raise DTypeError(
                    f"{p.name} is {dtype}, but must be {' or '.join(accepts)}"
                )
    return common if any([dtype != common for _, dtype in group]) else None


def _in_role(op: Op, at: int, role: Role, value: Any, owner: Any) -> Any:
    if type(owner) is list:
        owner = owner[0] if owner else None
    try:
        if owner is not None:
            return role(value, owner.shape)
    except ShapeError as error:
        raise ShapeError(f"{op.attrs[at].name}: {error}") from None
    _, name = op.attrs[at].role or ("", "")
    raise ArgumentError(f"{name} must hold at least one tensor")


def _device(op: Op, inputs: Values) -> str:
    pinned = {name for kernel in op.kernels for name in kernel.host}
    devices = {
        meta.device: p.name
        for p, given in zip(op.inputs, inputs, strict=True)
        if p.name not in pinned
        for meta in flatten([given])
    }
    if len(devices) > 1:
        where = " and ".join(f"{name} on {device}" for device, name in devices.items())
        raise DeviceError(f"the inputs are on different devices: {where}")
    return next(iter(devices), "cpu")


def _place(op: Op, attrs: Values) -> str | None:
    for attr, value in zip(op.attrs, attrs, strict=True):
        if attr.type == "Place" and value is not None:
            return str(value)
    return None


def describe_call(op: Op, inputs: Values, attrs: Values) -> str:
    """`add(x=float32[2], y=int64[])`, with the attributes that are not defaults."""

    def spell(value: Any) -> str:
        if isinstance(value, list | tuple):
            more = ", ..." if len(value) > 8 else ""
            return f"[{', '.join(map(spell, value[:8]))}{more}]"
        return (
            repr(value)
            if isinstance(value, str)
            else str(getattr(value, "_meta", value))
        )

    shown = [f"{p.name}={spell(v)}" for p, v in zip(op.inputs, inputs, strict=True)]
    shown += [
        f"{attr.name}={spell(value)}"
        for attr, value in zip(op.attrs, attrs, strict=True)
        if str(value) != str(attr.default)
    ]
    return f"{op.qualified_name}({', '.join(shown)})"
