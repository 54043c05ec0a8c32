"""Tables of what has been worked out, which do not grow without end."""

from typing import Any, TypeVar

Found = TypeVar("Found")

MOST_KEPT = 16384
_FEW = 64  # listing more keys for each new entry is slow, so half of them go at once


def remember(
    table: dict[Any, Any], key: Any, found: Found, most: int = MOST_KEPT
) -> Found:
    """Add to `table`, which forgets its oldest entries. Reading it costs no upkeep."""
    table[key] = found
    if len(table) > most:
        kept = most if most <= _FEW else most // 2
        for old in list(table)[:-kept]:
            table.pop(old, None)
    return found
