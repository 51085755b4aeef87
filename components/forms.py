"""Forms generated from a schema. Their values are read from the session, so a form need not be drawn to be read."""

from dataclasses import dataclass, replace
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from components import browser_session
from components.page_layout import encodable, plain
from statereel.errors import Refused
from statereel.model import json_text
from statereel.model.graph import FormField

_UNSET: Any = object()
_MOST_UNFOLDED = 5
_LONGEST_LINE = 80
# The buttons inherit their background colour, so that they hide the fields that scroll under them in any theme.
_IN_VIEW = """<style>
:is([data-testid=stSidebar], [data-testid=stDialog] > div) :has([class*=st-key-in-view]) { background-color: inherit; }
[data-testid=stDialog] > div:has([class*=st-key-in-view]) { overflow: clip; }
[data-testid=stSidebarContent], [data-testid=stDialog] { scroll-padding-block: 4rem; }
[data-testid=stLayoutWrapper]:has(> [class*=st-key-in-view]) {
  position: sticky; top: 0; bottom: 0; z-index: 2; margin-block: -0.3rem; padding-block: 0.3rem;
}
[class*=st-key-in-view] [data-testid=stAlert] { max-height: 30vh; overflow-y: auto; }
</style>"""


def always_in_view(name: str) -> DeltaGenerator:
    """Returns a container for a form's buttons, which stays at the edge of the window while the form scrolls."""
    st.html(_IN_VIEW)
    return st.container(key=f"in-view-{name}")


@dataclass
class Form:
    """One widget for each field. `start` has the initial values, and `what` is the start of each label."""

    fields: list[FormField]
    start: dict[str, Any]
    what: str
    key: str

    def draw(self) -> None:
        """Draws the form. A long one shows the required fields, and puts the optional ones in an expander."""
        is_long = len(self.fields) > _MOST_UNFOLDED
        folded = [item for item in self.fields if is_long and not item.required]
        noun = "field" if len(folded) == 1 else "fields"
        self.draw_folding(folded, f"{self.what} · {len(folded)} optional {noun}")

    def draw_folding(self, folded: list[FormField], label: str) -> None:
        """Draws the form with the `folded` fields in an expander."""
        for item in self.fields:
            if item not in folded:
                self._draw(item)
        replace(self, fields=folded)._draw_folded(label)

    def _draw_folded(self, label: str) -> None:
        if not self.fields:
            return
        if changed := sum(map(self._differs, self.fields)):
            label += f", **{changed} changed**"
        # The key keeps it open when its label changes.
        with st.expander(label, key=f"{self.key} {self.what} fold", type="compact"):
            for item in self.fields:
                self._draw(item)

    def read(self, strict: bool = True) -> dict[str, Any]:
        """Returns the typed values. An empty box leaves its key out, so that the schema's default applies.

        Text that does not fit its field is refused if `strict`, and otherwise returned as it was typed.
        """
        values = {item.name: self._read(item, strict) for item in self.fields}
        return {name: value for name, value in values.items() if value is not _UNSET}

    def _key(self, item: FormField) -> str:
        return f"{self.key} {self.what} {item.name}"

    def _differs(self, item: FormField) -> bool:
        """Returns whether the field's value differs from its default."""
        value = self._read(item, strict=False)
        return value is not _UNSET and value != item.default

    def _options(self, item: FormField) -> list[Any] | None:
        """Returns the choices for a select box, or None if the field needs a text box because none of them fits."""
        options = item.choices or [True, False]
        value = self.start.get(item.name)
        return options if item.kind in ("boolean", "choice") and (value is None or value in options) else None

    def _shown(self, item: FormField) -> Any:
        value = self.start.get(item.name)
        if self._options(item):
            return value
        if value is None:
            # A long default such as a system prompt is usually edited, not retyped, so the box starts with it.
            return encodable(item.default) if item.kind == "text" and _is_prompt_sized(item.default) else ""
        is_text = item.kind in ("text", "choice") and isinstance(value, str)
        return encodable(value if is_text else json_text.dumps(value))

    def _draw(self, item: FormField) -> None:
        label, shown = plain(f"{self.what} · {item.name}"), self._shown(item)
        shared: dict[str, Any] = {
            "key": self._key(item),
            "persist_state": "session",
            "help": plain(" ".join(filter(None, [item.type + ".", item.description]))),
            "placeholder": f"default: {json_text.brief(item.default, 40)}" if item.has_default else item.type,
        }
        if options := self._options(item):
            st.selectbox(label, options, None if shown is None else options.index(shown), **shared)
        elif item.kind in ("json", "messages"):
            st.text_area(f"{label} (JSON)", shown, height=80, **shared)
        elif _is_prompt_sized(shown) or _is_prompt_sized(item.default):
            st.text_area(label, shown, height=160, **shared)
        else:
            st.text_input(label, shown, **shared)

    def _read(self, item: FormField, strict: bool) -> Any:
        typed = browser_session.get(self._key(item), self._shown(item))
        if typed == self._shown(item):
            return self.start.get(item.name, _UNSET)
        if self._options(item):
            return _UNSET if typed is None else typed
        if not typed.strip():
            return _UNSET
        try:
            return _parsed(item, typed, self.what)
        except Refused:
            if strict:
                raise
            return typed


@dataclass
class JsonBox:
    """A text area that holds one JSON value."""

    label: str
    start: Any
    key: str

    @property
    def _shown(self) -> str:
        return "" if self.start is None else json_text.dumps(self.start, indent=2)

    def draw(self) -> None:
        height: Any = "content" if len(self._shown) < 200 else 140
        st.text_area(self.label, self._shown, key=self.key, persist_state="session", height=height)

    def read(self) -> Any:
        """Returns the parsed value, or None if the box is empty."""
        text = browser_session.get(self.key, self._shown)
        return json_text.parse(text, self.label) if text.strip() else None


def _is_prompt_sized(value: Any) -> bool:
    return isinstance(value, str) and (len(value) > _LONGEST_LINE or "\n" in value)


def _parsed(item: FormField, text: str, what: str) -> Any:
    name = f"The {what.lower()} field {item.name!r}"
    if item.kind in ("text", "choice"):
        return text
    if item.kind not in ("integer", "number"):
        return json_text.parse(text, name)
    for convert in (int, float) if item.kind == "number" else (int,):
        try:
            return convert(text)
        except ValueError:
            continue
    wanted = "a number" if item.kind == "number" else "a whole number"
    raise Refused(f"{name} takes {wanted}, not {text!r:.60}. Change it and try again.")
