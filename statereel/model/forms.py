"""Checks the plain values of an input or a context against its form."""

from collections.abc import Sequence
from typing import Any

from statereel.errors import Refused
from statereel.model.graph import FormField, InputKind

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "text": ((str,), "text"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
    "boolean": ((bool,), "true or false"),
}


def check_values(form: list[FormField], values: dict[str, Any], what: str) -> None:
    for item in form:
        value = values.get(item.name)
        if wanted := wanted_instead(value, item.kind, item.choices):
            raise Refused(f"The {what} field {item.name!r} takes {wanted}, not {value!r:.60}. Change it and try again.")


def wanted_instead(value: Any, kind: InputKind, choices: Sequence[Any] = ()) -> str | None:
    """What a field of this kind takes, if the value is something else.

    Only scalars and choices are judged: annotations on containers are often looser than the code that uses them.
    """
    if type(value) not in (str, int, float, bool, list, dict):
        return None
    if kind == "choice" and choices and value not in choices:
        return "one of " + ", ".join(map(repr, choices))
    if kind in _TYPES and type(value) not in _TYPES[kind][0]:
        return _TYPES[kind][1]
    return None


def holds_placeholder(value: Any) -> bool:
    """Whether a viewed value has a part that JSON could not hold."""
    if isinstance(value, dict):
        return value.keys() >= {"$type", "repr"} or any(map(holds_placeholder, value.values()))
    return isinstance(value, list) and any(map(holds_placeholder, value))
