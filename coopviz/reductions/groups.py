"""Reductions over a thread, lanes, a warp, warps, a block, a cluster or the grid, in CUB's order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from coopviz.errors import InputError, one_of, whole
from coopviz.model.block import GRID_LIMITS, Block, BlockLike, as_block, as_dims
from coopviz.model.report import plural
from coopviz.reductions.cuda import FULL_MASK, WARP, Arithmetic, indented, repeat, source, under, when
from coopviz.reductions.members import GroupExpect, GroupKernel, Membership, numbering

MAX_ITEMS = 16
MAX_RESIDENT_BLOCKS = 2**14  # in a grid reduction; an H100 runs at most 4,224 at once
_NAME = "reduce_group"
_ACROSS_BLOCKS = ("cluster", "grid")
_SHUFFLES = "Lanes shuffle down by 1, 2, 4 and so on, and a lane whose partner is absent keeps its value."
_BLOCK = [_SHUFFLES, "Warp totals go to shared memory, and thread 0 folds them left to right."]
_CLUSTER = "Block totals go to the shared memory of the cluster's block 0, whose first warp reduces them."
_STAGES = {
    "thread": [],
    "lanes": [_SHUFFLES],
    "warp": [_SHUFFLES],
    "warps": [_SHUFFLES, "Warp totals go to shared memory, and the group's first warp reduces them as a tree."],
    "block": _BLOCK,
    "cluster": [*_BLOCK, _CLUSTER],
    "grid": [*_BLOCK, "Totals go to global memory, and after a grid barrier block 0 reduces them."],
}


def coop_reduce(
    group: str,
    block: BlockLike,
    *,
    size: int | None = None,
    items: int = 1,
    op: str = "sum",
    dtype: Any = "float32",
    broadcast: bool = False,
    order: str = "cub",
    grid: int | Sequence[int] = 1,
    cluster: int = 1,
) -> GroupKernel:
    """The kernel in which each `group` reduces its threads' `items`: row `t` of `x` is thread `t`'s, and so is `y[t]`.

    A group is a "thread", `size` "lanes" of a warp, a "warp", `size` "warps" of a block, a "block", a "cluster" or the
    "grid". Only its first thread gets the result, unless `broadcast` is set. `order="butterfly"` is `cg::reduce`'s.

    >>> coop_reduce("lanes", 32, size=8).roots.tolist()
    [0, 8, 16, 24]
    """
    group, order = one_of(group, "group", _STAGES), one_of(order, "order", ("cub", "butterfly"))
    items, cluster = whole(items, "items", 1, MAX_ITEMS), whole(cluster, "cluster", 1, 8)
    broadcast = bool(broadcast if isinstance(broadcast, np.bool_) else one_of(broadcast, "broadcast", (False, True)))
    geometry, dims, arithmetic = as_block(block), as_dims(grid, "a grid", GRID_LIMITS), Arithmetic.of(op, dtype)
    dims = (cluster, 1, 1) if dims == (1, 1, 1) else dims
    if geometry.warp_size != WARP:
        raise InputError(f"the kernel is CUDA, whose warps have {WARP} lanes, not {geometry.warp_size}")
    if group == "grid" and math.prod(dims) > MAX_RESIDENT_BLOCKS:
        raise InputError(f"a grid barrier needs every block to run at once, and the limit is {MAX_RESIDENT_BLOCKS:,}")
    span = _span(group, geometry, size)
    if order == "butterfly" and (group in _ACROSS_BLOCKS or span & span - 1 or geometry.size % span):
        raise InputError(
            'order="butterfly" is that of cg::reduce, whose tiles divide a block and have a power of two of threads; '
            f"{group!r} in a block of {geometry.size} does not give such tiles"
        )
    membership = _membership(group, geometry, span, cluster, broadcast)
    writer = _Writer(arithmetic, geometry, dims, cluster, span, broadcast)
    body = writer.body(group if order == "cub" or span == 1 else order, items)
    expect = GroupExpect(arithmetic.op, geometry.size * math.prod(dims), items, membership)
    headers = [f"// {arithmetic.op} over {membership.name}, {plural(items, 'item')} a thread", *arithmetic.headers]
    headers += ["#include <cooperative_groups.h>", "namespace cg = cooperative_groups;"] * (group in _ACROSS_BLOCKS)
    text = source(headers, *writer.definitions.values(), arithmetic.kernel(_NAME, geometry.size, body, cluster))
    launch = {"grid": dims, "cluster": cluster, "cooperative": group == "grid", "name": _NAME, "expect": expect}
    return GroupKernel(text, geometry, order, _reasons(group, order, arithmetic, cluster, expect), **launch)


def _span(group: str, block: Block, size: int | None) -> int:
    """How many consecutive threads of a block a full group takes."""
    if group == "lanes":
        return whole(size, "size, the number of lanes in a group,", 1, min(WARP, block.size))
    if group == "warps":
        return whole(size, "size, the number of warps in a group,", 1, block.warps) * WARP
    if size is not None:
        raise InputError(f'size counts "lanes" or "warps", and a {group} has no size to choose')
    return {"thread": 1, "warp": min(WARP, block.size)}.get(group, block.size)


def _membership(group: str, block: Block, span: int, cluster: int, broadcast: bool) -> Membership:
    """Lanes or warps that are left over when the groups have been cut belong to none."""
    rank = np.arange(block.size * (cluster if group == "cluster" else 1))
    if group == "lanes":
        start = rank - rank % WARP % span
        member = (start % WARP + span <= WARP) & (start + span <= block.size)
        pattern, name = np.where(member, np.cumsum(member & (rank == start)) - 1, -1), f"each {plural(span, 'lane')}"
    elif group == "warps":
        member = rank // span < block.warps * WARP // span
        pattern, name = np.where(member, rank // span, -1), f"each {plural(span // WARP, 'warp')}"
    else:
        pattern = rank // (rank.size if group == "cluster" else span)
        name = "the grid" if group == "grid" else f"each {group}"
    return Membership(name, tuple(pattern.tolist()), broadcast, numbered=group != "grid")


def _reasons(group: str, order: str, arithmetic: Arithmetic, cluster: int, expect: GroupExpect) -> list[str]:
    items, members = expect.shape[1], expect._membership
    own = "left to right" if arithmetic.size == 8 else "as a tree of adjacent pairs"
    stages = list(_STAGES[group])
    if order == "butterfly" and stages:
        stages = ["Lanes exchange values in an xor butterfly, widest distance first."]
        stages += ["Warp totals go to shared memory, for a second butterfly."] * (group in ("warps", "block"))
    if group == "grid" and cluster > 1:
        stages.insert(-1, _CLUSTER)
    reasons = [f"Each thread first combines its {items} items {own}."] * (items > 1) + stages
    reasons += ["Values are combined as float32 and rounded once."] * (arithmetic.dtype.itemsize == 2)
    if spare := members.pattern.count(-1):
        reasons.append(f"A block has {plural(spare, 'thread')} left over, in no group.")
    return [*reasons, "Every member gets the result." if members.broadcast else "Only the root has a result."]


class _Writer:
    """Each scope's method gives the lines that turn every thread's `v` into its group's, and who then stores it."""

    def __init__(
        self, arithmetic: Arithmetic, block: Block, grid: Sequence[int], cluster: int, span: int, broadcast: bool
    ) -> None:
        self.arithmetic, self.type, self.update = arithmetic, arithmetic.type, arithmetic.update
        self.geometry, self.dims, self.blocks_together = block, grid, cluster
        self.span, self.broadcast = span, broadcast
        self.definitions: dict[str, list[str]] = {}

    def body(self, scope: str, items: int) -> list[str]:
        lines = numbering(self.geometry, self.dims)
        if items == 1:
            lines.append(f"{self.type} v = {self.arithmetic.read('x[id]')};")
        else:
            lines += self._run("items", items, self.arithmetic.read(f"x[id * {items} + i]"), f"{self.type} v")
        stages, stores = getattr(self, scope)()
        return [*lines, *stages, *when(stores, [f"y[id] = {self.arithmetic.rounded('v')};"])]

    def thread(self) -> tuple[list[str], list[str]]:
        return [], []

    def lanes(self) -> tuple[list[str], list[str]]:
        span, size = self.span, self.geometry.size
        lines = [f"const int lane = t % 32, rank = lane % {span};", f"v = {self._warp_reduce('v', 'rank', span)};"]
        lines += [f"v = __shfl_sync({FULL_MASK}, v, lane - rank);"] * self.broadcast
        member = [f"lane < {WARP // span * span}"] * (WARP % span > 0)
        member += [f"t - rank + {span} <= {size}"] * (size % WARP % span > 0)
        return lines, member + ["rank == 0"] * (not self.broadcast)

    def warp(self) -> tuple[list[str], list[str]]:
        lines = [self._own_warp(), *[f"v = __shfl_sync({FULL_MASK}, v, 0);"] * self.broadcast]
        return lines, ["t % 32 == 0"] * (not self.broadcast)

    def warps(self) -> tuple[list[str], list[str]]:
        span, count = self.span, self.span // WARP
        groups = self.geometry.warps // count
        member = [f"t < {groups * span}"] * (groups * span < self.geometry.size)
        padded = f"rank < {count} ? totals[t / 32 + rank] : {self.arithmetic.identity}"
        lines = [f"const int rank = t % {span};", self._own_warp()]
        if count > 1:
            second = f"v = {self._warp_reduce(padded, 'rank', WARP)};"
            lines += [*self._share_warp_totals(), *when([*member, "rank < 32"], [second])]
        if self.broadcast:
            slot = f"result[t / {span}]"
            lines += [f"__shared__ {self.type} result[{groups}];", *when([*member, "rank == 0"], [f"{slot} = v;"])]
            lines += ["__syncthreads();", *when(member, [f"v = {slot};"])]
        return lines, member + ["rank == 0"] * (not self.broadcast)

    def block(self) -> tuple[list[str], list[str]]:
        lines = [self._block_reduce()]
        if self.broadcast:
            lines += [f"__shared__ {self.type} result;", "if (t == 0) result = v;", "__syncthreads();", "v = result;"]
        return lines, ["t == 0"] * (not self.broadcast)

    def cluster(self) -> tuple[list[str], list[str]]:
        lines, root = self._cluster_reduce(), ["cluster.block_rank() == 0", "t == 0"]
        if not self.broadcast:
            return lines, root
        lines += [f"__shared__ {self.type} result[1];", *when(root, ["result[0] = v;"]), "cluster.sync();"]
        lines += ["v = *cluster.map_shared_rank(result, 0);", "cluster.sync();  // block 0 stays until all have read"]
        return lines, []

    def grid(self) -> tuple[list[str], list[str]]:
        together = self.blocks_together
        count = math.prod(self.dims) // together
        run = -(-count // self.geometry.size)
        self.definitions["scratch"] = [f"__device__ {self.type} grid_totals[{count}];"]
        if together == 1:
            lines = [self._block_reduce(), "if (t == 0) grid_totals[b] = v;"]
        else:
            lines = [*self._cluster_reduce(), f"if (b % {together} == 0 && t == 0) grid_totals[b / {together}] = v;"]
        index = f"t * {run} + i" if run > 1 else "t"
        padded = f"{index} < {count} ? grid_totals[{index}] : {self.arithmetic.identity}"
        gather = self._run("run", run, padded, "v") if run > 1 else [f"v = {padded};"]
        lines += ["cg::this_grid().sync();", *when(["b == 0"], [*gather, self._block_reduce()])]
        if self.broadcast:
            self.definitions["scratch"].append(f"__device__ {self.type} result[1];")
            lines += ["if (id == 0) result[0] = v;", "cg::this_grid().sync();", "v = result[0];"]
        return lines, ["id == 0"] * (not self.broadcast)

    def butterfly(self) -> tuple[list[str], list[str]]:
        step = self.update("v", f"__shfl_xor_sync({FULL_MASK}, v, d)")
        self._define("butterfly", f"{self.type} v, int lanes", under("for (int d = lanes / 2; d >= 1; d /= 2)", [step]))
        lines, count = [f"v = butterfly(v, {min(self.span, WARP)});"], self.span // WARP
        if count > 1:
            total = f"totals[t / {self.span} * {count} + t % {count}]"
            lines += [*self._share_warp_totals(), f"v = butterfly({total}, {count});"]
        return lines, [f"t % {self.span} == 0"] * (not self.broadcast)

    def _define(self, name: str, parameters: str, body: list[str], result: str = "v") -> None:
        head = f"__device__ __forceinline__ {self.type} {name}({parameters}) {{"
        self.definitions[name] = [head, *indented([*body, f"return {result};"]), "}"]

    def _thread_reduce(self, array: str, count: int) -> str:
        if self.arithmetic.size == 8:
            body = under("for (int i = 1; i < n; ++i)", [self.update("v[0]", "v[i]")])
        else:
            pairs = under("for (int i = 0; i + d < n; i += 2 * d)", [self.update("v[i]", "v[i + d]")])
            body = under("for (int d = 1; d < n; d *= 2)", pairs)
        self._define("thread_reduce", f"{self.type}* v, int n", body, "v[0]")
        return f"thread_reduce({array}, {count})"

    def _run(self, array: str, count: int, item: str, target: str) -> list[str]:
        fill = repeat("i", count, [f"{array}[i] = {item};"])
        return [f"{self.type} {array}[{count}];", *fill, f"{target} = {self._thread_reduce(array, count)};"]

    def _warp_reduce(self, value: str, rank: str, lanes: int | str) -> str:
        step = [f"const {self.type} other = __shfl_down_sync({FULL_MASK}, v, d);"]
        step.append(f"if (rank + d < lanes) {self.update('v', 'other')}")
        self._define(
            "warp_reduce", f"{self.type} v, int rank, int lanes", under("for (int d = 1; d < lanes; d *= 2)", step)
        )
        return f"warp_reduce({value}, {rank}, {lanes})"

    def _own_warp(self) -> str:
        size = self.geometry.size
        lanes = f"min(32, {size} - t / 32 * 32)" if size > WARP and size % WARP else min(size, WARP)
        return f"v = {self._warp_reduce('v', 't % 32', lanes)};"

    def _share_warp_totals(self) -> list[str]:
        declaration = f"__shared__ {self.type} totals[{self.geometry.warps}];"
        return [declaration, "if (t % 32 == 0) totals[t / 32] = v;", "__syncthreads();"]

    def _block_reduce(self) -> str:
        body = [self._own_warp()]
        if self.geometry.warps > 1:
            fold = under(f"for (int w = 1; w < {self.geometry.warps}; ++w)", [self.update("v", "totals[w]")])
            body += [*self._share_warp_totals(), *when(["t == 0"], fold)]
        self._define("block_reduce", f"{self.type} v, int t", body)
        return "v = block_reduce(v, t);"

    def _cluster_reduce(self) -> list[str]:
        count, lanes = self.blocks_together, min(WARP, self.geometry.size)
        lines = [
            "cg::cluster_group cluster = cg::this_cluster();",
            f"__shared__ {self.type} block_totals[{count}];",
            self._block_reduce(),
            "cluster.sync();  // block 0 must have started before its shared memory is written",
            "if (t == 0) cluster.map_shared_rank(block_totals, 0)[cluster.block_rank()] = v;",
            "cluster.sync();",
        ]
        if lanes < count:
            who, total = "t == 0", self._thread_reduce("block_totals", count)
        else:
            padded = f"t < {count} ? block_totals[t] : {self.arithmetic.identity}"
            who, total = "t < 32", self._warp_reduce(padded, "t", lanes)
        return lines + when(["cluster.block_rank() == 0", who], [f"v = {total};"])
