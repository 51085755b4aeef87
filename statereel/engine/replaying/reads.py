"""Whether what a tool reads is as it was when its result was recorded."""

import inspect
from collections.abc import Callable
from typing import Any

from statereel.adapter.tool_use import ToolUse, is_runtime
from statereel.codec.encoder import Encoder
from statereel.engine.loading.reads import parameter_reads
from statereel.engine.loading.syntax import function_of
from statereel.engine.replaying.recorded import Recorded
from statereel.model.calls import ToolRun
from statereel.model.records import Invocation
from statereel.model.values import Ref, Values

_MANAGED = ("remaining_steps", "is_last_step")
"""They follow from the step limit, not from the state."""


def fields_in(table: Values, parameter: str, ref: Ref) -> dict[str, Ref]:
    return table.entries(ref) if table.kind(ref) == "dict" else {parameter: ref}


def offered_fields(table: Values, run: ToolRun) -> dict[str, Ref]:
    return {name: ref for item in run.offered.items() for name, ref in fields_in(table, *item).items()}


Alike = Callable[[Recorded, Ref | None, Ref | None, str], bool]
"""Whether a recorded value and a new one, under this name, count as the same."""


def has_same_answers(alike: Alike, recorded: Recorded, run: ToolRun) -> bool:
    """To the questions that the tool has asked."""
    then, now = recorded.tool.answers, run.answers
    return len(then) == len(now) and all(alike(recorded, *pair, "answer") for pair in zip(then, now, strict=True))


class ToolReads:
    """What one call would read. A tool that hands its state on to other code is taken to read all of it.

    That is unless the recording saw that no code looked at the state.
    """

    def __init__(self, use: ToolUse, run: ToolRun, encoder: Encoder, invocation: Invocation, alike: Alike) -> None:
        self._use, self._run, self._encoder, self._invocation = use, run, encoder, invocation
        self._alike = alike
        function = function_of(use.tool) or use.tool._run
        code = getattr(inspect.unwrap(function), "__code__", None)
        names = {*code.co_names, *code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]} if code else set()
        self._fields: dict[str, list[str] | None] = {}
        """By parameter; None for all."""
        self._runtimes = {parameter for parameter, value in use.injected().items() if is_runtime(value)}
        hands_on = False
        for parameter, value in use.injected().items():
            state = value.state if is_runtime(value) else value
            reads = parameter_reads(function, parameter, is_runtime(value), type(state))
            is_split = encoder.table.kind(run.offered[parameter]) == "dict"
            self._fields[parameter] = reads.fields if reads.complete and (is_split or is_runtime(value)) else None
            hands_on = hands_on or (is_runtime(value) and not reads.complete)
        has_runtime = any(map(is_runtime, use.injected().values())) or "get_runtime" in names
        self._settings = ["context"] if hands_on or (has_runtime and "context" in names) else []
        if names & {"config", "get_config", "ensure_config"}:
            self._settings.append("config")

    def changed(self, recorded: Recorded) -> dict[str, tuple[Ref | None, Ref | None]]:
        """Each part as it was, in the recording's table, and as it is now."""
        changed = {name: pair for name, pair in self._parts(recorded).items() if not self._alike(recorded, *pair, name)}
        if not has_same_answers(self._alike, recorded, self._run):
            changed["answer"] = _last(recorded.tool.answers), _last(self._run.answers)
        return changed

    def _parts(self, recorded: Recorded) -> dict[str, tuple[Ref | None, Ref | None]]:
        earlier, table = recorded.tool, self._encoder.table
        parts: dict[str, tuple[Ref | None, Ref | None]] = {}
        for parameter, fields in self._fields.items():
            if fields is None and parameter in self._runtimes and "state" in earlier.untouched:
                continue
            now = fields_in(table, parameter, self._run.offered[parameter])
            then = self._then(recorded, earlier, parameter, now)
            names = [name for name in {**then, **now} if name not in _MANAGED] if fields is None else fields
            parts |= {name: (then.get(name), now.get(name)) for name in names}
        for channel, then_read in earlier.read.items():
            value: Any = self._use.read(channel)
            parts[channel] = then_read, None if value is None else self._encoder.put(value, channel, role="read")
        if recorded.invocation.kind != "open":  # saved data does not say what they were
            settings = [name for name in self._settings if name not in earlier.untouched]
            parts |= {name: (getattr(recorded.invocation, name), getattr(self._invocation, name)) for name in settings}
        return parts

    def _then(self, recorded: Recorded, earlier: ToolRun, parameter: str, now: dict[str, Ref]) -> dict[str, Ref]:
        if parameter in earlier.offered:
            return fields_in(recorded.table, parameter, earlier.offered[parameter])
        state = recorded.state or {}
        if parameter in now:  # one field, under the parameter's name. Which one is not known
            return {parameter: now[parameter]} if now[parameter] in state.values() else {}
        return state


def _last(refs: list[Ref]) -> Ref | None:
    return refs[-1] if refs else None
