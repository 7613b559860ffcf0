"""Triton's text: tensor types with their encodings in TTGIR of any age, and Gluon's layout objects."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from coopviz.errors import InputError
from coopviz.model.dtypes import as_dtype
from coopviz.model.layout import Layout, Origin, tile_shape
from coopviz.readers.linear import Encoding, shared_layout, thread_layout
from coopviz.readers.paste import (
    AnyLayout,
    Aside,
    Options,
    Paste,
    Sighting,
    brackets,
    integer,
    items,
    pattern,
    refusal,
)

# An encoding and its parents, outermost first, each as its kind and the text of its fields.
Chain = tuple[tuple[str, str], ...]
_MAX_PARENTS = 8

_ATTRIBUTE_NAME = r"\#(?:tt\w*+|triton\w*+|amdg\w*+|gluon)\.\w++(?<!tensor)"
_ATTRIBUTE = _ATTRIBUTE_NAME + brackets("<", ">", depth=10)
_ENCODING = rf"(?:{_ATTRIBUTE}|\#[\w.]++)"
_ELEMENT = r"[A-Za-z]\w*+|![\w.]++<[^<>]*+>"
_TOKEN = pattern(
    rf"(?P<alias>\#\w++) = (?P<definition>{_ATTRIBUTE})"
    rf"|(?:tensor|memdesc|tensordesc)<(?P<shape>(?:[\d?]++x)++)(?P<element>{_ELEMENT}), (?P<encoding>{_ENCODING})"
    r'|"tt\.reduce"\([^()]*+\) <\{axis = (?P<axis>\d{1,9})'
    rf"|(?P<bare>{_ATTRIBUTE})|(?P<unclosed>{_ATTRIBUTE_NAME})<"
)
_PARENT = pattern(rf"parent = ({_ENCODING})")
_FIELD = pattern(r"(\w+) = (.*)")
_RESULT = re.compile(r"(%[\w.]+)(?::\d+)?\s*=\s*$")

# Gluon's classes: the TTGIR kind, then the TTGIR names of the fields in the constructor's order.
_GLUON = {
    "BlockedLayout": "blocked sizePerThread threadsPerWarp warpsPerCTA order",
    "SliceLayout": "slice dim parent",
    "DistributedLinearLayout": "linear register lane warp block shape",
    "DotOperandLayout": "dot_op opIdx parent kWidth",
    "NVMMADistributedLayout": "nvidia_mma version warpsPerCTA instrShape",
    "AMDMFMALayout": "amd_mfma version instrShape isTransposed warpsPerCTA elementBitWidth tilesPerWarp",
    "SwizzledSharedLayout": "swizzled_shared vec perPhase maxPhase order",
    "NVMMASharedLayout": "nvmma_shared swizzlingByteWidth elementBitWidth rank isTransposed",
}
_KINDS = [row.split()[0] for row in _GLUON.values()]
_OTHER_GLUON = "AMDWMMA|PaddedShared|SharedLinear|TensorMemory|TensorMemoryScales|Auto|Coalesced"
_GLUON_CALL = re.compile(rf"({'|'.join(_GLUON)}|(?:{_OTHER_GLUON})Layout)(?=\()({brackets(depth=12)})?")
_OLDER_KINDS = {"mma": "nvidia_mma", "mfma": "amd_mfma", "shared": "swizzled_shared"}
_FLOAT8 = {"f8E5M2": "float8_e5m2", "f8E4M3FN": "float8_e4m3fn", "f8E4M3FNUZ": "float8_e4m3fnuz"}
# Gluon's and older names of fields, without case or underscores. A field that is not here may change the layout.
_FIELDS = {
    **{name.lower(): name for row in _GLUON.values() for name in row.split()[1:]},
    **{f"{level}bases": level for level in ("lane", "warp", "block")},
    **{name: name for name in ("versionminor", "ctaspercga", "ctasplitnum", "ctaorder", "nonkdim", "elementtype")},
    "regbases": "register",
    "cgalayout": "block",
    "operandindex": "opIdx",
    "transposed": "isTransposed",
    "swizzlebytewidth": "swizzlingByteWidth",
    "versionmajor": "version",
    "elemtype": "elementtype",
}


def find(paste: Paste) -> Iterator[Sighting | Aside]:
    for call in _GLUON_CALL.finditer(paste.text) if "Layout(" in paste.text else ():
        yield Sighting(call.start(), None, _gluon, (call[0],))
    if "#" in paste.text:
        yield from _Module(paste).read()


class _Module:
    """One pass over TTGIR. A log holds many modules, and each defines `#blocked` afresh."""

    def __init__(self, paste: Paste) -> None:
        self.paste = paste
        self.aliases: dict[str, str] = {}
        self.chains: dict[str, Chain] = {}
        self.used: set[str] = set()

    def read(self) -> Iterator[Sighting | Aside]:
        tokens = list(_TOKEN.finditer(self.paste.text))
        # A paste may show an alias after its use.
        self.aliases = {token["alias"]: token["definition"] for token in reversed(tokens) if token["alias"]}
        tensors: list[Sighting] = []
        buffers: list[Sighting] = []
        loose: dict[tuple[str | None, str], int] = {}
        reducing = None
        for token in tokens:
            if token["shape"]:
                seen = self._sighting(token.start(), token["encoding"], token["shape"], token["element"])
                if reducing and self.paste.text.endswith(("}) : (", "}): (", "}) :(", "}):("), 0, token.start()):
                    seen, reducing = seen._replace(reduced=reducing), None
                in_memory = not token[0].startswith("tensor<") or "shared" in self.aliases.get(token["encoding"], "")
                (buffers if in_memory else tensors).append(seen)
            elif token["axis"]:
                result = _RESULT.search(self.paste.between(token.start() - 80, token.start()).replace("\n", ""))
                reducing = token.start(), result and result[1], int(token["axis"])
            elif token["unclosed"]:
                yield refusal(token.start(), None, f"this {token['unclosed']:.80} is cut short: expected its closing >")
            else:
                text = token["definition"] or token["bare"]
                if token["alias"] and self.aliases[token["alias"]] != text:
                    self.aliases[token["alias"]] = text
                    self.chains.clear()
                loose.setdefault((token["alias"], text), token.start())
        yield from tensors or buffers
        if tensors:
            for name, position in {seen.name: seen.position for seen in reversed(buffers)}.items():
                kind = _kind(self.aliases.get(name or "", ""))
                message = f"{name} ({kind}) is a memory encoding and is not listed: paste its memdesc type alone."
                yield Aside(position, message)
        yield from self._without_type(loose, alone=not tensors and not buffers)

    def _without_type(self, loose: dict[tuple[str | None, str], int], alone: bool) -> Iterator[Sighting | Aside]:
        """Encodings that no tensor type uses, and that are no other's parent."""
        parents = {found[1] for _, text in loose for found in re.finditer(r"parent\s*=\s*(#\w+)", text)}
        for (alias, text), position in loose.items():
            if alias in self.used or alias in parents:
                continue
            if alone:
                yield self._sighting(position, text, None, None)._replace(name=alias)
            else:
                yield Aside(
                    position, f"{alias or 'An encoding'} ({_kind(text)}) is not listed: no tensor type uses it."
                )

    def _sighting(self, position: int, encoding: str, shape: str | None, element: str | None) -> Sighting:
        try:
            if encoding not in self.chains:
                self.chains[encoding] = self._chain(encoding)
        except InputError as error:
            return refusal(position, encoding[:40], error.reason)
        return Sighting(position, _name(encoding), _tensor, (self.chains[encoding], shape, element))

    def _chain(self, text: str) -> Chain:
        links = []
        for _ in range(_MAX_PARENTS):
            if "." not in text:
                if text not in self.aliases:
                    raise InputError(f"{text:.80} is not defined: paste the line that starts with `{text:.80} =` too")
                self.used.add(text)
                text = self.aliases[text]
            body = text.partition("<")[2].removesuffix(">").strip()
            parent = _PARENT.search(body)
            links.append((_kind(text), _PARENT.sub("", body, 1).removeprefix("{").removesuffix("}")))
            if not parent:
                return tuple(links)
            text = parent[1]
        raise InputError(f"an encoding has at most {_MAX_PARENTS - 1} parents, and cannot be its own")


def _kind(attribute: str) -> str:
    kind = attribute.partition("<")[0].partition(".")[2]
    return _OLDER_KINDS.get(kind, kind)


@functools.lru_cache(maxsize=1024)
def _name(encoding: str) -> str:
    """An alias as it is, and a short form of the rest: `slice(dim=1, #blocked)`."""
    if "." not in encoding:
        return encoding
    which = re.search(r"(dim|opIdx)\s*=\s*(\d+)", encoding)
    parent = _PARENT.search(encoding)
    return f"{_kind(encoding)}({which[1]}={which[2]}, {_name(parent[1])})" if which and parent else _kind(encoding)


def _value(text: str) -> Any:
    plain = re.sub(r"constexpr[\[(](\w+)[\])]", r"\1", text).translate(str.maketrans("()", "[]")).replace(",]", "]")
    try:
        return json.loads(plain.lower().replace("none", "null"))
    except (ValueError, RecursionError):
        return text


def _encoding(kind: str, written: dict[str, str], parent: Encoding | None) -> Encoding:
    """Bring older and Gluon spellings of the fields to today's."""
    fields = {}
    for key, text in written.items():
        name, value = _FIELDS.get(key.replace("_", "").strip().lower()), _value(text)
        if name and value is not None:
            fields[name] = value
        elif value is not None and value is not False and kind in _KINDS:
            raise InputError(f"the field {key.strip():.80} of a {kind} encoding is not supported")
    if fields.get("block") or fields.get("ctaspercga", []) not in ([1] * rank for rank in range(6)):
        raise InputError(f"a {kind} encoding that spans several CTAs is not supported")
    if isinstance(version := fields.get("version"), list) and version:
        fields["version"] = version[0]
    if "nonkdim" in fields:
        fields["instrShape"] = [fields["nonkdim"]] * 2
    if "64" in str(fields.get("elementtype")):
        fields["elementBitWidth"] = 64
    return Encoding(kind, fields, parent)


def _tensor(options: Options, chain: Chain, extents: str | None, element: str | None) -> AnyLayout:
    dtype = _dtype(element)
    encoding = None
    for kind, body in reversed(chain):
        fields = {key.strip(): value for key, _, value in (item.partition("=") for item in items(body))}
        if kind == "dot_op" and dtype and encoding and encoding.kind == "nvidia_mma":
            fields.setdefault("kWidth", str(max(1, 4 // dtype.itemsize)))  # Triton 3.1 leaves it out: 32 bits
        encoding = _encoding(kind, fields, encoding)
    assert encoding
    shape = [integer(extent, "a tensor's extent") for extent in extents.split("x")[:-1]] if extents else None
    return _layout(options, encoding, shape, dtype.name if dtype else None)


def _dtype(element: str | None) -> np.dtype | None:
    """None for pointers, and for types that NumPy lacks."""
    try:
        return as_dtype(_FLOAT8.get(element or "", element))
    except InputError:
        return None


def _gluon(options: Options, text: str) -> AnyLayout:
    encoding = _gluon_encoding(text)
    return _layout(options, encoding, options.shape or encoding.fields.get("shape"), None)


def _gluon_encoding(text: str) -> Encoding:
    call = _GLUON_CALL.search(text)
    if not call or not call[2]:
        raise InputError(f"expected a Gluon layout with its closing bracket, not {text!r:.80}")
    kind, *names = _GLUON.get(call[1], call[1]).split()
    arguments = items(call[2][1:-1])
    given = dict(zip(names, (item for item in arguments if not _FIELD.fullmatch(item)), strict=False))
    given |= {found[1]: found[2] for item in arguments if (found := _FIELD.fullmatch(item))}
    parent = _gluon_encoding(given.pop("parent")) if "parent" in given else None
    return _encoding(kind, given, parent)


def _layout(options: Options, encoding: Encoding, extents: Any, dtype: str | None) -> AnyLayout:
    if (extents := extents or options.shape) is None:
        raise InputError(
            f"this {encoding.kind} encoding has no shape of its own: pass shape=, or paste a type that uses it, "
            "such as tensor<16x64xf32, #blocked>"
        )
    layout = (shared_layout if "shared" in encoding.kind.lower() else thread_layout)(encoding, tile_shape(extents))
    threads = range(layout.threads) if isinstance(layout, Layout) else None
    of_parent = f" of {encoding.parent.kind}" if encoding.parent else ""
    return layout._with(_origin=Origin(f"Triton {encoding.kind}{of_parent}", dtype, threads=threads))
