"""Comparing one call with a peer's: its values, and then its gradients."""

import numpy as np
import scipy.stats
from peers.differences import Verdicts
from peers.library import UNSIGNED, gradients, seeds_for

from opwright.runtime.core.errors import OpError
from opwright.runtime.core.tracing import flatten
from opwright.runtime.verify.cases import labels

# Paddle holds `float` attributes in single precision, whatever the dtype of the call.
_DOUBLE, _SINGLE = {"Paddle": 1e-6, "PyTorch": 1e-7}, 1e-4
_ENOUGH_DRAWS = 100  # of fewer random numbers, only the shape and dtype are compared
# Ops that read one triangle. The Hermitian parts of their gradients are compared too.
_HERMITIAN = "cholesky", "eigh", "eigvalsh"


def judge(verdicts: Verdicts, case, ask):
    """Compare `case` with what `ask(case, seeds)` gives.

    That is the peer's results by name, and its gradient for each input array. In place of
    either, a string says why there is none.
    """
    seeds = seeds_for(case)
    values, grads = ask(case, seeds)
    if isinstance(values, str):
        return verdicts.skip(case, values)
    peer = verdicts.peer
    found = (
        ("refusal", case.error) if case.error else _in_values(verdicts, case, values)
    )
    verdicts.add(case, "values", found)
    if found or not seeds:
        return None
    if isinstance(grads, str) or all(each is None for each in grads):
        return verdicts.skip(case, f"no gradient: {grads}")
    try:
        ours = gradients(case, seeds)
    except OpError as error:
        return verdicts.add(case, "gradients", ("refusal", error))
    triples = [
        (name, np.zeros_like(b) if a is None else a, b)
        for name, a, b in zip(
            labels(case.op.inputs, case.inputs), ours, grads, strict=True
        )
        if b is not None
    ]
    verdicts.add(case, "gradients", _first_difference(peer, case, triples))
    if case.op.name in _HERMITIAN:
        triples = [(name, _hermitian(a), _hermitian(b)) for name, a, b in triples]
        verdicts.add(
            case, "Hermitian gradients", _first_difference(peer, case, triples)
        )
    return None


def _hermitian(matrices):
    return matrices + matrices.conj().swapaxes(-1, -2)


def _in_values(verdicts, case, theirs):
    assert theirs, "the peer gave nothing to compare"
    triples = []
    for at, (out, ours) in enumerate(zip(case.op.outputs, case.outputs, strict=True)):
        if ours is None or out.name not in theirs:
            continue
        pair = flatten([ours]), flatten([theirs[out.name]])
        if len(pair[0]) != len(pair[1]):
            return "shape", f"{out.name} is absent or has another length"
        change = np.abs if at in UNSIGNED.get(case.op.name, ()) else np.asarray
        triples += [
            (out.name, change(a), change(b)) for a, b in zip(*pair, strict=True)
        ]
    for name, a, b in triples:
        if a.dtype != b.dtype:
            verdicts.add(
                case, "dtypes", ("dtype", f"{name}: {a.dtype} against {b.dtype}")
            )
    return _first_difference(verdicts.peer, case, triples)


def _first_difference(peer, case, triples):
    """None, or the part in which two arrays differ, and how."""
    for name, ours, theirs in triples:
        if ours.shape != theirs.shape:
            return "shape", f"{name}: {ours.shape} against {theirs.shape}"
        wrong = ~_agree(peer, case, ours, theirs)
        if not wrong.any() or case.op.name in ("empty", "empty_like"):
            continue
        if not case.op.random:
            return "value", f"{name}: {ours[wrong][:4]} against {theirs[wrong][:4]}"
        if ours.size >= _ENOUGH_DRAWS and not _are_alike(ours, theirs):
            return "value", f"{name}: the distributions differ"
    return None


def _are_alike(*samples):
    """Whether two samples may have one distribution."""
    rounded = [sample.ravel().round(4) for sample in samples]
    return scipy.stats.ks_2samp(*rounded, method="asymp").pvalue > 1e-6


def _agree(peer, case, ours, theirs):
    if ours.dtype.kind not in "fc" or theirs.dtype.kind not in "fc":
        return np.asarray(ours == theirs)
    dtypes = {array.dtype.name for array in [ours, theirs, *flatten(case.inputs)]}
    tolerance = _SINGLE if dtypes & {"float32", "complex64"} else _DOUBLE[peer]
    # Sums cancel, so small results are held to a part of the usual size.
    finite = np.abs(theirs[np.isfinite(theirs)])
    floor = tolerance * max(np.median(finite) if finite.size else 0, 0.1)
    with np.errstate(all="ignore"):
        return np.asarray(np.isclose(ours, theirs, tolerance, floor, equal_nan=True))
