"""Applies one write to one old value with several real reducers, for the page that compares them side by side."""

import operator
from copy import deepcopy
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.channels import BaseChannel, BinaryOperatorAggregate, LastValue
from langgraph.graph import add_messages
from langgraph.pregel import Pregel

from statereel.codec.json_view import view_of
from statereel.codec.typed_values import evaluate, to_message
from statereel.compat.channels import graph_fields, has_reducer, merges_by_id, reducer_name, reducer_of
from statereel.compat.subgraphs import all_graphs
from statereel.compat.versions import HAS_OVERWRITE, NO_OVERWRITE, Overwrite
from statereel.errors import Refused
from statereel.execution.session import Session
from statereel.loading.load import GraphSettings, load
from statereel.loading.schemas import data_classes_in
from statereel.model.equality import says_the_same
from statereel.model.messages import Message
from statereel.model.requests import ReducerResult, TryReducers


def try_reducers(session: Session, request: TryReducers) -> list[ReducerResult]:
    """Returns the result of LangGraph's usual reducers and, if a target is given, of that graph's own."""
    messages: Any = add_messages
    channels: dict[str, BaseChannel] = {
        "add_messages": BinaryOperatorAggregate(list, messages),
        "operator.add": BinaryOperatorAggregate(list, operator.add),
        "no reducer (overwrite)": LastValue(Any),
    }
    if request.openai_format:
        formatted = BinaryOperatorAggregate(list, messages(format="langchain-openai"))
        channels['add_messages(format="langchain-openai")'] = formatted
    hints: list[Any] = []
    if request.target:
        definition = session.definition(request.target)
        with load(definition, GraphSettings.without_calls(definition)) as loaded:
            for graph in all_graphs(loaded.graph):
                for name, channel in _own_reducers(graph).items():
                    channels.setdefault(name, channel)
                hints += [getattr(channel, "ValueType", None) for channel in graph.channels.values()]
        if module := definition.module:  # a field that is a bare `list` does not name the class of its items
            hints += [item for item in vars(module).values() if getattr(item, "__module__", None) == module.__name__]
    own = data_classes_in(hints)
    old, write = evaluate(request.old, "The old value", own), evaluate(request.write, "The write", own)
    return [_result(name, channel, deepcopy(old), deepcopy(write)) for name, channel in channels.items()]


def _own_reducers(graph: Pregel) -> dict[str, BaseChannel]:
    found = {}
    for key, name in graph_fields(graph).items():
        channel: Any = graph.channels[key]
        is_listed = reducer_of(channel) is operator.add or merges_by_id(channel)
        if has_reducer(channel) and not is_listed:
            found[f"{reducer_name(channel)} ({name})"] = channel
    return found


def _result(name: str, spec: BaseChannel, old: Any, write: Any) -> ReducerResult:
    # Read them first, since a reducer may change them in place.
    before = [message for message in map(_as_message, old if isinstance(old, list) else [old]) if message]
    if isinstance(write, Overwrite) and not HAS_OVERWRITE:
        return ReducerResult(name, error=NO_OVERWRITE)
    try:
        channel = spec.from_checkpoint(old)
        channel.update([write])
        value = channel.get()
    except Exception as error:
        return ReducerResult(name, error=f"{type(error).__name__}: {error}")
    items = value if isinstance(value, list) else []
    is_message = [isinstance(item, BaseMessage) for item in items]
    marks, gone = _marks(before, [_as_message(item) for item in items])
    removed = [message["id"] or "a message with no id" for message in gone] if any(is_message) else []
    return ReducerResult(name, value=view_of(value), is_message=is_message, marks=marks, removed=removed)


def _as_message(item: Any) -> Message | None:
    """Returns the item as a message, converting a dict, a tuple or a text as add_messages would, or else None."""
    try:
        message = view_of(to_message(item))
    except Refused:
        return None
    if isinstance(item, BaseMessage) or (isinstance(item, dict) and item.get("id") is not None):
        return message
    return message | {"id": None}  # LangChain has just made one up


def _marks(old: list[Message], new: list[Message | None]) -> tuple[list[str | None], list[Message]]:
    """Marks each new message as added, replaced or unchanged (None). Also returns the old messages that are gone."""
    left = list(old)
    marks: list[str | None] = []
    for message in new:
        kept = next((item for item in left if message and _is_kept(item, message)), None)
        marks.append("added" if message and not kept else None)
        if kept:
            left.remove(kept)
    for i, message in enumerate(new):
        if message and message["id"] is not None and marks[i]:
            replaced = next((item for item in left if item["id"] == message["id"]), None)
            if replaced:
                marks[i] = "replaced"
                left.remove(replaced)
    return marks, left


def _is_kept(old: Message, new: Message) -> bool:
    """Returns whether `new` is `old` unchanged. A message that had no id may have been given one."""
    same_call = old.get("tool_call_id") == new.get("tool_call_id")
    return old["id"] in (None, new["id"]) and same_call and says_the_same(old, new)
