"""Forms made from a schema. Each returns a function that reads it, or refuses and names the field."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from components.text import encodable, plain
from statereel.errors import Refused
from statereel.model import jsontext
from statereel.model.graph import FormField

Reader = Callable[[], dict[str, Any]]
_UNSET: Any = object()


def schema_form(form: list[FormField], values: dict[str, Any], what: str, key: str) -> Reader:
    """An empty box leaves its key out, so that the schema's default applies."""
    boxes = {item.name: _box(item, values.get(item.name, _UNSET), what, f"{key} {what} {item.name}") for item in form}
    return lambda: {name: value for name, read in boxes.items() if (value := read()) is not _UNSET}


def json_box(label: str, value: Any, key: str) -> Callable[[], Any]:
    start = "" if value is None else jsontext.dumps(value, indent=2)
    text = st.text_area(label, start, key=key, persist_state="session", height="content" if len(start) < 200 else 140)
    return lambda: jsontext.parse(text, label) if text.strip() else None


def _box(item: FormField, value: Any, what: str, key: str) -> Callable[[], Any]:
    label = plain(f"{what} · {item.name}")
    shared: dict[str, Any] = {
        "key": key,
        "persist_state": "session",
        "help": plain(" ".join(filter(None, [item.type + ".", item.description]))),
        "placeholder": f"default: {jsontext.brief(item.default, 40)}" if item.has_default else item.type,
    }
    if item.kind in ("boolean", "choice"):
        options = item.choices or [True, False]
        chosen = st.selectbox(label, options, options.index(value) if value in options else None, **shared)
        return lambda: _UNSET if chosen is None else chosen
    start = (
        "" if value is _UNSET else value if item.kind == "text" and isinstance(value, str) else jsontext.dumps(value)
    )
    if item.kind in ("json", "messages") or "\n" in start:
        text = st.text_area(label + " (JSON)" * (item.kind != "text"), encodable(start), height=80, **shared)
    else:
        text = st.text_input(label, encodable(start), **shared)
    return lambda: _read(item, text, what) if text.strip() else _UNSET


def _read(item: FormField, text: str, what: str) -> Any:
    name = f"The {what.lower()} field {item.name!r}"
    if item.kind == "text":
        return text
    if item.kind not in ("integer", "number"):
        return jsontext.parse(text, name)
    for convert in (int, float) if item.kind == "number" else (int,):
        try:
            return convert(text)
        except ValueError:
            continue
    wanted = "a number" if item.kind == "number" else "a whole number"
    raise Refused(f"{name} takes {wanted}, not {text!r:.60}. Change it and try again.")
