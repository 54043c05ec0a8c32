"""The ops of acme."""

from acme.generated.backward import ops as _backward
from acme.generated.ops import *  # noqa: F403
from acme.generated.prim import ops as _prim

backward = _backward
prim = _prim
