"""Define an op once, in YAML. Everything else is generated.

Names load on first use, so the generator starts fast and runs even when the generated
code is broken.
"""

TYPE_CHECKING = False  # as `typing.TYPE_CHECKING`, without importing `typing`

if TYPE_CHECKING:
    from opwright.generated.backward import ops as _backward
    from opwright.generated.ops import *  # noqa: F403
    from opwright.generated.prim import ops as _prim
    from opwright.generated.tensor import Tensor as Tensor
    from opwright.runtime.bridges.onnx.exporting import ExportError as ExportError
    from opwright.runtime.bridges.onnx.exporting import to_onnx as to_onnx
    from opwright.runtime.bridges.registry import Done as Done
    from opwright.runtime.bridges.registry import Subgraph as Subgraph
    from opwright.runtime.bridges.registry import Unsupported as Unsupported
    from opwright.runtime.bridges.registry import register_bridge as register_bridge
    from opwright.runtime.bridges.registry import register_target as register_target
    from opwright.runtime.compiler.jit import jit as jit
    from opwright.runtime.core.backends import Backend as Backend
    from opwright.runtime.core.backends import register_backend as register_backend
    from opwright.runtime.core.backprop import gradients as gradients
    from opwright.runtime.core.creation import asarray as asarray
    from opwright.runtime.core.creation import from_dlpack as from_dlpack
    from opwright.runtime.core.creation import tensor as tensor
    from opwright.runtime.core.errors import ArgumentError as ArgumentError
    from opwright.runtime.core.errors import DeviceError as DeviceError
    from opwright.runtime.core.errors import DTypeError as DTypeError
    from opwright.runtime.core.errors import GradientError as GradientError
    from opwright.runtime.core.errors import IndexingError as IndexingError
    from opwright.runtime.core.errors import KernelError as KernelError
    from opwright.runtime.core.errors import OpError as OpError
    from opwright.runtime.core.errors import ShapeError as ShapeError
    from opwright.runtime.core.errors import TraceError as TraceError
    from opwright.runtime.core.mappers import register_mapper as register_mapper
    from opwright.runtime.core.meta import TensorMeta as TensorMeta
    from opwright.runtime.core.modes import enable_grad as enable_grad
    from opwright.runtime.core.modes import no_grad as no_grad
    from opwright.runtime.core.random import seed as seed
    from opwright.runtime.core.registry import register_kernel as register_kernel
    from opwright.runtime.graph.capturing import capture as capture
    from opwright.runtime.graph.capturing import infer as infer
    from opwright.runtime.graph.nodes import ProgramError as ProgramError
    from opwright.runtime.graph.program import Program as Program
    from opwright.runtime.importers.formats import from_onnx as from_onnx
    from opwright.runtime.importers.formats import from_paddle as from_paddle
    from opwright.runtime.importers.formats import load as load
    from opwright.runtime.native.threads import get_num_threads as get_num_threads
    from opwright.runtime.native.threads import set_num_threads as set_num_threads
    from opwright.runtime.transforms.derivatives import grad as grad
    from opwright.runtime.transforms.derivatives import jvp as jvp
    from opwright.runtime.transforms.derivatives import value_and_grad as value_and_grad
    from opwright.runtime.transforms.derivatives import vjp as vjp
    from opwright.runtime.transforms.jacobians import hessian as hessian
    from opwright.runtime.transforms.jacobians import jacobian as jacobian
    from opwright.runtime.transforms.mapping import vmap as vmap

    backward = _backward
    prim = _prim
else:
    import gc as _gc
    from importlib import import_module as _import
    from sys import modules as _modules

    _NAMES = {
        "generated.tensor": "Tensor",
        "runtime.bridges.onnx.exporting": "ExportError to_onnx",
        "runtime.bridges.registry": "Done Subgraph Unsupported register_bridge "
        "register_target",
        "runtime.compiler.jit": "jit",
        "runtime.native.threads": "get_num_threads set_num_threads",
        "runtime.core.backends": "Backend register_backend",
        "runtime.core.backprop": "gradients",
        "runtime.core.creation": "asarray from_dlpack tensor",
        "runtime.core.errors": "ArgumentError DeviceError DTypeError GradientError "
        "IndexingError KernelError OpError ShapeError TraceError",
        "runtime.core.mappers": "register_mapper",
        "runtime.core.meta": "TensorMeta",
        "runtime.core.random": "seed",
        "runtime.core.registry": "register_kernel",
        "runtime.core.modes": "enable_grad no_grad",
        "runtime.graph.capturing": "capture infer",
        "runtime.graph.nodes": "ProgramError",
        "runtime.graph.program": "Program",
        "runtime.importers.formats": "from_onnx from_paddle load",
        "runtime.transforms.derivatives": "grad jvp value_and_grad vjp",
        "runtime.transforms.jacobians": "hessian jacobian",
        "runtime.transforms.mapping": "vmap",
    }
    _HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}
    _NAMESPACES = ("backward", "prim")

    def _load_ops():
        if "opwright.generated.ops" in _modules:
            return _import("opwright.generated.ops")
        # Loading makes thousands of objects and no garbage, so collecting is wasted.
        was_enabled = _gc.isenabled()
        _gc.disable()
        try:
            _import("numpy")  # it loads faster here than from deep within our imports
            return _import("opwright.generated.ops")
        finally:
            if was_enabled:
                if not _gc.get_freeze_count():
                    _gc.freeze()  # with the next line, makes them old without a pass
                    _gc.unfreeze()
                _gc.enable()

    def __getattr__(name):
        if name == "__all__":
            return [
                *_HOMES,
                *_NAMESPACES,
                *_import("opwright.generated.ops").__all__,
            ]
        if name[0] != "_" and name not in ("codegen", "generated", "runtime"):
            ops = _load_ops()
            if name in _HOMES:
                value = getattr(_import(f"opwright.{_HOMES[name]}"), name)
            elif name in _NAMESPACES:
                value = _import(f"opwright.generated.{name}.ops")
            else:
                value = getattr(ops, name) if name in ops.__all__ else None
            if value is not None:
                globals()[name] = value
                return value
        raise AttributeError(f"module 'opwright' has no attribute {name!r}")

    def __dir__():
        return __getattr__("__all__")
