"""What the readers share: a paste as one long line, patterns for brackets, and the record of a layout seen in it."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from coopviz.errors import InputError
from coopviz.model.layout import Layout, MemoryLayout
from coopviz.text import clean

AnyLayout = Layout | MemoryLayout
MAX_LENGTH = 100_000  # characters in the text of one layout

# None of these can be the start of a wrapped line's second half.
_LOG_PREFIXES = (
    r"\[?\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:[\d:.,+Z-]++\]?",
    r"(?:\d\d-\d\d |[IWEF]\d{4} )?\d\d:\d\d:\d\d[\d.,]*+(?: +\d+ [\w./-]+:\d+\])?",  # a time, vLLM's, glog's
    r"\[\d\d:\d\d:\d\d\] :",  # TVM's logger
    r"\[(?:[A-Za-z]|\d\d[-:/])[\w:.,/=@| -]{0,80}+\]",  # [rank0], [11:50:10]
    r"\[\d+,\d+\]<std(?:out|err)>",  # mpirun
    r"\([A-Za-z][\w.]{0,60}+(?: pid=[^()\n]{1,60}+|:\d+)\)",  # Ray's (Worker pid=7), (kernel.py:133)
    r"(?:DEBUG|INFO|WARNING|WARN|ERROR|CRITICAL)\b(?::[\w.]+:)?",
    r"[A-Za-z][\w.-]{0,60}+ ++\|(?= )",  # docker compose
    r"[E#](?=\s)",  # pytest, a comment
)
_PREFIX = re.compile(rf"\n[ \t]*+(?:(?:{'|'.join(_LOG_PREFIXES)})(?:(?<!:):)?[ \t]*+)++")
# A lone line that starts with ">" and follows other text may be the end of a wrapped "->" or "<...>".
_QUOTATION = re.compile(r"(?:\n[ \t]*+>.*+){2,}+|(?<![^\n])\n[ \t]*+>.*+")
_QUOTE_MARKS = re.compile(r"\n[ \t>]*+")


def _unquoted(quotation: re.Match[str]) -> str:
    depth = min(marks.count(">") for marks in _QUOTE_MARKS.findall(quotation[0]))
    return re.sub(rf"\n(?:[ \t]*+>){{{depth}}}", "\n", quotation[0])


class Paste:
    """A paste without prefixes and line breaks, so that it reads the same wherever a terminal wrapped it."""

    def __init__(self, raw: str) -> None:
        unquoted = _QUOTATION.sub(_unquoted, "\n" + clean(raw))
        self._lines = [line.strip() for line in _PREFIX.sub("\n", unquoted).split("\n")[1:]]
        self._starts = [0, *accumulate(map(len, self._lines))]
        self.text = "".join(self._lines)

    def line(self, position: int) -> int:
        """The user's line number, from 1, of a position in `text`."""
        return min(bisect_right(self._starts, position), len(self._lines))

    def line_span(self, position: int) -> tuple[int, int]:
        line = self.line(position)
        return self._starts[line - 1], self._starts[line]

    def between(self, start: int, end: int) -> str:
        """A stretch of `text` with its line breaks put back."""
        start = max(start, 0)
        cuts = [start, *self._starts[self.line(start) : self.line(end)], end]
        return "\n".join(self.text[a:b] for a, b in pairwise(cuts))

    def error(self, message: str, position: int) -> InputError:
        """An error that repeats the user's line and points at a position in `text`."""
        return InputError(message, "\n".join(self._lines), position + self.line(position) - 1)


@dataclass(frozen=True)
class Options:
    """What the user says that the text does not."""

    shape: tuple[int, ...] | None = None
    swizzle_unit: str | None = None
    element_bits: int | None = None


class Sighting(NamedTuple):
    """A layout seen in a paste, and not built yet: a long log repeats the same few many times."""

    position: int
    name: str | None
    build: Callable[..., AnyLayout]  # called as build(options, *parts)
    parts: tuple[Hashable, ...]
    reduced: tuple[int, str | None, int] | None = None  # position, name and axis of a reduction that reads it


class Aside(NamedTuple):
    """Something in a paste that is left out on purpose, and that the user should hear of."""

    position: int
    message: str


def refusal(position: int, name: str | None, reason: str) -> Sighting:
    """A layout that is already known to be unreadable."""
    return Sighting(position, name, _refuse, (reason,))


def _refuse(_: Options, reason: str) -> AnyLayout:
    raise InputError(reason)


def pattern(source: str) -> re.Pattern[str]:
    """A regular expression in which a space stands for any spaces or none, since a wrap may have swallowed them."""
    return re.compile(source.replace(" ", r"\s*+"), re.ASCII)


def brackets(opening: str = r"(\[{", closing: str = r")\]}", content: str | None = None, depth: int = 40) -> str:
    """A pattern for balanced brackets. It never backtracks."""
    content = content or f"[^{opening}{closing}]"
    nested = f"[{opening}]{content}*+[{closing}]"
    for _ in range(depth - 1):
        nested = f"[{opening}](?:{content}++|{nested})*+[{closing}]"
    return nested


BRACKETS = brackets()
_ITEM = re.compile(rf"(?:[^,(\[{{]++|{BRACKETS})++")
_INTEGER = pattern(r" (?:T\.u?int\d+\(|_)?(-?\d{1,18})\)? ")


def items(text: str) -> list[str]:
    """What the commas outside all brackets separate."""
    return [item.strip() for item in _ITEM.findall(text) if item.strip()]


def integer(text: str, what: str) -> int:
    """A number as any of the compilers prints it: `8`, `_8` or `T.int64(8)`."""
    if not (found := _INTEGER.fullmatch(text)):
        raise InputError(f"{what} must be a constant whole number of at most 18 digits, not {text!r:.80}")
    return int(found[1])
