"""What every framework shares: each kind of call is captured once, as native ops."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from opwright.runtime.core import library
from opwright.runtime.core.attributes import coerce
from opwright.runtime.core.backends import Array
from opwright.runtime.core.capturing import captured_by
from opwright.runtime.core.dtypes import NUMBER_DTYPES, DType, name_of
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.mappers import Mapper, find_mapper
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.pure import outputs_of
from opwright.runtime.core.sizes import evaluate
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.core.trees import flatten_tree, unflatten_tree
from opwright.runtime.frameworks.calls import Call, Flat, results_of
from opwright.runtime.frameworks.lowering import lower
from opwright.runtime.frameworks.source import Out, Source
from opwright.runtime.frameworks.symbols import Symbols
from opwright.runtime.graph.capturing import capture
from opwright.runtime.graph.program import Program
from opwright.runtime.graph.running import new_sizes

PLANS_KEPT = 4096

Native = Callable[..., Any]
Kernel = Callable[[Values, Values], Values]  # from inputs and attributes to outputs


class Setting(NamedTuple):
    """What a plan depends on, beside its arguments."""

    device: Any
    is_traced: bool  # the framework's tensors may be stand-ins, which cannot be kept
    mode: Any = None  # anything else


class Plan(NamedTuple):
    native: Native
    program: Program
    is_plain: bool  # as its `Source` says


class Framework:
    """A subclass says what is particular to one framework."""

    name: ClassVar[str]  # of its target
    tensors: ClassVar[Any]  # the class of its tensors
    mappers: ClassVar[Mapping[str, Mapper]]  # of standard ops
    # Of those, the ops whose native gradient is not the one that they declare.
    declared: ClassVar[frozenset[str]]
    lacking: ClassVar[frozenset[str]] = frozenset()  # dtypes that it can only store
    scope: ClassVar[Mapping[str, Any]]  # the names that a mapper's line can use
    # Expressions for what a plan depends on: in a tensor `{0}`, and beside the tensors.
    tensor_key: ClassVar[str]
    setting_key: ClassVar[str]

    def __init__(self) -> None:
        self._plans: dict[Any, Plan] = {}
        library.listeners.append(self._plans.clear)

    def setting(self, tensors: Flat, place: Any) -> Setting:
        raise NotImplementedError

    def native_dtype(self, dtype: DType) -> Any:
        raise NotImplementedError

    def own_dtype(self, dtype: Any) -> Any:
        """Our name for one of its dtypes. Anything else is returned as it is."""
        return dtype

    def constant(self, array: Array, device: Any) -> Any:
        """A tensor with a copy of `array`."""
        raise NotImplementedError

    def kept(self, array: Array, device: Any) -> Any:
        """A constant that outlives whatever transform is running."""
        raise NotImplementedError

    def copy(self, tensor: Any) -> Any:
        raise NotImplementedError

    def store(self, target: Any, value: Any) -> None:
        """Write an op's update to its input, if tensors can be changed."""

    def read(self, tensor: Any) -> Any:
        """The numbers in a tensor that stands for an attribute."""
        raise NotImplementedError

    def symbol(self, value: Any) -> type | None:
        """`int` or `float`, if `value` is a symbolic number."""
        raise NotImplementedError

    def kernel(self, op: Op) -> Kernel:
        """Runs the kernel of `op` on native tensors."""
        raise NotImplementedError

    def apply(self, call: Call, tensors: Flat) -> Flat:
        """`call.forward`, with `call.pull` and `call.push` as its derivatives."""
        raise NotImplementedError

    def is_tracked(self, tensors: Flat) -> bool:
        """Whether a derivative may be taken through these tensors."""
        return True

    def shielded(self, native: Native, source: Source) -> Native:
        """`native`, safe from any mode of the framework that would change its dtypes."""
        return native

    def finish(self, native: Native, source: Source) -> Native:
        return native

    def mapper(self, op: Op, inputs: Values) -> Mapper | None:
        mapper = find_mapper(op, self.name, self.mappers)
        is_lacking = any(name_of(m.dtype) in self.lacking for m in flatten(inputs))
        moves = op.view or op.qualified_name in ("cast", "assign")
        is_ours = mapper is self.mappers.get(op.qualified_name)
        return None if is_ours and is_lacking and not moves else mapper

    def run(self, function: Native, *arguments: Any, tracked: bool = True) -> Any:
        """Call a function of our tensors on the framework's."""
        plan, tensors, sizes = self._prepare(function, arguments, tracked, None)
        return plan.native(sizes, *tensors) if sizes else plan.native(*tensors)

    def infer(self, op: Op, inputs: Values, attrs: Values, unknown: Native) -> Values:
        """An `Out` for each output. `unknown` gives a size that depends on data."""
        plan, tensors, sizes = self._prepare(
            outputs_of, (op, inputs, attrs), False, None
        )
        program, device = plan.program, self.setting(tensors, None).device
        sizes = sizes | {
            name: unknown() for name in new_sizes(program) if name not in sizes
        }
        results = [
            Out(
                tuple([evaluate(size, sizes) for size in value.meta.shape]),
                self.native_dtype(value.meta.dtype),
                device,
            )
            for value in program.outputs
        ]
        return tuple(unflatten_tree(program.out_structure, results))

    def entry(self, op: Op) -> Native:
        """The function behind the wrapper of `op`, which takes every argument."""
        known: dict[Any, Native] = {}
        library.listeners.append(known.clear)
        if any(p.is_list or p.optional for p in op.inputs):
            return lambda *arguments: self._call(op, known, None, arguments)
        names = [f"a{at}" for at in range(len(op.arguments))]
        inputs, attrs = names[: len(op.inputs)], names[len(op.inputs) :]
        key = [self.setting_key, *map(self.tensor_key.format, inputs)]
        key += [f"repr({name})" for name in attrs]  # 1, 1.0 and True differ there
        text = _ENTRY.format(", ".join(names), ", ".join(key), ", ".join(inputs))
        scope = {**self.scope, "op": op, "known": known, "call": self._call}
        exec(compile(text, f"<opwright.{self.name}>", "exec"), scope)
        entry: Native = scope["entry"]
        return entry

    def _call(
        self, op: Op, known: dict[Any, Native], key: Any, arguments: Sequence[Any]
    ) -> Any:
        given, attrs = arguments[: len(op.inputs)], list(arguments[len(op.inputs) :])
        inputs = map_tensors(
            self._operand,
            [list(v) if isinstance(v, list | tuple) else v for v in given],
        )
        place = None
        for at, attr in enumerate(op.attrs):
            if attr.type == "Place":  # programs know one device, which stands for any
                place, attrs[at] = attrs[at], "cpu"
            elif attr.type == "DataType":
                attrs[at] = coerce(attr, self.own_dtype(attrs[at]))
            else:
                attrs[at] = self._attribute(attrs[at])
        call = op, inputs, tuple(attrs)
        plan, tensors, sizes = self._prepare(results_of, call, True, place)
        if sizes:
            return plan.native(sizes, *tensors)
        if key and tensors and all(map(_is_plain, arguments[len(given) :])):
            if [id(each) for each in tensors] == [id(each) for each in given]:
                _remember(known, key, plan.native)
        return plan.native(*tensors)

    def _operand(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return self.constant(value, None)
        if isinstance(value, (self.tensors, np.generic, *NUMBER_DTYPES)):
            return value
        if self.symbol(value):
            return value
        whose = (
            "Opwright's own" if isinstance(value, TensorBase) else type(value).__name__
        )
        raise ArgumentError(
            f"an input must be a {self.name} tensor, an array or a number, not {whose}"
        )

    def _attribute(self, value: Any) -> Any:
        if isinstance(value, list | tuple | range):
            return tuple([self._attribute(each) for each in value])
        if isinstance(value, np.ndarray | TensorBase):
            return value.tolist()
        return self.read(value) if isinstance(value, self.tensors) else value

    def _prepare(
        self, function: Native, arguments: Values, tracked: bool, place: Any
    ) -> tuple[Plan, list[Any], dict[str, Any]]:
        """A plan, the tensors among the arguments, and the value of each named size."""
        leaves, structure = flatten_tree(arguments)
        tensors = [leaf for leaf in leaves if isinstance(leaf, self.tensors)]
        setting = self.setting(tensors, place)

        def attempt(shapes: bool, numbers: bool) -> Plan:
            """With names for symbolic sizes, or for symbolic numbers too."""
            examples = [
                (
                    TensorMeta(
                        [symbols.number(size, shapes) for size in leaf.shape],
                        self.own_dtype(leaf.dtype),
                    )
                    if isinstance(leaf, self.tensors)
                    else symbols.attribute(leaf, numbers)
                )
                for leaf in leaves
            ]
            key = function, structure, setting, tracked, *map(_spelled, examples)
            if (plan := self._plans.get(key)) is None:
                with captured_by(None):
                    program = capture(function, *unflatten_tree(structure, examples))
                    plan = self.planned(program, setting, tracked, bool(symbols.values))
                _remember(self._plans, key, plan)
            return plan

        # Where names will not do, the framework specialises on ever more values.
        for numbers in True, False:
            symbols = Symbols(self.symbol)
            try:
                plan = attempt(True, numbers)
            except Exception:
                if not symbols.values:
                    raise
            else:
                if symbols.meet(plan.program.conditions):
                    return plan, tensors, symbols.values
        symbols = Symbols(self.symbol)
        return attempt(False, False), tensors, {}

    def planned(
        self, program: Program, setting: Setting, tracked: bool, takes_sizes: bool
    ) -> Plan:
        def written(tracked: bool) -> Source:
            return Source(lower(program, self, tracked), self, setting, tracked)

        source = written(tracked)
        native = source.function(takes_sizes)
        if not takes_sizes:
            native = self.finish(native, source)
        if not source.declares or takes_sizes:
            return Plan(native, source.program, source.is_plain)
        untracked: list[Native] = []

        def either(*tensors: Any) -> Any:
            """Declaring a gradient takes time, so it is done only where it can matter."""
            if self.is_tracked(tensors):
                return native(*tensors)
            if not untracked:
                with captured_by(None):
                    untracked.append(written(False).function(False))
            return untracked[0](*tensors)

        return Plan(either, source.program, source.is_plain)


class Entries(dict[str, Native]):
    """By the qualified name of an op. Each is made on first use."""

    def __init__(self, framework: Framework) -> None:
        self._framework = framework

    def __missing__(self, name: str) -> Native:
        return self.setdefault(name, self._framework.entry(library.find_op(name)))


# Written out for each op, since a loop over the arguments would cost more than the rest.
_ENTRY = """
def entry({0}):
    try:
        key = {1},
        native = known.get(key)
    except (AttributeError, TypeError):  # a number, or a symbolic size
        key = native = None
    return native({2}) if native else call(op, known, key, [{0}])
"""


def _is_plain(value: Any) -> bool:
    """Whether the `repr` of an attribute says all about it."""
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (*NUMBER_DTYPES, str)


def _spelled(leaf: Any) -> Any:
    return leaf if isinstance(leaf, TensorMeta | Op) else (type(leaf), repr(leaf))


def _remember(cache: dict[Any, Any], key: Any, value: Any) -> None:
    if len(cache) >= PLANS_KEPT:
        cache.clear()
    cache[key] = value
