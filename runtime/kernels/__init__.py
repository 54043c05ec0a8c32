"""Hand-written kernels: functions from checked arrays to arrays."""
