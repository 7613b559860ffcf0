"""C++ types, and the scopes in which names live."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from tree_sitter import Node

from coopviz.model.dtypes import as_dtype
from coopviz.simulator.limits import Unsupported


@dataclass(frozen=True)
class Scalar:
    name: str
    numpy_name: str = field(compare=False)
    size: int = field(compare=False)
    enumerators: Scope | None = field(default=None, compare=False)

    @cached_property
    def dtype(self) -> np.dtype:
        return as_dtype(self.name) if self.name == "bfloat16" else np.dtype(self.numpy_name)

    @property
    def is_float(self) -> bool:
        return "float" in self.numpy_name


@dataclass(frozen=True)
class Pointer:
    to: Type
    volatile: bool = field(default=False, compare=False)
    size = 8
    dtype = np.dtype(np.int64)


@dataclass(frozen=True)
class Reference:
    to: Type
    volatile: bool = field(default=False, compare=False)
    size = 8


@dataclass(frozen=True)
class Array:
    of: Type
    length: Any  # an int; None if left out; a Placeholder in a template's parameter

    @property
    def size(self) -> int:
        return self.of.size * (self.length or 0)


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    offset: int
    default: Node | None = None


@dataclass(eq=False)
class Struct:
    name: str
    scope: Scope
    union: bool = False
    fields: list[Field] = field(default_factory=list)
    size: int = 1
    align: int = 1
    template: Template | None = None
    arguments: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Placeholder:
    """What is still to be deduced: `auto`, a template's parameter, or `template<arguments>` over such parameters."""

    name: str
    template: Template | None = None
    arguments: tuple[Any, ...] = ()

    @property
    def size(self) -> int:
        raise Unsupported(f"the size of {self.name}")


Type = Scalar | Pointer | Reference | Array | Struct | Placeholder


@dataclass(eq=False)
class Template:
    """A class, alias or variable template. A specialisation is its own parameters, its pattern and its definition."""

    name: str
    scope: Scope
    parameters: list[Node]
    node: Node
    specialisations: list[tuple[list[Node], Node, Node]] = field(default_factory=list)
    instances: dict[tuple[Any, ...], Any] = field(default_factory=dict)


@dataclass(eq=False)
class Function:
    node: Node
    declarator: Node  # the part that holds the parameters
    scope: Scope
    template: list[Node] | None = None
    specialised: Node | None = None  # the <...> of an explicit specialisation


@dataclass(frozen=True)
class Overloads:
    """What a function's name stands for, with any explicit template arguments. An intrinsic needs no function."""

    name: str
    functions: tuple[Function, ...] = ()
    arguments: tuple[Any, ...] = ()


@dataclass
class Lazy:
    """A declaration that is read when first used, so that host code and unused templates cost nothing."""

    make: Callable[[], Any]


class Scope:
    def __init__(self, parent: Scope | None = None, names: dict[str, Any] | None = None, prefix: str = "") -> None:
        self.parent = parent
        self.names = names or {}
        self.usings: list[Scope] = []
        self.prefix = prefix  # of a namespace, such as "ops::"
        self.library: bool = parent is not None and parent.library

    def members(self, name: str, seen: tuple[Scope, ...] = ()) -> Iterator[Any]:
        """What `name` means in this scope, its base classes and the namespaces that it uses."""
        if name in self.names:
            if isinstance(self.names[name], Lazy):
                self.names[name] = self.names[name].make()
            yield self.names[name]
        for other in self.usings:
            if other not in seen:
                yield from other.members(name, (*seen, self))

    def visible(self, name: str) -> Iterator[Any]:
        """What `name` means here and in the enclosing scopes, nearest first."""
        scope: Scope | None = self
        while scope is not None:
            if scope.usings or name in scope.names:
                yield from scope.members(name)
            scope = scope.parent


_SPELLINGS = {
    ("bool", 1): "bool",
    ("int8", 1): "char int8_t",
    ("uint8", 1): "uchar uint8_t",
    ("int16", 2): "short int16_t",
    ("uint16", 2): "ushort uint16_t",
    ("int32", 4): "int int32_t",
    ("uint32", 4): "uint uint32_t unsigned",
    ("int64", 8): "long longlong int64_t ptrdiff_t ssize_t intptr_t",
    ("uint64", 8): "ulong ulonglong uint64_t size_t uintptr_t",
    ("float16", 2): "half __half half_t Half _Float16",
    ("bfloat16", 2): "bfloat16 __nv_bfloat16 nv_bfloat16 bfloat16_t BFloat16 __hip_bfloat16 hip_bfloat16",
    ("float32", 4): "float",
    ("float64", 8): "double",
}
_BY_NUMPY_NAME = {kind: Scalar(names.split()[0], kind, size) for (kind, size), names in _SPELLINGS.items()}
SCALARS = {name: _BY_NUMPY_NAME[kind] for (kind, _), names in _SPELLINGS.items() for name in names.split()}
BOOL, INT, UINT, LONG, ULONG, FLOAT, DOUBLE = (
    SCALARS[name] for name in ("bool", "int", "uint", "long", "ulong", "float", "double")
)
VOID = SCALARS["void"] = Scalar("void", "uint8", 1)
AUTO = Placeholder("auto")


def _vector(name: str, item: Scalar, length: int) -> Struct:
    fields = [Field(axis, item, k * item.size) for k, axis in enumerate("xyzw"[:length])]
    size = item.size * length
    scope = Scope(names={f.name: f for f in fields})
    return Struct(name, scope, fields=fields, size=size, align=item.size if length == 3 else min(size, 16))


_ELEMENTS = "char uchar short ushort int uint long ulong longlong ulonglong float double"
VECTORS = {f"{name}{n}": _vector(f"{name}{n}", SCALARS[name], n) for name in _ELEMENTS.split() for n in (1, 2, 3, 4)}
VECTORS |= dict.fromkeys(["half2", "__half2"], _vector("half2", SCALARS["half"], 2))
VECTORS |= dict.fromkeys(
    ["bfloat162", "nv_bfloat162", "__nv_bfloat162", "__hip_bfloat162"], _vector("bfloat162", SCALARS["bfloat16"], 2)
)
VECTORS["dim3"] = VECTORS["uint3"]


def scalar_of(dtype: Any) -> Scalar | None:
    return _BY_NUMPY_NAME.get(dtype.name) if isinstance(dtype, np.dtype) and dtype.isnative else None


def spelled(words: list[str]) -> Scalar:
    """The type that words such as `unsigned long long int` name."""
    if "double" in words:
        return DOUBLE
    base = next((word for word in ("char", "short", "long") if word in words), "int")
    if not set(words) <= {"signed", "unsigned", "int", base}:
        raise Unsupported(f"the type {' '.join(words)}")
    return SCALARS["u" * ("unsigned" in words) + base]


def promoted(kind: Scalar) -> Scalar:
    return INT if not kind.is_float and kind.size < 4 else kind


def common(a: Scalar, b: Scalar) -> Scalar:
    """C's usual arithmetic conversions."""
    return max(promoted(a), promoted(b), key=lambda kind: (kind.is_float, kind.size, kind.dtype.kind == "u"))


def element(kind: Type) -> Type:
    """What an array of any rank holds; any other type itself."""
    return element(kind.of) if isinstance(kind, Array) else kind


def alignment(kind: Type) -> int:
    kind = element(kind)
    return kind.align if isinstance(kind, Struct) else kind.size


def leaves(kind: Type, offset: int = 0) -> Iterator[tuple[int, Scalar | Pointer]]:
    """The scalars that cover an object, each with its offset."""
    if isinstance(kind, Array):
        for k in range(kind.length or 0):
            yield from leaves(kind.of, offset + k * kind.of.size)
    elif isinstance(kind, Struct):
        for member in sorted(kind.fields, key=lambda f: -f.type.size)[:1] if kind.union else kind.fields:
            yield from leaves(member.type, offset + member.offset)
    else:
        yield offset, kind if isinstance(kind, Scalar | Pointer) else LONG


def unify(pattern: Any, actual: Any, bound: dict[str, Any]) -> bool:
    """Whether `actual` has the form of `pattern`, whose placeholders are entered in `bound`."""
    if isinstance(pattern, Placeholder):
        if pattern.template is None:
            return bool(bound.setdefault(pattern.name, actual) == actual)
        same = isinstance(actual, Struct) and actual.template is pattern.template
        return same and all(unify(p, a, bound) for p, a in zip(pattern.arguments, actual.arguments, strict=False))
    if isinstance(pattern, Pointer) and isinstance(actual, Pointer):
        return unify(pattern.to, actual.to, bound)
    if isinstance(pattern, Array) and isinstance(actual, Array):
        return unify(pattern.of, actual.of, bound) and unify(pattern.length, actual.length, bound)
    return bool(pattern == actual)


def is_open(kind: Any) -> bool:
    """Whether a placeholder is left in it."""
    if isinstance(kind, Array):
        return is_open(kind.of) or is_open(kind.length)
    return is_open(kind.to) if isinstance(kind, Pointer | Reference) else isinstance(kind, Placeholder)


def describe(kind: Any) -> str:
    if isinstance(kind, Pointer | Reference):
        return f"{describe(kind.to)}*"
    return f"{describe(kind.of)}[]" if isinstance(kind, Array) else str(getattr(kind, "name", kind))
