"""Invented OpenTelemetry spans, in the GenAI convention."""

import json


def _message(position, said):
    role = ("user", "assistant")[position % 2]
    return said if isinstance(said, dict) else {"role": role, "parts": [{"type": "text", "content": said}]}


def chat_span(trace, start, history, reply, *, id=None, parent=None, session=None, seconds=0.5):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "small",
        "gen_ai.conversation.id": session,
        "gen_ai.input.messages": json.dumps([_message(*item) for item in enumerate(history)]),
        "gen_ai.output.messages": reply and json.dumps([_message(1, reply)]),
    }
    return {
        "traceId": trace,
        "spanId": id or f"{trace}-{start}",
        "parentSpanId": parent,
        "name": "chat small",
        "startTimeUnixNano": str(int((1.8e9 + start) * 1e9)),
        "endTimeUnixNano": str(int((1.8e9 + start + seconds) * 1e9)),
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items() if value],
    }


def otlp(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
