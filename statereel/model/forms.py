"""Checks the plain values of an input or a context against its form."""

from typing import Any

from statereel.errors import Refused
from statereel.model.graph import FormField

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "text": ((str,), "text"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
    "boolean": ((bool,), "true or false"),
}


def check_values(form: list[FormField], values: dict[str, Any], what: str) -> None:
    """Only scalars and choices: annotations on containers are often looser than the code that uses them."""
    for item in form:
        value = values.get(item.name)
        if type(value) not in (str, int, float, bool, list, dict):
            continue
        if item.kind == "choice" and value not in item.choices:
            wanted = "one of " + ", ".join(map(repr, item.choices))
        elif item.kind in _TYPES and type(value) not in _TYPES[item.kind][0]:
            wanted = _TYPES[item.kind][1]
        else:
            continue
        raise Refused(f"The {what} field {item.name!r} takes {wanted}, not {value!r:.60}. Change it and try again.")


def holds_placeholder(value: Any) -> bool:
    """Whether a viewed value has a part that JSON could not hold."""
    if isinstance(value, dict):
        return value.keys() >= {"$type", "repr"} or any(map(holds_placeholder, value.values()))
    return isinstance(value, list) and any(map(holds_placeholder, value))
