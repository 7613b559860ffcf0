"""One `T.reduce` of a larger kernel, as a kernel of its own.

The program is lowered again with markers around each reduce. If the lines between them are those of the real kernel,
they are kept, at their own line numbers, and all else is dropped. The markers become code that loads the source's
registers as its layout says, and stores every register of the destination.
"""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from tree_sitter import Node

from coopviz.errors import InputError
from coopviz.model.kernel import Expect, Kernel
from coopviz.model.layout import Layout
from coopviz.simulator.syntax import children, line_of, text
from coopviz.workflows.guards import Guards, ancestry, declared_name, find, names
from coopviz.workflows.lowering import MARKER, Reduce

_MARK = re.compile(rf"{MARKER}\(([01]), (\d+), (\w+), (\w+)\);")
_NUMBERING = re.compile(r"_+\d+\b")  # of temporaries, which differs from one lowering to the next
_JOINED_IF = re.compile(r"\}|if \(.*\) \{")  # the markers keep two like conditions from being merged


@dataclass(frozen=True, init=False)
class RegisterExpect(Expect):
    """Each output is a register of the destination, and holds the total of the row `_rows[output]`."""

    _rows: tuple[int, ...]

    def __init__(self, op: str, shape: list[int], axis: int, rows: np.ndarray) -> None:
        super().__init__(op, shape, axis, input="source", output="registers")
        vars(self).update(_rows=tuple(rows.tolist()))

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (len(self._rows),)

    def _groups(self) -> tuple[np.ndarray, np.ndarray]:
        return Expect(self.op, self.shape, self.axis)._groups()[0], np.array(self._rows)


class Excerpts:
    """`guards` holds each function of the marked source, and `real` is the source without markers."""

    def __init__(self, guards: list[Guards], marked: str, real: str) -> None:
        self.guards, self.lines = guards, marked.splitlines()
        plain = ([_NUMBERING.sub("", line.strip()) for line in each.splitlines()] for each in (marked, real))
        blocks = difflib.SequenceMatcher(None, *plain, autojunk=False).get_matching_blocks()
        self.real_line = {ours + k + 1: theirs + k + 1 for ours, theirs, size in blocks for k in range(size)}

    def kernels(self, number: int, reduce: Reduce, source: Layout, destination: Layout) -> Iterator[tuple[int, Kernel]]:
        """The first line and the kernel of each distinct copy of a reduce. InputError if one cannot be cut out."""
        seen = set()
        for guards in self.guards:
            statements = find(guards.function, "(expression_statement)")
            marks = [each for each in statements if (m := _MARK.fullmatch(text(each))) and int(m[2]) == number]
            if len(marks) % 2 or any(a.parent != b.parent for a, b in zip(marks[::2], marks[1::2], strict=False)):
                raise InputError("the compiler moved its code apart")
            for begin, end in zip(marks[::2], marks[1::2], strict=True):
                code = "\n".join(self.lines[line_of(begin) : line_of(end) - 1])
                for visit in guards.visits(begin):
                    if (key := (_NUMBERING.sub("", " ".join(code.split())), visit.threads.tobytes())) not in seen:
                        seen.add(key)
                        yield self._kernel(guards.kernel, begin, end, visit.threads, reduce, source, destination)

    def _kernel(
        self, whole: Kernel, begin: Node, end: Node, threads: np.ndarray, reduce: Reduce, source: Layout, target: Layout
    ) -> tuple[int, Kernel]:
        body = {line: self.lines[line - 1] for line in range(line_of(begin) + 1, line_of(end))}
        if not all(line in self.real_line or _JOINED_IF.fullmatch(code.strip()) for line, code in body.items()):
            raise InputError("its code changes when it is marked")
        declarations = _declarations(begin, "\n".join([text(begin), *body.values()]))
        types = {declared_name(each): text(each.child_by_field_name("type")) for each in declarations}
        given, result = re.findall(r"\w+", text(begin))[-2:]
        if not {given, result} <= set(types):
            raise InputError("its registers were not found")

        # A copy in a thread that never comes here is nobody's result, unless the element has no other.
        held = target.table()
        comes = np.isin(held[:, 0], threads % whole.block.x)
        held = held[comes | ~np.isin(held[:, 2], held[comes, 2])]
        # With clear=False, what the destination held before counts as one more element of each row.
        shape = [extent + (axis == reduce.axis and not reduce.clear) for axis, extent in enumerate(source.shape)]
        elements = np.arange(math.prod(shape)).reshape(shape)
        rows = elements.take(range(source.shape[reduce.axis]), reduce.axis).ravel()[source.table()[:, 2]]
        earlier = "fabsf((float)source[e])" if reduce.op.startswith("abs") else "source[e]"
        moves = {
            "loads": (source.table(), rows, f"{given}[slot] = source[e]"),
            "earlier": (
                held,
                elements.take(-1, reduce.axis).ravel()[held[:, 2]],
                f"{result}[slot] = ({types[result]}){earlier}",
            ),
            "stores": (held, np.arange(len(held)), f"registers[e] = {result}[slot]"),
        }
        if reduce.clear:
            del moves["earlier"]
        tables, loops = zip(*(_moves(name, whole.block.x, *move) for name, move in moves.items()), strict=True)
        comers = _table("comes", np.isin(np.arange(whole.block.size), threads).astype(int))
        rank = "threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)"

        kept = {line_of(each): self.lines[line_of(each) - 1] for each in declarations} | body
        kept[line_of(begin)] = f"if (coopviz_comes[{rank}]) {{ {' '.join(loops[:-1])}"
        head = f"__global__ void excerpt(const {types[given]}* source, {types[result]}* registers) {{"
        lines = self._placed(kept, head) + [f"{loops[-1]} }} }}"]
        lines[0] = " ".join([comers, *tables, lines[0]])
        expect = RegisterExpect(reduce.op, shape, reduce.axis, held[:, 2])
        kernel = replace(whole, source="\n".join(lines), name="excerpt", grid=1, cluster=1, expect=expect)
        return min((self.real_line[line] for line in body if line in self.real_line), default=1), kernel

    def _placed(self, kept: dict[int, str], head: str) -> list[str]:
        """Lines of the marked source, each where it stands in the real one, or else after the line before it."""
        lines = [head]
        for line, code in sorted(kept.items()):
            if not code.strip().startswith("#"):
                lines += [""] * (self.real_line.get(line, 0) - len(lines))
                lines[-1] += code if line in self.real_line else f" {code.strip()}"
        return lines


def _declarations(place: Node, code: str) -> list[Node]:
    """The declarations in scope at `place` that `code` needs, and those that they need."""
    needed, found = names(code), []
    for scope, _ in ancestry(place):
        for each in reversed(children(scope, "declaration")):
            if (
                scope.type == "compound_statement"
                and each.start_byte < place.start_byte
                and declared_name(each) in needed
            ):
                found.append(each)
                needed |= names(text(each))
    return found


def _moves(name: str, threads: int, rows: np.ndarray, entries: np.ndarray, statement: str) -> tuple[str, str]:
    """A table with an entry `e` for each (thread, slot) of `rows`, and the loop that runs `statement` on each."""
    if rows[:, 0].max() >= threads or rows[:, :2].min() < 0:
        raise InputError("its layout reaches outside the block")
    table = np.full((threads, slots := int(rows[:, 1].max()) + 1), -1)
    table[rows[:, 0], rows[:, 1]] = entries
    step = f"int e = coopviz_{name}[threadIdx.x * {slots} + slot]; if (e >= 0) {statement};"
    return _table(name, table), f"for (int slot = 0; slot < {slots}; ++slot) {{ {step} }}"


def _table(name: str, entries: np.ndarray) -> str:
    return f"__device__ const int coopviz_{name}[{entries.size}] = {{{','.join(map(str, entries.ravel().tolist()))}}};"
