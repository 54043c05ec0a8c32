"""The differences between two versions of a library, and whom each one breaks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from opwright.codegen.emit.custom.model import Record
from opwright.codegen.model.spec import DTYPES

# Whom a change breaks.
_NOBODY: tuple[str, ...] = ()
_CALLERS: tuple[str, ...] = ("callers",)
_BACKENDS: tuple[str, ...] = ("back ends",)
_BOTH = _CALLERS + _BACKENDS

# An old type, and the new ones that take all that it took.
_WIDER = {
    "int": ("float", "Scalar", "IntArray", "int[]"),
    "float": ("Scalar",),
    "int[]": ("IntArray",),
    "IntArray": ("int[]",),
    "float[]": ("Scalar[]",),
}
_KINDS = {"int": ("int", "uint"), "float": ("float", "bfloat")}
# Fields that say what an op's results are like, so that any change can break both.
_CONTRACT = {
    "promotion": "promotion",
    "view": "view",
    "updates": "the inputs that it updates",
    "random": "random",
}
_RULES = {"shape_rule": "shape rule", "dtype_rule": "dtype rule", "rule": "rule"}


class Change(NamedTuple):
    op: str
    what: str
    breaks: tuple[str, ...] = ()


Found = Iterator[tuple[str, tuple[str, ...]]]


def compare(old: Record, new: Record) -> list[Change]:
    """The changes from one dumped model to another."""
    before, after = ({op["name"]: op for op in each["ops"]} for each in (old, new))
    changes = []
    for name, op in before.items():
        if name in after:
            changes += [Change(name, *each) for each in _op(op, after[name])]
        else:  # registering a kernel that no op uses is an error
            breaks = _BOTH if op["kernels"] else _CALLERS
            changes.append(Change(name, "removed", breaks))
    # A back end that served the old ops goes on doing so, unless they call the new one.
    reached = _reached([op for op in after.values() if op["name"] in before], after)
    for name, op in after.items():
        if name not in before and name in reached and _needs_kernel(op):
            what = "added, and old ops need its kernel"
            changes.append(Change(name, what, _BACKENDS))
        elif name not in before:
            changes.append(Change(name, "added"))
    return changes


def _reached(waiting: list[Record], ops: Record) -> set[str]:
    """The ops that these reach through formulas and gradients."""
    found: set[str] = set()
    while waiting:
        op = waiting.pop()
        for name in (*op["calls"], op["backward"]):
            if name in ops and name not in found:
                found.add(name)
                waiting.append(ops[name])
    return found


def _needs_kernel(op: Record) -> bool:
    return not (op["formula"] or op["runs_as"] or op["twin_of"])


def _op(old: Record, new: Record) -> Found:
    """Back ends implement only an op that has a kernel, so only there can they break."""
    concerned = _BOTH if old["kernels"] else _CALLERS
    for part in _arguments, _results, _offers:
        for what, breaks in part(old, new):
            yield what, tuple(who for who in breaks if who in concerned)
    if _needs_kernel(new) and not _needs_kernel(old):
        yield "it lost its formula, and needs a kernel", _BACKENDS
    elif old["formula"] != new["formula"]:
        yield "the formula changed", _NOBODY
    yield from _kernels(old, new)
    for key in "doc", "reference":
        if old[key] != new[key]:
            yield f"the {key} changed", _NOBODY


def _arguments(old: Record, new: Record) -> Found:
    before, after = (
        {p["name"]: p for p in op["inputs"] + op["attrs"]} for op in (old, new)
    )
    places = list(after)
    required = _required(new)
    newly_required = required - _required(old)
    for at, (name, was) in enumerate(before.items()):
        if (now := after.get(name)) is None:
            yield f"the argument {name} is gone", _BOTH
            continue
        if places.index(name) != at:
            yield f"{name} moved to position {places.index(name) + 1}", _BOTH
        if _type(was) != _type(now):
            breaks = _BACKENDS if _type(now) in _WIDER.get(_type(was), ()) else _BOTH
            yield f"{name} is {_type(now)}, not {_type(was)}", breaks
        elif "type" in was:
            yield from _attribute(name, was, now)
        else:
            yield from _input(name, was, now, old, new)
        if name in newly_required:
            yield f"{name} can no longer be left out", _CALLERS
    for name in places:
        if name not in before:
            breaks = _BOTH if name in required else _BACKENDS
            yield f"it has a new argument {name}", breaks
    if not (old["inputs"] and new["inputs"]):
        yield from _members("the dtype", _dtypes(old), _dtypes(new), _NOBODY)


def _type(param: Record) -> str:
    return str(param.get("type") or "Tensor" + "[]" * param["is_list"])


def _required(op: Record) -> set[str]:
    """The arguments up to the last one that has no default."""
    params = op["inputs"] + op["attrs"]
    while params and not params[-1].get("required", not params[-1].get("optional")):
        params.pop()
    return {p["name"] for p in params}


def _attribute(name: str, was: Record, now: Record) -> Found:
    if was["required"] and not now["required"]:
        yield f"{name} has a default", _NOBODY
    elif not now["required"] and repr(was["default"]) != repr(now["default"]):
        change = f"{now['default']!r}, not {was['default']!r}"
        yield f"the default of {name} is {change}", _CALLERS
    if was["role"] != now["role"]:
        yield f"the role of {name} is {now['role']}, not {was['role']}", _BOTH
    if was["choices"] and now["choices"]:
        what = f"for {name} the value"
        yield from _members(what, was["choices"], now["choices"], _BACKENDS)
    elif was["choices"] != now["choices"]:
        limit = ", ".join(now["choices"])
        yield f"{name} takes {limit or 'any value'}", _CALLERS if limit else _BACKENDS


def _input(name: str, was: Record, now: Record, old: Record, new: Record) -> Found:
    if now["optional"] and not was["optional"]:
        yield f"{name} may be None", _BACKENDS
    elif was["optional"] and not now["optional"]:
        yield f"{name} cannot be None", _CALLERS
    if was["differentiable"] != now["differentiable"]:
        yield f"{name} gets {'a' if now['differentiable'] else 'no'} gradient", _CALLERS
    before, after = _dtypes(was, old), _dtypes(now, new)
    yield from _members(f"for {name} the dtype", before, after, _NOBODY)


def _dtypes(*records: Record) -> list[str]:
    """Those that the first record with any `dtypes` accepts."""
    listed: list[str] = next((each["dtypes"] for each in records if each["dtypes"]), [])
    kinds = tuple(k for n in listed if n not in DTYPES for k in _KINDS.get(n, (n,)))
    return [n for n in DTYPES if not listed or n in listed or n.startswith(kinds)]


def _members(
    what: str, old: list[str], new: list[str], added: tuple[str, ...]
) -> Found:
    if gone := [each for each in old if each not in new]:
        yield f"it refuses {what} {', '.join(gone)}", _CALLERS
    if fresh := [each for each in new if each not in old]:
        yield f"it takes {what} {', '.join(fresh)}", added


def _results(old: Record, new: Record) -> Found:
    def outline(op: Record, shown_only: bool) -> list[tuple[bool, bool]]:
        kept = [p for p in op["outputs"] if not (shown_only and p["intermediate"])]
        return [(p["is_list"], p["optional"]) for p in kept]

    if old["outputs"] != new["outputs"]:
        names = [[p["name"] for p in op["outputs"]] for op in (old, new)]
        is_reordered = names[0] != names[1] and sorted(names[0]) == sorted(names[1])
        is_visible = is_reordered or outline(old, True) != outline(new, True)
        # A kernel may ask for an output's meta by its name.
        outputs = new["signature"].rpartition("-> ")[2]
        yield f"the outputs are {outputs}", _BOTH if is_visible else _BACKENDS
    for key, what in _CONTRACT.items():
        if old[key] != new[key]:
            yield f"{what} changed from {old[key]} to {new[key]}", _BOTH
    # A rule that is only added or dropped says what the formula says.
    for key, what in _RULES.items():
        if _unspaced(old[key]) != _unspaced(new[key]):
            has_both = old[key] and new[key]
            is_restated = not has_both and old["formula"] and new["formula"]
            yield f"the {what} changed", _NOBODY if is_restated else _BOTH
    checks = [{_unspaced(text): text for text in op["checks"]} for op in (old, new)]
    for key in sorted(checks[1].keys() - checks[0].keys()):
        yield f"it requires {checks[1][key]}", _CALLERS
    for key in sorted(checks[0].keys() - checks[1].keys()):
        yield f"it no longer requires {checks[0][key]}", _BACKENDS


def _unspaced(value: object) -> str:
    return "".join(str(value).split())


def _offers(old: Record, new: Record) -> Found:
    before, after = _offered(old), _offered(new)
    yield from ((f"it lost {each}", _CALLERS) for each in before if each not in after)
    yield from ((f"it gained {each}", _NOBODY) for each in after if each not in before)


def _offered(op: Record) -> list[str]:
    """The ways, besides calling it, in which a caller can use an op."""
    gradients = op["gradients"]
    if gradients is None and not _needs_kernel(op):
        gradients = [p["name"] for p in op["inputs"] if p["differentiable"]]
    return [
        *([f"its place in the {op['kind']} namespace"] * (op["kind"] != "op")),
        *(f"the gradient of {name}" for name in gradients or ()),
        *(f"{op['inplace_name']}, which writes to {p}" for p, _ in op["inplace"]),
        *(f"the method {name}" for name in op["methods"]),
        *([f"the operator {op['operator']}"] if op["operator"] else []),
    ]


def _kernels(old: Record, new: Record) -> Found:
    def names(op: Record) -> Record:
        # Without a kernel in the spec, a back end may register one under the op's name.
        return {kernel["name"]: kernel for kernel in op["kernels"]}

    after = names(new)
    for name, was in names(old).items():
        if (now := after.get(name)) is None:
            is_still_valid = name == new["name"] and not after
            yield f"the kernel {name} is gone", _NOBODY if is_still_valid else _BACKENDS
        elif any(was[key] != now[key] for key in ("tensors", "host", "params")):
            yield f"the kernel {name} is passed other arguments", _BACKENDS
        elif was["open_dtype"] and not now["open_dtype"]:
            yield f"the kernel {name} must return the exact dtype", _BACKENDS
        elif was["expr"] != now["expr"]:
            yield f"the kernel {name} changed", _NOBODY
    yield from ((f"it has a kernel {n}", _NOBODY) for n in after if n not in names(old))
