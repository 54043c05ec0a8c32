"""Kinds of call: what a transform works out once for equal metas and attributes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from opwright.generated.tensor import Tensor
from opwright.runtime.core.attributes import coerce, leaf_types
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.formulas import metas_of, output_metas
from opwright.runtime.core.inference import Resolved, resolve
from opwright.runtime.core.keys import metas_key, spelled
from opwright.runtime.core.memo import remember
from opwright.runtime.core.pure import wrapper_of
from opwright.runtime.core.sizes import Real, Size
from opwright.runtime.core.tracing import flatten

if TYPE_CHECKING:
    from opwright.runtime.core.op import Op, Values

Found = TypeVar("Found")

_KINDS_KEPT = 4096
_VARIANTS_KEPT = 64  # for each kind, whose results may have sizes that depend on data
_VARYING = Tensor, Size, Real
known: dict[Any, Kind] = {}  # by the key that a lazy wrapper builds


class Kind:
    """The calls of an op whose inputs have certain metas, with certain attributes."""

    def __init__(self, op: Op, inputs: Values, attrs: Values) -> None:
        self.op = op
        self.inputs = metas = metas_of(inputs)
        self.attrs = attrs
        self._found: dict[Any, Any] = {}
        # The usual call has a tensor for each input, and its wrapper gives one tensor.
        self.function = None if None in metas else _flat_wrapper(op)
        types = leaf_types(attrs)
        self.takes_tensors = Tensor in types  # as attributes
        # With a named size, each call must tell its capture what it assumes.
        self.recurs = types.isdisjoint(_VARYING) and not any(
            [meta.symbolic for meta in flatten(metas)]
        )

    @cached_property
    def resolved(self) -> Resolved:
        return resolve(self.op, self.inputs, self.attrs)

    @cached_property
    def resolved_attrs(self) -> Values:
        """The attributes as gradients see them."""
        has_roles = any([attr.role for attr in self.op.attrs])
        return self.resolved.attrs if has_roles else self.attrs

    @cached_property
    def outputs(self) -> Values:
        return output_metas(self.op, self.resolved)

    @cached_property
    def differentiable(self) -> list[bool]:
        """For each input tensor, whether it can have a gradient."""
        pairs = zip(self.op.inputs, self.inputs, strict=True)
        return [p.differentiable for p, given in pairs for _ in flatten([given])]

    def once(self, work: Callable[..., Found], *arguments: Any) -> Found:
        """`work(self, *arguments)`, which is remembered."""
        key = work, arguments
        found: Found = self._found.get(key, self)
        if found is self:
            found = remember(self._found, key, work(self, *arguments), _VARIANTS_KEPT)
        return found


@cache
def _flat_wrapper(op: Op) -> Callable[..., Any] | None:
    if op.takes_lists or op.forward:
        return None
    is_tensor = not any([out.is_list or out.optional for out in op.outputs])
    return wrapper_of(op) if is_tensor else None


def kind_of_call(op: Op, inputs: Values, attrs: Values) -> Kind:
    """The kind of a call whose arguments `dispatch` has converted."""
    try:
        key = (op, *map(metas_key, inputs), spelled(attrs), None)
    except TypeError:  # an attribute holds a tensor
        return Kind(op, inputs, attrs)
    return known.get(key) or _kept(key, Kind(op, inputs, attrs))


def kind_as_passed(op: Op, key: Any, inputs: Values, attrs: Values) -> Kind | None:
    """The kind of a call for which `dispatch` would only convert the attributes."""
    if key is None or op.random or op.updates or op.takes_lists:
        return None
    if not all([type(each) is Tensor or each is None for each in inputs]):
        return None
    try:
        attrs = tuple(map(coerce, op.attrs, attrs))
    except OpError:
        return None  # `dispatch` says what is wrong
    if op.align and attrs[op.arguments.index(op.align) - len(inputs)] != -1:
        return None
    return _kept(key, Kind(op, inputs, attrs))


def _kept(key: Any, kind: Kind) -> Kind:
    return remember(known, key, kind, _KINDS_KEPT) if kind.recurs else kind
