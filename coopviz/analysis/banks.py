"""Shared-memory bank conflicts when the threads of a layout access their elements in a memory layout."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from coopviz.analysis.rows import distinct, numbered
from coopviz.errors import InputError, one_of, whole
from coopviz.model.dtypes import as_dtype
from coopviz.model.layout import Layout, MemoryLayout
from coopviz.model.report import Finding, Report, Result, plural, runs

BANKS = 32
WORD_BYTES = 4
_WIDEST_ACCESS = 16  # bytes


@dataclass(frozen=True, eq=False, repr=False)
class Banks(Result):
    """How shared memory serves a layout.

    Each thread accesses `vector` consecutive slots at once. The hardware serves one such instruction in phases of
    `lanes_per_phase` lanes, and a phase takes as many passes as one bank has distinct words to give. `ways` is the
    most passes of any phase (1 is conflict-free), `passes` their total, and `phases` the total without conflicts.

    `bank` and `cell_ways` have the tile's shape: each element's first bank, and the most words that its bank gives
    in any phase that touches it (0 if none does). `worst` has a row (thread, slot, element, word) for each element
    of the first phase that takes `ways` passes.
    """

    report: Report
    layout: Layout
    memory: MemoryLayout
    dtype: str
    vector: int
    lanes_per_phase: int
    ways: int
    passes: int
    phases: int
    bank: np.ndarray
    cell_ways: np.ndarray
    worst: np.ndarray

    def _details(self) -> list[str]:
        width = self.vector * as_dtype(self.dtype).itemsize
        cost = "no conflicts" if self.ways == 1 else f"{self.passes:,} passes where {self.phases:,} would do"
        return [f"{width}-byte accesses ({self.vector} x {self.dtype}), {self.lanes_per_phase} lanes a phase: {cost}"]


def banks(layout: Layout, memory: MemoryLayout, dtype: Any, *, vector: int | None = None) -> Banks:
    """The bank conflicts of every thread loading or storing its elements, slot by slot.

    `vector` is the number of elements in one access. Left out, it is the most, up to 16 bytes, for which every
    thread's consecutive slots lie at consecutive, aligned offsets.

    >>> column = Layout((32, 32), thread="i", slot="j")
    >>> [banks(column, MemoryLayout((32, 32), f"i * {n} + j"), "float32", vector=1).ways for n in (32, 33)]
    [32, 1]
    """
    kind = as_dtype(dtype)
    threads, slots, elements = _rows(layout, memory).T
    offsets = memory.offsets().ravel()[elements]
    vector = _vector(vector, kind.itemsize, threads, slots, offsets)

    # One phase moves at most one word from each bank, so wide accesses go by half and quarter warps.
    access_bytes = vector * kind.itemsize
    lanes = min(layout.warp_size, BANKS * WORD_BYTES // max(access_bytes, WORD_BYTES))
    phase = numbered(threads // lanes, slots // vector)
    words = offsets * kind.itemsize // WORD_BYTES
    load = _bank_load(phase, words)
    passes = np.zeros(phase.max() + 1, np.int64)
    np.maximum.at(passes, phase, load)
    cell_ways = np.zeros(layout.size, np.int64)
    np.maximum.at(cell_ways, elements, load)

    in_worst = phase == passes.argmax()
    worst = np.stack([column[in_worst] for column in (threads, slots, elements, words)], axis=1)
    ways = int(passes.max())
    findings = list(memory._origin.findings)
    if ways > 1:
        findings.append(_conflict(layout, worst[load[in_worst] == ways], ways, vector))
    if layout.warp_size == 64:
        message = "A 64-lane wave is taken to use 32 banks, in phases of consecutive lanes; AMD GPUs vary in both."
        findings.append(Finding("assumed", "note", message))
    return Banks(
        Report(f"banks of {layout._label()} over {memory.name or 'memory'}", tuple(findings)),
        layout,
        memory,
        kind.name,
        vector,
        lanes,
        ways,
        passes=int(passes.sum()),
        phases=len(passes),
        bank=memory.offsets() * kind.itemsize // WORD_BYTES % BANKS,
        cell_ways=cell_ways.reshape(layout.shape),
        worst=worst,
    )


def _rows(layout: Layout, memory: MemoryLayout) -> np.ndarray:
    if not isinstance(layout, Layout):
        raise InputError(f"layout must be a thread layout (parse reads one from text), not {layout!r:.80}")
    if not isinstance(memory, MemoryLayout):
        raise InputError(f"memory must be a memory layout (parse reads one from text), not {memory!r:.80}")
    if layout.shape != memory.shape:
        raise InputError(f"the thread layout has shape {list(layout.shape)}, and the memory {list(memory.shape)}")
    whole(np.abs(memory.offsets()).max(), "a shared-memory offset", high=2**40)
    table = layout.table()
    if (outside := (table[:, 2] < 0) | (table[:, 2] >= layout.size)).any():
        thread, _, element = table[outside.argmax()]
        raise InputError(f"thread {thread} holds {layout._label(element)}, which is outside the tile and has no offset")
    return table


def _vector(wanted: int | None, element_bytes: int, threads: np.ndarray, slots: np.ndarray, offsets: np.ndarray) -> int:
    def fits(width: int) -> bool:
        if len(slots) % width:
            return False
        thread, slot, offset = (column.reshape(-1, width) for column in (threads, slots, offsets))
        consecutive = (run == run[:, :1] // width * width + np.arange(width) for run in (slot, offset))
        return all(matches.all() for matches in consecutive) and (thread == thread[:, :1]).all()

    widths = [width for width in (1, 2, 4, 8, 16) if width * element_bytes <= _WIDEST_ACCESS]
    widest = next(width for width in reversed(widths) if fits(width))
    if wanted is None:
        return widest
    if (width := one_of(whole(wanted, "vector"), "vector, in elements,", widths)) > widest:
        raise InputError(
            f"vector={width} needs each run of {width} slots at consecutive, aligned offsets, "
            f"and these layouts allow at most vector={widest}"
        )
    return width


def _bank_load(phase: np.ndarray, words: np.ndarray) -> np.ndarray:
    """For each element, the distinct words that its bank gives in its phase. Lanes share one word for free.

    An aligned 8-byte element loads its second bank exactly as its first, so the first word stands for both.
    """
    group = numbered(phase, words % BANKS)
    return np.bincount(group[distinct(group, words)])[group]


def _conflict(layout: Layout, rows: np.ndarray, ways: int, vector: int) -> Finding:
    bank = rows[0, 3] % BANKS
    threads, slots, elements, words = rows[rows[:, 3] % BANKS == bank].T
    slot = int(slots[0]) // vector * vector
    message = (
        f"Threads {runs(threads)} need {plural(ways, 'different word')} from bank {bank} in the access that starts at "
        f"slot {slot}: a {ways}-way conflict."
    )
    witness = {"ways": ways, "bank": bank, "slot": slot, "threads": np.unique(threads), "words": np.unique(words)}
    return Finding("bank-conflict", "note", message, witness | {"elements": [layout._coords(e) for e in elements]})
