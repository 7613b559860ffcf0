"""Where two layouts or two expressions differ, and whether a loop touches only what its threads hold."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from coopviz.errors import InputError
from coopviz.model.layout import COORDINATES, MAX_ROWS, Layout, MemoryLayout
from coopviz.model.report import Finding, Report, Result, plural, runs

if TYPE_CHECKING:
    from sympy import Expr

    from coopviz.expr.domain import Domain

Conversion = Literal["nothing", "register moves", "shuffles", "shared memory"]
_MAX_DRAWN = 2**20  # points whose values are kept for the picture


@dataclass(frozen=True, eq=False, repr=False)
class Diff(Result):
    """Two layouts of one tile.

    `cells` has the tile's shape, and is true where the holders or offsets differ. `conversion` is what turning `a`
    into `b` needs; it is None if `b` holds an element that `a` lacks.
    """

    report: Report
    a: Layout | MemoryLayout
    b: Layout | MemoryLayout
    cells: np.ndarray
    conversion: Conversion | None

    def _details(self) -> list[str]:
        return [f"conversion needs: {self.conversion}" if self.conversion else "no conversion is possible"]


@dataclass(frozen=True, eq=False, repr=False)
class ExpressionDiff(Result):
    """Two expressions over one domain. `count` is how many points differ, or None if they were too many to list.

    For a domain small enough to draw, `points` gives each variable's value at every point (the last variable
    fastest) and `values` the two expressions there.
    """

    report: Report
    a: Expr
    b: Expr
    count: int | None
    points: dict[str, np.ndarray] | None = None
    values: tuple[np.ndarray, np.ndarray] | None = None

    def _details(self) -> list[str]:
        from coopviz.expr.printing import to_text

        return [f"a = {to_text(self.a)}", f"b = {to_text(self.b)}"]


@dataclass(frozen=True, eq=False, repr=False)
class Covers(Result):
    """A loop's accesses to a buffer.

    `touched` has the loop's shape, and gives the row-major element of the buffer that each iteration touches, or -1
    outside it. `loop_cells` and `buffer_cells` are true where a thread touches what it does not hold.
    """

    report: Report
    loop: Layout
    buffer: Layout
    indices: tuple[Expr, ...]
    touched: np.ndarray
    loop_cells: np.ndarray
    buffer_cells: np.ndarray

    def _details(self) -> list[str]:
        from coopviz.expr.printing import to_text

        access = f"{self.buffer.name or 'buffer'}[{', '.join(map(to_text, self.indices))}]"
        good = self.loop.size - int(self.loop_cells.sum())
        return [f"{access} is held by the thread that touches it in {good:,} of {plural(self.loop.size, 'iteration')}"]


def diff_layouts(a: Layout | MemoryLayout, b: Layout | MemoryLayout) -> Diff:
    """Compare two thread layouts, or two memory layouts, element by element."""
    if isinstance(a, Layout) != isinstance(b, Layout):
        raise InputError(
            f"diff compares two thread layouts or two memory layouts, not one of each ({a!r}; {b!r}). "
            "For a thread layout over a memory layout, use banks"
        )
    if a.shape != b.shape:
        raise InputError(
            f"diff compares layouts of one shape, and these are {a._label()} and {b._label()}. "
            "For a loop and a buffer of different shapes, use covers"
        )
    names = (a.name, b.name) if a.name and b.name and a.name != b.name else ("the first", "the second")
    conversion: Conversion | None
    if isinstance(a, Layout) and isinstance(b, Layout):
        a, b, notes = _aligned(a, b)
        cells, conversion, faults = _diff_holders(a, b, names)
    else:
        assert isinstance(a, MemoryLayout) and isinstance(b, MemoryLayout)
        notes, cells = _assumptions(a, b), a.offsets() != b.offsets()
        conversion, faults = "nothing", []
        if cells.any():
            at = a._coords(int(cells.argmax()))
            first, second = int(a.offsets()[at]), int(b.offsets()[at])
            places = f"at offset {first} in {names[0]} and at offset {second} in {names[1]}"
            conversion, faults = "shared memory", [_differs(cells, at, places, a=first, b=second)]
    return Diff(Report(f"{a._label()} against {b._label()}", (*faults, *notes)), a, b, cells, conversion)


def _diff_holders(a: Layout, b: Layout, names: Sequence[str]) -> tuple[np.ndarray, Conversion | None, list[Finding]]:
    if a == b:
        return np.zeros(a.shape, bool), "nothing", []
    old, new = a.table(), b.table()
    moved = new[~_among(new.T, old.T)]
    elements = np.r_[old[~_among(old.T, new.T), 2], moved[:, 2]]
    inside = elements[(elements >= 0) & (elements < a.size)]
    cells = np.bincount(inside, minlength=a.size).reshape(a.shape) > 0

    # The smallest group of threads within which `a` has a copy of everything that `b` needs.
    conversion: Conversion | None = None if len(moved) else "nothing"
    groups: dict[Conversion, int] = {"register moves": 1, "shuffles": max(a.warp_size, b.warp_size)}
    for name, size in groups.items():
        if not conversion and _among((moved[:, 0] // size, moved[:, 2]), (old[:, 0] // size, old[:, 2])).all():
            conversion = name
    if not conversion and np.isin(moved[:, 2], old[:, 2]).all():
        conversion = "shared memory"

    element = int((inside if inside.size else elements).min())
    first, second = (table[table[:, 2] == element, :2] for table in (old, new))
    places = f"in {_registers(first)} of {names[0]}, and in {_registers(second)} of {names[1]}"
    return cells, conversion, [_differs(cells, a._coords(element), places, a=first, b=second, conversion=conversion)]


def _differs(cells: np.ndarray, at: Sequence[int], places: str, **witness: Any) -> Finding:
    count = int(cells.sum())
    message = f"The layouts differ at {count:,} of {plural(cells.size, 'element')}: the first, {list(at)}, is {places}."
    return Finding("differs", "fault", message, {"element": at, "count": count, **witness})


def _registers(holders: np.ndarray) -> str:
    if not len(holders):
        return "no thread"
    return f"{_numbered('thread', holders[:, 0])} ({_numbered('slot', holders[:, 1])})"


def _numbered(noun: str, numbers: np.ndarray) -> str:
    return f"{noun}{'s' if numbers.min() < numbers.max() else ''} {runs(numbers)}"


def _among(wanted: Sequence[np.ndarray] | np.ndarray, held: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Which rows of `wanted` are rows of `held`; both are given as columns."""
    keys = np.zeros(1, np.int64)
    for pair in zip(wanted, held, strict=True):
        column = _small(np.concatenate(pair))
        keys = _small(keys) * (column.max() + 1) + column
    sought, known = keys[: len(wanted[0])], np.sort(keys[len(wanted[0]) :])
    return known[np.searchsorted(known[:-1], sought)] == sought


def _small(values: np.ndarray) -> np.ndarray:
    """Stand-ins from 0 to below 2**31 that are equal where the values are."""
    low, high = int(values.min()), int(values.max())
    return values - low if high - low < 2**31 else np.unique(values, return_inverse=True)[1]


def _assumptions(*layouts: Layout | MemoryLayout) -> list[Finding]:
    return list({finding.message: finding for layout in layouts for finding in layout._origin.findings}.values())


def _aligned(a: Layout, b: Layout) -> tuple[Layout, Layout, list[Finding]]:
    """A layout printed without its thread range takes the other's first thread, rather than differ everywhere."""
    first = max(a.first_thread, b.first_thread)
    unplaced = [any("first_thread" in finding.witness for finding in layout._origin.findings) for layout in (a, b)]
    if not first or not any(unplaced):
        return a, b, _assumptions(a, b)
    a, b = (
        Layout.from_table(x.shape, x.table() + np.array([first, 0, 0]), name=x.name, warp_size=x.warp_size)
        if shift
        else x
        for x, shift in zip((a, b), unplaced, strict=True)
    )
    message = (
        f"One layout was printed without its thread range, and is taken to start at thread {first} like the other."
    )
    return a, b, [Finding("assumed", "note", message, {"first_thread": first})]


def covers(loop: Layout, buffer: Layout, indices: str | Expr | Sequence[str | int | Expr] | None = None) -> Covers:
    """Does each thread hold the element `buffer[indices]` in every iteration that `loop` gives it?

    `indices` are expressions in the loop's variables `i, j, k, l`, one for each axis of the buffer. Left out, they
    are the variables themselves.

    >>> rows = Layout(4, thread="i * 8 + rep", slot=0, replicate=8)
    >>> covers(Layout((4, 8), thread="i * 8 + j", slot=0), rows, ["i"]).verdict
    'ok'
    """
    for name, layout in (("loop", loop), ("buffer", buffer)):
        if not isinstance(layout, Layout):
            raise InputError(f"{name} must be a thread layout (parse reads one from text), not {layout!r:.80}")
    formulas, coords = _accesses(loop, buffer, indices)
    outside = np.any([(c < 0) | (c >= extent) for c, extent in zip(coords, buffer.shape, strict=True)], axis=0)
    touched = np.ravel_multi_index([np.where(outside, 0, c).astype(np.int64) for c in coords], buffer.shape)
    touched[outside] = -1

    loop, buffer, findings = _aligned(loop, buffer)
    threads, _, iterations = loop.table().T
    runnable = (iterations >= 0) & (iterations < loop.size)
    threads, iterations = threads[runnable], iterations[runnable]
    elements = touched.ravel()[iterations]
    lacking = (elements >= 0) & ~_among((threads, elements), buffer.table().T[::2])
    buffer_cells = np.bincount(elements[lacking], minlength=buffer.size).reshape(buffer.shape) > 0
    loop_cells = np.bincount(iterations[lacking], minlength=loop.size).reshape(loop.shape) > 0

    if outside.any():
        at = loop._coords(int(outside.argmax()))
        element = [int(c[at]) for c in coords]
        message = f"Iteration {list(at)} touches {element}, which is outside {buffer._label()}."
        findings.append(Finding("out-of-bounds", "fault", message, {"iteration": at, "element": element}))
    if lacking.any():
        row = np.flatnonzero(lacking)[iterations[lacking].argmin()]
        at, held = loop._coords(iterations[row]), buffer.table()
        holders = np.unique(held[held[:, 2] == elements[row], 0])
        message = (
            f"In iteration {list(at)}, thread {threads[row]} touches {buffer._label(elements[row])}, which is held by "
            f"{_numbered('thread', holders) if holders.size else 'no thread'}."
        )
        witness = {"iteration": at, "thread": threads[row], "element": buffer._coords(elements[row])}
        findings.append(Finding("unowned", "fault", message, witness | {"holders": holders}))
    report = Report(f"{loop._label()} over {buffer._label()}", tuple(findings))
    return Covers(report, loop, buffer, formulas, touched, loop_cells | outside, buffer_cells)


def _accesses(loop: Layout, buffer: Layout, indices: Any) -> tuple[tuple[Expr, ...], list[np.ndarray]]:
    """Each index, and its value in every iteration."""
    from coopviz.expr.domain import Domain
    from coopviz.expr.numeric import evaluate

    domain = Domain(dict(zip(COORDINATES, loop.shape, strict=False)))
    indices = domain.names if indices is None else indices if isinstance(indices, list | tuple) else [indices]
    if len(indices) != len(buffer.shape):
        raise InputError(
            f"{buffer._label()} needs a list of {plural(len(buffer.shape), 'index expression')} in "
            f"{', '.join(domain.names)}, one for each axis, not {len(indices)}"
        )
    formulas = tuple(domain.read(index, aliases={f"_{name}": name for name in domain.names}) for index in indices)
    return formulas, [np.broadcast_to(evaluate(formula, domain.grid()), loop.shape) for formula in formulas]


def diff_expressions(a: Any, b: Any, domain: Mapping[str, Any], *, timeout: float = 10) -> ExpressionDiff:
    """Compare two expressions at every point of a domain. Z3 takes a domain that is too large to list."""
    from coopviz.analysis.search import deadline_after
    from coopviz.expr.domain import Domain
    from coopviz.expr.numeric import evaluate

    space, deadline = Domain(domain), deadline_after(timeout)
    pair = space.read(a), space.read(b)
    subject = "two expressions"
    if space.size > MAX_ROWS:
        return ExpressionDiff(Report(subject, _search(*pair, space, deadline)), *pair, count=None)

    count, total, first, drawn = 0, 0, None, None
    for points in space.chunks(_MAX_DRAWN):
        size = max(map(len, points.values()), default=1)
        left, right = (np.broadcast_to(evaluate(formula, points), size) for formula in pair)
        if (differing := np.flatnonzero(left != right)).size and first is None:
            first = {name: int(values[differing[0]]) for name, values in points.items()}
        drawn = None if total else (points, (left, right))
        count, total = count + differing.size, total + size
    lead = f"The expressions differ at {count:,} of {plural(total, 'point')}: at the first"
    findings = () if first is None else (_unequal(*pair, first, lead, count=count),)
    return ExpressionDiff(Report(f"{subject} at {plural(total, 'point')}", findings), *pair, count, *drawn or ())


def _search(a: Expr, b: Expr, space: Domain, deadline: float) -> tuple[Finding, ...]:
    from sympy import Symbol

    from coopviz.analysis.search import Unsettled, descend, find, require_defined
    from coopviz.expr.nodes import Ne

    point, unequal = None, [*space.constraints(), Ne(a, b)]
    try:
        require_defined([a, b], space, deadline)
        order = [Symbol(name) for name in space.names]
        for smaller in descend(lambda more: find(unequal + more, space.ranges, deadline), order, space.ranges):
            point = smaller
    except Unsettled:
        if point is None:
            return (Finding("timeout", "unknown", "The domain is too large to list, and Z3 ran out of time."),)
    return () if point is None else (_unequal(a, b, point, "The expressions differ: at one point"),)


def _unequal(a: Expr, b: Expr, point: dict[str, int], lead: str, **witness: int) -> Finding:
    from coopviz.expr.numeric import evaluate

    left, right = int(evaluate(a, point)), int(evaluate(b, point))
    place = "".join(f", {name} = {value}" for name, value in point.items())
    message = f"{lead}{place}, they give {left} and {right}."
    return Finding("differs", "fault", message, {"point": point, "a": left, "b": right, **witness})
