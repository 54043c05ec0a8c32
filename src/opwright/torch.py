"""The torch target of opwright."""

from opwright.generated.torch import *  # noqa: F403
