"""A layout in which rows are reduced at the speed of memory."""

from __future__ import annotations

import math
from typing import Any

from coopviz.errors import whole
from coopviz.model.layout import MAX_ROWS, Layout, Origin
from coopviz.model.report import Finding, plural
from coopviz.reductions.cuda import WARP, Arithmetic
from coopviz.reductions.plan import WIDEST_LOAD

_BLOCK = 128
_LONG_ROW_BLOCK = 512
_LOADS = 4  # a thread, all in flight together
_MOST_STRIDED_LOADS = 8


def choose_layout(row_length: int, dtype: Any = "float32") -> Layout:
    """A fast layout for `cv.reduction(layout, axis=1)` on rows of this length. Its report's notes say why it is fast.

    >>> choose_layout(32, "float32").shape
    (64, 32)
    """
    length = whole(row_length, "row_length", 1, MAX_ROWS)
    dtype = Arithmetic.of("sum", dtype).dtype
    width = math.gcd(length, WIDEST_LOAD // dtype.itemsize)
    return rows_layout(length, dtype.name, width, *_shape(length // width))


def _shape(loads: int) -> tuple[int, int, int]:
    """For a row of so many loads: the threads that share a row, the block's threads, and the rows of each thread."""
    even = min(loads & -loads, WARP)
    if loads // even <= _MOST_STRIDED_LOADS:
        return even, _BLOCK, max(1, _LOADS // (loads // even))
    lanes = min(max(WARP, 1 << (loads // _LOADS).bit_length() - 1), _LONG_ROW_BLOCK)
    return lanes, lanes, 1


def rows_layout(length: int, dtype: str, width: int, lanes: int, threads: int, passes: int) -> Layout:
    side_by_side, loads = threads // lanes, -(-length // (width * lanes))
    layout = Layout(
        (side_by_side * passes, length),
        thread=f"i % {side_by_side} * {lanes} + j // {width} % {lanes}",
        slot=f"i // {side_by_side} * {loads * width} + j // {width * lanes} * {width} + j % {width}",
        block=threads,
        name=f"rows_of_{length}",
    )
    notes = (Finding("chosen", "note", plural(loads, "load")),)
    return layout._with(_origin=Origin(f"rows of {length} {dtype}", dtype, findings=notes))
