"""Pieces of CUDA text that every generated kernel is made of."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coopviz.errors import InputError, one_of
from coopviz.model.dtypes import as_dtype
from coopviz.model.kernel import as_op

WARP = 32
FULL_MASK = "0xffffffff"
MAX_UNROLL = 64

_TYPES = {  # in memory, and its lowest and highest values once widened
    "int32": ("int", "-2147483647 - 1", "2147483647"),
    "uint32": ("unsigned", "0u", "~0u"),
    "int64": ("long long", "-9223372036854775807LL - 1", "9223372036854775807LL"),
    "uint64": ("unsigned long long", "0ULL", "~0ULL"),
    "float16": ("__half", "-INFINITY", "INFINITY"),
    "bfloat16": ("__nv_bfloat16", "-INFINITY", "INFINITY"),
    "float32": ("float", "-INFINITY", "INFINITY"),
    "float64": ("double", "-INFINITY", "INFINITY"),
}
_WIDENED = {  # header, and the conversions to and from float
    "float16": ("cuda_fp16.h", "__half2float", "__float2half"),
    "bfloat16": ("cuda_bf16.h", "__bfloat162float", "__float2bfloat16"),
}
_SIGNS = {"sum": "+", "abssum": "+", "prod": "*", "and": "&", "or": "|", "xor": "^"}
_ABS = {"int": "abs", "long long": "llabs", "float": "fabsf", "double": "fabs"}
_INFINITY = "__uint_as_float(0x7f800000u)"  # NVRTC has no math.h


class TooLarge(InputError):
    """One way to write a kernel needs more source, registers or shared memory than there is."""


@dataclass(frozen=True)
class Arithmetic:
    """How one operator on one element type is spelled. 16-bit floats are combined as float and rounded once."""

    op: str
    dtype: np.dtype

    @classmethod
    def of(cls, op: str, dtype: Any) -> Arithmetic:
        op, dtype = as_op(op), as_dtype(dtype)
        one_of(dtype.name, "dtype", _TYPES)
        if op in ("and", "or", "xor") and dtype.kind not in "iu":
            raise InputError(f"op {op!r} is bitwise and needs an integer dtype, not {dtype.name}")
        return cls(op.removeprefix("abs") if dtype.kind == "u" else op, dtype)

    @property
    def stored(self) -> str:
        return _TYPES[self.dtype.name][0]

    @property
    def type(self) -> str:
        """The type in which values are combined."""
        return "float" if self.dtype.name in _WIDENED else self.stored

    @property
    def size(self) -> int:
        return max(4, self.dtype.itemsize)

    @property
    def headers(self) -> list[str]:
        return [f"#include <{_WIDENED[self.dtype.name][0]}>"] if self.dtype.name in _WIDENED else []

    @property
    def identity(self) -> str:
        _, lowest, highest = _TYPES[self.dtype.name]
        text = {"max": lowest, "min": highest, "prod": "1", "and": "~0"}.get(self.op, "0")
        return text.replace("INFINITY", _INFINITY)

    def read(self, item: str) -> str:
        """An input element, ready to be combined."""
        if self.dtype.name in _WIDENED:
            item = f"{_WIDENED[self.dtype.name][1]}({item})"
        return f"{_ABS[self.type]}({item})" if self.op.startswith("abs") else item

    def rounded(self, total: str) -> str:
        return f"{_WIDENED[self.dtype.name][2]}({total})" if self.dtype.name in _WIDENED else total

    def update(self, total: str, value: str) -> str:
        """The statement `total = op(total, value)`."""
        if self.op in _SIGNS:
            return f"{total} {_SIGNS[self.op]}= {value};"
        function = {"float": "f{}f", "double": "f{}"}.get(self.type, "{}").format(self.op.removeprefix("abs"))
        return f"{total} = {function}({total}, {value});"

    def vector(self, width: int) -> str:
        """A built-in type as large as `width` elements."""
        if self.stored in ("float", "double", "int"):
            return f"{self.stored}{width}"
        return {4: f"{self.stored}2", 8: "uint2", 16: "uint4"}[width * self.dtype.itemsize]

    def kernel(self, name: str, threads: int, body: list[str], cluster: int = 1) -> list[str]:
        attributes = f"__cluster_dims__({cluster}, 1, 1) " * (cluster > 1) + f"__launch_bounds__({threads})"
        parameters = f"const {self.stored}* __restrict__ x, {self.stored}* __restrict__ y"
        return [f'extern "C" __global__ void {attributes}', f"{name}({parameters}) {{", *indented(body), "}"]


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" if line else line for line in lines]


def under(head: str, body: Sequence[str]) -> list[str]:
    """A statement such as `if (...)` with its body, on one line where that is short."""
    if len(body) == 1 and len(head + body[0]) <= 90 and not body[0].startswith(("if", "for")):
        return [f"{head} {body[0]}"]
    return [f"{head} {{", *indented(body), "}"]


def when(conditions: Sequence[str], body: list[str]) -> list[str]:
    return under(f"if ({' && '.join(conditions)})", body) if conditions else body


def repeat(index: str, count: int, body: list[str], *, unroll: bool = False) -> list[str]:
    """A counted loop, or only its body if it runs once."""
    if count == 1:
        return body
    pragma = ["#pragma unroll" if count <= MAX_UNROLL else "#pragma unroll 8"] * unroll
    return pragma + under(f"for (int {index} = 0; {index} < {count}; ++{index})", body)


def halving(first: int, body: list[str], last: int = 1) -> list[str]:
    """A loop over the distances `d` from `first` down to `last`."""
    return under(f"for (int d = {first}; d >= {last}; d /= 2)", body) if first >= last else []


def linear(indices: Sequence[str], extents: Sequence[int]) -> str:
    """One number from several indices, the first the fastest."""
    terms, stride = [], 1
    for index, extent in zip(indices, extents, strict=True):
        terms += [times(index, stride)] * (extent > 1)
        stride *= extent
    return " + ".join(terms) or "0"


def times(term: str, factor: int) -> str:
    return term if factor == 1 else f"{term} * {factor}"


def source(*paragraphs: Sequence[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"


def input_shape(x: Any) -> tuple[int, ...]:
    try:
        return tuple(np.shape(x))
    except ValueError:
        raise InputError("x must be a regular array of numbers") from None
