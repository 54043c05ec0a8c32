"""A model's op, bound to the arguments of one of ours or of a mapper."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from opwright.runtime.core import dispatch
from opwright.runtime.core.dtypes import as_dtype, kind_of
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.library import ops_of, std
from opwright.runtime.core.op import REQUIRED, Op
from opwright.runtime.importers.building import builder
from opwright.runtime.importers.mappers import Param
from opwright.runtime.importers.paddle.description import (
    Name,
    OldStep,
    Step,
    dtype_name,
)
from opwright.runtime.importers.paddle.generated.mappers import MAPPERS
from opwright.runtime.importers.paddle.program_desc import Variable

if TYPE_CHECKING:
    from opwright.runtime.importers.paddle.table import Entry

MOST_NUMBERS = 4096  # in one attribute that a tensor gives

# These say where an op came from, or where and by which library it is to run.
_BOOKKEEPING = frozenset(
    "exhaustive_search force_cpu is_test op_callstack op_device op_namescope op_role "
    "op_role_var persistable place place_type stop_gradient struct_name use_cudnn "
    "use_mkldnn use_onednn with_quant_attr workspace_size_MB".split()
)
# Switches and factors of fused and quantised kernels, at the values that do nothing.
_NEUTRAL: dict[str, Any] = {
    **dict.fromkeys(
        "force_fp32_output fuse_relu fuse_relu_before_depthwise_conv "
        "fuse_residual_connection fuse_with_relu use_addto use_quantizer".split(),
        False,
    ),
    **dict.fromkeys("Scale_in Scale_in_eltwise Scale_out Scale_x Scale_y".split(), 1),
    **dict.fromkeys("fuse_activation x_data_format y_data_format".split(), ""),
    **dict.fromkeys("mkldnn_data_type onednn_data_type".split(), "float32"),
    **dict.fromkeys("fuse_alpha fuse_beta".split(), 0),
    **{
        f"fused_{a}_{b}": []
        for a in ("reshape", "transpose")
        for b in ("X", "Y", "Out")
    },
    "head_number": 1,
    "Scale_weights": [1],
    "data_format": "AnyLayout",
}


class Target(NamedTuple):
    """What a model's op comes to."""

    params: Sequence[Param]
    required: frozenset[str]
    outputs: Sequence[str]
    function: Callable[..., Any]
    op: Op | None  # ours of that name, even if a mapper stands before it


class Call(NamedTuple):
    target: Target
    variables: Mapping[str, Sequence[Name]]  # that give tensors, and some attributes
    attributes: Mapping[str, Any]
    problems: Sequence[str]  # whatever the variables turn out to hold


@cache
def find_target(name: str, is_old: bool = False) -> Target | None:
    """The mapper `old_<name>` for an old op; else `pd_<name>`; else our op `<name>`."""
    op = ops_of().get(name)
    if op and (op.namespace.name or name.endswith("_")):  # no model's to call
        op = None
    outputs = [each.name for each in op.outputs] if op else ["out"]
    for key in [f"old_{name}"] * is_old + [f"pd_{name.removesuffix('_')}"]:
        if mapper := MAPPERS.get(key):
            return Target(mapper.params, frozenset(), outputs, mapper.formula, op)
    if op is None:
        return None
    params = [Param(p.name, "Tensor[]" if p.is_list else "Tensor") for p in op.inputs]
    params += [Param(p.name, p.type, p.default, p.choices) for p in op.attrs]
    required = [p.name for p in op.inputs if not p.optional]
    required += [p.name for p in op.attrs if p.default is REQUIRED]
    # A wrapper is quicker, since it remembers its calls, but it hides intermediates.
    hides = any(each.intermediate for each in op.outputs)
    function = (lambda *xs: dispatch.apply(op, xs)) if hides else getattr(std, name)
    return Target(params, frozenset(required), outputs, function, op)


def bind(step: Step, target: Target, known: dict[Any, Call]) -> Call:
    """Layers repeat, so `known` keeps each kind of call, with positions as variables."""
    operands = step.operands
    places = [None if name is None else at for at, name in enumerate(operands)]
    key = step.type, repr(step.attributes), *places
    if (call := known.get(key)) is None:
        call = known[key] = _bound(step._replace(operands=places), target)
    variables = {p: [operands[cast(int, at)]] for p, [at] in call.variables.items()}
    return Call(target, variables, call.attributes, call.problems)


def _bound(step: Step, target: Target) -> Call:
    """Operands are the tensors, then those attributes that the op does not list."""
    given = dict(step.attributes)
    attributes = {
        p.name: given.pop(key)
        for p in target.params
        if not p.is_tensor and (key := p.name.removesuffix("_")) in given
    }
    open_ = [p for p in target.params if p.name not in attributes and p.type != "Place"]
    tensors = [p for p in open_ if p.is_tensor]
    problems = list(_unmodelled(given, {}))
    if len(step.operands) not in (len(tensors), len(open_)):
        problems.append(f"it cannot have {len(step.operands)} operands")
    pairs = zip(open_, step.operands, strict=False)
    variables = {p.name: [name] for p, name in pairs if name is not None}
    return _checked(Call(target, variables, attributes, problems))


def bind_old(step: OldStep, target: Target, entry: Entry) -> Call:
    """Names are the table's, or else ours but for case and underscores."""
    slots = {name: each for name, each in step.inputs.items() if each}
    given = dict(step.attributes)
    variables: dict[str, Sequence[Name]] = {}
    attributes = {}
    for param in target.params:
        name = param.name.removesuffix("_")
        old = entry.arguments.get(name, name)
        held = _taken(slots, [old, *entry.carriers.get(name, ())])
        value = None if param.is_tensor else _taken(given, [old])
        items: list[Any] = value if isinstance(value, list) else [value]
        if held is None and items and isinstance(items[0], Variable):
            held = [each.name for each in items]
        if held is not None:
            variables[param.name] = held
        elif value not in (None, "AnyLayout"):
            attributes[param.name] = value
    problems = [f"its input {name} is not supported" for name in slots]
    problems += _unmodelled(given, entry.extras)
    return _checked(Call(target, variables, attributes, problems))


def old_outputs(step: OldStep, target: Target, entry: Entry) -> list[Sequence[str]]:
    """The variables for each of the target's outputs, then for the op's others."""
    slots = dict(step.outputs)
    wanted = [[entry.outputs.get(name, name)] for name in target.outputs]
    return [*[_taken(slots, names) or () for names in wanted], *slots.values()]


def apply(call: Call, values: Mapping[str, list[Any]]) -> list[Any]:
    """The results, given what the call's variables hold."""
    arguments = []
    for param in call.target.params:
        value: Any
        if param.name not in values:
            value = _attribute(param, call.attributes.get(param.name, param.default))
        elif param.type == "Tensor[]":
            value = values[param.name]
        elif param.is_list:
            value = tuple(n for each in values[param.name] for n in _numbers(each))
        elif len(values[param.name]) != 1:
            raise ArgumentError(f"{param.name} must be one tensor")
        else:
            [value] = values[param.name]
            value = value if param.is_tensor else _number(value)
        arguments.append(value)
    result = call.target.function(*arguments)
    return list(result) if isinstance(result, tuple) else [result]


def _taken(items: dict[str, Any], names: Sequence[str]) -> Any:
    wanted = list(map(_plain, names))
    return next((items.pop(key) for key in items if _plain(key) in wanted), None)


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def _unmodelled(given: Mapping[str, Any], extras: Mapping[str, Any]) -> Iterator[str]:
    for name, value in given.items():
        is_neutral = any(
            name in each and each[name] == value for each in (_NEUTRAL, extras)
        )
        if name not in _BOOKKEEPING and not is_neutral:
            yield _unsupported(name, value)


def _checked(call: Call) -> Call:
    problems = list(call.problems)
    for param in call.target.params:
        if param.name in call.attributes:
            value = call.attributes[param.name]
            if param.choices and value not in param.choices:
                problems.append(_unsupported(param.name, value))
        elif param.name in call.target.required and param.name not in call.variables:
            problems.append(f"its {param.name} is missing")
    return call._replace(problems=problems)


def _unsupported(name: str, value: Any) -> str:
    return f"{name}={reprlib.repr(value)} is not supported"


def _attribute(param: Param, value: Any) -> Any:
    if param.type == "Place" or param.is_tensor:
        return None
    if param.type == "DataType":
        if value in (None, -1):
            return None
        return as_dtype(dtype_name(value) if isinstance(value, int) else value)
    if value is None and param.is_list:
        return ()
    return tuple(value) if isinstance(value, list) else value


def _numbers(tensor: Any) -> list[Any]:
    if type(tensor.size) is int and tensor.size > MOST_NUMBERS:
        raise ArgumentError(f"a {tensor._meta} is too large to be an attribute")
    return builder().numbers(tensor)


def _number(tensor: Any) -> Any:
    """A real number that is not known yet stays a tensor, to be read at the call."""
    if tensor.size != 1:
        raise ArgumentError(f"a {tensor._meta} cannot stand for one number")
    if kind_of(tensor.dtype) != "int" and not builder().known(tensor).is_settled:
        return tensor
    return _numbers(tensor)[0]
