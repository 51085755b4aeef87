"""What calls hold in a form that hides its text: the binary body of an HTTP message, and a reply in chunks."""

from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from statereel.export.contents import calls_in
from statereel.model.calls import HttpCall, ModelCall
from statereel.model.run import Run
from statereel.model.values import Ref

LEFT_OUT = "[a body that is not text, left out of this export]"


def binary_messages(runs: list[Run]) -> set[Ref]:
    """The HTTP requests and responses whose body is stored in base64."""
    table = runs[0].table
    sides = {side for call in calls_in(runs) if isinstance(call, HttpCall) for side in (call.request, call.response)}
    return {ref for ref in sides if ref and isinstance(view := table.view(ref), dict) and "base64" in view}


def without_body(message: dict[str, Any]) -> dict[str, Any]:
    return {key: part for key, part in message.items() if key != "base64"} | {"text": LEFT_OUT}


def hidden_texts(runs: list[Run]) -> Iterator[str]:
    """Each binary body as text, and each streamed reply put together. A stream that broke off has no other form."""
    table = runs[0].table
    for ref in binary_messages(runs):
        with suppress(ValueError, TypeError):  # from someone else's reel
            yield b64decode(table.view(ref)["base64"]).replace(b"\0", b"").decode(errors="replace")  # also UTF-16
    for call in calls_in(runs):
        if isinstance(call, ModelCall) and call.chunks and isinstance(chunks := table.view(call.chunks), list):
            yield from _joined(chunks)


def _joined(chunks: list[Any]) -> Iterator[str]:
    """A chunk holds only the fields in which it differs from the one before."""
    fields, pieces = dict[str, Any](), defaultdict[str, list[str]](list)
    for chunk in (chunk for chunk in chunks if isinstance(chunk, dict)):
        fields |= chunk
        for name in ("text", "content", "tool_call_chunks", "additional_kwargs"):
            for key, text in _keyed_texts(fields.get(name), name):
                pieces[key].append(text)
    return map("".join, pieces.values())


def _keyed_texts(value: Any, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, part in value.items():
            yield from _keyed_texts(part, f"{key}.{name}")
    elif isinstance(value, list):
        for part in value:
            yield from _keyed_texts(part, key)
    elif isinstance(value, str):
        yield key, value
