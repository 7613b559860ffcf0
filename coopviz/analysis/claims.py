"""The claims that `prove` takes beside Boolean expressions."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from coopviz.errors import InputError
from coopviz.expr.reading import one_or_more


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
        expr, *others = one_or_more(expr, "expr")
        if others:
            raise InputError(f"Contiguous takes one expression, not {len(others) + 1}")
        vars(self).update(expr=expr, over=_names(over))


def _names(over: Any) -> tuple[str, ...]:
    listed = isinstance(over, Iterable) and not isinstance(over, str)
    given = list(over) if listed else str(over).replace(",", " ").split()
    if not given:
        raise InputError('over must name at least one variable, such as ["i", "j"]')
    return tuple(dict.fromkeys(map(str, given)))
