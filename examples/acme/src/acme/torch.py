"""The torch target of acme."""

from acme.generated.torch import *  # noqa: F403
