"""Which axis of a picture or board holds its channels."""

from typing import Literal

type Layout = Literal["auto", "first", "last", "square"]
_FEW_CHANNELS = 4


def has_channels_first(shape: tuple[int, ...], layout: Layout) -> bool:
    """Whether a grid is [channels, height, width]. A fourth axis in front is a stack of such grids."""
    if len(shape) < 3 or layout == "last":
        return False
    if layout == "first":
        return True
    first, middle, last = shape[-3:]
    if layout == "square":
        return len(shape) == 3 and first < min(middle, last) and abs(middle - last) < middle - first
    if middle in (first, last):  # Two equal neighbours are the sides of a square.
        return middle != first
    if _is_clearly_shortest(last, min(first, middle)):
        return False
    return _is_clearly_shortest(first, min(middle, last)) or first > 2.5 * max(middle, last)


def _is_clearly_shortest(length: int, other: int) -> bool:
    """Grey, colour and short frame stacks are so common that up to four channels need less of a margin."""
    return other >= 1.5 * length if length <= _FEW_CHANNELS else other > 2 * length
