"""Arrays of indices as C expressions: closed forms where the numbers follow one, and otherwise look-up tables.

A closed form is guessed from a few entries and then compared with all of them, so it is never wrong.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coopviz.errors import InputError
from coopviz.model.kernel import MAX_SOURCE
from coopviz.reductions.cuda import linear, times

MAX_TABLE_TEXT = MAX_SOURCE - 10_000  # the rest is for the code
_MAX_PERIOD = 1024
_MAX_CONDITIONS = 5
_TABLE_ROW = 16

Line = tuple[list[int] | None, np.ndarray]  # where each digit of the index starts (None: irregular), and the values


@dataclass(frozen=True, eq=False)
class Form:
    """An array's `values` as its first entry plus one line for each axis, where `sign` is "+" or "^"."""

    sign: str
    lines: list[Line]
    values: np.ndarray

    @property
    def is_digits(self) -> bool:
        return self.sign == "+" and all(steps is not None for steps, _ in self.lines)


class Indexer:
    """Writes the index arithmetic of one kernel. `axes` names the C variable that runs along each axis of an array."""

    def __init__(self) -> None:
        self.tables: list[str] = []

    def index(
        self, name: str, values: np.ndarray, axes: Sequence[str], shape: Sequence[int] = ()
    ) -> tuple[str, list[str]]:
        """An expression for `values`, and the conditions, on the axes and on `name`, that leave out its -1 entries.

        If the values index an array of some `shape`, a condition may also bound one of its coordinates.
        """
        wanted = values >= 0
        if not (found := separate(values)):
            return self._table(f"{name}_of", values, axes), [] if wanted.all() else [f"{name} >= 0"]
        text, limit = self._text(name, found, axes), int(values.max()) + 1
        if (conditions := _conditions(wanted, np.ones_like(wanted), axes)) is not None:
            return text, conditions
        if (conditions := _conditions(wanted, found.values < limit, axes)) is not None:
            return text, [*conditions, f"{name} < {limit}"]
        left, bounds = np.ones_like(wanted), []
        for coordinate, extent in zip(np.unravel_index(values * wanted, shape or limit), shape, strict=False):
            form = separate(np.where(wanted, coordinate, -1))
            if form and form.is_digits and (form.values[left] >= extent).any():
                bounds.append(f"{self._text(name, form, axes)} < {extent}")
                left &= form.values < extent
        if (conditions := _conditions(wanted, left, axes)) is not None:
            return text, conditions + bounds
        return text, [self._table(f"has_{name}", wanted, axes)]

    def condition(self, name: str, holds: np.ndarray, asked: np.ndarray, axes: Sequence[str]) -> list[str]:
        """Conditions that equal `holds` wherever `asked` is true."""
        conditions = _conditions(holds, asked, axes)
        return [self._table(name, holds, axes)] if conditions is None else conditions

    def _text(self, name: str, form: Form, axes: Sequence[str]) -> str:
        terms = [self._term(name, axis, line) for axis, line in zip(axes, form.lines, strict=True)]
        return _joined(form.sign, int(form.values.flat[0]), terms)

    def _term(self, name: str, axis: str, line: Line) -> list[tuple[str, int]]:
        steps, values = line
        if steps is None:
            return [(self._table(f"{name}_of_{axis}", values, [axis]), 1)]
        digits = []
        for step, above in zip(steps, [*steps[1:], None], strict=False):
            digit = axis + f" / {step}" * (step > 1) + (f" % {above // step}" if above else "")
            digits.append((digit, int(values[step])))
        return [(digit, scale) for digit, scale in reversed(digits) if scale]

    def _table(self, name: str, values: np.ndarray, axes: Sequence[str]) -> str:
        for axis in range(values.ndim):
            if not np.diff(values, axis=axis).any():
                values = values.take([0], axis)
        numbers = list(map(str, values.T.ravel()[:MAX_TABLE_TEXT].astype(int).tolist()))
        rows = [f"  {','.join(numbers[at : at + _TABLE_ROW])}," for at in range(0, len(numbers), _TABLE_ROW)]
        self.tables += [f"__device__ const int {name}[{values.size}] = {{", *rows, "};"]
        if sum(len(line) + 1 for line in self.tables) > MAX_TABLE_TEXT:
            raise InputError(
                f"this layout follows no closed form, and with a table of {values.size:,} entries its kernel would "
                f"pass the limit of {MAX_SOURCE:,} characters"
            )
        return f"{name}[{linear(axes, values.shape)}]"


def separate(values: np.ndarray) -> Form | None:
    """The form that gives `values`, their -1 entries aside, if there is one."""
    if (origin := values.flat[0]) < 0:
        return None
    for sign, join, undo in (("+", np.add, np.subtract), ("^", np.bitwise_xor, np.bitwise_xor)):
        edges = [np.moveaxis(values, axis, -1)[(0,) * (values.ndim - 1)] for axis in range(values.ndim)]
        lines = [_digits(undo(edge, origin), edge >= 0) for edge in edges]
        fitted = functools.reduce(join.outer, [line for _, line in lines], origin)
        if ((fitted == values) | (values < 0)).all():
            return Form(sign, lines, fitted)
    return None


def _digits(line: np.ndarray, known: np.ndarray) -> Line:
    """Each entry that the digits so far get wrong starts a new digit, which must be a multiple of the last."""
    steps: list[int] = []
    index, fitted = np.arange(line.size), np.zeros_like(line)
    while (wrong := known & (fitted != line)).any():
        step = int(wrong.argmax())
        if steps and step % steps[-1]:
            return None, np.where(known, line, 0)
        fitted += (line[step] - fitted[step]) * (index // step)
        steps.append(step)
    return steps, fitted


def _joined(sign: str, constant: int, terms: list[list[tuple[str, int]]]) -> str:
    def added(digits: list[tuple[str, int]]) -> str:
        text = "".join(f" {'-' if scale < 0 else '+'} {times(digit, abs(scale))}" for digit, scale in digits)
        return text.removeprefix(" + ").strip()

    groups = [digits for digits in [[(str(constant), 1)] * (constant != 0), *terms] if digits]
    if sign == "+":
        return added([digit for digits in groups for digit in digits]) or "0"
    return " ^ ".join(f"({text})" if " " in text else text for text in map(added, groups))


def _conditions(holds: np.ndarray, asked: np.ndarray, axes: Sequence[str]) -> list[str] | None:
    """A few tests such as `t % 8 < 4` that pass all of `holds` and nothing else that is `asked`; None if none do."""
    conditions: list[str] = []
    extra = asked & ~holds
    for position, axis in enumerate(axes):
        others = tuple(a for a in range(holds.ndim) if a != position)
        index, needed = np.arange(holds.shape[position]), np.flatnonzero(holds.any(others))
        while (unwanted := np.setdiff1d(np.flatnonzero(extra.any(others)), needed)).size:
            # A period as long as the axis is a plain upper bound; it comes first so that it wins a tie.
            periods = [index.size, *range(2, min(index.size, _MAX_PERIOD + 1))]
            bounds = {period: int((needed % period).max()) + 1 for period in periods}
            gains = [np.count_nonzero(unwanted % period >= bound) for period, bound in bounds.items()]
            if not max(gains) or len(conditions) == _MAX_CONDITIONS:
                return None
            period = periods[int(np.argmax(gains))]
            left = axis if period == index.size else f"{axis} % {period}"
            conditions.append(f"{left} == 0" if bounds[period] == 1 else f"{left} < {bounds[period]}")
            extra &= np.expand_dims(index % period < bounds[period], others)
    return None if extra.any() else conditions
