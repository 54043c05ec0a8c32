"""What users may do about the memory that large results reuse."""

from opwright.runtime.native.memory import release as release
