"""What a model file says, in one form for both of Paddle's formats."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence, Set
from typing import Any, NamedTuple, TypeAlias

Name: TypeAlias = Hashable  # of a variable: text in a `.pdmodel`, a number in a `.json`

_DTYPES = dict(enumerate("bool int16 int32 int64 float16 float32 float64".split())) | {
    20: "uint8",
    21: "int8",
    22: "bfloat16",
    23: "complex64",
    24: "complex128",
    36: "uint16",
    37: "uint32",
    38: "uint64",
}


def dtype_name(code: int) -> str:
    return _DTYPES.get(code, f"type {code}")


class Type(NamedTuple):
    dtype: str
    shape: tuple[int, ...]  # a negative size is open

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


class Block(NamedTuple):
    arguments: Sequence[Name]
    steps: Sequence[Step]
    results: Sequence[Name | None]


class Step(NamedTuple):
    """An op of a `.json` model. Its operands and results go by position."""

    type: str
    operands: Sequence[Name | None]
    attributes: Mapping[str, Any]
    results: Sequence[Name | None]
    blocks: Sequence[Block] = ()
    stops: Sequence[bool] = ()  # the `stop_gradient` flag of each result


class OldStep(NamedTuple):
    """An op of a `.pdmodel`. Its inputs and outputs go by the names of slots."""

    type: str
    inputs: Mapping[str, Sequence[str]]
    attributes: Mapping[str, Any]
    outputs: Mapping[str, Sequence[str]]


class Description(NamedTuple):
    inputs: Mapping[str, Name]  # in the order of a call
    parameters: Mapping[str, Name]
    steps: Sequence[Step | OldStep]
    outputs: Sequence[Name]
    types: Mapping[Name, Type]  # of the variables that are dense tensors
    detached: Set[Name] = frozenset()  # those at which the model stops a gradient
