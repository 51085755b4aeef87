"""The keyword arguments of the Python API, and how they become the parts of a request."""

import json
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

from statereel.errors import Refused
from statereel.model.experiments import Behaviour
from statereel.model.request_changes import Endpoint, RequestChange, Rewrite
from statereel.model.requests import DEFAULT_MAX_STEPS, Options, ReplayChoice, RunExperiment
from statereel.project.targets import parse_check, parse_target

if TYPE_CHECKING:
    from langgraph.graph import StateGraph
    from langgraph.pregel import Pregel

GraphOrTarget: TypeAlias = (
    "str | os.PathLike[str] | Pregel[Any, Any, Any, Any] | StateGraph[Any, Any, Any, Any] | Callable[..., Any]"
)
"""A target such as "agent.py:graph" or a demo's name, a compiled graph, a StateGraph, or a function that builds one."""
StoreNamespace: TypeAlias = tuple[str, ...] | list[str] | str
Rewrites: TypeAlias = tuple[str, str] | list[tuple[str, str]] | Mapping[str, str]

_CALL_KEYS = ("tags", "metadata", "callbacks", "run_name", "run_id", "max_concurrency", "recursion_limit")


class CallOptions(TypedDict, total=False):
    """The keyword arguments of every call that runs a graph. `run` describes them."""

    context: Any
    config: Mapping[str, Any] | None
    pause_before: str | list[str] | None
    max_steps: int | None
    base_url: str | None
    model: str | None
    api_key: str | None


class RunOptions(CallOptions, total=False):
    """The keyword arguments of `run` and `arun`."""

    replay: ReplayChoice | None
    live: str | list[str] | None


class ChangeOptions(TypedDict, total=False):
    """The keyword arguments that change a model request. `Run.resend` describes them."""

    system: str | None
    rewrite: Rewrites | None
    drop_message: str | list[str] | None
    drop_tool: str | list[str] | None
    param: Mapping[str, Any] | None


class SendOptions(TypedDict, total=False):
    """The keyword arguments that say how an experiment reaches its model. `Run.resend` describes them."""

    model: str | None
    base_url: str | None
    api_key: str | None
    own_model: bool
    live: str | list[str] | None
    timeout: float
    graph: "GraphOrTarget | None"


class ResendOptions(ChangeOptions, SendOptions, total=False):
    """The keyword arguments of `Run.resend`, apart from those that say which call."""


class RepeatOptions(SendOptions, total=False):
    """The keyword arguments that `Run.sample` and `Run.why` share."""

    calls: str | list[str] | None
    says: str | None
    check: str | Callable[[Any], bool] | None
    add_to: str | None
    fresh: bool
    parallel: int


class SampleOptions(RepeatOptions, ChangeOptions, total=False):
    """The keyword arguments of `Run.sample`."""

    whole: bool
    max_calls: int | None
    against: Any
    against_at: int | None
    for_both: bool
    only_changed: bool


class InvokeOptions(RunOptions, ChangeOptions, total=False):
    """The keyword arguments of `Run.invoke` and `Run.ainvoke`."""

    at: int | None
    prompt: str | None
    resume: Any
    fresh: bool
    new_thread: bool
    graph: "GraphOrTarget | None"
    on_miss: Literal["live", "recorded"] | None
    answer: Any
    call: int | None
    later_calls: bool
    sample: tuple[str, int] | None
    no_changes: bool
    own_model: bool


class EditOptions(TypedDict, total=False):
    """The keyword arguments of `Run.edit` and `Run.preview`."""

    at: int | None
    append: Any
    replace: tuple[str, Any] | None
    remove: str | None
    put: tuple[StoreNamespace, str, dict[str, Any]] | None
    delete: tuple[StoreNamespace, str] | None
    field: str
    graph: "GraphOrTarget | None"


class ReplayOptions(RunOptions, total=False):
    """The keyword arguments that `assert_replays` passes to `Run.replay`."""

    ignore: str | list[str] | None


def call_options(
    *,
    context: Any = None,
    config: Mapping[str, Any] | None = None,
    pause_before: str | list[str] | None = None,
    max_steps: int | None = None,
    base_url: str | None = None,
    model: str | None = None,
    api_key: str | None = None,
    replay: ReplayChoice | None = None,
    live: str | list[str] | None = None,
    own_model: bool = False,
) -> Options:
    if base_url is not None and model is None:
        raise Refused("An endpoint needs both base_url and model.")
    if not isinstance(model, str | None):
        raise Refused('model takes a name, such as "anthropic:claude-sonnet-4-5", and not a model object.')
    endpoint = None if model is None else Endpoint(base_url or "", model)
    # A key that RunnableConfig does not have belongs to `configurable`, as it does for LangGraph.
    rest = dict(config or {})
    call_config = {key: rest.pop(key) for key in _CALL_KEYS if key in rest}
    configurable = rest.pop("configurable", {}) | rest
    return Options(
        context=context,
        config=configurable or None,
        endpoint=endpoint,
        offline=own_model,
        api_key=api_key,
        pause_before=listed(pause_before),
        max_steps=max(DEFAULT_MAX_STEPS, call_config.get("recursion_limit", 0)) if max_steps is None else max_steps,
        call_config=call_config or None,
        replay=replay,
        live=listed(live),
    )


def listed(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])


def take_change(options: dict[str, Any]) -> RequestChange:
    """Takes the keywords of ChangeOptions out of `options`, and returns the change that they describe."""
    system, rewrite, params = (options.pop(name, None) for name in ("system", "rewrite", "param"))
    pairs = list(rewrite.items() if isinstance(rewrite, Mapping) else rewrite or [])
    pairs = [pairs] if pairs and isinstance(pairs[0], str) else pairs
    if not all(isinstance(pair, tuple | list) and list(map(type, pair)) == [str, str] for pair in pairs):
        raise Refused('rewrite takes the old and the new text, as in rewrite=("brief", "wordy"), or a list of pairs.')
    if not isinstance(system, str | None) or not isinstance(params, Mapping | None):
        raise Refused('system takes a text, and param a dict, as in param={"temperature": 0}.')
    try:
        values = json.loads(json.dumps(dict(params or {})))
    except (TypeError, ValueError):
        raise Refused("The values of param must be JSON data, since they are stored with the run.") from None
    dropped = (listed(options.pop(name, None)) for name in ("drop_message", "drop_tool"))
    return RequestChange(system, [Rewrite(*pair) for pair in pairs], next(dropped), next(dropped), values)


def split_graph(graph: Any) -> tuple[Any, Any]:
    """Returns `(target, None)` for a text or a path, and `(None, graph)` for a graph object."""
    return (parse_target(os.fspath(graph)), None) if isinstance(graph, str | os.PathLike) else (None, graph)


def take_test(request: RunExperiment, options: dict[str, Any]) -> Callable[[Any], bool] | None:
    """Takes the test out of `options`, and sets it on the request. Returns the test if it is a function object."""
    calls, says, check = (options.pop(name, None) for name in ("calls", "says", "check"))
    if not isinstance(says, str | None) or not (callable(check) or isinstance(check, str | None)):
        raise Refused('says takes a text, and check a function or its name, such as "checks.py:is_polite".')
    request.check = parse_check(check) if isinstance(check, str) else None
    name = request.check.attribute if request.check else check and getattr(check, "__name__", "the function")
    if (calls, says, check) != (None, None, None):
        request.behaviour = Behaviour(listed(calls), says or "", name or "")
    return check if callable(check) else None
