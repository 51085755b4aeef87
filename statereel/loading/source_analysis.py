"""Reads the source of nodes, routers and tools to learn which state fields they read and write.

Nothing is run. A `Reads` or `Writes` is marked complete only if the source leaves no doubt.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache, partial
from typing import Any

from langchain_core.runnables import RunnableWithFallbacks

from statereel.base.user_code import is_users_file, module_tree, source_of
from statereel.compat.nodes import ToolNode, injected_state
from statereel.loading.schemas import hints_of
from statereel.model.graph import Reads, Returned, ValueOrigin, Writes

# Syntax trees

FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def function_of(runnable: Any) -> Any:
    """Returns the Python function inside a node, a router or a tool, if it has one."""
    if isinstance(runnable, RunnableWithFallbacks):  # its __getattr__ evaluates type hints, and may raise
        return None
    function = (
        getattr(runnable, "func", None) or getattr(runnable, "afunc", None) or getattr(runnable, "coroutine", None)
    )
    return None if isinstance(function, partial) else function


@lru_cache(maxsize=8)
def _lambdas(source: str) -> list[Any]:
    return [node for node in ast.walk(module_tree(source)) if isinstance(node, ast.Lambda)]


def syntax_tree_of(function: Callable[..., Any]) -> ast.AST | None:
    """Returns the syntax tree of a function or a lambda, or None if its source is not available."""
    try:
        function = inspect.unwrap(function)
        if function.__name__ != "<lambda>":
            return module_tree(textwrap.dedent(source_of(function))).body[0]
        # Several lambdas may share a line: ours is the innermost one around all of its instructions.
        spots: list[Any] = [(line, column) for line, _, column, end in function.__code__.co_positions() if end]
        around = [
            node
            for node in _lambdas("".join(inspect.findsource(function)[0]))
            if all(
                (node.body.lineno, node.body.col_offset) <= spot < (node.end_lineno, node.end_col_offset)
                for spot in spots
            )
        ]
        return around[-1] if around and spots else None
    except (OSError, TypeError, SyntaxError, AttributeError):
        return None


def constant_text(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def own_nodes(tree: ast.AST) -> Iterator[ast.AST]:
    """Yields the syntax nodes of a function, leaving out those of the functions defined inside it."""
    for child in ast.iter_child_nodes(tree):
        if not isinstance(child, FUNCTIONS):
            yield child
            yield from own_nodes(child)


def swallows_interrupt(runnable: Any) -> bool:
    """Whether the function calls `interrupt()` inside a `try` that catches every exception and re-raises none."""
    tree = syntax_tree_of(function_of(runnable))
    for block in own_nodes(tree) if tree else ():
        if isinstance(block, ast.Try) and _catches_all(block):
            calls = [node for statement in block.body for node in ast.walk(statement) if isinstance(node, ast.Call)]
            if any(ast.unparse(call.func).rpartition(".")[2] == "interrupt" for call in calls):
                return True
    return False


_DOES_SOMETHING = re.compile(
    r"_*(append|add|extend|insert|write|save|store|create|update|delete|remove|put|post|send|publish|notify|execute"
    r"|commit|charge|pay|book|reserve|submit|record|upload)(_|$)"
)


def effect_before_interrupt(runnable: Any) -> tuple[str, int] | None:
    """Returns the source and line of a call that always comes before `interrupt()`, and is made for its effect."""
    function = function_of(runnable)
    code = getattr(inspect.unwrap(function), "__code__", None) if function else None
    tree = syntax_tree_of(function) if code and "interrupt" in code.co_names else None
    found = None
    for statement in tree.body if code and isinstance(tree, ast.FunctionDef | ast.AsyncFunctionDef) else ():
        calls = [node for node in ast.walk(statement) if isinstance(node, ast.Call)]
        if any(ast.unparse(call.func).rpartition(".")[2] == "interrupt" for call in calls):
            return found
        if code and not found and isinstance(statement, ast.Expr) and calls:
            names = re.split(r"[.\[(]", ast.unparse(calls[0].func))
            if _DOES_SOMETHING.match(names[-1]) and names[0] not in (*code.co_varnames, *code.co_cellvars):
                found = f"{ast.unparse(calls[0].func)}()", code.co_firstlineno + statement.lineno - 1
    return None


def _catches_all(block: ast.Try) -> bool:
    if any(isinstance(node, ast.Raise) for handler in block.handlers for node in ast.walk(handler)):
        return False
    return any(not item.type or ast.unparse(item.type) in ("Exception", "BaseException") for item in block.handlers)


# What a function reads

_CHANGING = ("append", "extend", "insert", "pop", "remove", "clear", "update", "add", "sort", "reverse", "popitem")


def merge_reads(parts: list[Reads]) -> Reads:
    """Combines several `Reads` into one."""
    return Reads(
        fields=sorted({name for part in parts for name in part.fields}),
        complete=all(part.complete for part in parts),
        changes=sorted({name for part in parts for name in part.changes}),
    )


def state_reads(runnable: Any, schema: Any) -> Reads:
    """Returns what a node or a router reads from its first parameter, which is a state of class `schema`."""
    return _first_parameter_reads(function_of(runnable), schema, ())


def _first_parameter_reads(function: Any, schema: Any, within: tuple[str, ...]) -> Reads:
    try:
        first = next(iter(inspect.signature(function).parameters))
    except (TypeError, ValueError, StopIteration):
        return Reads()
    return _reads(function, [first], None, schema, within)


def returns_state(runnable: Any) -> bool:
    """Whether a node may return its input whole: `return state`, or `{**state, ...}`."""
    tree = syntax_tree_of(function_of(runnable))
    parameters = getattr(getattr(tree, "args", None), "args", [])
    if tree is None or not parameters:
        return False
    results = (
        [tree.body] if isinstance(tree, ast.Lambda) else [n.value for n in ast.walk(tree) if isinstance(n, ast.Return)]
    )
    spread = [
        value
        for node in results
        if isinstance(node, ast.Dict)
        for key, value in zip(node.keys, node.values, strict=True)
        if key is None
    ]
    return any(isinstance(node, ast.Name) and node.id == parameters[0].arg for node in (*results, *spread))


def tool_reads(node: ToolNode, schema: Any) -> dict[str, Reads]:
    """Returns, for each tool, what it reads through `InjectedState` or `ToolRuntime`."""
    found = {}
    for name, tool in node.tools_by_name.items():
        state, runtime, _ = injected_state(node, name)
        whole = [parameter for parameter, field in state.items() if field is None]
        named = Reads([field for field in state.values() if field], True)
        found[name] = (
            merge_reads([named, _reads(function_of(tool), whole, runtime, schema, ())]) if whole or runtime else named
        )
    return found


def parameter_reads(function: Any, parameter: str, is_runtime: bool, schema: Any) -> Reads:
    """Returns what a tool reads through one parameter, which holds a state of class `schema` or a ToolRuntime."""
    return _reads(function, [] if is_runtime else [parameter], parameter if is_runtime else None, schema, ())


def _reads(function: Any, states: list[str], runtime: str | None, schema: Any, within: tuple[str, ...]) -> Reads:
    """Returns what a function reads through the variables named in `states`, and through `runtime.state`.

    `within` names the state's properties and methods that are already being followed, to stop recursion.
    """
    tree = syntax_tree_of(function)
    if tree is None:
        return Reads()
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    found: list[Reads] = []
    wholes = {*states, f"{runtime}.state"}
    aliases = {
        node: node.targets[0].id
        for node in parents
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name) and ast.unparse(node.value) in wholes
    }
    states, naming = [*states, *aliases.values()], {part for node in aliases for part in ast.walk(node)}
    for node in parents:
        if not isinstance(node, ast.Name) or node in naming:
            continue
        parent = parents[node]
        if node.id in states:
            found.append(_use(node, parents, schema, within))
        elif node.id == runtime and not isinstance(parent, ast.Attribute):
            found.append(Reads())
        elif node.id == runtime and isinstance(parent, ast.Attribute) and parent.attr == "state":
            found.append(_use(parent, parents, schema, within))
    return merge_reads(found)


def _use(state: ast.AST, parents: dict[ast.AST, ast.AST], schema: Any, within: tuple[str, ...]) -> Reads:
    """Returns what one mention of the state variable reads and changes in place."""
    parent, reads = parents[state], _read_by(state, parents, schema, within)
    if not isinstance(parent, ast.Subscript | ast.Attribute) or not _is_changed(parent, parents):
        return reads
    name = parent.attr if isinstance(parent, ast.Attribute) else constant_text(parent.slice)
    changes = [name] if name else []
    if isinstance(parent.ctx, ast.Store) and not isinstance(parents[parent], ast.AugAssign):
        return Reads([], True, changes)
    return Reads(reads.fields, reads.complete, changes)


def _is_changed(part: ast.Subscript | ast.Attribute, parents: dict[ast.AST, ast.AST]) -> bool:
    """Whether this value, or one inside it, is assigned to or has a changing method called."""
    if not isinstance(part.ctx, ast.Load):
        return True
    outer = parents[part]
    if not isinstance(outer, ast.Subscript | ast.Attribute) or outer.value is not part:
        return False
    is_called = isinstance(call := parents[outer], ast.Call) and call.func is outer
    return (is_called and isinstance(outer, ast.Attribute) and outer.attr in _CHANGING) or _is_changed(outer, parents)


def _read_by(state: ast.AST, parents: dict[ast.AST, ast.AST], schema: Any, within: tuple[str, ...]) -> Reads:
    parent = parents[state]
    if isinstance(parent, ast.Subscript) and parent.value is state:
        return _key_read(parent.slice)
    if isinstance(parent, ast.Compare) and isinstance(parent.ops[0], ast.In | ast.NotIn) and parent.left is not state:
        return _key_read(parent.left)
    if isinstance(parent, ast.Attribute):
        call = parents[parent]
        if parent.attr == "get" and isinstance(call, ast.Call) and call.func is parent and call.args:
            return _key_read(call.args[0])
        return _attribute(parent.attr, schema, within)
    return Reads()


def _key_read(node: ast.AST) -> Reads:
    name = constant_text(node)
    return Reads([name], True) if name else Reads()


def _attribute(name: str, schema: Any, within: tuple[str, ...]) -> Reads:
    """Returns what `state.name` reads: that field, or whatever the property or method of that name reads."""
    if name in hints_of(schema):
        return Reads([name], True)
    if name in within:
        return Reads([], True)
    member = inspect.getattr_static(schema, name, None)
    if isinstance(member, property):
        member = member.fget
    elif isinstance(member, cached_property):
        member = member.func
    # Pydantic's own methods, such as model_dump, reach every field without naming one.
    if not inspect.isfunction(member) or member.__module__.partition(".")[0] == "pydantic":
        return Reads()
    return _first_parameter_reads(member, schema, (*within, name))


# Whether a returned value keeps the old one


def returned_by(
    function: Any, tree: ast.AST, parameters: list[str], values: list[tuple[str, ast.expr]]
) -> dict[str, Returned]:
    """Decides, for each field that a node returns, whether the new value is built from the field's old value.

    `values` has each returned field with the expression that makes it.
    """
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or not parameters or not is_users_file(code.co_filename):
        return {}
    # A lambda's tree is part of its whole file's, while a function was parsed alone.
    offset = 0 if isinstance(tree, ast.Lambda) else code.co_firstlineno - 1
    found: dict[str, Returned] = {}
    for name, value in values:
        returned = found.setdefault(name, Returned(value.lineno + offset))
        origin = _Tracer(tree, parameters, name).origin(value)
        if origin not in returned.origins:
            returned.origins.append(origin)
    return found


class _Tracer:
    """Follows an expression back through a function's variables, to see whether it contains one field's old value."""

    def __init__(self, tree: ast.AST, parameters: list[str], name: str) -> None:
        self._tree, self._parameters, self._name = tree, parameters, name
        self._followed: set[str] = set()

    def origin(self, value: ast.expr) -> ValueOrigin:
        if self._is_the_field(value):
            return "kept"
        match value:
            case ast.List([]) | ast.Dict([], []) | ast.Constant(None | ""):
                return "empty"
            case ast.Call(ast.Name("list" | "dict" | "set"), [], []):
                return "empty"
            case ast.Constant():
                return "new"
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return self._made_of(item.value for item in items if isinstance(item, ast.Starred))
            case ast.Dict(keys, values):
                return self._made_of(part for key, part in zip(keys, values, strict=True) if key is None)
            case ast.JoinedStr(parts):
                return self._made_of(part.value for part in parts if isinstance(part, ast.FormattedValue))
            case ast.BinOp(left, ast.Add() | ast.BitOr(), right) | ast.IfExp(_, left, right):
                return self._made_of([left, right])
            case ast.BoolOp(_, parts):
                return self._made_of(parts)
            case ast.BinOp(part, ast.Sub()) | ast.Call(ast.Name("list" | "dict"), [part]):
                return self._made_of([part])
            case ast.Call(ast.Attribute(part, "copy")):
                return self._made_of([part])
            case ast.Name(variable):
                return self._variable(variable)
        return "unknown"

    def _is_the_field(self, value: ast.expr) -> bool:
        match value:
            case ast.Subscript(ast.Name(state), ast.Constant(key)) | ast.Call(
                ast.Attribute(ast.Name(state), "get"), [ast.Constant(key), *_]
            ):
                return state == self._parameters[0] and key == self._name
            case ast.Attribute(ast.Name(state), attribute):
                return state == self._parameters[0] and attribute == self._name
        return False

    def _made_of(self, parts: Iterable[ast.expr]) -> ValueOrigin:
        origins = set(map(self.origin, parts))
        return "kept" if "kept" in origins else "unknown" if "unknown" in origins else "new"

    def _variable(self, name: str) -> ValueOrigin:
        if name in self._followed:
            return "new"
        self._followed.add(name)
        nodes = list(own_nodes(self._tree))
        values = [value for node in nodes if (value := _assigned(node, name))]
        bindings = sum(isinstance(n, ast.Name) and n.id == name and isinstance(n.ctx, ast.Store) for n in nodes)
        if name in self._parameters or bindings > len(values):  # a loop's variable, say
            return "unknown"
        origin = self._made_of(values)
        is_filled_later = any(
            isinstance(node, ast.Attribute | ast.Subscript) and ast.unparse(node.value) == name for node in nodes
        )
        return "unknown" if is_filled_later and origin == "new" else origin


def _assigned(node: ast.AST, name: str) -> ast.expr | None:
    match node:
        case (
            ast.Assign([ast.Name(target)], value)
            | ast.AnnAssign(ast.Name(target), _, value)
            | ast.AugAssign(ast.Name(target), _, value)
        ) if target == name:
            return value
    return None


# What a function writes


def merge_writes(parts: list[Writes]) -> Writes:
    """Combines several `Writes` into one."""
    return Writes(
        fields=sorted({name for part in parts for name in part.fields}),
        complete=all(part.complete for part in parts),
        to_parent=sorted({name for part in parts for name in part.to_parent}),
    )


def state_writes(runnable: Any, schema: Any, receives: list[str]) -> tuple[Writes, dict[str, Returned]]:
    """Returns the fields that a node may write, and how it makes each value. The node is given the fields in
    `receives`.
    """
    function = function_of(runnable)
    tree = syntax_tree_of(function)
    if not isinstance(tree, FUNCTIONS):
        return Writes(), {}
    if isinstance(tree, ast.Lambda):
        results: list[ast.expr | None] = [tree.body]
    else:
        results = [node.value for node in own_nodes(tree) if isinstance(node, ast.Return | ast.Yield)]
    parameters = [item.arg for item in tree.args.args if item.arg not in ("self", "cls")]
    reader = _Reader(tree, getattr(schema, "__name__", ""), dict.fromkeys(parameters[:1], receives))
    writes = merge_writes([reader.update(result) for result in results])
    return writes, returned_by(function, tree, parameters, reader.values)


def tool_writes(node: ToolNode) -> Writes:
    """Returns the fields that a ToolNode's tools may write besides their results, which takes a returned Command."""
    found = []
    for tool in node.tools_by_name.values():
        tree = syntax_tree_of(function_of(tool))
        if not isinstance(tree, FUNCTIONS):
            found.append(Writes())
            continue
        commands = [call for call in own_nodes(tree) if isinstance(call, ast.Call) and _called(call) == "Command"]
        found += map(_Reader(tree, "", {}).update, commands)
        returns = getattr(tree, "returns", None)
        if not commands and returns and "Command" in ast.unparse(returns):
            found.append(Writes())
    return merge_writes(found)


def _called(call: ast.Call) -> str:
    function = call.func.value if isinstance(call.func, ast.Subscript) else call.func
    return ast.unparse(function).rpartition(".")[2]


def _key_written(node: ast.AST) -> Writes:
    name = constant_text(node)
    return Writes([name], True) if name else Writes()


class _Reader:
    """Works out which fields an expression writes when a function returns it."""

    def __init__(self, tree: ast.AST, schema: str, given: dict[str, list[str]]) -> None:
        """`given` maps a parameter to the fields that it holds."""
        self._tree, self._schema, self._given = tree, schema, given
        self._followed: set[str] = set()
        self.values: list[tuple[str, ast.expr]] = []
        """Each field that was found, with the expression that makes its value."""

    def _entry(self, key: ast.AST, value: ast.expr) -> Writes:
        writes = _key_written(key)
        self.values += [(name, value) for name in writes.fields]
        return writes

    def update(self, node: ast.expr | None) -> Writes:
        """What returning this expression writes."""
        match node:
            case None | ast.Constant(value=None):
                return Writes([], True)
            case ast.Dict(keys, values):
                return merge_writes(
                    [self._entry(k, v) if k else self.update(v) for k, v in zip(keys, values, strict=True)]
                )
            case ast.IfExp(_, one, other) | ast.BinOp(one, ast.BitOr(), other):
                return merge_writes([self.update(one), self.update(other)])
            case ast.List(items) | ast.BoolOp(_, items):
                return merge_writes([self.update(item) for item in items])
            case ast.Name(name):
                return self._variable(name)
            case ast.Call() if _called(node) == "Command":
                return self._command(node)
            case ast.Call() if _called(node) in ("dict", self._schema):
                return self._arguments(node)
        return Writes()

    def _arguments(self, call: ast.Call) -> Writes:
        named = [
            self._entry(ast.Constant(item.arg), item.value) if item.arg else self.update(item.value)
            for item in call.keywords
        ]
        return merge_writes([*named, *map(self.update, call.args)])

    def _command(self, call: ast.Call) -> Writes:
        keywords = {item.arg: item.value for item in call.keywords}
        if None in keywords:
            return Writes()
        writes = self.update(keywords.get("update"))
        if "graph" in keywords and ast.unparse(keywords["graph"]) != "None":
            return Writes(complete=True, to_parent=writes.fields)
        return writes

    def _variable(self, name: str) -> Writes:
        """Returns every field that the function ever puts into this variable."""
        if name in self._followed:
            return Writes([], True)
        self._followed.add(name)
        found = [Writes(self._given[name], True)] if name in self._given else []
        is_made_here = bool(found)
        for node in own_nodes(self._tree):
            match node:
                case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(ast.Name(target), _, value) if (
                    target == name
                ):
                    is_made_here = True
                    found.append(self.update(value))
                case ast.AugAssign(ast.Name(target), _, value) if target == name:
                    found.append(self.update(value))
                case ast.Assign([ast.Subscript(ast.Name(target), key)], value) if target == name:
                    found.append(self._entry(key, value))
                case ast.AugAssign(ast.Subscript(ast.Name(target), key) as old) if target == name:
                    found.append(self._entry(key, old))
                case ast.Subscript(ast.Name(target), key, ast.Store()) if target == name:
                    found.append(_key_written(key))
                case ast.Call(ast.Attribute(ast.Name(target), "update" | "append" | "extend")) if target == name:
                    found.append(self._arguments(node))
                case ast.Call(ast.Attribute(ast.Name(target), "setdefault"), [key, *_]) if target == name:
                    found.append(_key_written(key))
                case ast.Call(_, arguments) if any(isinstance(a, ast.Name) and a.id == name for a in arguments):
                    found.append(Writes())  # whatever it is handed to may add to it
        self._followed.remove(name)
        return merge_writes(found if is_made_here else [*found, Writes()])
