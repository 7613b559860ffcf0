"""Pictures of kernels: for a generated one, who does what and why; for any, its simulation."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from coopviz.errors import InputError
from coopviz.model.kernel import Expect, Kernel
from coopviz.model.report import Finding, Report, plural
from coopviz.simulator.simulate import simulate
from coopviz.simulator.trace import Trace
from coopviz.views.figure import grid_figure
from coopviz.views.grid import Mark, thread_grid
from coopviz.views.layouts import tile_grid
from coopviz.views.page import Html, Page
from coopviz.views.player import draw_trace, source_listing
from coopviz.views.steps import value_fields
from coopviz.views.theme import CELL_INK, RAMPS, Colors, escape

if TYPE_CHECKING:
    from coopviz.reductions.members import GroupKernel
    from coopviz.reductions.tile import TileKernel

_MOST_WARPS = 16  # shown of a launch, or else one block


def draw_kernel(kernel: Kernel) -> Page:
    return _simulated(kernel)[0]


def draw_reduction(kernel: TileKernel, *, color: str | None = None) -> Page:
    layout = kernel.layout
    goal = Expect(kernel.expect.op if kernel.expect else "sum", layout.shape, kernel.axis)
    output_of = goal._groups()[0]
    tile = tile_grid(layout, title=f"{layout.name or 'x'}: {goal}", link="output")
    output = output_of[tile.cells]
    tile = replace(
        tile,
        fields={**tile.fields, "output": output},
        colors={**tile.colors, "output": Colors("output", RAMPS[:8], note="colour = output")},
        hover=tile.hover + " → y[{output}]",
        marks=[Mark("the elements of y[0]", np.flatnonzero(output_of == 0), CELL_INK)],
    )
    caption = f"{plural(math.prod(goal.output_shape), 'output')} a tile · T = thread, r = slot (register)"
    return _explained(_simulated(kernel)[0], grid_figure(tile, color=color), caption, kernel.why)


def draw_groups(kernel: GroupKernel) -> Page:
    simulated, trace = _simulated(kernel)
    block, blocks = kernel.block, math.prod(kernel.grid)
    shown = min(blocks, max(1, _MOST_WARPS // block.warps))
    members = kernel.expect._membership
    covered = -(-shown * block.size // len(members.pattern)) * len(members.pattern)
    group = members.groups(covered)[: shown * block.size]
    number, rank = np.divmod(np.arange(group.size), block.size)
    is_root = np.isin(np.arange(group.size), members.roots(covered))
    holds = (group >= 0) if kernel.broadcast else is_root
    cell = number * block.warps * block.warp_size + rank  # each block starts a row
    rows = [f"block {b}, " * (blocks > 1) + f"warp {w}" for b in range(shown) for w in range(block.warps)]
    fields = {"group": group, "rank": rank, "block": number}

    def grid(these: np.ndarray, extra: dict[str, Any], **more: Any) -> Any:
        columns = {name: values[these] for name, values in (fields | extra).items()}
        colors = {"group": Colors("group", RAMPS[:8], note="colour = group")}
        usual = {"rows": rows, "link": "group", "twin": "threads", "heading": "thread", "colors": colors}
        return thread_grid(int(cell[-1]) + 1, block.warp_size, cell[these], fields=columns, **usual | more)

    who = "{rank} of block {block}, in group {group}"
    marks = [Mark("root", cell[is_root], CELL_INK)]
    title = f"who belongs to which group ({members.name})"
    groups = grid(group >= 0, {}, title=title, label="{rank}", hover=who, empty="in no group", marks=marks)
    known = trace and trace.verdict != "unknown"
    values = value_fields(trace.arrays["y"].reshape(-1)[: group.size]) if trace and known else {}
    title = "who ends up with the result: " + ("every member" if kernel.broadcast else "only each root")
    label, hover = ("{short}", who + "\nhas {value}") if known else ("{rank}", who)
    results = grid(holds, values, title=title, label=label, hover=hover, empty="has no result")
    caption = f"Strategy: {kernel.strategy}" + f" · the first {shown} of {blocks:,} blocks" * (shown < blocks)
    return _explained(simulated, grid_figure(groups, results), caption, kernel.why)


def _simulated(kernel: Kernel) -> tuple[Page, Trace | None]:
    """The player with its report; or, for a kernel that lacks arguments, its source with what is needed."""
    try:
        trace = simulate(kernel)
    except InputError as error:
        report = Report(repr(kernel), (Finding("unchecked", "unknown", f"Not simulated: {error.reason}"),))
        return Page([source_listing(kernel.source)], report=report), None
    return replace(draw_trace(trace), report=trace.report), trace


def _explained(simulated: Page, figure: Any, caption: str, why: tuple[str, ...]) -> Page:
    reasons = "".join(f"<li>{escape(reason)}</li>" for reason in why)
    explanation = Html(
        f'<div class="cv-subhead">Why the kernel is as it is</div><ul style="margin:0">{reasons}</ul>'
        f'<div class="cv-subhead">The kernel, step by step</div><div class="cv-caption">{escape(simulated.caption)}</div>'
    )
    return replace(simulated, parts=[figure, explanation, *simulated.parts], caption=caption)
