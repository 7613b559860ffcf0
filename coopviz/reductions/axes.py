"""Reductions over named thread axes, lowered as TVM's `lower_thread_allreduce` lowers them for CUDA."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from coopviz.errors import InputError
from coopviz.model.block import Block, ThreadTag
from coopviz.model.kernel import Expect
from coopviz.model.report import plural
from coopviz.reductions.cuda import FULL_MASK, WARP, Arithmetic, halving, linear, source, when
from coopviz.reductions.members import GroupExpect, GroupKernel, Membership, numbering

SHUFFLES, TWO_STAGES, SHARED_TREE, NOTHING = "warp shuffles", "two stages", "shared-memory tree", "none"


def allreduce(
    tags: Mapping[str, int], reduce: str | Sequence[str], *, op: str = "sum", dtype: Any = "float32"
) -> GroupKernel:
    """The kernel in which thread `t` brings `x[t]`, and gets in `y[t]` the result over the `reduce` axes.

    >>> allreduce({"threadIdx.x": 64, "threadIdx.y": 4}, reduce=["threadIdx.x"]).strategy
    'two stages'
    """
    block, arithmetic = Block.from_tags(tags), Arithmetic.of(op, dtype)
    extents = _extents(tags)
    reduced, grid = _reduced_dims(reduce, extents), [extents.get(ThreadTag(0, dim), 1) for dim in range(3)]
    axes = _Axes(block, _thread_axes(block, reduced), _thread_axes(block, {0, 1, 2} - reduced))
    strategy, reason = _choose(axes, arithmetic)
    stages, over = _STAGES[strategy](axes, arithmetic), ", ".join(axes.reduce) or "no axis"
    body = [
        *numbering(block, grid),
        *_index("r", "reduce", axes.reduce, stages),
        *_index("g", "group", axes.group, stages),
    ]
    body += [f"{arithmetic.type} v = {arithmetic.read('x[id]')};", *stages, f"y[id] = {arithmetic.rounded('v')};"]
    title = f"// {arithmetic.op} over {over}; strategy: {strategy}"
    text = source([title, *arithmetic.headers], arithmetic.kernel("allreduce", block.size, body))
    group_of = Expect(op, block.dims[::-1], [2 - dim for dim in reduced])._groups()[0]
    membership = Membership(over, tuple(group_of.tolist()), broadcast=True)
    expect = GroupExpect(arithmetic.op, block.size * math.prod(grid), 1, membership)
    sizes = f"{plural(axes.groups, 'group')} of {plural(axes.members, 'thread')}"
    split = f"Reducing over {over} and grouping by {', '.join(axes.group) or 'no axis'} makes {sizes} in a block."
    return GroupKernel(text, block, strategy, [split, reason], grid=grid, name="allreduce", expect=expect)


@dataclass(frozen=True)
class _Axes:
    block: Block
    reduce: dict[str, int]
    group: dict[str, int]

    @property
    def members(self) -> int:
        return math.prod(self.reduce.values())

    @property
    def groups(self) -> int:
        return self.block.size // self.members

    @property
    def adjacent(self) -> int:
        """How many members of a group have consecutive ranks."""
        return math.prod(extent for name, extent in self.reduce.items() if all(name < other for other in self.group))


def _thread_axes(block: Block, dims: set[int]) -> dict[str, int]:
    """Those of the block's axes that are longer than 1, with their extents, fastest first."""
    return {f"threadIdx.{'xyz'[dim]}": block.dims[dim] for dim in sorted(dims) if block.dims[dim] > 1}


def _extents(tags: Mapping[str, int]) -> dict[ThreadTag, int]:
    for text in tags:
        if (tag := ThreadTag.parse(text)).virtual:
            raise InputError(f"{text} is a virtual axis, and cannot take part in a cross-thread reduction")
        if tag.rank > 1:
            raise InputError(f"{text} is a cluster axis, which an allreduce does not take; see cv.coop_reduce")
    return {ThreadTag.parse(text): int(extent) for text, extent in tags.items()}


def _reduced_dims(reduce: str | Sequence[str], extents: dict[ThreadTag, int]) -> set[int]:
    names = reduce.replace(",", " ").split() if isinstance(reduce, str) else reduce
    if not isinstance(names, list | tuple | set) or not names:
        raise InputError(f'reduce must list at least one tag, such as ["threadIdx.x"], not {reduce!r:.80}')
    for text in names:
        if (tag := ThreadTag.parse(text)) not in extents:
            raise InputError(f"{text} is to be reduced, but is not among the tags")
        if tag.rank != 1:
            raise InputError(f"{text} runs across blocks, and an allreduce stays within one; see cv.coop_reduce")
    return {ThreadTag.parse(text).dim for text in names}


def _choose(axes: _Axes, arithmetic: Arithmetic) -> tuple[str, str]:
    members, tree = axes.members, "so the values go through a tree in shared memory"
    if members == 1:
        return NOTHING, "A group of one thread has nothing to combine."
    if arithmetic.dtype.name == "bfloat16":
        return SHARED_TREE, f"TVM shuffles only float16 and types of 4 to 8 bytes, not bfloat16, {tree}."
    if axes.adjacent != members:
        return SHARED_TREE, f"The reduce axes are not the fastest ones and a group's lanes are not adjacent, {tree}."
    if WARP % members == 0:
        return SHUFFLES, f"{members} divides {WARP}, so each group lies within one warp and warp shuffles are enough."
    if members % WARP == 0:
        stages = "warp shuffles run in two stages: in each warp, then over the warps' totals"
        return TWO_STAGES, f"A group is {members // WARP} whole warps, so {stages}."
    if axes.groups == 1 and members < WARP:
        return SHUFFLES, "The only group lies within one warp, so warp shuffles are enough."
    return SHARED_TREE, f"{members} neither divides {WARP} nor is a multiple of it and groups straddle warps, {tree}."


def _index(name: str, kind: str, axes: dict[str, int], stages: list[str]) -> list[str]:
    """The line that flattens the axes into one index, if the stages use it."""
    line = f"const int {name} = {linear(list(axes), list(axes.values()))};  // along the {kind} axes"
    return [line] if re.search(rf"\b{name}\b", " ".join(stages)) else []


def _shuffle_pass(count: int, arithmetic: Arithmetic) -> list[str]:
    """Leaves the total of `count` lanes in the first. Only a step that would overrun them is guarded."""
    distance, lines = 1 << (count - 1).bit_length() - 1, []
    if 2 * distance > count:
        lines.append(f"const {arithmetic.type} other = __shfl_down_sync({FULL_MASK}, v, {distance});")
        lines.append(f"if (r + {distance} < {count}) {arithmetic.update('v', 'other')}")
        distance //= 2
    return lines + halving(distance, [arithmetic.update("v", f"__shfl_down_sync({FULL_MASK}, v, d)")])


def _shuffles(axes: _Axes, arithmetic: Arithmetic) -> list[str]:
    return [*_shuffle_pass(axes.members, arithmetic), f"v = __shfl_sync({FULL_MASK}, v, g * {axes.members} % 32);"]


def _two_stages(axes: _Axes, arithmetic: Arithmetic) -> list[str]:
    warps = axes.members // WARP
    return [
        f"__shared__ {arithmetic.type} totals[{axes.groups * warps}];",
        f"__shared__ {arithmetic.type} result[{axes.groups}];",
        *_shuffle_pass(WARP, arithmetic),
        f"if (r % 32 == 0) totals[g * {warps} + r / 32] = v;",
        "__syncthreads();",
        f"if (r < {warps}) v = totals[g * {warps} + r];",
        *_shuffle_pass(warps, arithmetic),
        "if (r == 0) result[g] = v;",
        "__syncthreads();",
        "v = result[g];",
    ]


def _shared_tree(axes: _Axes, arithmetic: Arithmetic) -> list[str]:
    def fold(bound: int | str, distance: int | str) -> list[str]:
        return when([f"r < {bound}"], [arithmetic.update("cell[c]", f"cell[c + {distance}]")])

    members, width = axes.members, 1 << axes.members.bit_length() - 1
    lines = [f"__shared__ {arithmetic.type} cell[{axes.block.size}];", f"const int c = g * {members} + r;"]
    lines += ["cell[c] = v;", "__syncthreads();"]
    if width < members:
        lines += [*fold(members - width, width), "__syncthreads();"]
    aligned = axes.groups == 1 or axes.adjacent % WARP == 0
    in_warp = min(width, WARP) if aligned else 1  # this many cells belong to the lanes of one warp
    lines += halving(width // 2, [*fold("d", "d"), "__syncthreads();"], in_warp)
    if in_warp > 1:
        lines += [*halving(in_warp // 2, [*fold("d", "d"), "__syncwarp();"]), "__syncthreads();"]
    return [*lines, f"v = cell[g * {members}];"]


_STAGES = {SHUFFLES: _shuffles, TWO_STAGES: _two_stages, SHARED_TREE: _shared_tree, NOTHING: lambda *_: []}
