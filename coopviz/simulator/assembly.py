"""Inline PTX: each instruction that is known, as a pattern and what it does."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from tree_sitter import Node

from coopviz.simulator import barriers, ctype, intrinsics
from coopviz.simulator.ctype import INT, UINT
from coopviz.simulator.limits import Unsupported
from coopviz.simulator.syntax import captures, child, children, text
from coopviz.simulator.values import Place, constant, numbers_of, per_thread

if TYPE_CHECKING:
    from coopviz.simulator.calls import Calls

_SHUFFLES = {"idx": "__shfl_sync", "up": "__shfl_up_sync", "down": "__shfl_down_sync", "bfly": "__shfl_xor_sync"}


def _call(c: Calls, name: str, *arguments: Any) -> Any:
    return intrinsics.TABLE[name].compile(c, intrinsics.Call(name, list(arguments)))


def _barrier(c: Calls, opcode: re.Match[str], number: Any, count: Any = None) -> None:
    number = c.scalar(number, UINT)

    def check(threads: np.ndarray) -> None:
        if len(who := threads[numbers_of(number, threads) >= barriers.NAMED]):
            message = f"{c.machine.threads.doing(who, 'name')} a barrier other than the block's 0-15"
            c.machine.recorder.find("barrier", "fault", message, who)

    c.emit(check)
    aligned = not opcode[0].startswith("barrier") or opcode[0].endswith("aligned")
    intrinsics.barrier(c, number, c.scalar(count or [], INT), aligned=aligned, wait="sync" in opcode[0])


def _shuffle(c: Calls, opcode: re.Match[str], target: Place, value: Any, source: Any, control: Any, mask: Any) -> None:
    bits = c.read(control).constant
    if bits is None or bits & 31 != (0 if opcode[1] == "up" else 31):
        raise Unsupported("shfl.sync with this clamp value")
    width = constant(INT, 32 - (int(bits) >> 8 & 31))
    c.initialise(target, _call(c, _SHUFFLES[opcode[1]], mask, value, source, width))


def _transfer(c: Calls, opcode: re.Match[str], *operands: Any) -> None:
    """A load or a store of one or more registers."""
    pointer, registers = (operands[-1], operands[:-1]) if opcode[1] == "ld" else (operands[0], operands[1:])
    size, address = int(opcode[2]) // 8, c.frozen(c.scalar(pointer, ctype.LONG))
    for k, register in enumerate(map(c.pinned, registers)):
        if register.type.size != size:
            raise Unsupported(f"{opcode[0]} with a register of another size")
        memory = c.part(Place(register.type, address, "volatile" in opcode[0]), k * size, register.type)
        c.initialise(*((register, memory) if opcode[1] == "ld" else (memory, register)))


_OPERAND = r"%%?\w+(?:\.[xyz])?|-?(?:0x[\da-fA-F]{1,16}|[1-9]\d{0,17}|0)\b"
# The opcode, the numbers of operands that it takes, whether it writes the first, and its effect.
_INSTRUCTIONS: list[tuple[str, tuple[int, ...], bool, Callable[..., Any]]] = [
    (r"bar(?:rier)?(?:\.cta)?\.(?:sync|arrive)(?:\.aligned)?", (1, 2), False, _barrier),
    (r"bar\.warp\.sync", (1,), False, lambda c, _, mask: _call(c, "__syncwarp", mask)),
    (r"(?:membar|fence\.\w+)\.(?:gl|gpu|sys)", (0,), False, lambda c, _: _call(c, "__threadfence")),
    (r"(?:membar|fence\.\w+)\.cta", (0,), False, lambda c, _: _call(c, "__threadfence_block")),
    (r"griddepcontrol\.\w+", (0,), False, lambda c, _: None),
    (r"mov\.[us]32", (2,), True, lambda c, _, target, source: c.initialise(target, source)),
    (r"shfl\.sync\.(idx|up|down|bfly)\.b32", (5,), True, _shuffle),
    (
        r"redux\.sync\.(add|min|max|and|or|xor)\.[usb]32",
        (3,),
        True,
        lambda c, op, target, value, mask: c.initialise(target, _call(c, f"__reduce_{op[1]}_sync", mask, value)),
    ),
    (r"(ld|st)(?:\.(?:volatile|global|nc|c[agsv]|L[12]::\w+|v[24]))*\.[usbf](16|32|64)", (2, 3, 5), False, _transfer),
]


def compile_statement(c: Calls, node: Node) -> None:
    pieces = captures("(string_literal) @piece", child(node, "assembly_code")).get("piece", [])
    code = re.sub(r"\\[nt]", " ", "".join(text(piece)[1:-1] for piece in sorted(pieces, key=lambda p: p.start_byte)))
    lists = children(node, "gnu_asm_output_operand_list", "gnu_asm_input_operand_list")
    given = {str(k): c.expression(child(o, "value")) for k, o in enumerate(o for part in lists for o in children(part))}
    for instruction in filter(
        None, (part.strip(" {}") if "," not in part else part.strip() for part in code.split(";"))
    ):
        opcode, _, rest = instruction.lstrip("{ ").partition(" ")
        operands = [_operand(c, word, given) for word in re.findall(_OPERAND, rest)]
        plain = not re.sub(_OPERAND, "", rest).strip(" ,{}[]") and None not in operands
        for pattern, counts, writes, effect in _INSTRUCTIONS:
            match = re.fullmatch(pattern, opcode)
            if match and plain and len(operands) in counts and (not writes or isinstance(operands[0], Place)):
                effect(c, match, *operands)
                break
        else:
            raise Unsupported(f"the PTX instruction `{instruction:.60}`")


def _operand(c: Calls, word: str, given: dict[str, Any]) -> Any:
    if not word.startswith("%"):
        return constant(ctype.LONG, int(word, 0) % 2**63 if word[0] != "-" else int(word, 0))
    t, name = c.machine.threads, word.lstrip("%")
    below = t.bit - np.uint64(1)
    registers = {"laneid": t.lane, "warpid": t.rank // t.warp_size, "lanemask_lt": below, "lanemask_le": below | t.bit}
    registers |= {"lanemask_eq": t.bit, "lanemask_ge": ~below, "lanemask_gt": ~(below | t.bit)}
    return per_thread(registers[name].astype(np.uint32)) if name in registers else given.get(name)
