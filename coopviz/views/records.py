"""Results as text to keep: JSON, and Markdown for a bug report. Neither loads Plotly."""

from __future__ import annotations

import dataclasses
import inspect
import json
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from coopviz.errors import InputError
from coopviz.model.kernel import Expect, Kernel
from coopviz.model.layout import Layout, MemoryLayout
from coopviz.model.report import Drawable, Report, Result
from coopviz.workflows.check import check

SCHEMA = 1
# What is stored beside a class's public fields. With those, these names are the stored format: only ever add to them.
_DERIVED = {"Layout": "threads slots table", "MemoryLayout": "offsets", "Participants": "count span holes arrivals"}
_MARKDOWN = re.compile(r"[\\`*_\[~$]|:(?=//)")


def as_things(things: Any) -> list[Drawable]:
    """One thing or a list of them, as a checked list."""
    listed = list(things) if isinstance(things, list | tuple) else [things]
    if not listed:
        raise InputError("the list is empty, so there is nothing to write")
    for thing in listed:
        if not isinstance(thing, Drawable) or isinstance(thing, list):
            advice = "; read text with cv.parse first" * isinstance(thing, str)
            raise InputError(f"expected a layout, a kernel or a result, not {type(thing).__name__}{advice}")
    return listed


def to_json(things: Any) -> str:
    """One thing's record; for a list, the worst verdict, all findings, and the records under "results"."""
    listed = as_things(things)
    reports = [check(thing) for thing in listed]
    records = [_record(thing, report) for thing, report in zip(listed, reports, strict=True)]
    if isinstance(things, list | tuple):
        whole = Report("", tuple(finding for report in reports for finding in report.findings))
        records = [{"kind": "list", "verdict": whole.verdict, "findings": _plain(whole.findings), "results": records}]
    return json.dumps({"schema": SCHEMA} | records[0], allow_nan=False) + "\n"


def _record(thing: Drawable, report: Report) -> dict[str, Any]:
    head = {"kind": _kind(thing), "subject": report.subject, "verdict": report.verdict}
    return head | {"findings": _plain(report.findings), "data": {} if thing is report else _attributes(thing)}


def _kind(thing: Drawable) -> str:
    name = "Kernel" if isinstance(thing, Kernel) else type(thing).__name__
    return re.sub(r"(?<=.)(?=[A-Z])", "-", name).lower()


def _attributes(value: Any) -> dict[str, Any]:
    stored = Kernel if isinstance(value, Kernel) else value  # what a generated kernel adds is not part of the format
    names = [field.name for field in dataclasses.fields(stored) if field.name[0] != "_" and field.name != "report"]
    members = {name: getattr(value, name) for name in names + _DERIVED.get(type(value).__name__, "").split()}
    if isinstance(value, Expect) and type(value) is not Expect:  # groups of threads, which no axis describes
        members |= dict(zip(("element_groups", "output_groups"), value._groups(), strict=True))
    return {name: _plain(member() if inspect.ismethod(member) else member) for name, member in members.items()}


def _plain(value: Any) -> Any:
    """Only what JSON holds. Masked entries become null, and NaN and the infinities become text."""
    if isinstance(value, Result | Report):
        return _record(value, check(value))
    if dataclasses.is_dataclass(value):
        return _attributes(value)
    if hasattr(value, "__cuda_array_interface__"):
        value = value.get()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if value.dtype.kind in "biu" else _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if hasattr(value, "free_symbols"):  # a SymPy expression
        from coopviz.expr.printing import to_text

        return to_text(value)
    return value if isinstance(value, int | str | None) else str(value)


def to_markdown(things: Any) -> str:
    """For each thing: its verdict, each finding with its witness, and what was checked."""
    from coopviz import __version__

    return "\n\n".join([*map(_markdown, as_things(things)), f"Checked with coopviz {__version__}."]) + "\n"


def _markdown(thing: Drawable) -> str:
    report = check(thing)
    blocks = [f"### {_literal(report.subject)}: **{report.verdict}**"]
    for finding in report.findings:
        blocks.append(f"- **{finding.severity}** `{finding.code}`: {_literal(finding._sentence)}")
        if finding.witness and finding.severity != "note":
            witness = json.dumps(finding.witness)
            shown = re.sub("[`<]", lambda sign: f"\\u{ord(sign[0]):04x}", witness[:400])  # still JSON, and no markup
            blocks[-1] += f"\n  - witness: `{shown}{'...' * (len(witness) > 400)}`"
    if isinstance(thing, Result):
        blocks += [_fenced("\n".join(details))] if (details := thing._details()) else []
    elif isinstance(thing, Layout | MemoryLayout):
        blocks.append(_fenced(str(thing)))
    if isinstance(kernel := getattr(thing, "kernel", thing), Kernel):
        blocks += [_literal(repr(kernel)), _fenced(kernel.source.rstrip(), "cuda")]
    return "\n\n".join(blocks)


def _literal(text: str) -> str:
    """One line that no Markdown reader takes for markup, HTML, mathematics or a link."""
    safe = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKDOWN.sub(r"\\\g<0>", safe)


def _fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
