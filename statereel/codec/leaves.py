"""A value that is kept whole, as one node."""

from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from pydantic_core import PydanticSerializationError, to_json

from statereel.codec.foreign import foreign
from statereel.codec.guards import is_array
from statereel.codec.serial import find_flaw, reveals, serialize, serialize_object
from statereel.codec.view import (
    MESSAGE_CLASSES,
    TOO_TANGLED,
    Look,
    are_json_scalars,
    is_json,
    look_at,
    message_members,
    placeholder,
)
from statereel.limits import VALUE_BYTES
from statereel.model.jsontext import dumps
from statereel.model.values import Kind, Node, Ref, Values

_CONSTANTS = {None: "=null", True: "=true", False: "=false"}
_STANDARD_MESSAGES = frozenset(MESSAGE_CLASSES.values())


def json_text(data: Any) -> str:
    """As `dumps`, and many times faster for numbers and long texts."""
    try:
        return to_json(data).decode()
    except PydanticSerializationError:  # a lone surrogate
        return dumps(data)


def atom_ref(table: Values, value: Any) -> Ref:
    """For None, a number or a short text. A step has dozens of these, so the usual ones take a short way."""
    kind = type(value)
    if value is None or kind is bool:
        return _CONSTANTS[value]
    if kind is int and value.bit_length() < 64:
        return f"={value}"
    if kind is str and value.isascii():
        return table.add_leaf(Node("json", json_text(value)))
    return table.add_leaf(leaf_of(value).node)


class Leaf(NamedTuple):
    node: Node
    is_tangle: bool = False


def leaf_of(value: Any) -> Leaf:
    if _raw_size(value) > VALUE_BYTES:
        return Leaf(_too_large(value))
    kind: Kind = "message" if issubclass(type(value), BaseMessage) else "object"
    try:
        data = message_members(value) if type(value) in _STANDARD_MESSAGES else value
        if is_json(data):
            flaw = find_flaw(value) if serialize(data) is None else None  # an integer past 64 bits, say
            node = Node("message" if kind == "message" else "json", json_text(data), flaw=flaw)
            return Leaf(node if len(node.text) <= VALUE_BYTES else _too_large(value))
        look = look_at(value)
    except Exception:  # a value whose own code raises, or that another thread is changing
        keys: set[str] = set()
        look = Look(placeholder(value, keys=keys), keys)
    if kind == "message" and "$type" in look.view:
        kind = "object"
    return Leaf(_with_blob(value, kind, look), look.is_tangle)


def _with_blob(value: Any, kind: Kind, look: Look) -> Node:
    text, name = json_text(look.view), type(value).__name__
    if len(text) > VALUE_BYTES:
        return _too_large(value)
    if look.is_tangle:
        return Node(kind, text, name, flaw=f" {name}")
    if type(value) in (set, frozenset) and are_json_scalars(list(value)):
        # A set's own order changes as it grows, and from process to process.
        blob = serialize(foreign("builtins", name, look.view, by_keyword=False))
    else:
        blob = serialize_object(value)
    if blob is None:
        return Node(kind, text, name, flaw=find_flaw(value))
    if len(blob) > VALUE_BYTES:
        return _too_large(value)
    return Node(kind, text, name, blob=None if reveals(blob, look.keys) else blob)


def _raw_size(value: Any) -> int:
    if issubclass(type(value), str | bytes | bytearray):
        return len(value)
    return int(value.nbytes) if is_array(value) else 0


def too_tangled(value: Any) -> Node:
    return _with_blob(value, "object", Look(placeholder(value, TOO_TANGLED), set(), is_tangle=True))


def _too_large(value: Any) -> Node:
    text = dumps(placeholder(value, f"<over {VALUE_BYTES // 10**6} MB, and not recorded>"))
    return Node("object", text, f"{type(value).__name__} over the size limit")
