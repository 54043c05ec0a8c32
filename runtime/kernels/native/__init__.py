"""Kernels in machine code, for large NumPy arrays. They load on first use."""
