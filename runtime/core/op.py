"""Op definitions: everything that a spec says about an op, as data."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Final, NamedTuple, TypeAlias

from opwright.runtime.core.library import STANDARD, Namespace, find_op

if TYPE_CHECKING:
    from opwright.runtime.core.inference import DtypeRule, ShapeRule
    from opwright.runtime.core.meta import TensorMeta
    from opwright.runtime.core.plans import Plan
    from opwright.runtime.core.readers import Reader
    from opwright.runtime.core.registry import Kernel
    from opwright.runtime.core.tape import Node

# One item for each input, attribute or output. An input or output is a tensor (or
# its meta), a list of them, or None.
Values: TypeAlias = "tuple[Any, ...]"

Shortcuts: TypeAlias = "dict[Any, tuple[Callable[..., Any], TensorMeta, Values]]"

REQUIRED: Final = ...
NO_SHORTCUTS: Shortcuts = {}


class Input(NamedTuple):
    name: str
    is_list: bool = False
    optional: bool = False
    dtypes: tuple[str, ...] = ()  # its own; empty means those of the op
    differentiable: bool = True


class Attr(NamedTuple):
    name: str
    type: str
    default: Any = REQUIRED
    choices: tuple[Any, ...] = ()
    role: tuple[str, str] | None = None  # a role's name and the input it refers to
    per_call: bool = False  # a number that a plan takes anew on each call
    keyed: bool = True  # plans depend on its value, not only on its type


class Output(NamedTuple):
    name: str
    is_list: bool = False
    optional: bool = False
    intermediate: bool = False


class Op:
    """One op of a generated library."""

    __slots__ = ("__dict__", "plans", "shortcuts")  # read on every call

    def __init__(
        self,
        namespace: Namespace,
        name: str,
        *,
        doc: str,
        spec_file: str,
        inputs: tuple[Input, ...] = (),
        attrs: tuple[Attr, ...] = (),
        outputs: tuple[Output, ...] = (),
        shape: type[ShapeRule],
        dtype: type[DtypeRule],
        kernels: tuple[Kernel, ...] = (),
        has_formula: bool = False,
        helpers: tuple[str, ...] = (),
        has_batch: bool = False,
        backward: str | None = None,
        forward: str | None = None,
        gradient_of: tuple[str | None, ...] = (),
        sources: tuple[tuple[str, int], ...] = (),
        targets: tuple[int, ...] = (),
        inplace: tuple[tuple[str, str], ...] = (),
        updates: tuple[tuple[str, str], ...] = (),
        view: bool = False,
        align: str | None = None,
        accumulate: bool = False,
        keeps_dtype: bool = False,
        elementwise: bool = False,
        stackable: bool = False,
        random: bool = False,
        fusion: str | None = None,
        slow: bool = False,
        primitive: str | None = None,
        twin_of: str | None = None,
        select: tuple[tuple[str, tuple[str, ...]], ...] = (),
        mappers: tuple[tuple[str, str], ...] = (),
        pattern: str | None = None,
    ) -> None:
        self.namespace = namespace
        self.name = name
        self.doc = doc
        self.spec_file = spec_file
        self.inputs = inputs
        self.attrs = attrs
        self.outputs = outputs
        self.shape = shape
        self.dtype = dtype
        self.kernels = kernels
        self.has_formula = has_formula
        self.helpers = helpers  # the modules that its formula calls into
        self.has_batch = has_batch
        self.backward = backward  # the op that is its declared gradient
        self.forward = forward  # the op whose gradient it is
        self.gradient_of = gradient_of  # per output, the input it has the meta of
        # Per argument, its place in the forward call: `input`, `output`, `grad`, `attr`
        # or `default`, and a position among those.
        self.sources = sources
        self.targets = targets  # per output, the forward input it is the gradient of
        self.inplace = inplace  # (input, output): what its in-place form overwrites
        self.updates = updates  # (input, output): what every call overwrites
        self.view = view  # its output shares memory with its only input
        self.align = align  # the attribute that places one operand within the other
        self.accumulate = accumulate  # half types are computed in float32
        self.keeps_dtype = keeps_dtype  # even for a number beyond its range
        self.elementwise = elementwise  # each result depends on its own position only
        self.stackable = stackable  # its kernel surely keeps the axes of `...` apart
        self.random = random
        self.fusion = fusion  # what fusing it changes, or `never`
        self.is_exact = fusion in ("moves", "exact")  # fused, it gives the same bits
        self.slow = slow  # its kernel takes one element at a time
        self.primitive = primitive  # its strict twin
        self.twin_of = twin_of  # for a primitive, the op that it is the twin of
        self.select = dict(select)  # the arguments that pick the kernel
        self.mappers = dict(mappers)  # by target, the op in that target's terms
        self.pattern = pattern  # the calls it may replace, in a target that has it
        self.per_call = tuple([at for at, attr in enumerate(attrs) if attr.per_call])
        self.takes_place = any([attr.type == "Place" for attr in attrs])
        self.takes_lists = any([p.is_list for p in inputs])
        self.derives = has_formula and not backward  # its gradient, from its formula
        self.unkeyed = [at for at in self.per_call if not attrs[at].keyed]
        self.plans: dict[Any, Plan] = {}
        self.chosen_kernels: dict[Any, Kernel | None] = {}
        # Of the plans that a wrapper can run itself: kernel, output meta and attributes.
        self.known_shortcuts: Shortcuts = {}
        self.shortcuts = NO_SHORTCUTS  # `known_shortcuts`, while `capturing` allows
        namespace.ops[name] = self

    @cached_property
    def qualified_name(self) -> str:
        library = self.namespace.library
        return self.name if library == STANDARD else f"{library}.{self.name}"

    @cached_property
    def inplace_name(self) -> str:
        return self.qualified_name.removesuffix("_") + "_"

    @cached_property
    def arguments(self) -> tuple[str, ...]:
        return tuple(p.name for p in self.inputs) + tuple(p.name for p in self.attrs)

    @cached_property
    def reader(self) -> Reader:
        from opwright.runtime.core.readers import reader  # which imports this module

        return reader(self.inputs, self.attrs)

    @cached_property
    def visible(self) -> Callable[[Values], Any]:
        """From all the outputs to what the wrapper returns."""
        shown = [at for at, out in enumerate(self.outputs) if not out.intermediate]
        return itemgetter(*shown) if shown else lambda _: None

    @cached_property
    def function(self) -> Callable[..., Any]:
        """The wrapper that users call."""
        return self._generated("ops", "")

    @cached_property
    def lazy(self) -> Callable[..., Any]:
        """What the wrapper calls during a capture, with the graph first."""
        return self._generated("lazy", "_lazy")

    @cached_property
    def formula(self) -> Callable[..., Any]:
        return self._generated("formulas", "_formula")

    @cached_property
    def batch(self) -> Callable[..., Any]:
        """The formula for inputs that each have a leading axis: the batch, or one."""
        return self._generated("formulas", "_batch")

    @cached_property
    def wiring(self) -> Callable[..., Node]:
        """Builds the graph node for a call, saving what the gradient will read."""
        return self._generated("autodiff", "_wiring")

    def forget_plans(self) -> None:
        self.plans.clear()
        self.known_shortcuts.clear()
        self.chosen_kernels = {}

    def sibling(self, name: str) -> Op:
        """Another op of the same library."""
        return find_op(f"{self.namespace.library}.{name}")

    @cached_property
    def original(self) -> Op:
        """The op that a primitive is the twin of, and for any other op itself."""
        return self.sibling(self.twin_of) if self.twin_of else self

    def _generated(self, module: str, suffix: str) -> Callable[..., Any]:
        part = self.namespace.part(module)
        function: Callable[..., Any] = getattr(part, self.name + suffix)
        return function

    def __reduce__(self) -> tuple[Any, ...]:
        return find_op, (self.qualified_name,)

    def __repr__(self) -> str:
        return f"<op {self.qualified_name}>"
