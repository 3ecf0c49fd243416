"""What a function's syntax tree tells of its variables."""

import ast
from collections.abc import Iterator, Sequence


def uses(node: ast.AST) -> Iterator[tuple[ast.Name, bool]]:
    """The names in the order of their evaluation, and whether each is read."""
    if isinstance(node, ast.Name):
        yield node, isinstance(node.ctx, ast.Load)
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield node.target, True
    children = list(ast.iter_child_nodes(node))
    for child in children[::-1] if isinstance(node, ast.Assign) else children:
        yield from uses(child)


def assigned(node: ast.AST) -> set[str]:
    """By assignments; a loop's own variables do not count."""
    statements = (s for s in ast.walk(node) if isinstance(s, ast.Assign | ast.AugAssign))
    return {name.id for statement in statements for name, read in uses(statement) if not read}


def is_live(name: str, node: ast.stmt, function: ast.FunctionDef) -> bool:
    """Whether its next use is a read, from the start of `node` or from its end."""
    found = [(use.lineno, read) for use, read in uses(function) if use.id == name]
    inside = [read for line, read in found if line >= node.lineno]
    after = [read for line, read in found if line > (node.end_lineno or 0)]
    return any(inside[:1] + after[:1])


def is_straight(function: ast.FunctionDef) -> bool:
    return not any(isinstance(node, ast.If | ast.For) for node in ast.walk(function))


def is_sequential(targets: Sequence[ast.expr], values: Sequence[ast.expr]) -> bool:
    """Whether `a, b = x, y` is the same as `a = x` and then `b = y`."""
    return not any(
        ast.unparse(target) == ast.unparse(part)
        for index, target in enumerate(targets)
        for value in values[index + 1 :]
        for part in ast.walk(value)
        if isinstance(part, ast.expr)
    )
