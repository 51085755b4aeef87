"""Reads OpenTelemetry spans, as OTLP JSON or as an SDK or a viewer saves them.

The attributes may follow the conventions of GenAI, OpenInference, OpenLLMetry, Langfuse or LangSmith. A span often has
several at once, so each fact is looked up under every name that it has in any of them.
"""

import json
from contextlib import suppress
from typing import Any

from statereel.importers.documents import decoded
from statereel.importers.message_formats import list_or_empty
from statereel.importers.traces.services import langfuse_tokens
from statereel.importers.traces.spans import Format, Json, Span, SpanKind, as_dict, first, seconds_of

_KINDS = ("openinference.span.kind", "langfuse.observation.type", "langsmith.span.kind", "traceloop.span.kind")
_OPERATIONS = ("gen_ai.operation.name", "llm.request.type")
_IS_A_MODEL = {"llm", "generation", "chat", "completion", "text_completion", "generate_content", "call_llm"}
_IS_A_TOOL = {"tool", "execute_tool"}
_METADATA = ("traceloop.association.properties.", "langsmith.metadata.", "langfuse.observation.metadata.", "metadata.")
_INPUTS = ("langfuse.observation.input", "traceloop.entity.input", "input.value", "gen_ai.prompt")
_OUTPUTS = ("langfuse.observation.output", "traceloop.entity.output", "output.value", "gen_ai.completion")
_NOT_PARAMETERS = ("model", "type", "functions")


def _is_record(data: Json) -> bool:
    return ("name" in data or "operationName" in data) and _ids(data)[1] is not None and "run_type" not in data


def _ids(data: Json) -> tuple[Any, Any]:
    if "spanId" in data:
        return data.get("traceId"), data["spanId"]
    ids = as_dict(data.get("context")) or data
    return first(ids, "trace_id", "traceId", "traceID", "context.trace_id"), first(
        ids, "span_id", "spanId", "spanID", "context.span_id"
    )


def _start(data: Json) -> Any:
    return first(data, "startTimeUnixNano", "start_time", "startTime", "start_time_unix_nano", "timestamp")


def _value(value: Any) -> Any:
    """Unwraps OTLP's typed values."""
    if not isinstance(value, dict) or len(value) != 1:
        return value
    [(kind, inner)] = value.items()
    if kind in ("arrayValue", "array_value"):
        return [_value(item) for item in list_or_empty(as_dict(inner).get("values"))]
    if kind in ("kvlistValue", "kvlist_value"):
        return {item.get("key"): _value(item.get("value")) for item in map(as_dict, as_dict(inner).get("values", ()))}
    return inner if kind.endswith(("Value", "_value")) else value


def _attributes(given: Any, prefix: str = "") -> Json:
    """Returns attributes by their dotted names. A viewer may have nested them, and then each level is there too."""
    given = given if prefix else decoded(given)
    if isinstance(given, list) and not prefix:
        return {str(item.get("key")): _value(item.get("value")) for item in map(as_dict, given)}
    found = {}
    for key, value in as_dict(given).items():
        found[f"{prefix}{key}"] = value
        if isinstance(value, dict) and prefix.count(".") < 3:
            found |= _attributes(value, f"{prefix}{key}.")
    return found


def _under(attributes: Json, prefix: str) -> Any:
    """Rebuilds a list that was flattened into names such as `prefix.0.role`. Returns None if there is none."""
    tree: Json = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}.") and key[len(prefix) + 1 :][:1].isdecimal():
            *way, last = key[len(prefix) + 1 :].split(".")
            place = tree
            for step in way:
                if not isinstance(place.get(step), dict):
                    place[step] = {}
                place = place[step]
            place[last] = value
    return _with_lists(tree) if tree else None


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if tree and all(key.isdecimal() for key in tree):
        return [_with_lists(tree[key]) for key in sorted(tree, key=int)]
    return {key: _with_lists(value) for key, value in tree.items()}


def _kind(attributes: Json, data: Json) -> SpanKind:
    named = first(attributes, *_KINDS, *_OPERATIONS) or first(data, "span_kind")
    if str(named).lower() in _IS_A_MODEL | _IS_A_TOOL:
        return "model" if str(named).lower() in _IS_A_MODEL else "tool"
    is_named = first(attributes, *_KINDS, *_OPERATIONS) not in (None, "span", "unknown", "UNKNOWN")
    has_messages = any(key.startswith(("gen_ai.prompt", "gen_ai.input.m", "llm.input_messages")) for key in attributes)
    return "model" if not is_named and (has_messages or "gen_ai.request.model" in attributes) else "other"


def _metadata(attributes: Json) -> Json:
    metadata = dict(as_dict(decoded(first(attributes, "metadata", "langfuse.observation.metadata"))))
    for key, value in attributes.items():
        if key.startswith(_METADATA):
            prefix = next(prefix for prefix in _METADATA if key.startswith(prefix))
            if prefix.startswith("langfuse") and isinstance(value, str):
                with suppress(ValueError, RecursionError):
                    value = json.loads(value)
            metadata.setdefault(key.removeprefix(prefix), value)
    return metadata


def _error(data: Json, attributes: Json, events: list[tuple[str, Json]]) -> str:
    for name, details in events:
        if name == "exception":
            kind = str(details.get("exception.type") or "Error").rpartition(".")[2]
            return f"{kind}: {details.get('exception.message', '')}\n{details.get('exception.stacktrace', '')}"
    status = as_dict(data.get("status"))
    code = str(first(status, "code", "status_code") or data.get("status_code") or "").upper()
    text = first(status, "message", "description") or first(attributes, "langfuse.observation.status_message")
    is_control_flow = "Interrupt(" in str(text) or "Command(" in str(text)  # Langfuse does not count those as errors
    return (
        str(text or data.get("status_message") or "Error") if code.endswith(("2", "ERROR")) or is_control_flow else ""
    )


def _to_span(data: Json) -> Span:
    columns = {key.removeprefix("attributes."): value for key, value in data.items() if key.startswith("attributes.")}
    attributes = _attributes(first(data, "attributes", "tags")) | columns
    events = [
        (str(item.get("name")), _attributes(item.get("attributes")))
        for item in map(as_dict, list_or_empty(decoded(data.get("events"))))
    ]
    for _, details in events:  # content may be in an event in place of the span
        attributes = {key: value for key, value in details.items() if key.startswith("gen_ai.")} | attributes
    references = as_dict(next(iter(list_or_empty(data.get("references"))), None))
    parent = first(data, "parentSpanId", "parent_id", "parent_span_id", "parentId") or first(
        as_dict(first(data, "parent", "parentSpanContext")) or references, "span_id", "spanId", "spanID"
    )
    name = str(first(data, "name", "operationName"))
    span = Span(str(_ids(data)[1]), None if parent is None else str(parent), name, _kind(attributes, data))
    span.start = seconds_of(_start(data))
    span.end = seconds_of(first(data, "endTimeUnixNano", "end_time", "endTime", "end_time_unix_nano")) or None
    if span.end is None and isinstance(data.get("duration"), int | float):
        span.end = span.start + data["duration"] / 1e6
    span.metadata, span.error = _metadata(attributes), _error(data, attributes, events)
    span.session = first(attributes, "session.id", "gen_ai.conversation.id", "langfuse.session.id")
    span.input, span.output = first(attributes, *_INPUTS), first(attributes, *_OUTPUTS)
    if "traceloop.entity.name" in attributes:
        span.input, span.output = (
            _unwrapped(span.input, "inputs", "input_str"),
            _unwrapped(span.output, "outputs", "output"),
        )
    if span.kind == "model":
        _read_model(span, attributes, events)
    elif span.kind == "tool":
        span.name = str(first(attributes, "gen_ai.tool.name", "tool.name", "traceloop.entity.name") or name)
        span.call_id = first(attributes, "gen_ai.tool.call.id", "tool_call.id", "tool.id")
        if span.input is None:
            span.input = first(attributes, "gen_ai.tool.call.arguments", "gen_ai.tool.args", "tool_arguments")
        if span.output is None:
            span.output = first(attributes, "gen_ai.tool.call.result", "gen_ai.output", "tool_response")
    return span


def _unwrapped(text: Any, *keys: str) -> Any:
    """Takes a value out of the record of the whole callback that OpenLLMetry saves."""
    data = as_dict(decoded(text))
    if "kwargs" in data and data.keys() & keys:
        return first(data, *keys)
    return data.get("kwargs") or text if "args" in data else text


def _read_model(span: Span, attributes: Json, events: list[tuple[str, Json]]) -> None:
    def listed(*prefixes: str) -> Any:
        return next(
            filter(None, (_under(attributes, prefix) or decoded(attributes.get(prefix)) for prefix in prefixes)), None
        )

    logged = events + [(str(item.get("event.name")), item) for item in map(as_dict, list_or_empty(listed("events")))]
    said = [(name.split(".")[1], details) for name, details in logged if name.startswith("gen_ai.")]
    asked = [{"role": role} | details for role, details in said if role in ("system", "user", "assistant", "tool")]
    answered = [{"role": "assistant"} | _choice(details) for role, details in said if role == "choice"]
    # LangChain's own form has the ids and all else, so it is preferred to the conventions' summaries.
    if '"lc"' not in str(span.input)[:200]:
        span.input = listed("gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt") or asked or span.input
    if '"generations"' not in str(span.output)[:200]:
        spoken = listed("gen_ai.output.messages", "llm.output_messages", "gen_ai.completion", "gen_ai.output")
        span.output = spoken or answered or span.output
    span.model = first(
        attributes, "gen_ai.request.model", "llm.model_name", "langfuse.observation.model.name", "gen_ai.response.model"
    )
    span.system = attributes.get("gen_ai.system_instructions")
    span.tools = listed("gen_ai.tool.definitions", "llm.tools", "llm.request.functions")
    named = {
        key.removeprefix("gen_ai.request."): value for key, value in attributes.items() if "gen_ai.request." in key
    }
    span.parameters = listed("llm.invocation_parameters", "langfuse.observation.model.parameters") or {
        key: value for key, value in named.items() if key not in _NOT_PARAMETERS and "." not in key
    }
    usage = as_dict(listed("langfuse.observation.usage_details"))
    span.tokens = (
        first(attributes, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
        first(attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    )
    span.tokens = langfuse_tokens(usage) if usage else span.tokens


def _choice(details: Json) -> Json:
    message = decoded(details.get("message"))
    return message if isinstance(message, dict) else details | ({"content": message} if message else {})


OPEN_TELEMETRY = Format(_is_record, _ids, _start, _to_span)
