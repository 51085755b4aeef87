"""Describes one tool call: its arguments, what is injected into it, and what it does through its config."""

import dataclasses
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph._internal import _constants as names
from langgraph.store.base import BaseStore
from pydantic import BaseModel

from statereel.base.user_code import is_statereel_frame, module_of
from statereel.compat.names import Writes

_RUNTIME_PARTS = ("state", "context")
_ONLY_PASSING_IT_ON = ("pydantic", "langchain_core")
_untouched: dict[int, set[str]] = {}
"""For the id of each ToolRuntime whose tool is running, the parts that no code has read yet."""


class ToolUse:
    """One call of a tool, made from the arguments of `BaseTool.run`."""

    def __init__(self, tool: BaseTool, given: Any, options: dict[str, Any]) -> None:
        self.tool, self.options, self._given = tool, options, given
        self.call_id: str | None = options.get("tool_call_id")
        self._config: Any = options.get("config") or var_child_runnable_config.get() or {}
        self._configurable: dict[str, Any] = self._config.get(names.CONF) or {}
        self.metadata: dict[str, Any] = options.get("metadata") or self._config.get("metadata") or {}
        self.arguments = self._own_arguments()
        """The arguments that the caller gave, without the injected ones."""
        self._questions: list[int] = []

    def _own_arguments(self) -> Any:
        tool, given = self.tool, self._given
        if not isinstance(given, dict):
            return given
        if hasattr(tool, "_filter_injected_args"):
            own = tool._filter_injected_args(given)
        else:
            schema, shown = tool.args_schema, tool.tool_call_schema
            hidden = getattr(schema, "model_fields", {}).keys() - getattr(shown, "model_fields", {}).keys()
            own = {name: value for name, value in given.items() if name not in hidden}
        return {name: value for name, value in own.items() if not is_runtime(value)}

    def injected(self) -> dict[str, Any]:
        """Returns the injected arguments by parameter: a ToolRuntime, the state, or a part of the state."""
        if not isinstance(self._given, dict):
            return {}
        injected = {name: value for name, value in self._given.items() if name not in self.arguments}
        return {
            name: value
            for name, value in injected.items()
            if not isinstance(value, BaseStore) and not (isinstance(value, str) and value == self.call_id)
        }

    def is_refused_by_its_schema(self) -> bool:
        """Returns whether the arguments fail validation. Running the tool then only raises, and has no effect."""
        try:
            self.tool._to_args_and_kwargs(
                dict(self._given) if isinstance(self._given, dict) else self._given, self.call_id
            )
        except ValueError as error:
            return type(error).__name__ == "ValidationError"
        return False

    def state(self) -> dict[str, Any]:
        """Returns the whole state, if it is injected as a dict, or else an empty dict."""
        given = (value.state if is_runtime(value) else value for value in self.injected().values())
        return next((state for state in given if type(state) is dict), {})

    def watch_runtime(self) -> None:
        """Starts noting reads of the ToolRuntime. Some tools, such as an MCP server's, take one and never read it."""
        for runtime in filter(is_runtime, self.injected().values()):
            kind: type = type(runtime)
            _note_reads(kind)
            _untouched[id(runtime)] = set(_RUNTIME_PARTS)

    def untouched(self) -> list[str]:
        """Stops noting reads, and returns the parts of the ToolRuntime that no code has read."""
        found = [_untouched.pop(id(item), ()) for item in self.injected().values() if is_runtime(item)]
        return sorted(found[0]) if found else []

    # What a tool does through its config

    def watch(self, on_read: Callable[[str, Any], None], on_send: Callable[[Writes], None]) -> None:
        """Gives the call a config that reports channel reads and writes, and counts interrupts.

        The two functions must not raise.
        """
        configurable = self._configurable
        if names.CONFIG_KEY_READ not in configurable or "config" not in self.options:
            return
        scratchpad = configurable[names.CONFIG_KEY_SCRATCHPAD]

        def read(select: Any, fresh: bool = False) -> Any:
            found = configurable[names.CONFIG_KEY_READ](select, fresh)
            for channel in [select] if isinstance(select, str) else select:
                on_read(channel, found if isinstance(select, str) else found.get(channel))
            return found

        def send(writes: Writes) -> None:
            writes = list(writes)
            configurable[names.CONFIG_KEY_SEND](writes)
            on_send([write for write in writes if not write[0].startswith("__")])

        def count_question() -> int:
            self._questions.append(scratchpad.interrupt_counter())
            return self._questions[-1]

        self._configurable = configurable | {
            names.CONFIG_KEY_READ: read,
            names.CONFIG_KEY_SEND: send,
            names.CONFIG_KEY_SCRATCHPAD: dataclasses.replace(scratchpad, interrupt_counter=count_question),
        }
        self._config = self.options["config"] = {**self._config, names.CONF: self._configurable}

    def answers(self) -> list[Any]:
        """Returns what the tool's calls of `interrupt` have returned."""
        given = self._configurable[names.CONFIG_KEY_SCRATCHPAD].resume if self._questions else []
        return [given[index] for index in self._questions if index < len(given)]

    @property
    def has_asked(self) -> bool:
        """Whether the tool has called `interrupt`."""
        return bool(self._questions)

    # For replaying a recorded call

    def read(self, channel: str) -> Any:
        """Returns a channel's current value, as the tool would read it, or None."""
        with suppress(KeyError):
            return self._configurable[names.CONFIG_KEY_READ](channel, True)
        return None

    def send(self, writes: Writes) -> None:
        """Writes to channels, as the tool did through its config."""
        if writes and names.CONFIG_KEY_SEND in self._configurable:
            self._configurable[names.CONFIG_KEY_SEND](writes)

    def within(self, action: Callable[[], Any]) -> Any:
        """Calls `action` with the tool's config as the current one."""
        token = var_child_runnable_config.set(self._config)
        try:
            return action()
        finally:
            var_child_runnable_config.reset(token)


@cache
def _note_reads(kind: type) -> None:
    """Patches a ToolRuntime class, so that a read of its state or context is noted in `_untouched`."""
    plain: Any = kind.__getattribute__

    def getattribute(runtime: Any, name: str) -> Any:
        if name in _RUNTIME_PARTS and id(runtime) in _untouched:
            caller = sys._getframe(1)
            is_passing_it_on = module_of(caller).startswith(_ONLY_PASSING_IT_ON) or is_statereel_frame(caller)
            if caller.f_code.co_name != "__repr__" and not is_passing_it_on:
                _untouched[id(runtime)].discard(name)
        return plain(runtime, name)

    kind.__getattribute__ = getattribute  # type: ignore[method-assign, assignment]


def is_runtime(value: Any) -> bool:
    """Returns whether the value is a ToolRuntime. It goes by name, because LangGraph 0.6 has no such class."""
    return not isinstance(value, dict | BaseModel) and any(
        kind.__name__ == "ToolRuntime" for kind in type(value).__mro__
    )
