"""Tables of what has been worked out, which do not grow without end."""

from typing import Any, TypeVar

Found = TypeVar("Found")

MOST_KEPT = 16384


def remember(
    table: dict[Any, Any], key: Any, found: Found, most: int = MOST_KEPT
) -> Found:
    """Add to `table`, and start it afresh if it is full. Reading it costs no upkeep."""
    if len(table) >= most:
        table.clear()
    table[key] = found
    return found
