"""The hand-written half of `Tensor`. Its op methods and operators are generated."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from opwright.runtime.core import backprop, creation, indexing
from opwright.runtime.core.backends import Array, as_device, backend_of
from opwright.runtime.core.capturing import capturing
from opwright.runtime.core.dtypes import NAMES, DType, DTypeLike, as_dtype, kind_of
from opwright.runtime.core.errors import (
    ArgumentError,
    DeviceError,
    DTypeError,
    GradientError,
    ShapeError,
    TraceError,
)
from opwright.runtime.core.lending import lend
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape, TensorMeta
from opwright.runtime.core.sizes import Dim
from opwright.runtime.core.storage import Storage, set_tensor_class, watches
from opwright.runtime.core.tape import Leaf, Node, leaf_of
from opwright.runtime.core.views import View, detached, fresh, overlaps
from opwright.runtime.core.watching import note_use

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


class TensorBase:
    """Data, its meta, and its place in the autodiff graph."""

    __slots__ = (
        "__weakref__",
        "_data",
        "_key",
        "_leaf",
        "_meta",
        "_node",
        "_saved",
        "_storage",
        "_view",
    )

    _data: Array  # a `Traced` if it is traced; None while it is a stale view
    _meta: TensorMeta
    _key: TensorMeta | None  # `_meta` if `_data` is an array, and otherwise None
    _node: Node | None
    _leaf: Leaf | None  # unset until it first requires a gradient; it is kept after
    _saved: bool  # unset, unless a gradient saved it while it had no `_storage`
    _storage: Storage | None
    _view: View | None

    # Makes `array + tensor` call `Tensor.__radd__`, which keeps the gradient.
    __array_priority__ = 1000

    def __init_subclass__(cls) -> None:
        set_tensor_class(cls)

    @property
    def meta(self) -> TensorMeta:
        return self._meta

    @property
    def shape(self) -> Shape:
        return self._meta.shape

    @property
    def dtype(self) -> DType:
        return self._meta.dtype

    @property
    def device(self) -> str:
        return self._meta.device

    @property
    def ndim(self) -> int:
        return self._meta.ndim

    @property
    def size(self) -> Dim:
        """The number of elements."""
        return self._meta.size

    @property
    def T(self: Any) -> Tensor:
        """A view with the axes reversed."""
        return std.transpose(self, _reversed_axes(self._meta.ndim))

    @property
    def mT(self: Any) -> Tensor:
        """A view with the last two axes swapped."""
        return std.transpose(self, (*range(self.ndim - 2), -1, -2))

    @property
    def requires_grad(self: Any) -> bool:
        tensor = fresh(self)
        if tensor._key is None and tensor._meta.inexact:
            return bool(tensor._data.trace.follows(tensor))
        if tensor._key and (graph := capturing()):
            graph.asked[id(tensor)] = tensor
        return tensor._node is not None

    @requires_grad.setter
    def requires_grad(self: Any, wanted: bool) -> None:
        if bool(wanted) == self.requires_grad:
            return
        if self._key is None or not self.is_leaf:
            raise GradientError("only a leaf can change requires_grad; use detach()")
        if not self._meta.inexact:
            raise DTypeError(f"a tensor of {self.dtype} cannot require a gradient")
        if overlaps(self):  # each element of a leaf is updated by itself
            self._data = self._data.copy()
        leaf = self._leaf = leaf_of(self) or Leaf(self._meta)
        leaf.frozen = not wanted
        self._node = leaf if wanted else None
        self._view = None

    @property
    def is_leaf(self: Any) -> bool:
        """Whether no recorded op made this tensor."""
        return not self.requires_grad or isinstance(self._node, Leaf)

    @property
    def grad(self) -> Tensor | None:
        """What `backward` has added up for this leaf. Set it to None to start over."""
        if self._key is None and capturing():
            raise TraceError(
                "a captured function cannot read the grad of an argument; pass that "
                "as an argument too"
            )
        leaf = leaf_of(self)
        return leaf.grad if leaf else None

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is not None and getattr(value, "_meta", None) is not self._meta:
            raise ArgumentError(f"grad must be None or a tensor that is {self._meta}")
        if leaf := leaf_of(self):
            leaf.grad = value
        elif value is not None:
            raise GradientError("only a leaf that requires a gradient has a grad")

    def backward(
        self: Any,
        grad: Any = None,
        *,
        retain_graph: bool | None = None,
        create_graph: bool = False,
    ) -> None:
        """Add this tensor's gradient to the `grad` of each leaf that it depends on.

        `grad` is the gradient of this tensor itself; a scalar needs none. The graph is
        freed unless it is retained. With `create_graph`, the gradients have graphs too.
        """
        backprop.backward(self, grad, retain_graph, create_graph)

    def detach(self: Any) -> Tensor:
        """The same memory, outside the graph."""
        if fresh(self)._key is None or capturing():
            return std.stop_gradient(self)
        return detached(self)

    def to(
        self: Any, device: DTypeLike | None = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """This tensor on `device` and as `dtype`; itself if it already is.

        A dtype may also come alone, as in `x.to("float64")`.
        """
        if dtype is None and (not isinstance(device, str) or device in NAMES):
            device, dtype = None, device
        result: Tensor = fresh(self)
        if dtype is not None and as_dtype(dtype) != result.dtype:
            result = std.cast(result, dtype)
        if device is not None and as_device(device) != result.device:
            result = std.copy_to(result, as_device(device))
        return result

    def _concrete(self: Any) -> Tensor:
        tensor = fresh(self)
        while tensor._key is None:
            tensor = fresh(tensor._data.trace.value_of(tensor))
        if watches:
            note_use([tensor])
            if graph := capturing():
                graph.observe(tensor)
        return tensor

    def numpy(self) -> np.ndarray[Any, Any]:
        """The data as a NumPy array, which shares memory on the CPU.

        It is read-only, since autodiff could not see a change made through it.
        """
        tensor = self._concrete()
        to_numpy = backend_of(tensor.device).to_numpy
        array: np.ndarray[Any, Any] = to_numpy(tensor._data).view()
        array.setflags(write=False)
        return array

    def item(self) -> Any:
        """The only element, as a Python number."""
        data = self._data
        if type(data) is np.ndarray and data.size == 1 and not watches:
            return data.item()
        if self.size != 1:
            raise ShapeError(f"{self._meta} is not a single number")
        return self.numpy().item()

    def tolist(self) -> Any:
        is_at_hand = type(self._data) is np.ndarray and not watches
        return (self._data if is_at_hand else self.numpy()).tolist()

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> Any:
        if self.device != "cpu":
            raise DeviceError(
                f"a tensor on {self.device} is not copied to the host unasked; call "
                "numpy()"
            )
        return np.array(self._handed_over().numpy(), dtype, copy=copy)

    def _handed_over(self: Any) -> Tensor:
        """Itself, for a conversion that may happen unasked, as in `math.sin(x)`."""
        tensor = fresh(self)
        if tensor._key is None:
            tensor._data.trace.hand_over(tensor)
        return tensor

    def __dlpack__(self, **options: Any) -> Any:
        tensor = self._concrete()
        array = tensor._data if options.get("copy") else lend(tensor)
        return backend_of(tensor.device).on(tensor.device, array.__dlpack__)(**options)

    def __dlpack_device__(self) -> Any:
        return self._concrete()._data.__dlpack_device__()

    __getitem__ = indexing.get
    __setitem__ = indexing.put

    def __len__(self) -> int:
        if not self.ndim:
            raise ArgumentError("a 0-d tensor has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self: Any, value: Any) -> bool:
        return bool(std.equal(self, value).any())

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float((self if self._key else self._handed_over()).item())

    def __complex__(self) -> complex:
        return complex(self._handed_over().item())

    def __index__(self) -> int:
        if kind_of(self.dtype) != "int" or self.ndim:
            raise DTypeError(f"{self._meta} is not an integer")
        return int(self)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __reduce__(self) -> tuple[Any, ...]:
        # The class is named only so that unpickling imports it.
        state = self._handed_over().numpy(), self.device, self.requires_grad, self.grad
        return _unpickle, (type(self), *state)

    def __repr__(self: Any) -> str:
        if fresh(self)._key is None:
            return f"Tensor(traced, {self._meta})"
        array = self.numpy()
        if array.dtype.kind == "V":  # NumPy does not align bfloat16 when it prints
            array = array.astype("float32")
        parts = [np.array2string(array, separator=", ", prefix="Tensor(")]
        if self.ndim > 1 or "..." in parts[0]:
            parts.append(f"shape={self.shape}")
        parts.append(f"dtype={self.dtype}")
        if self.device != "cpu":
            parts.append(f"device={self.device!r}")
        if node := self._node:
            op = node.op or (node.parents[0].op if node.parents else None)
            parts.append(f"op={op.qualified_name}" if op else "requires_grad=True")
        return f"Tensor({', '.join(parts)})"


@cache
def _reversed_axes(ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim))[::-1]


def _unpickle(
    _: type, data: Array, device: str, requires_grad: bool, grad: Tensor | None
) -> Tensor:
    tensor = creation.tensor(data, None, device, requires_grad or grad is not None)
    tensor.grad, tensor.requires_grad = grad, requires_grad
    return tensor
