"""Source text to a syntax tree whose rows are the user's lines: pcpp, then tree-sitter."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import pcpp
import tree_sitter_cuda
from tree_sitter import Language, Node, Parser, Query, QueryCursor

from coopviz.simulator.limits import MAX_EXPANSION, Limit, Malformed, Unsupported
from coopviz.simulator.paste import code_in

_LANGUAGE = Language(tree_sitter_cuda.language())
_IGNORED_WORDS = (
    *("__device__", "__host__", "__managed__", "__grid_constant__", "__restrict__", "__restrict"),
    *("__forceinline__", "__inline__", "__noinline__", "__maxnreg__(n)", "_Pragma(text)", "TL_DEVICE"),
)
_PREDEFINED = (
    "__cplusplus 201703L",
    "__align__(n) alignas(n)",
    "__builtin_align__(n) alignas(n)",
    "__cluster_dims__(...) __attribute__((cluster_dims(__VA_ARGS__)))",
    "__volatile__ volatile",
    "__constant__ const",
)


class _Preprocessor(pcpp.Preprocessor):
    """Reads no file, prints nothing and stops at a macro bomb."""

    def __init__(self) -> None:
        super().__init__(_lexer().clone())
        self.budget = MAX_EXPANSION
        self.in_condition = False

    def on_directive_handle(self, directive: Any, *_: Any) -> bool:
        if directive.value in ("include", "pragma"):
            raise pcpp.OutputDirective(pcpp.Action.IgnoreAndRemove)
        return True

    def on_directive_unknown(self, directive: Any, tokens: list[Any], *_: Any) -> bool:
        if directive.value == "error":
            raise Unsupported(f"#error {''.join(token.value for token in tokens):.60}", directive.lineno)
        return True

    def on_error(self, file: str, line: int, message: str) -> None:
        raise Unsupported(f"this use of the preprocessor ({message:.80})", line)

    def evalexpr(self, tokens: list[Any]) -> Any:
        self.in_condition = True
        result = super().evalexpr(tokens)
        self.in_condition = False
        return result

    def expand_macros(self, tokens: list[Any], expanding_from: Collection[str] = ()) -> list[Any]:
        self._spend(tokens)
        expanded = super().expand_macros(tokens, list(expanding_from))
        self._spend(expanded)
        if self.in_condition and not expanding_from:  # pcpp would work out 1 << 99999999999 in full
            condition = "".join(token.value for token in expanded)
            if re.search(r"<<(?!\s*\(?\d\d?[uUlL]*\)?\s*(?:[)<>=!&|]|$))", condition):
                raise Unsupported("a shift by more than a small number in #if", tokens[0].lineno)
        return expanded

    def collect_args(self, tokens: list[Any], ignore_errors: bool = False) -> Any:
        self.budget -= len(tokens) // 64  # pcpp copies the rest of the file for each call of a macro
        return super().collect_args(tokens, ignore_errors)

    def _spend(self, tokens: list[Any]) -> None:
        self.budget -= 20 + sum(len(token.value) + 4 for token in tokens)
        if self.budget < 0:
            raise Limit(f"the preprocessor handles at most {MAX_EXPANSION:,} characters")


@functools.cache
def _lexer() -> Any:
    return pcpp.parser.default_lexer()


def _preprocess(source: str, macros: Collection[str]) -> str:
    preprocessor = _Preprocessor()
    for macro in (*_IGNORED_WORDS, *_PREDEFINED, *macros):
        preprocessor.define(macro)
    preprocessor.parse(code_in(source) + "\n")  # pcpp takes quadratic time over comments that are never closed
    pieces, line, last = [""], 1, None
    try:
        for token in iter(preprocessor.token, None):
            origin = getattr(token, "expanded_from", None)
            if token.value.isspace():
                pieces.append(" ")
                continue
            if token.lineno > line:
                pieces.append("\n" * (token.lineno - line))
                line = token.lineno
            elif origin != last and token.value == pieces[-1] in ("+", "-"):
                pieces.append(" ")
            pieces.append(token.value)
            last = origin
    except (IndexError, AttributeError, AssertionError, TypeError, ValueError):  # how pcpp meets a malformed directive
        raise Unsupported("a malformed preprocessor directive", line) from None
    return "".join(pieces)


def parse_plain(code: bytes) -> Node:
    return Parser(_LANGUAGE).parse(code).root_node


@functools.lru_cache(maxsize=8)
def parse(source: str, macros: tuple[str, ...], known_types: frozenset[str]) -> Node:
    return repaired(_preprocess(source, macros), known_types)


def repaired(source: str, known_types: frozenset[str]) -> Node:
    """The tree of `source`. tree-sitter knows no types, so what it misread is spelt more plainly and read again."""
    code = source.encode(errors="replace")
    root = parse_plain(code)
    for _ in range(4):
        insertions = sorted(set(_repairs(root, known_types)))
        if not insertions:
            break
        cuts = [0, *(at for at, _ in insertions)]
        pieces = [code[start:at] + added.encode() for start, (at, added) in zip(cuts, insertions, strict=False)]
        root = parse_plain(code := b"".join([*pieces, code[cuts[-1] :]]))
    return root


_NAMES = """
(type_definition declarator: (type_identifier) @type) (alias_declaration name: (_) @type)
(type_parameter_declaration (type_identifier) @type) (optional_type_parameter_declaration name: (_) @type)
(struct_specifier name: (_) @type) (class_specifier name: (_) @type) (union_specifier name: (_) @type)
(enum_specifier name: (_) @type) (enumerator name: (_) @value)
(function_declarator declarator: [(identifier) (field_identifier)] @function)
(template_declaration (declaration (init_declarator declarator: (identifier) @function)))
(declaration declarator: (identifier) @value) (init_declarator declarator: (identifier) @value)
(parameter_declaration declarator: (identifier) @value) (optional_parameter_declaration declarator: (identifier) @value)
(pointer_declarator declarator: (identifier) @value) (array_declarator declarator: (identifier) @value)
(reference_declarator (identifier) @value) (field_declaration declarator: (field_identifier) @value)
(cast_expression type: (type_descriptor . type: (type_identifier) @cast !declarator))
(cast_expression type: (type_descriptor . type: (type_identifier) @cast declarator: (abstract_array_declarator)))
(parenthesized_expression . (identifier) @bracketed .)
(template_function name: (_) @template) (template_type name: (_) @template) (template_method name: (_) @template)
(compound_statement (declaration (function_declarator (parameter_list . (parameter_declaration) @argument))))
(template_argument_list (type_descriptor declarator: (abstract_function_declarator)) @called)
(binary_expression left: [(identifier) (qualified_identifier)] @compared operator: "<")
(subscript_expression (call_expression function: (_) @indexed arguments: (argument_list . (pointer_expression) .)))
"""


def _repairs(root: Node, known_types: frozenset[str]) -> Iterator[tuple[int, str]]:
    """Text to insert, and where, that leaves the meaning as it is and only one way to read it."""
    found = defaultdict(list, captures(_NAMES, root))
    types, values, functions = ({text(node) for node in found[kind]} for kind in ("type", "value", "function"))
    types |= known_types
    values |= {"x", "y", "z", "w", "warpSize"}
    taken = types | functions
    shadowing = {(text(node), _function_around(node)) for node in found["value"] if text(node) in taken}

    def is_value(node: Node) -> bool:
        return (text(node), _function_around(node)) in shadowing if text(node) in types else text(node) in values

    misread = [node.parent for node in found["cast"] if is_value(node)]  # (n) - j, as a cast
    misread += [node for node in found["argument"] if is_value(child(node, "type"))]  # T a(b); as a function
    misread += [node for node in found["called"] if text(child(node, "type")) in functions - types]  # f<g(n)>
    for node in filter(None, misread):
        yield from [(node.start_byte, "("), (node.end_byte, ")")]
    for node in found["bracketed"]:  # (T) - x, as a subtraction
        if text(node) in types and not is_value(node):
            yield node.start_byte, "const "
    for node in found["indexed"]:  # T (*rows)[8] = s; as a call
        if node.type == "primitive_type" or (text(node) in types and not is_value(node)):
            yield node.start_byte, "register "
    for node in found["template"]:  # a < b && c > (d), as a template
        qualified = node.parent and node.parent.parent and node.parent.parent.type == "qualified_identifier"
        hidden = text(node) in functions and (text(node), _function_around(node)) not in shadowing
        if is_value(node) and not qualified and not hidden:
            yield node.end_byte, " - 0"
    for node in found["compared"]:  # T<4> x = f<4>(y); as comparisons
        statement = node
        while statement.parent and statement.parent.start_byte == node.start_byte:
            statement = statement.parent
        if statement.type == "expression_statement" and not is_value(node):
            yield node.start_byte, "typename "


def _function_around(node: Node) -> int:
    while node.parent is not None and node.type != "function_definition":
        node = node.parent
    return node.id


@functools.cache
def _query(pattern: str) -> Query:
    return Query(_LANGUAGE, pattern)


def captures(pattern: str, node: Node) -> dict[str, list[Node]]:
    return QueryCursor(_query(pattern)).captures(node)


def text(node: Node | None) -> str:
    return "" if node is None else (node.text or b"").decode(errors="replace")


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def child(node: Node, field: str) -> Node:
    found = node.child_by_field_name(field)
    if found is None:
        raise refusal(node)
    return found


def children(node: Node | None, *kinds: str) -> list[Node]:
    """The named children, or those of the given kinds."""
    return [] if node is None else [c for c in node.named_children if not kinds or c.type in kinds]


def words(node: Node) -> set[str]:
    """The qualifiers of a declaration, such as const, static and __shared__."""
    kinds = ("type_qualifier", "storage_class_specifier", "__global__", "__shared__")
    return {text(c) for c in node.children if c.type in kinds}


def descendants(node: Node, kind: str) -> Iterator[Node]:
    """Those of one kind, in source order. Unlike a query, this takes no time to prepare."""
    pending = [node]
    while pending:
        if (node := pending.pop()).type == kind:
            yield node
        pending += reversed(node.named_children)


def first_error(node: Node) -> Node:
    while broken := [part for part in node.children if part.has_error]:
        node = broken[0]
    return node


def refusal(node: Node, line: int | None = None) -> Unsupported:
    quoted = f"`{' '.join(text(node)[:200].split()):.50}`"
    if not node.has_error:
        return Unsupported(f"the {node.type.replace('_', ' ')} {quoted}", line)
    if (error := first_error(node)).is_missing and not error.is_named:
        return Malformed(f"a `{error.type}` seems to be missing in {quoted}", line_of(error))
    return Malformed(f"{quoted} does not read as C++", line)
