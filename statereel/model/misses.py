"""Describes a miss, which is a call with no recorded answer, and how it differs from the nearest recorded call."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice
from typing import Any

from statereel.model.calls import Call, Effect, HttpCall, Miss, ModelCall, call_json, kind_of, name_of, request_view
from statereel.model.equality import as_sent, identical
from statereel.model.json_text import brief, dumps
from statereel.model.records import Failure
from statereel.model.run import Run
from statereel.model.values import Values

MISS = "ReplayMiss"

_ABSENT: Any = object()
_MOST_PARTS, _AROUND, _WIDTH = 8, 40, 240

Part = dict[str, str]
"""One difference: its `path`, with `before` and `after`. A side that has nothing there is left out."""


def _asked(table: Values, call: Call) -> Any:
    request = request_view(table, call)
    return request | {"model": call.model} if isinstance(call, ModelCall) else request


def miss_parts(run: Run, miss: Miss) -> list[Part]:
    """Returns how the missed call differs from the nearest recorded one, in its request or in what its tool reads."""
    if miss.reason == "reads":
        sides = [{name: run.view(pair[side]) for name, pair in miss.changed.items() if pair[side]} for side in (0, 1)]
    elif miss.nearest and miss.reason == "differs":
        sides = [_asked(run.table, call) for call in (miss.nearest, miss.wanted)]
    else:
        return []
    return parts_between(*map(as_sent, sides)) or parts_between(*sides)


def parts_between(before: Any, after: Any) -> list[Part]:
    """Returns the first few differences between two JSON values, shortened for reading."""
    return list(islice(_parts(before, after, ""), _MOST_PARTS))


def _parts(before: Any, after: Any, path: str) -> Iterator[Part]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            yield from _parts(before.get(key, _ABSENT), after.get(key, _ABSENT), f"{path}.{key}" if path else key)
    elif isinstance(before, list) and isinstance(after, list):
        matcher = SequenceMatcher(
            None, [dumps(item) for item in before], [dumps(item) for item in after], autojunk=False
        )
        for tag, start, end, new_start, new_end in matcher.get_opcodes():
            for step in range(0 if tag == "equal" else max(end - start, new_end - new_start)):
                old = before[start + step] if start + step < end else _ABSENT
                new = after[new_start + step] if new_start + step < new_end else _ABSENT
                yield from _parts(old, new, f"{path}[{(start if new is _ABSENT else new_start) + step}]")
    elif isinstance(before, str) and isinstance(after, str):
        if before != after:
            yield {"path": path, **dict(zip(("before", "after"), _around_the_change(before, after), strict=True))}
    elif before is _ABSENT or after is _ABSENT or not identical(before, after):
        sides = {"before": before, "after": after}
        yield {"path": path} | {
            name: brief(_less_empty(side), _WIDTH) for name, side in sides.items() if side is not _ABSENT
        }


def _less_empty(value: Any) -> Any:
    if isinstance(value, dict) and "additional_kwargs" in value:
        return {key: part for key, part in value.items() if part not in (None, [], {})}
    return value


def _around_the_change(before: str, after: str) -> tuple[str, str]:
    same = next((at for at, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]), None)
    start = max(0, (min(len(before), len(after)) if same is None else same) - _AROUND)

    def excerpt(text: str) -> str:
        return dumps(
            ("…" if start else "") + text[start : start + _WIDTH] + ("…" if len(text) > start + _WIDTH else "")
        )

    return excerpt(before), excerpt(after)


def parts_text(parts: list[Part]) -> str:
    """Formats differences as a diff, with - and + lines."""
    lines = []
    for part in parts:
        lines.append(f"  {part['path'] or 'the value'}")
        lines += [f"    {sign} {part[side]}" for sign, side in (("-", "before"), ("+", "after")) if side in part]
    return "\n".join(lines)


def call_phrase(call: Call) -> str:
    """Returns a phrase such as "calls the tool search", to follow "The node"."""
    verb = {
        "model": "calls the model",
        "tool": "calls the tool",
        "http": "sends an HTTP request to",
        "connection": "opens a connection to",
        "process": "starts the program",
    }[kind_of(call)]
    return f"{verb} {name_of(call)}"


def miss_headline(miss: Miss) -> str:
    """Returns the sentences that say which call missed, and why."""
    who = f"The node {miss.node}" if miss.node else "A reducer, or other code outside the nodes,"
    does = f"{who} {call_phrase(miss.wanted)}"
    if isinstance(miss.wanted, Effect):
        return f"{does}, which cannot be replayed. That was not done."
    headline = {
        "nothing": f"{does}, for which no answer is recorded.",
        "differs": f"{does}, and the request differs from the recorded one.",
        "repeated": f"{does}, and makes the same request more often than was recorded.",
        "reads": f"{does} as was recorded, but what the tool reads has changed.",
        "lost": f"{does} as was recorded, but needs a part of the answer that could not be kept.",
        "enters": f"{does}, whose own code has to run to reach its subagent.",
    }[miss.reason]
    return f"{headline} It was not {'sent' if isinstance(miss.wanted, HttpCall) else 'called'}."


def miss_choices(miss: Miss) -> list[str]:
    """Returns what the user can choose for the call, besides making it for real."""
    if isinstance(miss.wanted, Effect):
        return []
    return ["recorded", "typed"] if miss.nearest else ["typed"]


def miss_failure(run: Run, miss: Miss) -> Failure:
    """Returns the error of a run that a miss stopped, with advice on how to continue."""
    wanted = miss.wanted
    detail = f"  {wanted.detail}" if isinstance(wanted, Effect) else parts_text(miss_parts(run, miss))
    message = "\n".join(filter(None, [miss_headline(miss), detail, miss.note]))
    flags = {"recorded": "--on-miss recorded", "typed": "--answer TEXT"}
    advice = f"Continue with {' or '.join(['--on-miss live', *map(flags.__getitem__, miss_choices(miss))])}."
    if not isinstance(wanted, ModelCall):
        advice += f" To make every such call for real, add --live {name_of(wanted)}."
    return Failure(MISS, message, miss.node, advice=advice)


def miss_json(run: Run, miss: Miss) -> dict[str, Any]:
    """Returns the miss as `--json` prints it."""
    wanted = call_json(run.table, miss.node, miss.wanted)
    return {key: wanted[key] for key in ("kind", "node", "name", "request")} | {
        "reason": miss.reason,
        "nearest": miss.nearest and call_json(run.table, miss.node, miss.nearest),
        "differences": miss_parts(run, miss),
    }
