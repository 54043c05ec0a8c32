"""The CUDA target: the loop IR as CUDA C, launched through CuPy."""
