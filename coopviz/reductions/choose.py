"""A layout in which rows are reduced at the speed of memory."""

from __future__ import annotations

import math
from typing import Any

from coopviz.errors import whole
from coopviz.model.block import MAX_THREADS
from coopviz.model.layout import MAX_ROWS, Layout, Origin
from coopviz.model.report import Finding, plural
from coopviz.reductions.cuda import WARP, Arithmetic
from coopviz.reductions.plan import WIDEST_LOAD

_BLOCK = 128
_LOADS = 4  # of a thread, in flight together
_MOST_EVEN_LOADS = 7  # past this, more lanes with an uneven share are faster


def choose_layout(row_length: int, dtype: Any = "float32") -> Layout:
    """A fast layout for `cv.reduction(layout, axis=1)` on rows of this length. Its report's notes say why it is fast.

    >>> choose_layout(32, "float32").shape
    (64, 32)
    """
    length, dtype = whole(row_length, "row_length", 1, MAX_ROWS), Arithmetic.of("sum", dtype).dtype
    width = math.gcd(length, WIDEST_LOAD // dtype.itemsize)
    row_loads = length // width
    lanes = min(row_loads & -row_loads, WARP)  # the most that share a row evenly
    if row_loads // lanes <= _MOST_EVEN_LOADS:
        threads, passes = _BLOCK, max(1, _LOADS * lanes // row_loads)
    else:
        wanted = max(WARP, min(_BLOCK, -(-row_loads // 2)), -(-row_loads // _LOADS))
        threads = lanes = min(1 << (wanted - 1).bit_length(), MAX_THREADS)
        passes = 1
    abreast, loads = threads // lanes, -(-row_loads // lanes)
    layout = Layout(
        (abreast * passes, length),
        thread=f"i % {abreast} * {lanes} + j // {width} % {lanes}",
        slot=f"i // {abreast} * {loads * width} + j // {width * lanes} * {width} + j % {width}",
        block=threads,
        name=f"rows_of_{length}",
    )
    reasons = _reasons(width * dtype.itemsize, min(lanes, row_loads), loads * passes)
    notes = tuple(Finding("chosen", "note", reason) for reason in reasons)
    return layout._with(_origin=Origin(f"chosen for rows of {length:,} {dtype.name}", dtype.name, findings=notes))


def _reasons(load_bytes: int, lanes: int, loads: int) -> list[str]:
    widest = "the widest there is" if load_bytes == WIDEST_LOAD else "the widest that stays aligned in every row"
    if lanes == 1:
        sharing = "One thread takes a whole row and its neighbour the next, so no lanes need to be combined."
    elif lanes <= WARP:
        steps = plural((lanes - 1).bit_length(), "shuffle")
        sharing = f"{lanes} lanes of a warp read a row side by side, so loads coalesce and {steps} will combine it."
    else:
        sharing = f"{lanes:,} threads read a row side by side, so loads coalesce and a block needs only one barrier."
    if loads >= _LOADS - 1:
        latency = f"A thread has {loads:,} independent loads, which hide each other's latency."
    else:
        latency = f"A thread has {plural(loads, 'load')} a tile, so a block takes several tiles of a large batch."
    return [f"Each load takes {load_bytes} bytes, {widest}.", sharing, latency]
