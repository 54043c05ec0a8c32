"""The ops under test, and their side of a comparison."""

import numpy as np

import opwright as ow
from opwright.runtime.core.attributes import coerce
from opwright.runtime.core.dtypes import is_inexact
from opwright.runtime.core.library import ops_of
from opwright.runtime.core.tracing import flatten
from opwright.runtime.verify.cases import Case, are_finite, each_of
from opwright.runtime.verify.draw import draw

OPS = {name: op for name, op in ops_of().items() if not (op.forward or op.twin_of)}
_DTYPES = "float64 float32 complex128 complex64 int64 int32 uint8 bool".split()
# Results whose signs are a matter of choice. Their magnitudes are compared.
UNSIGNED = {"eigh": (1,), "svd": (0, 2)}
# The outputs that gradients are sent through, where that is not just the first.
_ENDS = {
    "cross_entropy_with_softmax": (1,),
    "eigh": (0, 1),
    "qr": (0, 1),
    "svd": (0, 1, 2),
}


def called(op, *arguments):
    """A case from positional arguments."""
    inputs = (*arguments, *[None] * len(op.inputs))[: len(op.inputs)]
    attrs = list(arguments[len(inputs) :])
    attrs += [attr.default for attr in op.attrs[len(attrs) :]]
    return Case(op, inputs, tuple(map(coerce, op.attrs, attrs)))


def in_single_precision(case):
    narrow = {"float64": "float32", "complex128": "complex64"}
    return case.mapped(
        lambda array: array.astype(narrow.get(array.dtype.name, array.dtype))
    )


def drawn(op):
    """The ordinary calls that `verify` draws, in dtypes that every library has."""
    return [
        case.but(strided=False)
        for case in draw(op, "cpu", 0, ordinary=True).cases
        if not case.error
        and all(a.dtype.name in _DTYPES for a in flatten(case.inputs + case.outputs))
    ]


def _tracked(case):
    def tensor(p, value):
        def each(array):
            needed = p.differentiable and is_inexact(array.dtype)
            return ow.tensor(array, requires_grad=needed)

        return each_of(value, each)

    return tuple(map(tensor, case.op.inputs, case.inputs))


def seeds_for(case):
    """A gradient for each result that takes one, by output and by place in a list."""
    if case.error or not are_finite(case.outputs):
        return {}
    if case.op.name.endswith("_") or not any(
        is_inexact(a.dtype) for a in flatten(case.inputs)
    ):
        return {}
    rng, seeds = np.random.default_rng(0), {}
    for at in _ENDS.get(case.op.name, (0,)):
        out = case.outputs[at]
        for item, array in enumerate(out) if isinstance(out, list) else [(None, out)]:
            if is_inexact(array.dtype) and array.size:
                real, imaginary = rng.uniform(-1, 1, (2, *array.shape))
                is_complex = np.iscomplexobj(array) and at not in UNSIGNED.get(
                    case.op.name, ()
                )
                seeds[at, item] = np.asarray(
                    real + 1j * imaginary if is_complex else real, array.dtype
                )
    return seeds


def gradients(case, seeds):
    """Our gradient for each input array, or None."""
    tensors = _tracked(case)
    outputs = case.apply(tensors)
    for (at, item), seed in seeds.items():
        out = outputs[at] if item is None else outputs[at][item]
        if at in UNSIGNED.get(case.op.name, ()):
            seed = seed * np.sign(out.detach().numpy())
        if out.requires_grad:
            out.backward(ow.tensor(seed), retain_graph=True)
    return [None if t.grad is None else t.grad.numpy() for t in flatten(tensors)]
