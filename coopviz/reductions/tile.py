"""The kernel that reduces tiles held in a layout."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coopviz.errors import InputError, whole
from coopviz.model.kernel import Expect, Kernel
from coopviz.model.layout import Layout
from coopviz.model.report import plural
from coopviz.reductions.cuda import FULL_MASK, Arithmetic, halving, input_shape, repeat, source, times, under, when
from coopviz.reductions.indexing import Indexer, separate
from coopviz.reductions.plan import Plan, make_plan

SHARED_BYTES = 48 * 1024
MAX_TILES_PER_BLOCK = 16
_BYTES_PER_THREAD = 64  # in flight, to hide the latency of memory
_BYTES_PER_BLOCK = 4096  # with less, starting blocks takes longer than loading
_REGISTER_PARTIALS = 32
_BUSY_GRID = 256  # tiles share a block only while this many blocks remain


def reduction(
    layout: Layout,
    axis: int | Sequence[int],
    *,
    op: str = "sum",
    dtype: Any = "float32",
    tiles_per_block: int | None = None,
) -> TileKernel:
    """The kernel that reduces tiles held in `layout` over `axis`, from the array `x` into `y`.

    `cv.simulate` and `cv.run` take one tile or a batch for `x`. In a large batch small tiles share a block;
    `tiles_per_block` says how many instead.

    >>> print(reduction(Layout((4, 8), thread="i * 8 + j", slot=0), axis=1).why[1])
    Lanes at xor distances 4, 2, 1 work on the same outputs, so shuffles combine them.
    """
    if not isinstance(layout, Layout):
        raise InputError(f"a reduction needs a thread layout, as cv.parse or cv.Layout give, not {layout!r:.80}")
    if tiles_per_block is not None:
        tiles_per_block = whole(tiles_per_block, "tiles_per_block", 1, MAX_TILES_PER_BLOCK)
    arithmetic = Arithmetic.of(op, dtype)
    expect = Expect(op, layout.shape, axis)
    plan = make_plan(layout, expect._groups()[0], arithmetic.dtype.itemsize)
    return TileKernel(layout, expect.axis, arithmetic, plan, tiles_per_block, layout.shape)


class TileKernel(Kernel):
    """A generated kernel with the `layout` and `axis` that it reduces, and the sentences that say `why` it is so."""

    layout: Layout
    axis: tuple[int, ...]
    why: tuple[str, ...]
    _arithmetic: Arithmetic
    _plan: Plan
    _tiles_per_block: int | None

    def __init__(
        self,
        layout: Layout,
        axis: tuple[int, ...],
        arithmetic: Arithmetic,
        plan: Plan,
        tiles_per_block: int | None,
        shape: tuple[int, ...],
    ) -> None:
        tiles, batch_axes = math.prod(shape) // layout.size, len(shape) - len(layout.shape)
        together = min(tiles, tiles_per_block or _worthwhile(plan, layout.size * arithmetic.dtype.itemsize, tiles))
        expect = Expect(arithmetic.op, shape, [a + batch_axes for a in axis], input="x", output="y")
        one_tile = Expect(arithmetic.op, layout.shape, axis)
        writer = _Writer(plan, arithmetic, one_tile, tiles, together)
        title = f"// {one_tile}, for each {arithmetic.dtype.name} tile of x"
        kernel = arithmetic.kernel("reduce_tile", plan.threads, writer.body())
        text = source([title, *arithmetic.headers], writer.indexer.tables, kernel)
        super().__init__(text, plan.threads, grid=-(-tiles // together), name="reduce_tile", expect=expect)
        vars(self).update(layout=layout, axis=axis, why=tuple(_reasons(plan, arithmetic, together)))
        vars(self).update(_arithmetic=arithmetic, _plan=plan, _tiles_per_block=tiles_per_block)

    def _fitted(self, args: Mapping[str, Any]) -> Kernel:
        if "x" not in args:
            return self
        shape = _batch_shape(input_shape(args["x"]), self.layout.shape, self.axis)
        return TileKernel(self.layout, self.axis, self._arithmetic, self._plan, self._tiles_per_block, shape)


def _batch_shape(given: tuple[int, ...], tile: tuple[int, ...], axis: tuple[int, ...]) -> tuple[int, ...]:
    """The shape in which `x` is reduced. Tiles may also lie end to end: flat, or along a first axis that is kept."""
    tiles, rest = divmod(math.prod(given), math.prod(tile))
    if tiles and not rest:
        if given[-len(tile) :] == tile or (0 not in axis and given[1:] == tile[1:]):
            return given
        if len(given) == 1:
            return (tiles,) * (tiles > 1) + tile
    extents = ", ".join(map(str, tile))
    raise InputError(f"x has shape {list(given)}, and this kernel takes a tile [{extents}] or a batch [n, {extents}]")


def _worthwhile(plan: Plan, tile_bytes: int, tiles: int) -> int:
    """How many tiles a block should take."""
    wanted = max(_BYTES_PER_THREAD * plan.threads, _BYTES_PER_BLOCK) // tile_bytes
    return max(1, min(wanted, MAX_TILES_PER_BLOCK, _REGISTER_PARTIALS // plan.partials, tiles // _BUSY_GRID))


def _reasons(plan: Plan, arithmetic: Arithmetic, together: int) -> list[str]:
    loads = f"{plural(plan.loads.shape[1], 'load')} of {plan.width * arithmetic.dtype.itemsize} bytes"
    reasons = [f"A thread reduces its own elements, from {loads}, to {plural(plan.partials, 'partial result')}."]
    if (plan.counted != (plan.loads >= 0)).any():
        reasons.append("Of the threads that hold the same element, only the lowest counts it.")
    if plan.distances:
        distances = ", ".join(map(str, plan.distances))
        reasons.append(f"Lanes at xor distances {distances} work on the same outputs, so shuffles combine them.")
    if (most := plan.deliveries.max()) > 1:
        reasons.append(f"Up to {most} partial results for an output then meet in shared memory, after a block barrier.")
    else:
        reasons.append("One lane then has each whole output, so there is no shared memory and no barrier.")
    return reasons + [f"A block takes {together} tiles, to keep more loads in flight."] * (together > 1)


class _Writer:
    """Writes the kernel's body. Beside the plan's `t`, `k`, `i` and `p`, `u` runs over the tiles of a block."""

    def __init__(self, plan: Plan, arithmetic: Arithmetic, one_tile: Expect, tiles: int, together: int) -> None:
        self.plan, self.arithmetic, self.indexer = plan, arithmetic, Indexer()
        self.one_tile, self.tiles, self.together = one_tile, tiles, together
        self.tile_size = math.prod(one_tile.shape)
        self.deliveries = plan.deliveries
        span = len(plan.loads)
        self.member = ["t >= 0"] * (plan.first > 0) + [f"t < {span}"] * (plan.first + span < plan.threads)

    def body(self) -> list[str]:
        deliver = self._through_shared() if self.deliveries.max() > 1 else self._store()
        return [*self._start(), "", *self._load(), *self._shuffle(), "", *deliver]

    def _start(self) -> list[str]:
        lines = [f"const int t = {f'(int)threadIdx.x - {self.plan.first}' if self.plan.first else 'threadIdx.x'};"]
        if self.tiles % self.together:
            start, last = f"blockIdx.x * {self.together}LL", f"{self.tiles - self.together}LL"
            lines += [
                "// The last block steps back to stay inside the batch, and does not store what is already done.",
                f"const long long tile = min({start}, {last});",
                f"const int done = {start} - tile;",
            ]
        else:
            lines.append(f"const long long tile = blockIdx.x{f' * {self.together}LL' * (self.together > 1)};")
        return [*lines, f"x += {times('tile', self.tile_size)};", f"y += {times('tile', self.deliveries.size)};"]

    def _load(self) -> list[str]:
        plan, arithmetic = self.plan, self.arithmetic
        element, present = self.indexer.index("e", plan.loads, "tk", self.one_tile.shape)
        part, _ = self.indexer.index("p", plan.parts, "ki")
        counted = self.indexer.condition("counts", plan.counted, plan.loads >= 0, "tk")
        address = "e" if plan.addresses is None else self.indexer.index("address", plan.addresses, "e")[0]
        address = self._in_tile(self.tile_size, address)
        if plan.width == 1:
            load, item = [f"const {arithmetic.stored} v = x[{address}];"], "v"
        else:
            vector, size = arithmetic.vector(plan.width), plan.width * arithmetic.dtype.itemsize
            load = [f"__align__({size}) {arithmetic.stored} v[{plan.width}];"]
            load, item = [*load, f"*({vector}*)v = *(const {vector}*)(x + {address});"], "v[i]"
        add = when(counted, repeat("i", plan.width, [arithmetic.update(self._acc(part), arithmetic.read(item))]))
        step = self._each_tile([*load, *["// Replicas count once."] * bool(counted), *add])
        declaration = f"{arithmetic.type} {self._acc(str(plan.partials), str(self.together))}"
        if self.together * plan.partials == 1:
            start = [f"{declaration} = {arithmetic.identity};"]
        else:
            start = [f"{declaration};", *self._each_partial([f"{self._acc()} = {arithmetic.identity};"])]
        loads = repeat("k", plan.loads.shape[1], [f"const int e = {element};", *when(present, step)], unroll=True)
        return ["// Each thread reduces the elements that it holds.", *start, *when(self.member, loads)]

    def _shuffle(self) -> list[str]:
        distances, acc = self.plan.distances, self._acc()
        if not distances:
            return []

        def step(distance: int | str) -> str:
            return self.arithmetic.update(acc, f"__shfl_xor_sync({FULL_MASK}, {acc}, {distance})")

        in_a_row = len(distances) > 2 and distances[0] == distances[-1] << len(distances) - 1
        steps = halving(distances[0], [step("d")], distances[-1]) if in_a_row else [step(d) for d in distances]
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
        outputs, most = self.deliveries.size, int(self.deliveries.max())
        window = min(outputs, SHARED_BYTES // (arithmetic.size * most * self.together))
        if not window:
            raise InputError(f"the {most:,} partial results of one output do not fit in a block's shared memory")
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
        add = arithmetic.update("total", f"cell[{self._in_tile(size, cell + shift)}]")
        fold = [f"{arithmetic.type} total = {arithmetic.identity};"]
        fold += under(f"for (int n = 0; n < {count}; ++n)", [add])
        start = "base + " * windowed + "threadIdx.x"
        end = f"min(base + {window}, {outputs})" if windowed else outputs
        each_output = f"for (int o = {start}; o < {end}; o += {plan.threads})"
        gather = under(each_output, self._each_tile([*fold, *self._result("total")]))

        lines = [*self._deliver("c", cells, shape, inside, put), "__syncthreads();", *gather]
        if windowed:
            lines = under(f"for (int base = 0; base < {outputs}; base += {window})", [*lines, "__syncthreads();"])
        comment = "// The partial results meet in shared memory, and one thread finishes each output."
        return [comment, f"__shared__ {arithmetic.type} cell[{size * self.together}];", *lines]

    def _deliver(
        self, name: str, targets: np.ndarray, shape: Sequence[int], conditions: list[str], action: list[str]
    ) -> list[str]:
        target, present = self.indexer.index(name, targets, "tp", shape)
        body = [f"const int {name} = {target};", *when(present + conditions, action)]
        return when(self.member, repeat("p", self.plan.partials, body, unroll=True))

    def _result(self, total: str) -> list[str]:
        store = f"y[{self._in_tile(self.deliveries.size, 'o')}] = {self.arithmetic.rounded(total)};"
        return when(["u >= done"] * bool(self.tiles % self.together), [store])

    def _acc(self, part: str = "p", tile: str = "u") -> str:
        return "acc" + f"[{tile}]" * (self.together > 1) + f"[{part}]" * (self.plan.partials > 1)

    def _in_tile(self, stride: int, index: str) -> str:
        return f"{times('u', stride)} + {index}" if self.together > 1 else index

    def _each_tile(self, body: list[str]) -> list[str]:
        return repeat("u", self.together, body, unroll=True)

    def _each_partial(self, body: list[str]) -> list[str]:
        return self._each_tile(repeat("p", self.plan.partials, body, unroll=len(body) > 1))
