"""Calls LangGraph's serializer, and limits which classes it may build when it loads a value."""

import inspect
import logging
from collections.abc import Collection
from contextvars import ContextVar
from typing import Any

from langgraph.checkpoint.serde import jsonplus
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from statereel.compat.packed_classes import ALLOWLIST, ClassName, named_in, unlisted_class
from statereel.compat.versions import find

_WRITER = JsonPlusSerializer()
_HAS_ALLOWLIST = ALLOWLIST in inspect.signature(JsonPlusSerializer).parameters

_is_loading: ContextVar[bool] = ContextVar("statereel_is_loading", default=False)

# The caller of `loads` decides which classes may be built, so LangGraph's logged advice about that would mislead.
logging.getLogger(jsonplus.__name__).addFilter(lambda record: not _is_loading.get() or ALLOWLIST not in str(record.msg))


class NotAllowed(Exception):
    """The data names a class that may not be built. The argument is its name."""


def dumps(value: Any) -> tuple[str, bytes]:
    """Returns the name of the format and the serialized value, as a checkpointer would save them."""
    kind, data = _WRITER.dumps_typed(value)
    return kind, bytes(data)


def loads(kind: str, data: bytes, *, classes: Collection[ClassName] | None) -> Any:
    """Deserializes a value, building only harmless types and `classes`.

    With `classes=None` the data may name any class. Use that only for what statereel recorded itself.
    """
    options: dict[str, Any] = {}
    if _HAS_ALLOWLIST:
        options[ALLOWLIST] = True if classes is None else classes or None
    elif classes is not None and kind == "msgpack" and (name := unlisted_class(data, classes)):
        raise NotAllowed(name)
    token = _is_loading.set(True)
    try:
        return JsonPlusSerializer(**options).loads_typed((kind, data))
    finally:
        _is_loading.reset(token)


def missing_library_class(data: bytes) -> str | None:
    """Returns a LangGraph or LangChain class that the data names but the installed version lacks.

    The serializer would silently load an instance of such a class as None.
    """
    for _, module, name, _ in named_in(data):
        if module.partition(".")[0] in ("langgraph", "langchain", "langchain_core") and not find(module, name):
            return f"{module}.{name}"
    return None
