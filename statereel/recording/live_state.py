"""Turns a graph's live channels into the parts of a snapshot, in the same way after a step and after an edit.

Those are the state, LangGraph's bookkeeping, and the fields that a Pydantic schema rejects. LangGraph itself validates
only a node's input, so it never notices a bad value from the last node.
"""

from collections.abc import Callable, Container, Iterator
from copy import copy
from functools import lru_cache
from typing import Any

from langgraph.channels.untracked_value import UntrackedValue
from langgraph.types import Send
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, SchemaValidator

from statereel.codec.encoder import Encoder, json_text
from statereel.compat.channels import Bookkeeping, Channels
from statereel.model.records import WHOLE_STATE, Control
from statereel.model.values import Ref

_INLINE_VERSIONS = 2_000

_BUILT, _TO_BUILD = "<instance>", "<fields>"
_NOT_SCHEMAS = ("metadata", "serialization", "default", "config", "expected", "members")


def encode_state(encoder: Encoder, channels: Channels, ns: str) -> dict[str, Ref]:
    """Encodes each field of the state, and returns the refs by name."""
    return {name: encoder.put(value, name, ns) for name, value in channels.values().items()}


def record_control(encoder: Encoder, bookkeeping: Bookkeeping, ns: str, channels: Channels) -> Control:
    """Encodes the bookkeeping that LangGraph needs to continue from this checkpoint."""
    triggers = bookkeeping.channels
    return Control(
        channels={key: encoder.put(as_saved(value, channels), key, ns) for key, value in triggers.items()},
        versions=_put_versions(encoder, bookkeeping.versions, ns, "channel versions"),
        seen=_put_versions(encoder, bookkeeping.seen, ns, "versions seen"),
    )


def _put_versions(encoder: Encoder, versions: dict[str, Any], ns: str, name: str) -> Ref:
    """Writes the versions inline unless they are many. They differ at each step, so sharing them would save nothing."""
    text = json_text(versions)
    return "=" + text if len(text) <= _INLINE_VERSIONS else encoder.put(versions, name, ns)


def untracked_fields(channels: Channels) -> list[str]:
    return channels.fields_of_kind(UntrackedValue)


def as_saved(value: Any, channels: Channels) -> Any:
    """Returns the value as a checkpointer would save it, which leaves untracked fields out of a `Send` payload."""
    if isinstance(value, list) and value and isinstance(value[0], Send):
        return [as_saved(item, channels) for item in value]
    if not isinstance(value, Send) or not isinstance(value.arg, dict):
        return value
    untracked = value.arg.keys() & untracked_fields(channels)
    if not untracked:
        return value
    saved = copy(value)
    saved.arg = {key: part for key, part in value.arg.items() if key not in untracked}
    return saved


# Which fields a Pydantic state rejects


def type_faults(channels: Channels) -> dict[str, ErrorDetails]:
    """Returns the fields that break the schema's types or constraints.

    The schema's validators are not called. They can have side effects or change their input, and recording must change
    nothing.
    """
    return _faults(channels, lambda schema, values: _types_only(schema).validate_python(values))


def all_faults(channels: Channels) -> dict[str, ErrorDetails]:
    """Like `type_faults`, but also calls the validators. Use it only on a copy of the state that they may change."""
    return _faults(channels, lambda schema, values: schema(**values))


def faults_by_field(error: ValidationError, fields: Container[str]) -> dict[str, ErrorDetails]:
    """Returns the validation errors that concern these fields or the whole state, by field."""
    faults = {next((str(part) for part in f["loc"] if part != _TO_BUILD), WHOLE_STATE): f for f in error.errors()}
    return {name: fault for name, fault in faults.items() if name in fields or name == WHOLE_STATE}


def _faults(channels: Channels, validate: Any) -> dict[str, ErrorDetails]:
    found: dict[str, ErrorDetails] = {}
    for schema in channels.state_schemas():
        if not issubclass(schema, BaseModel):
            continue
        values = {name: value for name, value in channels.values().items() if name in schema.model_fields}
        try:
            validate(schema, values)
        except ValidationError as error:
            found |= faults_by_field(error, values)
        except Exception:
            continue  # a validator that crashes will say so itself, in the next node
    return found


@lru_cache(maxsize=64)
def _types_only(model: type[BaseModel]) -> SchemaValidator:
    return SchemaValidator(_without_code(model.__pydantic_core_schema__))


def _without_code(part: Any) -> Any:
    """Copies a core schema without the model's own functions. The copy accepts whatever those might accept."""
    if isinstance(part, list | tuple):
        return type(part)(map(_without_code, part))
    if not isinstance(part, dict):
        return part
    kind = part.get("type")
    if not isinstance(kind, str):
        return {key: _without_code(inner) for key, inner in part.items()}
    named = {"ref": part["ref"]} if "ref" in part else {}
    if kind == "function-after":
        return {"type": "chain", "steps": [_without_code(part["schema"])]} | named
    if kind.startswith(("function-", "call", "dataclass", "generator")) or callable(part.get("discriminator")):
        return {"type": "any"} | named
    schema = {key: inner if key in _NOT_SCHEMAS else _without_code(inner) for key, inner in part.items()}
    if kind == "default":
        return {"type": "default", "schema": schema["schema"], "default": None, "validate_default": False} | named
    if kind in ("list", "tuple", "set", "frozenset"):
        schema.pop("ref", None)
        guard = {"type": "no-info", "function": _unless_iterator}
        return {"type": "function-wrap", "function": guard, "schema": schema} | named
    if kind == "enum":
        schema.pop("missing", None)
    return _model_without_code(schema) | named if kind == "model" else schema


def _unless_iterator(value: Any, validate: Callable[[Any], Any]) -> Any:
    """Validates the value, unless it is an iterator, which validating would use up."""
    return value if isinstance(value, Iterator) else validate(value)


def _model_without_code(schema: dict[str, Any]) -> dict[str, Any]:
    if schema.get("custom_init"):
        return {"type": "any"}
    # Building the real class would call its post-init hook, and pydantic would reuse its whole validator.
    stand_in = type(schema["cls"].__name__, (), {})
    built = {key: schema[key] for key in ("type", "schema", "config", "root_model") if key in schema}
    return {
        "type": "tagged-union",
        "choices": {_BUILT: {"type": "any"}, _TO_BUILD: built | {"cls": stand_in}},
        "discriminator": lambda value: _BUILT if isinstance(value, schema["cls"]) else _TO_BUILD,
    }
