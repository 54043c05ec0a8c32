"""The errors that ops raise. Each is also the builtin error a caller would expect."""


class OpError(Exception):
    """An op refused its arguments or could not run."""


class ArgumentError(OpError, TypeError, ValueError):
    """An argument has the wrong type or a value that the op does not take."""


class ShapeError(OpError, ValueError):
    """Shapes or axes do not fit together."""


class DTypeError(OpError, TypeError):
    """A dtype is unknown or not accepted."""


class DeviceError(OpError, RuntimeError):
    """A device is unavailable, or tensors are on different devices."""


class IndexingError(OpError, IndexError):
    """An index is malformed or out of range."""


class KernelError(OpError, RuntimeError):
    """A kernel is missing, is registered twice, failed, or contradicts its spec."""


class GradientError(OpError, RuntimeError):
    """A gradient cannot be computed, or would be wrong."""


class TraceError(OpError, TypeError):
    """A value is needed that does not exist while a function is being traced."""


def blame(error: OpError, context: str) -> None:
    """Put the op or the call in front of an error's message."""
    if not str(error).startswith(f"{context}: "):  # each trace passes the call on
        error.args = (f"{context}: {error}",)
