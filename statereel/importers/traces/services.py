"""Reads the exports of two tracing services: Langfuse's observations, and LangSmith's runs."""

from typing import Any

from statereel.importers.documents import decoded
from statereel.importers.message_formats import list_or_empty
from statereel.importers.traces.spans import Format, Json, Span, SpanKind, as_dict, first, seconds_of

_KINDS: dict[str, SpanKind] = {"generation": "model", "llm": "model", "chat_model": "model", "tool": "tool"}


# Langfuse


def _is_observation(data: Json) -> bool:
    return all(
        first(data, *keys) for keys in (("traceId", "trace_id"), ("id",), ("type",), ("startTime", "start_time"))
    )


def langfuse_tokens(usage: Json) -> tuple[Any, Any]:
    """Langfuse takes cached and reasoning tokens out of `input` and `output`, and lists them beside those."""

    def total(side: str) -> int | None:
        counts = [count for name, count in usage.items() if name.startswith(side) and isinstance(count, int)]
        return sum(counts) if counts else None

    return first(usage, "input_tokens", "prompt_tokens") or total("input"), (
        first(usage, "output_tokens", "completion_tokens") or total("output")
    )


def _observation(data: Json) -> Span:
    parent, kind = first(data, "parentObservationId", "parent_observation_id"), str(data["type"]).lower()
    span = Span(str(data["id"]), parent and str(parent), str(data.get("name") or kind), _KINDS.get(kind, "other"))
    span.start = seconds_of(first(data, "startTime", "start_time"))
    span.end = seconds_of(first(data, "endTime", "end_time")) or None
    span.input, span.output = data.get("input"), data.get("output")
    output = as_dict(decoded(span.output)) if "tool_call_id" in str(span.output)[:2000] else {}
    if span.kind == "other" and "tool_call_id" in (as_dict(output.get("kwargs")) or output):
        span.kind = "tool"  # older versions have no type for it
    span.metadata, span.session = as_dict(decoded(data.get("metadata"))), first(data, "sessionId", "session_id")
    message = str(first(data, "statusMessage", "status_message") or "")
    if str(data.get("level")).endswith("ERROR") or "Interrupt(" in message or "Command(" in message:
        span.error = message or "Error"
    span.model = first(data, "model", "providedModelName")
    span.parameters = first(data, "modelParameters", "model_parameters")
    usage = as_dict(decoded(first(data, "usageDetails", "usage_details"))) or as_dict(data.get("usage"))
    span.tokens = langfuse_tokens(usage) if usage else (data.get("promptTokens"), data.get("completionTokens"))
    return span


LANGFUSE = Format(
    _is_observation,
    lambda data: (first(data, "traceId", "trace_id"), data["id"]),
    lambda data: first(data, "startTime", "start_time"),
    _observation,
)


# LangSmith


def _is_run(data: Json) -> bool:
    has_values = "inputs" in data or "outputs" in data
    return "dotted_order" in data or (has_values and ("run_type" in data or data.keys() >= {"name", "start_time"}))


def _run_ids(data: Json) -> tuple[Any, Any]:
    return data.get("trace_id"), first(data, "id", "run_id")


def _bare(value: Any, key: str) -> Any:
    """LangSmith keeps only dicts, and puts any other value under this key."""
    is_wrapped = isinstance(value, dict) and value.keys() == {key} and not isinstance(value[key], str | int | float)
    return value[key] if is_wrapped else value


def _run(data: Json) -> Span:
    extra, parent = as_dict(decoded(data.get("extra"))), data.get("parent_run_id")
    inputs, outputs = decoded(data.get("inputs")), decoded(data.get("outputs")) or None
    # A script that saves chosen fields may leave the type out. Only a chat model is given a list of lists of messages.
    batch = list_or_empty(as_dict(inputs).get("messages"))
    is_sent_messages = bool(batch) and all(isinstance(item, dict) for item in list_or_empty(batch[0]) or [None])
    kind = _KINDS.get(str(data.get("run_type") or ("llm" if is_sent_messages else "")).lower(), "other")
    span = Span(str(_run_ids(data)[1]), parent and str(parent), str(data.get("name") or "unknown"), kind)
    span.start, span.end = seconds_of(data.get("start_time")), seconds_of(data.get("end_time")) or None
    span.input, span.output = _bare(inputs, "input"), _bare(outputs, "output")
    if kind == "tool" and isinstance(outputs, dict) and outputs.keys() == {"output"}:
        span.output = outputs["output"]
    span.metadata, span.error = as_dict(extra.get("metadata") or data.get("metadata")), str(data.get("error") or "")
    span.parameters, span.call_id = extra.get("invocation_params"), extra.get("tool_call_id")
    span.tokens = data.get("prompt_tokens"), data.get("completion_tokens")
    return span


LANGSMITH = Format(_is_run, _run_ids, lambda data: data.get("start_time"), _run)
