"""Finding the digits that a table of indices follows. A form is guessed from a few entries and compared with all."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

_MOST_DIGITS = 25


class Digit(NamedTuple):
    """`index // factor % radix * scale`, where a radix of 0 stands for no modulus."""

    factor: int
    radix: int
    scale: int


class Line(NamedTuple):
    """The `values` along one axis, and the `digits` of its index that add up to them, if any do."""

    digits: list[Digit] | None
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Form:
    """An array's `values` as its first entry and one line for each axis, joined by `sign`: "+" or "^"."""

    sign: str
    lines: list[Line]
    values: np.ndarray

    @property
    def is_regular(self) -> bool:
        return all(line.digits is not None for line in self.lines)


def fit_digits(indices: np.ndarray, values: np.ndarray, modulus: int = 0) -> list[Digit] | None:
    """The digits of `indices`, which rise from 0, that add up to `values` (modulo `modulus`, unless that is 0)."""

    def reduced(number: np.ndarray) -> np.ndarray:
        return number % modulus if modulus else number

    # Each term `indices // factor * step` starts where those before it go wrong.
    steps: dict[int, int] = {}
    while (wrong := reduced(values) != 0).any():
        if len(steps) == _MOST_DIGITS:
            return None
        factor = int(indices[wrong.argmax()])
        steps[factor] = int(reduced(values[wrong.argmax()]))
        values = values - indices // factor * steps[factor]

    # Where one factor divides the next, the term gets a modulus and carries the rest upward.
    digits, carried = [], 0
    for factor, following in pairwise([*steps, 0]):
        scale = (steps[factor] + carried) % modulus if modulus else steps[factor] + carried
        digits.append(Digit(factor, 0 if following % factor else following // factor, scale))
        carried = scale * digits[-1].radix
    return digits


def separate(values: np.ndarray) -> Form | None:
    """The form that gives `values`, their -1 entries aside, if there is one."""
    if (origin := values.flat[0]) < 0:
        return None
    edges = [np.moveaxis(values, axis, -1)[(0,) * (values.ndim - 1)] for axis in range(values.ndim)]
    for sign, join, undo in (("+", np.add, np.subtract), ("^", np.bitwise_xor, np.bitwise_xor)):
        lines = [_line(undo(edge, origin), edge >= 0) for edge in edges]
        fitted = functools.reduce(join.outer, [line.values for line in lines], origin)
        if ((fitted == values) | (values < 0)).all():
            return Form(sign, lines, fitted)
    return None


def _line(values: np.ndarray, known: np.ndarray) -> Line:
    digits = fit_digits(np.flatnonzero(known), values[known])
    if digits is None or not all(digit.radix for digit in digits[:-1]):  # only a mixed radix counts as regular
        return Line(None, np.where(known, values, 0))
    index = np.arange(values.size)
    terms = (index // factor % (radix or values.size) * scale for factor, radix, scale in digits)
    return Line(digits, sum(terms, np.zeros_like(values)))
