"""Translating kernels to C, each specialised to what is known of its arguments at export.

Loops stay loops, unless they look up the net's structure. A function becomes a C function if it
returns a number or nothing. Others, which return arrays or tuples, are written into their callers.
"""

import ast
import builtins
import inspect
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, reduce
from typing import Any

from evolve.export.c import liveness
from evolve.export.c.program import TYPES, Function, unique, words
from evolve.export.c.values import (
    KINDS,
    PREFIX,
    Buffer,
    Kind,
    Number,
    Unroll,
    Untranslatable,
    apply,
    bounds,
    choose,
    code_of,
    is_scalar,
    kind_of,
    truth,
)

SYMBOLS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
SYMBOLS |= {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
SYMBOLS |= {ast.BitAnd: "&&", ast.BitOr: "||"}  # kernels use them on masks alone
KNOWN_ONLY = {ast.FloorDiv: operator.floordiv, ast.Pow: operator.pow}
RESULTS: dict[str, Kind | None] = {"None": None, "bool": "bool", "int": "int", "float": "real"}
RESULTS["Lanes"] = "real"

Primitive = Callable[..., Any]  # takes the calling `Frame`, then the arguments


@cache
def _tree(function: Callable[..., Any]) -> ast.FunctionDef:
    (tree,) = ast.parse(inspect.getsource(getattr(function, "py_func", function))).body
    assert isinstance(tree, ast.FunctionDef)
    return tree


class Translator:
    """`primitives` stand in for functions, and `constants` for globals of these names."""

    def __init__(self, primitives: Mapping[Any, Primitive], constants: Mapping[str, Any]) -> None:
        self.primitives, self.constants = primitives, constants
        self.functions: dict[Any, tuple[Function, list[str]]] = {}  # callees first
        self.tables: dict[str, Buffer] = {}
        self._names: set[str] = set()

    def call(self, source: Callable[..., Any], *arguments: Any) -> Any:
        """The C expression that calls `source`, whose translation joins `functions`."""
        tree, given = _tree(source), list[str]()
        summary = (ast.get_docstring(tree) or "").split("\n\n")[0].replace("\n", "\n * ")
        result = RESULTS[ast.unparse(tree.returns or ast.Constant(None))]
        function = Function("", summary, result, set())
        names = [argument.arg for argument in tree.args.args]
        own = {
            n: self._parameter(function, n, v, given) for n, v in zip(names, arguments, strict=True)
        }
        key = source, tuple(own.values())
        if key not in self.functions:
            declared = list(function.parameters)
            Frame(self, function, source, own).block(tree.body)
            writers = {f.name for f, _ in self.functions.values() if f.has_effects}
            function.has_effects |= bool(writers & words(function.body))
            function.prune(writers)
            function.name = unique(f"qs_{tree.name.strip('_')}", self._names)
            self._names.add(function.name)
            self.functions[key] = function, declared
        function, declared = self.functions[key]
        used = [
            code for name, code in zip(declared, given, strict=True) if name in function.parameters
        ]
        return Number(f"{function.name}({', '.join(used)})", result or "int")

    def _parameter(self, function: Function, name: str, value: Any, given: list[str]) -> Any:
        """`value` as the function sees it. What is not known at export is passed, in `given`."""
        if isinstance(value, Number):
            given.append(value.code)
            name = function.declare(function.parameters, name, f"{TYPES[value.kind]} {{}}")
            return Number(name, value.kind, low=value.low, high=value.high)
        if isinstance(value, Buffer) and value.data is None:
            given.append(value.pointer)
            form = f"{'const ' * (not value.writable)}{TYPES[value.kind]} *{{}}"
            return replace(value, name=function.declare(function.parameters, name, form), offset=0)
        if isinstance(value, Buffer):
            self.tables[value.name] = value
            offset = self._parameter(function, f"{name}_at", value.offset, given)
            return replace(
                value, offset=offset, overlay=self._parameter(function, "own", value.overlay, given)
            )
        if isinstance(value, tuple):
            fields = getattr(value, "_fields", [name] * len(value))
            parts = [
                self._parameter(function, *pair, given) for pair in zip(fields, value, strict=True)
            ]
            return getattr(value, "_make", tuple)(parts)
        return value


class Frame:
    """One call of a Python function, which writes into `function`."""

    def __init__(
        self, translator: Translator, function: Function, source: Any, values: dict[str, Any]
    ) -> None:
        self.translator, self.function, self.tree = translator, function, _tree(source)
        self.values, self.hint = values, "array"  # the name for an array that is made just now
        self._globals = getattr(source, "py_func", source).__globals__
        self._variables: dict[tuple[str, Kind], str] = {}
        self._live: set[str] = set()  # names that must be in their C variables
        self._result: list[Any] | None = None  # if it is written into its caller

    def block(self, statements: Iterable[ast.stmt]) -> bool:
        """Tells whether it has returned for certain."""
        for node in statements:
            if getattr(self, f"_{type(node).__name__.lower()}_statement", self._unknown)(node):
                return True
        return False

    def value(self, node: ast.expr | None) -> Any:
        if node is None:
            return None
        return getattr(self, f"_{type(node).__name__.lower()}", self._unknown)(node)

    def invoke(self, source: Any, *arguments: Any) -> Any:
        if source in self.translator.primitives:
            return self.translator.primitives[source](self, *arguments)
        if isinstance(source, type):  # a named tuple
            return source(*arguments)
        tree = _tree(source)
        result = ast.unparse(tree.returns or ast.Constant(None))
        # An index must stay known to its caller.
        if result in RESULTS and not (result == "int" and liveness.is_straight(tree)):
            call = self.translator.call(source, *arguments)
            return self.function.emit(f"{call.code};") if result == "None" else call
        frame = Frame(self.translator, self.function, source, {})
        frame._result = results = list[Any]()
        for argument, value in zip(tree.args.args, arguments, strict=True):
            frame.values[argument.arg] = self.held(argument.arg, value)
        frame.block(tree.body)
        (value,) = results
        return value

    def held(self, name: str, value: Any) -> Any:
        """`value`, computed once and now."""
        if not isinstance(value, Number) or value.code.isidentifier():
            return value
        variable = self.function.variable(name, value.kind)
        self.function.emit(f"{variable} = {value.code};")
        return Number(variable, value.kind, low=value.low, high=value.high)

    def store(self, element: Buffer, value: Any) -> None:
        self.function.has_effects = True
        self._write(element.element.code, code_of(value, element.kind))

    def _write(self, target: str, code: str) -> None:
        if match := re.fullmatch(rf"{re.escape(target)} \+ ([^-+?]*)", code):
            self.function.emit(f"{target} += {match[1]};")
        elif code != target:
            self.function.emit(f"{target} = {code};")

    def _unknown(self, node: ast.AST) -> None:
        raise Untranslatable(f"{self.tree.name} has {ast.unparse(node)}")

    # Statements

    def _expr_statement(self, node: ast.Expr) -> None:
        if isinstance(result := self.value(node.value), Number):
            self.function.emit(f"(void){result.code};")

    def _return_statement(self, node: ast.Return) -> bool:
        value = self.value(node.value)
        if self._result is not None:
            self._result.append(value)
        else:
            self.function.emit(
                "return;" if value is None else f"return {code_of(value, self.function.returns)};"
            )
        return True

    def _assign_statement(self, node: ast.Assign) -> None:
        first = node.targets[0]
        if isinstance(first, ast.Tuple) and isinstance(node.value, ast.Tuple):
            if not liveness.is_sequential(first.elts, node.value.elts):
                self._unknown(node)
            for target, part in zip(first.elts, node.value.elts, strict=True):
                self._assign_statement(ast.Assign([target], part))
            return
        self.hint = first.id if isinstance(first, ast.Name) else "array"
        value = self.value(node.value)
        for target in node.targets:
            self._bind(target, self.held(self.hint, value) if len(node.targets) > 1 else value)

    def _augassign_statement(self, node: ast.AugAssign) -> None:
        self._bind(node.target, self._binop(ast.BinOp(node.target, node.op, node.value)))

    def _bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple):
            for part, each in zip(target.elts, value, strict=True):
                self._bind(part, each)
        elif isinstance(target, ast.Subscript):
            self.store(self._view(target), value)
        elif isinstance(target, ast.Name):
            self._set(target.id, value)

    def _set(self, name: str, value: Any) -> None:
        if isinstance(value, Buffer):
            value = replace(value, offset=self.held(f"{name}_at", value.offset))
        elif isinstance(value, Number) or (name in self._live and is_scalar(value)):
            kind, (low, high) = kind_of(value), bounds(value)
            if name in self._live:
                held = kind_of(self.values.get(name, value))
                if KINDS.index(held) < KINDS.index(kind):
                    raise Untranslatable(f"{name} in {self.tree.name} changes its type")
                kind, (low, high) = held, bounds(Number("", held))
            if (name, kind) not in self._variables:
                self._variables[name, kind] = self.function.variable(name, kind)
            self._write(self._variables[name, kind], code_of(value, kind))
            value = Number(self._variables[name, kind], kind, low=low, high=high)
        self.values[name] = value

    @contextmanager
    def _at_run_time(self, node: ast.If | ast.For) -> Iterator[None]:
        """Around code that may run any number of times. What it sets and others read is kept in
        C variables. The rest is forgotten, so that a wrong guess at which is which cannot pass."""
        assigned, outer = liveness.assigned(node), self._live
        self._live = outer | {name for name in assigned if liveness.is_live(name, node, self.tree)}
        try:
            for name in sorted(assigned & self._live & self.values.keys()):
                self._set(name, self.values[name])
            yield
            for name in assigned - self._live:
                self.values.pop(name, None)
        finally:
            self._live = outer

    def _if_statement(self, node: ast.If) -> bool:
        condition = truth(self.value(node.test))
        if not isinstance(condition, Number):
            return self.block(node.body if condition else node.orelse)
        with self._at_run_time(node):
            before = dict(self.values)
            with self.function.block(f"if ({condition.code})"):
                self.block(node.body)
            if node.orelse:
                self.values |= before
                with self.function.block("else"):
                    self.block(node.orelse)
        return False

    def _for_statement(self, node: ast.For) -> None:
        start, stop, item = self._sequence(self.value(node.iter))
        known = not isinstance(start, Number) and not isinstance(stop, Number)
        if not known or stop - start > 1:
            written, before = len(self.function.lines), dict(self.values)
            try:
                return self._loop(node, start, stop, item)
            except Unroll:
                if not known:
                    raise
                self.function.lines[written:], self.values = [], before
        for index in range(start, stop):
            self._bind_turn(node.target, item(index))
            self.block(node.body)
        return None

    def _loop(self, node: ast.For, start: Any, stop: Any, item: Callable[[Any], Any]) -> None:
        first = node.target.elts[0] if isinstance(node.target, ast.Tuple) else node.target
        name = ast.unparse(first) if item(0) == 0 or first is not node.target else "index"
        stop = self.held("stop", stop)
        with self._at_run_time(node):
            key = f"{name} {self.function.depth}", KINDS[1]
            i = self._variables.get(key) or self.function.variable(name, "int")
            self._variables[key] = i
            with self.function.block(f"for ({i} = {code_of(start)}; {i} < {code_of(stop)}; {i}++)"):
                index = Number(i, "int", low=bounds(start)[0], high=bounds(stop)[1] - 1)
                self._bind_turn(node.target, item(index))
                self.block(node.body)

    def _bind_turn(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple):
            for part, each in zip(target.elts, value, strict=True):
                self._bind_turn(part, each)
        else:
            self.values[ast.unparse(target)] = self.held(ast.unparse(target), value)

    def _sequence(self, value: Any) -> tuple[Any, Any, Callable[[Any], Any]]:
        """The first and the last but one index of what a loop runs over, and its item at each."""

        def pick(index: Any) -> Any:
            if isinstance(value, Buffer):
                view = value.at((index,))
                return view if view.shape else view.load()
            if isinstance(index, Number):
                raise Unroll("a tuple is read in a loop")
            return value[index]

        return value.parts if isinstance(value, Span) else (0, len(value), pick)

    def enumerated(self, value: Any) -> "Span":
        start, stop, item = self._sequence(value)
        return Span(start, stop, lambda index: (index, item(index)))

    # Expressions

    def _constant(self, node: ast.Constant) -> Any:
        return node.value

    def _name(self, node: ast.Name) -> Any:
        if node.id in self.values:
            return self.values[node.id]
        for names in (self.translator.constants, self._globals, vars(builtins)):
            if node.id in names:
                return names[node.id]
        raise Untranslatable(f"{node.id} in {self.tree.name} has no one value here")

    def _attribute(self, node: ast.Attribute) -> Any:
        whole = self.value(node.value)
        return None if node.attr == "dtype" else getattr(whole, node.attr)

    def _tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(map(self.value, node.elts))

    def _slice(self, node: ast.Slice) -> slice:
        if node.step:
            self._unknown(node)
        return slice(self.value(node.lower), self.value(node.upper))

    def _view(self, node: ast.Subscript) -> Any:
        whole, key = self.value(node.value), self.value(node.slice)
        if isinstance(whole, Buffer):
            return whole.at(key if isinstance(key, tuple) else (key,))
        return self._sequence(whole)[2](key)

    def _subscript(self, node: ast.Subscript) -> Any:
        view = self._view(node)
        return view.load() if isinstance(view, Buffer) and not view.shape else view

    def _binop(self, node: ast.BinOp) -> Any:
        a, b = self.value(node.left), self.value(node.right)
        if type(node.op) in KNOWN_ONLY:
            return KNOWN_ONLY[type(node.op)](a, b)
        return apply(SYMBOLS[type(node.op)], a, b)

    def _compare(self, node: ast.Compare) -> Any:
        (symbol,), (right,) = node.ops, node.comparators
        return apply(SYMBOLS[type(symbol)], self.value(node.left), self.value(right))

    def _boolop(self, node: ast.BoolOp) -> Any:
        conjunction, parts = isinstance(node.op, ast.And), []
        for part in node.values:
            if kind_of(value := self.value(part)) != "bool":  # Python would give the number
                self._unknown(node)
            parts.append(value)
            if parts[-1] is (not conjunction):
                return not conjunction
        return reduce(lambda a, b: apply("&&" if conjunction else "||", a, b), parts)

    def _unaryop(self, node: ast.UnaryOp) -> Any:
        negated = isinstance(node.op, ast.Not)
        value = truth(self.value(node.operand)) if negated else self.value(node.operand)
        if not isinstance(value, Number):
            return not value if negated else -value
        return Number(
            f"{'!' if negated else '-'}{code_of(value, level=PREFIX + 1)}", value.kind, PREFIX
        )

    def _ifexp(self, node: ast.IfExp) -> Any:
        condition = self.value(node.test)
        if not isinstance(condition, Number):
            return self.value(node.body if condition else node.orelse)
        return choose(condition, self.value(node.body), self.value(node.orelse))

    def _call(self, node: ast.Call) -> Any:
        return self.invoke(self.value(node.func), *map(self.value, node.args))


class Span:
    """What `range` and `enumerate` give."""

    def __init__(self, start: Any, stop: Any, item: Callable[[Any], Any]) -> None:
        self.parts = start, stop, item
