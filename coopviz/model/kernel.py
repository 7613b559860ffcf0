"""A kernel's text with its launch, and what it is meant to compute."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coopviz.errors import InputError, one_of, whole
from coopviz.model.block import GRID_LIMITS, Block, BlockLike, as_block, as_dims
from coopviz.model.report import Drawable
from coopviz.text import clean, read_file

OPS = ("sum", "prod", "max", "min", "absmax", "abssum", "and", "or", "xor")
_OP_ALIASES = {"add": "sum", "product": "prod", "mul": "prod", **{f"bit{op}": op for op in ("and", "or", "xor")}}
MAX_SHARED_BYTES = 227 * 1024
MAX_SOURCE = 1_000_000


def as_op(op: str, choices: Sequence[str] = OPS) -> str:
    return one_of(_OP_ALIASES.get(op, op) if isinstance(op, str) else op, "op", choices)


def warp_size_of(arch: str) -> int:
    return 64 if arch.startswith("gfx9") else 32


def as_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    extents = shape if isinstance(shape, tuple | list | np.ndarray) else [shape]
    if not len(extents):
        raise InputError("a shape needs at least one extent")
    return tuple(whole(extent, "each extent of a shape", 1) for extent in extents)


def as_axes(axis: int | Sequence[int], rank: int) -> tuple[int, ...]:
    """Sorted axes counted from 0; negative ones count from the end, as in NumPy."""
    given = axis if isinstance(axis, tuple | list) else [axis]
    axes = sorted(whole(a, f"an axis of a shape of rank {rank}", -rank, rank - 1) % rank for a in given)
    if not axes or len(set(axes)) != len(axes):
        raise InputError(f"axis must name at least one axis, and each only once, not {axis!r:.80}")
    return tuple(axes)


@dataclass(frozen=True, init=False)
class Expect:
    """`output = op(input reshaped to shape, over axis)`, flattened. `input` and `output` name kernel parameters."""

    op: str
    shape: tuple[int, ...]
    axis: tuple[int, ...]
    input: str | None
    output: str | None

    def __init__(
        self,
        op: str,
        shape: int | Sequence[int],
        axis: int | Sequence[int],
        *,
        input: str | None = None,
        output: str | None = None,
    ) -> None:
        shape = as_shape(shape)
        vars(self).update(op=as_op(op), shape=shape, axis=as_axes(axis, len(shape)), input=input, output=output)

    @property
    def output_shape(self) -> tuple[int, ...]:
        return tuple(extent for a, extent in enumerate(self.shape) if a not in self.axis)

    def _groups(self) -> tuple[np.ndarray, np.ndarray]:
        """The group of each input element, and the group whose total each output entry holds (-1 for none)."""
        outputs = np.arange(math.prod(self.output_shape))
        kept = [1 if a in self.axis else extent for a, extent in enumerate(self.shape)]
        return np.broadcast_to(outputs.reshape(kept), self.shape).ravel(), outputs

    def __str__(self) -> str:
        return f"{self.op} of {list(self.shape)} over axis {', '.join(map(str, self.axis))}"


@dataclass(frozen=True, init=False, repr=False)
class Kernel(Drawable):
    """CUDA or HIP source with its launch. `tilelang` is the version whose `tl::` templates the source calls."""

    source: str
    block: Block
    grid: tuple[int, int, int]
    shared_bytes: int
    cluster: int
    cooperative: bool
    name: str | None
    arch: str
    tilelang: str | None
    expect: Expect | None

    def __init__(
        self,
        source: str | os.PathLike[str],
        block: BlockLike,
        *,
        grid: int | Sequence[int] = 1,
        shared_bytes: int = 0,
        cluster: int = 1,
        cooperative: bool = False,
        name: str | None = None,
        arch: str = "sm_90",
        tilelang: str | None = None,
        expect: Expect | None = None,
    ) -> None:
        text = read_file(source) if isinstance(source, os.PathLike) else source
        if not isinstance(text, str):
            raise InputError(f"a kernel's source is text or a Path, not {type(source).__name__}")
        if len(text) > MAX_SOURCE:
            raise InputError(f"the source has {len(text):,} characters, and the limit is {MAX_SOURCE:,}")
        if not re.fullmatch(r"sm_\d{2,3}[af]?|gfx[0-9a-f]{3,4}", str(arch)):
            raise InputError(f'arch must be like "sm_90" or "gfx942", not {arch!r:.80}')
        if tilelang is not None and not re.match(r"v?\d{1,4}\.\d{1,4}\.\d{1,4}", str(tilelang)):
            raise InputError(f'tilelang must be a version such as "0.1.16", not {tilelang!r:.80}')
        if not isinstance(expect, Expect | None):
            raise InputError(f"expect must be a cv.Expect, not {expect!r:.80}")
        grid, cluster = as_dims(grid, "a grid", GRID_LIMITS), whole(cluster, "cluster", 1, 8)
        if grid[0] % cluster:
            raise InputError(f"a grid of {grid[0]} blocks in x is not a multiple of the cluster size {cluster}")
        vars(self).update(
            source=clean(text),
            block=as_block(block, None if isinstance(block, Block) else warp_size_of(arch)),
            grid=grid,
            shared_bytes=whole(shared_bytes, "shared_bytes", 0, MAX_SHARED_BYTES),
            cluster=cluster,
            cooperative=bool(cooperative),
            name=name,
            arch=arch,
            tilelang=tilelang,
            expect=expect,
        )

    def _fitted(self, args: Mapping[str, Any]) -> Kernel:
        """The launch that serves `args`. Generated kernels override this to cover a batch of tiles."""
        return self

    def __repr__(self) -> str:
        goal = f", {self.expect}" if self.expect else ""
        return f"Kernel({self.name or 'unnamed'}, block {self.block}, grid {math.prod(self.grid):,}{goal})"

    def __str__(self) -> str:
        return self.source
