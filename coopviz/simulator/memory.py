"""Local, shared and global memory: cells with tags, and the pointers that lead to them.

An address is an array's number, shifted left by ARRAY_SHIFT, plus a byte offset. Every thread reaches its own copy of
a local array by the same address, and every block its own shared array, unless the address names another block.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from coopviz.model.report import runs
from coopviz.simulator.limits import MAX_ELEMENTS, Limit
from coopviz.simulator.provenance import Data, Op, Tags, filled, spread
from coopviz.simulator.races import Races, Touches

if TYPE_CHECKING:
    from coopviz.simulator.machine import Machine

ARRAY_SHIFT, RANK_SHIFT = 44, 39
_BITS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_BLOCK_SHIFT = 24  # past any offset in shared memory
_PAGE = 64  # bytes


class Memory:
    """One variable. Cell `k` of copy `c` is at `k * copies + c`; cells are halved when an access needs it."""

    def __init__(self, machine: Machine, name: str, space: str, size: int, element: int, initial: int = 0) -> None:
        self.machine = machine
        self.name, self.space, self.size = name, space, size
        self.element = element  # bytes, for naming a place in it
        self.initial = initial  # the tag of what was never written
        self.copies = {"local": machine.threads.count, "shared": len(machine.threads.blocks), "global": 1}[space]
        self.number = len(machine.memories)
        self.address = self.number << ARRAY_SHIFT
        machine.memories.append(self)
        self.grain = 0  # bytes a cell; 0 until the first access
        self.cells = np.zeros(0, np.uint8)
        self.tags: Tags = None
        self.races = None if space == "local" else Races(machine, self.cell_name)
        self.is_input = False

    def allocate(self, grain: int, size: int) -> None:
        count = -(-size // grain) * self.copies
        self.machine.reserve(count * (grain + 2))
        self.grain, self.cells = grain, np.zeros(count, _BITS[grain])
        self.tags = np.full(count, self.initial, np.int32) if self.initial else None

    def fill(self, array: np.ndarray, tags: Tags) -> None:
        self.grain, self.cells, self.tags = array.itemsize, array.ravel().copy().view(_BITS[array.itemsize]), tags

    def reset(self, threads: np.ndarray) -> None:
        """A local variable's declaration is reached again."""
        if self.tags is not None:
            self.tags.reshape(-1, self.copies)[:, threads] = self.initial

    def _touches(self) -> dict[str, Touches]:
        return self.races.touches if self.races else {}

    def _halve(self) -> None:
        self.machine.reserve(4 * len(self.cells))
        self.grain //= 2
        self.cells = self.cells.view(_BITS[self.grain]).reshape(-1, self.copies, 2).transpose(0, 2, 1).ravel()
        if self.tags is not None:
            halves = self.machine.graph.low(self.tags), self.machine.graph.high(self.tags)
            self.tags = np.stack([half.reshape(-1, self.copies) for half in halves], axis=1).ravel()
        for touches in self._touches().values():
            touches.halve(self.copies)

    def locate(self, owners: Any, offsets: Any, size: int) -> list[np.ndarray]:
        """The cells of an access, lowest part first."""
        bits = size | (offsets if isinstance(offsets, int) else int(np.bitwise_or.reduce(offsets)))
        if not self.grain:
            self.allocate(bits & -bits, self.size)
        while self.grain > bits & -bits:
            self._halve()
        return [self._cell(offsets + part if part else offsets) + owners for part in range(0, size, self.grain)]

    def _cell(self, offsets: Any) -> Any:
        return offsets // self.grain * self.copies

    def cell_name(self, cell: int) -> str:
        index = cell // self.copies * self.grain // self.element
        return self.name if self.size == self.element and self.space != "global" else f"{self.name}[{index}]"

    def read(self, parts: list[np.ndarray], dtype: np.dtype) -> Data:
        bits = self.cells[parts[0]] if len(parts) == 1 else np.stack([self.cells[part] for part in parts], axis=1)
        numbers = bits.view(dtype).ravel()
        if self.tags is None:
            return numbers, None
        tags = [self.tags[part] for part in parts]
        while len(tags) > 1:
            tags = list(map(self.machine.graph.join, tags[::2], tags[1::2]))
        return numbers, tags[0] if np.count_nonzero(tags[0]) else None

    def _cut(self, tags: Tags, parts: int) -> list[Tags]:
        if tags is None or parts == 1:
            return [tags] * parts
        graph = self.machine.graph
        return self._cut(graph.low(tags), parts // 2) + self._cut(graph.high(tags), parts // 2)

    def retag(self, parts: list[np.ndarray], tags: Tags) -> None:
        if tags is not None and self.tags is None:
            self.tags = np.zeros(len(self.cells), np.int32)
        if self.tags is not None:
            for part, piece in zip(parts, self._cut(tags, len(parts)), strict=True):
                self.tags[part] = 0 if piece is None else piece

    def write(self, parts: list[np.ndarray], data: Data) -> None:
        if len(parts) == 1:
            self.cells[parts[0]] = data[0].view(self.cells.dtype)
        else:
            bits = np.ascontiguousarray(spread(data[0], parts[0])).view(self.cells.dtype).reshape(-1, len(parts))
            for k, part in enumerate(parts):
                self.cells[part] = bits[:, k]
        self.retag(parts, data[1])

    def holds(self, parts: list[np.ndarray], data: Data) -> np.ndarray:
        """Where the cells hold these very values: equal in their bits and in what they were made from."""
        graph, (numbers, tags) = self.machine.graph, self.read(parts, data[0].dtype)
        bits = _BITS[numbers.itemsize]
        old, new = filled(tags, numbers), filled(data[1], numbers)
        alike = (graph.digests(old) == graph.digests(new)) & ((old < 0) == (new < 0))
        return alike & (numbers.view(bits) == data[0].view(bits))

    def is_as_given(self, tags: Tags) -> bool:
        """Whether values read from here are constants, or what the caller put here."""
        graph, nodes = self.machine.graph, np.maximum(0 if tags is None else tags, 0)
        own = (graph.op[nodes] == Op.ELEMENT) & (graph.right[nodes] == self.number)
        return tags is None or bool(np.all(own | (tags == 0)))

    def touch(self, kind: str, parts: list[np.ndarray], threads: np.ndarray, same: np.ndarray | None = None) -> None:
        if self.races:
            for part in parts:
                self.races.touch(kind, part, threads, len(self.cells), same)

    def numbers(self, dtype: np.dtype) -> np.ndarray:
        return self.cells.view(dtype)

    def contents(self, dtype: np.dtype) -> tuple[np.ndarray, ...]:
        """Of a global array, for each element: its number, its tag, its last writer or -1, and when that wrote."""
        parts = self.locate(0, np.arange(0, self.size, dtype.itemsize), dtype.itemsize)
        numbers, tags = self.read(parts, dtype)
        return numbers, filled(tags, numbers), *(column[parts[0]] for column in self._writers())

    def _writers(self) -> tuple[np.ndarray, np.ndarray]:
        """The thread, or -1, and the time of the last write to each cell."""
        thread, time = np.full(len(self.cells), -1, np.int32), np.zeros(len(self.cells), np.int32)
        for kind, touches in self._touches().items():
            if kind != "read":
                thread, time = np.where(touches.time > time, touches.thread, thread), np.maximum(time, touches.time)
        return thread, time

    def check_defined(self) -> None:
        """Report an undefined value that was left in a global array."""
        if self.tags is not None and len(cells := np.flatnonzero((tags := self.machine.graph.poisoned(self.tags)) < 0)):
            machine, (writers, times) = self.machine, self._writers()
            (cause, line), who = machine.graph.causes[-1 - tags[cells[0]]], writers[cells[:1]]
            machine.recorder.at(machine.ordering.lines[times[cells[0]]], who)
            message = f"{machine.threads.doing(who, 'store')} an undefined value in {self.cell_name(cells[0])}"
            machine.recorder.find("undefined", "fault", f"{message}: {cause} (line {line})", who, array=self.name)


class SparseMemory(Memory):
    """A global array that is huge or of unknown length. Only the pages touched are kept, in order of first touch."""

    def attach(self, dtype: np.dtype, values: Callable[[np.ndarray], np.ndarray], traced: bool) -> None:
        self.dtype, self.values, self.traced = dtype, values, traced
        self.pages: dict[int, int] = {}
        self.grain, self.cells = dtype.itemsize, np.zeros(_PAGE // dtype.itemsize, _BITS[dtype.itemsize])
        self.tags = np.zeros(len(self.cells), np.int32)

    def _cell(self, offsets: Any) -> Any:
        pages, inverse = np.unique(offsets // _PAGE, return_inverse=True)
        known = len(self.pages)
        slots = np.array([self.pages.setdefault(page, len(self.pages)) for page in pages.tolist()])
        if len(self.pages) > known:
            self._bring(pages[slots >= known], known)
        return (slots[inverse] * _PAGE + offsets % _PAGE) // self.grain

    def _bring(self, pages: np.ndarray, slot: int) -> None:
        size = self.dtype.itemsize
        if len(self.pages) * _PAGE // size > MAX_ELEMENTS:
            raise Limit(f"the simulator touches at most {MAX_ELEMENTS:,} elements of {self.name}")
        if (lacking := len(self.pages) * _PAGE // self.grain - len(self.cells)) > 0:
            room = (0, max(lacking, len(self.cells)))
            self.cells, self.tags = np.pad(self.cells, room), np.pad(filled(self.tags, self.cells), room)
            for touches in self._touches().values():
                touches.grow(room[1])
        elements = (pages[:, None] * (_PAGE // size) + np.arange(_PAGE // size)).ravel()
        offsets = slot * _PAGE + np.arange(len(elements)) * size
        tags = self.machine.graph.add(Op.ELEMENT, elements, self.number) if self.traced else None
        parts = [(offsets + part) // self.grain for part in range(0, size, self.grain)]
        self.write(parts, (self.values(elements), tags))

    def cell_name(self, cell: int) -> str:
        slot, offset = divmod(cell * self.grain, _PAGE)
        return f"{self.name}[{(list(self.pages)[slot] * _PAGE + offset) // self.element}]"


class Accesses:
    """Loads and stores through pointers, with their checks."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.shared: list[Memory] = []
        self.remote: dict[int, tuple[int, np.ndarray]] = {}  # for a block, the last access to it from its cluster
        self.renamed = np.zeros((4, machine.threads.count), np.int32)  # the last two tags compared, before and after
        self.any_renamed = False

    def settled(self, threads: np.ndarray, data: Data) -> Data:
        """A value about to be stored, with what the thread's last comparison showed about it."""
        numbers, tags = data
        if tags is None or not self.any_renamed:
            return data
        old_a, old_b, new_a, new_b = self.renamed[:, threads]
        return numbers, np.where(tags <= 0, tags, np.where(tags == old_a, new_a, np.where(tags == old_b, new_b, tags)))

    def cells(self, threads: np.ndarray, pointer: Data) -> np.ndarray:
        """A number for what each thread points to. Unlike the address, it tells the blocks' shared arrays apart."""
        t, addresses = self.machine.threads, spread(pointer[0], threads)
        shared = np.isin(addresses >> ARRAY_SHIFT, [memory.number for memory in self.shared])
        blocks, ranks = t.block[threads], (addresses >> RANK_SHIFT) % 32 * shared
        owners = np.where(ranks > 0, blocks - blocks % t.cluster + ranks - 1, blocks) * shared
        return addresses - (ranks << RANK_SHIFT) + (owners << _BLOCK_SHIFT)

    def _pieces(self, threads: np.ndarray, pointer: Data, size: int, verb: str) -> Iterator[tuple[Memory, Any, list]]:
        """For each array that the pointers reach: the positions in `threads` that stay inside it, and their cells.

        `verb` names the access in findings. With none, it is the simulator's own, and is neither checked nor shown.
        """
        machine, t = self.machine, self.machine.threads
        addresses = spread(pointer[0], threads)
        numbers = (addresses + (1 << ARRAY_SHIFT - 1)) >> ARRAY_SHIFT
        if pointer[1] is not None:
            numbers[self._undefined(threads, pointer[1], verb)] = -1
        uniform = not np.count_nonzero(numbers - numbers[0])
        for number in [int(numbers[0])] if uniform else np.unique(numbers).tolist():
            at: Any = slice(None) if uniform else np.flatnonzero(numbers == number)
            who = threads[at]
            if not 0 < number < len(machine.memories):
                if verb and (pointer[1] is None or pointer[1][at].min() >= 0):
                    message = f"{t.doing(who, verb)} through a pointer that leads to no array"
                    machine.recorder.find("out-of-bounds", "fault", message, who)
                continue
            memory = machine.memories[number]
            machine.spend(0 if memory.space == "local" else 3)
            offsets = addresses[at] - memory.address
            owners = who if memory.space == "local" else t.block[who] if memory.space == "shared" else 0 * who
            if memory.space == "shared" and verb:
                owners, offsets = self._across_cluster(who, owners, offsets)
                machine.recorder.access(self.shared.index(memory), verb != "read", who, offsets, size)
            if (outside := offsets.view(np.uint64) >= max(memory.size - size + 1, 0)).any():
                if verb:
                    self._overrun(memory, who[outside], offsets[outside], verb)
                at, owners, offsets = np.arange(len(threads))[at][~outside], owners[~outside], offsets[~outside]
            if len(offsets):
                self.check_alignment(threads[at], offsets, size)
                yield memory, at, memory.locate(owners, offsets, size)

    def _undefined(self, threads: np.ndarray, tags: np.ndarray, verb: str) -> np.ndarray:
        machine = self.machine
        if tags.max() > 0:
            machine.depends_on_data("an address")
        if (undefined := tags < 0).any() and verb:
            cause, line = machine.graph.causes[-1 - tags[undefined][0]]
            message = (
                f"{machine.threads.doing(threads[undefined], verb)} at an undefined address: {cause} (line {line})"
            )
            machine.recorder.find("undefined", "fault", message, threads[undefined])
        return undefined

    def _across_cluster(self, who: np.ndarray, owners: np.ndarray, offsets: np.ndarray) -> tuple[Any, Any]:
        cluster = self.machine.threads.cluster
        if offsets.max() < 1 << RANK_SHIFT - 1:
            return owners, offsets
        ranks = ((offsets + (1 << RANK_SHIFT - 1)) >> RANK_SHIFT) - 1
        mapped = (ranks >= 0) & (ranks < cluster)
        targets = np.where(mapped, owners - owners % cluster + ranks, owners)
        for block in np.unique(targets[targets != owners]).tolist():
            self.remote[block] = self.machine.ordering.now, who[(targets == block) & (owners != block)]
        return targets, offsets - ((ranks + 1) << RANK_SHIFT) * mapped

    def _overrun(self, memory: Memory, threads: np.ndarray, offsets: np.ndarray, verb: str) -> None:
        t = self.machine.threads
        indices = offsets[t.block[threads] == t.block[threads[0]]] // memory.element
        length = memory.size // memory.element
        extent = "before its start" if indices.max() < 0 else f"but it has {length:,} element{'s' * (length != 1)}"
        if memory is self.machine.dynamic_shared:
            extent = f"but the launch gives it shared_bytes={memory.size}"
        message = f"{t.doing(threads, verb)} {memory.name} at index {runs(indices, 4)}, {extent}"
        self.machine.recorder.find("out-of-bounds", "fault", message, threads, array=memory.name, index=indices[0])

    def check_exits(self) -> None:
        """A block must not exit while others of its cluster may still use its shared memory."""
        machine, t = self.machine, self.machine.threads
        for block, (time, who) in self.remote.items():
            if time > machine.ordering.of_cluster[block]:
                machine.recorder.at(machine.ordering.lines[time], who)
                message = f"{t.doing(who, 'use')} the shared memory of block {t.blocks[block]}, which may have exited"
                machine.recorder.find("race", "fault", f"{message}, since no cluster barrier follows", who)

    def check_alignment(self, threads: np.ndarray, offsets: np.ndarray, size: int) -> None:
        if np.bitwise_or.reduce(offsets) % size and not self.machine.recorder.seen("misaligned"):
            who = threads[offsets % size != 0]
            message = (
                f"{self.machine.threads.doing(who, 'make')} a {size}-byte access at an address that is no multiple"
            )
            self.machine.recorder.find("misaligned", "note", f"{message} of {size}, which a GPU may refuse", who)

    def load(self, threads: np.ndarray, pointer: Data, dtype: np.dtype, kind: str = "read") -> Data:
        """`kind` is one of those in `races`, or "volatile"."""
        numbers, tags = np.zeros(len(threads), dtype), None
        for memory, at, parts in self._pieces(threads, pointer, dtype.itemsize, "read"):
            data = memory.read(parts, dtype)
            flag = kind == "volatile" and dtype.kind in "iub" and memory.is_as_given(data[1])
            memory.touch("poll" if flag else "read" if kind == "volatile" else kind, parts, threads[at])
            self.machine.polls += flag or kind in ("atomic", "poll")
            if flag:
                self.machine.ordering.acquire(threads[at], self.cells(threads, pointer)[at])
            if isinstance(at, slice):
                return data
            tags = self._unread(threads) if tags is None else tags
            numbers[at], tags[at] = data[0], filled(data[1], at)
        return numbers, self._unread(threads) if tags is None else tags

    def _unread(self, threads: np.ndarray) -> np.ndarray:
        return np.full(len(threads), self.machine.undefined("it was read out of bounds"), np.int32)

    def store(self, threads: np.ndarray, pointer: Data, data: Data, kind: str = "write") -> None:
        numbers, tags = self.settled(threads, (spread(data[0], threads), data[1]))
        if kind == "volatile":
            kind = "atomic" if tags is None and numbers.dtype.kind in "iub" else "write"
            if kind == "atomic":
                self.machine.ordering.release(threads, self.cells(threads, pointer))
        for memory, at, parts in self._pieces(threads, pointer, numbers.itemsize, "write"):
            who, piece = threads[at], (numbers[at], None if tags is None else tags[at])
            plain = memory.races is not None and kind == "write"
            memory.touch(kind, parts, who, memory.holds(parts, piece) if plain else None)
            memory.write(parts, piece)
            if memory.space == "global":
                self.machine.check_doubts(who)
            if plain:
                self._check_together(memory, parts, who, piece)

    def _check_together(self, memory: Memory, parts: list[np.ndarray], threads: np.ndarray, data: Data) -> None:
        """Threads that have just written one cell in the same step."""
        assert memory.races
        winners = memory.races.touches["write"].thread[parts[0]]
        if (losers := winners != threads).any():
            differ = losers & ~memory.holds(parts, data)
            if differ.any():
                now = self.machine.ordering.now
                memory.races.report("write", "write", parts[0][differ], threads[differ], winners[differ], now)
            else:
                memory.races.note_same(parts[0], threads, losers)

    def retag(self, threads: np.ndarray, pointer: Data, size: int, tags: np.ndarray) -> None:
        """Change the tags of values that stay as they are. The input, which many threads read, keeps its own."""
        for memory, at, parts in self._pieces(threads, pointer, size, ""):
            if not memory.is_input:
                memory.retag(parts, tags[at])
