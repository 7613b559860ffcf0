"""Expressions: one method for each kind of node."""

from __future__ import annotations

import functools
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tree_sitter import Node

from coopviz.simulator import assembly, ctype, intrinsics
from coopviz.simulator.calls import EXACT, Calls, decayed, methods
from coopviz.simulator.ctype import (
    BOOL,
    INT,
    LONG,
    ULONG,
    VOID,
    Field,
    Function,
    Overloads,
    Pointer,
    Scalar,
    Scope,
    Struct,
    Template,
    Type,
)
from coopviz.simulator.emitter import NO_VALUE, Label, Operand
from coopviz.simulator.limits import Unsupported
from coopviz.simulator.names import IDENTIFIERS, OWNER, TEMPLATE_IDS, Declared
from coopviz.simulator.syntax import child, children, descendants, refusal, text
from coopviz.simulator.values import Place, Value, constant

_NAMES = (*IDENTIFIERS, *TEMPLATE_IDS, "qualified_identifier")
_CASTS = ("static_cast", "reinterpret_cast", "const_cast")
_WORDS = {"and": "&&", "or": "||", "xor": "^", "bitand": "&", "bitor": "|", "not_eq": "!="}
_INTEGER = re.compile(r"(0x[\da-f]+|0b[01]+|\d{1,30})([ul]*)")
_FLOAT = re.compile(r"(0x[\da-f.]+p[+-]?\d{1,4}|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)([fl]?)")
_ZERO = re.compile(r"(?:\(\w+\))?0(?:\.0*)?[fFlL]*")  # without spaces, and perhaps with a cast
_HARMLESS = re.compile(r"[\w.\s]+(?:(?:[-+<>]|[<>!=]=)[\w.\s]+)*")  # no call, assignment or access to memory
_SAME_NUMBER = ("to_half", "to_nv_bfloat16")  # methods of CUTLASS's 16-bit floats


def _literal(spelling: str) -> Value | None:
    if match := _INTEGER.fullmatch(spelling):
        digits, suffix = match.groups()
        octal = re.fullmatch("0[0-7]+", digits)
        number = int(digits, 8) if octal else int(digits) if digits.isdigit() else int(digits, 0)
        for kind in (INT, ctype.UINT, LONG, ULONG)[2 * ("l" in suffix) :]:
            unsigned = kind.dtype.kind == "u"
            allowed = unsigned if "u" in suffix else not unsigned or digits[0] == "0" or kind == ULONG
            if allowed and number < 2 ** (8 * kind.size - (not unsigned)):
                return constant(kind, number)
    elif match := _FLOAT.fullmatch(spelling):
        with suppress(OverflowError):
            real = float.fromhex(match[1]) if spelling.startswith("0x") else float(match[1])
            return constant(ctype.FLOAT if match[2] == "f" else ctype.DOUBLE, real)
    return None


def _bare(node: Node) -> Node:
    while node.type in ("parenthesized_expression", "condition_clause") and node.named_child_count == 1:
        node = node.named_children[0]
    return node


def _is_magnitude(value: str, bound: str, above: str, below: str) -> bool:
    """Whether `value > bound ? above : below`, each spelt without spaces, is an absolute value."""
    negated = f"-{value}", f"-({value})", f"{bound}-{value}"
    return bool(_ZERO.fullmatch(bound)) and above == value and below in negated


def _is_used(node: Node) -> bool:
    """Whether anything takes the value of an expression."""
    parent = node.parent or node
    dropped = parent.type in ("expression_statement", "for_statement")
    return not dropped or node == parent.child_by_field_name("condition")


def _is_object(operand: Any) -> bool:
    return isinstance(operand, Place) and isinstance(operand.type, Struct)


class Expressions(Calls):
    def is_intrinsic(self, name: str) -> bool:
        return name in intrinsics.TABLE

    def expression(self, node: Node) -> Any:
        self.spend()
        if node.type in _NAMES:
            return self._operand(self.meaning(node), node)
        method = getattr(self, f"_on_{node.type.removesuffix('_expression')}", None)
        if method is None:
            raise refusal(node)
        return method(node)

    def _operand(self, named: Any, node: Node) -> Any:
        if isinstance(named, Field) and (this := self._this()):
            return self.member(this, named)
        if isinstance(named, Scope) and list(named.names) == list("xyz"):  # threadIdx and its like
            return self.construct(ctype.VECTORS["dim3"], list(named.names.values()))
        if isinstance(named, Overloads):  # a function passed to another
            return self.variable(Struct(named.name, Scope(names={"operator()": named})))
        if not isinstance(named, Value | Place):
            raise Unsupported(f"`{text(node):.60}` used as a value")
        return named

    def _this(self) -> Place | None:
        return next(self.scope.visible("this"), None)

    def value(self, node: Node) -> Value:
        return self.read(self.expression(node))

    def truth(self, node: Node) -> Value:
        return self.scalar(self.expression(node), BOOL)

    def _on_number_literal(self, node: Node) -> Value:
        spelling = text(node).lower().replace("'", "")
        value = _literal(spelling.lstrip("+-"))
        if value is None:
            raise refusal(node)
        return self.unary("-", value) if spelling.startswith("-") else value

    def _on_char_literal(self, node: Node) -> Value:
        character = {"\\0": "\0", "\\n": "\n"}.get(spelling := text(node)[1:-1], spelling)
        if len(character) != 1:
            raise refusal(node)
        return constant(ctype.SCALARS["char"], ord(character))

    def _on_string_literal(self, node: Node) -> Value:
        return constant(Pointer(VOID), 1)  # good for printf and assert only

    def _on_true(self, node: Node) -> Value:
        return constant(BOOL, node.type == "true")

    _on_false, _on_concatenated_string = _on_true, _on_string_literal

    def _on_null(self, node: Node) -> Value:
        return constant(Pointer(VOID), 0)

    def _on_this(self, node: Node) -> Value:
        if (this := self._this()) is None:
            raise refusal(node)
        return replace(this.address, type=Pointer(this.type))

    def _on_parenthesized(self, node: Node) -> Any:
        return self.expression(node.named_children[0])

    def _on_comma(self, node: Node) -> Any:
        self.expression(child(node, "left"))
        return self.expression(child(node, "right"))

    def _on_initializer_list(self, node: Node) -> list[Any]:
        return [self.expression(item) for item in node.named_children]

    _on_argument_list = _on_initializer_list

    def _on_cast(self, node: Node) -> Operand:
        return self.construct(self.type_of(child(node, "type")), self.expression(child(node, "value")))

    _on_compound_literal = _on_cast

    def _on_sizeof(self, node: Node) -> Value:
        named = self.aside(lambda: self.meaning(_bare(node.named_children[0])))[0]
        kind = named.type if isinstance(named, Value | Place | Field) else named
        if not isinstance(kind, Type):
            raise refusal(node)
        return constant(ULONG, kind.size if node.type == "sizeof_expression" else ctype.alignment(kind))

    _on_alignof = _on_sizeof

    def _on_gnu_asm(self, node: Node) -> Value:
        assembly.compile_statement(self, node)
        return NO_VALUE

    def _on_pointer(self, node: Node) -> Operand:
        operand = self.expression(child(node, "argument"))
        if text(child(node, "operator")) == "*":
            return self.pointee(self.read(operand))
        place = operand if isinstance(operand, Place) else self.pinned(self.read(operand))
        return replace(place.address, type=Pointer(place.type, place.volatile), place=None)

    def _on_subscript(self, node: Node) -> Operand:
        base, indices = self.expression(child(node, "argument")), self._on_argument_list(child(node, "indices"))
        if len(indices) != 1:
            raise refusal(node)
        if overloaded := self._overloaded("[]", [base, *indices]):
            return overloaded
        return self.pointee(self.binary("+", self.read(base), self.read(*indices)))

    def _object(self, node: Node) -> Any:
        """What stands left of the dot or arrow."""
        argument = child(node, "argument")
        named = self.meaning(argument)
        if isinstance(named, Scope):  # threadIdx and its like
            return named
        operand = self._operand(named, argument)
        return self.pointee(self.read(operand)) if text(child(node, "operator")) == "->" else operand

    def _on_field(self, node: Node) -> Any:
        owner = self._object(node)
        named = self.meaning(child(node, "field"), self.scope_of(getattr(owner, "type", owner)))
        return self.member(owner, named) if isinstance(named, Field) else self._operand(named, node)

    def _on_unary(self, node: Node) -> Operand:
        operator, operand = text(child(node, "operator")), self.expression(child(node, "argument"))
        overloaded = self._overloaded(operator, [operand])
        return overloaded or intrinsics.each(self, functools.partial(self.unary, operator), [operand])

    def _on_binary(self, node: Node) -> Operand:
        operator = _WORDS.get(spelling := text(child(node, "operator")), spelling)
        if operator in ("&&", "||"):
            return self._short_circuit(node, operator == "&&")
        return self._operate(operator, self.expression(child(node, "left")), self.expression(child(node, "right")))

    def _operate(self, operator: str, *operands: Any) -> Operand:
        overloaded = self._overloaded(operator, list(operands))
        return overloaded or intrinsics.each(self, functools.partial(self.binary, operator), list(operands))

    def _overloaded(self, operator: str, operands: list[Any]) -> Operand | None:
        if not any(map(_is_object, operands)):
            return None
        name, (first, *rest) = f"operator{operator}", operands
        if match := self.choose(Overloads(name, methods(getattr(first, "type", None), name)), rest):
            return self.inline(match, rest, first)
        free = [f for known in self.scope.visible(name) for f in known.functions]
        match = self.choose(self._with_associated(Overloads(name, tuple(free)), operands), operands)
        return self.inline(match, operands) if match else None

    def _with_associated(self, overloads: Overloads, arguments: list[Any]) -> Overloads:
        """Add the functions declared next to the arguments' types and, for a template, in the user's file."""
        scopes = [argument.type.scope.parent for argument in arguments if _is_object(argument)]
        found = [known for scope in filter(None, scopes) for known in scope.visible(overloads.name)]
        more = [f for known in found if isinstance(known, Overloads) for f in known.functions]
        return replace(overloads, functions=tuple(dict.fromkeys([*overloads.functions, *more])))

    def _short_circuit(self, node: Node, both: bool) -> Value:
        left = self.truth(child(node, "left"))
        if left.constant is not None:
            return self.truth(child(node, "right")) if left.constant == both else left
        result, end = self.variable(BOOL), Label()
        if both and all(_HARMLESS.fullmatch(text(_bare(side))) for side in node.named_children):
            # In `other > v && paired`, an unpaired lane's undefined `other` decides nothing.
            self.store(result, constant(BOOL, False))
            with self.having(remembering=False):
                self.unless(self.possibly(self.truth(child(node, "right"))), end)
        self.store(result, left)
        self.unless(self.load(result) if both else self.unary("!", self.load(result)), end)
        self.store(result, self.truth(child(node, "right")))
        self.mark(end)
        return self.load(result)

    def selection(self, condition: Node, sides: list[Node]) -> Value | None:
        """The max or min, if `condition` compares the two `sides` and they have no effects; likewise the magnitude."""
        condition = _bare(condition)
        operator = text(condition.child_by_field_name("operator"))
        if condition.type != "binary_expression" or operator not in ("<", ">", "<=", ">="):
            return None
        compared = [child(condition, "left"), child(condition, "right")]
        left, right, *chosen = ("".join(text(_bare(node)).split()) for node in (*compared, *sides))
        larger, smaller = (left, right) if ">" in operator else (right, left)
        magnitude = _is_magnitude(larger, smaller, *chosen) or _is_magnitude(smaller, larger, *reversed(chosen))
        if sorted([left, right]) != sorted(chosen) and not magnitude:
            return None
        (a, b), effects = self.aside(lambda: [self.expression(node) for node in compared])
        if effects or not isinstance(a.type, Scalar) or not isinstance(b.type, Scalar):
            return None
        if magnitude:
            return self.unary("abs", self.read(b if _ZERO.fullmatch(left) else a))
        return self.selected(operator, self.read(a), self.read(b), left == chosen[0]) if a.type == b.type else None

    def _on_conditional(self, node: Node) -> Operand:
        sides = [child(node, "consequence"), child(node, "alternative")]
        if extreme := self.selection(child(node, "condition"), sides):
            return extreme
        condition = self.truth(child(node, "condition"))
        compiled = functools.cache(lambda k: self.aside(lambda: self.expression(sides[k])))
        if condition.constant is not None and "constexpr" in self.frame.qualifiers:
            chosen, draft = compiled(int(not condition.constant))  # the other side may recurse without end
            if getattr(chosen, "constant", None) is not None:
                self.draft += draft
                return chosen
        (yes, yes_draft), (no, no_draft) = compiled(0), compiled(1)
        kind = self._either(yes, no)
        if condition.constant is not None:
            self.draft += yes_draft if condition.constant else no_draft
            return self.construct(kind, yes if condition.constant else no)
        result, otherwise, end = self.variable(kind), Label(), Label()
        self.unless(condition, otherwise)
        self.draft += yes_draft
        self.initialise(result, yes)
        self.jump(end)
        self.mark(otherwise)
        self.draft += no_draft
        self.initialise(result, no)
        self.mark(end)
        return result if isinstance(kind, Struct) else replace(self.load(result), place=None)

    def _either(self, *sides: Any) -> Type:
        a, b = (side.type if _is_object(side) else self.read(side).type for side in sides)
        if isinstance(a, Scalar) and isinstance(b, Scalar):
            return a if a == b else ctype.common(a, b)
        return b if isinstance(a, Scalar) or a == Pointer(VOID) else a

    def _target(self, node: Node) -> Place:
        target = self.expression(node)
        if not isinstance(target, Place):
            raise Unsupported(f"an assignment to `{text(node):.60}`")
        return target

    def _on_assignment(self, node: Node) -> Operand:
        operator, source = text(child(node, "operator")), self.expression(child(node, "right"))
        target = self._target(child(node, "left"))
        if result := self._overloaded(operator, [target, source]):
            return result
        if operator != "=":
            source = self._operate(operator[:-1], target, source)
        self.initialise(target, self.construct(target.type, source) if isinstance(source, list) else source)
        if _is_used(node) and isinstance(source, Value):
            return source if source.constant is not None and source.type == target.type else target
        return target

    def _on_update(self, node: Node) -> Operand:
        target, operator = self._target(child(node, "argument")), child(node, "operator")
        value = self.read(target)
        if postfix := _is_used(node) and operator.start_byte > node.start_byte:
            value = self.frozen(value)
        self.store(target, self.binary(text(operator)[0], value, constant(INT, 1)))
        return value if postfix else target

    def _on_lambda(self, node: Node) -> Place:
        """A lambda sees the variables around it. Those that it captures by value are copied now."""
        listed, scope = child(node, "captures"), Scope(self.scope)
        by_reference = set(re.findall(r"&\s*(\w+)", text(listed)))
        copied = {text(name) for name in children(listed, "identifier")}
        if "=" in map(text, children(listed, "lambda_default_capture")):
            copied = {text(name) for name in descendants(child(node, "body"), "identifier")}
        if children(listed, "lambda_capture_initializer"):
            raise refusal(listed)
        for name in sorted(copied - by_reference):
            outer = next(self.scope.visible(name), None)
            if isinstance(outer, Place) and self.is_local(outer):
                scope.names[name] = self.named(Declared(name, outer.type), outer, fixed=True)
        function = Function(node, node.child_by_field_name("declarator") or listed, scope)
        return self.variable(Struct("lambda", Scope(names={"operator()": Overloads("operator()", (function,))})))

    def _on_call(self, node: Node) -> Operand:
        callee, this = _bare(child(node, "function")), self._this()
        if children(node, "kernel_call_syntax"):
            raise Unsupported("a kernel launch from a kernel")
        if callee.type == "template_function" and text(child(callee, "name")) in _CASTS:
            kinds, operands = children(child(callee, "arguments")), children(child(node, "arguments"))
            if len(kinds) != 1 or len(operands) != 1:
                raise refusal(node)
            return self.construct(self.type_of(kinds[0]), self.expression(operands[0]))
        if callee.type == "field_expression":
            this = self._object(callee)
            if text(child(callee, "field")) in _SAME_NUMBER:
                return self.read(this)
            named = self.meaning(child(callee, "field"), self.scope_of(getattr(this, "type", this)))
        else:
            named = self.meaning(callee)
        arguments = self.expression(child(node, "arguments"))
        if isinstance(named, Type | Template):
            return self.construct(self.type_of(callee), arguments)
        if isinstance(named, Field) and this:
            named = self.member(this, named)
        if _is_object(named):
            this, named = named, self.lookup("operator()", named.type.scope)
        elif callee.type in ("identifier", "template_function") and isinstance(named, Overloads):
            named = self._with_associated(named, arguments)
        if not isinstance(named, Overloads):
            raise Unsupported(f"a call of `{text(callee):.60}`")
        return self._call(named, arguments, this, used=_is_used(node))

    def _call(self, overloads: Overloads, arguments: list[Any], this: Place | None, used: bool) -> Operand:
        match, intrinsic = self.choose(overloads, arguments), intrinsics.TABLE.get(overloads.name)
        is_method = match is not None and OWNER in match.function.scope.names
        if match and (intrinsic is None or is_method or match.cost[0] == EXACT):
            return self.inline(match, arguments, this)
        if intrinsic and len(arguments) in intrinsic.arity and not any(isinstance(a, list) for a in arguments):
            return intrinsic.compile(self, intrinsics.Call(overloads.name, arguments, overloads.arguments, used))
        types = ", ".join(ctype.describe(decayed(a.type)) if hasattr(a, "type") else "{...}" for a in arguments)
        raise Unsupported(f"the call {overloads.name}({types})")
