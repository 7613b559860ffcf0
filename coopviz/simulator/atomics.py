"""Atomics. Threads that update one address take turns, in the order of their numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from coopviz.simulator.ctype import Scalar
from coopviz.simulator.machine import Action
from coopviz.simulator.memory import ARRAY_SHIFT, RANK_SHIFT
from coopviz.simulator.provenance import Data, Op, filled, opaque, spread
from coopviz.simulator.values import Place, Value

if TYPE_CHECKING:
    from coopviz.simulator.emitter import Emitter

_OPERATORS = {"Add": "+", "Sub": "-", "Max": "max", "Min": "min", "And": "&", "Or": "|", "Xor": "^"}
ATOMICS = {
    f"atomic{operation}{scope}": operation
    for operation in (*_OPERATORS, "Exch", "CAS", "Inc", "Dec")
    for scope in ("", "_block", "_system")
} | {"unsafeAtomicAdd": "Add", "gpuAtomicAdd": "Add"}


def _pick(data: Data, at: np.ndarray) -> Data:
    return data[0][at] if data[0].ndim else data[0], None if data[1] is None else data[1][at]


def atomic_update(c: Emitter, operation: str, target: Place, operands: list[Value], result: Place) -> Action:
    machine, kind = c.machine, target.type
    assert isinstance(kind, Scalar)
    combine = c.combiner(_OPERATORS[operation], kind) if operation in _OPERATORS else None
    how = "poll" if operation == "CAS" else "atomic"

    def updated(old: Data, given: list[Data], threads: np.ndarray) -> Data:
        (number, tags), operand = old, given[0][0]
        if combine:
            return combine(old, given[0], threads)
        if operation == "CAS":
            equal = number == operand
            held, assumed, new = (filled(data[1], threads) for data in (old, *given))
            chosen = np.where(equal, new, held)
            if (twin := equal & (held != assumed) & (np.minimum(held, new) > 0)).any():  # equal, but of another origin
                chosen[twin] = c.graph.add(Op.TIED, new[twin], held[twin], threads[twin])
            return np.where(equal, given[1][0], number), chosen if chosen.any() else None
        if operation == "Inc":
            return np.where(number >= operand, 0, number + 1), opaque(tags, given[0][1])
        if operation == "Dec":
            return np.where((number == 0) | (number > operand), operand, number - 1), opaque(tags, given[0][1])
        return given[0]

    def update(threads: np.ndarray) -> None:
        pointer, given = target.address.run(threads), [operand.run(threads) for operand in operands]
        numbers, tags, times = np.zeros(len(threads), kind.dtype), *np.zeros((2, len(threads)), np.int32)
        for at in _turns(c, spread(pointer[0], threads), threads):
            machine.tick(machine.recorder.line, threads, len(at))
            old = machine.accesses.load(threads[at], _pick(pointer, at), kind.dtype, how)
            new = updated(old, [_pick(data, at) for data in given], threads[at])
            machine.accesses.store(threads[at], _pick(pointer, at), new, how)
            numbers[at], tags[at], times[at] = old[0], filled(old[1], at), machine.ordering.now
        machine.ordering.release(threads, times)
        c.storer(result, Value(kind, lambda _: (numbers, tags if tags.any() else None)))(threads)

    return update


def _turns(c: Emitter, addresses: np.ndarray, threads: np.ndarray) -> list[np.ndarray]:
    """Positions in `threads`, in sets that each hold an address only once."""
    in_shared = np.isin(addresses >> ARRAY_SHIFT, [memory.number for memory in c.machine.accesses.shared])
    clusters = c.machine.threads.block[threads] // c.machine.threads.cluster * in_shared
    cells = np.where(in_shared, addresses & ~(31 << RANK_SHIFT), addresses)
    order = np.lexsort((cells, clusters))
    first = np.r_[True, (np.diff(cells[order]) != 0) | (np.diff(clusters[order]) != 0)]
    turn = np.empty(len(threads), np.int64)
    turn[order] = np.arange(len(threads)) - np.flatnonzero(first)[np.cumsum(first) - 1]
    return np.split(np.argsort(turn, kind="stable"), np.cumsum(np.bincount(turn))[:-1])
