"""Checks that an op agrees with its spec, on inputs drawn from the spec alone."""

from opwright.runtime.verify.outcomes import Outcome, Status
from opwright.runtime.verify.runner import assert_verified, reproduce, verify

__all__ = ["Outcome", "Status", "assert_verified", "reproduce", "verify"]
