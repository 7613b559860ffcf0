"""Pictures of thread layouts and memory layouts."""

from __future__ import annotations

from typing import Any

import numpy as np

from coopviz.model.layout import Layout, MemoryLayout
from coopviz.model.report import plural
from coopviz.views.figure import grid_figure
from coopviz.views.grid import Grid, Mark, thread_grid
from coopviz.views.page import Page
from coopviz.views.theme import AMBER, RAMPS, Colors, by_warp, gradient

_PURPLE = "#9333ea"


def draw_layout(layout: Layout, *, color: str | None = None) -> Page:
    facts = [layout._origin.description, f"{plural(layout.threads, 'thread')} × {plural(layout.slots, 'slot')}"]
    if layout.replicate > 1:
        facts.append(f"up to {layout.replicate:,} holders an element")
    caption = " · ".join([*filter(None, facts), "T = thread, r = slot (register)"])
    figure = grid_figure(tile_grid(layout), holders_grid(layout), color=color)
    return Page([figure], title=_title(layout), caption=caption)


def tile_grid(layout: Layout, **more: Any) -> Grid:
    """The tile, each cell with the threads and slots that hold it."""
    thread, slot, element = layout.table().T
    same = (thread[1:] == thread[:-1]) & (slot[1:] == slot[:-1])
    colliding, outside = np.r_[same, False] | np.r_[False, same], _outside(layout)
    inside = (element >= 0) & (element < layout.size)
    copies = layout._copies()
    marks = [
        Mark("collision", np.unique(element[colliding & inside])),
        Mark("unowned", np.flatnonzero(copies == 0), AMBER),
        Mark("out of bounds", np.unique(element[outside & inside]), _PURPLE),
    ]
    if not inside.all():
        thread, slot, element = layout.table()[inside].T
    colors = _thread_colors(layout.warp_size) | {
        "slot": Colors("slot", note="hue = slot")
        if layout.slots <= 8
        else gradient("slot", layout.slots - 1, "darker = later slot"),
        "replicas": gradient("count", int(copies.max()), "darker = more holders"),
    }
    usual = {
        "label": "T{thread}\nr{slot}",
        "hover": "thread {thread} · slot {slot}",
        "link": "thread",
        "name": layout.name or "",
        "empty": "held by no thread",
        "marks": marks,
        "wrap": _wrap(layout.size),
    }
    return Grid(layout.shape, {"thread": thread, "slot": slot}, colors, cells=element, **usual | more)


def holders_grid(*layouts: Layout) -> Grid:
    """The block as warps by lanes. Threads that hold nothing are empty."""
    holders = np.flatnonzero(_thread_counts([layout.table()[:, 0] for layout in layouts]))
    strays = np.flatnonzero(_thread_counts([layout.table()[_outside(layout), 0] for layout in layouts]))
    threads = max(int(holders.max(initial=0)) + 1, *(layout.threads for layout in layouts))
    warp_size, marks = layouts[0].warp_size, [Mark("out of bounds", strays, _PURPLE)]
    return thread_grid(
        threads, warp_size, holders, colors=_thread_colors(warp_size), marks=marks, empty="holds nothing"
    )


def draw_memory(memory: MemoryLayout) -> Page:
    offsets = memory.offsets().ravel()
    _, index, counts = np.unique(offsets, return_inverse=True, return_counts=True)
    declared = memory._origin.slots
    marks = [
        Mark("collision", np.flatnonzero(counts[index] > 1)),
        Mark("out of bounds", np.flatnonzero((offsets < 0) | (declared is not None and offsets >= declared)), _PURPLE),
    ]
    width = memory.shape[-1]
    run = max(1, width // 8) if width % 8 == 0 else 1
    colors = {
        "column": Colors(
            "column", RAMPS, run, f"colour = offset mod {width:,}, so a plain row-major tile has straight stripes"
        ),
        "offset": gradient("offset", int(offsets.max()), "darker = higher offset"),
    }
    fields = {"offset": offsets, "column": offsets % width}
    grid = Grid(
        memory.shape,
        fields,
        colors,
        label="{offset}",
        hover="offset {offset}",
        link="offset",
        marks=marks,
        name=memory.name or "",
        wrap=_wrap(memory.size),
        cell=(30, 56),
    )
    facts = [
        memory._origin.description,
        f"each element's offset in memory, from {offsets.min():,} to {offsets.max():,}",
    ]
    return Page([grid_figure(grid)], title=_title(memory), caption=" · ".join(filter(None, facts)))


def _title(tile: Layout | MemoryLayout) -> str:
    return " ".join(filter(None, [tile.name or "layout", tile._origin.dtype, str(list(tile.shape))]))


def _wrap(size: int) -> int:
    """Cells a row for a tile of rank 1: 32, or the power of two that keeps it about square."""
    return max(32, 2 ** (size.bit_length() // 2))


def _thread_colors(warp_size: int) -> dict[str, Colors]:
    # 31 colours, so that the same lane of two warps differs
    return {
        "warp": by_warp(warp_size),
        "thread": Colors("thread", RAMPS[:31], note="colour = thread, repeating every 31"),
    }


def _thread_counts(threads: list[np.ndarray]) -> np.ndarray:
    return np.bincount(np.concatenate([each[each >= 0] for each in threads]))


def _outside(layout: Layout) -> np.ndarray:
    """The rows whose thread, slot or element lies outside what the layout declares."""
    thread, slot, element = layout.table().T
    threads = layout._origin.threads or range(layout.threads)
    stray = (thread < threads.start) | (thread >= min(threads.stop, layout.threads))
    return (
        stray | (slot < 0) | (slot >= (layout._origin.slots or layout.slots)) | (element < 0) | (element >= layout.size)
    )
