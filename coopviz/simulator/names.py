"""What names mean: types, namespaces, templates, and the declarations outside functions."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tree_sitter import Node

from coopviz.simulator import ctype
from coopviz.simulator.ctype import (
    AUTO,
    INT,
    LONG,
    Array,
    Field,
    Function,
    Lazy,
    Overloads,
    Placeholder,
    Pointer,
    Reference,
    Scalar,
    Scope,
    Struct,
    Template,
    Type,
)
from coopviz.simulator.emitter import Emitter
from coopviz.simulator.limits import Unsupported
from coopviz.simulator.syntax import child, children, line_of, refusal, text, words
from coopviz.simulator.values import Place, Value, constant

# Keys of a scope that no identifier can be.
OWNER, CONSTRUCTOR, CONVERSION, ARGUMENTS = "(struct)", "(constructor)", "(conversion)", "(template arguments)"
IDENTIFIERS = ("identifier", "type_identifier", "namespace_identifier", "field_identifier", "primitive_type")
TEMPLATE_IDS = ("template_type", "template_function", "template_method")
_STRUCTS = ("struct_specifier", "class_specifier", "union_specifier")
_FUNCTION_POINTERS = ("parameter_declaration", "optional_parameter_declaration", "type_descriptor", "type_definition")
_WRAPPERS = ("dependent_type", "dependent_name")


@dataclass(frozen=True)
class Declared:
    name: str
    type: Type
    initialiser: Node | None = None
    volatile: bool = False


def inner(declarator: Node) -> Node | None:
    """The next declarator inwards."""
    if declarator.type.endswith(("reference_declarator", "parenthesized_declarator", "attributed_declarator")):
        return next(iter(declarator.named_children), None)
    return declarator.child_by_field_name("declarator")


def innermost(declarator: Node | None) -> tuple[Node | None, Node | None]:
    """The name that is declared, and the part with the parameters if it is a function's."""
    function = None
    while declarator is not None and declarator.type.endswith("declarator"):
        function = declarator if declarator.type == "function_declarator" else function
        declarator = inner(declarator)
    return declarator, function


def parameter_name(parameter: Node) -> str:
    if parameter.type == "template_template_parameter_declaration":
        return parameter_name(parameter.named_children[-1])
    if "type_parameter" in parameter.type:
        name = parameter.child_by_field_name("name") or next(iter(children(parameter, "type_identifier")), None)
        return text(name) if name != parameter.child_by_field_name("default_type") else ""
    return text(innermost(parameter.child_by_field_name("declarator"))[0])


class Names(Emitter):
    @abstractmethod
    def static_variable(self, node: Node, declarator: Node) -> Any:
        """The constant or the place that a declaration outside a function stands for."""

    @abstractmethod
    def is_intrinsic(self, name: str) -> bool: ...

    def meaning(self, node: Node, within: Scope | None = None) -> Any:
        """The type, namespace, template, function, constant or variable that `node` names, or its value."""
        self.spend()
        kind = node.type
        if kind in IDENTIFIERS or kind == "operator_name":
            return self.lookup("".join(text(node).split()), within)
        if kind == "qualified_identifier":
            outer = node.child_by_field_name("scope")
            scope = self.scope_of(self.meaning(outer, within)) if outer else self.lookup("::")
            return self.meaning(child(node, "name"), scope)
        if kind in TEMPLATE_IDS:
            named = self.meaning(child(node, "name"), within)
            arguments = self.template_arguments(child(node, "arguments"))
            if isinstance(named, Overloads):
                return replace(named, arguments=arguments)
            return self.instantiate(named.template if isinstance(named, Struct) else named, arguments)
        if kind in _WRAPPERS or (kind == "type_descriptor" and node.child_by_field_name("declarator") is None):
            return self.meaning(node.child_by_field_name("type") or node.named_children[0], within)
        return self._written_type(node)

    def _written_type(self, node: Node) -> Any:
        if node.type == "type_descriptor":
            return self.declared(node, node.child_by_field_name("declarator")).type
        if node.type == "sized_type_specifier":
            return ctype.spelled([word for word in text(node).split() if word not in ("const", "volatile")])
        if node.type == "placeholder_type_specifier":
            return AUTO
        if node.type == "decltype":
            return self.aside(lambda: self.expression(node.named_children[0]))[0].type
        if node.type in (*_STRUCTS, "enum_specifier"):
            self.declare(node, self.scope)
            return self.lookup(self._tag(node))
        return self.expression(node)

    def lookup(self, name: str, within: Scope | None = None) -> Any:
        found = within.members(name) if within else self.scope.visible(name)
        first = next(found, None)
        if isinstance(first, Overloads) and not (first.functions and OWNER in first.functions[0].scope.names):
            rest = [f for more in found if isinstance(more, Overloads) for f in more.functions]
            return replace(first, functions=tuple(dict.fromkeys([*first.functions, *rest])))
        if first is not None:
            return first
        if name in ctype.SCALARS or name in ctype.VECTORS:
            return ctype.SCALARS.get(name) or ctype.VECTORS[name]
        if self.is_intrinsic(name):
            return Overloads(name)
        raise Unsupported(f"`{within.prefix if within else ''}{name:.60}`, which is not declared in the source,")

    def scope_of(self, named: Any) -> Scope:
        if isinstance(named, Struct | Scope):
            return named.scope if isinstance(named, Struct) else named
        if isinstance(named, Scalar) and named.enumerators:
            return named.enumerators
        raise Unsupported(f"a member of {ctype.describe(named):.60}")

    def type_of(self, node: Node) -> Type:
        named = self.meaning(node)
        if isinstance(named, Template):  # as in cuda::std::plus{}
            named = self.instantiate(named, ())
        if not isinstance(named, Type):
            raise Unsupported(f"`{text(node):.60}` used as a type")
        return named

    def integer(self, node: Node) -> Any:
        """A constant expression's value, or the placeholder that stands for it."""
        named = self.meaning(node)
        if isinstance(named, Place) and not self.is_local(named):  # from a constexpr table
            named = self.at_once(partial(self.read, named))
        if isinstance(named, Value | Place):
            number = self.read(named).constant
            if number is None or number.dtype.kind not in "iub":
                raise Unsupported(f"`{text(node):.60}` used as an integer constant")
            return int(number)
        return named

    def template_arguments(self, node: Node) -> tuple[Any, ...]:
        return tuple(self.integer(argument) for argument in node.named_children)

    def declared(self, node: Node, declarator: Node | None, base: Type | None = None) -> Declared:
        """One declarator of the declaration `node`. Of a function's, the type is what it returns."""
        kind, initialiser = base or self.type_of(child(node, "type")), None
        volatile = "volatile" in words(node)
        while declarator is not None and declarator.type.endswith("declarator"):
            form = declarator.type.removeprefix("abstract_").removesuffix("_declarator")
            if form == "init":
                initialiser = child(declarator, "value")
            elif form == "pointer":
                kind, volatile = Pointer(kind, volatile), False
            elif form == "reference":
                kind = Reference(kind.to if isinstance(kind, Reference) else kind, volatile)
            elif form == "array":
                size = declarator.child_by_field_name("size")
                kind = Array(kind, size and self.integer(size))
                if not isinstance(kind.length, int | Placeholder | None):
                    raise refusal(declarator)
            elif form == "structured_binding":
                break
            elif form == "function" and node.type in _FUNCTION_POINTERS:  # taken as a functor
                return Declared(text(innermost(declarator)[0]), AUTO, node.child_by_field_name("default_value"))
            elif form not in ("parenthesized", "attributed", "function"):
                raise refusal(declarator)
            declarator = inner(declarator)
        return Declared(text(declarator), kind, initialiser or node.child_by_field_name("default_value"), volatile)

    def bind(self, parameters: list[Node], arguments: Iterable[Any], outer: Scope) -> tuple[Scope, tuple[Any, ...]]:
        """A scope with a template's parameters, and all its arguments. None stands for the default."""
        scope, given, complete = Scope(outer), list(arguments), []
        if len(given) > len(parameters):
            raise Unsupported("this list of template arguments")
        with self.having(scope=scope):
            for parameter, argument in zip(parameters, given + [None] * len(parameters), strict=False):
                if "variadic" in parameter.type:
                    raise refusal(parameter)
                if argument is None:
                    field = "default_type" if "type_parameter" in parameter.type else "default_value"
                    default = parameter.child_by_field_name(field)
                    if default is None:
                        raise Unsupported(f"a template with no argument for {parameter_name(parameter)}")
                    argument = self.integer(default)
                complete.append(argument)
                if isinstance(argument, int):
                    written = parameter.child_by_field_name("type")
                    kind = written and self.type_of(written)
                    argument = constant(kind if isinstance(kind, Scalar) else INT, argument)
                scope.names[parameter_name(parameter)] = argument
        scope.names[ARGUMENTS] = tuple(complete)
        return scope, tuple(complete)

    def placeholders(self, parameters: list[Node], outer: Scope) -> Scope:
        return Scope(outer, {name: Placeholder(name) for name in map(parameter_name, parameters)})

    def instantiate(self, template: Any, arguments: tuple[Any, ...]) -> Any:
        if not isinstance(template, Template):
            raise Unsupported(f"template arguments after {ctype.describe(template):.60}")
        if template.node.type in _STRUCTS and any(map(ctype.is_open, arguments)):
            return Placeholder(template.name, template, arguments)
        scope, arguments = self.bind(template.parameters, arguments, template.scope)
        if arguments not in template.instances:
            node, fewest = template.node, None
            for parameters, pattern, definition in template.specialisations:
                bound: dict[str, Any] = {}
                with self.having(scope=self.placeholders(parameters, template.scope)):
                    forms = self.template_arguments(pattern)
                fits = all(ctype.unify(form, actual, bound) for form, actual in zip(forms, arguments, strict=False))
                if fits and (fewest is None or len(parameters) < fewest):
                    deduced = [bound.get(parameter_name(parameter)) for parameter in parameters]
                    scope, node, fewest = self.bind(parameters, deduced, template.scope)[0], definition, len(parameters)
            with self.having(scope=scope):
                template.instances[arguments] = self._instance(node, template, arguments)
        return template.instances[arguments]

    def _instance(self, node: Node, template: Template, arguments: tuple[Any, ...]) -> Any:
        if node.type in _STRUCTS:
            struct = Struct(template.name, Scope(self.scope), template=template, arguments=arguments)
            template.instances[arguments] = struct  # its members may name it
            try:
                return self._define(struct, node)
            finally:
                del template.instances[arguments]
        if node.type == "alias_declaration":
            return self.type_of(child(node, "type"))
        return self.static_variable(node, child(node, "declarator"))

    def _struct(self, node: Node) -> Struct:
        name = node.child_by_field_name("name")
        return self._define(Struct(text(name) or "struct", Scope(self.scope)), node)

    def _define(self, struct: Struct, node: Node) -> Struct:
        struct.union, struct.size, scope = node.type == "union_specifier", 0, struct.scope
        scope.names |= {OWNER: struct, struct.name: struct}
        scope.prefix = f"{struct.name}::"
        with self.having(scope=scope):
            for clause in children(node, "base_class_clause"):
                for base in (self.type_of(c) for c in clause.named_children if c.type != "access_specifier"):
                    if not isinstance(base, Struct) or (struct.fields and base.fields):
                        raise refusal(clause)
                    scope.usings.append(base.scope)
                    if base.fields:
                        struct.fields, struct.size, struct.align = list(base.fields), base.size, base.align
            members = child(node, "body").named_children
            for member in members:
                self.declare(member, scope)
                name = innermost(member.child_by_field_name("declarator"))[0]
                if name and name.type == "destructor_name" and children(member.child_by_field_name("body")):
                    raise refusal(name)
            outside = [method for known in scope.visible(f"(methods of {struct.name})") for method in known]
            for definition, name, declarator in outside:
                self._declare_function(definition, name, declarator, scope, None)
            for member in members:
                if member.type == "field_declaration" and "static" not in words(member):
                    self._add_fields(struct, member)
            struct.align = max(struct.align, self._alignas(node))
        struct.size = max(-(-struct.size // struct.align) * struct.align, 1)
        return struct

    def _alignas(self, node: Node) -> int:
        places = [node, *children(node, "type_qualifier")]
        asked = [self.integer(q.named_children[0]) for place in places for q in children(place, "alignas_qualifier")]
        attributes = "".join(map(text, children(node, "attribute_specifier")))
        asked += map(int, re.findall(r"aligned\((\d{1,4})\)", attributes))
        return max([1, *(a if isinstance(a, int) else ctype.alignment(a) for a in asked)])

    def _add_fields(self, struct: Struct, node: Node) -> None:
        if node.has_error or children(node, "bitfield_clause"):
            raise refusal(node)
        declarators: list[Any] = [d for d in node.children_by_field_name("declarator") if not innermost(d)[1]]
        nested = child(node, "type")
        anonymous = not node.child_by_field_name("declarator") and self._tag(nested).startswith("(")
        for declarator in [None] if anonymous and nested.type in _STRUCTS else declarators:
            member = self.declared(node, declarator)
            align = max(ctype.alignment(member.type), self._alignas(node), 1)
            offset = 0 if struct.union else -(-struct.size // align) * align
            after = declarator and declarator.next_named_sibling
            default = after if after in node.children_by_field_name("default_value") else None
            struct.fields.append(Field(member.name, member.type, offset, default))
            struct.size, struct.align = max(struct.size, offset + member.type.size), max(struct.align, align)
            struct.scope.names[member.name] = struct.fields[-1]
            if declarator is None and isinstance(member.type, Struct):
                struct.scope.names |= {f.name: replace(f, offset=offset + f.offset) for f in member.type.fields}

    @staticmethod
    def _tag(node: Node) -> str:
        return text(node.child_by_field_name("name")) or f"(type {node.id})"

    def _lazily(self, scope: Scope, node: Node, make: Callable[[], Any]) -> Lazy:
        def made() -> Any:
            with self.having(scope=scope, line=self.line if scope.library else line_of(node)):
                return make()

        return Lazy(made)

    def declare(self, node: Node, scope: Scope, template: list[Node] | None = None) -> None:
        """Enter the names that `node` declares, without reading further. Plain fields and locals are left out."""
        kind, name = node.type, node.child_by_field_name("name")
        if kind in ("translation_unit", "declaration_list", "linkage_specification", "friend_declaration", "ERROR"):
            for member in node.named_children:
                self.declare(member, scope.parent if kind == "friend_declaration" and scope.parent else scope)
        elif kind == "namespace_definition":
            for part in filter(None, text(name).replace(" ", "").split("::")):
                scope = self._namespace(scope, part, inline=node.children[0].type == "inline")
            self.declare(child(node, "body"), scope)
        elif kind == "template_declaration":
            self.declare(node.named_children[-1], scope, child(node, "parameters").named_children)
        elif kind in ("using_declaration", "namespace_alias_definition"):
            self._use(node, scope)
        elif kind in _STRUCTS or kind == "alias_declaration":
            if template is not None and name is not None:
                self._declare_template(name, node, scope, template)
            elif kind == "alias_declaration":
                scope.names[text(name)] = self._lazily(scope, node, lambda: self.type_of(child(node, "type")))
            elif node.child_by_field_name("body") and self._tag(node) not in scope.names:
                scope.names[self._tag(node)] = self._lazily(scope, node, lambda: self._struct(node))
        elif kind == "enum_specifier":
            self._declare_enumeration(node, scope)
        elif kind in ("declaration", "field_declaration", "function_definition", "type_definition"):
            if (written := node.child_by_field_name("type")) is not None:
                self.declare(written, scope)
            for declarator in node.children_by_field_name("declarator"):
                self._declare_one(node, declarator, scope, template)

    def _namespace(self, scope: Scope, name: str, inline: bool) -> Scope:
        if not isinstance(scope.names.get(name), Scope):
            libraries = [known for known in scope.visible(name) if isinstance(known, Scope) and known.library]
            scope.names[name] = Scope(scope, prefix=f"{scope.prefix}{name}::")
            scope.names[name].usings += libraries[:1]
        if inline:
            scope.usings.append(scope.names[name])
        return scope.names[name]

    def _use(self, node: Node, scope: Scope) -> None:
        target = node.named_children[-1]
        path = text(target).replace(" ", "").split("::")
        if node.type == "using_declaration" and node.children[1].type != "namespace":
            if OWNER not in scope.names and len(path) > 1:
                before = Scope(scope.parent, dict(scope.names))  # in which the name does not yet mean itself
                scope.names[path[-1]] = self._lazily(before, node, partial(self.meaning, target))
            return
        found: Any = scope
        for k, part in enumerate(filter(None, path)):
            found = next(found.members(part) if k else found.visible(part), None) if isinstance(found, Scope) else None
        if isinstance(found, Scope):  # otherwise its header is not known, and only what is used of it matters
            if node.type == "using_declaration":
                scope.usings.append(found)
            else:
                scope.names[text(child(node, "name"))] = found

    def _declare_template(self, name: Node, node: Node, scope: Scope, parameters: list[Node]) -> None:
        if name.type not in TEMPLATE_IDS:
            scope.names[text(name)] = Template(text(name), scope, parameters, node)
        elif isinstance(primary := scope.names.get(text(child(name, "name"))), Template):
            primary.specialisations.append((parameters, child(name, "arguments"), node))

    def _declare_enumeration(self, node: Node, scope: Scope) -> None:
        if node.child_by_field_name("body") is None or self._tag(node) in scope.names:
            return
        own, previous = Scope(scope), None

        def number(enumerator: Node, previous: str | None) -> Value:
            written = enumerator.child_by_field_name("value")
            value = self.integer(written) if written else int(self.lookup(previous).constant) + 1 if previous else 0
            return constant(INT if value < 2**31 else ctype.UINT if value < 2**32 else LONG, value)

        for enumerator in children(child(node, "body"), "enumerator"):
            name = text(child(enumerator, "name"))
            own.names[name], previous = self._lazily(own, enumerator, partial(number, enumerator, previous)), name
        if node.children[1].type not in ("class", "struct"):
            scope.usings.append(own)
        scope.names[self._tag(node)] = replace(INT, enumerators=own)

    def _declare_one(self, node: Node, declarator: Node, scope: Scope, template: list[Node] | None) -> None:
        name, function = innermost(declarator)
        if name is None:
            return
        if node.type == "type_definition":
            if self._tag(child(node, "type")) != text(name):
                scope.names[text(name)] = self._lazily(scope, node, lambda: self.declared(node, declarator).type)
        elif function is not None or name.type == "operator_cast":
            if not children(node, "default_method_clause", "delete_method_clause"):
                self._declare_function(node, name, function or child(name, "declarator"), scope, template)
        elif template is not None:
            self._declare_template(name, node, scope, template)
        elif node.type == "declaration" or "static" in words(node):
            scope.names[text(name)] = self._lazily(scope, node, lambda: self.static_variable(node, declarator))

    def _declare_function(
        self, node: Node, name: Node, declarator: Node, scope: Scope, template: list[Node] | None
    ) -> None:
        if name.type == "qualified_identifier" and not template:  # a method that is defined outside its struct
            owner = text(name.child_by_field_name("scope"))
            scope.names.setdefault(f"(methods of {owner})", []).append((node, child(name, "name"), declarator))
            return
        specialised = child(name, "arguments") if name.type in TEMPLATE_IDS else None
        key = "".join(text(child(name, "name") if specialised else name).split())
        if name.type == "operator_cast":
            key = CONVERSION
        elif OWNER in scope.names and key == scope.names[OWNER].name:
            key = CONSTRUCTOR
        known = scope.names.get(key)
        functions = known.functions if isinstance(known, Overloads) else ()
        scope.names[key] = Overloads(key, (*functions, Function(node, declarator, scope, template, specialised)))
