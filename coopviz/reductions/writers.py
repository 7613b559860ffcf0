"""The body of a kernel that reduces tiles.

In its text `t` runs over the threads, `k` over a thread's loads, `i` over a load's items, `p` over a thread's partial
results and `u` over the tiles of a block; `e` is an element and `o` an output.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from coopviz.expr.fitting import separate
from coopviz.model.kernel import Expect
from coopviz.model.report import plural
from coopviz.reductions.cuda import FULL_MASK, WARP, Arithmetic, TooLarge, halving, repeat, times, under, when
from coopviz.reductions.indexing import Indexer
from coopviz.reductions.plan import Holdings, Plan

SHARED_BYTES = 48 * 1024
MAX_TILES_PER_BLOCK = 16
_BYTES_PER_THREAD = 64  # in flight, to hide the latency of memory
_BYTES_PER_BLOCK = 4096  # with less, starting blocks takes longer than loading
_REGISTER_PARTIALS = 32
_BUSY_GRID = 256  # tiles share a block only while this many blocks remain
_MOST_PASSES = 16  # through shared memory
_WINDOW = 1024  # outputs for which a thread keeps a partial result in local memory


class Writer(ABC):
    """What every body has: finding the block's tiles, loading, and finishing outputs from shared memory."""

    together = 1  # tiles a block

    def __init__(self, held: Holdings, arithmetic: Arithmetic, one_tile: Expect, tiles: int) -> None:
        self.held, self.arithmetic, self.one_tile, self.tiles = held, arithmetic, one_tile, tiles
        self.tile_size, self.outputs = math.prod(one_tile.shape), math.prod(one_tile.output_shape)
        self.indexer, span = Indexer(), len(held.elements)
        self.member = ["t >= 0"] * (held.first > 0) + [f"t < {span}"] * (held.first + span < held.threads)

    @abstractmethod
    def body(self) -> list[str]: ...

    @abstractmethod
    def reasons(self) -> list[str]:
        """The sentences that explain the body."""

    @abstractmethod
    def _add(self, value: str) -> list[str]:
        """The lines that add item `i` of the load at `e` to its partial result."""

    def _loading_reasons(self, partials: str) -> list[str]:
        held = self.held
        loads = f"{plural(held.loads.shape[1], 'load')} of {held.width * self.arithmetic.dtype.itemsize} bytes"
        reasons = [f"A thread reduces its own elements, from {loads}, to {partials}."]
        if (held.counted != (held.elements >= 0)).any():
            reasons.append("Of the threads that hold the same element, only the lowest counts it.")
        return reasons

    def _start(self) -> list[str]:
        lines = [f"const int t = {f'(int)threadIdx.x - {self.held.first}' if self.held.first else 'threadIdx.x'};"]
        if self.tiles % self.together:
            start, last = f"blockIdx.x * {self.together}LL", f"{self.tiles - self.together}LL"
            lines += [
                "// The last block steps back to stay inside the batch, and does not store what is already done.",
                f"const long long tile = min({start}, {last});",
                f"const int done = {start} - tile;",
            ]
        else:
            lines.append(f"const long long tile = blockIdx.x{f' * {self.together}LL' * (self.together > 1)};")
        return [*lines, f"x += {times('tile', self.tile_size)};", f"y += {times('tile', self.outputs)};"]

    def _loads(self) -> list[str]:
        held, arithmetic = self.held, self.arithmetic
        element, present = self.indexer.index("e", held.loads, "tk", self.one_tile.shape)
        add = repeat("i", held.width, self._add(arithmetic.read("v" if held.width == 1 else "v[i]")))
        counted = self.indexer.condition("counts", held.counted[:, :: held.width], held.loads >= 0, "tk")
        address = "e" if held.addresses is None else self.indexer.index("address", held.addresses, "e")[0]
        address = self._in_tile(self.tile_size, address)
        if held.width == 1:
            load = [f"const {arithmetic.stored} v = x[{address}];"]
        else:
            vector, size = arithmetic.vector(held.width), held.width * arithmetic.dtype.itemsize
            load = [f"__align__({size}) {arithmetic.stored} v[{held.width}];"]
            load.append(f"*({vector}*)v = *(const {vector}*)(x + {address});")
        step = self._each_tile([*load, *["// Replicas count once."] * bool(counted), *when(counted, add)])
        loads = repeat("k", held.loads.shape[1], [f"const int e = {element};", *when(present, step)], unroll=True)
        return when(self.member, loads)

    def _shuffle(self, total: str, distance: int | str) -> str:
        return self.arithmetic.update(total, f"__shfl_xor_sync({FULL_MASK}, {total}, {distance})")

    def _finish(self, deliver: list[str], cell: str, count: int | str, window: int) -> list[str]:
        """`deliver` fills the cells of `window` outputs from `base` on, and one thread folds the `count` of each."""
        arithmetic, windowed = self.arithmetic, window < self.outputs
        fold = [f"{arithmetic.type} total = {arithmetic.identity};"]
        fold += under(f"for (int n = 0; n < {count}; ++n)", [arithmetic.update("total", f"cell[{cell}]")])
        start = "base + " * windowed + "threadIdx.x"
        end = f"min(base + {window}, {self.outputs})" if windowed else self.outputs
        each_output = f"for (int o = {start}; o < {end}; o += {self.held.threads})"
        lines = [*deliver, "__syncthreads();", *under(each_output, self._each_tile([*fold, *self._result("total")]))]
        if windowed:
            return under(f"for (int base = 0; base < {self.outputs}; base += {window})", [*lines, "__syncthreads();"])
        return lines

    def _result(self, total: str) -> list[str]:
        store = f"y[{self._in_tile(self.outputs, 'o')}] = {self.arithmetic.rounded(total)};"
        return when(["u >= done"] * bool(self.tiles % self.together), [store])

    def _in_tile(self, stride: int, index: str) -> str:
        return f"{times('u', stride)} + {index}" if self.together > 1 else index

    def _each_tile(self, body: list[str]) -> list[str]:
        return repeat("u", self.together, body, unroll=True)


class PlannedWriter(Writer):
    """Follows a plan: every item's partial result is known beforehand, so it can stay in a register."""

    def __init__(
        self, held: Holdings, arithmetic: Arithmetic, one_tile: Expect, tiles: int, plan: Plan, together: int | None
    ) -> None:
        super().__init__(held, arithmetic, one_tile, tiles)
        self.plan, self.partials = plan, plan.outputs.shape[1]
        self.deliveries = np.bincount(plan.outputs[plan.outputs >= 0])  # how many partials each output gets
        self.together = min(tiles, together or self._worthwhile())

    def _worthwhile(self) -> int:
        """How many tiles a block should take."""
        tile_bytes = self.tile_size * self.arithmetic.dtype.itemsize
        wanted = max(_BYTES_PER_THREAD * self.held.threads, _BYTES_PER_BLOCK) // tile_bytes
        return max(1, min(wanted, MAX_TILES_PER_BLOCK, _REGISTER_PARTIALS // self.partials, self.tiles // _BUSY_GRID))

    def body(self) -> list[str]:
        deliver = self._through_shared() if self.deliveries.max() > 1 else self._store()
        return [*self._start(), "", *self._declare(), *self._loads(), *self._shuffles(), "", *deliver]

    def reasons(self) -> list[str]:
        reasons = self._loading_reasons(plural(self.partials, "partial result"))
        if distances := ", ".join(map(str, self.plan.distances)):
            reasons.append(f"Lanes at xor distances {distances} work on the same outputs, so shuffles combine them.")
        if (most := self.deliveries.max()) > 1:
            meet = "then meet in shared memory, after a block barrier"
            reasons.append(f"Up to {most} partial results for an output {meet}.")
        else:
            reasons.append("One lane then has each whole output, so there is no shared memory and no barrier.")
        return reasons + [f"A block takes {self.together} tiles, to keep more loads in flight."] * (self.together > 1)

    def _declare(self) -> list[str]:
        comment, identity = "// Each thread reduces the elements that it holds.", self.arithmetic.identity
        declaration = f"{self.arithmetic.type} {self._acc(str(self.partials), str(self.together))}"
        if self.together * self.partials == 1:
            return [comment, f"{declaration} = {identity};"]
        return [comment, f"{declaration};", *self._each_partial([f"{self._acc()} = {identity};"])]

    def _add(self, value: str) -> list[str]:
        return [self.arithmetic.update(self._acc(self.indexer.index("p", self.plan.parts, "ki")[0]), value)]

    def _shuffles(self) -> list[str]:
        if not (distances := self.plan.distances):
            return []
        if len(distances) > 2 and distances[0] == distances[-1] << len(distances) - 1:
            steps = halving(distances[0], [self._shuffle(self._acc(), "d")], distances[-1])
        else:
            steps = [self._shuffle(self._acc(), distance) for distance in distances]
        return ["", "// Lanes that work on the same output combine.", *self._each_partial(steps)]

    def _store(self) -> list[str]:
        store = self._each_tile(self._result(self._acc()))
        return [
            "// One lane stores each output.",
            *self._deliver("o", self.plan.outputs, self.one_tile.output_shape, [], store),
        ]

    def _through_shared(self) -> list[str]:
        """Each delivery has its own cell. When the cells do not all fit, a window of outputs goes at a time."""
        plan, arithmetic = self.plan, self.arithmetic
        outputs, most = self.outputs, int(self.deliveries.max())
        window = min(outputs, SHARED_BYTES // (arithmetic.size * most * self.together))
        # With more cells an output than a block has warps, WindowWriter needs far fewer passes.
        if not window or (self.together == 1 and most > WARP and outputs > window * _MOST_PASSES):
            raise TooLarge(f"the {most:,} partial results of one output do not fit in a block's shared memory")
        size, windowed = window * most, window < outputs

        cells, cell = np.where(plan.outputs < 0, -1, plan.places * outputs + plan.outputs), f"n * {outputs} + o"
        shape = (most, outputs)
        if windowed or outputs == 1 or not separate(cells):
            cells, cell = np.where(plan.outputs < 0, -1, plan.outputs * most + plan.places), f"o * {most} + n"
            shape = (outputs, most)
        shift = f" - base * {most}" * windowed
        inside = [f"c >= base * {most}", f"c < (base + {window}) * {most}"] * windowed
        put = self._each_tile([f"cell[{self._in_tile(size, 'c' + shift)}] = {self._acc()};"])

        count, _ = self.indexer.index("n", self.deliveries, "o")
        deliver = self._deliver("c", cells, shape, inside, put)
        return [
            "// The partial results meet in shared memory, and one thread finishes each output.",
            f"__shared__ {arithmetic.type} cell[{size * self.together}];",
            *self._finish(deliver, self._in_tile(size, cell + shift), count, window),
        ]

    def _deliver(
        self, name: str, targets: np.ndarray, shape: Sequence[int], conditions: list[str], action: list[str]
    ) -> list[str]:
        target, present = self.indexer.index(name, targets, "tp", shape)
        body = [f"const int {name} = {target};", *when(present + conditions, action)]
        return when(self.member, repeat("p", self.partials, body, unroll=True))

    def _acc(self, part: str = "p", tile: str = "u") -> str:
        return "acc" + f"[{tile}]" * (self.together > 1) + f"[{part}]" * (self.partials > 1)

    def _each_partial(self, body: list[str]) -> list[str]:
        return self._each_tile(repeat("p", self.partials, body, unroll=len(body) > 1))


class WindowWriter(Writer):
    """Needs no plan, whose tables can be too large: each item works out its output, and every warp delivers to each."""

    def __init__(self, held: Holdings, arithmetic: Arithmetic, one_tile: Expect, tiles: int) -> None:
        super().__init__(held, arithmetic, one_tile, tiles)
        self.warps = held.threads // WARP
        self.window = min(self.outputs, _WINDOW, SHARED_BYTES // (arithmetic.size * self.warps))
        self.shift = " - base" * (self.window < self.outputs)

    def body(self) -> list[str]:
        kind, each_partial = self.arithmetic.type, f"for (int p = 0; p < {self.window}; ++p)"
        put = f"if (threadIdx.x % {WARP} == 0) cell[p * {self.warps} + threadIdx.x / {WARP}] = part;"
        deliver = [
            "// Each thread reduces the elements that it holds, by output.",
            f"{kind} acc[{self.window}];",
            *under(each_partial, [f"acc[p] = {self.arithmetic.identity};"]),
            *self._loads(),
            "",
            "// Each warp combines its partial results, and one thread finishes each output.",
            *under(each_partial, [f"{kind} part = acc[p];", *halving(WARP // 2, [self._shuffle("part", "d")]), put]),
        ]
        cell = f"{f'(o{self.shift})' if self.shift else 'o'} * {self.warps} + n"
        declaration = f"__shared__ {kind} cell[{self.window * self.warps}];"
        return [*self._start(), declaration, "", *self._finish(deliver, cell, self.warps, self.window)]

    def reasons(self) -> list[str]:
        return [
            *self._loading_reasons(f"a partial result for each of {plural(self.window, 'output')} at a time"),
            "Fixing each item's partial result beforehand would take too much room, so each item works out its output.",
            "Shuffles combine each warp's partial results, which then meet in shared memory, after a block barrier.",
        ]

    def _add(self, value: str) -> list[str]:
        output, _ = self.indexer.index("o", self.held.output_of, ["(e + i)" if self.held.width > 1 else "e"])
        inside = ["p >= 0", f"p < {self.window}"] * bool(self.shift)
        return [f"const int p = {output}{self.shift};", *when(inside, [self.arithmetic.update("acc[p]", value)])]
