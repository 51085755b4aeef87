"""Reads the values and messages that a user types, as Python literals or JSON. None of the typed code is run.

A fixed list of constructors is allowed too, such as `AIMessage(...)` and `datetime(...)`.
"""

import ast
import datetime
from collections import deque
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage, RemoveMessage, convert_to_messages
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Send
from pydantic import BaseModel, ValidationError

from statereel.base.user_code import expression_tree
from statereel.codec.foreign import foreign
from statereel.codec.json_view import MESSAGE_CLASSES, view_of
from statereel.compat.names import OVERWRITE
from statereel.compat.versions import Overwrite
from statereel.errors import Refused
from statereel.model.json_text import brief

_MESSAGE_HINT = (
    'Write it as {"type": "ai", "id": "a1", "content": "…"}; the types are human, ai, system, tool and remove.'
)

USER_CLASS_PREFIX = "my"
"""The prefix for the user's classes: `my.Plan(steps=[])` is an instance of the graph's class Plan."""

_CLASSES = (*MESSAGE_CLASSES.values(), Overwrite, Send, Document, set, frozenset, deque, float, Decimal, UUID, Path)
_DATES = (datetime.datetime, datetime.date, datetime.time, datetime.timedelta, datetime.timezone, ZoneInfo)
_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    **{cls.__name__: cls for cls in (*_CLASSES, *_DATES)},
    **{f"{cls.__module__}.{cls.__name__}": cls for cls in _DATES},  # as their repr writes them
    "Opaque": lambda name, text: foreign(USER_CLASS_PREFIX, name, text, by_keyword=False),
}
_NAMES = {
    "REMOVE_ALL_MESSAGES": REMOVE_ALL_MESSAGES,
    "datetime.timezone.utc": datetime.UTC,
    "timezone.utc": datetime.UTC,
    "null": None,
    "true": True,
    "false": False,
}


def to_message(item: Any) -> BaseMessage:
    """Converts a dict, or any form that LangChain accepts, to a message. Raises Refused if it is not one."""
    try:
        if not isinstance(item, dict) or item.get("type") not in MESSAGE_CLASSES:
            return convert_to_messages([item])[0]
        parts = {key: part for key, part in item.items() if key != "type"}
        if item["type"] == "remove":
            return RemoveMessage(id=str(parts["id"]))  # LangChain's own conversion wants content
        return MESSAGE_CLASSES[item["type"]](**({"content": ""} if parts.get("tool_calls") else {}) | parts)
    except (KeyError, ValueError, TypeError, NotImplementedError, AttributeError) as error:
        reason = _reason_of(error)
    shown = brief(view_of(item)) if isinstance(item, dict | list | str | int | float | None) else type(item).__name__
    raise Refused(f"{shown} is not a message: {reason}. {_MESSAGE_HINT}")


def _reason_of(error: Exception) -> str:
    """Says in a few words why a message or a Pydantic model could not be built."""
    if type(error) is KeyError:
        return f"it has no {error.args[0]}"
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        return f"{fault['loc'][0] if fault['loc'] else 'it'}: {fault['msg']}"
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__


def to_messages(value: Any) -> Any:
    """Converts the dicts in a write to a message field into messages, and leaves everything else unchanged."""
    if isinstance(value, dict) and value.keys() == {OVERWRITE}:
        return {OVERWRITE: to_messages(value[OVERWRITE])}
    if isinstance(value, list):
        return [to_message(item) if isinstance(item, dict) else item for item in value]
    return [to_message(value)] if isinstance(value, dict) else value


def evaluate(text: str, what: str, own: dict[str, type] | None = None) -> Any:
    """Returns the value that `text` describes, or raises Refused with a message that starts with `what`.

    `own` has the graph's classes by name. Any other class gets a stand-in, which only holds its data.
    """
    try:
        return _LiteralReader(what, own or {}).value(expression_tree(text.strip()))
    except SyntaxError as error:
        raise Refused(
            f"{what} cannot be read: {error.msg} at line {error.lineno}. Write a Python or JSON value."
        ) from None
    except (ValueError, TypeError, RecursionError, MemoryError) as error:
        raise Refused(f"{what} cannot be built: {' '.join(str(error).split())[:300]}") from None


class _LiteralReader:
    def __init__(self, what: str, own: dict[str, type]) -> None:
        self._what, self._own = what, own

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.List(items):
                return [self.value(item) for item in items]
            case ast.Tuple(items):
                return tuple(self.value(item) for item in items)
            case ast.Set(items):
                return {self.value(item) for item in items}
            case ast.Dict(keys, values) if all(keys):
                return {self.value(k): self.value(v) for k, v in zip(keys, values, strict=True) if k}
            case ast.Name() | ast.Attribute() if ast.unparse(node) in _NAMES:
                return _NAMES[ast.unparse(node)]
            case ast.Call(function) if constructor := self._constructor(ast.unparse(function)):
                return self._built(constructor, node)
        try:
            return ast.literal_eval(node)
        except ValueError:
            allowed = ", ".join(name for name in _CONSTRUCTORS if "." not in name)
            raise Refused(
                f"{self._what} holds {ast.unparse(node)[:60]}, which is not a value. Use literals, {allowed}, "
                f"REMOVE_ALL_MESSAGES, or {USER_CLASS_PREFIX}.Name(…) for one of the graph's classes."
            ) from None

    def _constructor(self, name: str) -> Callable[..., Any] | None:
        prefix, _, bare = name.partition(".")
        if prefix == USER_CLASS_PREFIX and bare.isidentifier():
            return partial(_instance, bare, self._own.get(bare))
        return _CONSTRUCTORS.get(name)

    def _built(self, constructor: Callable[..., Any], call: ast.Call) -> Any:
        arguments = [self.value(item) for item in call.args]
        keywords: dict[str, Any] = {}
        for item in call.keywords:
            keywords |= {item.arg: self.value(item.value)} if item.arg else self.value(item.value)
        try:
            return constructor(*arguments, **keywords)
        except Exception as error:  # the user's validator may raise anything
            shown = ast.unparse(call)
            raise Refused(
                f"{self._what} holds {shown[:60]}{'…' if shown[60:] else ''}, which cannot be built: "
                f"{_reason_of(error)}. Add or correct that."
            ) from None


def _instance(name: str, cls: type | None, /, *arguments: Any, **keywords: Any) -> Any:
    if cls is None:
        return foreign(USER_CLASS_PREFIX, name, arguments[0] if len(arguments) == 1 else keywords or list(arguments))
    if issubclass(cls, BaseModel) and not arguments:
        return cls.model_validate(keywords, by_name=True)  # stored values have fields by name, not by alias
    return cls(*arguments, **keywords)
