"""Parses a target, such as `agent.py:graph` or `app:build("acme")`, without importing it.

The expression after the colon may have names, dots, and calls with literal arguments. It is parsed, never
evaluated.
"""

import ast
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from statereel.base.user_code import expression_tree, module_tree
from statereel.demos import DEMO_NAMES
from statereel.errors import Refused, unknown
from statereel.model.records import Target
from statereel.project.langgraph_json import Project

_FORMS = 'Write a name or a call with literal arguments, as in graph, build("acme") or Agent().create_graph.'
_QUOTING = "Text needs quotes, and in a shell so does the whole target: 'app.py:build(\"acme\")'."
_UNREADABLE = (SyntaxError, ValueError, TypeError, RecursionError, MemoryError)


@dataclass
class TargetCall:
    """The arguments of a call that is written in a target."""

    args: list[Any] = field(default_factory=list)
    kwargs: dict[str, Any] = field(default_factory=dict)


TargetPart = str | TargetCall
"""An attribute to look up, or a call of what came before."""


def parse_expression(text: str) -> list[TargetPart]:
    """`Agent("a").build` gives `["Agent", Call(["a"]), "build"]`."""
    try:
        node = expression_tree(text.strip())
        parts: list[TargetPart] = []
        while isinstance(node, ast.Attribute | ast.Call):
            if isinstance(node, ast.Attribute):
                parts.insert(0, node.attr)
                node = node.value
            else:
                parts.insert(0, _call(node, text))
                node = node.func
    except _UNREADABLE:
        raise Refused(f"Cannot read {text} as a graph's name. {_FORMS} {_QUOTING}") from None
    if not isinstance(node, ast.Name):
        raise Refused(f"Cannot read {text} as a graph's name. {_FORMS}")
    return [node.id, *parts]


def _call(node: ast.Call, text: str) -> TargetCall:
    call = TargetCall([_literal(argument, text) for argument in node.args])
    for keyword in node.keywords:
        if keyword.arg is None:
            raise Refused(f"{text} unpacks its arguments. Write each one out, as in name=value.")
        if keyword.arg in call.kwargs:
            raise Refused(f"{text} gives {keyword.arg} twice. Give it once.")
        call.kwargs[keyword.arg] = _literal(keyword.value, text)
    return call


def _literal(node: ast.expr, text: str) -> Any:
    try:
        return ast.literal_eval(node)
    except _UNREADABLE:
        raise Refused(
            f"In {text}, {ast.unparse(node)} is not a literal: text, a number, True, False, None, or a list or dict "
            f"of those. {_QUOTING} To pass an object, make the call in a function of your own, and name that."
        ) from None


_MODULE = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")
_FILE = re.compile(r"(.*?\.(?:py|json))(?::(.+))?", re.IGNORECASE | re.DOTALL)
_CALL = re.compile(r"[\w.]+\s*\(.*\)[\w.]*", re.DOTALL)


def demo_target(name: str) -> Target:
    return Target(name, f"statereel.demos.{name.replace('-', '_')}", "graph")


def split_spec(spec: str) -> tuple[str, str | None, bool]:
    """Splits a target into its location, the text after the colon, and whether the location is a file."""
    location, _, attribute = spec.partition(":")
    # A module's attribute or argument may look like a file, and a file's path may hold a colon, as a drive's does.
    is_drive = len(location) == 1 and "(" not in attribute
    is_expression = _MODULE.fullmatch(attribute) or _CALL.fullmatch(attribute)
    is_module = _MODULE.fullmatch(location) and not _FILE.fullmatch(location) and is_expression and not is_drive
    if not is_module and (match := _FILE.fullmatch(spec)):
        return match[1], match[2], True
    return location, attribute or None, False


def parse_target(text: str) -> Target:
    """Turns what the user typed into a Target. Raises `Refused` if it is no demo, file or module name."""
    if text in DEMO_NAMES:
        return demo_target(text)
    location, attribute, is_file = split_spec(text)
    is_module = not is_file and _MODULE.fullmatch(location) and (attribute or "." in location)
    if attribute and (is_module or (is_file and not is_project(location))):
        parse_expression(attribute)  # refuses before anything is imported
    if is_file:
        path = Path(location).expanduser().resolve()
        if not path.is_file():
            raise Refused(f"There is no file {location} in {Path.cwd()}. Check the path.")
        name = attribute if attribute and is_project(str(path)) else text
        return Target(name, str(path), attribute, str(Path.cwd()))
    if is_module:
        return Target(text, location, attribute, str(Path.cwd()))
    refusal = unknown("demo", text, DEMO_NAMES)
    raise Refused(f"{refusal} For your own graph, write file.py:name, package.module:name or langgraph.json.")


def parse_check(text: str) -> Target:
    """Turns `file.py:function` into a Target. Raises `Refused` if it names no function."""
    location, name, _ = split_spec(text)
    if not (name or "").isidentifier() or is_project(location):
        raise Refused(f"A test is named as file.py:function, such as checks.py:is_polite, and not as {text}.")
    return parse_target(text)


def is_project(location: str) -> bool:
    """Whether a target's location is a langgraph.json."""
    return location.lower().endswith(".json")


def project_targets(target: Target) -> list[Target]:
    """Returns a target for every graph in a langgraph.json, or only for the graph that the target names."""
    names = list(Project.read(Path(target.location)).graphs)
    if target.attribute and target.attribute not in names:
        raise unknown(f"graph in {Path(target.location).name} named", target.attribute, names)
    return [replace(target, name=name, attribute=name) for name in names if target.attribute in (None, name)]


def project_graph(project: Project, name: str) -> tuple[str, str | None]:
    """Returns the file or module of one of a project's graphs, and the text after its colon."""
    location, expression, is_file = split_spec(project.graphs[name])
    if is_file:
        location = str((project.folder / location.replace("\\", "/")).resolve())
    return location, expression


def demo_source(name: str) -> str:
    return (Path(__file__).parents[1] / "demos" / f"{name.replace('-', '_')}.py").read_text(encoding="utf-8")


def demo_lesson(name: str) -> str:
    """Returns the docstring of the demo's file, which says what the demo teaches."""
    return " ".join((ast.get_docstring(module_tree(demo_source(name))) or "").split())
