"""Inline PTX. Each instruction that is known is rewritten as a line of CUDA, and compiled like any other."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from tree_sitter import Node

from coopviz.simulator.ctype import Scope
from coopviz.simulator.limits import Unsupported
from coopviz.simulator.syntax import child, children, descendants, parse_plain, text

if TYPE_CHECKING:
    from coopviz.simulator.calls import Calls

_TYPES = {"pred": "bool", "f32": "float", "f64": "double"}
_TYPES |= {f"{kind}{bits}": f"{'u' * (kind != 's')}int{bits}_t" for kind in "usb" for bits in (16, 32, 64)}
_SIGNS = {"add": "+", "sub": "-", "and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>"}
_SIGNS |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_REGISTERS = {
    "laneid": "__lane_id()",
    "warpid": "(__rank / warpSize)",
    **{f"lanemask_{which}": f"__lanemask_{which}()" for which in ("eq", "lt", "le", "gt", "ge")},
    **{f"tid.{axis}": f"threadIdx.{axis}" for axis in "xyz"},
}
_CACHING = r"(?:\.(?:nc|c[agsv]|L[12]::\w+))*"
# An opcode without its type, the shape of its operands (each is an x), and the same in CUDA. There {T} is the type,
# {0} an operand, {v[0]} its bits read as a T, {name} the group in the opcode, and {sign} that group's operator.
_INSTRUCTIONS = [
    (r"\.reg", "x", "{T} {0};"),
    (r"bar\.sync|barrier\.sync\.aligned", "x", "__bar_sync({0}, __WHOLE);"),
    (r"bar\.sync|barrier\.sync\.aligned", "x,x", "__bar_sync({0}, {1});"),
    (r"bar\.arrive|barrier\.arrive\.aligned", "x,x", "__bar_arrive({0}, {1});"),
    (r"barrier\.sync", "x", "__barrier_sync({0});"),
    (r"barrier\.sync", "x,x", "__barrier_sync_count({0}, {1});"),
    (r"barrier\.arrive", "x,x", "__barrier(__barrier_id({0}), {1}, false, false);"),
    (r"bar\.warp\.sync", "x", "__syncwarp({0});"),
    (r"(?:membar|fence\.\w+)\.(?:gl|gpu|sys)", "", "__threadfence();"),
    (r"(?:membar|fence\.\w+)\.cta", "", "__threadfence_block();"),
    (r"griddepcontrol\.\w+", "", ";"),
    (r"activemask", "x", "{0} = __activemask();"),
    (r"mov", "x,x", "__put({0}, {v[1]});"),
    (r"mov", "{x,x},x", "__split({0}, {1}, {v[2]});"),
    (r"mov", "x,{x,x}", "__join({0}, {1}, {2});"),
    (r"(add|sub|and|or|xor|shl|shr)(?:\.rn)?", "x,x,x", "__put({0}, {T}({v[1]} {sign} {v[2]}));"),
    (r"(max|min)", "x,x,x", "__put({0}, {T}({name}({v[1]}, {v[2]})));"),
    (r"setp\.(eq|ne|lt|le|gt|ge)", "x,x,x", "{0} = {v[1]} {sign} {v[2]};"),
    (r"selp", "x,x,x,x", "__put({0}, {3} ? {v[1]} : {v[2]});"),
    (
        r"shfl\.sync\.(idx|up|down|bfly)",
        "x,x,x,x,x",
        "{{ bool p; __put({0}, __shfl_{name}_ptx(p, {v[1]}, {2}, {3}, {4})); }}",
    ),
    (r"shfl\.sync\.(idx|up|down|bfly)", "x|x,x,x,x,x", "__put({0}, __shfl_{name}_ptx({1}, {v[2]}, {3}, {4}, {5}));"),
    (r"redux\.sync\.(add|min|max|and|or|xor)", "x,x,x", "__put({0}, __reduce_{name}_sync({2}, {v[1]}));"),
]
for _count, _registers in ((1, "x"), (2, "{x,x}"), (4, "{x,x,x,x}")):
    _opcode = rf"(?:\.(volatile))?(?:\.global)?{_CACHING}(?:\.v{_count})?"
    _loads = "".join(f"__put({{{k}}}, (({{name}} {{T}}*){{{_count}}})[{k}]);" for k in range(_count))
    _stores = "".join(f"(({{name}} {{T}}*){{0}})[{k}] = {{v[{k + 1}]}};" for k in range(_count))
    _INSTRUCTIONS += [(f"ld{_opcode}", f"{_registers},[x]", _loads), (f"st{_opcode}", f"[x],{_registers}", _stores)]
_OPERAND = re.compile(r"%{0,2}-?\w+(?:\.[xyz])?")
_INSTRUCTION = re.compile(r"(?:@(!?)(%{0,2}\w+) )?(\S+)(.*)")
_NUMBER = re.compile(r"-?(?:0x[\da-fA-F]{1,16}|\d{1,18})")


def compile_statement(c: Calls, node: Node) -> None:
    code = "".join(text(piece)[1:-1] for piece in descendants(child(node, "assembly_code"), "string_literal"))
    instructions = (" ".join(part.split()).lstrip("{} ") for part in re.sub(r"\\[nt]", " ", code).split(";"))
    lists = children(node, "gnu_asm_output_operand_list", "gnu_asm_input_operand_list")
    operands = [c.expression(child(operand, "value")) for listed in lists for operand in children(listed)]
    declared = re.findall(r"\.reg\s*\.\w+\s+%*(\w+)", code)
    registers = _REGISTERS | {str(name): f"ptx_{name}" for name in (*range(len(operands)), *declared)}
    lines = "".join(_in_cuda(instruction, registers) for instruction in instructions if instruction)
    with c.having(scope=Scope(c.library, {f"ptx_{k}": operand for k, operand in enumerate(operands)})):
        c.statement(child(parse_plain(f"void f() {{ {lines} }}".encode()).children[0], "body"))


def _in_cuda(instruction: str, registers: dict[str, str]) -> str:
    parts = _INSTRUCTION.fullmatch(instruction.replace(".reg .", ".reg.").replace(".cta.", "."))
    assert parts
    negated, predicate, opcode, rest = parts.groups()
    stem, _, suffix = opcode.rpartition(".")
    opcode, kind = (stem, _TYPES[suffix]) if suffix in _TYPES else (opcode, "uint32_t")
    unsupported = Unsupported(f"the PTX instruction `{instruction:.60}`")

    def spelt(word: str) -> str:
        if _NUMBER.fullmatch(word):
            return word
        if word.lstrip("%") not in registers:
            raise unsupported
        return registers[word.lstrip("%")]

    operands = [spelt(word) for word in _OPERAND.findall(rest)]
    for pattern, shape, cuda in _INSTRUCTIONS:
        if (match := re.fullmatch(pattern, opcode)) and shape == _OPERAND.sub("x", rest).replace(" ", ""):
            name, values = "".join(match.groups("")), [f"__as<{kind}>({operand})" for operand in operands]
            line = cuda.format(*operands, T=kind, v=values, name=name, sign=_SIGNS.get(name))
            return f"if ({negated}{spelt(predicate)}) {{ {line} }}" if predicate else line
    raise unsupported
