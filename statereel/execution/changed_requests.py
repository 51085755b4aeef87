"""Makes a RequestChange to a live model request, and sends the request to another model if one is named."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from statereel.compat.interceptor import ModelRequest
from statereel.errors import Refused
from statereel.loading.endpoint_model import NamedModel
from statereel.loading.swapped_model import SwappedModel, forces_a_missing_tool, portable_options, with_parameters
from statereel.model.request_changes import POSITION, RequestChange, changed_request
from statereel.model.request_parts import RequestData
from statereel.recording.model_parameters import is_a_parameter, parameters_of

_ONLY_WITH_TOOLS = ("tools", "tool_choice", "parallel_tool_calls", "tool_config")
_NAMES_A_MODEL = re.compile(r"models?|model_(?:name|id)|engine|(?:azure_)?deployment(?:_name|_id)?")


def changed(
    request: ModelRequest,
    changes: list[RequestChange],
    named: NamedModel | None = None,
    parameters: dict[str, Any] | None = None,
) -> ModelRequest:
    """Returns the request with the changes made. With `named`, it is a request for that model.

    `parameters` are those of a recorded request. By default they are read from the request's model.
    """
    own_tools = list(request.options.get("tools") or [])
    before = RequestData(
        [vars(message) for message in request.messages],
        [tool if isinstance(tool, dict) else _tool_data(tool) for tool in own_tools],
        parameters_of(request.model, request.options) if parameters is None else parameters,
    )
    after = changed_request(before, changes)
    asked = {name for change in changes for name in change.params}
    params = {
        name: value for name, value in after.parameters.items() if name in asked or value != before.parameters[name]
    }
    check_parameters(asked, params)
    if after.tools and forces_a_missing_tool(after) and not forces_a_missing_tool(before):
        params = {"tool_choice": None} | params
    messages = _live_messages(request.messages, before, after)
    if named:
        options = portable_options(after) | named.parameters | params
        options = {name: value for name, value in options.items() if value is not None}
        return replace(request, model=named.in_place_of(request.model), messages=messages, options=options)
    originals = {id(data): tool for data, tool in zip(before.tools, own_tools, strict=True)}
    options = dict(request.options)
    if after.tools:
        options["tools"] = [originals.get(id(tool), tool) for tool in after.tools]
    elif own_tools:
        options = {name: value for name, value in options.items() if name not in _ONLY_WITH_TOOLS}
    if isinstance(request.model, SwappedModel):
        model, options = request.model, {name: value for name, value in (options | params).items() if value is not None}
    else:
        model, options = with_parameters(request.model, options, params)
    return replace(request, model=model, messages=messages, options=options)


def _tool_data(tool: Any) -> Any:
    try:
        return convert_to_openai_tool(tool)
    except (ValueError, TypeError):
        return tool


def _live_messages(messages: list[BaseMessage], before: RequestData, after: RequestData) -> list[BaseMessage]:
    """Returns the changed request's messages. The originals belong to the state, so a changed one is a copy."""
    unchanged = {id(fields): message for fields, message in zip(before.messages, messages, strict=True)}

    def live(fields: dict[str, Any]) -> BaseMessage:
        if id(fields) in unchanged:
            return unchanged[id(fields)]
        if POSITION not in fields:
            return SystemMessage(fields["content"], id=None)
        old = messages[fields[POSITION]]
        return old.model_copy(update={name: value for name, value in fields.items() if name in vars(old)})

    return list(map(live, after.messages))


def _names_a_model(name: str, value: Any) -> bool:
    """A change may come from someone else's .reel, and a file must never choose which model the user pays for."""
    inner = value if isinstance(value, dict) and name in ("extra_body", "model_kwargs") else {}
    return bool(_NAMES_A_MODEL.fullmatch(name)) or any(_names_a_model(*entry) for entry in inner.items())


def check_parameters(names: Iterable[str], values: dict[str, Any]) -> None:
    """Refuses a parameter that says how or where a request is sent. It could take the model's key elsewhere."""
    for name in names:
        if not is_a_parameter(name, values.get(name)) or _names_a_model(name, values.get(name)):
            raise Refused(
                f"{name} is a setting of the model's client, or a part of the request, so it cannot be changed as a "
                "parameter. To send the request elsewhere, name a model."
            )
