"""Works out what must be removed from an export: the secrets in the runs, and the contents of the redacted fields."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain
from typing import Any

from statereel.export.redaction import copies, secret_patterns
from statereel.export.redaction.contents import (
    LONG,
    EarlierDicts,
    Excerpt,
    LeafReader,
    changes_in,
    hidden_texts,
    is_vector,
    snapshots_of,
    tasks_of,
    texts_in,
    unfinished_writes,
    with_parts,
)
from statereel.export.redaction.copies import number_in
from statereel.export.redaction.secret_patterns import (
    is_secret_name,
    is_unfinished_key,
    name_within,
    named_secrets,
    secrets_in,
)
from statereel.model.graph import GraphInfo
from statereel.model.messages import calls_of
from statereel.model.reel_format import contents_of, refs_of
from statereel.model.run import Run
from statereel.model.values import Ref, Values

_HIDDEN_BY_REPR = re.compile(rb"types[\xa6\xa9\xab]Secret")  # in msgpack: the module, a length, the class
_FIELD_LIKE = re.compile(r"\$?[a-z][a-zA-Z_]*")
_MOST_SEARCHED_NUMBERS = 20_000
# The keys and types of messages and records. They are never removed, because a run cannot be shown without them.
_STRUCTURAL_WORDS = (
    "type id content name args text repr human ai system tool function chat remove tool_call tool_calls tool_call_id "
    "invalid_tool_calls success error additional_kwargs node arg unknown float url headers __start__ __end__"
)


@dataclass
class Secrets:
    """The keys and passwords that were found in some runs."""

    texts: set[str] = field(default_factory=set)
    hidden: int = 0
    """The number of values with a secret only in their blob, which is how earlier releases stored a SecretStr."""


@dataclass
class Redacted:
    """The contents of the redacted fields, grouped by how their copies are handled."""

    texts: set[str] = field(default_factory=set)
    """Removed wherever they appear."""
    excerpts: set[str] = field(default_factory=set)
    """Also removed wherever they appear. They come from the middle of texts that had many versions."""
    numbers: set[Decimal] = field(default_factory=set)
    """Removed however they are formatted, unless they are written with only one or two digits."""
    vector_items: set[float] = field(default_factory=set)
    """The floats of vectors. There are too many to search for as text, so only exact copies are removed."""
    common: set[str] = field(default_factory=set)
    """Too short or too common to remove. The user is warned if they remain."""
    key_names: set[str] = field(default_factory=set)
    """Dict keys that look like field names, such as "city". They describe a value, so they are kept."""
    whole: set[Ref] = field(default_factory=set)
    """Messages and other compound values, which are also removed where they appear in a model call or a Send."""


def find_secrets(runs: list[Run]) -> Secrets:
    """Searches everything that the runs hold for keys and passwords."""
    table = runs[0].table
    heads = [
        record for run in runs for record in (run.summary(), *run.invocations, *run.unfinished_steps, *run.experiments)
    ]
    named, texts = contents_of([*snapshots_of(runs), *heads])
    refs = with_parts(table, (ref for _, ref in named))  # with bases, which an export holds unless it is cleaned
    leaves = list(filter(table.is_leaf, refs))
    defaults = [
        {item.name: item.default} for graph in _graphs(runs) for item in (*graph.input_form, *graph.context_form)
    ]
    found = set(_under_secret_names(table, chain(named, _entries(table, refs))))

    def all_texts() -> Iterator[str]:
        yield from texts
        yield from hidden_texts(runs)
        for value in chain(defaults, (change.params for change in changes_in(runs)), _values_with_text(table, leaves)):
            found.update(named_secrets(value))
            yield from texts_in(value)

    by_text = secrets_in(_once(all_texts()))
    blobs = (table.nodes[ref].blob for ref in leaves if ref[0] == "#")
    return Secrets(_distinct(found | by_text), sum(bool(_HIDDEN_BY_REPR.search(blob)) for blob in blobs if blob))


def _values_with_text(table: Values, leaves: list[Ref]) -> Iterator[Any]:
    reader = LeafReader(table, secret_patterns.REACH)
    for ref in leaves:
        if (ref[0] == "#" and table.nodes[ref].base) or '"' in table.text(ref):
            yield reader.view(ref)
        yield reader.blob(ref)


def _once(texts: Iterable[str]) -> Iterator[str]:
    """Skips short texts that came before. Long ones would take too much memory to remember."""
    seen: set[str] = set()
    for text in texts:
        if len(text) >= LONG:
            yield text
        elif text not in seen:
            seen.add(text)
            yield text


def _entries(table: Values, refs: list[Ref]) -> Iterator[tuple[str, Ref]]:
    dicts = EarlierDicts(table)
    for ref in refs:
        if table.kind(ref) == "dict":
            yield from ((key, item) for _, key, item in dicts.changes(ref).entries)
            dicts.add(ref)


def _under_secret_names(table: Values, named: Iterable[tuple[str | None, Ref]]) -> Iterator[str]:
    """Yields what `named_secrets` would find in each whole value, without reading any part twice."""
    readers: dict[str, LeafReader] = defaultdict(lambda: LeafReader(table, secret_patterns.REACH))
    seen: set[tuple[str, Ref]] = set()
    todo = [(name, ref) for name, ref in named if name and is_secret_name(name)][::-1]
    while todo:
        name, ref = entry = todo.pop()
        if entry in seen:
            continue
        seen.add(entry)
        if table.is_leaf(ref):
            yield from named_secrets(readers[name].view(ref), name)
        elif table.kind(ref) == "list":
            todo += [(name, part) for part in table.children(ref)]
            if table.length(ref) == 2 and all(map(table.is_leaf, table.items(ref))):  # perhaps a header
                yield from named_secrets(table.view(ref), name)
        elif inherited := name_within(name):
            todo.append((inherited, table.parsed(ref)[1]))


def _distinct(found: set[str]) -> set[str]:
    """Drops each secret that is only the start of another, so that it is not counted twice."""
    ordered = sorted(found)
    return {one for one, following in zip(ordered, [*ordered[1:], ""], strict=False) if not _is_cut(one, following)}


def _is_cut(short: str, long: str) -> bool:
    return (len(short) >= 12 or is_unfinished_key(short)) and long.startswith(short)


def find_redacted(runs: list[Run], fields: list[str]) -> Redacted:
    """Collects every text and number that these fields ever held."""
    table, found = runs[0].table, Redacted()
    values = dict.fromkeys(ref for name, ref in _field_values(runs) if name in fields)
    parts = with_parts(table, values, bases=False)
    if any(table.kind(ref) == "message" for ref in parts):  # a reply that was only tried is part of that conversation
        tried = refs_of(experiment.samples for run in runs for experiment in run.experiments)
        parts += [ref for ref in with_parts(table, tried, set(parts), bases=False) if table.kind(ref) == "message"]
    key_refs = set(with_parts(table, [table.parsed(ref)[0] for ref in parts if table.kind(ref) == "dict"], bases=False))
    contents = {(table.view(ref), True) for ref in key_refs if table.is_leaf(ref)}
    leaves = [ref for ref in parts if table.is_leaf(ref) and (ref in values or ref not in key_refs)]
    for item, is_key in _contents_of_leaves(table, leaves):
        if isinstance(item, list):
            found.vector_items.update(item)
        elif isinstance(item, Excerpt):
            found.excerpts.add(item)
        else:
            contents.add((item, is_key))
    found.numbers = numbers_among(text.strip() for text, _ in contents)
    if len(found.vector_items) <= _MOST_SEARCHED_NUMBERS:
        contents.update(entry for number in found.vector_items for entry in _contents(number))
    names = {name.lower() for name in names_in(runs)}
    for text, is_key in contents:
        text = text.strip()
        is_short = len(text) < (3 if text.isascii() else 2)
        if is_key and (_FIELD_LIKE.fullmatch(text) or text.lower() in names):
            found.key_names.add(text)
        elif is_short or text.lower() in names:
            found.common.add(text)
        else:
            found.texts.add(text)
    found.common = {text for text in found.common - found.texts if text}
    found.key_names -= found.texts | found.common
    found.whole = {ref for ref in parts if table.kind(ref) == "message"}
    for ref in values:
        is_empty = ref in ("={}", "=[]")
        if not (is_empty or table.is_scalar(ref) or table.is_messages(ref)):
            found.whole.add(ref)
    return found


def numbers_among(texts: Iterable[str]) -> set[Decimal]:
    return {number for number in map(number_in, texts) if number is not None}


def _contents_of_leaves(table: Values, leaves: list[Ref]) -> Iterator[tuple[Any, bool]]:
    reader = LeafReader(table, copies.REACH)
    for ref in leaves:
        yield from _contents(reader.view(ref))
        if table.kind(ref) == "object":
            yield from _contents(reader.blob(ref))


def _field_values(runs: list[Run]) -> Iterator[tuple[str, Ref]]:
    """Yields every value that was recorded under a field's name, even if it never reached the state."""
    table = runs[0].table
    yield from unfinished_writes(runs)
    for snapshot in snapshots_of(runs):
        for change in snapshot.changes:
            for write in change.writes:
                yield from ((change.field, ref) for ref in (write.value, write.raw, write.after) if ref)
        yield from snapshot.state.items()
    for sample in (sample for run in runs for experiment in run.experiments for sample in experiment.samples):
        yield from sample.written.items()
    for task in tasks_of(runs):
        yield from ((name, ref) for name, ref in task.mutated.items() if ref)
        for tool in task.tools:
            yield from ((name, ref) for name, ref in (*tool.read.items(), *tool.sent) if ref)
    for miss in (unfinished.miss for run in runs for unfinished in run.unfinished_steps if unfinished.miss):
        yield from ((name, ref) for name, sides in miss.changed.items() for ref in sides if ref)
    for given in (item.input for run in runs for item in run.invocations if item.input):
        if table.kind(given) == "dict":
            yield from table.entries(given).items()


def _contents(value: Any) -> Iterator[tuple[Any, bool]]:
    """Yields a value's texts, numbers and vectors, each with whether it is a dict key."""
    if is_vector(value):
        yield value, False
        return
    if isinstance(value, dict) and {"type", "id", "content", "additional_kwargs"} <= value.keys():
        value = list(_message_contents(value))
    elif isinstance(value, dict) and "$type" in value:
        value = value.get("fields") or value.get("repr")
    if isinstance(value, dict):
        yield from ((key, True) for key in value)
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            yield from _contents(part)
    elif isinstance(value, str):
        yield value, False
    elif type(value) in (int, float):
        yield from ((text, False) for text in (str(value), f"{value:,}"))


def _message_contents(message: dict[str, Any]) -> Iterator[Any]:
    """Yields a message's content and tool arguments, without their keys, which belong to the provider or the tool."""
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
            yield from run.target_info(invocation).graph.all_graphs()
        for ref in {snapshot.graph for snapshot in run.snapshots if snapshot.graph}:
            yield from run.info(ref).graph.all_graphs()


def names_in(runs: list[Run]) -> set[str]:
    """Returns the names that are never removed: those of graphs, nodes, fields and reducers, and structural keys."""
    names = {run.graph for run in runs} | set(_STRUCTURAL_WORDS.split())
    for graph in _graphs(runs):
        names.update(item.name for item in graph.fields)
        names.update(node.name for node in graph.nodes)
    for snapshot in snapshots_of(runs):
        names.update(snapshot.state, snapshot.nodes, snapshot.next, (c.reducer or "" for c in snapshot.changes))
    return names
