"""The sidebar's forms for input, context and config. They start with the values of the run on screen."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from components import browser_session
from components.forms import Form, JsonBox
from components.page_layout import encodable, plain
from statereel.errors import Refused, unknown
from statereel.model import json_text
from statereel.model.graph import Example, FormField, GraphInfo
from statereel.model.messages import text_of


@dataclass
class Input:
    """A graph's input, split into the prompt and the rest."""

    prompt: str | None = None
    rest: Any = None
    shape: dict[str, Any] | None = None
    """The prompt's message, if it was a plain dict. Reducers other than add_messages keep such a message a dict."""

    @classmethod
    def split(cls, graph: GraphInfo, whole: Any) -> "Input":
        """Takes the prompt out of a whole input. `whole` is the inverse."""
        name = graph.prompt_field
        value = whole if graph.bare_input else whole.get(name) if isinstance(whole, dict) else None
        others = (
            {} if graph.bare_input or not isinstance(whole, dict) else {k: v for k, v in whole.items() if k != name}
        )
        if name and isinstance(value, str):
            return cls(value, others or None)
        prompt = _prompt_in(value[-1]) if name and _is_chat(graph) and isinstance(value, list) and value else None
        if prompt is None or value is None:
            return cls(None, whole)
        shape = value[-1] if "role" in value[-1] else None
        if graph.bare_input:
            return cls(prompt, value[:-1] or None, shape)
        return cls(prompt, others | ({name: value[:-1]} if value[:-1] else {}), shape)

    def whole(self, graph: GraphInfo) -> Any:
        name = graph.prompt_field
        if not name or not self.prompt:
            return self.rest
        earlier = self.rest if graph.bare_input else (self.rest or {}).get(name)
        earlier = earlier if isinstance(earlier, list) else [earlier] if earlier else []
        value = (
            [*earlier, (self.shape or {"type": "human"}) | {"content": self.prompt}] if _is_chat(graph) else self.prompt
        )
        return value if graph.bare_input else (self.rest or {}) | {name: value}


def _is_chat(graph: GraphInfo) -> bool:
    return any(item.name == graph.prompt_field and item.kind == "messages" for item in graph.input_form)


def _prompt_in(message: Any) -> str | None:
    is_human = isinstance(message, dict) and message.get("type", message.get("role")) in ("human", "user")
    return text_of(message["content"]) if is_human and isinstance(message.get("content"), str) else None


@dataclass
class InitialValues:
    """The forms' initial values, from the run on screen or else from the graph's example."""

    owner: str
    """The id of a tree of runs, or a graph's name. Each owner has its own drafts."""
    input: Input = field(default_factory=Input)
    context: Any = None
    config: Any = None

    @classmethod
    def of_example(cls, name: str, example: Example | None) -> "InitialValues":
        example = example or Example()
        return cls(name, Input(example.prompt, example.input), example.context)


class FormPart(ABC):
    """A value that can be typed in a form or as raw JSON. It is carried over when the user switches between the two."""

    name = ""

    def __init__(self, owner: str, start: Any) -> None:
        self._draft = browser_session.draft(self.name, owner, start)
        self.raw, self.start, self.key = browser_session.get(f"{self._draft} carried", (False, start, self._draft))

    @abstractmethod
    def draw(self) -> None: ...

    @abstractmethod
    def read(self, strict: bool = True) -> Any: ...

    def carried(self, raw: bool) -> Any:
        """Returns the value to start from after switching to or from raw JSON. Refuses if it cannot be carried over."""
        return self.read(strict=not raw)

    def switch(self, raw: bool, start: Any) -> None:
        self.raw, self.start, self.key = raw, start, f"{self.key}+"
        browser_session.put(f"{self._draft} carried", (self.raw, self.start, self.key))

    def remember(self) -> None:
        with suppress(Refused):
            browser_session.typed(self.name, self.read())


class InputPart(FormPart):
    """The graph's input: a Prompt box if the graph takes one, and a form for the other fields."""

    name = "input"

    def __init__(self, initial: InitialValues, graph: GraphInfo, asks_prompt: bool) -> None:
        super().__init__(initial.owner, initial.input)
        self._graph, self._asks = graph, asks_prompt and graph.prompt_field is not None

    def _start(self) -> Input:
        return self.start if self._asks else Input(None, self.start.whole(self._graph))

    def _form(self) -> Form:
        graph, rest = self._graph, self._start().rest
        if graph.bare_input:
            values = {} if rest is None else {item.name: rest for item in graph.input_form[:1]}
        else:
            values = rest if isinstance(rest, dict) else {}
        shown = [i for i in graph.input_form if not self._asks or i.name != graph.prompt_field or i.name in values]
        return Form(shown, values, "Input", self.key)

    def _box(self) -> JsonBox:
        whole = self.start.whole(self._graph)
        return JsonBox("Input (JSON)", {} if whole is None and not self._graph.bare_input else whole, f"{self.key} raw")

    def draw(self) -> None:
        if self.raw:
            self._box().draw()
            return
        form = self._form()
        if self._asks:
            name = self._graph.prompt_field
            label = "Prompt" if name == "messages" else plain(f"Prompt · {name}")
            start = encodable(self.start.prompt or "")
            st.text_area(label, start, height=74, key=f"{self.key} prompt", persist_state="session")
            form.draw_folding([item for item in form.fields if not self._is_needed(item)], "Other input fields")
        else:
            form.draw()

    def _is_needed(self, item: FormField) -> bool:
        """Returns whether the user must fill in this field. One with a reducer starts empty even if it is required."""
        declared = self._graph.find_field(item.name)
        return item.required and not (declared and declared.reducer)

    def read(self, strict: bool = True) -> Input:
        if self.raw:
            whole = self._box().read()
            if whole is None:
                raise Refused("Input (JSON) is empty. Type the graph's input, or {} for none.")
            return Input(None, whole)
        prompt = browser_session.get(f"{self.key} prompt", self.start.prompt or "") if self._asks else None
        given: Any = self._form().read(strict)
        if self._graph.bare_input:
            given = next(iter(given.values()), None)
        return Input(None if given and not (prompt or "").strip() else prompt, given, self.start.shape)

    def carried(self, raw: bool) -> Input:
        if raw:
            return self.read(strict=False)
        whole = self._box().read()
        if not self._graph.bare_input:
            _check_fits(whole or {}, self._graph.input_form, "input")
        return Input.split(self._graph, whole)


class ContextPart(FormPart):
    """The run's context."""

    name = "context"

    def __init__(self, initial: InitialValues, fields: list[FormField]) -> None:
        super().__init__(initial.owner, initial.context or {})
        self._fields = fields

    def _form(self) -> Form:
        start = self.start if isinstance(self.start, dict) else {}
        # A graph with no context schema, or a loose one, takes keys that it does not declare.
        declared = {item.name for item in self._fields}
        extra = [FormField(name, "text" if isinstance(start[name], str) else "json") for name in start]
        return Form([*self._fields, *(item for item in extra if item.name not in declared)], start, "Context", self.key)

    def _control(self) -> Form | JsonBox:
        if self.raw or not isinstance(self.start, dict):
            return JsonBox("Context (JSON)", self.start or None, f"{self.key} raw")
        return self._form()

    def draw(self) -> None:
        self._control().draw()

    def read(self, strict: bool = True) -> Any:
        control = self._control()
        value = control.read(strict) if isinstance(control, Form) else control.read()
        return {} if value is None else value


def _check_fits(values: Any, fields: list[FormField], what: str) -> None:
    if not isinstance(values, dict):
        raise Refused(f"The form cannot show the {what} {json_text.brief(values)}. Make it a JSON object.")
    names = [item.name for item in fields]
    if undeclared := [name for name in values if name not in names]:
        raise unknown(f"{what} field", undeclared[0], names)


def raw_toggle(parts: list[FormPart]) -> Refused | None:
    """Draws the raw JSON toggle, which switches all parts or none. Returns any refusal for the caller to show."""
    raw, refusal = bool(browser_session.get("raw input")), None
    try:
        starts = [(part, part.carried(raw)) for part in parts if part.raw != raw]
    except Refused as error:
        refusal = error
        browser_session.put("raw input", not raw)
    else:
        for part, start in starts:
            part.switch(raw, start)
    st.toggle("Input and context as raw JSON", key="raw input", persist_state="session")
    return refusal


def config_box(initial: InitialValues) -> JsonBox:
    """Returns the box for the config's `configurable`."""
    start = initial.config or None
    return JsonBox("Config (configurable, as JSON)", start, browser_session.draft("config", initial.owner, start))
