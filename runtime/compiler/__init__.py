"""The compiler: from a captured program to fused kernels. See docs/compiler.md."""
