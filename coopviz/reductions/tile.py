"""The kernel that reduces tiles held in a layout."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from coopviz.errors import InputError, whole
from coopviz.model.kernel import Expect, Kernel
from coopviz.model.layout import Layout
from coopviz.reductions.cuda import Arithmetic, TooLarge, input_shape, source
from coopviz.reductions.plan import Holdings, Plan, holdings, make_plan
from coopviz.reductions.writers import MAX_TILES_PER_BLOCK, PlannedWriter, WindowWriter, Writer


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
    held = holdings(layout, expect._groups()[0], arithmetic.dtype.itemsize)
    recipe = _Recipe(layout, expect.axis, arithmetic, held, tiles_per_block)
    try:
        return TileKernel(replace(recipe, plan=make_plan(held)), layout.shape)
    except TooLarge:
        return TileKernel(recipe, layout.shape)


@dataclass(frozen=True, eq=False)
class _Recipe:
    """All of a kernel that does not depend on the size of the batch."""

    layout: Layout
    axis: tuple[int, ...]
    arithmetic: Arithmetic
    held: Holdings
    tiles_per_block: int | None
    plan: Plan | None = None


class TileKernel(Kernel):
    """A generated kernel with the `layout` and `axis` that it reduces, and the sentences that say `why` it is so."""

    layout: Layout
    axis: tuple[int, ...]
    why: tuple[str, ...]
    _recipe: _Recipe

    def __init__(self, recipe: _Recipe, shape: tuple[int, ...]) -> None:
        layout, axis, arithmetic, held = recipe.layout, recipe.axis, recipe.arithmetic, recipe.held
        tiles, batch_axes = math.prod(shape) // layout.size, len(shape) - len(layout.shape)
        expect = Expect(arithmetic.op, shape, [a + batch_axes for a in axis], input="x", output="y")
        one_tile = Expect(arithmetic.op, layout.shape, axis)
        writer: Writer = (
            PlannedWriter(held, arithmetic, one_tile, tiles, recipe.plan, recipe.tiles_per_block)
            if recipe.plan
            else WindowWriter(held, arithmetic, one_tile, tiles)
        )
        title = f"// {one_tile}, for each {arithmetic.dtype.name} tile of x"
        kernel = arithmetic.kernel("reduce_tile", held.threads, writer.body())
        text = source([title, *arithmetic.headers], writer.indexer.tables, kernel)
        super().__init__(text, held.threads, grid=-(-tiles // writer.together), name="reduce_tile", expect=expect)
        vars(self).update(layout=layout, axis=axis, why=tuple(writer.reasons()), _recipe=recipe)

    def _fitted(self, args: Mapping[str, Any]) -> Kernel:
        if "x" not in args:
            return self
        return TileKernel(self._recipe, _batch_shape(input_shape(args["x"]), self.layout.shape, self.axis))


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
