"""The `.json` of Paddle 3: a program in its IR.

Keys are short: `#` is a kind, `%` a value's number, `I`, `O` and `A` an op's operands,
results and attributes, `TT` a type and `D` data. A kind starts with its dialect's number.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from opwright.runtime.graph.nodes import ProgramError
from opwright.runtime.importers.paddle.description import (
    Block,
    Description,
    Name,
    Step,
    Type,
)

NEWEST_VERSION = 4
DEEPEST = 32  # blocks within each other
_DIALECTS = {"0": "builtin.", "1": "", "2": "cf."}
_DTYPES = {"bool": "bool", "bf16": "bfloat16"}
_KINDS = {"f": "float", "i": "int", "ui": "uint", "c": "complex"}
_NOT_FINITE = {"INF": "inf", "-INF": "-inf", "NaN": "nan"}


def read(data: bytes) -> Description:
    try:
        document = json.loads(data)
    except ValueError as error:
        raise ProgramError(f"it is cut short, or is not JSON: {error}") from None
    header = document.get("base_code") if isinstance(document, dict) else None
    if not isinstance(header, dict) or header.get("magic") != "pir":
        raise ProgramError("it is JSON, but no Paddle model")
    if header["version"] > NEWEST_VERSION:
        raise ProgramError(
            f"it has format version {header['version']}, and this Opwright reads up to "
            f"{NEWEST_VERSION}"
        )
    types: dict[Name, Type] = {}
    [region] = document["program"]["regions"]
    inputs: dict[str, Name] = {}
    parameters: dict[str, Name] = {}
    steps, outputs = [], {}
    block = _block(region, types, 0)
    for step in block.steps:
        if step.type in ("data", "feed", "builtin.parameter"):
            name, [value] = str(step.attributes["name"]), step.results
            if name in inputs or name in parameters:
                raise ProgramError(f"two of its inputs or parameters are {name!r}")
            (inputs if step.type in ("data", "feed") else parameters)[name] = value
        elif step.type == "fetch":
            if step.attributes["col"] in outputs:
                raise ProgramError("it is corrupt: its outputs are misnumbered")
            [outputs[step.attributes["col"]]] = step.operands
        else:
            steps.append(step)
    ordered = [outputs[at] for at in range(len(outputs))]
    moving: set[Name] = set()
    detached = set(_detached(block, moving))
    # If no output has a gradient, the flags say only that it was saved for inference.
    detached = set() if moving.isdisjoint(ordered) else detached
    return Description(inputs, parameters, steps, ordered, types, detached)


def _detached(block: Block, moving: set[Name]) -> Iterator[Name]:
    """Results flagged although an operand is `moving`. Others only inherit the flag."""
    for step in block.steps:
        for inner in step.blocks:
            yield from _detached(inner, moving)
        for name, stops in zip(step.results, step.stops, strict=False):
            if name is None:
                continue
            if not stops:
                moving.add(name)
            elif not moving.isdisjoint(step.operands):
                yield name


def _block(region: Any, types: dict[Name, Type], depth: int) -> Block:
    if depth > DEEPEST:
        raise ProgramError(f"its blocks nest more than {DEEPEST} deep")
    [block] = region["blocks"]
    arguments = [int(each["#"]) for each in block["args"]]
    steps = [_step(op, types, depth) for op in block["ops"]]
    results = steps.pop().operands if steps and steps[-1].type == "cf.yield" else ()
    return Block(arguments, steps, results)


def _step(op: Any, types: dict[Name, Type], depth: int) -> Step:
    if op["#"] == "p":
        name, result = {"name": op["A"][3]}, _result(op["O"], types)
        return Step("builtin.parameter", (), name, [result], (), op.get("OA", ())[1:2])
    dialect, _, short = op["#"].partition(".")
    flags = [each["AT"] for each in op.get("OA", ()) if each["N"] == "stop_gradient"]
    return Step(
        _DIALECTS.get(dialect, f"{dialect}.") + short,
        [int(each["%"]) or None for each in op["I"]],
        {str(each["N"]): _attribute(each["AT"]) for each in op["A"]},
        [_result(each, types) for each in op["O"]],
        [_block(each, types, depth + 1) for each in op.get("regions", ())],
        _attribute(flags[0]) if flags else (),
    )


def _result(result: Any, types: dict[Name, Type]) -> Name | None:
    number, kind = int(result["%"]), result.get("TT") or {}
    if kind.get("#") == "0.t_dtensor":
        element, shape = kind["D"][0]["#"].removeprefix("0.t_"), kind["D"][1]
        if any(type(size) is not int for size in shape):
            raise ProgramError(f"it is corrupt: {shape} is no shape")
        letters = element.rstrip("0123456789")
        dtype = _KINDS.get(letters, letters) + element[len(letters) :]
        types[number] = Type(_DTYPES.get(element, dtype), tuple(shape))
    return number or None


def _attribute(attribute: Any) -> Any:
    if "VD" in attribute:
        return float(_NOT_FINITE[attribute["VD"]])
    kind, value = attribute["#"], attribute.get("D")
    if kind == "0.a_array":
        return [_attribute(each) for each in value]
    if kind == "1.a_scalar":  # its dtype, then the number or its two parts
        return complex(*value[1:]) if len(value) > 2 else value[1]
    if kind in ("0.a_c64", "0.a_c128"):
        return complex(*value)
    if kind == "1.a_dtype" and value.startswith("Undefined"):
        return None
    return value
