"""Says how one model request differs from another: as a diff to carry into source code, or in a few words."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import unified_diff
from typing import Any

from statereel.model.calls import ModelCall
from statereel.model.json_text import dumps
from statereel.model.messages import reply_text
from statereel.model.model_calls import model_calls_in
from statereel.model.records import Invocation
from statereel.model.request_changes import RequestChange, changed_request
from statereel.model.request_parts import SYSTEM, TOOL_PREFIX, RequestData, message_names, tool_name, tool_texts
from statereel.model.run import Run
from statereel.model.run_names import difference_name, joined, short
from statereel.model.values import Values

_MOST_LINES_OF_A_DROPPED_PART = 3


@dataclass
class PartDiff:
    """How one part of a request changed."""

    part: str
    """The part's name, or "model" or "parameters"."""
    title: str
    lines: list[str]
    """Lines of a unified diff: each starts with "-", "+" or a space, or is "…" where lines are skipped."""


def request_diff(table: Values, before: ModelCall, after: ModelCall) -> list[PartDiff]:
    """Returns the parts that differ between two requests."""
    old, new = RequestData.of(table, before), RequestData.of(table, after)
    if before.model == after.model:
        return _diffs(old, new)
    # Each provider has its own names for parameters, so only the plain ones that the new model got are compared.
    new.parameters = {name: value for name, value in new.parameters.items() if not isinstance(value, dict)}
    old.parameters = {name: value for name, value in old.parameters.items() if name in new.parameters}
    for request in (old, new):
        request.parameters.pop("tool_choice", None)
    return [PartDiff("model", "model", [f"-{before.model}", f"+{after.model}"]), *_diffs(old, new)]


def _diffs(old: RequestData, new: RequestData) -> list[PartDiff]:
    diffs = (
        [] if (old.messages, old.tools) == (new.messages, new.tools) else list(_part_diffs(_texts(old), _texts(new)))
    )
    if lines := _changed_lines(_parameter_lines(old.parameters), _parameter_lines(new.parameters), 0):
        diffs.append(PartDiff("parameters", "parameters", [line for line in lines if line != "…"]))
    return diffs


def _texts(request: RequestData) -> dict[str, tuple[str, str]]:
    """Returns the title and the text of each part, by its name."""
    texts = {}
    for name, message in zip(message_names(request.messages), request.messages, strict=True):
        text = reply_text(message)
        texts[name] = "system prompt" if name == SYSTEM else f"{message.get('type')} message {name}", text
    for tool in request.tools:
        texts[TOOL_PREFIX + tool_name(tool)] = f"tool {tool_name(tool)}", "\n".join(sorted(tool_texts(tool)))
    return texts


def _part_diffs(old: dict[str, tuple[str, str]], new: dict[str, tuple[str, str]]) -> Iterator[PartDiff]:
    added = [name for name in new if name not in old]
    for name, (title, text) in old.items():
        # A message with no id is named after its content, so its changed form has another name.
        kind = name.rpartition("-")[0]
        twin = name if name in new else next((item for item in added if kind and item.startswith(f"{kind}-")), None)
        if twin is None:
            lines = [f"-{line}" for line in text.splitlines()]
            more = ["…"] * (len(lines) > _MOST_LINES_OF_A_DROPPED_PART)
            yield PartDiff(name, f"{title}, left out", [*lines[:_MOST_LINES_OF_A_DROPPED_PART], *more])
            continue
        if twin != name:
            added.remove(twin)
        if new[twin][1] != text:
            yield PartDiff(name, title, _changed_lines(text.split("\n"), new[twin][1].split("\n"), context=1))
    for name in added:
        yield PartDiff(name, f"{new[name][0]}, added", [f"+{line}" for line in new[name][1].splitlines()])


def _parameter_lines(parameters: dict[str, Any]) -> list[str]:
    return [f"{name} = {dumps(value)}" for name, value in sorted(parameters.items()) if value is not None]


def _changed_lines(old: list[str], new: list[str], context: int) -> list[str]:
    lines = list(unified_diff(old, new, n=context, lineterm=""))[3:]  # after the two file names and the first "@@"
    return ["…" if line.startswith("@@") else line for line in lines]


def diff_text(diffs: list[PartDiff]) -> str:
    return "\n".join(line for diff in diffs for line in (f"@@ {diff.title} @@", *diff.lines))


@dataclass
class MadeChange:
    """A change that a run made to its model requests, as it came out in the first call that got it."""

    scope: str
    """Which calls it was for, in words."""
    name: str
    diffs: list[PartDiff]
    """Empty if no call has matched it."""
    at: int | None = None
    call: int | None = None


def changes_made(run: Run) -> list[MadeChange]:
    """Returns the changes that statereel made to the run's requests. A swap of the model is not among them."""
    made: list[MadeChange] = []
    seen: list[RequestChange] = []
    for invocation in run.invocations:
        for position, change in enumerate(invocation.request_changes):
            if change not in seen:
                seen.append(change)
                made.append(_as_made(run, invocation, position))
    return made


def _as_made(run: Run, invocation: Invocation, position: int) -> MadeChange:
    change, earlier = invocation.request_changes[position], invocation.request_changes[:position]
    made = MadeChange(scope_phrase(change), change_name(change), [])
    for found in model_calls_in(run, range(max(invocation.first - 1, 0), len(run.snapshots))):
        if found.call.original and change.covers(found.scope()):
            built = RequestData.of(run.table, found.call.original)
            before = changed_request(built, [other for other in earlier if other.covers(found.scope())])
            if diffs := _diffs(before, changed_request(before, [change])):
                return replace(made, diffs=diffs, at=found.at, call=found.number)
    return made


def change_name(*changes: RequestChange) -> str:
    """Returns a short name for changes, such as `brief → wordy, − search`."""
    parts = []
    for change in changes:
        parts += [change.endpoint.model] if change.endpoint else []
        parts += [] if change.system is None else ["new system prompt" if change.system else "no system prompt"]
        parts += [difference_name(rewrite.old.strip("\n"), rewrite.new.strip("\n")) for rewrite in change.rewrites]
        parts += [f"− {name}" for name in change.drop_tools]
        parts += [f"− message {short(name)}" for name in change.drop_messages]
        parts += [f"{name} = {short(value)}" for name, value in change.params.items()]
    return joined([part or "line breaks" for part in parts])


def scope_phrase(change: RequestChange) -> str:
    """Says which calls get a change, such as "every call of model"."""
    if change.scope is None:
        return "every model call"
    node = " › ".join([*change.scope.path, change.scope.node])
    return f"every call of {node}" if change.scope.call is None else f"one call of {node}"
