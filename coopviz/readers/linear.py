"""Triton's encodings as linear layouts: each bit of the register, lane and warp number moves the element by a basis.

With register bases [0, 1], [0, 2] and lane bases [1, 0], [2, 0], register 3 of lane 2 holds
[0, 1] ^ [0, 2] ^ [2, 0] = [2, 3]. A basis of zeros makes replicas.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coopviz.errors import InputError, one_of, whole
from coopviz.model.layout import MAX_ROWS, Layout, MemoryLayout

Shape = tuple[int, ...]
_WAVE = 64


@dataclass(frozen=True)
class Encoding:
    """An attribute such as `#ttg.blocked<{...}>`, under the names that current TTGIR gives its kind and fields."""

    kind: str
    fields: dict[str, Any]
    parent: Encoding | None = None

    def get(self, key: str, default: Any = None) -> Any:
        if (value := self.fields.get(key, default)) is None:
            raise InputError(f"the {self.kind} encoding lacks its {key}")
        return value

    def number(self, key: str, default: int | None = None, high: int = MAX_ROWS) -> int:
        return whole(self.get(key, default), f"{key} of {self.kind}", 0, high)

    def numbers(self, key: str, *lengths: int, default: list[int] | None = None) -> list[int]:
        return _numbers(self.get(key, default), f"{key} of {self.kind}", *lengths)

    def order(self, rank: int) -> list[int]:
        if sorted(order := self.numbers("order", rank)) != list(range(rank)):
            raise InputError(f"order must name each of the {rank} axes once, not {order}")
        return order

    def inner(self) -> Encoding:
        if self.parent is None:
            raise InputError(f"the {self.kind} encoding lacks its parent")
        return self.parent


def _numbers(values: Any, what: str, *lengths: int) -> list[int]:
    if not isinstance(values, list) or len(values) not in lengths:
        expected = " or ".join(map(str, lengths))
        raise InputError(f"{what} must be a list of length {expected} for this tensor, not {values!r:.80}")
    return [whole(value, f"each entry in {what}", 0, 2**31) for value in values]


def _bits(size: int) -> int:
    if size < 1 or size & size - 1:
        raise InputError(f"Triton's shapes and sizes are powers of two, and {size} is not")
    return size.bit_length() - 1


class _Bases:
    """Bases under construction. Negative axes count from the last, so a batch axis needs no cases of its own."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.covered = [1] * len(shape)
        self.levels: dict[str, list[list[int]]] = {"register": [], "lane": [], "warp": []}

    def add(self, level: str, axis: int, size: int, replicas: bool = False) -> None:
        """Let the next bits of `level` take `size` steps along an axis, past all that is covered so far."""
        for _ in range(_bits(size)):
            basis = [0] * len(self.shape)
            if not replicas:
                basis[axis] = self.covered[axis]
                self.covered[axis] *= 2
            self.levels[level].append(basis)

    def add_each(self, level: str, order: Iterable[int], sizes: Sequence[int], shared: int | None = None) -> None:
        """`add` for each axis in order. Those that would step along the `shared` axis hold replicas instead."""
        for axis in order:
            self.add(level, axis, sizes[axis], shared is not None and axis == shared % len(sizes))

    def fill(self, *axes: int) -> _Bases:
        """A tensor larger than the tile wraps around into further registers."""
        for axis in axes:
            self.add("register", axis, max(1, self.shape[axis] // self.covered[axis]))
        return self


def _last_first(rank: int) -> list[int]:
    return list(range(rank))[::-1]


def _blocked(encoding: Encoding, shape: Shape, k: int | None = None) -> _Bases:
    """As the operand of a dot, each thread holds all of the axis `k`."""
    bases, order = _Bases(shape), encoding.order(len(shape))
    sizes = encoding.numbers("sizePerThread", len(shape))
    if k is not None:
        sizes[k] = shape[k]
    bases.add_each("register", order, sizes)
    bases.add_each("lane", order, encoding.numbers("threadsPerWarp", len(shape)), k)
    bases.add_each("warp", order, encoding.numbers("warpsPerCTA", len(shape)), k)
    return bases.fill(*order)


def _matrix_warps(encoding: Encoding, rank: int) -> list[int]:
    if rank not in (2, 3):
        raise InputError(f"the {encoding.kind} encoding is for tensors of rank 2 or 3, not {rank}")
    return encoding.numbers("warpsPerCTA", rank)


def _nvidia_mma(encoding: Encoding, shape: Shape, k: int | None = None, k_width: int = 2) -> _Bases:
    """Four lanes share a run along the inner axis, and eight such groups go down the outer one."""
    version = encoding.number("version")
    if version not in (2, 3):
        raise InputError(f"nvidia_mma version {version} is not supported, only 2 and 3")
    bases, rank = _Bases(shape), len(shape)
    warps = _matrix_warps(encoding, rank)
    instruction = encoding.numbers("instrShape", rank if version == 2 else 3, default=[1, 16, 8][-rank:])
    rows, columns = instruction[-2:] if version == 2 else instruction[:2]
    inner, outer = (-2, -1) if k == -2 else (-1, -2)
    bases.add("register", inner, k_width)
    bases.add("lane", inner, 4)
    bases.add("lane", outer, 8)
    bases.add("register", outer, 1 if k == -2 else rows // 8)
    bases.add("register", inner, (columns if k is None else rows) // 8)
    bases.add_each("warp", _last_first(rank) if version == 2 else range(rank), warps, k)
    return bases.fill(inner, outer, 0)


def _amd_mfma(encoding: Encoding, shape: Shape, k: int | None = None, k_width: int = 0) -> _Bases:
    bases, rank = _Bases(shape), len(shape)
    warps = _matrix_warps(encoding, rank)
    tiles = encoding.numbers("tilesPerWarp", rank, default=[1] * rank)
    instruction = encoding.numbers("instrShape", 2, 3)[:2]
    if instruction not in ([32, 32], [16, 16], [64, 4], [4, 64], [4, 4]):
        raise InputError(f"amd_mfma with instrShape {instruction} is not supported")
    if k is not None:
        across = -3 - k
        bases.add("register", k, k_width)
        bases.add("lane", across, instruction[across])
        bases.add("lane", k, _WAVE // instruction[across])
        bases.add("register", k, 16 if instruction[across] == _WAVE else 1)
        bases.fill(k).add("register", across, tiles[across])
        bases.add_each("warp", _last_first(rank), warps, k)
        return bases.fill(across, 0)
    down, across = (-1, -2) if one_of(encoding.get("isTransposed"), "isTransposed", (False, True)) else (-2, -1)
    height = 1 if encoding.number("elementBitWidth", 32) == 64 else 4
    bases.add("register", down, height)
    bases.add("lane", across, instruction[across])
    bases.add("lane", down, _WAVE // instruction[across])
    bases.add("register", down, max(1, math.prod(instruction) // (_WAVE * height)))
    for axis in _last_first(rank):
        bases.add("register", axis, tiles[axis])
        bases.add("warp", axis, warps[axis])
        bases.fill(axis)
    return bases


def _dot_operand(encoding: Encoding, shape: Shape) -> _Bases:
    parent, k = encoding.inner(), -1 - encoding.number("opIdx", high=1)
    if parent.kind not in ("blocked", "nvidia_mma", "amd_mfma") or len(shape) < 2:
        raise InputError(f"a dot_op of rank {len(shape)} whose parent is {parent.kind} is not supported")
    if parent.kind == "blocked":
        return _blocked(parent, shape, k)
    return _BUILDERS[parent.kind](parent, shape, k, encoding.number("kWidth"))


def _slice(encoding: Encoding, shape: Shape) -> _Bases:
    dim = encoding.number("dim", high=len(shape))
    bases = _bases(encoding.inner(), (*shape[:dim], 1, *shape[dim:]))
    bases.shape = shape
    bases.levels = {level: [b[:dim] + b[dim + 1 :] for b in found] for level, found in bases.levels.items()}
    return bases


def _linear(encoding: Encoding, shape: Shape) -> _Bases:
    bases = _Bases(shape)
    for level in bases.levels:
        found = encoding.get(level)
        if not isinstance(found, list):
            raise InputError(f"{level} of linear must be a list of bases, not {found!r:.80}")
        bases.levels[level] = [_numbers(basis, f"a {level} basis", len(shape)) for basis in found]
    every = [basis for found in bases.levels.values() for basis in found]
    bases.covered = [1 << max((b[axis] for b in every), default=0).bit_length() for axis in range(len(shape))]
    moved = [axis for basis in bases.levels["register"] for axis, step in enumerate(basis) if step]
    return bases.fill(*moved, *_last_first(len(shape)))


_BUILDERS: dict[str, Callable[..., _Bases]] = {
    "blocked": _blocked,
    "slice": _slice,
    "linear": _linear,
    "nvidia_mma": _nvidia_mma,
    "dot_op": _dot_operand,
    "amd_mfma": _amd_mfma,
}


def _bases(encoding: Encoding, shape: Shape) -> _Bases:
    if encoding.kind not in _BUILDERS:
        raise InputError(f"the encoding {encoding.kind} is not supported: coopviz reads {', '.join(_BUILDERS)}")
    return _BUILDERS[encoding.kind](encoding, shape)


def _span(bases: Iterable[Sequence[int]], shape: Shape) -> np.ndarray:
    """The row-major element for each number. A tensor smaller than the tile drops the steps that leave it."""
    elements = np.zeros(1, np.int64)
    for basis in bases:
        elements = np.r_[elements, elements ^ np.ravel_multi_index(tuple(basis), shape, mode="wrap")]
    return elements


def thread_layout(encoding: Encoding, shape: Shape) -> Layout:
    for extent in shape:
        _bits(extent)
    registers, lanes, warps = _bases(encoding, shape).levels.values()
    # Registers that only repeat others are dropped, unless a matrix instruction or a written zero basis asks for them.
    if encoding.kind in ("blocked", "slice", "linear"):
        registers = [b for b in registers if np.mod(b, shape).any() or (encoding.kind == "linear" and not any(b))]
    if len(lanes) not in (4, 5, 6):
        raise InputError(f"a warp has 16, 32 or 64 lanes, and this encoding has 2**{len(lanes)}")
    if (bits := len(registers + lanes + warps)) > _bits(MAX_ROWS):
        raise InputError(f"this tensor needs 2**{bits} table rows, and the limit is {MAX_ROWS:,}")
    held = _span(registers + lanes + warps, shape)
    thread, slot = np.divmod(np.arange(len(held)), 1 << len(registers))
    return Layout.from_table(shape, np.stack([thread, slot, held], axis=1), warp_size=1 << len(lanes))


def shared_layout(encoding: Encoding, shape: Shape) -> MemoryLayout:
    """Rows of `width` elements, whose groups of `vec` are permuted by an XOR with the row's phase.

    Axes before the encoding's own are the stages of a pipeline.
    """
    if encoding.kind == "swizzled_shared":
        order = encoding.order(len(encoding.numbers("order", *range(1, len(shape) + 1))))
        vec, per_phase, phases = (1 << _bits(encoding.number(key)) for key in ("vec", "perPhase", "maxPhase"))
        axes = [axis - len(order) for axis in order]
        width = shape[axes[0]]
    elif encoding.kind == "nvmma_shared" and len(shape) > 1:
        row_bytes = one_of(encoding.number("swizzlingByteWidth"), "swizzlingByteWidth", (32, 64, 128))
        vec = 128 // one_of(encoding.number("elementBitWidth"), "elementBitWidth", (8, 16, 32, 64))
        per_phase, phases, width = 128 // row_bytes, row_bytes // 16, row_bytes // 16 * vec
        axes = [-2, -1] if encoding.get("isTransposed", False) else [-1, -2]
        if encoding.number("rank", 2) != 2 or shape[axes[0]] < width or not 8 <= shape[axes[1]] <= 256:
            raise InputError(f"nvmma_shared is supported at rank 2, with 8 to 256 rows of at least {width} elements")
    else:
        raise InputError(f"the encoding {encoding.kind} is not supported for a tile of rank {len(shape)}")
    tile = shape[-len(axes) :]
    coords = np.ix_(*map(np.arange, shape))
    column, row, rows = coords[axes[0]], np.zeros(1, np.int64), 1
    for axis in axes[1:]:
        row, rows = row + coords[axis] * rows, rows << _bits(shape[axis])
    phase = coords[axes[1]] // per_phase % phases if len(axes) > 1 else 0
    offsets = (column // width * rows + row) * width + ((column ^ phase * vec) & (1 << _bits(width)) - 1)
    stages = np.arange(math.prod(shape[: -len(axes)])).reshape(*shape[: -len(axes)], *[1] * len(axes))
    return MemoryLayout(shape, offsets + stages * math.prod(tile))
