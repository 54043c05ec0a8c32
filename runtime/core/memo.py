"""Tables of what has been worked out, which do not grow without end."""

from typing import Any, TypeVar

Found = TypeVar("Found")

MOST_KEPT = 16384


def remember(
    table: dict[Any, Any], key: Any, found: Found, most: int = MOST_KEPT
) -> Found:
    """Add to `table`, which forgets its oldest entries. Reading it costs no upkeep."""
    table[key] = found
    if len(table) > most:
        # Listing the keys takes time, so a large table makes room for several.
        for old in list(table)[: most // 128 - most]:
            table.pop(old, None)
    return found
