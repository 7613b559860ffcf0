"""Functions that the simulator knows itself, in one table. Those that can be written in CUDA are in library/."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from coopviz.model.dtypes import float_limits
from coopviz.model.report import plural
from coopviz.simulator import barriers, ctype, maths
from coopviz.simulator.atomics import ATOMICS, atomic_update
from coopviz.simulator.ctype import BOOL, DOUBLE, FLOAT, INT, UINT, ULONG, VECTORS, Scalar, Struct
from coopviz.simulator.emitter import NO_VALUE, Operand
from coopviz.simulator.limits import Unsupported
from coopviz.simulator.memory import RANK_SHIFT
from coopviz.simulator.provenance import Data, Op, filled
from coopviz.simulator.values import Place, Value, constant, numbers_of

if TYPE_CHECKING:
    from coopviz.simulator.calls import Calls


@dataclass(frozen=True)
class Call:
    name: str
    arguments: list[Operand]
    template: tuple[Any, ...]
    used: bool  # whether anything takes its result

    def refusal(self) -> Unsupported:
        return Unsupported(f"{self.name} with {plural(len(self.arguments), 'argument')}")


Compile = Callable[["Calls", Call], Operand]


class Intrinsic(NamedTuple):
    arity: Collection[int]
    compile: Compile


TABLE: dict[str, Intrinsic] = {}


def intrinsic(names: Iterable[str], *arity: int) -> Callable[[Compile], Compile]:
    def register(compile_it: Compile) -> Compile:
        TABLE.update(dict.fromkeys(names, Intrinsic(arity, compile_it)))
        return compile_it

    return register


def each(c: Calls, function: Callable[..., Value], operands: list[Any]) -> Operand:
    """`function` of scalars, or of each member of vectors such as half2."""
    kind, *others = kinds = [getattr(operand, "type", None) for operand in operands]
    if not isinstance(kind, Struct) or kind not in VECTORS.values() or any(other != kind for other in others):
        # A struct among them, such as a class that wraps a half, must convert to a number.
        pairs = zip(operands, kinds, strict=True)
        return function(*(c.scalar(o, FLOAT) if isinstance(own, Struct) else c.read(o) for o, own in pairs))
    places = [c.pinned(operand) for operand in operands]
    results = [function(*(c.load(c.member(place, f)) for place in places)) for f in kind.fields]
    if results[0].type == BOOL:
        raise Unsupported(f"a comparison of two {kind.name}")
    return c.construct(kind, results)


def _number(value: Value) -> Scalar:
    if not isinstance(value.type, Scalar):
        raise Unsupported("a pointer used as a number")
    return value.type


# Maths


@intrinsic(maths.OPERATORS, 2)
def _operator(c: Calls, call: Call) -> Operand:
    operator, kind = maths.OPERATORS[call.name]
    kind = next((given for given in call.template if isinstance(given, Scalar)), kind)
    return each(c, lambda *pair: c.binary(operator, *(c.convert(v, kind or v.type) for v in pair)), call.arguments)


@intrinsic(maths.UNARY_OPERATORS, 1)
def _unary_operator(c: Calls, call: Call) -> Operand:
    return each(c, lambda value: c.unary(maths.UNARY_OPERATORS[call.name], value), call.arguments)


@intrinsic(maths.FUSED, 3)
def _fused(c: Calls, call: Call) -> Operand:
    def fused(a: Value, b: Value, addend: Value) -> Value:
        kind = FLOAT if "fmaf" in call.name else ctype.common(ctype.common(_number(a), _number(b)), _number(addend))
        a, b, addend = (c.convert(c.convert(value, kind), DOUBLE) for value in (a, b, addend))
        return c.convert(c.binary("+", c.binary("*", a, b), addend), kind)

    return each(c, fused, call.arguments)


def _real(function: Callable[..., Any], single: bool, result: Scalar | None = None) -> Compile:
    def compile_it(c: Calls, call: Call) -> Operand:
        def apply(*values: Value) -> Value:
            kind = ctype.common(_number(values[0]), _number(values[-1]))
            kind = FLOAT if single else kind if kind.is_float else DOUBLE
            wide = [c.convert(c.convert(value, kind), DOUBLE) for value in values]
            return c.apply(function, result or kind, wide, None if result else Op.OTHER)

        return each(c, apply, call.arguments)

    return compile_it


for _arity, _table, _result in ((1, maths.REAL, None), (2, maths.REAL_OF_TWO, None), (1, maths.PREDICATES, BOOL)):
    for _name, _function in _table.items():
        intrinsic([_name, f"h{_name}", f"h2{_name}", f"__h{_name}"], _arity)(_real(_function, False, _result))
        intrinsic([f"{_name}f", f"__{_name}f", f"__f{_name}_rn"], _arity)(_real(_function, True, _result))


@intrinsic(maths.CONVERSIONS, 1)
def _conversion(c: Calls, call: Call) -> Operand:
    source, target, rounding = maths.CONVERSIONS[call.name]
    value = c.scalar(call.arguments[0], source)
    return c.convert(c.apply(rounding, source, [value], Op.OTHER) if rounding else value, target)


@intrinsic(maths.BITCASTS, 1)
def _bitcast(c: Calls, call: Call) -> Operand:
    source, target = maths.BITCASTS[call.name]
    return c.bitcast(c.scalar(call.arguments[0], source), target)


@intrinsic(maths.BITS, 1)
@intrinsic(maths.BITS_OF_TWO, 2)
def _bits(c: Calls, call: Call) -> Operand:
    source, target, function = (maths.BITS | maths.BITS_OF_TWO)[call.name]
    return c.apply(function, target, [c.scalar(argument, source) for argument in call.arguments], None)


@intrinsic([f"make_{name}" for name in VECTORS], *range(1, 33))
def _make(c: Calls, call: Call) -> Operand:
    """TileLang also packs narrower items, as in make_int4 of sixteen bytes."""
    kind, count = VECTORS[call.name.removeprefix("make_")], len(call.arguments)
    if count == len(kind.fields):
        return c.construct(kind, call.arguments)
    item = call.arguments[0].type
    if item.size * count != kind.size:
        raise call.refusal()
    return c.construct(ctype.Reference(kind), c.construct(ctype.Array(item, count), call.arguments))


@intrinsic(["__limit"], 0)
def _limit(c: Calls, call: Call) -> Operand:
    """__limit<T, k>() is the lowest, the smallest normal, the largest, infinity or epsilon."""
    kind, which = (*call.template, -1, -1)[:2]
    if not isinstance(kind, Scalar) or kind == BOOL or which not in range(5):
        raise Unsupported(f"the limits of {ctype.describe(kind)}")
    if kind.is_float:
        real = float_limits(kind.dtype)
        return constant(kind, (real.min, real.smallest_normal, real.max, np.inf, real.eps)[which])
    whole = np.iinfo(kind.dtype)
    return constant(kind, (whole.min, whole.min, whole.max, 0, 0)[which])


@intrinsic(["__kind"], 0)
def _kind(c: Calls, call: Call) -> Operand:
    """__kind<T>() is 'i', 'u' or 'f' for the numbers, 's' for other types, and 'n' if T is itself a number."""
    kind = next(iter(call.template), None)
    letter = "s" if not isinstance(kind, Scalar) else "f" if kind.is_float else kind.dtype.kind.replace("b", "u")
    return constant(INT, ord("n" if isinstance(kind, int) else letter))


# Memory


@intrinsic(ATOMICS, 2, 3)
def _atomic(c: Calls, call: Call) -> Operand:
    operation, (pointer, *operands) = ATOMICS[call.name], call.arguments
    target = c.pinned(c.pointee(c.read(pointer)))
    if len(operands) != 1 + (operation == "CAS"):
        raise call.refusal()
    if isinstance(target.type, Struct) and operation == "Add" and operands[0].type == target.type:
        source = c.pinned(operands[0])
        olds = [_update(c, call, c.member(target, f), [c.member(source, f)]) for f in target.type.fields]
        return c.construct(target.type, olds)
    return _update(c, call, target, operands)


def _update(c: Calls, call: Call, target: Place, operands: list[Any]) -> Value:
    operation, kind = ATOMICS[call.name], target.type
    if not isinstance(kind, Scalar) or (kind.is_float and operation in ("And", "Or", "Xor")):
        raise Unsupported(f"atomic{operation} on a {ctype.describe(kind)}")
    old = c.variable(kind)
    c.emit(atomic_update(c, operation, target, [c.scalar(operand, kind) for operand in operands], old, call.used))
    return c.load(old)


@intrinsic(["__threadfence", "__threadfence_system", "__threadfence_block"], 0)
def _fence(c: Calls, call: Call) -> Operand:
    ordering = c.machine.ordering
    c.emit(lambda threads: ordering.fence(threads, whole_grid=not call.name.endswith("block")))
    return NO_VALUE


@intrinsic(["__map_shared_rank"], 2)
def _map_shared_rank(c: Calls, call: Call) -> Operand:
    pointer, rank = c.read(call.arguments[0]), c.scalar(call.arguments[1], UINT)
    return c.moved(pointer, c.binary("+", rank, constant(UINT, 1)), 1 << RANK_SHIFT)


@intrinsic(["printf", "__nanosleep", "__builtin_assume", "__builtin_prefetch", "__builtin_unreachable"], *range(32))
def _no_effect(c: Calls, call: Call) -> Operand:
    return NO_VALUE


@intrinsic(["assert", "__trap"], 0, 1)
def _assert(c: Calls, call: Call) -> Operand:
    holds = c.scalar(call.arguments[:1], BOOL)

    def check(threads: np.ndarray) -> None:
        if len(failing := threads[~numbers_of(holds, threads)]):
            raise Unsupported(f"an assertion that stops {c.machine.threads.name(failing)}")

    c.emit(check)
    return NO_VALUE


# Warps


def _mask(c: Calls, call: Call) -> tuple[Value, list[Operand]]:
    """The mask and the other arguments. HIP's spellings have none, and take the lanes that make the call."""
    if call.name.endswith("_sync") and call.arguments:
        return c.scalar(call.arguments[0], ULONG), call.arguments[1:]
    return Value(ULONG, lambda threads: (c.machine.warps.active(threads), None)), call.arguments


def _as_mask(c: Calls, lanes: Value) -> Value:
    return c.convert(lanes, ULONG if c.machine.hip else UINT)


def _meeting(c: Calls, offered: Value, kind: Any, meet: Callable[[np.ndarray], int]) -> Value:
    """What each lane receives, as a `kind`, once it has `offered` its value and the lanes have met."""
    warps = c.machine.warps

    def arrive(threads: np.ndarray) -> int:
        warps.offer(threads, offered.run(threads))
        return meet(threads)

    c.emit(arrive)
    return c.frozen(Value(kind, lambda threads: warps.result(threads, kind.dtype)))


_SHUFFLES = {
    f"__shfl{infix}{suffix}": infix[1:] or "idx" for infix in ("", "_up", "_down", "_xor") for suffix in ("", "_sync")
}


@intrinsic(_SHUFFLES, 2, 3, 4)
def _shuffle(c: Calls, call: Call) -> Operand:
    mask, (offered, *rest) = _mask(c, call)
    if len(rest) not in (1, 2):
        raise call.refusal()
    argument, width = (c.scalar(v, INT) for v in [*rest, constant(INT, c.machine.threads.warp_size)][:2])

    def meet(threads: np.ndarray) -> int:
        given = mask.run(threads), argument.run(threads), width.run(threads)[0]
        return c.machine.warps.shuffle(call.name, _SHUFFLES[call.name], threads, *given)

    if isinstance(offered, Place) and isinstance(offered.type, Struct):
        source, result = c.pinned(offered), c.variable(offered.type)
        for offset, leaf in ctype.leaves(offered.type):
            c.store(c.part(result, offset, leaf), _meeting(c, c.load(c.part(source, offset, leaf)), leaf, meet))
        return result
    value = c.read(offered)
    return _meeting(c, value, value.type, meet)


@intrinsic([f"__{vote}{suffix}" for vote in ("ballot", "any", "all") for suffix in ("", "_sync")], 1, 2)
def _vote(c: Calls, call: Call) -> Operand:
    (mask, rest), warps = _mask(c, call), c.machine.warps
    vote = c.scalar(rest, BOOL)
    vote = c.unary("!", vote) if "all" in call.name.split("_") else vote
    lanes = _meeting(c, vote, ULONG, lambda threads: warps.meet(call.name, threads, mask.run(threads), warps.ballot))
    if "ballot" in call.name:
        return _as_mask(c, lanes)
    return c.convert(c.binary("!=" if "any" in call.name else "==", lanes, constant(INT, 0)), INT)


@intrinsic(["__match_any", "__match_any_sync"], 1, 2)
def _match(c: Calls, call: Call) -> Operand:
    (mask, rest), warps = _mask(c, call), c.machine.warps
    if len(rest) != 1:
        raise call.refusal()
    lanes = _meeting(c, c.read(*rest), ULONG, lambda t: warps.meet(call.name, t, mask.run(t), warps.match))
    return _as_mask(c, lanes)


_REDUX = {"add": "+", "min": "min", "max": "max", "and": "&", "or": "|", "xor": "^"}


@intrinsic([f"__reduce_{name}_sync" for name in _REDUX], 2)
def _redux(c: Calls, call: Call) -> Operand:
    (mask, (offered,)), warps = _mask(c, call), c.machine.warps
    kind = ctype.promoted(_number(c.read(offered)))
    if (kind.is_float or kind.size > 4) and not c.machine.hip:
        raise Unsupported(f"{call.name} on a {kind.name}")
    deliver = warps.reducer(c.combiner(_REDUX[call.name.split("_")[3]], kind), kind.dtype)
    return _meeting(c, c.scalar(offered, kind), kind, lambda t: warps.meet(call.name, t, mask.run(t), deliver))


@intrinsic(["__activemask"], 0)
def _activemask(c: Calls, call: Call) -> Operand:
    return c.frozen(_as_mask(c, _mask(c, call)[0]))


@intrinsic(["__syncwarp"], 0, 1)
def _syncwarp(c: Calls, call: Call) -> Operand:
    warps, everyone = c.machine.warps, _mask(c, call)[0] if c.machine.hip else constant(INT, -1)
    mask = c.scalar(call.arguments or everyone, ULONG)
    c.emit(lambda threads: warps.meet(call.name, threads, mask.run(threads), warps.sync))
    return NO_VALUE


# Barriers


@intrinsic(["__barrier"], 4)
def _barrier(c: Calls, call: Call) -> Operand:
    """__barrier(id, count, aligned, wait), with the ids and counts of barriers.py."""
    number, count, *options = (c.scalar(argument, INT) for argument in call.arguments)
    (aligned, wait), arrive = (bool(option.constant) for option in options), c.machine.barriers.arrive
    c.emit(lambda t: arrive(t, numbers_of(number, t), numbers_of(count, t), aligned=aligned, wait=wait))
    return NO_VALUE


@intrinsic(["__syncthreads"], 0)
def _syncthreads(c: Calls, call: Call) -> Operand:
    return _barrier(c, replace(call, arguments=[constant(INT, number) for number in (0, barriers.WHOLE, True, True)]))


@intrinsic(["__barrier_id"], 1)
def _barrier_id(c: Calls, call: Call) -> Operand:
    """Its argument, checked to be one of a block's barriers."""
    number = c.scalar(call.arguments[0], UINT)

    def check(threads: np.ndarray) -> None:
        if len(who := threads[numbers_of(number, threads) >= barriers.NAMED]):
            message = f"{c.machine.threads.doing(who, 'name')} a barrier other than the block's 0-15"
            c.machine.recorder.find("barrier", "fault", message, who)

    c.emit(check)
    return number


# For the libraries


@intrinsic(["__promised"], 2)
def _promised(c: Calls, call: Call) -> Operand:
    """__promised(variable, condition) leaves the variable undefined in the threads where the condition is false."""
    place, kept = c.pinned(call.arguments[0]), c.frozen(c.scalar(call.arguments[1], BOOL))
    cause = c.graph.undefined("CUB gives its result to the group's first thread only", c.line)

    def spoiled(value: Value) -> Value:
        def run(threads: np.ndarray) -> Data:
            numbers, tags = value.run(threads)
            return numbers, np.where(kept.run(threads)[0], filled(tags, threads), cause)

        return Value(value.type, run)

    for offset, leaf in ctype.leaves(place.type):
        c.store(part := c.part(place, offset, leaf), spoiled(c.load(part)))
    return NO_VALUE


LIBRARY_CALLS = ("tl::AllReduce", "tl::warp_reduce", "cub::WarpReduce", "cub::BlockReduce", "cg::reduce")


@intrinsic(["__record"], 3)
def _record(c: Calls, call: Call) -> Operand:
    """__record(k, given, returned) notes a run of LIBRARY_CALLS[k], once for each scalar in the values."""
    which, (given, returned) = c.read(call.arguments[0]).constant, map(c.pinned, call.arguments[1:])
    if which not in range(len(LIBRARY_CALLS)):
        raise Unsupported("this call of __record")
    pairs = [[c.load(c.part(p, offset, leaf)) for p in (given, returned)] for offset, leaf in ctype.leaves(given.type)]

    def record(threads: np.ndarray) -> None:
        for pair in pairs:
            c.machine.recorder.call(LIBRARY_CALLS[which], threads, *(filled(v.run(threads)[1], threads) for v in pair))

    c.emit(record)
    return NO_VALUE
