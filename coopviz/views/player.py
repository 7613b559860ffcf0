"""The step player of a trace: the data that player.js plays, with no kernel behind it."""

from __future__ import annotations

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from coopviz.model.report import plural
from coopviz.simulator.trace import Trace, Tree
from coopviz.views import steps
from coopviz.views.frames import framed_figure
from coopviz.views.grid import pack
from coopviz.views.page import Html, Page
from coopviz.views.theme import RAMPS, escape

MOST_OUTPUTS = 1024  # cells in the row of outputs
_MOST_NODES = 24_000  # in all trees together
_MOST_VISITS = 2**25  # trees times input elements
_MOST_LISTED = 2**21  # elements of all trees together


def draw_trace(trace: Trace) -> Page:
    kernel, source = trace.kernel, source_listing(trace.kernel.source)
    if not trace._steps:
        return Page([source])
    facts = [f"{plural(kernel.block.size, 'thread')} in {plural(kernel.block.warps, 'warp')} of {kernel.block.warp_size}"]
    if (blocks := math.prod(kernel.grid)) > 1:
        facts.append(f"the steps are those of block {trace._block:,} of {blocks:,}")
    if trace._skipped_steps:
        facts.append(f"{plural(trace._skipped_steps, 'later step')} ran and cannot be played")
    shared = steps.SharedUse.of(trace)
    player = Html(
        source.markup,
        widget="player",
        data=_steps(trace) | {"shared": _shared(trace, shared), "outputs": _outputs(trace)},
        assets=["player.css", "sketch.js", "tree.js", "player.js"],
        still=lambda: framed_figure(trace, shared),
    )
    return Page([player], caption=" · ".join(["Simulated on the CPU", *facts]))


def source_listing(source: str) -> Html:
    """The inner element keeps a first empty line, which HTML would drop."""
    return Html(f'<pre class="cv-text"><span>{escape(source)}</span></pre>')


def _steps(trace: Trace) -> dict[str, Any]:
    played, block = trace._steps, trace.kernel.block
    shuffles = {n: step.sources for n, step in enumerate(played) if step.sources is not None}
    findings = [
        {"code": f.code, "severity": f.severity, "line": f.line, "message": f.message, "step": step}
        | {"threads": steps.culprits(trace, step), "output": f.witness.get("output")}
        for f, step in zip(trace.findings, trace._finding_steps, strict=True)
        if step is not None
    ]
    return {
        "threads": block.size,
        "dims": block.dims,
        "warpSize": block.warp_size,
        "opening": steps.opening(trace),
        "findings": findings,
        "shuffles": list(shuffles),
        "barriers": [asdict(step.barrier) | {"step": n} for n, step in enumerate(played) if step.barrier],
        "colors": {"threads": steps.THREAD_COLORS, "cells": steps.CELL_COLORS, "elements": steps.ELEMENT_COLORS},
        "warpColors": [ramp[0] for ramp in RAMPS[:8]],
        "packed": {
            "line": pack([step.line for step in played]),
            "label": pack([step.label for step in played]),
            "sentence": pack([steps.sentence(trace, step) for step in played]),
            "states": pack([step.states for step in played]),
            "sources": pack(np.array(list(shuffles.values()), np.int16)),
        },
    }


def _shared(trace: Trace, use: steps.SharedUse) -> dict[str, Any]:
    columns = {
        "rows": use.step.searchsorted(np.arange(len(trace._steps) + 1)),
        "thread": use.thread,
        "cell": use.cell,
        "write": use.write,
        "firstWritten": use.first_written,
    }
    arrays = [asdict(array) | {"start": int(start)} for array, start in zip(trace._shared, use.starts, strict=False)]
    return {"arrays": arrays, "packed": {name: pack(column) for name, column in columns.items()}}


def _outputs(trace: Trace) -> dict[str, Any] | None:
    """The outputs around the first wrong one, with a tree for as many as fit, the wrong ones first."""
    outputs, expect = trace._outputs, trace.kernel.expect
    if outputs is None or expect is None or not (order := steps.outputs_in_order(trace)).size:
        return None
    values, size = trace.arrays[outputs.output].reshape(-1), math.prod(expect.shape)
    start = int(order[0]) // MOST_OUTPUTS * MOST_OUTPUTS
    shown = values[start : start + MOST_OUTPUTS]
    entries = order[(order >= start) & (order < start + MOST_OUTPUTS)][: max(1, _MOST_VISITS // size)]
    most, trees, listed = int(np.clip(_MOST_NODES // len(entries), 31, 2047)), [], 0
    for entry in entries.tolist():
        if listed < _MOST_LISTED:
            trees.append(_tree(outputs.tree(entry, most=most)))
            listed += len(trees[-1]["member"])
    kinds = np.where(np.ma.getmaskarray(shown), 0, 1)
    kinds[np.isin(np.arange(shown.size) + start, outputs.wrong)] = 2
    columns = {name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]}
    columns |= steps.value_fields(shown) | {"verdict": kinds}
    return {
        "input": outputs.input,
        "output": outputs.output,
        "shape": expect.shape,
        "columns": steps.tile_columns(expect.shape),
        "start": start,
        "total": values.size,
        "colors": {"no result": steps.ELEMENT_COLORS[""], "right": steps.GOOD, "wrong": steps.BAD},
        "packed": {name: pack(column) for name, column in columns.items()},
    }


def _tree(tree: Tree) -> dict[str, np.ndarray]:
    """Columns with a row for the tree, for each of its nodes, for each edge, and for each element that it concerns."""
    kinds, nodes = steps.element_kinds(tree), tree.nodes
    members = np.flatnonzero(kinds)
    numbers = {"entry": [tree.output], "nodes": [len(nodes)], "members": [members.size]}
    numbers |= {"arity": [len(node.children) for node in nodes], "child": [c for n in nodes for c in n.children]}
    for name in ("size", "element", "block", "thread", "line"):
        numbers[name] = [-1 if (value := getattr(node, name)) is None else min(value, 2**53) for node in nodes]
    return {name: np.array(column, np.int64) for name, column in numbers.items()} | {
        "contents": np.array([steps.contents(tree)]),
        "op": np.array([node.op for node in nodes], str),
        "member": members,
        "kind": kinds[members],
        "count": tree.counts.ravel()[members],
    }
