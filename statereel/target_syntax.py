"""What follows a target's colon: names, dots, and calls with literal arguments. It is parsed, never evaluated."""

import ast
from dataclasses import dataclass, field
from typing import Any

from statereel.errors import Refused
from statereel.parsing import expression_tree

_FORMS = 'Write a name or a call with literal arguments, as in graph, build("acme") or Agent().create_graph.'
_QUOTING = "Text needs quotes, and in a shell so does the whole target: 'app.py:build(\"acme\")'."
_UNREADABLE = (SyntaxError, ValueError, TypeError, RecursionError, MemoryError)


@dataclass
class Call:
    args: list[Any] = field(default_factory=list)
    kwargs: dict[str, Any] = field(default_factory=dict)


Part = str | Call
"""An attribute to look up, or a call of what came before."""


def parse_expression(text: str) -> list[Part]:
    """`Agent("a").build` gives `["Agent", Call(["a"]), "build"]`."""
    try:
        node = expression_tree(text.strip())
        parts: list[Part] = []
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


def _call(node: ast.Call, text: str) -> Call:
    call = Call([_literal(argument, text) for argument in node.args])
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
