"""Writes a recorded value as Python text that the Reducers page can parse. No class that it names is imported."""

import datetime
import math
from collections import deque
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from langchain_core.messages import BaseMessage

from statereel.codec.foreign import Foreign
from statereel.codec.json_view import MESSAGE_CLASSES, message_members, view_of
from statereel.codec.typed_values import USER_CLASS_PREFIX
from statereel.importers.checkpoints import Decoder
from statereel.model.json_text import brief
from statereel.model.python_source import PythonWriter, bracket
from statereel.model.values import Ref

_BY_REPR = (bytes, Decimal, UUID, ZoneInfo, datetime.date, datetime.time, datetime.timedelta, datetime.timezone)


class Literals(PythonWriter):
    """Writes values as literals.

    Afterwards, `has_own_classes` says whether the text names one of the graph's classes.
    """

    has_own_classes = False

    def ref(self, ref: Ref) -> str:
        table = self._table
        if module := table.module(ref):
            if not table.type(ref).isidentifier():
                return self._opaque(table.type(ref), table.view(ref))
            fields = {key: self.ref(item) for key, item in table.entries(ref).items()}
            return self._call_of(module, table.type(ref), self._keywords(fields))
        if table.kind(ref) not in ("object", "message") or not table.type(ref):
            return super().ref(ref)
        # An object's JSON view does not name the classes inside it, but its serialization does.
        kind, _, data = (table.blob(ref) or b"").partition(b":")
        try:
            value = Decoder().value(kind.decode(), data)
        except Exception:  # the value was stored for viewing only, or is damaged
            if table.kind(ref) == "message":
                return super().ref(ref)
            return self._opaque(table.type(ref), table.parsed(ref))
        return self.data(value)

    def data(self, value: Any) -> str:
        if isinstance(value, BaseMessage) and message_members(value)["type"] in MESSAGE_CLASSES:
            return self._message(message_members(value))
        if isinstance(value, Foreign):
            return self._instance(value)
        if isinstance(value, tuple):
            return "(" + "".join(f"{self.data(item)}, " for item in value).rstrip() + ")"
        if isinstance(value, set | frozenset | deque):
            items = list(value) if isinstance(value, deque) else sorted(value, key=repr)
            return f"{type(value).__name__}({self.data(items)})"
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        if isinstance(value, PurePath):
            return f"Path({self.data(str(value))})"
        if isinstance(value, _BY_REPR):
            return repr(value)
        if isinstance(value, dict | list | str | int | float | None):
            return super().data(value)
        return self._opaque(type(value).__name__, view_of(value))

    def _instance(self, value: Foreign) -> str:
        module, name = type(value).__module__, type(value).__name__
        if "Secret" in name or not name.isidentifier() or module.startswith("numpy"):
            return self._opaque(name, view_of(value))
        if hasattr(value, "model_dump"):
            parts = self._keywords({key: self.data(part) for key, part in value.data.items()})
        else:
            parts = [self.data(value.data)]
        return self._call_of(module, name, parts)

    def _call_of(self, module: str, name: str, parts: list[str]) -> str:
        is_document = name == "Document" and module.startswith("langchain")
        self.has_own_classes |= not is_document
        return bracket(f"{name}(" if is_document else f"{USER_CLASS_PREFIX}.{name}(", parts, ")")

    def _opaque(self, name: str, view: Any) -> str:
        text = view["repr"] if isinstance(view, dict) and "repr" in view else brief(view, 200)
        return f"Opaque({self.data(name)}, {self.data(text)})"
