"""Broadcasting, and matching shapes against a shape signature."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from opwright.runtime.core.errors import ShapeError
from opwright.runtime.core.meta import Shape, TensorMeta
from opwright.runtime.core.sizes import agree, require, surely

# For each input: fixed sizes, names, and at most one run of axes. The run is `...`,
# which broadcasts across inputs, or `*name`, which must be equal.
Pattern: TypeAlias = "Mapping[str, tuple[int | str, ...]]"


def broadcast(shapes: Iterable[tuple[str, Shape]], strict: bool = False) -> Shape:
    """The shape that labelled shapes broadcast to. If `strict`, they must be equal."""
    result: list[Any] = []
    owners: list[str] = []
    for count, (label, shape) in enumerate(shapes):
        if strict and count and len(shape) != len(result):
            raise ShapeError(
                f"the ranks differ: {len(result)} in {owners[0] if owners else 'one'}"
                f", {len(shape)} in {label}"
            )
        if (extra := len(shape) - len(result)) > 0:
            result[:0], owners[:0] = shape[:extra], [label] * extra
        for axis, size in enumerate(shape, -len(shape)):
            known = result[axis]
            if size is known or (size == known) is True:
                continue
            if not strict and surely(size == 1):
                continue
            if not strict and surely(known == 1):
                result[axis], owners[axis] = size, label
                continue
            where = axis + len(shape) if strict else axis
            verb = "differs" if strict else "does not broadcast"
            problem = (
                f"axis {where} {verb}: {known} in {owners[axis]}, {size} in {label}"
            )
            result[axis] = agree(known, size, problem)
    return tuple(result)


def same_shape(a: Shape, b: Shape) -> bool:
    """Whether two shapes can be equal. What named sizes leave open, the call checks."""
    if len(a) != len(b) or any(surely(m != n) for m, n in zip(a, b, strict=True)):
        return False
    for m, n in zip(a, b, strict=True):
        require(m == n, "")
    return True


def match(
    pattern: Pattern,
    *inputs: TensorMeta | list[TensorMeta] | None,
    strict: bool = False,
) -> dict[str, Any]:
    """The size of each name in `pattern`, and the axes of each run."""
    whole: list[Shape] = []
    for items, given in zip(pattern.values(), inputs, strict=True):
        if items != ("...",) or type(given) is not TensorMeta:
            break
        whole.append(given.shape)
    else:  # the usual elementwise call
        if len(set(whole)) == 1:
            return {"...": whole[0]}
        return {"...": broadcast(zip(pattern, whole, strict=True), strict)}
    sizes: dict[str, Any] = {}
    owners: dict[str, str] = {}
    runs: dict[str, list[tuple[str, Shape]]] = {}
    for (name, items), given in zip(pattern.items(), inputs, strict=True):
        for label, meta in _labelled(name, given):
            for item, size in _pair(label, items, meta.shape):
                if isinstance(item, int):
                    if (fits := size == item) is not True:
                        require(fits, f"{label} must have shape {_spell(items)}")
                elif item[0] in ".*":
                    runs.setdefault(item, []).append((label, size))
                elif item not in sizes:
                    sizes[item], owners[item] = size, label
                elif (sizes[item] == size) is not True:
                    problem = (
                        f"the size {item} is {sizes[item]} in {owners[item]} "
                        f"but {size} in {label}"
                    )
                    sizes[item] = agree(sizes[item], size, problem)
    sizes["..."] = ()
    for item, shapes in runs.items():
        is_strict = strict or item != "..."
        sizes[item.lstrip("*")] = (
            broadcast(shapes, is_strict) if shapes[1:] else shapes[0][1]
        )
    return sizes


def _labelled(
    name: str, given: TensorMeta | list[TensorMeta] | None
) -> list[tuple[str, TensorMeta]]:
    if isinstance(given, list):
        return [(f"{name}[{index}]", meta) for index, meta in enumerate(given)]
    return [] if given is None else [(name, given)]


def _pair(
    label: str, items: tuple[int | str, ...], shape: Shape
) -> Iterable[tuple[int | str, Any]]:
    """Each item of a pattern with its size, or its sizes if it is a run."""
    if len(items) == 1 and str(items[0])[0] in ".*":
        return [(items[0], shape)]
    runs = [i for i, item in enumerate(items) if str(item)[0] in ".*"]
    spare = len(shape) - len(items) + len(runs)
    if spare < 0 or (spare and not runs):
        raise ShapeError(
            f"{label} must have shape {_spell(items)}, but it has {len(shape)} axes"
        )
    sizes: list[Any] = list(shape)
    for start in runs:
        sizes[start : start + spare] = [shape[start : start + spare]]
    return zip(items, sizes, strict=True)


def _spell(items: tuple[int | str, ...]) -> str:
    return f"[{', '.join(map(str, items))}]"
