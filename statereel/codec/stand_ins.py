"""Keeps LangGraph's serializer from running the code of a value's class, which may change the recorded program.

It computes each computed field, and asks each object for five methods that it may lack, which calls `__getattr__`.
"""

from typing import Any

from pydantic import BaseModel

from statereel.codec.encoded import are_same_objects
from statereel.codec.foreign import foreign
from statereel.codec.keys import SEQUENCES, is_secret
from statereel.codec.reprs import has_computed_fields
from statereel.codec.splitting import is_record_class
from statereel.codec.view import members


def for_serializer(value: Any) -> Any:
    """The value, or a stand-in that is read back as the same. Raises if only the value's own code could say."""
    kind: type = type(value)
    if value is None or issubclass(kind, str | int | float | bytes) or is_secret(value):
        return value
    if issubclass(kind, dict):
        return _with_fields(value, dict(dict.items(value)), _has_getattr(kind))
    if issubclass(kind, SEQUENCES):
        return _with_items(value, list(value))
    if is_record_class(kind):  # type: ignore[arg-type]
        has_own_code = has_computed_fields(kind) if issubclass(kind, BaseModel) else _has_getattr(kind)
        return _with_fields(value, members(value) or {}, has_own_code)
    if has_computed_fields(kind) and kind.model_dump is BaseModel.model_dump:  # type: ignore[attr-defined]
        # Its author says how it is written. For a round trip, Pydantic leaves the computed fields out.
        return foreign(kind.__module__, kind.__name__, value.model_dump(round_trip=True))
    if _has_getattr(kind) and not hasattr(kind, "model_dump"):
        raise TypeError(kind.__name__)
    return value


def _with_fields(value: Any, fields: dict[Any, Any], has_own_code: bool) -> Any:
    kind, parts = type(value), {name: for_serializer(part) for name, part in fields.items()}
    if not has_own_code and are_same_objects(list(parts.values()), fields.values()):
        return value
    return parts if issubclass(kind, dict) else foreign(kind.__module__, kind.__name__, parts)


def _with_items(value: Any, items: list[Any]) -> Any:
    kind, parts = type(value), [for_serializer(item) for item in items]
    if are_same_objects(parts, items):
        return value
    if hasattr(kind, "_fields"):
        return foreign(kind.__module__, kind.__name__, dict(zip(kind._fields, parts, strict=True)))
    return parts if issubclass(kind, list | tuple) else foreign(kind.__module__, kind.__name__, parts, by_keyword=False)


def _has_getattr(kind: type) -> bool:
    return any("__getattr__" in vars(base) for base in kind.__mro__)
