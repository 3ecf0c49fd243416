"""C functions as they are being written, and what they add up to."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from math import prod

from evolve.export.c.values import Buffer, Kind

TYPES = {"bool": "int", "int": "int", "real": "real"}
RESERVED = {"real", "int", "double", "float", "long", "short", "signed", "unit"}
INDENT = "    "


def words(text: str) -> set[str]:
    return set(re.findall(r"[A-Za-z_]\w*", text))


def unique(name: str, taken: set[str]) -> str:
    names = (f"{name}{number if number > 1 else ''}" for number in count(1))
    return next(each for each in names if each not in taken and each not in RESERVED)


@dataclass
class Function:
    name: str
    summary: str
    returns: Kind | None
    taken: set[str]  # the names that its own must not hide
    parameters: dict[str, str] = field(default_factory=dict)  # declarations, by name
    variables: dict[str, str] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    numbers: int = 0  # in its arrays
    depth: int = 1
    has_effects: bool = False

    def declare(self, table: dict[str, str], name: str, form: str) -> str:
        """`form` has {} in the place of the name."""
        name = unique(name.strip("_") or "index", self.taken)
        self.taken.add(name)
        table[name] = form.format(name)
        return name

    def variable(self, name: str, kind: Kind) -> str:
        return self.declare(self.variables, name, f"{TYPES[kind]} {{}}")

    def array(self, name: str, shape: tuple[int, ...], zeroed: bool) -> Buffer:
        self.numbers += prod(shape)
        form = f"real {{}}[{prod(shape)}]" + " = {{0}}" * zeroed
        return Buffer.of(self.declare(self.variables, name, form), shape)

    def emit(self, line: str) -> None:
        self.lines.append(INDENT * self.depth + line)

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.emit(f"{opening} {{")
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1
        self.emit("}")

    def prune(self, has_effects: set[str]) -> None:
        """Drop the variables and parameters that nothing reads."""
        while True:
            parts = [re.match(r"\s*(?:(\w+) [-+*]?= )?(.*)", line) for line in self.lines]
            pairs = [(part[1], part[2]) for part in parts if part]
            read = set[str]().union(*(words(rest) - {target} for target, rest in pairs))
            lines = [
                line
                if target in (None, *read)
                else f"{line[: line.index(target)]}(void)({rest[:-1]});"
                for line, (target, rest) in zip(self.lines, pairs, strict=True)
                if target is None or target in read or words(rest) & has_effects
            ]
            if lines == self.lines:
                break
            self.lines = lines
        for table in (self.variables, self.parameters):
            for name in table.keys() - read:
                del table[name]

    @property
    def body(self) -> str:
        declarations = []
        for kind in ("int", "real"):
            forms = (form.partition(" ") for form in self.variables.values())
            if names := [rest for first, _, rest in forms if first == kind]:
                declarations.append(f"{INDENT}{kind} {', '.join(names)};")
        return re.sub(r"}\n\s*else", "} else", "\n".join(declarations + self.lines))

    @property
    def text(self) -> str:
        result = TYPES[self.returns] if self.returns else "void"
        comment = f"/* {self.summary} */\n" if self.summary else ""
        parameters = ", ".join(self.parameters.values()) or "void"
        return f"{comment}static {result} {self.name}({parameters})\n{{\n{self.body}\n}}\n"


def used_by(code: str, functions: list[Function]) -> list[Function]:
    """Those that `code` calls, directly or not. `functions` has callees before their callers."""
    names, used = words(code), list[Function]()
    for function in reversed(functions):
        if function.name in names:
            names |= words(function.body)
            used.insert(0, function)
    return used
