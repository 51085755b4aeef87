"""How a call that had no recorded answer differs from the nearest recorded one."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice
from typing import Any

from statereel.model.calls import Call, Miss, ModelCall, call_json, name_of, request_view
from statereel.model.jsontext import brief, dumps
from statereel.model.records import Failure
from statereel.model.run import Run
from statereel.model.sameness import identical
from statereel.model.steady import Steady, generated_in
from statereel.model.values import Values

MISS = "ReplayMiss"
DECIDING_PARAMS = frozenset(
    """temperature top_p top_k max_tokens max_completion_tokens max_output_tokens stop n seed tool_choice
    parallel_tool_calls response_format reasoning reasoning_effort thinking""".split()  # noqa: SIM905
)
"""Any other, such as `stream` or `timeout`, has no say in what a model answers."""

_ABSENT: Any = object()
_MOST_PARTS, _AROUND, _WIDTH = 8, 40, 240

Part = dict[str, str]
"""`path`, with `before` and `after`, each left out where that side has nothing."""


def meant_in(runs: list[Run]) -> set[str]:
    """The ids, dates and times that people gave in these runs."""
    meant: set[str] = set()
    for run in runs:
        edits = [run.snapshots[index].edit for index, item in enumerate(run.outline) if item.has_edit]
        given = {item.input for item in run.invocations} | {
            ref for edit in edits if edit for ref in edit.update.values()
        }
        meant.update(token for ref in given for token in generated_in(run.view(ref)))
    return meant | _changed_in_settings(runs)


def _changed_in_settings(runs: list[Run]) -> set[str]:
    """Those that only some of the contexts and configs hold."""
    settings = {(item.context, item.config): run for run in runs for item in run.invocations}
    if len(settings) < 2:
        return set()
    held = [set(generated_in([run.view(ref) for ref in refs])) for refs, run in settings.items()]
    return set.union(*held) - set.intersection(*held)


def deciding_view(table: Values, call: Call) -> Any:
    request = request_view(table, call)
    if isinstance(call, ModelCall):
        request["parameters"] = {key: part for key, part in request["parameters"].items() if key in DECIDING_PARAMS}
        request["model"] = call.model
    return request


def miss_parts(run: Run, miss: Miss) -> list[Part]:
    table, steady = run.table, Steady(meant_in([run]))
    if miss.reason == "reads":
        sides = [{name: run.view(pair[side]) for name, pair in miss.changed.items() if pair[side]} for side in (0, 1)]
    elif miss.nearest:
        sides = [deciding_view(table, call) for call in (miss.nearest, miss.wanted)]
    else:
        return []
    return parts_between(*map(steady.view, sides)) or parts_between(*sides)


def parts_between(before: Any, after: Any) -> list[Part]:
    """For people to read, so few and short."""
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
    """As a diff."""
    lines = []
    for part in parts:
        lines.append(f"  {part['path'] or 'the value'}")
        lines += [f"    {sign} {part[side]}" for sign, side in (("-", "before"), ("+", "after")) if side in part]
    return "\n".join(lines)


def miss_headline(miss: Miss) -> str:
    name = name_of(miss.wanted)
    what = f"the model {name}" if isinstance(miss.wanted, ModelCall) else f"the tool {name}"
    who = f"The node {miss.node}" if miss.node else "A reducer, or other code outside the nodes,"
    return {
        "nothing": f"{who} calls {what}, for which no answer is recorded.",
        "differs": f"{who} calls {what} with a request that differs from the recorded one.",
        "repeated": f"{who} calls {what} with the same request more often than was recorded.",
        "reads": f"{who} calls {what} as was recorded, but what the tool reads has changed.",
    }[miss.reason]


def miss_failure(run: Run, miss: Miss) -> Failure:
    message = "\n".join(filter(None, [f"{miss_headline(miss)} It was not called.", parts_text(miss_parts(run, miss))]))
    choices = "--on-miss live, --on-miss recorded" if miss.nearest else "--on-miss live"
    return Failure(MISS, message, miss.node, advice=f"Continue with {choices} or --answer TEXT.")


def miss_json(run: Run, miss: Miss) -> dict[str, Any]:
    wanted = call_json(run.table, miss.node, miss.wanted)
    return {key: wanted[key] for key in ("kind", "node", "name", "request")} | {
        "reason": miss.reason,
        "nearest": miss.nearest and call_json(run.table, miss.node, miss.nearest),
        "differences": miss_parts(run, miss),
    }
