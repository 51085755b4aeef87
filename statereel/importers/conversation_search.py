"""Finds the conversations and the lists of states in parsed data, wherever they sit."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from statereel.base import limits
from statereel.compat.names import INTERRUPT, NODE_KEY
from statereel.errors import Refused
from statereel.importers.conversations import Conversation, Step, joined, steps_of, without_repeats
from statereel.importers.documents import Placed, decoded
from statereel.importers.message_formats import (
    as_chat,
    chunk_fields,
    exchanged_items,
    lowered,
    read_message,
    system_prompt,
    with_messages,
)
from statereel.importers.reprs import parse_repr
from statereel.importers.state_lists import StateList, are_states, have_same_fields, is_snapshot, thread_of
from statereel.model import json_text

_EXCHANGE = ("contents", "input", "output", "candidates")
_STREAM_MODES = ("messages", "updates", "values")
_NAMES_FOR_STATES = ("history", "states", "snapshots", "steps", "values")


@dataclass
class Found:
    """What a part of a file holds."""

    conversations: list[Conversation] = field(default_factory=list)
    state_lists: list[StateList] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)
    """The places of items that stand among messages or states, but are neither."""

    def __bool__(self) -> bool:
        return bool(self.conversations or self.state_lists)

    def add(self, other: "Found") -> None:
        self.conversations += other.conversations
        self.state_lists += other.state_lists
        self.strays += other.strays


class Search:
    """Searches one file. In printed text, a dict is taken for a state, and a message may be shown many times."""

    def __init__(self, name: str, notes: list[str], is_printed: bool = False) -> None:
        self.name, self.notes, self.is_printed = name, notes, is_printed

    def in_document(self, document: Any) -> Found:
        value = _parsed(document)
        if isinstance(value, list) and not _stream_item(value)[1]:
            return self.in_items(_items("$", value))
        return self.in_items([Placed("$", value)])

    def in_items(self, items: list[Placed], depth: int = 0, may_be_states: bool = True) -> Found:
        """Searches a list, the lines of a file, or the values that a program printed."""
        unwrapped = [(place, *_stream_item(_parsed(value))) for place, value in items]
        snapshots = [value for _, value, _ in unwrapped if is_snapshot(value)]
        if len(snapshots) > 1 or (snapshots and not self._in_value("", snapshots[0], depth).conversations):
            found = self.in_items(
                [item for item in items if not is_snapshot(_stream_item(_parsed(item.value))[0])], depth, False
            )
            if not found:
                found.strays = [place for place, value, _ in unwrapped if not is_snapshot(value)]
            found.state_lists.insert(0, StateList(items[0].place, snapshots))
            return _without_what_states_show(found)
        is_stream = _are_updates([value for _, value, _ in unwrapped], may_be_states)
        found, records = Found(), list[tuple[str, Any, Found]]()
        loose: list[tuple[str, list[Step]]] = []
        for are_messages, group in groupby(unwrapped, lambda item: _is_message(item[1])):
            if are_messages:
                listed = list(group)
                chat = as_chat([value for _, value, _ in listed])
                nodes = [node for *_, node in listed] if len(chat) == len(listed) else [None] * len(chat)
                steps = [step for item, node in zip(chat, nodes, strict=True) for step in steps_of(item, node)]
                loose.append((listed[0][0], steps))
                continue
            for place, value, _ in group:
                if is_stream and _is_update(value):
                    loose.append((place, self._update_steps(place, value)))
                else:
                    records.append((place, value, self._in_value(place, value, depth + 1)))
        for place, _, inner in self._without_state_lists(records, found, may_be_states and not loose):
            found.add(inner if inner else Found(strays=[place]))
        if self.is_printed and depth == 0:
            order = {place: at for at, (place, _) in enumerate(items)}
            parts = [*(Conversation(*part) for part in loose if part[1]), *found.conversations]
            found.conversations = _continued(sorted(parts, key=lambda part: order.get(_line(part.place), 0)))
        elif steps := joined(step for _, steps in loose for step in steps):
            found.conversations.insert(0, Conversation(loose[0][0], without_repeats(steps) if is_stream else steps))
            found.conversations = _continued(found.conversations) if is_stream else found.conversations
        if is_stream or self.is_printed:
            found = _without_what_states_show(found)
        return found if found or depth == 0 else Found()

    def _in_value(self, place: str, value: Any, depth: int, key: str = "") -> Found:
        if depth > limits.JSON_NESTING:  # JSON text inside JSON starts counting anew
            raise Refused(f"{self.name} is nested more than {limits.JSON_NESTING} deep. Flatten it.")
        value = _parsed(value)
        if isinstance(value, list) and any(isinstance(item, dict | list | str) for item in value):
            may_be_states = key.lower() in _NAMES_FOR_STATES or (self.is_printed and depth == 1)
            return self.in_items(_items(place, value), depth, may_be_states)
        if not isinstance(value, dict):
            return Found()
        if key and _is_message(value):
            return self.in_items([Placed(place, value)], depth + 1)
        return self._in_record(place, value, depth)

    def _in_record(self, place: str, record: dict[str, Any], depth: int) -> Found:
        """Searches each of an object's values. A conversation that another key also holds is left out."""
        data = lowered(record)
        is_state = self.is_printed or is_snapshot(record)
        if is_snapshot(record):  # its metadata and tasks hold only writes
            place, record = _path(place, "values"), data["values"]
        elif isinstance(data.get("values"), dict):
            is_state = True
        turns = exchanged_items(data)
        exchange = self.in_items(_items(place, turns), depth + 1, False) if any(map(_is_message, turns)) else Found()
        parts = {
            key: inner
            for key, value in record.items()
            if not (exchange and key.lower() in _EXCHANGE)
            and "system_instruction" not in lowered({key: None})  # it has the form of a user's turn
            and (inner := self._in_value(_path(place, key), value, depth + 1, key))
        }
        found = _without_copies([*parts.values(), exchange])
        if not found:
            return found
        system = system_prompt(data)
        thread = data.get("thread_id") or thread_of(data)
        for chat in found.conversations:
            chat.thread = chat.thread or (str(thread) if thread else None)
            if isinstance(system, str | list) and system and chat.steps[0].kind != "system":
                chat.steps[:0] = steps_of({"role": "system", "content": system})
        if is_state and len(found.conversations) == 1:
            [chat] = found.conversations
            state = data["values"] if isinstance(data.get("values"), dict) else record
            held = {key for key, inner in parts.items() if any(other is chat for other in inner.conversations)}
            chat.fields = {
                key: with_messages(value)
                for key, value in state.items()
                if key not in held and key.lower() not in ("messages", "$class")
            } | chat.fields
        return found

    def _update_steps(self, place: str, update: dict[str, Any]) -> list[Step]:
        """Returns the steps of one item of `stream_mode="updates"`."""
        steps: list[Step] = []
        for node, written in update.items():
            if node == INTERRUPT:
                asked = [lowered(item).get("value", item) for item in _listed(written)]
                self.notes.append(f"The graph was interrupted at {place}: {json_text.brief(asked)}.")
                continue
            for fields in _listed(written) if node != "__metadata__" else []:
                made = _steps_in(fields, node)
                others = {key: value for key, value in (fields or {}).items() if key.lower() != "messages"}
                if not made and (unread := lowered(fields).get("messages")):
                    made = [
                        step for text in _listed(unread) for step in steps_of(["human", text], node)
                    ]  # as add_messages does
                made = made or [Step(None, node)]
                made[-1].fields = {key: with_messages(value) for key, value in others.items()}
                steps += made
                if others:
                    self.notes.append("Updates do not name reducers, so each field but messages shows its last write.")
        return steps

    def _without_state_lists(
        self, records: list[tuple[str, Any, Found]], found: Found, may_be_plain: bool
    ) -> list[tuple[str, Any, Found]]:
        """Moves the records that are one state over time to `found`, and returns the rest."""
        objects = [record for record in records if isinstance(record[1], dict)]
        has_messages = any(inner for *_, inner in records)
        if not has_messages and not may_be_plain:
            return records
        chains: list[list[tuple[str, Any, Found]]] = []
        for record in objects:
            if chains and _follows(chains[-1][-1], record):
                chains[-1].append(record)
            elif record[2] or not chains or not (has_messages or len(chains[-1]) > 1):
                chains.append([record])
        if has_messages:
            whole = len(chains) == 1 and len(chains[0]) == len(objects)
            chains = [chain for chain in chains if len(chain) > 1 and _grows(chain, whole or self.is_printed)]
        elif self.is_printed:
            chains = [chain for chain in chains if any(state and "$class" not in state for _, state, _ in chain)]
            chains = sorted(chains, key=len)[-1:]
        else:
            chains = [objects] if are_states([state for _, state, _ in objects]) else []
        found.state_lists += [StateList(chain[0][0], [state for _, state, _ in chain]) for chain in chains]
        used = {id(record) for chain in chains for record in chain}
        return [record for record in records if id(record) not in used]


def _items(place: str, values: list[Any]) -> list[Placed]:
    return [Placed(f"{_root(place)}[{at}]", value) for at, value in enumerate(values)]


def _root(place: str) -> str:
    return place if "$" in place else f"{place} at $"


def _line(place: str) -> str:
    return place.partition(" at $")[0]


def _path(place: str, key: str) -> str:
    return f"{_root(place)}.{key}" if key.isidentifier() else f"{_root(place)}[{json_text.brief(key, 40)}]"


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _parsed(value: Any) -> Any:
    """Returns the data in a string that holds JSON or the repr of messages. Any other value is returned unchanged."""
    value = decoded(value)
    if isinstance(value, str) and ("Message(content=" in value or "{'role': " in value):
        with suppress(ValueError):
            return parse_repr(value)
    return value


def _is_message(item: Any) -> bool:
    if not isinstance(item, dict | list) or not any(map(read_message, as_chat([item]))):
        return False
    data = lowered(item)
    if not data.keys() & {"message", "choices"}:
        return True
    # A record may hold a reply beside the conversation that led to it.
    lists = [value for key, value in data.items() if key != "choices" and isinstance(value, list)]
    return not any(isinstance(first, dict) and _is_message(first) for value in lists for first in value[:1])


def _steps_in(state: Any, node: str | None = None) -> list[Step]:
    """Returns the steps for the messages in a state or an update, which may be one message or a list."""
    written = lowered(state).get("messages")
    items = [written] if read_message(written) else _listed(written)
    return [step for item in as_chat(items) for step in steps_of(item, node)]


# Streams


def _stream_item(item: Any) -> tuple[Any, str | None]:
    """Returns what an item of a stream carries, and its node if it names one. Any other item is returned unchanged.

    What it carries may follow a namespace or a stream mode, or be the `data` of an event.
    """
    event = lowered(item)
    inner = event.get("data", item)
    if isinstance(chunk := lowered(inner).get("chunk"), dict) and chunk_fields(chunk):  # from astream_events
        node = lowered(event.get("metadata")).get(NODE_KEY)
        return chunk, node if isinstance(node, str) else None
    is_labelled = (event.get("event") or event.get("type")) in _STREAM_MODES
    if isinstance(inner, list) and len(inner) in (2, 3) and all(map(_is_label, inner[:-1])):
        is_labelled = all(isinstance(label, list) or label in _STREAM_MODES for label in inner[:-1])
        is_labelled = is_labelled and not read_message(inner[0])
        inner = inner[-1]
    if isinstance(inner, list) and len(inner) == 2 and all(isinstance(part, dict) for part in inner):
        message, metadata = inner[0], lowered(inner[1])
        is_metadata = NODE_KEY in metadata or not (metadata.keys() & {"role", "type"} or _is_message(metadata))
        if is_metadata and read_message(message):
            return message, node if isinstance(node := metadata.get(NODE_KEY), str) else None
    node = event.get(NODE_KEY)
    return inner if is_labelled and isinstance(inner, dict) else item, node if isinstance(node, str) else None


def _is_label(part: Any) -> bool:
    """Returns whether this could be a stream mode or a namespace."""
    return isinstance(part, str) or (isinstance(part, list) and all(isinstance(name, str) for name in part))


def _is_update(item: Any) -> bool:
    """Returns whether an item has the shape of a node's update: {node: {field: value}}."""
    if not isinstance(item, dict) or len(item.keys() - {"__metadata__"}) != 1:
        return False
    [(node, written)] = [pair for pair in item.items() if pair[0] != "__metadata__"]
    if node == INTERRUPT or written is None:
        return True
    parts = _listed(written)
    are_fields = all(isinstance(part, dict) and not _is_message(part) for part in parts)
    return bool(parts) and are_fields and (isinstance(written, dict) or all(map(_steps_in, parts)))


def _are_updates(items: list[Any], may_lack_messages: bool) -> bool:
    """Tells a stream of updates from records that each wrap a conversation in one key."""
    updates = [item for item in items if _is_update(item)]
    written = [_steps_in(part) for update in updates for parts in update.values() for part in _listed(parts)]
    if any(steps[0].kind not in ("human", "system") for steps in written if steps):
        return True
    nodes = {node for update in updates for node in update}
    return may_lack_messages and len(nodes) > 1 and len(updates) * 2 > len(items)


# Copies and continuations


def _signatures(steps: list[Step]) -> list[str]:
    return [step.signature for step in steps if step.message]


def _ids(steps: list[Step]) -> set[tuple[str, str]]:
    return {(step.id, step.signature) for step in steps if step.id}


def _longest(found: Found) -> list[Step]:
    return max((chat.steps for chat in found.conversations), key=len, default=[])


def _follows(before: tuple[str, Any, Found], after: tuple[str, Any, Found]) -> bool:
    """Returns whether two records could be neighbouring states of one thread, in either order."""
    if not have_same_fields(before[1], after[1]):
        return False
    shorter, longer = sorted((_longest(before[2]), _longest(after[2])), key=len)
    return _signatures(longer[: len(shorter)]) == _signatures(shorter) or bool(_ids(shorter) & _ids(longer))


def _grows(chain: list[tuple[str, Any, Found]], is_alone: bool) -> bool:
    """Tells states from records that merely start alike, as two trials of one task do."""
    chats = [steps for *_, inner in chain if (steps := _longest(inner))]
    has_ids = len(chats) > 1 and bool(_ids(chats[0]) & _ids(chats[1]))
    lengths = [len(_longest(inner)) for *_, inner in chain]
    return bool(chats) and (
        has_ids or (is_alone and len(set(lengths)) > 1 and lengths in (sorted(lengths), sorted(lengths)[::-1]))
    )


def _shown_in(state_lists: list[StateList]) -> set[str]:
    states = [lowered(state).get("values", state) for listed in state_lists for state in listed.states]
    return {step.signature for state in states for step in _steps_in(state)}


def _without_what_states_show(found: Found) -> Found:
    """Leaves out messages and updates that were saved beside the states that hold them."""
    if found.conversations and (shown := _shown_in(found.state_lists)):
        found.conversations = [chat for chat in found.conversations if not shown.issuperset(_signatures(chat.steps))]
    return found


def _without_copies(parts: list[Found]) -> Found:
    """Puts together what the keys of one record hold."""
    if sum(map(bool, parts)) < 2:
        return next(filter(None, parts), Found())
    holders: dict[str, list[set[str]]] = defaultdict(list)
    in_states = _shown_in([listed for part in parts for listed in part.state_lists])
    # The fullest is the original, and of equals, the one that is least deep.
    for part in sorted(
        parts, key=lambda part: (-len(_longest(part)), sum(chat.place.count(".") for chat in part.conversations[:1]))
    ):
        kept = []
        for chat in part.conversations:
            own = set(_signatures(chat.steps))
            candidates = min((holders[signature] for signature in own), key=len, default=[])
            if not own or not any(own <= other for other in [in_states, *candidates]):
                kept.append((chat, own))
        part.conversations = [chat for chat, _ in kept]
        for _, own in kept:
            for signature in own:
                holders[signature].append(own)
    found = Found()
    for part in parts:
        found.add(part)
    # A single message beside a conversation is its reply, if it still lacks one.
    singles = [chat for chat in found.conversations if len(chat.steps) == 1 and chat.steps[0].kind != "human"]
    if len(found.conversations) - len(singles) == 1:
        [chat] = found.conversations = [chat for chat in found.conversations if not any(chat is one for one in singles)]
        if [one.steps[0].kind for one in singles] == ["ai"] and chat.steps[-1].kind != "ai":
            chat.steps += singles.pop().steps
        found.strays += [one.place for one in singles]
    return found


def _continued(parts: list[Conversation]) -> list[Conversation]:
    """Joins the parts of one printout or stream: single messages, updates, and lists that hold all messages so far."""
    chats: list[Conversation] = []
    for part in parts:
        if not chats:
            chats.append(part)
        elif not part.is_opening or _line(part.place) == part.place:
            _extend(chats[-1], part)
        else:
            chat = chats[-1]
            chat.steps = joined(chat.steps)
            old, new = set(_signatures(chat.steps)), set(_signatures(part.steps))
            if old <= new:  # it has the input too, which updates leave out
                earlier = {step.signature: step for step in chat.steps if step.message}
                for step in part.steps:
                    if same := earlier.pop(step.signature, None):
                        step.node, step.fields = same.node, same.fields
                chat.steps = [step for step in chat.steps if not step.message]
                _extend(chat, part)
            elif _ids(chat.steps) & _ids(part.steps):
                _extend(chat, part)
            elif not new <= old:
                chats.append(part)
    for chat in chats:
        chat.steps = without_repeats(joined(chat.steps))
    return chats


def _extend(chat: Conversation, part: Conversation) -> None:
    chat.steps += part.steps
    chat.fields, chat.thread = chat.fields | part.fields, chat.thread or part.thread


def across_cells(cells: list[Found]) -> Found:
    """Puts together what a notebook's cells printed. A cell that resumes at a tool call continues the one with it."""
    waiting: Conversation | None = None
    for cell in cells:
        chats = list(cell.conversations)
        if waiting and chats:
            first = chats[0].steps[0]
            if first.kind == "tool" or first.signature == waiting.steps[-1].signature:
                _extend(waiting, cell.conversations.pop(0))
                waiting.steps = without_repeats(waiting.steps)
                chats[0], waiting = waiting, None
        waiting = next((chat for chat in chats[::-1] if getattr(chat.steps[-1].message, "tool_calls", None)), waiting)
    strays = [place for cell in cells for place in cell.strays]
    found = _without_copies(cells)
    if found.conversations:  # beside messages, other printed dicts are more likely settings or records than states
        others = [
            listed for listed in found.state_lists if not is_snapshot(listed.states[0]) and not _shown_in([listed])
        ]
        strays += [listed.place for listed in others]
        found.state_lists = [listed for listed in found.state_lists if listed not in others]
    return Found(found.conversations, found.state_lists, list(dict.fromkeys(strays + found.strays)))
