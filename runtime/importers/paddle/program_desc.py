"""The `.pdmodel` of Paddle 2: a `ProgramDesc`, by the numbers of `framework.proto`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from opwright.runtime.graph.nodes import ProgramError
from opwright.runtime.importers.paddle.description import (
    Description,
    Name,
    OldStep,
    Type,
)
from opwright.runtime.importers.paddle.wire import Message, one, tensor_type

_DENSE_TENSOR = 7


class Variable(NamedTuple):
    """An attribute's value, or one of its elements, that is held in a tensor."""

    name: str


def read(data: bytes) -> Description:
    """The main block. Others are reached only by ops that are refused."""
    blocks = Message(data).messages(1)
    if not blocks:
        raise ProgramError("it holds no program")
    types: dict[Name, Type] = {}
    parameters: dict[str, Name] = {}
    for variable in blocks[0].messages(3):
        name, kind = one(variable.texts(1)), one(variable.messages(2))
        if one(kind.integers(1)) == _DENSE_TENSOR:
            types[name] = tensor_type(one(one(kind.messages(3)).messages(1)))
            if any(variable.integers(3)):
                parameters[name] = name
    steps = [
        OldStep(
            one(op.texts(3)),
            {one(slot.texts(1)): slot.texts(2) for slot in op.messages(1)},
            {one(each.texts(1)): _attribute(each) for each in op.messages(4)},
            {one(slot.texts(1)): slot.texts(2) for slot in op.messages(2)},
        )
        for op in blocks[0].messages(4)
    ]
    feeds = [(s, one(list(s.outputs["Out"]))) for s in steps if s.type == "feed"]
    fetches = [(s, one(list(s.inputs["X"]))) for s in steps if s.type == "fetch"]
    return Description(
        {name: name for name in _by_column(feeds)},
        parameters,
        [step for step in steps if step.type not in ("feed", "fetch")],
        _by_column(fetches),
        types,
    )


def _by_column(ends: list[tuple[OldStep, str]]) -> list[str]:
    names = {step.attributes["col"]: name for step, name in ends}
    if names.keys() != set(range(len(ends))):
        raise ProgramError("it is corrupt: its inputs or outputs are misnumbered")
    return [names[at] for at in range(len(ends))]


def _attribute(attribute: Message) -> Any:
    kind = one(attribute.integers(2))
    if kind not in _ATTRIBUTES:
        raise ProgramError(f"it is corrupt: no attribute has the type {kind}")
    values_of, number, is_list = _ATTRIBUTES[kind]
    values = values_of(attribute, number)
    return values if is_list else one(values)


def _flags(message: Message, number: int) -> list[bool]:
    return list(map(bool, message.integers(number)))


def _variables(message: Message, number: int) -> list[Variable]:
    return list(map(Variable, message.texts(number)))


def _scalars(message: Message, number: int) -> list[Any]:
    return [
        one(
            [*_flags(each, 2), *each.integers(3), *each.reals(4)]
            + [complex(one(c.reals(1)), one(c.reals(2))) for c in each.messages(5)]
        )
        for each in message.messages(number)
    ]


# By `AttrType`: how to read the value, its field, and whether it is a list.
_ATTRIBUTES: dict[int, tuple[Callable[[Message, int], list[Any]], int, bool]] = {
    0: (Message.integers, 3, False),
    1: (Message.reals, 4, False),
    2: (Message.texts, 5, False),
    3: (Message.integers, 6, True),
    4: (Message.reals, 7, True),
    5: (Message.texts, 8, True),
    6: (_flags, 10, False),
    7: (_flags, 11, True),
    8: (Message.integers, 12, False),
    9: (Message.integers, 13, False),
    10: (Message.integers, 14, True),
    11: (Message.integers, 15, True),
    12: (Message.reals, 16, True),
    13: (_variables, 17, False),
    14: (_variables, 18, True),
    15: (Message.reals, 19, False),
    16: (_scalars, 20, False),
    17: (_scalars, 21, True),
}
