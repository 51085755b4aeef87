"""Turns recorded answers back into Python objects that fit the call which they are given to."""

import sys
import uuid
from collections.abc import Callable, Container
from copy import copy
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.store.base import PutOp
from langgraph.types import Command, Send

from statereel.codec.exceptions import exception_from
from statereel.codec.json_view import is_json, view_of
from statereel.codec.serialization import NotRestorable, deserialize, message_from_view
from statereel.compat.versions import Overwrite
from statereel.model.calls import Raised
from statereel.model.equality import class_of, same
from statereel.model.json_text import dumps
from statereel.model.messages import calls_of, messages_in
from statereel.model.records import StoreAccess
from statereel.model.values import Ref, Values
from statereel.replay.recorded_calls import RecordedCall


def value_or_placeholder(table: Values, ref: Ref | None) -> Any:
    """Deserializes a value. One that could not be saved is returned as its placeholder."""
    if ref is None:
        return None
    try:
        return deserialize(table, ref)
    except NotRestorable:
        return message_from_view(table.view(ref)) if table.kind(ref) == "message" else table.view(ref)


def exact_value(table: Values, ref: Ref | None, tuples: list[list[Any]] | None = None) -> Any:
    """Deserializes an answer, and raises Lost unless it comes back exactly. `tuples` are the paths of its tuples."""
    if ref is None:
        return None
    value = deserialize(table, ref)
    for path in sorted(tuples or (), key=len, reverse=True):
        value = _with_tuple(value, path)
    if table.kind(ref) in ("json", "message") or (is_json(value) and not class_of(table, ref)):
        return value
    # LangGraph's serializer gives a dict, or None, for an instance of a class that it cannot import.
    name = class_of(table, ref)
    if (name and name != type(value).__name__) or not same(table.view(ref), view_of(value)):
        raise NotRestorable(name or "value")
    return value


def _with_tuple(value: Any, path: list[Any]) -> Any:
    """Makes the list at `path` a tuple again, since LangGraph's serializer turns tuples into lists."""
    if not path:
        return tuple(value)
    whole = list(value) if isinstance(value, tuple) else value
    whole[path[0]] = _with_tuple(whole[path[0]], path[1:])
    return whole


def put_of(table: Values, access: StoreAccess) -> PutOp:
    """Returns the PutOp that gives a store the item of this recorded access."""
    namespace = tuple(access.labels or access.namespace.split("/"))
    return PutOp(namespace, access.key, value_or_placeholder(table, access.value), access.index)


def not_kept(what: str, lost: NotRestorable) -> str:
    """Returns the sentence that tells the user which part of an answer could not be saved."""
    return f"Its {what} holds a {lost}, which could not be saved."


def recorded_error(found: RecordedCall, stop: Callable[[str], BaseException]) -> Exception | None:
    """Rebuilds the exception that a recorded call raised, if it raised one.

    Reading an attribute that was not saved calls `stop` with a sentence that says so, and raises the result.
    """
    if (raised := found.call.error) is None:
        return None
    if raised.details is None:
        return _older_error(raised)
    sentence = f"The code reads an attribute of the {raised.type} that it raised, which could not be saved."
    return exception_from(found.table.view(raised.details), lambda: stop(sentence))


def _older_error(raised: Raised) -> Exception:
    """Rebuilds an exception from an older recording, which kept only its class, its text and its numbers."""
    kind = vars(sys.modules[raised.module]).get(raised.type) if raised.module in sys.modules else None
    bases = [kind] if isinstance(kind, type) and issubclass(kind, Exception) else []
    members: dict[str, Any] = {
        "__str__": lambda error: raised.message,
        "__module__": raised.module,
        "message": raised.message,
    }
    members |= raised.numbers
    if "status_code" in raised.numbers:
        members["response"] = SimpleNamespace(status_code=raised.numbers["status_code"], headers={})
    for base in (*bases, Exception):
        try:
            made: Any = type(raised.type, (base,), members)
            error: Exception = made.__new__(made)
        except TypeError:  # a final class, as pydantic's is
            continue
        error.args = (raised.message,)
        return error
    raise AssertionError


def id_changes(old: Values, old_state: dict[str, Ref], new: Values, new_state: dict[str, Ref]) -> dict[str, str]:
    """Maps the ids of messages and tool calls in the old state to the ids at the same positions in the new state."""
    changes: dict[str, str] = {}
    for name in old_state.keys() & new_state.keys():
        if old_state[name] != new_state[name]:
            pairs = list(zip(messages_in(old, old_state[name]), messages_in(new, new_state[name]), strict=False))
            pairs += [pair for one, other in pairs for pair in zip(calls_of(one), calls_of(other), strict=False)]
            changes |= {one["id"]: other["id"] for one, other in pairs if one.get("id") and other.get("id")}
    return {id: other for id, other in changes.items() if id != other}


def new_call_id() -> str:
    return f"call_{uuid.uuid4().hex[:24]}"


def with_ids(value: Any, changes: dict[str, str]) -> Any:
    """Returns the value with these ids replaced wherever one is a whole string, also in a provider's copy of a call."""
    if not changes:
        return value
    if isinstance(value, str):
        return changes.get(value, value)
    if type(value) in (list, tuple):
        return type(value)(with_ids(item, changes) for item in value)
    if type(value) is dict:
        return {
            key: part if key in ("args", "content") and not isinstance(part, list) else with_ids(part, changes)
            for key, part in value.items()
        }
    if isinstance(value, BaseMessage):
        return value.model_copy(update=with_ids(dict(vars(value)), changes))
    if isinstance(value, Command):
        return replace(value, update=with_ids(value.update, changes), goto=with_ids(value.goto, changes))
    if isinstance(value, Send | Overwrite):
        value, name = copy(value), "arg" if isinstance(value, Send) else "value"
        setattr(value, name, with_ids(getattr(value, name), changes))
    return value


def as_result(value: Any, name: str, call_id: str | None, later_ids: Container[str]) -> Any:
    """Returns a result in the form that a tool gives it: a ToolMessage if the call has an id, else the bare value.

    Message ids in `later_ids` are removed, since the messages got those only after the tool had returned.
    """
    if isinstance(value, ToolMessage) and call_id is None:
        return value.content
    if isinstance(value, ToolMessage):
        return _without_ids(value, later_ids).model_copy(update={"tool_call_id": call_id})
    if isinstance(value, Command) and isinstance(value.update, dict):
        return replace(value, update={key: _without_ids(part, later_ids) for key, part in value.update.items()})
    if isinstance(value, list) and value and isinstance(value[0], Command | ToolMessage):
        return [
            _without_ids(item, later_ids)
            if isinstance(item, ToolMessage)
            else as_result(item, name, call_id, later_ids)
            for item in value
        ]
    if call_id is None or isinstance(value, Command):
        return value
    return ToolMessage(value if isinstance(value, str) else dumps(value), tool_call_id=call_id, name=name)


def _without_ids(written: Any, ids: Container[str]) -> Any:
    if isinstance(written, list):
        return [_without_ids(item, ids) for item in written]
    return (
        written.model_copy(update={"id": None})
        if isinstance(written, BaseMessage) and (written.id or "") in ids
        else written
    )
