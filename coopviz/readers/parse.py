"""`parse` and `parse_all`: the layouts in a paste, a file or a live object."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from coopviz.errors import InputError, one_of
from coopviz.model.block import Block, BlockLike, as_block, as_warp_size
from coopviz.model.dtypes import as_dtype
from coopviz.model.layout import MAX_ROWS, Layout, MemoryLayout, tile_shape
from coopviz.model.report import Drawable, Finding, plural
from coopviz.readers import cute, tilelang, triton
from coopviz.readers.paste import AnyLayout, Aside, Options, Paste, Sighting
from coopviz.text import decode, read_file

MAX_TOTAL_ROWS = 4 * MAX_ROWS  # in all the distinct layouts of one text
_MOST_NAMED = 12
_NEARBY = 2000  # characters after a layout's start in which its faulty expression is looked for
_EXPECTED = (
    "expected what TileLang prints (Fragment(...), Layout(...) or an inferred layout), a Triton tensor type "
    "with its encoding, or a CuTe layout such as (4,8):(8,1)"
)


@dataclass(frozen=True)
class Reduction:
    """A `tt.reduce` in a Triton dump, with the layout of its operand."""

    layout: Layout
    axis: int
    line: int
    name: str | None


class Layouts(list[AnyLayout], Drawable):
    """A list that draws its layouts when left last in a cell."""


@dataclass
class Reading:
    """The distinct layouts in a source, in order, and a finding for each thing that was left out."""

    layouts: list[AnyLayout] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    reductions: list[Reduction] = field(default_factory=list)
    kernel_line: int | None = None  # where CUDA source stands beside the layouts

    @property
    def unread(self) -> list[Finding]:
        """The findings on layouts that could not be read."""
        return [finding for finding in self.findings if finding.severity == "unknown"]


def parse(
    source: Any,
    *,
    shape: int | Sequence[int] | None = None,
    warp_size: int | None = None,
    block: BlockLike | None = None,
    swizzle_unit: str | None = None,
    dtype: Any = None,
) -> AnyLayout:
    """The one layout in a string, a `Path`, or a live TileLang, Gluon or CuTe object.

    `shape` is the tile, for forms that do not print it; it makes a bare CuTe layout a thread-value layout.
    `block` is the launch, against which idle and out-of-bounds threads are judged.
    `swizzle_unit` says whether a CuTe swizzle acts on "elements" or on the "bytes" of `dtype`.

    >>> parse("((4,8),(2,2)):((32,1),(16,8))", shape=(16, 8)).owners(8, 1)
    [(0, 3)]
    """
    reading = read_all(source, shape=shape, warp_size=warp_size, block=block, swizzle_unit=swizzle_unit, dtype=dtype)
    if not reading.layouts:
        raise nothing_found(source)
    matching = [layout for layout in reading.layouts if shape is None or layout.shape == tile_shape(shape)]
    if not matching:
        raise InputError(f"no layout here has the shape {shape}: found {listing(reading.layouts)}")
    if (count := len(matching) + len(reading.unread)) > 1:
        found = listing(matching, reading.unread)
        raise InputError(f"expected one layout, and found {count:,}: {found}. Use parse_all, or paste one alone")
    return matching[0]


def parse_all(
    source: Any,
    *,
    shape: int | Sequence[int] | None = None,
    warp_size: int | None = None,
    block: BlockLike | None = None,
    swizzle_unit: str | None = None,
    dtype: Any = None,
) -> list[AnyLayout]:
    """The layouts in a log or dump, in order, less repeats of a name and table. A warning names what is left out."""
    reading = read_all(source, shape=shape, warp_size=warp_size, block=block, swizzle_unit=swizzle_unit, dtype=dtype)
    for finding in reading.findings:
        warnings.warn(f"line {finding.line}: {finding.message}", stacklevel=2)
    return Layouts(reading.layouts)


def read_all(
    source: Any,
    *,
    shape: int | Sequence[int] | None = None,
    warp_size: int | None = None,
    block: BlockLike | None = None,
    swizzle_unit: str | None = None,
    dtype: Any = None,
) -> Reading:
    """Everything in a source. If it shows layouts and none can be read, the first one's InputError is raised."""
    options = Options(
        None if shape is None else tile_shape(shape),
        None if swizzle_unit is None else one_of(swizzle_unit, "swizzle_unit", ("elements", "bytes")),
        None if dtype is None else 8 * as_dtype(dtype).itemsize,
    )
    if warp_size is not None:
        warp_size = as_warp_size(warp_size)
    place = functools.partial(_placed, block=block, warp_size=warp_size)
    if isinstance(source, Layout | MemoryLayout):
        return Reading([place(source)])
    paste = Paste(_text_of(source))
    collector = _Collector(paste, options, place)
    for seen in sorted(chain(tilelang.find(paste), triton.find(paste), cute.find(paste)), key=lambda s: s.position):
        collector.add(seen)
    if collector.first_failure and not collector.reading.layouts:
        raise paste.error(*collector.first_failure)
    if (start := paste.text.find("__global__")) >= 0:
        collector.reading.kernel_line = paste.line(start)
    return collector.reading


def _placed(layout: AnyLayout, block: BlockLike | None, warp_size: int | None) -> AnyLayout:
    """A thread layout in the user's block and warps, where those are given."""
    if not isinstance(layout, Layout) or (block is None and warp_size is None):
        return layout
    warp_size = warp_size or (block if isinstance(block, Block) else layout).warp_size
    block = layout.block if block is None else block
    return layout._with(warp_size=warp_size, block=None if block is None else as_block(block, warp_size))


def nothing_found(source: Any) -> InputError:
    """The error for a source that shows no layout at all."""
    if isinstance(source, os.PathLike):
        return InputError(f"found no layout in {source}: {_EXPECTED}")
    if not isinstance(source, str):
        return InputError(f"found no layout in this {type(source).__name__}: {_EXPECTED}")
    hint = "; to read a file, pass a pathlib.Path" if os.path.isfile(source[:4096]) else ""
    return InputError(f"found no layout: {_EXPECTED}{hint}", source.strip() or None)


def listing(layouts: Sequence[AnyLayout], unread: Sequence[Finding] = ()) -> str:
    names = [layout._label() for layout in layouts] + [f"line {f.line} ({f.message.rstrip('.')})" for f in unread]
    more = f" and {plural(len(names) - _MOST_NAMED, 'other')}" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _text_of(source: Any) -> str:
    """Live objects are read through what they print, so none of their libraries is imported."""
    if isinstance(source, os.PathLike):
        return read_file(source)
    if isinstance(source, bytes):
        return decode(source, "the text")
    try:
        if hasattr(source, "shape_mnk") and hasattr(source, "a_layout"):  # tensor-layouts' atoms: str is only a name
            return repr(source)
        text = str(source)
    except Exception as error:
        raise InputError(f"cannot print this {type(source).__name__} to read it: {error}") from None
    if text.startswith("Fragment<") and hasattr(source, "replicate_size"):  # older TileLang does not print it
        return f"{text[:-1]}, replicate={source.replicate_size}>"
    return text


class _Collector:
    """Builds each distinct sighting once, and drops repeats."""

    def __init__(self, paste: Paste, options: Options, place: Callable[[AnyLayout], AnyLayout]) -> None:
        self.paste, self.options, self.place = paste, options, place
        self.reading = Reading()
        self.first_failure: tuple[str, int] | None = None
        self.built: dict[Any, AnyLayout | InputError] = {}
        self.named: dict[Any, AnyLayout | None] = {}
        self.listed: set[Any] = set()
        self.rows = 0

    def add(self, seen: Sighting | Aside) -> None:
        if isinstance(seen, Aside):
            self._tell(Finding("unchecked", "note", seen.message, line=self.paste.line(seen.position)))
            return
        key = seen.name, seen.build, seen.parts
        if key not in self.named:
            self.named[key] = self._list(seen)
        if seen.reduced and isinstance(layout := self.named[key], Layout):
            position, name, axis = seen.reduced
            if axis < len(layout.shape):
                self.reading.reductions.append(Reduction(layout, axis, self.paste.line(position), name))
            else:
                self._fail(f"{layout._label()} has no axis {axis} to reduce", position, name)

    def _list(self, seen: Sighting) -> AnyLayout | None:
        key = seen.build, seen.parts
        if key not in self.built:
            self.built[key] = self._build(seen)
        built = self.built[key]
        if isinstance(built, InputError):
            expression, offset = built._place
            start = self.paste.text.find(expression, seen.position, seen.position + _NEARBY) if expression else -1
            self._fail(built.reason, seen.position if start < 0 else start + offset, seen.name)
            return None
        layout = self.place(built)._with(name=seen.name)
        numbers = (layout.table() if isinstance(layout, Layout) else layout.offsets()).ravel()
        identity = seen.name, numbers[:: len(numbers) // 1000 | 1].tobytes(), layout  # a sample spreads the hashes
        if identity not in self.listed:
            self.listed.add(identity)
            self.reading.layouts.append(layout)
        return layout

    def _build(self, seen: Sighting) -> AnyLayout | InputError:
        if self.rows > MAX_TOTAL_ROWS:
            return InputError(f"the layouts before it already have the limit of {MAX_TOTAL_ROWS:,} table rows in all")
        try:
            layout = seen.build(self.options, *seen.parts)
        except InputError as error:
            return InputError(error.reason, *error._place)  # without the traceback, which keeps arrays alive
        self.rows += len(layout.table()) if isinstance(layout, Layout) else layout.size
        return layout

    def _fail(self, reason: str, position: int, name: str | None) -> None:
        self.first_failure = self.first_failure or (reason, position)
        message = f"{name or 'A layout'} was not read: {reason}."
        self._tell(Finding("unsupported", "unknown", message, {"name": name}, self.paste.line(position)))

    def _tell(self, finding: Finding) -> None:
        if finding.message not in self.listed:
            self.listed.add(finding.message)
            self.reading.findings.append(finding)
