"""Answers calls of `paddle._C_ops`, each in a process of its own, since some crash it.

It reads pickled requests from its input, and imports nothing of Opwright.
"""

import os
import pickle
import resource
import signal
import sys

import numpy as np
import paddle
from paddle.base.core import DataType


def to_paddle(value, leaves):
    if isinstance(value, np.ndarray):
        tensor = paddle.to_tensor(value)
        tensor.stop_gradient = value.dtype.kind not in "fc" or leaves is None
        if leaves is not None:
            leaves.append(tensor)
        return tensor
    if isinstance(value, list | tuple):
        return [to_paddle(each, leaves) for each in value]
    if isinstance(value, np.dtype):
        return getattr(paddle, value.name)
    special = {"<cpu>": paddle.CPUPlace(), "<no dtype>": DataType.UNDEFINED}
    return special.get(value, value)


def to_numpy(value):
    if isinstance(value, list | tuple):
        return [to_numpy(each) for each in value]
    is_there = value is not None and (value._is_initialized() or 0 in value.shape)
    return np.array(value.numpy()) if is_there else None


def answer(send, name, arguments, count, seeds, unsigned):
    """Send the `count` results, then the gradients that `seeds` give to each input."""
    leaves = [] if seeds else None
    result = getattr(paddle._C_ops, name)(*to_paddle(arguments, leaves))
    outputs = list(result) if count > 1 else [result]
    send(to_numpy(outputs))
    if not seeds:
        return
    ends, grads = [], []
    for (at, item), seed in seeds.items():
        out = outputs[at] if item is None else outputs[at][item]
        if not out.stop_gradient:
            ends.append(out)
            signed = seed * np.sign(out.numpy()) if at in unsigned else seed
            grads.append(paddle.to_tensor(signed))
    if ends:
        paddle.autograd.backward(ends, grads)
    send([to_numpy(leaf.grad) for leaf in leaves])


def isolated(request):
    """What a child sent. A string in the last place says why it sent no more."""
    source, sink = os.pipe()
    if not (child := os.fork()):
        signal.alarm(20)
        with open(sink, "wb", buffering=0) as pipe:
            try:
                answer(lambda value: pickle.dump(value, pipe), *request)
            except Exception as error:
                pickle.dump(f"refused: {error}", pipe)
        os._exit(0)
    os.close(sink)
    with open(source, "rb") as pipe:
        data = pipe.read()
    _, status = os.waitpid(child, 0)
    return data + (pickle.dumps(f"crashed: status {status}") if status else b"")


if __name__ == "__main__":
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Paddle prints
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    paddle.disable_signal_handler()
    paddle.seed(1)
    paddle.to_tensor([1.0], stop_gradient=False).sum().backward()  # warms up for all
    pickle.dump(dir(paddle._C_ops), replies)
    while not replies.flush() and sys.stdin.buffer.peek(1):
        pickle.dump(isolated(pickle.load(sys.stdin.buffer)), replies)
