"""A node, checked against its schema and bound to the arguments of its mapper."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from onnx import AttributeProto, NodeProto, defs

from opwright.runtime.core.errors import ArgumentError, DTypeError
from opwright.runtime.importers.building import Builder
from opwright.runtime.importers.mappers import Mapper, Param
from opwright.runtime.importers.onnx import reading
from opwright.runtime.importers.onnx.generated.mappers import MAPPERS

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

OLDEST_OPSET = 9
_OPTIONS = defs.OpSchema.FormalParameterOption
_OUTPUT_COUNT = "output_count"  # an argument that takes the number of a node's outputs


class Operator:
    """One version of an op: its schema, in plain Python, and its mapper if any."""

    def __init__(self, schema: defs.OpSchema) -> None:
        self.schema = schema
        self.inputs, self.outputs = list(schema.inputs), list(schema.outputs)
        self._allowed = [each.types for each in self.inputs]
        self.attributes: dict[str, Any] = dict(schema.attributes)
        self.defaults = {
            name: each.default_value
            for name, each in self.attributes.items()
            if each.default_value.type
        }
        self.mapper = None if schema.domain else _mapper(schema)
        self.is_function = schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]

    def problems(
        self, node: NodeProto, attributes: Mapping[str, AttributeProto]
    ) -> Iterator[str]:
        """What is wrong or unsupported, whatever the node's inputs turn out to be."""
        schema = self.schema
        for kind, count, low, high in (
            ("inputs", len(node.input), schema.min_input, schema.max_input),
            ("outputs", len(node.output), schema.min_output, schema.max_output),
        ):
            if not low <= count <= high:
                yield f"it cannot have {count} {kind}"
        for at, name in enumerate(node.input if self.inputs else ()):
            formal = _formal(self.inputs, at)
            if not name and formal.option != _OPTIONS.Optional:
                yield f"its input {formal.name} is missing"
        for name, declared in self.attributes.items():
            if declared.required and name not in attributes:
                yield f"its attribute {name} is missing"
        for name, attribute in attributes.items():
            if name not in self.attributes:
                yield f"it has no attribute {name!r}"
            elif attribute.type != int(self.attributes[name].type):
                yield f"its attribute {name} must be {self.attributes[name].type.name}"
            elif self.mapper:
                yield from self._unsupported(self.mapper, name, attribute)

    def _unsupported(
        self, mapper: Mapper, name: str, attribute: AttributeProto
    ) -> Iterator[str]:
        value, default = reading.value_of(attribute), self.defaults.get(name)
        param = next((p for p in mapper.params if p.name == name.lower()), None)
        if param is None:
            is_supported = default is not None and value == reading.value_of(default)
        else:
            is_supported = not param.choices or value in param.choices
        if not is_supported:
            yield f"{name}={value!r} is not supported"
        elif param and param.type == "DataType" and value:
            try:
                reading.dtype_of(value)
            except DTypeError as error:
                yield f"{name}: {error}"

    def dtypes(
        self, inputs: list[Any], takes_sequences: bool = False
    ) -> dict[str, Any]:
        """The dtype that each of the schema's type variables has."""
        bound: dict[str, Any] = {}
        for at, tensor in enumerate(inputs):
            formal, allowed = _formal(self.inputs, at), _formal(self._allowed, at)
            if type(tensor) is list:
                if not (takes_sequences and any("seq" in each for each in allowed)):
                    raise DTypeError(f"a sequence is not supported as {formal.name}")
            elif tensor is not None and formal.is_homogeneous:
                if reading.type_name(tensor.dtype) not in allowed:
                    raise DTypeError(
                        f"its input {formal.name} cannot be {tensor.dtype}"
                    )
                dtype = bound.setdefault(formal.type_str, tensor.dtype)
                if dtype != tensor.dtype:
                    raise DTypeError(f"it mixes {dtype} and {tensor.dtype}")
        return bound

    def apply(
        self,
        builder: Builder,
        node: NodeProto,
        inputs: list[Any],
        attributes: Mapping[str, Any],
    ) -> list[Tensor]:
        """Call the mapper. An output that has the type of an input is cast to it."""
        assert self.mapper is not None
        dtypes = self.dtypes(inputs)
        named = {name.lower(): value for name, value in attributes.items()}
        named[_OUTPUT_COUNT] = len(node.output)
        numeric = {p.name: p for p in self.mapper.params if not p.is_tensor}
        tensors = []
        for at, tensor in enumerate(inputs):
            param = numeric.get(_formal(self.inputs, at).name.lower())
            if param is None:
                tensors.append(tensor)
            elif tensor is not None:
                named[param.name] = _numbers(param, builder.numbers(tensor))
        arguments = []
        value: Any
        for param in self.mapper.params:
            if param.type == "Tensor[]":
                value, tensors = tensors, []
            elif param.is_tensor:
                value = named.get(param.name, tensors.pop(0) if tensors else None)
            else:
                value = named.get(param.name, param.default)
            if param.type == "DataType":
                value = reading.dtype_of(value) if value else None
            arguments.append(value)
        if any(each is not None for each in tensors):
            raise ArgumentError(f"its input {self.inputs[-1].name} is not supported")
        result = self.mapper.formula(*arguments)
        results = result if isinstance(result, tuple | list) else [result]
        return [
            each.to(dtype=dtypes.get(_formal(self.outputs, at).type_str))
            for at, each in enumerate(results[: len(node.output)])
        ]


@cache
def find_operator(domain: str, name: str, opset: int) -> Operator | None:
    """None for an unknown op, and for a version that opset 9 had already replaced."""
    try:
        schema = defs.get_schema(name, opset, domain)
    except (defs.SchemaError, TypeError):
        return None
    return None if _is_too_old(schema) else Operator(schema)


def _is_too_old(schema: defs.OpSchema) -> bool:
    name, version = schema.name, schema.since_version
    if schema.domain or not defs.has(name, OLDEST_OPSET):
        return False
    return version < defs.get_schema(name, OLDEST_OPSET).since_version


def _mapper(schema: defs.OpSchema) -> Mapper | None:
    """`Softmax_before_13` serves older versions, and `Softmax` the rest."""
    name, version = schema.name, schema.since_version
    later = range(version + 1, defs.onnx_opset_version() + 1)
    keys = [*[f"{name}_before_{each}" for each in later], name]
    return next((MAPPERS[key] for key in keys if key in MAPPERS), None)


def _formal(parameters: list[Any], at: int) -> Any:
    return parameters[min(at, len(parameters) - 1)]


def _numbers(param: Param, values: list[Any]) -> Any:
    if param.is_list:
        return tuple(values)
    if len(values) != 1:
        raise ArgumentError(f"{param.name} must be one number, not {len(values)}")
    return values[0]
