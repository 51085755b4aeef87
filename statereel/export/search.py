"""Works out what has to leave an export: the secrets in the runs, and what the redacted fields say."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from statereel.export.contents import snapshots_of, texts_in, unfinished_writes, unpacked, with_parts
from statereel.export.masking import is_secret_name, named_secrets, secrets_in
from statereel.model.graph import GraphInfo
from statereel.model.messages import calls_of
from statereel.model.run import Run
from statereel.model.values import Ref
from statereel.model.walk import contents_of

_HIDDEN_BY_REPR = re.compile(rb"types[\xa6\xa9\xab]Secret")  # in msgpack: the module, a length, the class
_FIELD_LIKE = re.compile(r"\$?[a-z][a-zA-Z_]*")
_BETWEEN_TEXTS = "\n|\n"  # no rule reads across this
# What messages and records are made of. Without these words a run could not be shown.
_OWN_WORDS = (
    "type id content name args text repr human ai system tool function chat remove tool_call tool_calls tool_call_id "
    "invalid_tool_calls success error additional_kwargs node arg unknown float __start__ __end__"
)


@dataclass
class Secrets:
    texts: set[str] = field(default_factory=set)
    hidden: int = 0
    """Values that hide one in their resuming form alone, as earlier releases stored a SecretStr."""


@dataclass
class Redacted:
    texts: set[str] = field(default_factory=set)
    """To be removed wherever they stand."""
    common: set[str] = field(default_factory=set)
    """Too short or too common for that: they are only looked for."""
    whole: set[Ref] = field(default_factory=set)
    """Messages and other compound values, which also travel alone: to a model, or in a Send."""


def find_secrets(runs: list[Run]) -> Secrets:
    table = runs[0].table
    heads = [record for run in runs for record in (run.summary(), *run.invocations, *run.halts)]
    named, texts = contents_of([*snapshots_of(runs), *heads])
    refs = with_parts(table, (ref for _, ref in named))
    named += [entry for ref in refs if table.kind(ref) == "dict" for entry in table.entries(ref).items()]
    leaves = [ref for ref in refs if table.is_leaf(ref)]
    values = [*map(table.parsed, leaves), *(unpacked(table, ref) for ref in leaves)]
    values += [{name: table.view(ref)} for name, ref in set(named) if name and is_secret_name(name)]
    for graph in _graphs(runs):
        values += [{item.name: item.default} for item in (*graph.input_form, *graph.context_form)]
    found = {secret for value in values for secret in named_secrets(value)}
    found |= secrets_in(_BETWEEN_TEXTS.join(sorted({*texts, *texts_in(values)})))
    blobs = [blob for ref in leaves if (blob := table.blob(ref))]
    return Secrets(_distinct(found), sum(bool(_HIDDEN_BY_REPR.search(blob)) for blob in blobs))


def _distinct(found: set[str]) -> set[str]:
    """Less each copy that an ellipsis cut short, which would be counted twice."""
    ordered = sorted(found)
    return {one for one, following in zip(ordered, [*ordered[1:], ""], strict=False) if not _is_cut(one, following)}


def _is_cut(short: str, long: str) -> bool:
    return len(short) >= 12 and long.startswith(short)


def find_redacted(runs: list[Run], fields: list[str]) -> Redacted:
    table, values = runs[0].table, {ref for name, ref in _field_values(runs) if name in fields}
    parts = with_parts(table, values)
    key_lists = [table.parsed(ref)[0] for ref in parts if table.kind(ref) == "dict"]
    key_refs = with_parts(table, key_lists)
    said = [(table.parsed(ref), True) for ref in key_refs if table.is_leaf(ref)]
    for ref in filter(table.is_leaf, (parts - key_refs) | values):
        said += _said(table.parsed(ref))
        if table.kind(ref) == "object":
            said += _said(unpacked(table, ref))
    names, found = {name.lower() for name in names_in(runs)}, Redacted()
    for text, is_key in set(said):
        text = text.strip()
        is_short = len(text) < (3 if text.isascii() else 2)
        if is_short or text.lower() in names or (is_key and _FIELD_LIKE.fullmatch(text)):
            found.common.add(text)
        else:
            found.texts.add(text)
    found.common = {text for text in found.common - found.texts if text}
    found.whole = {ref for ref in parts if table.kind(ref) == "message"}
    for ref in values:
        is_empty = ref in ("={}", "=[]")
        if not (is_empty or table.is_scalar(ref) or table.is_messages(ref)):
            found.whole.add(ref)
    return found


def _field_values(runs: list[Run]) -> Iterator[tuple[str, Ref]]:
    """All that stands under a field's name, whether or not it reached the state."""
    table = runs[0].table
    yield from unfinished_writes(runs)
    for snapshot in snapshots_of(runs):
        yield from snapshot.state.items()
        for change in snapshot.changes:
            yield from ((change.field, ref) for write in change.writes for ref in (write.value, write.raw) if ref)
        for task in snapshot.tasks:
            yield from ((name, ref) for name, ref in task.mutated.items() if ref)
    for given in (item.input for run in runs for item in run.invocations if item.input):
        if table.kind(given) == "dict":
            yield from table.entries(given).items()


def _said(value: Any) -> Iterator[tuple[str, bool]]:
    """A value's texts and numbers, each with whether it is a key. Of a message, only its content and arguments."""
    if isinstance(value, dict) and {"type", "id", "content", "additional_kwargs"} <= value.keys():
        value = list(_spoken(value))
    elif isinstance(value, dict) and "$type" in value:
        value = value.get("fields") or value.get("repr")
    if isinstance(value, dict):
        yield from ((key, True) for key in value)
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            yield from _said(part)
    elif isinstance(value, str):
        yield value, False
    elif type(value) in (int, float):
        yield from ((text, False) for text in (str(value), f"{value:,}"))


def _spoken(message: dict[str, Any]) -> Iterator[Any]:
    """Without the keys of its blocks and arguments, which are the provider's or the tool's."""
    content = message["content"]
    blocks = content if isinstance(content, list) else [content]
    for part in (*blocks, *(call.get("args") for call in calls_of(message))):
        if isinstance(part, dict):
            yield from (item for key, item in part.items() if key != "type")
        else:
            yield part


def _graphs(runs: list[Run]) -> Iterator[GraphInfo]:
    for run in runs:
        for invocation in run.invocations:
            yield from graphs_in(run.target_info(invocation).graph)


def graphs_in(graph: GraphInfo) -> Iterator[GraphInfo]:
    yield graph
    for node in graph.nodes:
        if node.subgraph:
            yield from graphs_in(node.subgraph)


def names_in(runs: list[Run]) -> set[str]:
    """The names that hold a run together."""
    names = {run.graph for run in runs} | set(_OWN_WORDS.split())
    for graph in _graphs(runs):
        names.update(item.name for item in graph.fields)
        names.update(node.name for node in graph.nodes)
    for snapshot in snapshots_of(runs):
        names.update(snapshot.state, snapshot.nodes, snapshot.next, (c.reducer or "" for c in snapshot.changes))
    return names
