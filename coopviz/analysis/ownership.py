"""Whether a layout gives every element a place of its own."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from coopviz.model.block import MAX_THREADS
from coopviz.model.layout import Layout, MemoryLayout
from coopviz.model.report import Finding, Report, plural, runs


def ownership(layout: Layout | MemoryLayout) -> Report:
    if isinstance(layout, MemoryLayout):
        findings = [*_addresses(layout)]
    else:
        findings = [*_collisions(layout), *_overruns(layout), *_copies(layout), *_idle(layout)]
    return Report(layout._label(), (*findings, *layout._origin.findings))


def _collisions(layout: Layout) -> Iterator[Finding]:
    threads, slots, elements = layout.table().T
    again = (threads[1:] == threads[:-1]) & (slots[1:] == slots[:-1])  # rows are sorted and distinct
    if again.any():
        row, registers = int(again.argmax()), _count_runs(again)
        first, second = elements[row : row + 2]
        yield Finding(
            "collision",
            "fault",
            f"Thread {threads[row]} keeps both {layout._label(first)} and {layout._label(second)} in slot {slots[row]}"
            + f", one of {registers:,} registers with more than one element" * (registers > 1)
            + ".",
            {
                "thread": threads[row],
                "slot": slots[row],
                "elements": [layout._coords(first), layout._coords(second)],
                "registers": registers,
            },
        )


def _overruns(layout: Layout) -> Iterator[Finding]:
    table, origin = layout.table(), layout._origin
    declared = origin.threads or range(layout.threads)
    limits = {  # None is no upper limit
        "thread": (declared.start, min(declared.stop, layout.threads)),
        "slot": (0, origin.slots),
        "element": (0, layout.size),
    }
    for column, (what, (start, stop)) in zip(table.T, limits.items(), strict=True):
        outside = (column < start) if stop is None else (column < start) | (column >= stop)
        if outside.any():
            row = int(outside.argmax())
            thread, slot, element = table[row]
            allowed = f"start at {start}" if stop is None else f"run from {start} to {stop - 1}"
            held = f"element {element}" if what == "element" else layout._label(element)
            message = f"Thread {thread} holds {held} in slot {slot}, but {what}s {allowed}."
            witness = {"thread": thread, "slot": slot, "element": layout._coords(element), "rows": outside.sum()}
            yield Finding("out-of-bounds", "fault", message, witness)
    if layout.threads > MAX_THREADS:
        message = f"It spreads over {layout.threads:,} threads, and one block launches at most {MAX_THREADS:,}."
        yield Finding("unchecked", "note", message, {"threads": layout.threads})


def _copies(layout: Layout) -> Iterator[Finding]:
    copies = layout._copies()
    if (unowned := np.flatnonzero(copies == 0)).size:
        others = f", one of {unowned.size:,} such elements" * (unowned.size > 1)
        witness = {"element": layout._coords(unowned[0]), "count": unowned.size}
        yield Finding("unowned", "fault", f"No thread holds {layout._label(unowned[0])}{others}.", witness)
    if (most := copies.max()) > 1:
        element = copies.argmax()
        holders = sorted({thread for thread, _ in layout.owners(*layout._coords(element))})
        which = "Each element has" if copies.min() == most else "Elements have up to"
        message = (
            f"{which} {most:,} copies: {layout._label(element)} is in thread{'s' * (len(holders) > 1)} {runs(holders)}."
        )
        witness = {"element": layout._coords(element), "copies": most, "threads": holders[:MAX_THREADS]}
        yield Finding("replicated", "note", message, witness)


def _idle(layout: Layout) -> Iterator[Finding]:
    threads = layout.table()[:, 0]
    busy = threads[np.r_[True, threads[1:] != threads[:-1]]]
    if (idle := np.setdiff1d(np.arange(layout.threads), busy)).size:
        who = f"Threads {runs(idle)} hold" if idle.size > 1 else f"Thread {idle[0]} holds"
        yield Finding("idle", "note", f"{who} nothing.", {"threads": idle[:MAX_THREADS], "count": idle.size})


def _addresses(memory: MemoryLayout) -> Iterator[Finding]:
    offsets, size = memory.offsets().ravel(), memory._origin.slots
    ordered = np.sort(offsets)
    if (again := ordered[1:] == ordered[:-1]).any():
        offset, shared = ordered[again.argmax()], _count_runs(again)
        first, second = np.flatnonzero(offsets == offset)[:2]
        others = f", one of {shared:,} offsets with more than one element" * (shared > 1)
        message = f"Both {memory._label(first)} and {memory._label(second)} lie at offset {offset}{others}."
        witness = {"offset": offset, "elements": [memory._coords(first), memory._coords(second)], "offsets": shared}
        yield Finding("collision", "fault", message, witness)
    if (outside := (offsets < 0) if size is None else (offsets < 0) | (offsets >= size)).any():
        element = outside.argmax()
        buffer = "before the buffer's start" if size is None else f"outside a buffer of {plural(size, 'element')}"
        message = f"{memory._label(element)} lies at offset {offsets[element]}, {buffer}."
        witness = {"element": memory._coords(element), "offset": offsets[element], "count": outside.sum()}
        if size is None and memory._formula is None:  # such as a CuTe layout, whose strides may be negative
            message = f"Offsets go down to {ordered[0]}, so the pointer is taken to lie inside its buffer."
            yield Finding("assumed", "note", message, witness)
        else:
            yield Finding("out-of-bounds", "fault", message, witness)


def _count_runs(flags: np.ndarray) -> int:
    return int(flags[0]) + int(np.count_nonzero(flags[1:] & ~flags[:-1]))
