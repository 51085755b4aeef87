"""Short names for runs and branches that say what was changed, such as `20 → 99`."""

import re
from typing import Any

from statereel.model.graph import GraphInfo
from statereel.model.json_text import dumps
from statereel.model.messages import Message, calls_of, text_of
from statereel.model.records import Change, Snapshot
from statereel.model.values import Ref, Values

_WIDTH = 24
_MOST_PARTS = 2
_WORD = re.compile(r"[\u4e00-\u9fff]|\$?\w+(?:[.,]\d+)*|\s+|.", re.DOTALL)


def short(value: Any) -> str:
    """Returns a value as one short line of text."""
    text = " ".join((value if isinstance(value, str) else dumps(value)).split())
    return (text if len(text) <= _WIDTH else text[: _WIDTH - 1] + "…") or '""'


def prompt_in(given: Any, info: GraphInfo) -> str:
    """Returns the prompt text in a graph's input, which is given as JSON data."""
    value = given.get(info.prompt_field) if isinstance(given, dict) and not info.bare_input else given
    last = value[-1] if isinstance(value, list) and value else value
    last = last[-1] if isinstance(last, list) and last else last
    return text_of(last.get("content") if isinstance(last, dict) else last)


def edit_name(snapshot: Snapshot) -> str:
    """Returns a name for the branch that this edit starts."""
    assert snapshot.edit is not None
    table = snapshot.table
    written = [change for change in snapshot.changes if change.writes and change.before != change.after]
    parts = [part for change in written for part in _change_parts(table, change)]
    return joined(parts) or snapshot.edit.summary


def difference_name(before: Any, after: Any) -> str:
    """Returns a name for the difference between two JSON values, or "" if they are the same."""
    return joined(_value_parts("", before, after))


def joined(parts: list[str]) -> str:
    """Lists the first few parts of a name, and counts the rest."""
    more = f" and {len(parts) - _MOST_PARTS} more" if len(parts) > _MOST_PARTS else ""
    return ", ".join(parts[:_MOST_PARTS]) + more


def _change_parts(table: Values, change: Change) -> list[str]:
    if not (change.messages and change.before and change.after):
        before, after = (table.view(ref) if ref else None for ref in (change.before, change.after))
        if change.before is None:
            return [f"{change.field}: not set → {short(after)}"]
        return _value_parts(change.field, before, after)
    gone, came = (_messages(table, refs) for refs in table.delta(change.before, change.after))
    parts = []
    for new in came:
        old = next((old for old in gone if old.get("id") == new.get("id")), None)
        if old is None:
            parts.append(f"+ {_message_label(new)}")
        else:
            gone.remove(old)
            parts += _message_parts(old, new)
    return [*parts, *(f"− {_message_label(old)}" for old in gone)]


def _messages(table: Values, refs: list[Ref]) -> list[Message]:
    return [table.parsed(ref) for ref in refs if table.kind(ref) == "message"]


def _message_label(message: Message) -> str:
    return short(text_of(message.get("content")) or ", ".join(f"{call.get('name')}()" for call in calls_of(message)))


def _message_parts(old: Message, new: Message) -> list[str]:
    parts = _value_parts("", text_of(old.get("content")), text_of(new.get("content")))
    arguments = {call.get("id"): call.get("args") for call in calls_of(new)}
    for call in calls_of(old):
        if call.get("id") in arguments:
            parts += _value_parts("", call.get("args"), arguments[call.get("id")])
        else:
            parts.append(f"− {call.get('name')}()")
    return parts


def _value_parts(name: str, before: Any, after: Any) -> list[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        return [part for key in {**before, **after} for part in _value_parts(key, before.get(key), after.get(key))]
    if dumps(before) == dumps(after):
        return []
    if isinstance(before, str) and isinstance(after, str):
        if removed := _removed_words(before, after):
            return [f"{name}: − {short(removed)}" if name else f"− {short(removed)}"]
        before, after = _differing_words(before, after)
    arrow = f"{short(before)} → {short(after)}"
    return [f"{name}: {arrow}" if name else arrow]


def _removed_words(before: str, after: str) -> str:
    """Returns what a long text has lost, if that is several words in a row and nothing else has changed."""
    old, new = before.split(), after.split()
    start = next((at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), len(new))
    count = len(old) - len(new)
    return " ".join(old[start : start + count]) if count > 2 and old[start + count :] == new[start:] else ""


def _differing_words(before: str, after: str) -> tuple[str, str]:
    """Shortens two long texts by dropping the words that they share at the start and at the end."""
    if max(len(before), len(after)) <= _WIDTH:
        return before, after
    old, new = _WORD.findall(before), _WORD.findall(after)
    start, end, most = 0, 0, min(len(old), len(new))
    while start < most and old[start] == new[start]:
        start += 1
    while end < most - start and old[-1 - end] == new[-1 - end]:
        end += 1
    if start + end == most:  # one side would be empty, so both keep a word of context
        start, end = (max(start - 2, 0), end) if start else (0, max(end - 2, 0))
    return "".join(old[start : len(old) - end]), "".join(new[start : len(new) - end])
