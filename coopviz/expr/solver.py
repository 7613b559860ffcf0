"""The bridge to Z3: finds a point at which conditions hold, within a time limit."""

from __future__ import annotations

import functools
import operator
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, Literal

import z3
from sympy import Expr, Symbol

from coopviz.expr import nodes as n
from coopviz.expr.bounds import Bounds, Ranges

Theory = Literal["int", "linear", "bv"]
_BIT_OPERATIONS = (n.BitAnd, n.BitOr, n.BitXor, n.Shift)
_MAX_MILLISECONDS = 2**31


@dataclass(frozen=True)
class Answer:
    """`point` is set for "sat", and `reason` for "unknown"."""

    status: Literal["sat", "unsat", "unknown"]
    point: dict[str, int] | None = None
    reason: str = ""


class Solver:
    """Conditions over the variables in `ranges`. All calls to `solve` share `timeout` seconds, counted from now.

    `theory` is "int", "linear" (integers, by the simplex engine: far faster where unknowns are never multiplied), "bv"
    (bit-vectors so wide that nothing overflows), or None for "bv" only when bit operations occur.
    A zero divisor counts as 1: ask for `bounds.undefined` to learn whether there is one.
    """

    def __init__(self, ranges: Ranges, timeout: float, theory: Theory | None = None) -> None:
        self._ranges, self._theory, self._deadline = ranges, theory, time.monotonic() + timeout
        self._enclose = Bounds(ranges)
        for name in ranges:
            self._enclose(Symbol(name))
        self._conditions: list[Expr] = []
        self._encoding: _Encoding | None = None
        self._encoded = 0

    def add(self, *conditions: Expr) -> None:
        for condition in conditions:
            self._enclose(condition)
            if self._theory is None and condition.has(*_BIT_OPERATIONS):
                self._theory = "bv"
        self._conditions += conditions

    def solve(self, *assuming: Expr, timeout: float | None = None) -> Answer:
        """A point at which the conditions hold, with `assuming` for this call only."""
        kept = len(self._conditions)
        self.add(*assuming)
        del self._conditions[kept:]
        form = self._theory or "int", self._enclose.bits + 1
        if self._encoding is None or (self._encoding.theory, self._encoding.bits) != form:
            self._encoding, self._encoded = _Encoding(self._enclose, *form), 0
        encoding, solver = self._encoding, self._encoding.solver
        solver.add(*map(encoding.truth, self._conditions[self._encoded :]))
        self._encoded = kept
        assumptions = [encoding.truth(condition) for condition in assuming]

        seconds = min(self._deadline - time.monotonic(), float("inf") if timeout is None else timeout)
        if seconds <= 0:
            return Answer("unknown", reason="timeout")
        solver.set(timeout=max(1, int(min(seconds * 1000, _MAX_MILLISECONDS))), ctrl_c=False)
        status = _interruptibly(lambda: solver.check(*assumptions), solver.ctx.interrupt)
        if status == z3.unknown:
            return Answer("unknown", reason=solver.reason_unknown().replace("canceled", "timeout"))
        return Answer("unsat") if status == z3.unsat else Answer("sat", encoding.point())


def _interruptibly(work: Callable[[], Any], stop: Callable[[], None]) -> Any:
    """Python handles Ctrl-C only between its own instructions, so Z3 runs in a thread while this one waits."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        try:
            while not wait([future], timeout=0.05).done:
                pass
            return future.result()
        finally:
            while not future.done():
                stop()
                time.sleep(0.005)


class _Encoding:
    """SymPy to Z3 terms, in a context of its own."""

    def __init__(self, enclose: Bounds, theory: Theory, bits: int) -> None:
        self.enclose, self.theory, self.bits, self.vectors = enclose, theory, bits, theory == "bv"
        context = z3.Context()
        self.sort = z3.BitVecSort(bits, context) if self.vectors else z3.IntSort(context)
        self.solver = (z3.SimpleSolver if theory == "linear" else z3.Solver)(ctx=context)
        if theory == "linear":
            self.solver.set("arith.solver", 2)
        self.terms: dict[Expr, Any] = {}
        self.variables = {name: z3.Const(name, self.sort) for name in enclose.ranges}
        for name, (low, high) in enclose.ranges.items():
            self.solver.add(low <= self.variables[name], self.variables[name] <= high)

    def point(self) -> dict[str, int]:
        model = self.solver.model()
        values = {name: model.eval(variable, model_completion=True) for name, variable in self.variables.items()}
        return {name: v.as_signed_long() if self.vectors else v.as_long() for name, v in values.items()}

    def truth(self, expr: Expr) -> Any:
        if isinstance(expr, n.And | n.Or | n.Not):
            return {n.And: z3.And, n.Or: z3.Or, n.Not: z3.Not}[type(expr)](*map(self.truth, expr.args))
        return expr.apply(*map(self.term, expr.args)) if isinstance(expr, n.Truth) else self.term(expr) != 0

    def term(self, expr: Expr) -> Any:
        if expr not in self.terms:
            self.terms[expr] = self._encode(expr)
        return self.terms[expr]

    def _encode(self, expr: Expr) -> Any:
        if not expr.args:
            return self.variables[expr.name] if expr.is_Symbol else self.sort.cast(int(expr))
        if isinstance(expr, n.Truth):
            return z3.If(self.truth(expr), self.sort.cast(1), self.sort.cast(0))
        if isinstance(expr, n.Select):
            return z3.If(self.truth(expr.args[0]), *map(self.term, expr.args[1:]))
        args = [self.term(expr.base)] * int(expr.exp) if expr.is_Pow else [self.term(arg) for arg in expr.args]
        if not isinstance(expr, n.Node):
            return functools.reduce(operator.add if expr.is_Add else operator.mul, args)
        a, b = args
        if isinstance(expr, n.Min | n.Max):
            return z3.If(a < b, a, b) if isinstance(expr, n.Min) else z3.If(a < b, b, a)
        if isinstance(expr, n.Division):
            low, high = self.enclose(expr.args[1])
            return self._divide(expr, a, z3.If(b == 0, self.sort.cast(1), b) if low <= 0 <= high else b, low > 0)
        if isinstance(expr, n.Shift):
            return self._shift(expr, a, b)
        return expr.apply(a, b) if self.vectors else self._bit_by_bit(expr, a, b)

    def _shift(self, expr: Expr, a: Any, b: Any) -> Any:
        low, high = (max(0, min(end, n.MAX_SHIFT)) for end in self.enclose(expr.args[1]))
        if self.vectors:
            return expr.apply(a, z3.If(b < 0, self.sort.cast(0), z3.If(b > high, self.sort.cast(high), b)))
        shifted = [a * 2**count if isinstance(expr, n.Shl) else a / 2**count for count in range(low, high + 1)]
        result = shifted.pop()
        for count, value in reversed(list(enumerate(shifted, low))):
            result = z3.If(b <= count, value, result)
        return result

    def _bit_by_bit(self, expr: Expr, a: Any, b: Any) -> Any:
        """Two's complement in integer arithmetic, which Z3 handles far better than a detour through bit-vectors."""
        width = max(abs(end) for arg in expr.args for end in self.enclose(arg)).bit_length()
        combine = {n.BitAnd: z3.And, n.BitOr: z3.Or, n.BitXor: z3.Xor}[type(expr)]
        bits = [z3.If(combine(a / 2**k % 2 == 1, b / 2**k % 2 == 1), 2**k, 0) for k in range(width)]
        return z3.Sum([*bits, z3.If(combine(a < 0, b < 0), -(2**width), 0)])

    def _divide(self, expr: Expr, a: Any, b: Any, positive: bool) -> Any:
        floor, quotient = isinstance(expr, n.FloorDiv | n.FloorMod), isinstance(expr, n.FloorDiv | n.TruncDiv)
        if self.vectors:  # `/` truncates, and `%` takes the divisor's sign
            if positive and self.enclose(expr.args[0])[0] >= 0:
                return z3.UDiv(a, b) if quotient else z3.URem(a, b)
            remainder = a % b if floor else z3.SRem(a, b)
            return (a - remainder) / b if quotient else remainder
        if floor and positive:  # Z3's integer division is Euclidean: it is the floor only for a positive divisor
            return a / b if quotient else a % b
        result = z3.If(b > 0, a / b, -a / -b) if floor else z3.If(a >= 0, a / b, -(-a / b))
        return result if quotient else a - b * result
