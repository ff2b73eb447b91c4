"""Reads a script and infers its form: one written for us, or one that merely has a function called `step`."""

import ast
import io
import re
import tokenize
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from .._errors import InputError
from .._parsing import MAX_DEPTH, parse_python

Form = Literal["step", "async step", "run", "script", "module", "command", "test", "suite", "notebook"]
"""How a workload is started. The first four are forms of a script."""
_Function = ast.FunctionDef | ast.AsyncFunctionDef


# A loop over `step` that is this long is the script's work, and no warm-up.
_MAIN_LOOP_ITERATIONS = 10_000


def read_script(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the script {path}: {error.strerror}. Check its path.") from error


def parse(source: bytes) -> ast.Module | None:
    """Parse a script, or return None if this Python cannot."""
    try:
        return parse_python(source)
    except (SyntaxError, ValueError, RecursionError):
        return None  # it may be valid for the Python that will run it


def decode_source(source: bytes) -> str:
    """Decode Python source by its encoding declaration (PEP 263)."""
    try:
        return source.decode(tokenize.detect_encoding(io.BytesIO(source).readline)[0], errors="replace")
    except (SyntaxError, LookupError):
        return source.decode("utf-8-sig", errors="replace")


def form_of(source: bytes, module: ast.Module | None) -> Form:
    """Infer a script's form. `module` is None if the source has syntax that this Python cannot parse."""
    if module is None:
        if re.search(rb"^def step\(\s*\)", source, re.MULTILINE):
            return "step"
        return "run" if re.search(rb"^(async )?def run\(\s*tick\b", source, re.MULTILINE) else "script"
    functions = {node.name: node for node in module.body if isinstance(node, _Function)}
    guarded = [statement for node in module.body if _is_main_guard(node) for statement in ast.iter_child_nodes(node)]
    set_up: list[ast.AST] = [node for node in module.body if not _is_main_guard(node)]
    if any(map(_is_main_loop, _reachable_nodes(set_up, functions))):
        return "script"
    step, run = functions.get("step"), functions.get("run")
    if run and [argument.arg for argument in run.args.args[:1]] == ["tick"]:
        _refuse_unused_generator(run, module)
        return "run"
    if step and not step.args.args:
        _refuse_unused_generator(step, module)
    if not step or _is_generator(step):
        return "script"
    if len(step.args.posonlyargs + step.args.args) > len(step.args.defaults):  # it needs arguments
        return "script"
    # What only the main block sets up would be missing if we called `step` ourselves.
    missing = _globals_set(guarded, functions) - _globals_set(set_up, functions)
    in_step = list(_reachable_nodes(step.body, functions))
    parameters = {node.arg for node in ast.walk(module) if isinstance(node, ast.arg)}
    local_names = parameters | (_names(in_step, ast.Store) - _declared_global(in_step))
    if missing & (_names(in_step, ast.Load) - local_names):
        return "script"
    return "async step" if isinstance(step, ast.AsyncFunctionDef) else "step"


def _refuse_unused_generator(function: _Function, module: ast.Module) -> None:
    if _is_generator(function) and function.name not in _names(ast.walk(module), ast.Load):
        raise InputError(
            f"`{function.name}` is a generator (it has `yield`), so calling it runs none of its work. Give it another "
            "name, make one of it at module level, and write `def step():` to advance that with next()."
        )


def does_work(module: ast.Module | None) -> bool:
    """Whether running the module does more than define things."""
    return module is None or any(
        isinstance(node, ast.Call | ast.For | ast.While) for node in _executed_nodes(module.body)
    )


def collects_in_a_loop(module: ast.Module | None) -> bool:
    """Whether the script seems to add to a container in a loop."""
    nodes = list(ast.walk(module)) if module else []
    if not (loops := [node for node in nodes if isinstance(node, ast.For | ast.While)]):
        return False
    # A function may be called from a loop, and add to a global.
    functions = [node for node in nodes if isinstance(node, _Function)]
    return any(_adds_to_container(node) for block in (*loops, *functions) for node in ast.walk(block))


def _adds_to_container(node: ast.AST) -> bool:
    if isinstance(node, ast.Subscript):
        return isinstance(node.ctx, ast.Store) and not isinstance(node.slice, ast.Constant | ast.Slice | ast.Tuple)
    return isinstance(node, ast.Attribute) and node.attr in ("append", "appendleft", "extend", "add", "setdefault")


def has_main_block(module: ast.Module | None) -> bool:
    return module is not None and any(map(_is_main_guard, module.body))


def _short_source(node: ast.expr) -> str:
    """Unparse a short expression, else return "". Python compiles a sum of 500 terms, but `unparse` fails on it."""
    return ast.unparse(node) if sum(1 for _ in ast.walk(node)) <= MAX_DEPTH else ""


def _is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and _short_source(node.test) in ("__name__ == '__main__'", "'__main__' == __name__")


def _executed_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walk the nodes, without entering the functions and classes that they define."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, _Function | ast.Lambda | ast.ClassDef):
            pending += ast.iter_child_nodes(node)


def _is_generator(function: _Function) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in _executed_nodes(function.body))


def _called_names(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.func.id for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)}


def _reachable_nodes(nodes: Iterable[ast.AST], functions: dict[str, _Function]) -> Iterator[ast.AST]:
    """Walk the nodes and the functions that they call, except coroutines and generators, which may run later."""
    waiting = {
        name: function
        for name, function in functions.items()
        if isinstance(function, ast.FunctionDef) and not _is_generator(function)
    }
    while found := list(_executed_nodes(nodes)):
        yield from found
        nodes = [node for name in _called_names(found) & waiting.keys() for node in waiting.pop(name).body]


def _is_main_loop(node: ast.AST) -> bool:
    if not isinstance(node, ast.While | ast.For):
        return False
    body = list(_executed_nodes(node.body))
    if isinstance(node, ast.While):
        is_endless = isinstance(node.test, ast.Constant) and bool(node.test.value)
    else:
        source = _short_source(node.iter)
        is_endless = bool(re.match(r"(itertools\.)?(count|cycle)\(", source))
        if (rounds := re.fullmatch(r"range\((\d+)(?: \*\* (\d{1,2}))?\)", source)) and "step" in _called_names(body):
            return bool(int(rounds[1]) ** int(rounds[2] or 1) >= _MAIN_LOOP_ITERATIONS)
    return is_endless and not any(isinstance(inner, ast.Break | ast.Return) for inner in body)


def _names(nodes: Iterable[ast.AST], use: type[ast.expr_context]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, use)}


def _declared_global(nodes: Iterable[ast.AST]) -> set[str]:
    return {name for node in nodes if isinstance(node, ast.Global) for name in node.names}


def _globals_set(statements: list[ast.AST], functions: dict[str, _Function]) -> set[str]:
    own = list(_executed_nodes(statements))
    imported = {(node.asname or node.name).partition(".")[0] for node in own if isinstance(node, ast.alias)}
    others = {name: function for name, function in functions.items() if name != "step"}
    return _names(own, ast.Store) | imported | _declared_global(_reachable_nodes(statements, others))
