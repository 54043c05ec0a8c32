"""The kernel registry, keyed by name, backend, layout and dtype."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from types import CodeType
from typing import Any, NamedTuple, TypeVar

from opwright.runtime.core.backends import BACKENDS, CPU, Backend
from opwright.runtime.core.dtypes import KINDS, NAMES, as_dtype, expand_kinds
from opwright.runtime.core.errors import KernelError
from opwright.runtime.core.library import STANDARD, forget_plans, ops_of
from opwright.runtime.core.op import Op

F = TypeVar("F", bound=Callable[..., Any])

ANY_LAYOUT = "any"


class Kernel(NamedTuple):
    """A function from arrays to arrays, and how to call it."""

    name: str  # `scale`, or a variant of it such as `scale.host`
    # Exactly one of these three is set. `stage` comes from `kernel.expr`: it takes
    # `xp`, the resolved arguments and the outputs' metas, and returns the function.
    stage: Callable[..., Callable[..., Any]] | None = None
    module: str | None = None  # where a hand-written kernel is, until it is loaded
    function: Callable[..., Any] | None = None
    params: tuple[str, ...] | None = None  # what it is passed; by default, everything
    tensors: tuple[str, ...] = ()  # `Scalar` attributes that it takes as arrays
    host: tuple[str, ...] = ()  # arguments that it takes as NumPy arrays
    open_dtype: bool = False  # its result is converted to the op's dtype
    fresh: bool = False  # it is known to return new memory and to change no input
    silent: bool = False  # it is known to raise no floating-point warning
    helpers: tuple[str, ...] | None = None  # the modules that `stage` calls into

    @property
    def is_pure(self) -> bool:
        """Whether it surely reads nothing but its arguments."""
        return self.helpers is not None and all(map(says_pure, self.helpers))

    def load(self) -> Callable[..., Any]:
        """The hand-written function."""
        if self.function is not None:
            return self.function
        assert self.module is not None
        name = self.name.replace(".", "_")
        function: Callable[..., Any] = getattr(import_module(self.module), name)
        return function

    @property
    def is_stub(self) -> bool:
        """Whether all it does is raise `NotImplementedError`."""
        code = None if self.stage else getattr(self.load(), "__code__", None)
        return code is not None and _only_raises(code)


@cache
def _only_raises(code: CodeType) -> bool:
    if code.co_names != ("NotImplementedError",):
        return False
    return not any("RETURN" in each.opname for each in dis.get_instructions(code))


def says_pure(name: str) -> bool:
    module = import_module(name)
    package = import_module(module.__package__ or name)
    return bool(getattr(module, "PURE", getattr(package, "PURE", False)))


class Key(NamedTuple):
    backend: str
    layout: str
    dtype: str


# What `register_kernel` added: (library, kernel name) -> variant -> key -> kernel.
_registered: dict[tuple[str, str], dict[str, dict[Key, Kernel]]] = {}


def kernel_name(op: Op) -> str:
    return op.kernels[0].name if op.kernels else op.twin_of or op.name


def _variants(op: Op) -> dict[str, dict[Key, Kernel]]:
    return _registered.get((op.namespace.library, kernel_name(op)), {})


def has_registered_kernel(op: Op) -> bool:
    """Whether a user has replaced the op where `jit` and the bridges would run it."""
    tables = _variants(op).values()
    return any(key.backend in ("cpu", "cuda") for table in tables for key in table)


def register_kernel(
    name: str,
    *,
    backend: str = "cpu",
    layout: str = ANY_LAYOUT,
    dtypes: Iterable[Any] = NAMES,
    tensors: Iterable[str] = (),
    host: Iterable[str] | None = None,
    open_dtype: bool = False,
    fresh: bool = False,
    override: bool = False,
) -> Callable[[F], F]:
    """Register the decorated function as a kernel.

    `name` is `add` for a standard kernel and `acme.add` for a library's, followed by
    `.variant` for a variant. The function is called as `f(xp, *inputs, **attrs)`.
    A variant runs when the attributes named in `tensors` are given as tensors.
    With a parameter named after an output, the function also gets that output's meta.
    """
    library, variant, ops = _owners(name)
    names = [dtypes] if isinstance(dtypes, str | type) else dtypes
    kinds = tuple(n if n in tuple(KINDS) else as_dtype(n).name for n in names)
    keys = [Key(backend, layout, n) for n in NAMES if n in expand_kinds(kinds)]
    tensors, pinned = tuple(tensors), tuple(host or ())
    for argument in (*tensors, *pinned):
        if argument not in ops[0].arguments:
            raise KernelError(f"{ops[0].qualified_name} has no argument {argument!r}")
    declared = {kernel.name: kernel for kernel in ops[0].kernels}.get(variant)
    if "." in variant and not (tensors or declared):
        raise KernelError(f"the variant {name} must say which `tensors` it takes")

    def register(function: F) -> F:
        base = variant.partition(".")[0]
        table = _registered.setdefault((library, base), {}).setdefault(variant, {})
        # The library's own kernel may carry this decorator too.
        rival = (
            declared if declared and declared.module != function.__module__ else None
        )
        like = declared or Kernel(variant)
        kernel = Kernel(
            variant,
            function=function,
            params=_params(ops[0], function, like.params),
            tensors=tensors or like.tensors,
            host=like.host if host is None else pinned,
            open_dtype=open_dtype or like.open_dtype,
            fresh=fresh,
        )
        # A stub only holds a place, so it neither displaces a kernel nor blocks one.
        taken = [
            key
            for key in keys
            if (key in table and not table[key].is_stub)
            or (rival and _serves(ops[0], rival, key))
        ]
        if taken and not (override or kernel.is_stub):
            raise KernelError(
                f"the kernel {name} is already registered for {', '.join(taken[0])}; "
                "pass override=True to replace it"
            )
        table.update({key: kernel for key in keys if override or key not in taken})
        forget_plans()  # staged formulas hold other ops' kernels
        return function

    return register


def _params(
    op: Op, function: Callable[..., Any], declared: tuple[str, ...] | None
) -> tuple[str, ...] | None:
    """What a registered function is passed, if that is not just the op's arguments."""
    try:
        taken = inspect.signature(function).parameters
    except ValueError:  # a function written in C may not tell
        return declared
    outputs = [out.name for out in op.outputs]
    # By the time that a kernel runs, the operands have been aligned.
    params = [
        name
        for name in (op.arguments if declared is None else declared)
        if name in taken or name != op.align
    ]
    params += [name for name in outputs if name in taken and name not in params]
    return declared if tuple(params) == op.arguments else tuple(params)


def _owners(name: str) -> tuple[str, str, list[Op]]:
    """The library of a kernel's name, the rest of the name, and the ops that use it."""
    first, _, rest = name.partition(".")
    for library, variant in (STANDARD, name), (first, rest):
        try:
            ops = ops_of(library).values() if variant else ()
        except ModuleNotFoundError:
            continue
        base = variant.partition(".")[0]
        if users := [op for op in ops if kernel_name(op) == base]:
            return library, variant, users
    raise KernelError(f"no op uses a kernel called {name!r}")


def _serves(op: Op, declared: Kernel, key: Key) -> bool:
    """Whether a kernel from the spec holds the place `key`."""
    backend = BACKENDS.get(key.backend)
    return (
        backend is not None
        and backend.runs_xp_kernels
        and not op.has_formula  # beside one it is a speed-up, which a release may add
        and key.layout == ANY_LAYOUT
        and key.dtype in expand_kinds(op.dtype.accepts or NAMES)
        and not declared.is_stub
    )


def find_kernel(
    op: Op, backend: Backend, layout: str, dtype: str, tensors: frozenset[str]
) -> Kernel | None:
    """The best kernel, preferring a variant that takes just `tensors` as arrays."""
    keys = Key(backend.name, layout, dtype), Key(backend.name, ANY_LAYOUT, dtype)
    candidates = [
        table[key] for key in keys for table in _variants(op).values() if key in table
    ]
    if backend.runs_xp_kernels:
        candidates += op.kernels
    else:
        candidates += [_on_host(each) for each in op.kernels if _is_hosted(op, each)]
    if len(candidates) > 1:
        candidates.sort(key=lambda kernel: kernel.is_stub)
    for wanted in tensors, frozenset():
        for kernel in candidates:
            if frozenset(kernel.tensors) == wanted:
                return kernel
    return None


def _is_hosted(op: Op, kernel: Kernel) -> bool:
    """Whether the kernel takes only NumPy arrays, and so can serve any backend."""
    is_pinned = bool(op.inputs) and all(p.name in kernel.host for p in op.inputs)
    return is_pinned and {*kernel.tensors} <= {*kernel.host}


def _on_host(kernel: Kernel) -> Kernel:
    if stage := kernel.stage:
        return kernel._replace(stage=lambda _, *rest: stage(CPU.xp, *rest))
    function = kernel.load()
    return kernel._replace(
        function=lambda _, *inputs, **attrs: function(CPU.xp, *inputs, **attrs)
    )


def missing_kernel(op: Op, key: Key) -> KernelError:
    """The error for a call that no kernel serves. It lists what is registered."""
    rows = [
        f"{kernel.name}: {backend.name}, layout {ANY_LAYOUT}: "
        + ", ".join(op.dtype.accepts or ("any dtype",))
        for kernel in op.kernels
        for backend in BACKENDS.values()
        if backend.runs_xp_kernels and not kernel.is_stub
    ]
    for variant, table in _variants(op).items():
        places: dict[tuple[str, str], list[str]] = {}
        for each in (each for each in table if not table[each].is_stub):
            places.setdefault((each.backend, each.layout), []).append(each.dtype)
        rows += [
            f"{variant}: {backend}, layout {layout}: {', '.join(dtypes)}"
            for (backend, layout), dtypes in places.items()
        ]
    listing = "".join(f"\n  {row}" for row in rows) or " none"
    return KernelError(
        f"no kernel {kernel_name(op)} for backend {key.backend}, layout {key.layout} "
        f"and dtype {key.dtype}. Registered:{listing}"
    )
