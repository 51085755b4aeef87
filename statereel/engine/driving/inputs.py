"""Builds and checks what a graph is called with. LangGraph would ignore most of these mistakes silently."""

import dataclasses
from typing import Any

from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from pydantic import BaseModel, ValidationError

from statereel.codec.messages import to_messages
from statereel.errors import Refused, unknown
from statereel.model.forms import check_values
from statereel.model.graph import FormField, GraphInfo


def build_input(
    info: GraphInfo, given: Any, prompt: str | None, message_id: str | None = None, checked: bool = False
) -> Any:
    """`checked` marks values that come from a snapshot, which are passed on whatever their type."""
    if prompt is not None and not prompt.strip():
        raise Refused("The prompt is empty. Type what to send to the graph.")
    if info.bare_input:
        return _bare_input(info, given, prompt, message_id, checked)
    if isinstance(given, BaseModel) or dataclasses.is_dataclass(given):
        return given
    if not isinstance(given, dict | None):
        raise Refused(f"The input must be a JSON object with these keys: {_names(info)}.")
    values = dict(given or {})
    names = [item.name for item in info.input_form]
    if strangers := [name for name in values if name not in names]:
        raise unknown("input field", strangers[0], names)
    if not checked:
        check_values(info.input_form, values, "input")
    for item in info.fields:
        # Other reducers get dicts as they are, as they would from any caller.
        if item.name in values and item.merges_by_id:
            values[item.name] = to_messages(values[item.name])
    if prompt is not None:
        field = next((item for item in info.input_form if item.name == info.prompt_field), None)
        if field is None:
            raise Refused(
                f"This graph has no one text input for a prompt. Give its input as JSON, from: {_names(info)}."
            )
        if field.kind == "messages":
            earlier = values.get(field.name, [])
            earlier = earlier if isinstance(earlier, list) else [earlier]
            values[field.name] = [*earlier, HumanMessage(prompt, id=message_id or None)]
        else:
            values[field.name] = prompt
    return values


def _names(info: GraphInfo) -> str:
    return ", ".join(item.name for item in info.input_form)


def _bare_input(info: GraphInfo, given: Any, prompt: str | None, message_id: str | None, checked: bool) -> Any:
    if prompt is None and given is None:
        raise Refused("This graph needs an input. Give a prompt, or any JSON value as the input.")
    if prompt is None:
        return given
    if any(item.kind == "messages" for item in info.input_form):
        earlier = given if isinstance(given, list | None) else [given]
        return [*(earlier or []), HumanMessage(prompt, id=message_id or None)]
    for item in info.input_form:
        if not _takes_text(item):
            raise Refused(
                f"This graph takes one value of type {item.type}, and a prompt is text. Give its input as JSON; "
                'for a chat, that is most often {"messages": [{"role": "user", "content": "Hello"}]}.'
            )
    if given is not None and not checked:
        raise Refused("This graph takes one value. Give a prompt or an input, not both.")
    return prompt


def _takes_text(item: FormField) -> bool:
    return item.kind in ("text", "choice") or not {"Any", "object", "str"}.isdisjoint(item.type.split(" | "))


def check_removals(written: Any, existing: list[Any]) -> None:
    ids = [getattr(message, "id", None) for message in existing]
    for message in written if isinstance(written, list) else [written]:
        if not isinstance(message, RemoveMessage):
            ids.append(getattr(message, "id", None))
        elif message.id != REMOVE_ALL_MESSAGES and message.id not in ids:
            raise unknown("message with the id", str(message.id), [id for id in ids if id])


def check_context(info: GraphInfo, schema: Any, context: Any) -> Any:
    """The context to pass: a graph with a context schema gets `{}` rather than none."""
    if context is None or (type(context) is dict and not context):
        context = {} if schema is not None else None
    if schema is None or (isinstance(schema, type) and not issubclass(schema, dict) and isinstance(context, schema)):
        return context
    if not isinstance(context, dict):
        raise Refused('The context must be a JSON object, such as {"user_name": "Ada"}.')
    for item in info.context_form:
        if item.required and item.name not in context:
            raise Refused(f"The context needs {item.name!r} ({item.type}). Add it to the context and run again.")
    check_values(info.context_form, context, "context")
    if dataclasses.is_dataclass(schema):
        names = [item.name for item in info.context_form]
        if strangers := [name for name in context if name not in names]:
            raise unknown("context key", strangers[0], names)
    elif isinstance(schema, type) and issubclass(schema, BaseModel):
        try:
            schema(**context)
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"]))
            raise Refused(f"The context's {where!r} is not valid: {fault['msg']}. Change it and run again.") from None
    return context
