"""The claims that `prove` takes beside Boolean expressions, and the arguments that the index analyses share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from coopviz.errors import InputError
from coopviz.model.layout import COORDINATES, Layout, MemoryLayout

MAX_EXPRESSIONS = 64


@dataclass(frozen=True, init=False)
class Injective:
    """No two points that differ in the variables `over`, and agree in the others, give the same `exprs`."""

    exprs: tuple[Any, ...]
    over: tuple[str, ...]

    def __init__(self, exprs: Any, over: Any) -> None:
        vars(self).update(exprs=one_or_more(exprs, "exprs"), over=_names(over))


@dataclass(frozen=True, init=False)
class Contiguous:
    """The values that `expr` takes over the variables `over` have no hole, whatever the other variables are."""

    expr: Any
    over: tuple[str, ...]

    def __init__(self, expr: Any, over: Any) -> None:
        vars(self).update(expr=expr, over=_names(over))


def one_or_more(value: Any, what: str) -> tuple[Any, ...]:
    items = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not 1 <= len(items) <= MAX_EXPRESSIONS:
        raise InputError(f"{what} takes 1 to {MAX_EXPRESSIONS} expressions, not {len(items):,}")
    return items


def formula_extents(layout: Layout | MemoryLayout) -> dict[str, int]:
    """The domain of a layout's formula."""
    extents = dict(zip(COORDINATES, layout.shape, strict=False))
    return extents | {"rep": layout.replicate} if isinstance(layout, Layout) else extents


def _names(over: Any) -> tuple[str, ...]:
    given = over if isinstance(over, list | tuple | set | dict) else str(over).replace(",", " ").split()
    if not given:
        raise InputError('over must name at least one variable, such as ["i", "j"]')
    return tuple(dict.fromkeys(map(str, given)))
