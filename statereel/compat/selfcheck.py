"""Checks, without running a graph, that the installed LangGraph still has the private names that statereel uses.

This module imports no LangGraph until `check` is called. Call it before importing any module that imports those names,
so that the user gets an explanation and not an ImportError.
"""

import importlib
import inspect
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from statereel.compat import names
from statereel.errors import Refused

_PACKAGES = ("langgraph", "langgraph-checkpoint", "langgraph-prebuilt", "langchain-core", "langchain", "pydantic")

OLDEST, NEWEST_TESTED = (0, 6), (1, 3)
_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_CONSTANTS = "langgraph._internal._constants"
_LOOP = "langgraph.pregel._loop"
NAMES = {
    _CONSTANTS: """CONF CONFIG_KEY_CHECKPOINT_MAP CONFIG_KEY_CHECKPOINT_NS CONFIG_KEY_READ CONFIG_KEY_RESUMING
        CONFIG_KEY_RUNTIME CONFIG_KEY_SCRATCHPAD CONFIG_KEY_SEND CONFIG_KEY_TASK_ID PUSH""",
    "langchain_core.language_models": """BaseChatModel._generate_with_cache BaseChatModel._agenerate_with_cache
        BaseChatModel._get_invocation_params BaseLLM._generate_helper BaseLLM._agenerate_helper""",
    "langchain_core.tools": "BaseTool._to_args_and_kwargs",
    "langgraph._internal._config": "DEFAULT_RECURSION_LIMIT",
    "langgraph._internal._runnable": "RunnableCallable RunnableSeq.invoke RunnableSeq.ainvoke",
    "langgraph._internal._typing": "MISSING",
    "langgraph.channels.untracked_value": "UntrackedValue",
    "langgraph.graph._branch": "BranchSpec",
    "langgraph.pregel": "Pregel._defaults Pregel.validate",
    "langgraph.pregel._algo": "PregelTaskWrites increment task_path_str",
    "langgraph.pregel._checkpoint": "empty_checkpoint",
    "langgraph.pregel._write": "ChannelWrite ChannelWriteEntry",
    _LOOP: "PregelLoop SyncPregelLoop AsyncPregelLoop",
    "langgraph.runtime": "Runtime",
    "langgraph.types": "Command._update_as_tuples Interrupt.from_ns",
}
"""The names that must exist in each module."""
STRINGS = {
    (_CONSTANTS, "ERROR"): names.ERROR,
    (_CONSTANTS, "INTERRUPT"): names.INTERRUPT,
    (_CONSTANTS, "NULL_TASK_ID"): names.NULL_TASK,
    (_CONSTANTS, "PREVIOUS"): names.PREVIOUS,
    (_CONSTANTS, "RESUME"): names.RESUME,
    (_CONSTANTS, "RETURN"): names.RETURN,
    (_CONSTANTS, "TASKS"): names.SENDS,
    ("langgraph.graph.message", "REMOVE_ALL_MESSAGES"): names.REMOVE_ALL,
    ("langgraph.graph.state", "_CHANNEL_BRANCH_TO"): names.TRIGGER + "{}",
}
"""LangGraph's constants, each with the value that statereel expects it to have."""
CALLS = {
    ("langgraph.pregel._algo", "_scratchpad"): "parent_scratchpad pending_writes task_id _ resume_map step stop",
    ("langgraph.pregel._algo", "apply_writes"): "checkpoint channels tasks get_next_version trigger_to_nodes",
    ("langgraph.pregel._algo", "local_read"): "scratchpad channels managed task select",
    ("langgraph.pregel._algo", "prepare_next_tasks"): (
        "checkpoint pending_writes processes channels managed config step stop for_execution"
    ),
    ("langgraph.pregel._io", "map_input"): "input_channels chunk",
}
"""The functions that statereel calls, with the arguments that it passes, in order. `_` matches any name."""
_PATCHED_METHODS = {
    "_first": "self",
    "tick": "self",
    "after_tick": "self",
    "put_writes": "self task_id writes",
    "_suppress_interrupt": "self exc_type exc_value",
}
"""The step loop's methods that statereel patches, with the arguments that it reads. Any others are passed through."""
LOOP_ATTRIBUTES = """channels checkpoint checkpoint_metadata checkpoint_pending_writes checkpointer config input
    input_keys interrupt_before is_nested managed manager nodes specs store stream_keys tasks prev_checkpoint_config
    checkpointer_put_writes"""


@cache
def versions() -> dict[str, str]:
    """Returns the versions of Python and of the libraries that a graph runs on in this process."""
    found = {"python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


@cache
def check() -> None:
    """Raises Refused if a graph cannot be recorded here. A version number alone is never the reason."""
    moved = list(dict.fromkeys(_moved()))
    if moved:
        raise Refused(_explain(moved))


def _explain(moved: list[str]) -> str:
    version = versions().get("langgraph")
    oldest, newest = (".".join(map(str, number)) for number in (OLDEST, NEWEST_TESTED))
    if version is None:
        return f"{sys.executable} has no LangGraph. Name the interpreter that runs your graph with --python PATH."
    release = tuple(map(int, re.findall(r"\d+", version)[:2]))
    if release < OLDEST:
        return (
            f"LangGraph {version} in {sys.executable} is too old: statereel needs {oldest} or later. "
            "Upgrade it, or name another interpreter with --python PATH."
        )
    what = "; ".join(moved[:5]) + (f"; and {len(moved) - 5} more" if len(moved) > 5 else "")
    advice = "Upgrade statereel" if release > NEWEST_TESTED else "Reinstall LangGraph there, upgrade statereel"
    return (
        f"statereel cannot record on LangGraph {version} in {sys.executable}: {what}. "
        f"{advice}, or name an interpreter that has LangGraph {oldest} to {newest} with --python PATH."
    )


class _Missing(Exception):
    pass


def _get(module: str, path: str) -> Any:
    try:
        found = importlib.import_module(module)
    except ImportError as error:
        is_gone = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")
        raise _Missing(f"{error.name} is gone" if is_gone else f"it fails at import ({error})") from None
    for name in path.split("."):
        if not hasattr(found, name):
            raise _Missing(f"{module}.{path} is gone")
        found = getattr(found, name)
    return found


def _moved() -> Iterator[str]:
    """Yields a description of each thing that statereel uses and this LangGraph has removed or changed."""
    places = [(module, name) for module, listed in NAMES.items() for name in listed.split()]
    places += [*STRINGS, *CALLS, *((_LOOP, f"PregelLoop.{name}") for name in _PATCHED_METHODS)]
    is_all_there = True
    for place in places:
        try:
            _get(*place)
        except _Missing as missing:
            is_all_there = False
            yield str(missing)
    if is_all_there:
        yield from _changed_values()
        yield from _changed_loop()


def _changed_values() -> Iterator[str]:
    for place, expected in STRINGS.items():
        if _get(*place) != expected:
            yield f"{'.'.join(place)} is now {_get(*place)!r}"
    for place, given in CALLS.items():
        function = _get(*place)
        rest = list(inspect.signature(function).parameters.values())[len(given.split()) :]
        needs_more = any(item.default is item.empty and item.kind in _NAMED for item in rest)
        if needs_more or not _starts_with(function, given):
            yield f"{'.'.join(place)} takes other arguments"


def _starts_with(function: Any, arguments: str) -> bool:
    expected, found = arguments.split(), list(inspect.signature(function).parameters)
    return len(found) >= len(expected) and all(name in ("_", found[i]) for i, name in enumerate(expected))


def _changed_loop() -> Iterator[str]:
    base = _get(_LOOP, "PregelLoop")
    subclasses = [_get(_LOOP, "SyncPregelLoop"), _get(_LOOP, "AsyncPregelLoop")]
    for name, arguments in _PATCHED_METHODS.items():
        if not _starts_with(getattr(base, name), arguments):
            yield f"{_LOOP}.PregelLoop.{name} takes other arguments"
        for subclass in subclasses:
            if name in vars(subclass) and name not in _names_used(vars(subclass)[name]):
                yield f"{_LOOP}.{subclass.__name__}.{name} no longer calls that of PregelLoop"
    used = {name for owner in (base, *subclasses) for method in vars(owner).values() for name in _names_used(method)}
    for name in LOOP_ATTRIBUTES.split():
        if name not in used:
            yield f"{_LOOP}.PregelLoop.{name} is gone"


def _names_used(method: Any) -> tuple[str, ...]:
    """Returns the attributes and globals that the method's code refers to."""
    return inspect.unwrap(method).__code__.co_names if inspect.isfunction(method) else ()
