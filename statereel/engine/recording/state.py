"""Reading a graph's live state, the same way after a step and after an edit."""

from copy import copy
from typing import Any

from langgraph.channels.untracked_value import UntrackedValue
from langgraph.types import Send

from statereel.adapter.channels import Bookkeeping, Channels
from statereel.codec.encoder import Encoder
from statereel.codec.leaves import json_text
from statereel.model.records import Control
from statereel.model.values import Ref

_INLINE_VERSIONS = 2_000


def encode_state(encoder: Encoder, channels: Channels, ns: str) -> dict[str, Ref]:
    return {name: encoder.put(value, name, ns) for name, value in channels.values().items()}


def record_control(encoder: Encoder, bookkeeping: Bookkeeping, ns: str, channels: Channels) -> Control:
    triggers = bookkeeping.channels
    return Control(
        channels={key: encoder.put(as_saved(value, channels), key, ns) for key, value in triggers.items()},
        versions=_put_versions(encoder, bookkeeping.versions, ns, "channel versions"),
        seen=_put_versions(encoder, bookkeeping.seen, ns, "versions seen"),
    )


def _put_versions(encoder: Encoder, versions: dict[str, Any], ns: str, name: str) -> Ref:
    """They differ at each step, so a node of their own would save nothing unless they are many."""
    text = json_text(versions)
    return "=" + text if len(text) <= _INLINE_VERSIONS else encoder.put(versions, name, ns)


def untracked_fields(channels: Channels) -> list[str]:
    return channels.fields_of_kind(UntrackedValue)


def as_saved(value: Any, channels: Channels) -> Any:
    """A checkpointer leaves untracked fields out of a Send's payload too."""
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
