"""The register layouts of common matrix instructions."""

from __future__ import annotations

import dataclasses

from coopviz.errors import InputError
from coopviz.model.layout import Layout
from coopviz.readers.parse import parse

_MMA = "#ttg.nvidia_mma<{versionMajor = 2, warpsPerCTA = [1, 1], instrShape = [16, 8]}>"
_WGMMA = "#ttg.nvidia_mma<{versionMajor = 3, warpsPerCTA = [4, 1], instrShape = [16, 8, 16]}>"


def _mfma(m: int) -> str:
    return f"#ttg.amd_mfma<{{warpsPerCTA = [1, 1], instrShape = [{m}, {m}], isTransposed = false}}>"


# The accumulator's encoding, then M, N, K, the operands' type, and how many of them a thread holds side by side.
_INSTRUCTIONS = [
    ("mma", _MMA, 16, 8, 8, "16-bit", 2),
    ("mma", _MMA, 16, 8, 16, "16-bit", 2),
    ("mma", _MMA, 16, 8, 32, "8-bit", 4),
    *(("wgmma", _WGMMA, 64, n, 16, "16-bit", 2) for n in (8, 16, 32, 64, 128, 256)),
    ("mfma", _mfma(16), 16, 16, 16, "16-bit", 4),
    ("mfma", _mfma(16), 16, 16, 32, "8-bit", 8),
    ("mfma", _mfma(32), 32, 32, 8, "16-bit", 4),
    ("mfma", _mfma(32), 32, 32, 16, "8-bit", 8),
]


def _table() -> dict[str, tuple[str, tuple[int, int], str]]:
    table = {}
    for family, encoding, m, n, k, kind, width in _INSTRUCTIONS:
        name = f"{family}.m{m}n{n}k{k}"
        a, b = (f"#ttg.dot_op<{{opIdx = {index}, parent = {encoding}, kWidth = {width}}}>" for index in (0, 1))
        table[f"{name}.a"] = a, (m, k), f"{name} operand A (M x K), {kind}"
        if family != "wgmma":  # which reads B from shared memory
            table[f"{name}.b"] = b, (k, n), f"{name} operand B (K x N), {kind}"
        table[f"{name}.c"] = encoding, (m, n), f"{name} accumulator (M x N)"
    return table


_TABLE = _table()
PRESETS = tuple(_TABLE)


def preset(name: str) -> Layout:
    """The fragment of a matrix instruction, by a name such as "mma.m16n8k16.c". An unknown name lists them all.

    >>> preset("mma.m16n8k16.c").held_by(5)
    [(0, (1, 2)), (1, (1, 3)), (2, (9, 2)), (3, (9, 3))]
    """
    if not isinstance(name, str) or name.lower() not in _TABLE:
        raise InputError(f"there is no preset {name!r:.80}: the presets are {', '.join(PRESETS)}")
    encoding, shape, description = _TABLE[name.lower()]
    layout = parse(encoding, shape=shape)
    assert isinstance(layout, Layout)
    return layout._with(name=name.lower(), _origin=dataclasses.replace(layout._origin, description=description))
