"""Where values came from: a graph with a node for each input element and for each combine.

A value is its numbers and its tags, one of each a thread. A tag is a node's id: 0 for what does not depend on the data,
and negative for an undefined value, whose cause it names. Tags that are all 0 are None.
"""

from __future__ import annotations

from enum import IntEnum
from typing import Any

import numpy as np

from coopviz.simulator.limits import MAX_VALUES, Limit

Tags = np.ndarray | None
Data = tuple[Any, Tags]
CONSTANT, OPAQUE, NOTHING = range(3)  # the first nodes: no data; data that is not followed; no second operand
FAR = 6e4  # a constant at least this far out stands for infinity in a max or min, as the largest float16 does


class Op(IntEnum):
    ELEMENT = 0  # its left is the element's number, and its right the array's
    SUM = 1
    PROD = 2
    MAX = 3
    MIN = 4
    AND = 5
    OR = 6
    XOR = 7
    ABS = 8
    NEGATE = 9
    OTHER = 10
    PACK = 11  # a word whose low and high halves are its left and right
    HIGH = 12  # the high half of its left; a low half keeps the tag of the whole
    WON = 13  # its left, now known to be greater than its right: what makes a compare-and-select a max
    LOST = 14
    TIED = 15


_COLUMNS = ("op", "left", "right", "thread", "line", "digest", "magnitude")
_TALLY = np.uint32(0xFFF)  # the bits of a digest that count operands, so that one more changes even that of a max


class Graph:
    """Nodes are rows of the columns below. Those of one batch share an operator, and have only earlier children."""

    def __init__(self) -> None:
        self.op = np.full(4096, Op.OTHER, np.int8)
        self.left, self.right, self.thread, self.line = (np.zeros(4096, np.int32) for _ in range(4))
        self.digest = np.arange(4096, dtype=np.uint32)  # equal for the same combine in another order
        self.magnitude = np.zeros(4096, np.int32)  # the node of its absolute value, once there is one
        self.size = 3
        self.batches: list[tuple[int, int, Op]] = []
        self.causes: list[tuple[str, int]] = []
        self.current_line = 0
        self.floor, self.ceiling, self.ones = -FAR, FAR, -1  # the constants that change no max, min and `and`
        self.integer_bytes = 0  # that a value needs, if the data are integers
        self.signed_floats = False  # whether a max or min of floats is wanted, which their bits do not give
        self.roundoff = 0.0  # of the coarsest floating type that data has passed through

    def undefined(self, cause: str, line: int) -> int:
        if (cause, line) not in self.causes:
            self.causes.append((cause, line))
        return -1 - self.causes.index((cause, line))

    def add(self, op: Op, left: np.ndarray, right: Any, threads: Any = -1) -> np.ndarray:
        start, end = self.size, self.size + len(left)
        if end > MAX_VALUES:
            raise Limit(f"the simulator follows at most {MAX_VALUES:,} values")
        if end > len(self.op):
            for name in _COLUMNS:
                grown = np.zeros(2 * end, getattr(self, name).dtype)
                grown[:start] = getattr(self, name)[:start]
                setattr(self, name, grown)
        rows = slice(start, end)
        self.op[rows], self.left[rows], self.right[rows] = op, left, right
        self.thread[rows], self.line[rows] = threads, self.current_line
        ids = np.arange(start, end, dtype=np.int32)
        if op == Op.ELEMENT:
            self.digest[rows] = _scrambled(ids)
        else:
            self.digest[rows] = _digest(op, self.digests(left), self.digests(right))
        self.size = end
        self.batches.append((start, end, op))
        return ids

    def digests(self, tags: Any) -> np.ndarray:
        return self.digest[np.maximum(tags, 0)]

    def _is(self, tags: np.ndarray, op: Op) -> np.ndarray:
        return self.op[np.maximum(tags, 0)] == op

    def _add_where(self, tags: np.ndarray, where: np.ndarray, op: Op, *columns: Any) -> np.ndarray:
        """`tags`, changed in place to new nodes `where` asked."""
        if where.any():
            left, *rest = (column[where] if isinstance(column, np.ndarray) else column for column in columns)
            tags[where] = self.add(op, left, *rest)
        return tags

    def unary(self, op: Op, tags: Tags, threads: np.ndarray) -> Tags:
        if tags is None:
            return None
        if op != Op.ABS:
            return self._add_where(tags.copy(), tags > 0, op, tags, NOTHING, threads)
        known = self.magnitude[np.maximum(tags, 0)]
        new = (tags > 0) & (known == 0)
        result = self._add_where(np.where(known > 0, known, tags), new, op, tags, NOTHING, threads)
        self.magnitude[tags[tags > 0]] = result[tags > 0]
        return result

    def binary(self, op: Op, first: Data, second: Data, threads: np.ndarray) -> Tags:
        (x, a), (y, b) = first, second
        if a is None and b is None:
            return None
        a, b = filled(a, threads), filled(b, threads)
        lowest = np.minimum(a, b)
        if op not in (Op.MAX, Op.OR) and lowest.min() > 0:
            return self.add(op, a, b, threads)
        tags = np.where(lowest < 0, lowest, np.maximum(a, b))
        new = (tags > 0) & ~((a == 0) & self._neutral(op, x)) & ~((b == 0) & self._neutral(op, y))
        if op == Op.PROD:  # by 0, as a mask, or by -1
            factor = np.where(a == 0, x, np.where(b == 0, y, 1))
            tags[new & (factor == 0)] = CONSTANT
            self._add_where(tags, new & (factor == -1), Op.NEGATE, tags, NOTHING, threads)
            new &= (factor != 0) & (factor != -1)
        for one, other in ((a, b), (b, a)):
            inside = self.left[np.maximum(other, 0)]
            if op == Op.MAX:  # max(x, -x) is a magnitude
                mirrored = new & self._is(other, Op.NEGATE) & (inside == one)
                self._add_where(tags, mirrored, Op.ABS, one, NOTHING, threads)
                new &= ~mirrored
            elif op == Op.OR:  # low | high << 16 packs a word
                packing = new & self._is(other, Op.PACK) & (inside == CONSTANT)
                tags[packing] = self.join(one[packing], self.right[other[packing]])
                new &= ~packing
        self._add_where(tags, new, op, a, b, threads)
        if (mixed := new & (lowest == CONSTANT)).any():  # each constant has a digest of its own
            bits = _scrambled(np.where(a == 0, x, y)[mixed].astype(np.float64).view(np.uint64))
            pair = (np.where(side[mixed] == CONSTANT, bits, self.digest[side[mixed]]) for side in (a, b))
            self.digest[tags[mixed]] = _digest(op, *pair)
        return tags

    def _neutral(self, op: Op, numbers: Any) -> Any:
        if op in (Op.MAX, Op.MIN):
            wide = numbers.astype(np.float64)
            return ~(wide > self.floor if op == Op.MAX else wide < self.ceiling)  # fmaxf passes over a NaN too
        if op == Op.AND:
            ones = np.int64(self.ones).astype(numbers.dtype)
            return numbers & ones == ones
        return False if op == Op.OTHER else numbers == int(op == Op.PROD)

    def compared(self, first: Data, second: Data, threads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """New tags for two values whose order is now known. Next to an undefined value, both are undefined."""
        (x, a), (y, b) = first, second
        a, b = filled(a, threads), filled(b, threads)
        lowest = np.minimum(a, b)
        both = (lowest > 0) & (a != b)
        new_a, new_b = np.where(lowest < 0, lowest, a), np.where(lowest < 0, lowest, b)
        for outcome, op, reverse in ((x > y, Op.WON, Op.LOST), (x < y, Op.LOST, Op.WON), (x == y, Op.TIED, Op.TIED)):
            self._add_where(new_a, both & outcome, op, a, b, threads)
            self._add_where(new_b, both & outcome, reverse, b, a, threads)
        return new_a, new_b

    def low(self, tags: np.ndarray) -> np.ndarray:
        return np.where(self._is(tags, Op.PACK), self.left[np.maximum(tags, 0)], tags)

    def high(self, tags: np.ndarray) -> np.ndarray:
        packed = self._is(tags, Op.PACK)
        halves = np.where(packed, self.right[np.maximum(tags, 0)], tags)
        return self._add_where(halves, (tags > 0) & ~packed, Op.HIGH, tags, NOTHING)

    def join(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        whole = self._is(high, Op.HIGH) & (self.left[np.maximum(high, 0)] == low)
        new = ~whole & (np.maximum(low, high) >= 0) & ((low != 0) | (high != 0))
        return self._add_where(low.copy(), new, Op.PACK, low, high)

    def split(self, tags: np.ndarray, count: int) -> list[np.ndarray]:
        """The tags of `count` equal parts of a word, the lowest first."""
        if count == 1:
            return [tags]
        return self.split(self.low(tags), count // 2) + self.split(self.high(tags), count // 2)

    def glued(self, parts: list[np.ndarray]) -> np.ndarray:
        while len(parts) > 1:
            parts = list(map(self.join, parts[::2], parts[1::2]))
        return parts[0]

    def poisoned(self, tags: np.ndarray) -> np.ndarray:
        """`tags`, undefined also where half of a packed word is."""
        if (packed := self._is(tags, Op.PACK)).any():
            tags = tags.copy()
            halves = np.minimum(self.poisoned(self.left[tags[packed]]), self.poisoned(self.right[tags[packed]]))
            tags[packed] = np.where(halves < 0, halves, tags[packed])
        return tags


def _scrambled(numbers: np.ndarray) -> np.ndarray:
    wide = numbers.astype(np.uint64)
    return (((wide ^ wide >> 32) * np.uint64(0x9E3779B97F4A7C15)) ** 2 >> 32).astype(np.uint32) & ~_TALLY | 1


def _digest(op: Op, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Each operator has a rule of its own, which allows just the regroupings that the operator does."""
    if op in (Op.MAX, Op.OR, Op.MIN, Op.AND):
        return (np.maximum if op in (Op.MAX, Op.OR) else np.minimum)(a, b) & ~_TALLY | (a + b) & _TALLY
    if op in (Op.SUM, Op.PROD, Op.XOR):
        return a + b if op == Op.SUM else a + b + 2 * a * b if op == Op.PROD else a ^ b
    if op == Op.TIED:  # either stands for both
        return np.maximum(a, b)
    return a if op >= Op.WON else _scrambled(_scrambled(a + int(op)) + b)


def filled(tags: Tags, threads: np.ndarray) -> np.ndarray:
    return np.zeros(len(threads), np.int32) if tags is None else tags


def spread(numbers: Any, threads: np.ndarray) -> np.ndarray:
    """A number for each thread, where all may have shared one."""
    return numbers if numbers.ndim else np.full(len(threads), numbers)


def opaque(a: Tags, b: Tags = None) -> Tags:
    """The tags of a result that depends on its operands in a way that is not followed, such as a truth value."""
    if a is None or b is None:
        tags = b if a is None else a
        return None if tags is None else np.minimum(tags, OPAQUE)
    lowest = np.minimum(a, b)
    return np.where(lowest < 0, lowest, np.minimum(np.maximum(a, b), OPAQUE))
