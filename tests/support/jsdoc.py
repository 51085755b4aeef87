"""Makes components/player/types.js from the Python types of what the player is sent.

Run `python -m tests.support.jsdoc` after changing one.
"""

import dataclasses
import importlib
import json
import pkgutil
import types
import typing
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired

import statereel.view
from statereel.checks.repairs import Repair
from statereel.model.calls import ReplayMode
from statereel.model.records import Finding
from statereel.model.values import Ref

PATH = Path(__file__).parents[2] / "components" / "player" / "types.js"
_HEAD = "// Made from the types in statereel/view by `python -m tests.support.jsdoc`. Do not edit it.\n"
_SIMPLE = {str: "string", int: "number", float: "number", bool: "boolean", type(None): "null", Any: "any"}


def _typed_dicts():
    for found in pkgutil.iter_modules(statereel.view.__path__, "statereel.view."):
        members = vars(importlib.import_module(found.name)).values()
        yield from (kind for kind in members if typing.is_typeddict(kind) and kind.__module__ == found.name)


def _members(kind):
    return typing.get_args(kind) if typing.get_origin(kind) in (typing.Union, types.UnionType) else (kind,)


class _Writer:
    def __init__(self):
        shapes = list(_typed_dicts())
        self.additions = {kind.extends.record: kind for kind in shapes if hasattr(kind, "extends")}
        self.todo = [*(kind for kind in shapes if not hasattr(kind, "extends")), Finding, Repair]

    def text(self):
        aliases = {"Ref": "string", "ReplayMode": self.type(ReplayMode)}
        typedefs = {name: f"/** @typedef {{{meaning}}} {name} */\n" for name, meaning in aliases.items()}
        for kind in self.todo:  # it grows on the way
            assert kind.__name__ not in typedefs, f"Two types are named {kind.__name__}"
            lines = "".join(f" * @property {line}\n" for line in self.properties(kind).values())
            typedefs[kind.__name__] = f"/**\n * @typedef {{object}} {kind.__name__}\n{lines} */\n"
        return "\n".join([_HEAD, *(typedefs[name] for name in sorted(typedefs)), "export {};\n"])

    def properties(self, kind):
        hints, lines = typing.get_type_hints(kind, include_extras=True), {}
        if typing.is_typeddict(kind):
            for name, hint in hints.items():
                lines[name] = self.line(name, _members(hint), typing.get_origin(hint) is NotRequired)
            return lines
        added = self.additions.get(kind)
        for field in dataclasses.fields(kind):
            if added and field.name in added.extends.without:
                continue
            hint = hints[field.name]
            aliases = [item.alias for item in getattr(hint, "__metadata__", ()) if hasattr(item, "alias")]
            name = aliases[0] if aliases else field.name
            has_default = field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING
            members = [item for item in _members(hint) if item is not type(None) or field.default is not None]
            lines[name] = self.line(name, members, has_default)
        return lines | (self.properties(added) if added else {})

    def line(self, name, members, is_optional):
        return f"{{{' | '.join(map(self.type, members))}}} {f'[{name}]' if is_optional else name}"

    def type(self, kind):
        origin, given = typing.get_origin(kind), typing.get_args(kind)
        if kind == Ref:
            return "Ref"
        if origin in (Annotated, NotRequired):
            return self.type(given[0])
        if origin is Literal:
            return " | ".join(map(json.dumps, given))
        if len(_members(kind)) > 1:
            return " | ".join(map(self.type, given))
        if origin is list or (origin is tuple and given[-1] is ...):
            return f"Array<{self.type(given[0])}>"
        if origin is tuple:
            return f"[{', '.join(map(self.type, given))}]"
        if origin is dict:
            return f"Record<{self.type(given[0])}, {self.type(given[1])}>"
        if kind in _SIMPLE:
            return _SIMPLE[kind]
        if kind not in self.todo:
            self.todo.append(kind)
        return kind.__name__


def typedefs():
    return _Writer().text()


if __name__ == "__main__":
    PATH.write_text(typedefs(), encoding="utf-8")
