"""The CPU target: the loop IR as LLVM IR with explicit vectors."""
