"""Device maths, conversions and bit functions, as tables from a name to what it computes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from coopviz.simulator.ctype import DOUBLE, FLOAT, INT, SCALARS, UINT, ULONG, Scalar

_AS_IN_NUMPY = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh floor ceil trunc rint"
# Functions of reals. Each is also known as `sqrtf`, `__sqrtf`, `hsqrt` and `h2sqrt`.
REAL: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "nearbyint": np.rint,
    "round": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rcp": lambda x: 1 / x,
    "exp10": lambda x: 10**x,
    "saturate": lambda x: np.clip(x, 0, 1),
    "erf": np.vectorize(math.erf, otypes=[float]),
    "erfc": np.vectorize(math.erfc, otypes=[float]),
}
REAL_OF_TWO = {"pow": np.power, "fmod": np.fmod, "atan2": np.arctan2, "hypot": np.hypot, "copysign": np.copysign}
PREDICATES = {"isnan": np.isnan, "isinf": np.isinf, "isfinite": np.isfinite, "signbit": np.signbit}

# Other spellings of operators, with the type to which they convert their operands, if any.
OPERATORS: dict[str, tuple[str, Scalar | None]] = {
    "fdividef": ("/", FLOAT),
    "__fdividef": ("/", FLOAT),
    "__mul24": ("*", INT),
    "__umul24": ("*", UINT),
}
for _name in ("max", "min"):
    OPERATORS |= {f"f{_name}f": (_name, FLOAT), f"u{_name}": (_name, UINT), f"ull{_name}": (_name, ULONG)}
    for _form in ("{}", "f{}", "ll{}", "fast_{}", "{}2", "{}2_nan", "__h{}", "__h{}2", "__h{}_nan", "__h{}2_nan"):
        OPERATORS[_form.format(_name)] = _name, None
for _name, _sign in {"add": "+", "sub": "-", "mul": "*", "div": "/"}.items():
    OPERATORS |= {f"__f{_name}_rn": (_sign, FLOAT), f"__d{_name}_rn": (_sign, DOUBLE)}
    for _form in ("{}2", "__h{}", "__h{}2", "__h2{}", "__h{}_rn", "__h{}2_rn", "__f{}2_rn"):
        OPERATORS[_form.format(_name)] = _sign, None
for _name, _sign in {"gt": ">", "lt": "<", "ge": ">=", "le": "<=", "eq": "==", "ne": "!="}.items():
    OPERATORS[f"__h{_name}"] = _sign, None

UNARY_OPERATORS = {
    **dict.fromkeys(["abs", "fabs", "fabsf", "labs", "llabs", "abs2", "__habs", "__habs2"], "abs"),
    **dict.fromkeys(["__hneg", "__hneg2"], "-"),
}
FUSED = ("fma", "fmaf", "__fmaf_rn", "__fma_rn", "__hfma", "__hfma2", "fma2")

_WORDS = {
    **{name: SCALARS[name] for name in ("half", "bfloat16", "float", "double", "int", "uint", "short", "ushort")},
    **dict.fromkeys(["ll", "longlong"], SCALARS["long"]),
    "ull": ULONG,
}
_ROUNDINGS = {"_rn": np.rint, "_rz": np.trunc, "_rd": np.floor, "_ru": np.ceil}
# From, to, and how to round to an integer.
CONVERSIONS = {
    f"__{a}2{b}{suffix}": (source, target, None if target.is_float else rounding)
    for a, source in _WORDS.items()
    for b, target in _WORDS.items()
    for suffix, rounding in ({"": None, "_rn": None} if target.is_float else _ROUNDINGS).items()
}
BITCASTS = {
    f"__{a}_as_{b}": (source, target)
    for a, source in _WORDS.items()
    for b, target in _WORDS.items()
    if source.size == target.size
}


def _bit_length(x: Any) -> Any:
    for shift in (1, 2, 4, 8, 16, 32):
        x = x | x >> shift
    return np.bitwise_count(x).astype(np.int32)


def _reversed(x: Any) -> Any:
    return sum((x >> k & 1) << 8 * x.itemsize - 1 - k for k in range(8 * x.itemsize))


def _nth_lane(mask: Any, rank: Any) -> Any:
    """The lane of the member of `mask` that has this rank."""
    return sum(np.bitwise_count(mask << np.uint64(63 - lane)) <= rank for lane in range(64))


# The operands' type, the result's type, and the function.
BITS: dict[str, tuple[Scalar, Scalar, Callable[..., Any]]] = {}
for _suffix, _kind in (("", UINT), ("ll", ULONG)):
    BITS[f"__popc{_suffix}"] = _kind, INT, np.bitwise_count
    BITS[f"__ffs{_suffix}"] = _kind, INT, lambda x: _bit_length(x & ~x + 1)
    BITS[f"__clz{_suffix}"] = _kind, INT, lambda x: 8 * x.itemsize - _bit_length(x)
    BITS[f"__brev{_suffix}"] = _kind, _kind, _reversed
    BITS[f"__builtin_ctz{_suffix}"] = _kind, INT, lambda x: _bit_length(x & ~x + 1) - 1
    for _builtin, _name in {"popcount": "popc", "ffs": "ffs", "clz": "clz"}.items():
        BITS[f"__builtin_{_builtin}{_suffix}"] = BITS[f"__{_name}{_suffix}"]
BITS_OF_TWO: dict[str, tuple[Scalar, Scalar, Callable[..., Any]]] = {
    "__umulhi": (UINT, UINT, lambda a, b: a.astype(np.uint64) * b >> 32),
    "__mulhi": (INT, INT, lambda a, b: a.astype(np.int64) * b >> 32),
    "__nth_lane": (ULONG, INT, _nth_lane),
}
