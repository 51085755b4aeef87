"""Reads the type hints of a TypedDict, a dataclass or a Pydantic model, for forms and for deserializing."""

import dataclasses
import re
import types
import typing
from enum import Enum
from typing import Annotated, Any, Literal, NotRequired, Required, get_args, get_origin

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from statereel.codec.json_view import view_of
from statereel.compat.subgraphs import all_graphs
from statereel.model.graph import FormField, InputKind

_SCALARS: dict[Any, InputKind] = {str: "text", int: "integer", float: "number", bool: "boolean"}
_UNIONS = (typing.Union, types.UnionType)


def unwrap_type(hint: Any) -> Any:
    """Strips `Annotated`, `Required` and `NotRequired` from a type."""
    while get_origin(hint) in (Annotated, Required, NotRequired):
        hint = get_args(hint)[0]
    return hint


def options_of(hint: Any) -> list[Any]:
    """Returns the members of a union, or a list of the one type."""
    hint = unwrap_type(hint)
    return [unwrap_type(part) for part in get_args(hint)] if get_origin(hint) in _UNIONS else [hint]


def _is_message(hint: Any) -> bool:
    return any(isinstance(part, type) and issubclass(part, BaseMessage) for part in options_of(hint))


def type_name(hint: Any) -> str:
    """Writes a type as the app shows it, without module names."""
    hint = unwrap_type(hint)
    origin, parts = get_origin(hint), get_args(hint)
    if origin in _UNIONS:
        return "AnyMessage" if len(parts) > 4 and _is_message(hint) else " | ".join(map(type_name, parts))
    if origin is Literal:
        return " | ".join(map(repr, parts))
    if origin and parts:
        return f"{type_name(origin)}[{', '.join(map(type_name, parts))}]"
    return "None" if hint is type(None) else getattr(hint, "__name__", None) or re.sub(r"\w+\.", "", str(hint))


def _choices(hint: Any) -> list[Any]:
    if isinstance(hint, type) and issubclass(hint, Enum):
        return [member.value for member in hint]
    return list(get_args(hint)) if get_origin(hint) is Literal else []


def kind_of(hint: Any) -> tuple[InputKind, list[Any]]:
    """Returns the kind of form control that suits a type, and its choices if it has any."""
    options = [part for part in options_of(hint) if part is not type(None)]
    if any(
        get_origin(part) and any(map(_is_message, get_args(part))) and get_origin(part) is not dict for part in options
    ):
        return "messages", []
    if len(options) == 1 and (choices := _choices(options[0])):
        return "choice", view_of(choices)
    if options in ([int, float], [float, int]):
        return "number", []
    return (_SCALARS.get(options[0], "json") if len(options) == 1 and isinstance(options[0], type) else "json"), []


def hints_of(schema: Any) -> dict[str, Any]:
    """Returns a schema's fields with their types. If the hints cannot be resolved, every type is `Any`."""
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return {name: info.annotation for name, info in schema.model_fields.items()}
    try:
        return typing.get_type_hints(schema, include_extras=True) if isinstance(schema, type) else {}
    except Exception:
        return dict.fromkeys(getattr(schema, "__annotations__", {}), Any)


def data_classes_in(hints: list[Any]) -> dict[str, type]:
    """Returns, by name, the models, dataclasses, enums and named tuples that these types contain at any depth."""
    return {kind.__name__: kind for kind in reversed(_data_classes(hints))}


def _data_classes(hints: list[Any]) -> list[type]:
    found: list[type] = []
    seen: set[type] = set()
    todo = list(hints)
    while todo:
        hint = unwrap_type(todo.pop())
        todo += get_args(hint)
        if isinstance(hint, type) and hint not in seen:
            seen.add(hint)
            todo += hints_of(hint).values()
            if issubclass(hint, BaseModel | Enum) or dataclasses.is_dataclass(hint) or hasattr(hint, "_fields"):
                found.append(hint)
    return found


def declared_classes(graph: Any) -> set[tuple[str, str]]:
    """Returns the classes that the schemas of a graph and its subgraphs name. Only these may be built from imported
    data.
    """
    graphs = all_graphs(graph)
    hints = [getattr(item, "context_schema", None) for item in graphs]
    hints += [schema for item in graphs for schema in getattr(getattr(item, "builder", None), "schemas", ())]
    return {(kind.__module__, kind.__name__) for kind in _data_classes(hints)}


def returned_classes(function: Any) -> set[tuple[str, str]]:
    """Returns the module and name of each data class in a function's return annotation."""
    try:
        hint = typing.get_type_hints(function).get("return")
    except Exception:  # a name that is imported only for type checking
        hint = getattr(function, "__annotations__", {}).get("return")
    return {(kind.__module__, kind.__name__) for kind in _data_classes([hint])}


def form_of(schema: Any) -> list[FormField]:
    """Returns a form field for each field of a schema."""
    form = []
    for name, hint in hints_of(schema).items():
        kind, choices = kind_of(hint)
        form.append(FormField(name, kind, type_name(hint), choices=choices))
        _fill_default(form[-1], schema, hint)
    return form


def _made_by(factory: Any) -> Any:
    """Calls a default factory only if it is a built-in type, because describing a graph must not run the user's
    code.
    """
    return factory() if factory in (list, dict, set, tuple, str, int, float, bool) else dataclasses.MISSING


def _fill_default(item: FormField, schema: Any, hint: Any) -> None:
    default: Any = dataclasses.MISSING
    if issubclass(schema, BaseModel):
        info = schema.model_fields[item.name]
        item.required, item.description = info.is_required(), info.description or ""
        if not item.required:
            default = _made_by(info.default_factory) if info.default_factory else info.get_default()
    elif dataclasses.is_dataclass(schema):
        spec = schema.__dataclass_fields__[item.name]
        item.description = str(spec.metadata.get("description", ""))
        has_factory = spec.default_factory is not dataclasses.MISSING
        default = _made_by(spec.default_factory) if has_factory else spec.default
        item.required = default is dataclasses.MISSING and not has_factory and spec.init
    else:
        # With postponed annotations, __required_keys__ does not see NotRequired.
        item.required = item.name in getattr(schema, "__required_keys__", ()) and get_origin(hint) is not NotRequired
    if default is not dataclasses.MISSING:
        item.has_default, item.default = (
            True,
            view_of(default.value if isinstance(default, Enum) else default),
        )
