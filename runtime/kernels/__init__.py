"""Hand-written kernels: functions from checked arrays to arrays."""

PURE = True  # results depend on the arguments alone, so calls may be replayed
